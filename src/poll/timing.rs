//! How long something that is done at every tick usually takes, and so whether it needs a worker. It reads no clock.

/// So that a worker is not started and ended again and again for a GPU that is quick only now and then.
const QUICK_ROUNDS_TO_RETURN: u32 = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    /// The last three, newest last.
    rounds_ns: Option<[u64; 3]>,
    median_ns: Option<u64>,
    /// While this is not 0, it is on a worker.
    quick_rounds_owed: u32,
}

impl Timing {
    /// The median, because one slow round may only mean that the machine was busy.
    pub fn usual_ns(&self) -> Option<u64> {
        self.median_ns
    }

    pub fn needs_worker(&self) -> bool {
        self.quick_rounds_owed > 0
    }

    pub fn note_round(&mut self, took_ns: u64, share_ns: u64, grace_ns: u64) {
        let [_, older_ns, newer_ns] = self.rounds_ns.unwrap_or([took_ns; 3]);
        self.rounds_ns = Some([older_ns, newer_ns, took_ns]);
        self.median_ns = Some(took_ns.clamp(older_ns.min(newer_ns), older_ns.max(newer_ns)));
        if self.usual_ns() > Some(share_ns) || took_ns > grace_ns {
            self.move_to_worker();
        } else {
            self.quick_rounds_owed = self.quick_rounds_owed.saturating_sub(1);
        }
    }

    pub fn move_to_worker(&mut self) {
        self.quick_rounds_owed = QUICK_ROUNDS_TO_RETURN;
    }
}
