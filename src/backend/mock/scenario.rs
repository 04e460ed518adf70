//! A scenario file, as docs/mock.md describes it.

use super::entry::{Entries, Entry, Mistake};
use crate::model::{MAX_GPUS, Pid, Xid, throttle};
use crate::support::clock::MILLISECOND;
use crate::support::text::printable;
use std::{fs::File, io::Read, os::unix::ffi::OsStrExt, path::Path};
use toml::de::DeTable;

const LARGEST_FILE: usize = 64 * 1024;
const FILE_KEYS: &[&str] = &["gpus", "repeat", "step"];
#[rustfmt::skip]
const STEP_KEYS: &[&str] = &[
    "at", "gpu", "process", "pid", "gone", "load", "memory", "sm_active", "temperature", "throttle", "xid", "count",
    "lost", "recovery", "uncorrected_ecc",
];
const THROTTLE_REASONS: &[(&str, u64)] = &[
    ("none", 0),
    ("app_clocks", throttle::APP_CLOCKS),
    ("power_cap", throttle::POWER_CAP),
    ("hw_slowdown", throttle::HW_SLOWDOWN),
    ("sync_boost", throttle::SYNC_BOOST),
    ("sw_thermal", throttle::SW_THERMAL),
    ("hw_thermal", throttle::HW_THERMAL),
    ("power_brake", throttle::POWER_BRAKE),
    ("display_clocks", throttle::DISPLAY_CLOCKS),
];
const RECOVERY_ACTIONS: &[(&str, u64)] =
    &[("none", 0), ("reset", 1), ("reboot", 2), ("drain_p2p", 3), ("drain_and_reset", 4)];

#[derive(Debug, PartialEq)]
pub struct Scenario {
    pub(super) gpus: usize,
    pub(super) repeat_ns: Option<u64>,
    /// By time, and then as in the file.
    pub(super) steps: Vec<Step>,
}

/// What is `None` stays as it was.
#[derive(Debug, PartialEq)]
pub struct Step {
    offset: usize,
    pub at_ns: u64,
    pub gpu: usize,
    /// If there is one, the next three are about it.
    pub process: Option<Who>,
    pub is_gone: bool,
    pub load: Option<u64>,
    pub memory: Option<u64>,
    pub sm_active: Option<u64>,
    pub temperature: Option<u64>,
    pub throttle: Option<u64>,
    pub xid: Option<Xid>,
    pub xid_count: u64,
    pub is_lost: Option<bool>,
    pub recovery: Option<u64>,
    pub uncorrected_ecc: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Who {
    /// In `--mock-pids`, from 0.
    Place(usize),
    Pid(Pid),
}

impl Scenario {
    /// The error is a usage message.
    pub fn load(path: &Path) -> Result<Self, String> {
        let name = printable(path.as_os_str().as_bytes());
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|error| format!("--mock-scenario: cannot read {name}: {error}"))?;
        if bytes.len() > LARGEST_FILE {
            return Err(format!("{name}: a scenario may have 64 KiB at most; use repeat for a long one"));
        }
        if bytes.contains(&0) {
            return Err(format!("{name}: not UTF-8 text; save it as UTF-8"));
        }
        let text = String::from_utf8_lossy(&bytes);
        Self::parse(&text).map_err(|Mistake { offset, cause }| {
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            format!("{name}, line {line}: {}", printable(cause.as_bytes()))
        })
    }

