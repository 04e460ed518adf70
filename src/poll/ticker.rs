//! Ticks on a fixed grid: they do not drift, and missed ones are skipped, not made up for.

use super::budget::Budget;
use crate::support::clock::Offset;

/// One iteration of the poll loop.
#[derive(Clone, Copy, Default)]
pub struct Tick {
    /// Counts intervals, the skipped ones too.
    pub number: u64,
    pub interval_ns: u64,
    pub started_ns: u64,
    pub offset: Offset,
    pub budget: Budget,
}

impl Tick {
    /// Until when a snapshot that is published now may stay in the maps. On a slow driver, the next is late too.
    pub fn visible_until_ns(&self, now_ns: u64) -> u64 {
        now_ns.saturating_add(self.interval_ns).saturating_add(now_ns.saturating_sub(self.started_ns))
    }
}

pub struct Ticker {
    pub tick: Tick,
    due_ns: u64,
    skipped: u64,
}

impl Ticker {
    pub fn new(interval_ns: u64) -> Self {
        Self { tick: Tick { interval_ns, ..Tick::default() }, due_ns: 0, skipped: 0 }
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

    /// Begins the tick that `now_ns` falls in.
    pub fn begin_tick(&mut self, now_ns: u64) {
        let missed = now_ns.saturating_sub(self.due_ns) / self.tick.interval_ns;
        self.skipped += missed;
        self.due_ns = self.due_ns.saturating_add((missed + 1).saturating_mul(self.tick.interval_ns));
        self.tick.number += missed + 1;
        self.tick.started_ns = now_ns;
    }
}

#[test]
fn late_ticks_stay_on_the_grid() {
    let mut ticker = Ticker::new(100);
    ticker.restart(1000);
    ticker.begin_tick(1007);
    assert_eq!((ticker.tick.number, ticker.due_ns()), (1, 1100));
    ticker.begin_tick(1450);
    assert_eq!((ticker.tick.number, ticker.due_ns(), ticker.skipped()), (5, 1500, 3));
}
