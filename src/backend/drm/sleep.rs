//! Lets an idle GPU fall asleep. Each read of a sensor restarts its autosuspend timer, so the reads must pause.

use super::card_files::{CardFiles, RuntimeStatus};
use crate::support::clock::{MILLISECOND, SECOND};

/// For how long it must be seen idle before a pause. That grows while pauses prove to be in vain.
const PATIENCE_NS: (u64, u64) = (SECOND, 60 * SECOND);
/// The kernel rounds the delay up to a whole second, and the driver then takes a moment.
const MARGIN_NS: u64 = 1500 * MILLISECOND;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum PowerState {
    #[default]
    Awake,
    Asleep,
    /// Nothing is known of what it does.
    LeftAlone,
}

#[derive(Default)]
pub struct Sleep {
    idle_since_ns: Option<u64>,
    paused_until_ns: Option<u64>,
    pauses_in_vain: u32,
}

impl Sleep {
    /// `is_in_use` says that a process is known to keep the GPU awake anyway.
    pub fn look(&mut self, files: &CardFiles, is_in_use: bool, now_ns: u64) -> PowerState {
        match files.runtime_status() {
            RuntimeStatus::Active => {}
            status => {
                *self = Self::default();
                return if status == RuntimeStatus::Suspended { PowerState::Asleep } else { PowerState::LeftAlone };
            }
        }
        if let Some(until_ns) = self.paused_until_ns {
            if now_ns < until_ns && !is_in_use && !files.is_held_awake() {
                return PowerState::LeftAlone;
            }
            self.pauses_in_vain = (self.pauses_in_vain + u32::from(now_ns >= until_ns)).min(2);
            self.paused_until_ns = None;
        }
        let patience_ns = (PATIENCE_NS.0 * 10u64.pow(self.pauses_in_vain)).min(PATIENCE_NS.1);
        if self.idle_since_ns.take_if(|since_ns| now_ns >= *since_ns + patience_ns).is_some()
            && !is_in_use
            && let Some(delay_ms) = files.autosuspend_delay_ms()
            && !files.is_held_awake()
            && !files.drives_a_display()
        {
            self.paused_until_ns = Some(delay_ms.saturating_mul(MILLISECOND).saturating_add(now_ns + MARGIN_NS));
            return PowerState::LeftAlone;
        }
        PowerState::Awake
    }

    /// For after each look at a GPU that is awake.
    pub fn note(&mut self, is_busy: bool, now_ns: u64) {
        if is_busy {
            *self = Self::default();
        } else {
            self.idle_since_ns.get_or_insert(now_ns);
        }
    }
}
