//! A GPU of the mock that has no scenario: always busy, and rising and falling every 20 seconds.

use super::card::{
    EnergyMeter, MADE_UP_PIDS, MIB, POWER_LIMIT_MW, USABLE_MEMORY, constant, fill_profile, identity, is_alive,
};
use crate::backend::failure::Failure;
use crate::backend::interface::{Answer, Context, GpuReader, Listed, Sample};
use crate::backend::reading::Reading;
use crate::model::{Kind, Load, Metric, Pid, throttle};
use crate::support::clock::{self, SECOND};
use std::f64::consts::TAU;

pub const GPUS: usize = 2;
const PROCESS_MEMORY: [u64; 3] = [256 * MIB, 384 * MIB, 512 * MIB];

pub struct WavingGpu {
    index: usize,
    /// Each with its place in the original list, which decides its GPU and memory.
    pids: Vec<(usize, Pid)>,
    pids_are_real: bool,
    energy: EnergyMeter,
    profiling: bool,
}

impl WavingGpu {
    pub fn new(mock_pids: &[Pid], profiling: bool, index: usize) -> Self {
        let pids_are_real = !mock_pids.is_empty();
        let pids = if pids_are_real { mock_pids.to_vec() } else { MADE_UP_PIDS.map(Pid).collect() };
        let places = pids.into_iter().enumerate();
        Self {
            index,
            pids: places.filter(|(place, _)| place / PROCESS_MEMORY.len() % GPUS == index).collect(),
            pids_are_real,
            energy: EnergyMeter::new(),
            profiling,
        }
    }
}

impl GpuReader for WavingGpu {
    fn open(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    fn read(&mut self, reading: Reading, _: &Context, answer: &mut Answer) -> Result<(), Failure> {
        let now_ns = clock::boot_ns();
        match reading {
            Reading::Identity => answer.identity = identity(self.index),
            Reading::ComputeList => {
                if self.pids_are_real {
                    self.pids.retain(|&(_, pid)| is_alive(pid));
                }
                for &(place, pid) in &self.pids {
                    answer.listed.push(Listed {
                        pid,
                        kind: Kind::Compute,
                        memory: Some(memory_at(place)),
                        instance: None,
                    });
                }
            }
            Reading::ProcessLoad => {
                for &(place, pid) in &self.pids {
                    let (sm, memory) = (sine(now_ns, place, 4, 32) as u8, sine(now_ns, place, 2, 20) as u8);
                    answer.samples.push(Sample::Taken {
                        pid,
                        at_ns: now_ns,
                        load: Load { sm, memory, ..Load::default() },
                    });
                }
            }
            Reading::Energy => self.energy.charge(self.power_mw(now_ns), now_ns),
            Reading::Profiling if self.profiling => {
                fill_profile(answer, self.value(Metric::SmUtil, now_ns).unwrap_or(0) * 4 / 5);
                return Ok(());
            }
            Reading::Profiling => return Err(Failure::unsupported("profiling")),
            _ => {}
        }
        for &metric in reading.row().fills {
            answer.metrics[metric] = self.value(metric, now_ns);
        }
        Ok(())
    }
}

impl WavingGpu {
    fn power_mw(&self, now_ns: u64) -> u64 {
        sine(now_ns, self.index * 3, 120_000, POWER_LIMIT_MW)
    }

    fn value(&self, metric: Metric, now_ns: u64) -> Option<u64> {
        let wave = |least: u64, most: u64| sine(now_ns, self.index * 3, least, most);
        Some(match metric {
            Metric::SmUtil => wave(15, 98),
            Metric::MemUtil => wave(10, 65),
            Metric::MemUsed => {
                let held: u64 = self.pids.iter().map(|&(place, _)| memory_at(place)).sum();
                (held + wave(2048, 8192) * MIB).min(USABLE_MEMORY)
            }
            Metric::Temperature => wave(42, 74),
            Metric::Power => self.power_mw(now_ns),
            Metric::SmClock => wave(1200, 1410),
            // At the crest of the wave it meets its power cap.
            Metric::Throttle if self.power_mw(now_ns) > POWER_LIMIT_MW * 95 / 100 => throttle::POWER_CAP,
            Metric::PcieTx => wave(50_000, 900_000),
            Metric::PcieRx => wave(80_000, 2_400_000),
            Metric::NvlinkTx => wave(0, 6_000_000),
            Metric::NvlinkRx => wave(0, 5_000_000),
            Metric::Fan => wave(30, 70),
            Metric::Energy => self.energy.total_mj,
            _ => return constant(metric),
        })
    }
}

fn memory_at(place: usize) -> u64 {
    PROCESS_MEMORY[place % PROCESS_MEMORY.len()]
}

/// With the crate's sine, the daemon links no libm.
fn sine(now_ns: u64, phase: usize, least: u64, most: u64) -> u64 {
    const PERIOD_NS: u64 = 20 * SECOND;
    let angle = TAU * (now_ns % PERIOD_NS) as f64 / PERIOD_NS as f64 + phase as f64 * 0.7;
    least + ((most - least) as f64 * (1.0 + libm::sin(angle)) / 2.0) as u64
}
