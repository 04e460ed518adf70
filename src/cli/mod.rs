//! The command line, which accepts everything that the Go daemon's does.

mod duration;
mod flags;
mod words;

pub use flags::help;

use crate::source::nvml::LibrarySearch;
use crate::source::{MAX_PID, Mode};
use crate::support::clock::MILLISECOND;
use log::LevelFilter;
use std::ffi::OsString;
use std::path::PathBuf;
use words::Given;

const DEFAULT_INTERVAL_NS: u64 = 100 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Serve,
    Dump(Format),
    Watch,
    Health,
    Check,
    Version,
    Help,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Plain,
    Table,
    Json,
}

#[derive(Debug, PartialEq)]
pub struct Options {
    pub action: Action,
    pub mode: Mode,
    pub interval_ns: u64,
    pub pin_dir: PathBuf,
    pub keep_pins: bool,
    pub log_level: LevelFilter,
    pub library: LibrarySearch,
    pub symlink_devices: bool,
    pub idle_if_no_gpu: bool,
    pub mock_pids: Vec<u32>,
    /// For the daemon to log once logging has started.
    pub warning: Option<String>,
}

/// The error is a usage message.
pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Options, String> {
    use LevelFilter::{Debug, Error, Info, Warn};
    let given = Given::read(arguments)?;
    let (interval_ns, warning) = interval(&given)?;
    let modes = [("auto", Mode::Auto), ("real", Mode::Real), ("mock", Mode::Mock)];
    let levels = [("debug", Debug), ("info", Info), ("warn", Warn), ("warning", Warn), ("error", Error)];
    let options = Options {
        action: action(&given)?,
        mode: given.choice("mode", &modes)?.unwrap_or(Mode::Auto),
        interval_ns,
        pin_dir: given.path("pin-dir").unwrap_or_else(|| "/sys/fs/bpf".into()),
        keep_pins: given.is_on("keep-pins"),
        log_level: given.choice("log-level", &levels)?.unwrap_or(Info),
        library: LibrarySearch { exact: given.path("nvml-library-path"), host_root: given.path("host-path") },
        symlink_devices: given.is_on("symlink-nvidia-devs"),
        idle_if_no_gpu: given.is_on("idle-if-no-gpu"),
        mock_pids: mock_pids(&given.text("mock-pids").unwrap_or_default())?,
        warning,
    };
    let mistake = if matches!(options.action, Action::Help | Action::Version) {
        None
    } else if given.text("pin-dir").is_some_and(|text| text.is_empty()) {
        Some("--pin-dir is empty; name a directory on bpffs, such as /sys/fs/bpf")
    } else if options.symlink_devices && options.library.host_root.is_none() {
        Some("--symlink-nvidia-devs needs --host-path, to know where the host's /dev is mounted")
    } else if options.library.exact.as_ref().is_some_and(|path| path.is_relative()) {
        Some("--nvml-library-path must be an absolute path, such as /usr/lib64/libnvidia-ml.so.1")
    } else if options.mode == Mode::Real && !options.mock_pids.is_empty() {
        Some("--mock-pids has no meaning with --mode=real; use --mode=mock")
    } else {
        None
    };
    mistake.map_or(Ok(options), |mistake| Err(mistake.into()))
}

fn action(given: &Given) -> Result<Action, String> {
    if given.is_on("help") {
        return Ok(Action::Help);
    }
    if given.is_on("version") {
        return Ok(Action::Version);
    }
    let formats = [("plain", Format::Plain), ("table", Format::Table), ("json", Format::Json)];
    let format = given.choice("format", &formats)?;
    if format.is_some() && !given.is_on("dump") {
        return Err("--format only applies to --dump; add --dump".into());
    }
    let dump = Action::Dump(format.unwrap_or(Format::Plain));
    let tools = [("dump", dump), ("watch", Action::Watch), ("health", Action::Health), ("check", Action::Check)];
    let mut chosen = tools.into_iter().filter(|(name, _)| given.is_on(name));
    match (chosen.next(), chosen.next()) {
        (Some((one, _)), Some((other, _))) => Err(format!("--{one} and --{other} exclude each other; choose one")),
        (Some((_, tool)), None) => Ok(tool),
        (None, _) => Ok(Action::Serve),
    }
}

fn interval(given: &Given) -> Result<(u64, Option<String>), String> {
    let Some(text) = given.text("poll-interval") else { return Ok((DEFAULT_INTERVAL_NS, None)) };
    let flag = format!("--poll-interval={text}");
    match u64::try_from(duration::parse(&text).map_err(|reason| format!("{flag}: {reason}"))?) {
        Ok(0) | Err(_) => Ok((DEFAULT_INTERVAL_NS, Some(format!("{flag} is not positive; using 100ms")))),
        Ok(..MILLISECOND) => Err(format!("{flag} is too short; use 1ms or more")),
        Ok(interval_ns) if interval_ns <= 250 * MILLISECOND => Ok((interval_ns, None)),
        Ok(interval_ns) => {
            let warning = format!("{flag} is long: gadgets ignore data older than 300 ms; use 250ms or less");
            Ok((interval_ns, Some(warning)))
        }
    }
}

fn mock_pids(list: &str) -> Result<Vec<u32>, String> {
    let mut pids = Vec::new();
    for word in list.split(',').map(str::trim).filter(|word| !word.is_empty()) {
        let pid = word.parse().ok().filter(|pid| (1..=MAX_PID).contains(pid));
        let pid = pid.ok_or_else(|| format!("--mock-pids: {word:?} is not a PID; write a list such as 1234,5678"))?;
        if !pids.contains(&pid) {
            pids.push(pid);
        }
    }
    Ok(pids)
}

#[cfg(test)]
mod tests;
