//! The command line of gpu-stalls.

use gpu_ebpf_bridge::common::cli::{self, Flag, Given, Group, HELP, PIN_DIR, Program, VERSION, switch, valued};
use gpu_ebpf_bridge::common::clock::SECOND;
use std::ffi::OsString;
use std::path::PathBuf;

const PID: Flag =
    valued("pid", "PID", "the workload that has this process; where there is none, the process and its descendants");
const WORKLOAD: Flag = valued("workload", "NAME", "a name or id from gpu-ebpf-bridge --workloads");
const DURATION: Flag =
    valued("duration", "DURATION", "how long to trace, from 1s to 1h (default 10s)").offering("5s 10s 30s 1m");
const FORMAT: Flag = valued("format", "FORMAT", "text (the default) or json").offering("text json");
pub const SVG: Flag = valued("svg", "FILE", "also draw each GPU's busy share above its rank's threads");
pub const TRACE: Flag = valued("trace", "FILE", "also write a timeline for Perfetto");
const SAVE: Flag = switch("save", "keep the results for gpu-ebpf-bridge --report, and print only hangs and stragglers")
    .with_details(
        "A workload that seems to hang is first traced again, for a minute. The results are in /run/gpu-stalls.",
    );
const METRICS: Flag = valued("metrics", "FILE", "with --save, also write metrics for node_exporter");
const EVERY: Flag =
    valued("every", "DURATION", "with --save, trace again after this pause, until a signal comes").offering("1m 3m 5m");
const HOST_PATH: Flag = valued("host-path", "DIR", "where the host's / is mounted, for pods' names");

pub const STALLS: Program = Program {
    name: "gpu-stalls",
    introduction: "Says why a GPU job is slow or stuck: the rank that the others wait for, what it\n\
                   waits for, and the line of Python. It needs root, and a running gpu-ebpf-bridge.",
    groups: &[
        Group {
            title: "Choose what to trace (by default, every workload that holds a GPU)",
            flags: &[PID, WORKLOAD, DURATION],
            examples: &["--workload=vision/trainer-0 --duration=30s"],
        },
        Group { title: "Choose the output", flags: &[FORMAT, SVG, TRACE], examples: &["--pid=4242 --svg=stalls.svg"] },
        Group { title: "Trace unattended, as gpu-stalls.timer does", flags: &[SAVE, METRICS, EVERY], examples: &[] },
        Group {
            title: "Other flags",
            flags: &[PIN_DIR.with_details("Give the one that the bridge uses."), HOST_PATH, VERSION, HELP],
            examples: &[],
        },
    ],
    ending: "Ctrl-C ends the trace early, and prints what it has.\n\
             Exit status: 0 a report was printed, 2 bad usage, 1 anything else.",
};

pub enum Command {
    Trace(Box<Options>),
    Help,
    Version,
}

pub enum Selection {
    All,
    Pid(u32),
    Workload(String),
}

pub struct Options {
    pub selection: Selection,
    pub duration_ns: u64,
    pub as_json: bool,
    pub svg: Option<PathBuf>,
    pub timeline: Option<PathBuf>,
    pub saving: Option<Saving>,
    pub pin_dir: PathBuf,
    pub host_path: Option<PathBuf>,
}

pub struct Saving {
    pub metrics: Option<PathBuf>,
    pub every_ns: Option<u64>,
}

/// The error is a usage message.
pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Command, String> {
    let given = Given::read(&STALLS, arguments)?;
    if given.is_on(HELP) || given.is_on(VERSION) {
        return Ok(if given.is_on(HELP) { Command::Help } else { Command::Version });
    }
    if let Some(flag) = STALLS.flags().find(|&&flag| given.text(flag).is_some_and(|text| text.trim().is_empty())) {
        return Err(format!("{flag} is empty; give it a value, or leave it out"));
    }
    let selection = match (given.text(PID), given.text(WORKLOAD)) {
        (Some(_), Some(_)) => return Err("--pid and --workload exclude each other; choose one".into()),
        (Some(pid), None) => Selection::Pid(parse_pid(pid.trim())?),
        (None, Some(name)) => Selection::Workload(name.trim().into()),
        (None, None) => Selection::All,
    };
    Ok(Command::Trace(Box::new(Options {
        selection,
        duration_ns: duration(&given, DURATION)?.unwrap_or(10 * SECOND),
        as_json: given.choice(FORMAT, &[("text", false), ("json", true)])?.unwrap_or(false),
        svg: given.path(SVG),
        timeline: given.path(TRACE),
        saving: saving(&given)?,
        pin_dir: given.pin_dir()?,
        host_path: given.path(HOST_PATH),
    })))
}

fn parse_pid(text: &str) -> Result<u32, String> {
    text.parse().ok().filter(|&pid| pid > 0).ok_or_else(|| format!("--pid={text} is not one process's number"))
}

fn saving(given: &Given) -> Result<Option<Saving>, String> {
    let first_given = |flags: &[Flag]| flags.iter().copied().find(|&flag| given.chooses(flag));
    if !given.is_on(SAVE) {
        return first_given(&[METRICS, EVERY]).map_or(Ok(None), |flag| Err(format!("{flag} needs --save; add that")));
    }
    if let Some(flag) = first_given(&[FORMAT, SVG, TRACE]) {
        return Err(format!("--save and {flag} exclude each other; choose one"));
    }
    Ok(Some(Saving { metrics: given.path(METRICS), every_ns: duration(given, EVERY)? }))
}

fn duration(given: &Given, flag: Flag) -> Result<Option<u64>, String> {
    let Some(text) = given.text(flag) else { return Ok(None) };
    let duration_ns = cli::parse_duration(&text).map_err(|reason| format!("{flag}={text}: {reason}"))?;
    let in_range = u64::try_from(duration_ns).ok().filter(|duration_ns| (SECOND..=3600 * SECOND).contains(duration_ns));
    in_range.map(Some).ok_or_else(|| format!("{flag}={text} is out of range; use 1s to 1h"))
}

#[cfg(test)]
#[path = "../../../tests/support/generated.rs"]
mod generated;

#[test]
fn generated_files_are_up_to_date() {
    generated::keep_program_files_up_to_date(&STALLS);
}
