//! The table of flags, and the help text made from it.

use std::fmt;

#[derive(Clone, Copy)]
pub struct Flag {
    pub name: &'static str,
    /// What the help calls its value. A switch has none.
    pub value: Option<&'static str>,
    help: &'static str,
}

impl fmt::Display for Flag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "--{}", self.name)
    }
}

const fn valued(name: &'static str, value: &'static str, help: &'static str) -> Flag {
    Flag { name, value: Some(value), help }
}

const fn switch(name: &'static str, help: &'static str) -> Flag {
    Flag { name, value: None, help }
}

pub const MODE: Flag =
    valued("mode", "MODE", "real, mock or auto (the default: mock only\nwhere no NVML library is installed)");
pub const POLL_INTERVAL: Flag = valued("poll-interval", "DURATION", "time between snapshots (default 100ms)");
pub const PIN_DIR: Flag = valued("pin-dir", "DIR", "bpffs directory (default /sys/fs/bpf)");
pub const PIN_GROUP: Flag = valued("pin-group", "GROUP", "let this group read the maps without root");
pub const KEEP_PINS: Flag = switch("keep-pins", "leave the maps pinned at exit");
pub const LOG_LEVEL: Flag = valued("log-level", "LEVEL", "debug, info (the default), warn or error");
pub const IDLE_IF_NO_GPU: Flag = switch("idle-if-no-gpu", "wait for a GPU instead of failing");
pub const HOST_PATH: Flag = valued(
    "host-path",
    "DIR",
    "where the host's /, or its /usr and /dev,\nis mounted; NVML and the names of pods are\nlooked for there",
);
pub const SYMLINK_NVIDIA_DEVS: Flag = switch("symlink-nvidia-devs", "link the host's /dev/nvidia* into /dev");
pub const NVML_LIBRARY_PATH: Flag = valued("nvml-library-path", "FILE", "absolute path of libnvidia-ml.so.1");
pub const VENDORS: Flag =
    valued("vendors", "LIST", "nvidia (the default), amd and intel, with\ncommas between them; or all");
pub const DRM_CLIENTS: Flag =
    switch("drm-clients", "also find graphics clients of AMD and Intel\nGPUs; needs CAP_SYS_PTRACE");
pub const PROFILING: Flag =
    switch("profiling", "read NVIDIA's profiling counters (default\ntrue; --profiling=false turns it off)");
pub const XID_CLASS: Flag = valued(
    "xid-class",
    "LIST",
    "judge these Xids as harmless, application,\nwarning or fault, as in 74:warning,31:fault",
);
pub const IGNORE_WARNINGS: Flag = valued("ignore-warnings", "LIST", "mute these warnings, such as link-width");
pub const MOCK_SCENARIO: Flag = valued("mock-scenario", "FILE", "make the mock play this script");
pub const MOCK_PIDS: Flag = valued("mock-pids", "PID,...", "give mock telemetry to these processes");

pub const CHECK: Flag = switch("check", "diagnose this machine; exit 0 if the bridge\ncan run or is running");
pub const DUMP: Flag = switch("dump", "print the maps");
pub const FORMAT: Flag = valued(
    "format",
    "FORMAT",
    "for --dump: plain, table, json or prometheus;\nfor --watch: table, json or prometheus;\nfor --workloads: table or json;\nfor --gpu-health: plain, json or brief (one\nline; exits 3 if it cannot tell)",
);
pub const OUTPUT: Flag =
    valued("output", "FILE", "for --dump, --watch and --workloads: replace\nthis file atomically instead of printing");
pub const REFRESH: Flag = valued("refresh", "DURATION", "time between frames of --watch (default 500ms)");
pub const WORKLOADS: Flag =
    switch("workloads", "list the pods, jobs and units that hold GPUs,\nthe most wasteful first");
pub const WATCH: Flag = switch("watch", "show the maps live; q quits");
pub const HEALTH: Flag =
    switch("health", "exit 0 if the data is fresh, or the daemon\nis waiting or released on purpose");
pub const READY: Flag = switch("ready", "like --health, but waiting on a machine that\nhas a GPU is not ready");
pub const GPU_HEALTH: Flag =
    switch("gpu-health", "exit 0 if every GPU is fit; else say which\nis not, why, and what to do");
pub const EXPECT_GPUS: Flag = valued("expect-gpus", "N", "for --gpu-health: fail with fewer real GPUs");
pub const EVENTS: Flag = switch("events", "print past events as JSON, then follow");
pub const FOLLOW: Flag =
    switch("follow", "for --events: wait for new events (default\ntrue; --follow=false exits at the newest)");
pub const SINCE: Flag = valued("since", "DURATION", "for --events: leave out older events");
pub const PROBE: Flag =
    valued("probe", "DURATION", "read the GPUs for this long without BPF, and\nprint snapshots as lines of JSON");
pub const VERSION: Flag = switch("version", "print the version");
pub const HELP: Flag = switch("help", "print this help");

const DAEMON: &[Flag] = &[
    MODE,
    POLL_INTERVAL,
    PIN_DIR,
    PIN_GROUP,
    KEEP_PINS,
    LOG_LEVEL,
    IDLE_IF_NO_GPU,
    HOST_PATH,
    SYMLINK_NVIDIA_DEVS,
    NVML_LIBRARY_PATH,
    VENDORS,
    DRM_CLIENTS,
    PROFILING,
    XID_CLASS,
    IGNORE_WARNINGS,
    MOCK_SCENARIO,
    MOCK_PIDS,
];
const TOOLS: &[Flag] = &[
    CHECK,
    DUMP,
    WATCH,
    WORKLOADS,
    FORMAT,
    OUTPUT,
    REFRESH,
    HEALTH,
    READY,
    GPU_HEALTH,
    EXPECT_GPUS,
    EVENTS,
    FOLLOW,
    SINCE,
    PROBE,
    VERSION,
    HELP,
];

pub fn all() -> impl Iterator<Item = &'static Flag> {
    DAEMON.iter().chain(TOOLS)
}

pub fn help() -> String {
    format!(
        "Usage: gpu-ebpf-bridge [FLAG]...\n\
         Polls GPUs and publishes their state in pinned BPF maps.\n\n\
         Daemon:\n{}\nTools, all safe beside a running daemon:\n{}\n\
         Flags take one dash or two. A switch takes a value only after \"=\".\n\
         Signals: INT and TERM stop, USR1 releases the GPUs, USR2 resumes, HUP does both.\n\
         Exit status: 0 success, 2 bad usage, 1 anything else.\n",
        section(DAEMON),
        section(TOOLS)
    )
}

fn section(flags: &[Flag]) -> String {
    let mut text = String::new();
    for flag in flags {
        let mut usage = format!("--{}{}", flag.name, flag.value.map(|value| format!("={value}")).unwrap_or_default());
        for line in flag.help.lines() {
            text += &format!("  {:26}{line}\n", std::mem::take(&mut usage));
        }
    }
    text
}
