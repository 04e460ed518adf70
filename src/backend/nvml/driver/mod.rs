//! Safe wrappers around NVML. A value leaves this module only if its call succeeded and it is physically possible.
//!
//! Everything that holds a handle also holds the library, so that it cannot be unloaded under it.
#![allow(unsafe_code)]

/// Calls one function of a library. Every pointer argument must be a live reference, or a buffer together with its
/// capacity; the macro is private to this module so that each use can be checked against that here.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),*)) => {{
        let symbol = $library.functions.$function;
        let code = match symbol.function {
            // SAFETY: `Library` keeps the file loaded, the signature is nvml.h's, and see above for pointers.
            Some(function) => unsafe { function($($argument),*) },
            None => ffi::FUNCTION_NOT_FOUND,
        };
        if code == ffi::SUCCESS { Ok(Answer(symbol.name)) } else { Err(Error { call: symbol.name, code }) }
    }};
}

mod device;
mod events;
mod fields;
mod gpm;
mod processes;

pub use device::{Device, Memory};
pub use events::EventSet;
pub use gpm::GpmSample;
pub use processes::Buffers;

use super::error::{Error, Result};
use crate::ffi;
use crate::support::problem::Problem;
use crate::support::text::Text;
use libloading::os::unix::{self, RTLD_LAZY, RTLD_LOCAL};
use std::path::Path;
use std::sync::Arc;

/// A call that succeeded, by name. Outputs start as impossible values, so one that was never written is caught too.
struct Answer(&'static str);

impl Answer {
    fn accept<T>(self, value: Option<T>) -> Result<T> {
        value.ok_or(Error::nonsense(self.0))
    }

    fn at_most(self, value: impl Into<u64>, limit: u64) -> Result<u64> {
        self.accept(Some(value.into()).filter(|&value| value <= limit))
    }

    fn text<const N: usize>(self, buffer: &[u8]) -> Result<Text<N>> {
        self.accept(Some(Text::new(buffer)).filter(|text| !text.is_empty()))
    }
}

/// The loaded library, between nvmlInit and nvmlShutdown.
pub struct Library {
    functions: ffi::Functions,
    library: Option<libloading::Library>,
    initialized: bool,
}

impl Library {
    pub fn start(path: &Path) -> std::result::Result<Arc<Self>, Problem> {
        // SAFETY: this runs the library's initializers. It is the system's driver, or the file that the operator named.
        let library = unsafe { unix::Library::open(Some(path), RTLD_LAZY | RTLD_LOCAL) }.map_err(|error| {
            let reason = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Problem::new(
                format!("cannot load NVML: {reason}"),
                "point --nvml-library-path at a working libnvidia-ml.so.1",
            )
        })?;
        let library = library.into();
        let mut started =
            Self { functions: ffi::Functions::resolve(&library), library: Some(library), initialized: false };
        call!(started, init()).map_err(|error| error.problem(&format!("cannot start NVML from {}", path.display())))?;
        started.initialized = true;
        Ok(Arc::new(started))
    }

    pub fn driver_version(&self) -> Result<Text<80>> {
        let mut buffer = [0; ffi::TEXT_SIZE];
        call!(self, driver_version(buffer.as_mut_ptr(), buffer.len() as u32))?.text(&buffer)
    }

    pub fn library_version(&self) -> Result<Text<80>> {
        let mut buffer = [0; ffi::TEXT_SIZE];
        call!(self, library_version(buffer.as_mut_ptr(), buffer.len() as u32))?.text(&buffer)
    }

    pub fn device_count(&self) -> Result<u32> {
        let mut count = u32::MAX;
        call!(self, count(&mut count))?.at_most(count, 1024).map(|_| count)
    }

    pub fn device(self: &Arc<Self>, index: u32) -> Result<Device> {
        let mut handle = ffi::Handle::default();
        let answer = call!(self, handle(index, &mut handle))?;
        answer.accept(Device::new(self, handle))
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        if self.initialized && call!(self, shutdown()).is_err_and(|error| error.code != ffi::UNINITIALIZED) {
            // Unloading a library that has not shut down crashes the process later.
            std::mem::forget(self.library.take());
        }
    }
}
