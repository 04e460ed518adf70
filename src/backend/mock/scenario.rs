//! A scenario file, as docs/mock.md describes it.

use super::card::MADE_UP_PIDS;
use super::table::{Given, Mistake, Table};
use super::values::*;
use crate::model::{MAX_GPUS, Pid, Xid};
use crate::support::clock::{MILLISECOND, SECOND};
use crate::support::text::printable;
use serde::Deserialize;
use std::{fs::File, io::Read, os::unix::ffi::OsStrExt, path::Path};
use toml::de::DeTable;

const LARGEST_FILE: usize = 64 * 1024;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FileKeys {
    gpus: Given<Number<1, { MAX_GPUS as u64 }>>,
    repeat: Given<Nanoseconds>,
    window: Given<Nanoseconds>,
    /// Read apart. It is here to be suggested.
    #[serde(rename = "step")]
    _step: Given<Switch>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StepKeys {
    at: Given<Nanoseconds>,
    gpu: Given<Number<0, { MAX_GPUS as u64 - 1 }>>,
    process: Given<Place>,
    pid: Given<Number<1, { Pid::HIGHEST as u64 }>>,
    gone: Given<Switch>,
    load: Given<Percentage>,
    memory: Given<Bytes>,
    sm_active: Given<Percentage>,
    temperature: Given<Number<1, 150>>,
    throttle: Given<ThrottleReasons>,
    xid: Given<Number<1, 999>>,
    count: Given<Number<1, 1_000_000>>,
    culprit: Given<Switch>,
    lost: Given<Switch>,
    recovery: Given<Recovery>,
    uncorrected_ecc: Given<Number<0, 1_000_000>>,
}

#[derive(Debug, PartialEq)]
pub struct Scenario {
    pub(super) gpus: usize,
    pub(super) repeat_ns: Option<u64>,
    /// Loads are averaged over this long. With 0 a change shows at once.
    pub(super) window_ns: u64,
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
    /// The step's process caused its Xid.
    pub is_culprit: bool,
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

impl Who {
    /// Also returns whether it is real. A place beyond the list is not, so that any scenario plays without the flag.
    pub fn pid(self, mock_pids: &[Pid]) -> (Pid, bool) {
        match self {
            Self::Pid(pid) => (pid, true),
            Self::Place(place) => match mock_pids.get(place) {
                Some(&pid) => (pid, true),
                None => (Pid(MADE_UP_PIDS.start + place as u32), false),
            },
        }
    }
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
        let mut file = Table::new(document.get_ref());
        let steps = file.take("step");
        let keys = file.read::<FileKeys, StepKeys>("below a line [[step]]")?;
        let mut scenario = Self {
            gpus: keys.gpus.0.map_or(1, |gpus| gpus.0 as usize),
            repeat_ns: keys.repeat.0.map(|repeat| repeat.0),
            window_ns: keys.window.0.map_or(0, |window| window.0),
            steps: Vec::new(),
        };
        if scenario.repeat_ns < Some(100 * MILLISECOND) {
            file.forbid("repeat", "must be 100ms or more")?;
        }
        if scenario.window_ns > SECOND {
            file.forbid("window", r#"must be "1s" or less; a real driver's is from "167ms" to that"#)?;
        }
        for step in steps {
            let offset = step.span().start;
            let cause = "step takes no value; write [[step]] on a line of its own".into();
            let table = step.get_ref().as_table().ok_or(Mistake { offset, cause })?;
            scenario.steps.push(scenario.read_step(&Table::new(table), offset)?);
        }
        scenario.steps.sort_by_key(|step| (step.at_ns, step.offset));
        scenario.check_departures()?;
        Ok(scenario)
    }

    fn read_step(&self, table: &Table<'_>, offset: usize) -> Result<Step, Mistake> {
        let keys = table.read::<StepKeys, FileKeys>("above the first [[step]]")?;
        let Some(gpu) = keys.gpu.0.map(|gpu| gpu.0 as usize).or((self.gpus == 1).then_some(0)) else {
            return Err(Mistake { offset, cause: "step must say which GPU it is about, as in gpu = 0".into() });
        };
        let by_place = keys.process.0.map(|place| Who::Place(place.0));
        let step = Step {
            offset,
            at_ns: keys.at.0.map_or(0, |at| at.0),
            gpu,
            process: by_place.or(keys.pid.0.map(|pid| Who::Pid(Pid(pid.0 as u32)))),
            is_gone: keys.gone.0.is_some_and(|gone| gone.0),
            load: keys.load.0.map(|load| load.0),
            memory: keys.memory.0.map(|memory| memory.0),
            sm_active: keys.sm_active.0.map(|share| share.0),
            temperature: keys.temperature.0.map(|celsius| celsius.0),
            throttle: keys.throttle.0.map(|reasons| reasons.0),
            xid: keys.xid.0.map(|number| Xid(number.0 as u32)),
            xid_count: keys.count.0.map_or(1, |count| count.0),
            is_culprit: keys.culprit.0.is_some_and(|culprit| culprit.0),
            is_lost: keys.lost.0.map(|lost| lost.0),
            recovery: keys.recovery.0.map(|action| action.0),
            uncorrected_ecc: keys.uncorrected_ecc.0.map(|count| count.0),
        };
        let no_such_gpu = format!("{gpu} does not exist; count from 0, or put gpus = {} on top", gpu + 1);
        let when_gone = "means nothing for a process that is gone; give it a step of its own";
        let (has_xid, has_process) = (step.xid.is_some(), step.process.is_some());
        let rules = [
            (gpu >= self.gpus, "gpu", no_such_gpu.as_str()),
            (self.repeat_ns.is_some_and(|lap_ns| step.at_ns >= lap_ns), "at", "is never reached; make repeat longer"),
            (!has_xid, "count", "says how often an Xid comes; add xid to this step"),
            (!has_xid || !has_process, "culprit", "blames a process for an Xid; add xid, and process or pid"),
            (by_place.is_some(), "pid", "and process both name a process; remove one"),
            (!has_process, "gone", "is for a process; add process or pid, or write lost = true for a GPU"),
            (step.is_gone, "load", when_gone),
            (step.is_gone, "memory", when_gone),
        ];
        for (_, key, complaint) in rules.into_iter().filter(|&(applies, ..)| applies) {
            table.forbid(key, complaint)?;
        }
        Ok(step)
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
