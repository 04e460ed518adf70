use super::clock::{self, SECOND};

const BURST: u64 = 6;
const ONE_MORE_EVERY: u64 = 15 * 60 * SECOND;

/// Decides when a state deserves a log line: once for each change, and rarely if it keeps changing.
///
/// A change that was held back is let through later if it still stands, so the log ends on the truth.
#[derive(Default)]
pub struct ChangeLog<State> {
    logged: State,
    /// When the whole burst is available again.
    rested_at_ns: u64,
}

impl<State: PartialEq + Clone> ChangeLog<State> {
    /// For a state that has been logged already.
    pub fn starting_at(logged: State) -> Self {
        Self { logged, rested_at_ns: 0 }
    }

    pub fn should_log(&mut self, state: &State) -> bool {
        if *state == self.logged {
            return false;
        }
        let now_ns = clock::boot_ns();
        let rested_at_ns = self.rested_at_ns.max(now_ns) + ONE_MORE_EVERY;
        let allowed = rested_at_ns <= now_ns + BURST * ONE_MORE_EVERY;
        if allowed {
            *self = Self { logged: state.clone(), rested_at_ns };
        }
        allowed
    }
}
