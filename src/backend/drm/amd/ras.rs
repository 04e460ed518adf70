//! The counts of memory errors. Reading them queries and clears hardware counters, so it is done rarely.

use crate::backend::drm::card_files::CardFiles;
use crate::backend::drm::files::{self, after_key, decimal};
use crate::backend::failure::Failure;
use crate::support::clock::{self, SECOND};

const FILE: &str = "ras/umc_err_count";
/// MI300 and later may have this instead.
const NEWER_FILE: &str = "ras/aca_umc";
const PERIOD_NS: u64 = 10 * SECOND;

#[derive(Clone, Copy)]
pub struct Counts {
    pub corrected: u64,
    uncorrected: u64,
    /// Poisoned memory that nothing has read yet. It is not among the uncorrected.
    deferred: Option<u64>,
}

impl Counts {
    pub fn unrepaired(self) -> [Option<u64>; 2] {
        [Some(self.uncorrected), self.deferred]
    }
}

#[derive(Default)]
pub struct Ras {
    /// With its time. A failure is kept as long, or it would be asked for again at every tick.
    latest: Option<(Result<Counts, Failure>, u64)>,
}

impl Ras {
    pub fn counts(&mut self, files: &CardFiles) -> Result<Counts, Failure> {
        let now_ns = clock::boot_ns();
        match self.latest {
            Some((counts, at_ns)) if now_ns < at_ns + PERIOD_NS => counts,
            _ => {
                files.require_awake()?;
                self.latest.insert((read(files), now_ns)).0
            }
        }
    }

    /// The driver's counts stand still while nobody asks the GPU.
    pub fn last_counts(&self) -> Option<Counts> {
        self.latest?.0.ok()
    }
}

fn read(files: &CardFiles) -> Result<Counts, Failure> {
    read_file(files, FILE)
        .or_else(|failure| if failure.is_absent() { read_file(files, NEWER_FILE) } else { Err(failure) })
}

fn read_file(files: &CardFiles, name: &'static str) -> Result<Counts, Failure> {
    let mut buffer = [0; 256];
    let text = files.device.read(name, &mut buffer).map_err(|error| files::failure(name, &error))?;
    match ["ce:", "ue:", "de:"].map(|key| after_key(text, key).and_then(decimal)) {
        [Some(corrected), Some(uncorrected), deferred] => Ok(Counts { corrected, uncorrected, deferred }),
        _ => Err(Failure { meaning: "gives no counts just now", ..files::nonsense(name) }),
    }
}
