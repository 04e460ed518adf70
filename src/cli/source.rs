//! The flags that say where the data comes from.

use super::words::Given;
use super::{flags, health};
use crate::backend::{LibrarySearch, Mode, Scenario, SourceOptions};
use crate::host::kernel_log;
use crate::model::{HealthRules, NodePaths, Pid, Vendor};
use crate::support::{clock::MILLISECOND, duration};
use std::path::PathBuf;
use std::sync::Arc;

const DEFAULT_INTERVAL_NS: u64 = 100 * MILLISECOND;

/// Also returns a warning about the interval.
pub fn parse(given: &Given) -> Result<(SourceOptions, Option<String>), String> {
    let (interval_ns, warning) = interval(given)?;
    let modes = [("auto", Mode::Auto), ("real", Mode::Real), ("mock", Mode::Mock)];
    let mode = given.choice(flags::MODE, &modes)?.unwrap_or(Mode::Auto);
    let mock_scenario = given.path(flags::MOCK_SCENARIO).map(|path| Scenario::load(&path).map(Arc::new)).transpose()?;
    let vendors = given.text(flags::VENDORS).map_or(Ok(Vendor::ALL.into()), |list| vendors(&list))?;
    // A script is meant to be played, also on a machine that has a GPU.
    let mode = if mode == Mode::Auto && mock_scenario.is_some() { Mode::Mock } else { mode };
    let options = SourceOptions {
        mode,
        interval_ns,
        library: LibrarySearch { exact: given.path(flags::NVML_LIBRARY_PATH), host_root: given.path(flags::HOST_PATH) },
        symlink_devices: given.is_on(flags::SYMLINK_NVIDIA_DEVS),
        idle_if_no_gpu: given.is_on(flags::IDLE_IF_NO_GPU),
        drm_clients: given.is_on(flags::DRM_CLIENTS),
        profiling: !given.is_off(flags::PROFILING),
        health_rules: HealthRules {
            reads_nvidia: vendors.contains(&Vendor::Nvidia),
            wants_mock: mode == Mode::Mock,
            ..health::rules(given)?
        },
        vendors,
        vendors_are_named: given.text(flags::VENDORS).is_some(),
        kernel_log: kernel_log(given)?,
        node_paths: NodePaths {
            host_root: given.path(flags::HOST_PATH),
            kubelet_dir: given.path(flags::KUBELET_DIR).unwrap_or_else(|| "/var/lib/kubelet".into()),
            hpc_job_mapping_dir: given.path(flags::HPC_JOB_MAPPING_DIR),
        },
        mock_scenario,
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
    } else if options.mode == Mode::Real && options.mock_scenario.is_some() {
        Err("--mock-scenario has no meaning with --mode=real; use --mode=mock")
    } else if options.drm_clients && options.vendors == [Vendor::Nvidia] {
        Err("--drm-clients is for AMD and Intel GPUs; add them to --vendors, or leave that flag out")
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

fn kernel_log(given: &Given) -> Result<Option<PathBuf>, String> {
    match given.text(flags::KERNEL_LOG) {
        None => Ok(Some(kernel_log::DEFAULT_PATH.into())),
        Some(text) if text.is_empty() => Err("--kernel-log is empty; name a file, or write none".into()),
        Some(text) => Ok(given.path(flags::KERNEL_LOG).filter(|_| !text.eq_ignore_ascii_case("none"))),
    }
}

fn vendors(list: &str) -> Result<Vec<Vendor>, String> {
    let words: Vec<&str> = Vendor::ALL.iter().map(|vendor| vendor.word()).collect();
    let remedy = format!("write a list of {}, or all", words.join(", "));
    let names: Vec<String> =
        list.split(',').map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()).collect();
    if let Some(name) = names.iter().find(|name| *name != "all" && !words.contains(&name.as_str())) {
        return Err(format!("--vendors: {name:?} is unknown; {remedy}"));
    }
    let is_named = |vendor: &Vendor| names.iter().any(|name| name == vendor.word() || name == "all");
    let vendors: Vec<Vendor> = Vendor::ALL.iter().copied().filter(is_named).collect();
    if vendors.is_empty() { Err(format!("--vendors is empty; {remedy}")) } else { Ok(vendors) }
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