    fn parse(text: &str) -> Result<Self, Mistake> {
        let document = DeTable::parse(text).map_err(|error| Mistake {
            offset: error.span().map_or(0, |span| span.start),
            cause: format!(r#"not TOML: {}; lines look like [[step]], load = 90 and at = "5s""#, error.message()),
        })?;
        if document.get_ref().is_empty() {
            return Err(Mistake { offset: 0, cause: "the scenario is empty; for one idle GPU, write gpus = 1".into() });
        }
        let file = Entries::new(document.get_ref(), FILE_KEYS, STEP_KEYS, "below a line [[step]]")?;
        let gpus = file.get("gpus", |entry| entry.number(1..=MAX_GPUS as u64))?.unwrap_or(1) as usize;
        let repeat_ns = file.get("repeat", |entry| match entry.duration_ns()? {
            repeat_ns if repeat_ns < 100 * MILLISECOND => Err(entry.mistake("must be 100ms or more")),
            repeat_ns => Ok(repeat_ns),
        })?;
        let mut scenario = Self { gpus, repeat_ns, steps: Vec::new() };
        for entry in file.all("step").flat_map(Entry::items) {
            let step = scenario.read_step(entry)?;
            let order = (step.at_ns, step.offset);
            let place = scenario.steps.partition_point(|other| (other.at_ns, other.offset) < order);
            scenario.steps.insert(place, step);
        }
        scenario.check_departures()?;
        Ok(scenario)
    }

    fn read_step(&self, step: Entry) -> Result<Step, Mistake> {
        let keys = Entries::new(step.table()?, STEP_KEYS, FILE_KEYS, "above the first [[step]]")?;
        let gpu = match keys.get("gpu", |entry| self.read_gpu(entry))? {
            Some(gpu) => gpu,
            None if self.gpus == 1 => 0,
            None => return Err(step.mistake("must say which GPU it is about, as in gpu = 0")),
        };
        let xid = keys.get("xid", |entry| entry.number(1..=999))?.map(|number| Xid(number as u32));
        if xid.is_none() {
            keys.forbid("count", "says how often an Xid comes; add xid to this step")?;
        }
        let process = read_process(&keys)?;
        let is_gone = keys.get("gone", Entry::switch)?.unwrap_or(false);
        if is_gone {
            keys.forbid("load", "means nothing for a process that is gone; give it a step of its own")?;
            keys.forbid("memory", "means nothing for a process that is gone; give it a step of its own")?;
        }
        Ok(Step {
            offset: step.offset(),
            at_ns: keys.get("at", |entry| self.read_time(entry))?.unwrap_or(0),
            gpu,
            process,
            is_gone,
            load: keys.get("load", Entry::percentage)?,
            memory: keys.get("memory", Entry::bytes)?,
            sm_active: keys.get("sm_active", Entry::percentage)?,
            temperature: keys.get("temperature", |entry| entry.number(1..=150))?,
            throttle: keys.get("throttle", read_throttle)?,
            xid,
            xid_count: keys.get("count", |entry| entry.number(1..=1_000_000))?.unwrap_or(1),
            is_lost: keys.get("lost", Entry::switch)?,
            recovery: keys.get("recovery", |entry| entry.choice(RECOVERY_ACTIONS))?,
            uncorrected_ecc: keys.get("uncorrected_ecc", |entry| entry.number(0..=1_000_000))?,
        })
    }

    fn read_gpu(&self, entry: Entry) -> Result<usize, Mistake> {
        match entry.number(0..=MAX_GPUS as u64 - 1)? as usize {
            gpu if gpu < self.gpus => Ok(gpu),
            gpu => Err(entry.mistake(&format!("{gpu} does not exist; count from 0, or put gpus = {} on top", gpu + 1))),
        }
    }

    fn read_time(&self, entry: Entry) -> Result<u64, Mistake> {
        let at_ns = entry.duration_ns()?;
        if self.repeat_ns.is_some_and(|repeat_ns| at_ns >= repeat_ns) {
            return Err(entry.mistake("is never reached; make repeat longer"));
        }
        Ok(at_ns)
    }

    /// A departure that does nothing is most likely on the wrong GPU or at the wrong time.
    fn check_departures(&self) -> Result<(), Mistake> {
        for (place, step) in self.steps.iter().enumerate().filter(|(_, step)| step.is_gone) {
            let before =
                self.steps[..place].iter().rfind(|other| (other.gpu, other.process) == (step.gpu, step.process));
            if before.is_none_or(|before| before.is_gone) {
                let cause = format!("the process is not on GPU {} by then; let an earlier step name it", step.gpu);
                return Err(Mistake { offset: step.offset, cause });
            }
        }
        Ok(())
    }
}

fn read_process(keys: &Entries) -> Result<Option<Who>, Mistake> {
    let place = keys.get("process", |entry| {
        entry.number(1..=999).map_err(|_| entry.mistake("is a place in --mock-pids, from 1 to 999; for a PID, use pid"))
    })?;
    if let Some(place) = place {
        keys.forbid("pid", "and process both name a process; remove one")?;
        return Ok(Some(Who::Place(place as usize - 1)));
    }
    let pid = keys.get("pid", |entry| entry.number(1..=Pid::HIGHEST.into()))?;
    if pid.is_none() {
        keys.forbid("gone", "is for a process; add process or pid, or write lost = true for a GPU")?;
    }
    Ok(pid.map(|pid| Who::Pid(Pid(pid as u32))))
}

fn read_throttle(entry: Entry) -> Result<u64, Mistake> {
    entry.items().into_iter().try_fold(0, |reasons, item| Ok(reasons | item.choice(THROTTLE_REASONS)?))
}
