//! The counts of memory errors. Reading them queries and clears hardware counters, so it is done rarely.

use crate::backend::drm::card_files::CardFiles;
use crate::backend::drm::files::{self, after_key, decimal};
use crate::backend::failure::Failure;
use crate::support::clock::{self, SECOND};

const FILE: &str = "ras/umc_err_count";
const PERIOD_NS: u64 = 10 * SECOND;

#[derive(Clone, Copy)]
pub struct Counts {
    pub corrected: u64,
    pub uncorrected: u64,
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
    let mut buffer = [0; 256];
    let text = files.device.read(format_args!("{FILE}"), &mut buffer).map_err(|error| files::failure(FILE, &error))?;
    match (after_key(text, "ce:").and_then(decimal), after_key(text, "ue:").and_then(decimal)) {
        (Some(corrected), Some(uncorrected)) => Ok(Counts { corrected, uncorrected }),
        _ => Err(Failure { meaning: "gives no counts just now", ..files::nonsense(FILE) }),
    }
}
