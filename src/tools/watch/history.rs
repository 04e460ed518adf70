//! The recent load of each GPU.

use crate::model::{MAX_GPUS, Metric};
use crate::tools::view::View;
use std::collections::VecDeque;

pub const LONGEST_HISTORY: usize = 40;

/// SM utilization at each frame. None where it was stale or not measured.
#[derive(Default)]
pub struct History([VecDeque<Option<u64>>; MAX_GPUS]);

impl History {
    pub fn record(&mut self, view: Option<&View>) {
        for (index, past) in self.0.iter_mut().enumerate() {
            let gpu = view.filter(|view| view.is_fresh()).and_then(|view| view.gpus().find(|gpu| gpu.index == index));
            past.push_front(gpu.and_then(|gpu| gpu.measured(Metric::SmUtil)));
            past.truncate(LONGEST_HISTORY);
        }
    }

    pub fn sparkline(&self, index: usize, length: usize) -> String {
        const LEVELS: [char; 9] = ['_', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let level = |age| {
            self.0.get(index)?.get(age)?.map(|percent: u64| LEVELS[(percent.min(100) * 8).div_ceil(100) as usize])
        };
        (0..length).rev().map(|age| level(age).unwrap_or(' ')).collect()
    }
}
