//! The flags of the tools that show the maps: in which format, where to, and how often.

use super::flags;
use super::program::Flag;
use super::words::Given;
use crate::support::{clock::MILLISECOND, duration};
use std::path::PathBuf;

#[derive(Debug, PartialEq)]
pub struct ShowOptions {
    pub pin_dir: PathBuf,
    pub host_path: Option<PathBuf>,
    pub format: Format,
    /// None for stdout.
    pub output: Option<PathBuf>,
}

#[derive(Debug, PartialEq)]
pub struct EventOptions {
    pub pin_dir: PathBuf,
    pub host_path: Option<PathBuf>,
    pub format: Format,
    pub follow: bool,
    /// The age of the oldest event to print.
    pub since_ns: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Plain,
    Table,
    Json,
    Prometheus,
}

const PLAIN: (&str, Format) = ("plain", Format::Plain);
const TABLE: (&str, Format) = ("table", Format::Table);
const JSON: (&str, Format) = ("json", Format::Json);
const PROMETHEUS: (&str, Format) = ("prometheus", Format::Prometheus);

/// Refuses these flags where they would have no effect.
pub fn refuse_strays(given: &Given) -> Result<(), String> {
    let users: [(Flag, &[Flag]); _] = [
        (
            flags::FORMAT,
            &[flags::DUMP, flags::WATCH, flags::WORKLOADS, flags::REPORT, flags::GPU_HEALTH, flags::EVENTS],
        ),
        (flags::OUTPUT, &[flags::DUMP, flags::WATCH, flags::WORKLOADS, flags::REPORT]),
        (flags::EXPECT_GPUS, &[flags::GPU_HEALTH]),
        (flags::TIMINGS, &[flags::CHECK]),
        (flags::REFRESH, &[flags::WATCH]),
        (flags::FOLLOW, &[flags::EVENTS]),
        (flags::SINCE, &[flags::EVENTS]),
    ];
    for (flag, tools) in users {
        if given.text(flag).is_some() && !tools.iter().any(|&tool| given.chooses(tool)) {
            let names: Vec<String> = tools.iter().map(Flag::to_string).collect();
            return Err(format!("{flag} only applies to {}; add {}", names.join(", "), tools[0]));
        }
    }
    Ok(())
}

pub fn for_dump(given: &Given, pin_dir: PathBuf) -> Result<ShowOptions, String> {
    options(given, pin_dir, &[PLAIN, TABLE, JSON, PROMETHEUS])
}

pub fn for_watch(given: &Given, pin_dir: PathBuf) -> Result<ShowOptions, String> {
    let options = options(given, pin_dir, &[TABLE, JSON, PROMETHEUS])?;
    if options.format == Format::Prometheus && options.output.is_none() {
        return Err("--watch --format=prometheus keeps a file up to date; name it with --output, or use --dump".into());
    }
    Ok(options)
}

pub fn for_workloads(given: &Given, pin_dir: PathBuf) -> Result<ShowOptions, String> {
    options(given, pin_dir, &[TABLE, JSON])
}

pub fn for_report(given: &Given, pin_dir: PathBuf) -> Result<ShowOptions, String> {
    options(given, pin_dir, &[PLAIN, TABLE, JSON])
}

pub fn for_events(given: &Given, pin_dir: PathBuf) -> Result<EventOptions, String> {
    let since_ns = given.text(flags::SINCE).map(|text| {
        let since_ns = duration::parse(&text).map_err(|reason| format!("--since={text}: {reason}"))?;
        u64::try_from(since_ns)
            .map_err(|_| format!("--since={text} is negative; write how far to look back, such as 1h"))
    });
    Ok(EventOptions {
        pin_dir,
        host_path: given.path(flags::HOST_PATH),
        format: given.choice(flags::FORMAT, &[JSON, TABLE])?.unwrap_or(Format::Json),
        follow: !given.is_off(flags::FOLLOW),
        since_ns: since_ns.transpose()?,
    })
}

pub fn refresh_ns(given: &Given) -> Result<u64, String> {
    let Some(text) = given.text(flags::REFRESH) else { return Ok(500 * MILLISECOND) };
    let refresh_ns = duration::parse(&text).map_err(|reason| format!("--refresh={text}: {reason}"))?;
    let refresh_ns = u64::try_from(refresh_ns).ok().filter(|&refresh_ns| refresh_ns >= 10 * MILLISECOND);
    refresh_ns.ok_or_else(|| format!("--refresh={text} is too short; use 10ms or more"))
}

/// The first of `formats` is the default.
fn options(given: &Given, pin_dir: PathBuf, formats: &[(&str, Format)]) -> Result<ShowOptions, String> {
    let output = given.path(flags::OUTPUT);
    if output.is_none() && given.text(flags::OUTPUT).is_some() {
        return Err("--output is empty; name a file, or leave the flag out to print".into());
    }
    let format = given.choice(flags::FORMAT, formats)?.unwrap_or(formats[0].1);
    Ok(ShowOptions { pin_dir, host_path: given.path(flags::HOST_PATH), format, output })
}
