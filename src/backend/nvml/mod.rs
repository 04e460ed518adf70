//! The backend for NVIDIA's GPUs.

mod device_nodes;
mod driver;
mod error;
mod exhaustion;
mod fallback;
mod health;
mod identity;
mod locate;
mod mig;
mod nvlink;
mod partitions;
mod profiler;
mod reader;
mod samples;
mod xid;

pub use device_nodes::mig_monitor_problem;

use super::failure::Failure;
use super::interface::{Absence, Backend, DriverXid, GpuReader, Opened, Session, Unavailable};
use super::{SourceOptions, drm};
use crate::host::pci;
use crate::model::{Origin, Vendor};
use crate::support::{problem::Problem, text};
use driver::Library;
use exhaustion::Exhaustion;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use xid::XidWatch;

pub struct Nvml {
    options: SourceOptions,
    /// The device and inode of the file loaded last.
    file: Option<(u64, u64)>,
    replacements: usize,
    exhaustion: Exhaustion,
}

impl Nvml {
    pub fn new(options: &SourceOptions) -> Self {
        Self { options: options.clone(), file: None, replacements: 0, exhaustion: Exhaustion::default() }
    }

    fn find_library(&self) -> Result<PathBuf, Unavailable> {
        if self.is_needless() {
            let problem = Problem::new("this machine has no NVIDIA GPU", "compare with lspci");
            return Err(Unavailable { problem, absence: Absence::NotInstalled });
        }
        self.options.library.find().map_err(|unavailable| self.with_hint(unavailable))
    }

    /// A fleet's image often has NVML on its AMD and Intel nodes too. Without any card on the bus, as under WSL, only
    /// NVML can tell.
    fn is_needless(&self) -> bool {
        if self.options.vendors_are_named || self.options.library.exact.is_some() {
            return false;
        }
        let cards = pci::discrete_gpus();
        !cards.is_empty() && cards.iter().all(|card| card.vendor != Vendor::Nvidia)
    }

    fn with_hint(&self, mut unavailable: Unavailable) -> Unavailable {
        if let Some(hint) = drm::other_vendors_hint(&self.options) {
            unavailable.problem.remedy += &format!("; {hint}");
        }
        unavailable
    }

    fn start(&mut self, path: &Path) -> Result<Opened, Problem> {
        let library = Library::start(&self.spelling_of(path))?;
        let gpu_count = library.device_count().map_err(|error| error.problem("cannot count the GPUs"))?;
        if gpu_count == 0 {
            let remedy = "see that nvidia-smi -L lists a GPU, and that /dev/nvidia* is visible";
            return Err(Problem::new("NVML finds no devices", remedy));
        }
        let driver_version = library.driver_version().unwrap_or_default();
        let library_version = library.library_version().unwrap_or_default();
        let gpus = text::counted(gpu_count as usize, "GPU", "GPUs");
        let unused = if self.options.mock_pids.is_empty() { "" } else { "; --mock-pids needs --mode=mock here" };
        Ok(Opened {
            session: Box::new(NvmlSession {
                library,
                xids: Arc::default(),
                has_worked: self.exhaustion.has_worked.clone(),
                profiling: self.options.profiling,
            }),
            gpu_count,
            driver_version,
            versions: format!("{driver_version}, NVML {library_version}"),
            greeting: format!("loaded {}: driver {driver_version}, {gpus}{unused}", path.display()),
        })
    }

    /// dlclose need not unload a library, and dlopen then knows the old one by its path. So a file that was replaced
    /// gets another spelling of the same path.
    fn spelling_of(&mut self, path: &Path) -> PathBuf {
        let file = path.metadata().ok().map(|file| (file.dev(), file.ino()));
        if std::mem::replace(&mut self.file, file).is_some_and(|loaded| Some(loaded) != file) {
            self.replacements += 1;
        }
        let mut spelling = OsString::from("/.".repeat(self.replacements % 256));
        spelling.push(path);
        spelling.into()
    }
}

impl Backend for Nvml {
    fn origin(&self) -> Origin {
        Origin::Nvml
    }

    fn locate(&self) -> Result<String, Unavailable> {
        Ok(self.find_library()?.display().to_string())
    }

    fn open(&mut self) -> Result<Opened, Unavailable> {
        if let Some(host_root) = self.options.library.host_root.as_ref().filter(|_| self.options.symlink_devices) {
            device_nodes::link(host_root).map_err(Unavailable::misconfigured)?;
        }
        let path = self.find_library()?;
        self.exhaustion.check(&path)?;
        let opened = self.start(&path);
        self.exhaustion.last_cause = opened.as_ref().err().map(|problem| problem.cause.clone());
        opened.map_err(|problem| self.with_hint(problem.into()))
    }
}

struct NvmlSession {
    library: Arc<Library>,
    xids: Arc<XidWatch>,
    has_worked: Arc<AtomicBool>,
    profiling: bool,
}

impl Session for NvmlSession {
    fn reader(&self, index: usize) -> Box<dyn GpuReader> {
        Box::new(reader::Reader::new(
            self.library.clone(),
            self.xids.clone(),
            self.has_worked.clone(),
            self.profiling,
            index,
        ))
    }

    fn gpu_count(&mut self) -> Result<u32, Failure> {
        Ok(self.library.device_count()?)
    }

    fn next_xid(&mut self) -> Result<Option<DriverXid>, Failure> {
        Ok(self.xids.next()?)
    }
}
