//! The table of flags, and the help text made from it.

pub struct Flag {
    pub name: &'static str,
    /// What the help calls its value. A switch has none.
    pub value: Option<&'static str>,
    help: &'static str,
}

const fn valued(name: &'static str, value: &'static str, help: &'static str) -> Flag {
    Flag { name, value: Some(value), help }
}

const fn switch(name: &'static str, help: &'static str) -> Flag {
    Flag { name, value: None, help }
}

const DAEMON: &[Flag] = &[
    valued("mode", "MODE", "real, mock or auto (the default: mock only\nwhere no NVML library is installed)"),
    valued("poll-interval", "DURATION", "time between snapshots (default 100ms)"),
    valued("pin-dir", "DIR", "bpffs directory (default /sys/fs/bpf)"),
    switch("keep-pins", "leave the maps pinned at exit"),
    valued("log-level", "LEVEL", "debug, info (the default), warn or error"),
    switch("idle-if-no-gpu", "wait for a GPU instead of failing"),
    valued("host-path", "DIR", "where the host's /, or its /usr and /dev,\nis mounted; NVML is looked for there"),
    switch("symlink-nvidia-devs", "link the host's /dev/nvidia* into /dev"),
    valued("nvml-library-path", "FILE", "absolute path of libnvidia-ml.so.1"),
    valued("mock-pids", "PID,...", "give mock telemetry to these processes"),
];

const TOOLS: &[Flag] = &[
    switch("check", "diagnose this machine; exit 0 if the bridge\ncan run or is running"),
    switch("dump", "print the maps"),
    valued("format", "FORMAT", "for --dump: plain (the default), table or json"),
    switch("watch", "show the maps live; q quits"),
    switch("health", "exit 0 if the data is fresh, or the daemon\nis waiting or released on purpose"),
    switch("version", "print the version"),
    switch("help", "print this help"),
];

pub fn all() -> impl Iterator<Item = &'static Flag> {
    DAEMON.iter().chain(TOOLS)
}

pub fn help() -> String {
    format!(
        "Usage: gpu-ebpf-bridge [FLAG]...\n\
         Polls NVIDIA GPUs and publishes their state in pinned BPF maps.\n\n\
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
