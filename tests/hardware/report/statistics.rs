//! The columns that every table of durations has.

pub const HEADINGS: &str = "   count  median ms     p99 ms     max ms";

#[derive(Default)]
pub struct Durations(Vec<u64>);

impl Durations {
    pub fn add(&mut self, nanoseconds: u64) {
        self.0.push(nanoseconds);
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// By nearest rank, so it is always a duration that was measured.
    pub fn percentile_ms(&self, percent: usize) -> String {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        let rank = (sorted.len() * percent).div_ceil(100);
        sorted.get(rank.saturating_sub(1)).map_or("-".into(), |&nanoseconds| format!("{:.3}", nanoseconds as f64 / 1e6))
    }

    pub fn columns(&self) -> String {
        let [median, p99, most] = [50, 99, 100].map(|percent| self.percentile_ms(percent));
        format!("{:8} {median:>10} {p99:>10} {most:>10}", self.count())
    }
}

#[test]
fn percentiles_are_by_nearest_rank() {
    let durations = Durations((1..=200).rev().map(|milliseconds| milliseconds * 1_000_000).collect());
    assert_eq!(durations.columns().split_whitespace().collect::<Vec<_>>(), ["200", "100.000", "198.000", "200.000"]);
    assert_eq!(Durations(vec![1500]).percentile_ms(99), "0.002");
    assert_eq!(Durations::default().percentile_ms(50), "-");
}
