//! Made-up telemetry, for developing gadgets where there is no GPU.

mod card;
mod entry;
mod playback;
mod scenario;
mod scripted;
mod waves;

pub use scenario::Scenario;

use super::SourceOptions;
use super::failure::Failure;
use super::interface::{Backend, GpuKey, GpuReader, Opened, Session, Unavailable};
use crate::model::{Origin, Pid, Xid};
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
    pub const DEFAULT_PIDS: Range<u32> = 100_000..100_006;
    pub const DEVICE_MEMORY: u64 = 80 * 1024 * card::MIB;

    /// A scenario's time begins here.
    pub fn new(options: &SourceOptions) -> Self {
        Self {
            pids: options.mock_pids.clone(),
            profiling: options.profiling,
            playback: options.mock_scenario.clone().map(|scenario| Arc::new(Playback::new(scenario))),
        }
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
            Some(playback) => Box::new(scripted::ScriptedGpu::new(self, playback.clone(), index)),
            None => Box::new(waves::WavingGpu::new(self, index)),
        }
    }

    fn gpu_count(&mut self) -> Result<u32, Failure> {
        Ok(self.gpus())
    }

    fn next_xid(&mut self) -> Result<Option<(GpuKey, Xid)>, Failure> {
        let next = self.playback.as_ref().and_then(|playback| playback.take_xid());
        Ok(next.map(|(index, xid)| (GpuKey::Index(index), xid)))
    }
}
