use super::clock::{MILLISECOND, SECOND};

const FIRST_DELAY: u64 = 250 * MILLISECOND;
/// Short enough that whatever comes back is in use again within 10 s.
const LONGEST_DELAY: u64 = 5 * SECOND;

/// When to try again. The default is due at once.
#[derive(Default)]
pub struct Backoff {
    pub due_ns: u64,
    delay_ns: u64,
}

impl Backoff {
    pub fn postpone(&mut self, now_ns: u64) {
        self.delay_ns = (self.delay_ns * 2).clamp(FIRST_DELAY, LONGEST_DELAY);
        self.due_ns = now_ns + self.delay_ns;
    }
}
