//! Made-up telemetry, for developing gadgets where there is no GPU.

mod card;
mod playback;
mod scenario;
mod scripted;
mod values;
mod waves;

pub use scenario::Scenario;

use super::failure::Failure;
use super::interface::{Backend, DriverXid, GpuKey, GpuReader, Opened, Session, Unavailable};
use crate::host::procfs;
use crate::model::{NamedProcess, Origin, Pid};
use crate::support::text::Text;
use playback::Playback;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone)]
pub struct Mock {
    /// Real ones, from the command line.
    pids: Vec<Pid>,
    profiling: bool,
    /// Shared by all sessions, so that a new one goes on where the last left off.
    playback: Option<Arc<Playback>>,
}

impl Mock {
    pub const DEFAULT_PIDS: Range<u32> = card::MADE_UP_PIDS;
    pub const DEVICE_MEMORY: u64 = card::DEVICE_MEMORY;

    /// A scenario's time begins here.
    pub fn new(pids: Vec<Pid>, profiling: bool, scenario: Option<Arc<Scenario>>) -> Self {
        Self { pids, profiling, playback: scenario.map(|scenario| Arc::new(Playback::new(scenario))) }
    }

    fn gpus(&self) -> u32 {
        self.playback.as_ref().map_or(waves::GPUS, |playback| playback.scenario.gpus) as u32
    }
}

impl Backend for Mock {
    fn origin(&self) -> Origin {
        Origin::Mock
    }

    fn locate(&self) -> Result<String, Unavailable> {
        Ok("built in".into())
    }

    fn open(&mut self) -> Result<Opened, Unavailable> {
        Ok(Opened {
            session: Box::new(self.clone()),
            gpu_count: self.gpus(),
            driver_version: Text::new(b"mock"),
            versions: "mock".into(),
            greeting: "the data is MOCK data".into(),
        })
    }
}

impl Session for Mock {
    fn reader(&self, index: usize) -> Box<dyn GpuReader> {
        match &self.playback {
            Some(playback) => Box::new(scripted::ScriptedGpu::new(&self.pids, self.profiling, playback.clone(), index)),
            None => Box::new(waves::WavingGpu::new(&self.pids, self.profiling, index)),
        }
    }

    fn gpu_count(&mut self) -> Result<u32, Failure> {
        Ok(self.gpus())
    }

    fn next_xid(&mut self) -> Result<Option<DriverXid>, Failure> {
        let Some((step, xid)) = self.playback.as_ref().and_then(|playback| playback.take_xid()) else {
            return Ok(None);
        };
        let process = step.process().filter(|_| step.is_culprit).map(|who| {
            let (pid, is_real) = who.pid(&self.pids);
            let name = procfs::name(pid).filter(|_| is_real).unwrap_or_default();
            NamedProcess { pid, name: Text::new(&name) }
        });
        Ok(Some(DriverXid { gpu: GpuKey::Index(step.gpu()), xid, process }))
    }
}
