//! A GPU of the mock that does as a scenario says.

use super::card::{EnergyMeter, USABLE_MEMORY, constant, fill_profile, identity, is_alive};
use super::playback::Playback;
use super::scenario::{Step, StepProcess};
use crate::backend::failure::{Failure, Next};
use crate::backend::interface::{Answer, Context, GpuReader, Listed, Sample};
use crate::backend::reading::Reading;
use crate::model::{Condition, Kind, Load, Metric, Pid, throttle};
use crate::support::clock;
use std::sync::Arc;

const LOST: Failure = Failure {
    call: "the mock",
    meaning: "GPU is lost",
    code: None,
    remedy: "a step with lost = false brings it back",
    next: Next::DeviceLost,
    condition: Condition::Lost,
};

pub struct ScriptedGpu {
    index: usize,
    mock_pids: Vec<Pid>,
    profiling: bool,
    playback: Arc<Playback>,
    lap: u64,
    steps_played: usize,
    state: ScriptedValues,
    energy: EnergyMeter,
}

#[derive(Default)]
struct ScriptedValues {
    /// These two are on top of what its processes use.
    load: u64,
    memory: u64,
    processes: Vec<Process>,
    sm_active: Option<u64>,
    temperature: Option<u64>,
    throttle: u64,
    is_lost: bool,
    recovery: u64,
    uncorrected_ecc: u64,
}

struct Process {
    pid: Pid,
    is_real: bool,
    load: u64,
    memory: u64,
}

impl ScriptedGpu {
    pub fn new(mock_pids: &[Pid], profiling: bool, playback: Arc<Playback>, index: usize) -> Self {
        Self {
            index,
            mock_pids: mock_pids.into(),
            profiling,
            playback,
            lap: 0,
            steps_played: 0,
            state: ScriptedValues::default(),
            energy: EnergyMeter::new(),
        }
    }

    fn catch_up(&mut self, now_ns: u64) -> Result<(), Failure> {
        let (lap, due) = self.playback.position(now_ns);
        if lap != self.lap {
            self.lap = lap;
            self.steps_played = 0;
            self.state = ScriptedValues::default();
        }
        for step in due.iter().skip(self.steps_played).filter(|step| step.gpu() == self.index) {
            self.state.play(step, &self.mock_pids);
        }
        self.steps_played = due.len();
        if self.state.is_lost { Err(LOST) } else { Ok(()) }
    }

    /// Of one process, or else what the GPU has besides its processes.
    fn load_of(&self, process: Option<&Process>, now_ns: u64) -> u64 {
        let pid = process.map(|process| process.pid);
        let is_about_it =
            |step: &Step| step.gpu() == self.index && step.process().map(|who| who.pid(&self.mock_pids).0) == pid;
        let present = process.map_or(self.state.load, |process| process.load);
        if self.playback.scenario.window_ns == 0 { present } else { self.playback.mean_load(now_ns, is_about_it) }
    }

    fn value(&self, metric: Metric, now_ns: u64) -> Option<u64> {
        let state = &self.state;
        let of_processes: u64 = state.processes.iter().map(|process| self.load_of(Some(process), now_ns)).sum();
        let load = (self.load_of(None, now_ns) + of_processes).min(100);
        Some(match metric {
            Metric::SmUtil => load,
            Metric::SmActive => state.sm_active.unwrap_or(load * 4 / 5).min(load),
            Metric::MemUtil => load / 2,
            Metric::MemUsed => {
                (state.memory + state.processes.iter().map(|process| process.memory).sum::<u64>()).min(USABLE_MEMORY)
            }
            Metric::Temperature => state.temperature.unwrap_or(35 + load * 2 / 5),
            Metric::Power => 60_000 + load * 3_000,
            Metric::Energy => self.energy.total_mj,
            Metric::SmClock if load == 0 => 210,
            Metric::SmClock if state.throttle != 0 => 900,
            Metric::SmClock => 1410,
            Metric::Throttle if load == 0 => state.throttle | throttle::IDLE,
            Metric::Throttle => state.throttle,
            Metric::PcieTx => load * 9_000,
            Metric::PcieRx => load * 24_000,
            Metric::Fan => 30 + load * 2 / 5,
            Metric::RecoveryAction => state.recovery,
            Metric::EccUncorrected => state.uncorrected_ecc,
            _ => return constant(metric),
        })
    }
}

impl GpuReader for ScriptedGpu {
    fn open(&mut self) -> Result<(), Failure> {
        self.catch_up(clock::boot_ns())
    }

    fn read(&mut self, reading: Reading, _: &Context, answer: &mut Answer) -> Result<(), Failure> {
        let now_ns = clock::boot_ns();
        self.energy.charge(self.value(Metric::Power, now_ns).unwrap_or(0), now_ns);
        self.catch_up(now_ns)?;
        match reading {
            Reading::Identity => answer.identity = identity(self.index),
            Reading::ComputeList => {
                self.state.processes.retain(|process| !process.is_real || is_alive(process.pid));
                for &Process { pid, memory, .. } in &self.state.processes {
                    answer.listed.push(Listed { pid, kind: Kind::Compute, memory: Some(memory), instance: None });
                }
            }
            Reading::ProcessLoad => {
                for process in &self.state.processes {
                    let sm = self.load_of(Some(process), now_ns) as u8;
                    let load = Load { sm, memory: sm / 2, ..Load::default() };
                    answer.samples.push(Sample::Taken { pid: process.pid, at_ns: now_ns, load });
                }
            }
            Reading::Profiling if self.profiling => {
                fill_profile(answer, self.value(Metric::SmActive, now_ns).unwrap_or(0))
            }
            Reading::Profiling => return Err(Failure::unsupported("profiling")),
            _ => {
                for &metric in reading.row().fills {
                    answer.metrics[metric] = self.value(metric, now_ns);
                }
            }
        }
        Ok(())
    }
}

impl ScriptedValues {
    fn play(&mut self, step: &Step, mock_pids: &[Pid]) {
        if let Some(who) = step.process() {
            self.play_process(step, Process::new(who, mock_pids));
        } else {
            self.load = step.load.unwrap_or(self.load);
            self.memory = step.memory.unwrap_or(self.memory);
        }
        self.sm_active = step.sm_active.or(self.sm_active);
        self.temperature = step.temperature.or(self.temperature);
        self.throttle = step.throttle.unwrap_or(self.throttle);
        self.is_lost = step.is_lost.unwrap_or(self.is_lost);
        self.recovery = step.recovery.unwrap_or(self.recovery);
        self.uncorrected_ecc = step.uncorrected_ecc.unwrap_or(self.uncorrected_ecc);
    }

    fn play_process(&mut self, step: &Step, mut process: Process) {
        if let Some(place) = self.processes.iter().position(|known| known.pid == process.pid) {
            process = self.processes.swap_remove(place);
        }
        process.load = step.load.unwrap_or(process.load);
        process.memory = step.memory.unwrap_or(process.memory);
        if !step.is_gone && (!process.is_real || is_alive(process.pid)) {
            self.processes.push(process);
        }
    }
}

impl Process {
    fn new(who: StepProcess, mock_pids: &[Pid]) -> Self {
        let (pid, is_real) = who.pid(mock_pids);
        Self { pid, is_real, load: 0, memory: 0 }
    }
}
