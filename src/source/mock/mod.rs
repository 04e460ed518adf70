//! Made-up telemetry, for developing gadgets where there is no GPU.

use super::backend::{Answer, Backend, Context, GpuReader, Listed, Opened, Sample, Session, Unavailable};
use super::{SourceOptions, failure::Failure, reading::Reading};
use crate::model::{Identity, Kind, Load, Metric, Origin, Pid, Vendor};
use crate::support::clock::{self, SECOND};
use crate::support::text::Text;
use nix::{errno::Errno, sys::signal::kill, unistd};
use std::f64::consts::TAU;
use std::ops::Range;

const GPUS: usize = 2;
const MIB: u64 = 1 << 20;
const PROCESS_MEMORY: [u64; 3] = [256 * MIB, 384 * MIB, 512 * MIB];
const POWER_LIMIT_MW: u64 = 400_000;

#[derive(Debug, PartialEq)]
pub struct Scenario;

impl Scenario {
    /// The error is a usage message.
    pub fn load(_: &std::path::Path) -> Result<Self, String> {
        Err("this build reads no scenarios".into())
    }
}

#[derive(Clone)]
pub struct Mock {
    pids: Vec<Pid>,
    pids_are_real: bool,
}

impl Mock {
    pub const DEFAULT_PIDS: Range<u32> = 100_000..100_006;
    pub const DEVICE_MEMORY: u64 = 80 * 1024 * MIB;

    /// With no PIDs, it makes up six.
    pub fn new(options: &SourceOptions) -> Self {
        let pids_are_real = !options.mock_pids.is_empty();
        let pids = if pids_are_real { options.mock_pids.clone() } else { Self::DEFAULT_PIDS.map(Pid).collect() };
        Self { pids, pids_are_real }
    }
}

impl Backend for Mock {
    fn origin(&self) -> Origin {
        Origin::Mock
    }

    fn locate(&self) -> Result<String, Unavailable> {
        Ok("built in".into())
    }

    fn open(&mut self) -> Result<Opened, Unavailable> {
        Ok(Opened {
            session: Box::new(self.clone()),
            gpu_count: GPUS as u32,
            driver_version: Text::new(b"mock"),
            versions: "mock".into(),
            greeting: "the data is MOCK data".into(),
        })
    }
}

impl Session for Mock {
    fn reader(&self, index: usize) -> Box<dyn GpuReader> {
        let places = self.pids.iter().copied().enumerate();
        Box::new(MockGpu {
            index,
            identity: Identity {
                vendor: Some(Vendor::Nvidia),
                uuid: Text::new(format!("GPU-00000000-0000-0000-0000-{index:012}").as_bytes()),
                name: Text::new(b"Mock GPU 80GB"),
                pci_address: Text::new(format!("0000:{:02x}:00.0", index + 1).as_bytes()),
                minor: Some(index as u32),
                numa_node: Some(0),
            },
            pids: places.filter(|(place, _)| place / PROCESS_MEMORY.len() % GPUS == index).collect(),
            pids_are_real: self.pids_are_real,
            energy_mj: 0,
            energy_at_ns: clock::boot_ns(),
        })
    }

    fn gpu_count(&mut self) -> Result<u32, Failure> {
        Ok(GPUS as u32)
    }
}

struct MockGpu {
    index: usize,
    identity: Identity,
    /// Each with its place in the original list, which decides its GPU and memory.
    pids: Vec<(usize, Pid)>,
    pids_are_real: bool,
    energy_mj: u64,
    energy_at_ns: u64,
}

impl GpuReader for MockGpu {
    fn open(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    fn read(&mut self, reading: Reading, _: &Context, answer: &mut Answer) -> Result<(), Failure> {
        let now_ns = clock::boot_ns();
        match reading {
            Reading::Identity => answer.identity = self.identity,
            Reading::ComputeList => {
                if self.pids_are_real {
                    self.pids.retain(|(_, pid)| kill(unistd::Pid::from_raw(pid.0 as i32), None) != Err(Errno::ESRCH));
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
            Reading::Energy => {
                let elapsed_ns = now_ns - std::mem::replace(&mut self.energy_at_ns, now_ns);
                let power_mw = self.value(Metric::Power, now_ns);
                self.energy_mj += (u128::from(power_mw) * u128::from(elapsed_ns) / u128::from(SECOND)) as u64;
            }
            Reading::Profiling => return Err(Failure::unsupported("profiling")),
            _ => {}
        }
        for &metric in reading.row().fills {
            answer.metrics[metric] = Some(self.value(metric, now_ns));
        }
        Ok(())
    }
}

impl MockGpu {
    fn value(&self, metric: Metric, now_ns: u64) -> u64 {
        let wave = |least: u64, most: u64| sine(now_ns, self.index * 3, least, most);
        match metric {
            Metric::SmUtil => wave(15, 98),
            Metric::MemUtil => wave(10, 65),
            Metric::MemTotal => Mock::DEVICE_MEMORY,
            Metric::MemUsed => {
                let held: u64 = self.pids.iter().map(|&(place, _)| memory_at(place)).sum();
                (held + wave(2048, 8192) * MIB).min(Mock::DEVICE_MEMORY - 512 * MIB)
            }
            Metric::MemReserved => 512 * MIB,
            Metric::Temperature => wave(42, 74),
            Metric::Power => wave(120_000, POWER_LIMIT_MW),
            Metric::SmClock => wave(1200, 1410),
            Metric::MemClock => 1593,
            // At the crest of the wave it meets its power cap.
            Metric::Throttle if self.value(Metric::Power, now_ns) > POWER_LIMIT_MW * 95 / 100 => 0x4,
            Metric::PcieTx => wave(50_000, 900_000),
            Metric::PcieRx => wave(80_000, 2_400_000),
            Metric::NvlinkTx => wave(0, 6_000_000),
            Metric::NvlinkRx => wave(0, 5_000_000),
            Metric::Fan => wave(30, 70),
            Metric::PowerLimit => POWER_LIMIT_MW,
            Metric::Energy => self.energy_mj,
            _ => 0,
        }
    }
}

fn memory_at(place: usize) -> u64 {
    PROCESS_MEMORY[place % PROCESS_MEMORY.len()]
}

fn sine(now_ns: u64, phase: usize, least: u64, most: u64) -> u64 {
    const PERIOD_NS: u64 = 20 * SECOND;
    let angle = TAU * (now_ns % PERIOD_NS) as f64 / PERIOD_NS as f64 + phase as f64 * 0.7;
    least + ((most - least) as f64 * (1.0 + angle.sin()) / 2.0) as u64
}
