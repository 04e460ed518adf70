//! Made-up telemetry, for developing gadgets where there is no GPU.

use crate::model::{Condition, GpuIndex, Identity, Kind, Load, Metric, Pid, Process, Snapshot};
use crate::support::clock::{self, SECOND};
use crate::support::text::Text;
use nix::{errno::Errno, sys::signal::kill, unistd};
use std::f64::consts::TAU;
use std::ops::Range;

const DEVICES: usize = 2;
const MIB: u64 = 1 << 20;
const PROCESS_MEMORY: [u64; 3] = [256 * MIB, 384 * MIB, 512 * MIB];
const POWER_LIMIT_MW: u64 = 400_000;

pub struct Mock {
    /// Each with its place in the original list, which decides its device and memory.
    pids: Vec<(usize, Pid)>,
    pids_are_real: bool,
    identities: [Identity; DEVICES],
    energy_mj: [u64; DEVICES],
    polled_at_ns: u64,
}

impl Mock {
    pub const DEFAULT_PIDS: Range<u32> = 100_000..100_006;
    pub const DEVICE_MEMORY: u64 = 80 * 1024 * MIB;

    /// With no PIDs, it makes up six.
    pub fn new(real_pids: &[Pid]) -> Self {
        let pids_are_real = !real_pids.is_empty();
        let pids = if pids_are_real { real_pids.to_vec() } else { Self::DEFAULT_PIDS.map(Pid).collect() };
        let identity = |index: usize| Identity {
            uuid: Text::new(format!("GPU-00000000-0000-0000-0000-{index:012}").as_bytes()),
            name: Text::new(b"Mock GPU 80GB"),
            pci_address: Text::new(format!("0000:{:02x}:00.0", index + 1).as_bytes()),
            minor: Some(index as u32),
            numa_node: Some(0),
        };
        Self {
            pids: pids.into_iter().enumerate().collect(),
            pids_are_real,
            identities: std::array::from_fn(identity),
            energy_mj: [0; DEVICES],
            polled_at_ns: clock::boot_ns(),
        }
    }

    pub fn poll(&mut self, snapshot: &mut Snapshot) {
        let now_ns = clock::boot_ns();
        let elapsed_ns = now_ns - std::mem::replace(&mut self.polled_at_ns, now_ns);
        snapshot.read_at_ns = Some(now_ns);
        snapshot.gpu_count = DEVICES as u32;
        snapshot.driver_version = Text::new(b"mock");
        self.list_processes(now_ns, &mut snapshot.processes);
        for (index, device) in snapshot.gpus.iter_mut().enumerate().take(DEVICES) {
            let wave = |least: u64, most: u64| sine(now_ns, index * 3, least, most);
            let tenants = snapshot.processes.iter().filter(|process| process.gpu.get() == index);
            let held: u64 = tenants.filter_map(|process| process.memory).sum();
            let power_mw = wave(120_000, POWER_LIMIT_MW);
            self.energy_mj[index] += (u128::from(power_mw) * u128::from(elapsed_ns) / u128::from(SECOND)) as u64;
            let metrics = [
                (Metric::SmUtil, wave(15, 98)),
                (Metric::MemUtil, wave(10, 65)),
                (Metric::MemTotal, Self::DEVICE_MEMORY),
                (Metric::MemUsed, (held + wave(2048, 8192) * MIB).min(Self::DEVICE_MEMORY - 512 * MIB)),
                (Metric::MemReserved, 512 * MIB),
                (Metric::Temperature, wave(42, 74)),
                (Metric::Power, power_mw),
                (Metric::SmClock, wave(1200, 1410)),
                (Metric::MemClock, 1593),
                // At the crest of the wave it meets its power cap.
                (Metric::Throttle, if power_mw > POWER_LIMIT_MW * 95 / 100 { 0x4 } else { 0 }),
                (Metric::PcieTx, wave(50_000, 900_000)),
                (Metric::PcieRx, wave(80_000, 2_400_000)),
                (Metric::Encoder, 0),
                (Metric::Decoder, 0),
                (Metric::NvlinkTx, wave(0, 6_000_000)),
                (Metric::NvlinkRx, wave(0, 5_000_000)),
                (Metric::EccCorrected, 0),
                (Metric::EccUncorrected, 0),
                (Metric::Fan, wave(30, 70)),
                (Metric::ComputeMode, 0),
                (Metric::MigEnabled, 0),
                (Metric::PowerLimit, POWER_LIMIT_MW),
                (Metric::Energy, self.energy_mj[index]),
            ];
            for (metric, value) in metrics {
                device.metrics[metric] = Some(value);
            }
            device.identity = self.identities[index];
            device.condition = Condition::Readable;
            device.read_at_ns = now_ns;
        }
    }

    fn list_processes(&mut self, now_ns: u64, processes: &mut Vec<Process>) {
        if self.pids_are_real {
            self.pids.retain(|&(_, pid)| kill(unistd::Pid::from_raw(pid.0 as i32), None) != Err(Errno::ESRCH));
        }
        processes.clear();
        processes.extend(self.pids.iter().map(|&(place, pid)| Process {
            pid,
            gpu: GpuIndex::new(place / PROCESS_MEMORY.len() % DEVICES).unwrap_or_default(),
            kinds: [Kind::Compute].into_iter().collect(),
            instance: None,
            memory: Some(PROCESS_MEMORY[place % PROCESS_MEMORY.len()]),
            load: Some(Load {
                sm: sine(now_ns, place, 4, 32) as u8,
                memory: sine(now_ns, place, 2, 20) as u8,
                ..Load::default()
            }),
            sampled_at_ns: Some(now_ns),
        }));
    }
}

fn sine(now_ns: u64, phase: usize, least: u64, most: u64) -> u64 {
    const PERIOD_NS: u64 = 20 * SECOND;
    let angle = TAU * (now_ns % PERIOD_NS) as f64 / PERIOD_NS as f64 + phase as f64 * 0.7;
    least + ((most - least) as f64 * (1.0 + angle.sin()) / 2.0) as u64
}
