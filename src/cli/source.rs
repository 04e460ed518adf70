//! The flags that say where the data comes from.

use super::words::Given;
use super::{duration, flags};
use crate::model::Pid;
use crate::source::nvml::LibrarySearch;
use crate::source::{Mode, SourceOptions};
use crate::support::clock::MILLISECOND;

const DEFAULT_INTERVAL_NS: u64 = 100 * MILLISECOND;

/// Also returns a warning about the interval.
pub fn parse(given: &Given) -> Result<(SourceOptions, Option<String>), String> {
    let (interval_ns, warning) = interval(given)?;
    let modes = [("auto", Mode::Auto), ("real", Mode::Real), ("mock", Mode::Mock)];
    let options = SourceOptions {
        mode: given.choice(flags::MODE, &modes)?.unwrap_or(Mode::Auto),
        interval_ns,
        library: LibrarySearch { exact: given.path(flags::NVML_LIBRARY_PATH), host_root: given.path(flags::HOST_PATH) },
        symlink_devices: given.is_on(flags::SYMLINK_NVIDIA_DEVS),
        idle_if_no_gpu: given.is_on(flags::IDLE_IF_NO_GPU),
        mock_pids: mock_pids(&given.text(flags::MOCK_PIDS).unwrap_or_default())?,
    };
    Ok((options, warning))
}

/// Refuses flags that do not go together.
pub fn check(options: &SourceOptions) -> Result<(), &'static str> {
    if options.symlink_devices && options.library.host_root.is_none() {
        Err("--symlink-nvidia-devs needs --host-path, to know where the host's /dev is mounted")
    } else if options.library.exact.as_ref().is_some_and(|path| path.is_relative()) {
        Err("--nvml-library-path must be an absolute path, such as /usr/lib64/libnvidia-ml.so.1")
    } else if options.mode == Mode::Real && !options.mock_pids.is_empty() {
        Err("--mock-pids has no meaning with --mode=real; use --mode=mock")
    } else {
        Ok(())
    }
}

fn interval(given: &Given) -> Result<(u64, Option<String>), String> {
    let Some(text) = given.text(flags::POLL_INTERVAL) else { return Ok((DEFAULT_INTERVAL_NS, None)) };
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

fn mock_pids(list: &str) -> Result<Vec<Pid>, String> {
    let mut pids = Vec::new();
    for word in list.split(',').map(str::trim).filter(|word| !word.is_empty()) {
        let pid = word.parse().ok().and_then(Pid::new);
        let pid = pid.ok_or_else(|| format!("--mock-pids: {word:?} is not a PID; write a list such as 1234,5678"))?;
        if !pids.contains(&pid) {
            pids.push(pid);
        }
    }
    Ok(pids)
}
