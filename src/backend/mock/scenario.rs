//! A scenario file, as docs/examples.md describes it.

use super::card::MADE_UP_PIDS;
use super::values;
use crate::model::{MAX_GPUS, Pid, Xid};
use crate::support::clock::{MILLISECOND, SECOND};
use crate::support::text::{decode, printable};
use serde::Deserialize;
use std::{fs::File, io::Read, os::unix::ffi::OsStrExt, path::Path};
use toml::Spanned;

const LARGEST_FILE: usize = 64 * 1024;

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
struct ScenarioFile {
    #[serde(deserialize_with = "values::number::<1, { MAX_GPUS as u64 }, _>")]
    gpus: Option<u64>,
    repeat: Option<Spanned<Nanoseconds>>,
    window: Option<Spanned<Nanoseconds>>,
    step: Vec<Spanned<Step>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(transparent)]
struct Nanoseconds(#[serde(deserialize_with = "values::nanoseconds")] u64);

/// Where in the text, in bytes, and what is wrong there.
type Mistake = (usize, String);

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
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, expecting = "[[step]] on a line of its own")]
pub struct Step {
    #[serde(rename = "at", deserialize_with = "values::nanoseconds")]
    pub at_ns: u64,
    #[serde(deserialize_with = "values::number::<0, { MAX_GPUS as u64 - 1 }, _>")]
    gpu: Option<u64>,
    #[serde(rename = "process", deserialize_with = "values::place")]
    place: Option<usize>,
    #[serde(deserialize_with = "values::number::<1, { Pid::HIGHEST as u64 }, _>")]
    pid: Option<u64>,
    /// This and the next two are about the step's process, if it has one.
    #[serde(rename = "gone", deserialize_with = "values::switch")]
    pub is_gone: bool,
    #[serde(deserialize_with = "values::percentage")]
    pub load: Option<u64>,
    #[serde(deserialize_with = "values::bytes")]
    pub memory: Option<u64>,
    #[serde(alias = "sm-active", deserialize_with = "values::percentage")]
    pub sm_active: Option<u64>,
    #[serde(deserialize_with = "values::number::<1, 150, _>")]
    pub temperature: Option<u64>,
    #[serde(deserialize_with = "values::throttle_reasons")]
    pub throttle: Option<u64>,
    #[serde(deserialize_with = "values::number::<1, 999, _>")]
    xid: Option<u64>,
    #[serde(deserialize_with = "values::number::<1, 1_000_000, _>")]
    count: Option<u64>,
    /// The step's process caused its Xid.
    #[serde(rename = "culprit", deserialize_with = "values::switch")]
    pub is_culprit: bool,
    #[serde(rename = "lost", deserialize_with = "values::switch")]
    pub is_lost: Option<bool>,
    #[serde(deserialize_with = "values::recovery")]
    pub recovery: Option<u64>,
    #[serde(alias = "uncorrected-ecc", deserialize_with = "values::number::<0, 1_000_000, _>")]
    pub uncorrected_ecc: Option<u64>,
}

impl Step {
    pub fn gpu(&self) -> usize {
        self.gpu.unwrap_or(0) as usize
    }

    pub fn process(&self) -> Option<StepProcess> {
        self.place.map(StepProcess::Place).or(self.pid.map(|pid| StepProcess::Pid(Pid(pid as u32))))
    }

    /// With the number of times that it comes.
    pub fn xid(&self) -> Option<(Xid, u64)> {
        self.xid.map(|number| (Xid(number as u32), self.count.unwrap_or(1)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepProcess {
    /// In `--mock-pids`, from 0.
    Place(usize),
    Pid(Pid),
}

impl StepProcess {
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
        // Letter case matters neither in keys nor in values.
        let text = decode(&bytes).to_ascii_lowercase();
        Self::parse(&text).map_err(|(offset, cause)| {
            let index = text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            let line = text.lines().nth(index).unwrap_or_default().trim();
            printable(format!("{name}, line {}: `{line:.60}`: {cause}", index + 1).as_bytes())
        })
    }

    fn parse(text: &str) -> Result<Self, Mistake> {
        let offset = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
        let document = toml::Deserializer::parse(text).map_err(|error| {
            let examples = r#"lines look like [[step]], load = 90 and at = "5s""#;
            (offset(&error), format!("not TOML: {}; {examples}", error.message()))
        })?;
        let file = ScenarioFile::deserialize(document).map_err(|error| (offset(&error), error.message().into()))?;
        if file == ScenarioFile::default() {
            return Err((0, "the scenario is empty; for one idle GPU, write gpus = 1".into()));
        }
        if let Some(repeat) = file.repeat.as_ref().filter(|repeat| repeat.get_ref().0 < 100 * MILLISECOND) {
            return Err((repeat.span().start, "must be 100ms or more".into()));
        }
        if let Some(window) = file.window.as_ref().filter(|window| window.get_ref().0 > SECOND) {
            let cause = r#"must be "1s" or less; a real driver's is from "167ms" to that"#;
            return Err((window.span().start, cause.into()));
        }
        let mut scenario = Self {
            gpus: file.gpus.unwrap_or(1) as usize,
            repeat_ns: file.repeat.map(|repeat| repeat.into_inner().0),
            window_ns: file.window.map_or(0, |window| window.into_inner().0),
            steps: Vec::new(),
        };
        let mut steps = file.step;
        steps.sort_by_key(|step| step.get_ref().at_ns);
        for step in steps {
            scenario.check_next(step.get_ref()).map_err(|cause| (step.span().start, cause))?;
            scenario.steps.push(step.into_inner());
        }
        Ok(scenario)
    }

    fn check_next(&self, step: &Step) -> Result<(), String> {
        let (gpu, process, has_xid) = (step.gpu(), step.process(), step.xid.is_some());
        let previous = self.steps.iter().rfind(|other| (other.gpu(), other.process()) == (gpu, process));
        let cause = if step.gpu.is_none() && self.gpus > 1 {
            "a step must say which GPU it is about, as in gpu = 0"
        } else if gpu >= self.gpus {
            &format!("gpu {gpu} does not exist; count from 0, or put gpus = {} on top", gpu + 1)
        } else if self.repeat_ns.is_some_and(|lap_ns| step.at_ns >= lap_ns) {
            "this step is never reached; make repeat longer"
        } else if step.count.is_some() && !has_xid {
            "count says how often an Xid comes; add xid to this step"
        } else if step.is_culprit && !(has_xid && process.is_some()) {
            "culprit blames a process for an Xid; add xid, and process or pid"
        } else if step.place.is_some() && step.pid.is_some() {
            "pid and process both name a process; remove one"
        } else if step.is_gone && process.is_none() {
            "gone is for a process; add process or pid, or write lost = true for a GPU"
        } else if step.is_gone && step.load.or(step.memory).is_some() {
            "load and memory mean nothing for a process that is gone; give them a step of their own"
        } else if step.is_gone && previous.is_none_or(|previous| previous.is_gone) {
            &format!("the process is not on GPU {gpu} by then; let an earlier step name it")
        } else {
            return Ok(());
        };
        Err(cause.into())
    }
}
