//! What `gpu-stalls --save` has found out about a workload, and what `--report` says of that.

use crate::support::clock;
use crate::support::text::{counted, printable};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// A cgroup's id means nothing after a reboot, so the files need not outlast one.
pub const DIRECTORY: &str = "/run/gpu-stalls";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Hang,
    Straggler,
    Stall,
    NoStall,
    Unknown,
}

/// One trace.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub timestamp_ns: u64,
    pub outcome: Outcome,
    /// A straggler's name, or what the suspects of a hang wait for.
    pub who: Option<String>,
    pub cause: Option<String>,
    pub line: Option<String>,
    /// As gpu-stalls prints it.
    pub text: String,
}

/// One workload's file.
#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    /// The oldest first.
    pub traces: Vec<Finding>,
    /// The JSON of the latest trace.
    pub latest: serde_json::Value,
}

pub fn file_of(cgroup_id: u64) -> PathBuf {
    Path::new(DIRECTORY).join(format!("{cgroup_id}.json"))
}

impl Findings {
    pub fn read(path: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(path)?)?)
    }

    /// None where there are none, or only root may read them.
    pub fn of_workload(cgroup_id: u64) -> Self {
        Self::read(&file_of(cgroup_id)).unwrap_or_default()
    }

    pub fn sentences(&self) -> Vec<String> {
        [self.hang(), self.usual_cause()].into_iter().flatten().map(|text| printable(text.as_bytes())).collect()
    }

    fn hang(&self) -> Option<String> {
        let index = self.traces.iter().rposition(|trace| trace.outcome == Outcome::Hang)?;
        let Finding { timestamp_ns, who, line, .. } = &self.traces[index];
        let at = clock::rfc3339_seconds(*timestamp_ns);
        let has_gone_on = self.traces[index + 1..].iter().any(|trace| trace.outcome != Outcome::Unknown);
        let later = if has_gone_on { " A later trace found no hang." } else { "" };
        Some(format!("At {at} it seemed to hang: {}{}.{later}", who.as_deref()?, at_line(line.as_deref())))
    }

    /// A cause that only a few traces found is no usual one.
    fn usual_cause(&self) -> Option<String> {
        let judged: Vec<_> =
            self.traces.iter().filter(|it| ![Outcome::Hang, Outcome::Unknown].contains(&it.outcome)).collect();
        let stalled = judged.iter().copied().filter(|trace| trace.outcome != Outcome::NoStall);
        let alike = most_alike(stalled.collect(), |trace| (trace.outcome, &trace.who, &trace.cause));
        let first = alike.first().filter(|_| 3 * alike.len() >= judged.len())?;
        let what = match &first.who {
            Some(rank) => format!("{rank} held up the others"),
            None => "its GPUs waited".into(),
        };
        let cause = first.cause.as_ref().map(|cause| format!(". The usual cause was {cause}")).unwrap_or_default();
        let lines =
            most_alike(alike.iter().copied().filter(|trace| trace.line.is_some()).collect(), |trace| &trace.line);
        let line = at_line(lines.first().and_then(|trace| trace.line.as_deref()));
        Some(format!("In {} of {}, {what}{cause}{line}.", alike.len(), counted(judged.len(), "trace", "traces")))
    }
}

fn at_line(line: Option<&str>) -> String {
    line.map(|line| format!(", at {line}")).unwrap_or_default()
}

/// The largest set that agrees, or of several the latest.
fn most_alike<'a, Key: PartialEq>(traces: Vec<&'a Finding>, key: impl Fn(&'a Finding) -> Key) -> Vec<&'a Finding> {
    let like = |&one: &&'a Finding| traces.iter().copied().filter(|other| key(other) == key(one)).collect::<Vec<_>>();
    traces.iter().map(like).max_by_key(Vec::len).unwrap_or_default()
}

#[test]
fn the_usual_cause_and_the_last_hang_are_told() {
    let trace = |outcome, who: Option<&str>, cause: Option<&str>, line: Option<&str>| {
        let [who, cause, line] = [who, cause, line].map(|text| text.map(String::from));
        Finding { timestamp_ns: 0, outcome, who, cause, line, text: String::new() }
    };
    let say = |traces: &[&Finding]| {
        Findings { traces: traces.iter().copied().cloned().collect(), ..Findings::default() }.sentences()
    };
    let fed = &trace(Outcome::NoStall, None, None, None);
    let slow = &trace(Outcome::Straggler, Some("rank 5"), Some("cpu"), Some("crop (data.py:41)"));
    let saving = &trace(Outcome::Stall, None, Some("disk"), None);
    let hung = &trace(Outcome::Hang, Some("rank 1 waits for a lock"), None, Some("step\x1b (a.py:2)"));
    assert_eq!(
        say(&[slow, saving, slow, fed]),
        ["In 2 of 4 traces, rank 5 held up the others. The usual cause was cpu, at crop (data.py:41)."]
    );
    assert_eq!(say(&[saving]), ["In 1 of 1 trace, its GPUs waited. The usual cause was disk."]);
    assert!(say(&[fed, saving, fed, fed]).is_empty() && say(&[]).is_empty());
    let hang = r"At 1970-01-01T00:00:00Z it seemed to hang: rank 1 waits for a lock, at step\x1b (a.py:2).";
    assert_eq!(say(&[fed, hung]), [hang]);
    assert_eq!(say(&[hung, fed]), [format!("{hang} A later trace found no hang.")]);
}
