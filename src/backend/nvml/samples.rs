//! Each process's utilization. NVML stamps its samples with its own idea of the wall clock, which lags after a step.

use super::driver::{Buffers, Device};
use super::error::Result;
use crate::backend::interface::{Answer, Sample};
use crate::ffi::ProcessSample;
use crate::model::{Load, Pid};
use crate::support::clock::{self, MILLISECOND, Offset, SECOND};

/// The driver samples as rarely as once a second, so a shorter look back would often find nothing.
const LOOK_BACK_NS: u64 = 1200 * MILLISECOND;
/// The driver's idea of the wall clock may run a little ahead of ours.
const CLOCK_TOLERANCE_NS: u64 = 50 * MILLISECOND;
/// How long the driver can take to notice a step forward. Until then it holds back samples as too old.
const CATCHING_UP_NS: u64 = 5 * SECOND;

#[derive(Default)]
pub struct Sampler {
    last_offset: Option<Offset>,
    in_doubt_until_ns: u64,
    /// As the GPU's utilization last read.
    pub gpu_is_busy: bool,
    call: Call,
}

/// On some GPUs the older call never has a sample, and the newer one does.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Call {
    #[default]
    Undecided,
    Older,
    Newer,
}

impl Sampler {
    pub fn read(&mut self, device: &Device, offset: Offset, buffers: &mut Buffers, answer: &mut Answer) -> Result<()> {
        let started_ns = clock::boot_ns();
        let step_ns = self.last_offset.replace(offset).map_or(0, |last| offset.0.saturating_sub(last.0));
        if step_ns > CLOCK_TOLERANCE_NS as i64 {
            self.in_doubt_until_ns = started_ns + CATCHING_UP_NS;
        }
        answer.samples_may_be_missing = started_ns < self.in_doubt_until_ns;

        let since_ns = started_ns.saturating_sub(LOOK_BACK_NS);
        let since_us = offset.to_wall(since_ns) / 1000;
        let mut samples = match self.call {
            Call::Newer => device.newer_process_samples(since_us, buffers),
            Call::Older | Call::Undecided => device.process_samples(since_us, buffers),
        };
        if self.call == Call::Undecided && shows_work(&samples) {
            self.call = Call::Older;
        } else if self.call == Call::Undecided && self.gpu_is_busy && !samples.is_err_and(|error| !error.is_absent()) {
            let older = samples.map(|_| &[][..]);
            let newer = device.newer_process_samples(since_us, buffers);
            if shows_work(&newer) {
                self.call = Call::Newer;
            } else if newer.is_err_and(|error| error.is_absent()) {
                self.call = Call::Older;
            }
            samples = if self.call == Call::Newer { newer } else { older };
        }
        let samples = samples?;
        let now_ns = clock::boot_ns();
        for sample in samples {
            let Some(pid) = Pid::new(sample.pid) else { continue };
            let at_ns = sample.wall_us.checked_mul(1000).and_then(|wall_ns| offset.to_boot(wall_ns));
            let at_ns = at_ns.filter(|at_ns| (since_ns..=now_ns + CLOCK_TOLERANCE_NS).contains(at_ns));
            answer.samples.push(match at_ns.zip(load_of(sample)) {
                Some((at_ns, load)) => Sample::Taken { pid, at_ns: at_ns.min(now_ns), load },
                None => Sample::Unusable { pid },
            });
        }
        Ok(())
    }
}

fn shows_work(samples: &Result<&[ProcessSample]>) -> bool {
    samples.is_ok_and(|samples| samples.iter().filter_map(load_of).any(|load| load != Load::default()))
}

fn load_of(sample: &ProcessSample) -> Option<Load> {
    let percentages = [sample.sm, sample.memory, sample.encoder, sample.decoder];
    let [sm, memory, encoder, decoder] = percentages.map(|percent| percent as u8);
    percentages.iter().all(|&percent| percent <= 100).then_some(Load { sm, memory, encoder, decoder })
}
