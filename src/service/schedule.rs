/// Ticks on a fixed grid: they do not drift, and missed ones are skipped, not made up for.
pub struct Schedule {
    interval_ns: u64,
    due_ns: u64,
    next_number: u64,
    skipped: u64,
}

impl Schedule {
    pub fn new(interval_ns: u64) -> Self {
        Self { interval_ns, due_ns: 0, next_number: 0, skipped: 0 }
    }

    pub fn restart(&mut self, now_ns: u64) {
        self.due_ns = now_ns;
    }

    pub fn due_ns(&self) -> u64 {
        self.due_ns
    }

    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// Returns the number of the tick that `now_ns` falls in.
    pub fn begin_tick(&mut self, now_ns: u64) -> u64 {
        let missed = now_ns.saturating_sub(self.due_ns) / self.interval_ns;
        self.skipped += missed;
        self.next_number += missed + 1;
        self.due_ns = self.due_ns.saturating_add((missed + 1).saturating_mul(self.interval_ns));
        self.next_number - 1
    }
}

#[test]
fn late_ticks_stay_on_the_grid() {
    let mut schedule = Schedule::new(100);
    schedule.restart(1000);
    assert_eq!((schedule.begin_tick(1007), schedule.due_ns()), (0, 1100));
    assert_eq!((schedule.begin_tick(1450), schedule.due_ns(), schedule.skipped()), (4, 1500, 3));
}
