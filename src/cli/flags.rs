//! The flags of gpu-ebpf-bridge. The help, the completions and the man page's list all come from here.

use super::program::{Flag, Group, Program, switch, valued};

pub const MODE: Flag = valued("mode", "MODE", "real, mock or auto (the default: mock only with no GPU and no NVML)")
    .offering("auto real mock")
    .with_details("With a path flag, auto never uses mock data.");
pub const POLL_INTERVAL: Flag = valued("poll-interval", "DURATION", "time between snapshots (default 100ms)")
    .offering("50ms 100ms 250ms")
    .with_details("The least is 1ms. Gadgets ignore data older than 300 ms.");
pub const PIN_DIR: Flag = valued("pin-dir", "DIR", "bpffs directory (default /sys/fs/bpf)")
    .with_details("It is created if missing, and takes one daemon at a time. Give the tools the same one.");
pub const PIN_GROUP: Flag = valued("pin-group", "GROUP", "let this group read the maps without root").with_details(
    "That takes Linux 5.19, and a bpffs that they cannot write to. The daemon must be a member or have CAP_CHOWN.",
);
pub const KEEP_PINS: Flag =
    switch("keep-pins", "leave the maps pinned at exit").with_details("The next start adopts them.");
pub const STATE_DIR: Flag = valued("state-dir", "DIR", "keep totals, faults and the list of GPUs there")
    .with_details("They then outlast a stop, and the list outlasts a reboot. Without it, no file is written.");
pub const LOG_LEVEL: Flag =
    valued("log-level", "LEVEL", "debug, info (the default), warn or error").offering("debug info warn error");
pub const IDLE_IF_NO_GPU: Flag =
    switch("idle-if-no-gpu", "wait for a GPU instead of failing").with_details("Nothing is pinned meanwhile.");
pub const HOST_PATH: Flag = valued("host-path", "DIR", "where the host's /, or its /usr and /dev, is mounted")
    .with_details("NVML, the names of pods and the files of allocations are looked for there.");
pub const SYMLINK_NVIDIA_DEVS: Flag = switch("symlink-nvidia-devs", "link the host's /dev/nvidia* into /dev")
    .with_details("Real nodes and files are never replaced.");
pub const NVML_LIBRARY_PATH: Flag = valued("nvml-library-path", "FILE", "absolute path of libnvidia-ml.so.1");
pub const VENDORS: Flag = valued("vendors", "LIST", "read only these of nvidia, amd and intel; or all")
    .offering("nvidia amd intel all")
    .with_details("Without it, every discrete GPU is read. Integrated graphics are read only if it names their maker.");
pub const DRM_CLIENTS: Flag = switch("drm-clients", "also find graphics clients of AMD and Intel GPUs")
    .with_details("It needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH.");
pub const PROFILING: Flag = switch("profiling", "read NVIDIA's profiling counters (default true)")
    .with_details("Write --profiling=false if they disturb another profiler.");
pub const XID_CLASS: Flag = valued("xid-class", "LIST", "judge these Xids as harmless, application, warning or fault")
    .with_details("For example: 74:warning,31:fault.");
pub const IGNORE_WARNINGS: Flag = valued("ignore-warnings", "LIST", "mute these warnings, such as link-width")
    .with_details("Given to --gpu-health, it mutes them for that call.");
pub const KERNEL_LOG: Flag = valued("kernel-log", "FILE", "/dev/kmsg (the default), a pipe or file, or none")
    .with_details("GPU errors are read from there, as well as from the driver.");
pub const KUBELET_DIR: Flag = valued("kubelet-dir", "DIR", "kubelet's directory (default /var/lib/kubelet)");
pub const HPC_JOB_MAPPING_DIR: Flag = valued("hpc-job-mapping-dir", "DIR", "read dcgm-exporter's job files from here");
pub const REPORT: Flag = valued("report", "NAME", "say how one pod or job used each of its GPUs")
    .with_details("NAME is a name or id from --workloads. NAME@latest is the newest of that name.");
pub const MOCK_SCENARIO: Flag =
    valued("mock-scenario", "FILE", "make the mock play this script").with_details("It turns mode auto into mock.");
pub const MOCK_PIDS: Flag = valued("mock-pids", "PID,...", "give mock telemetry to these processes");
pub const CHECK: Flag = switch("check", "diagnose this machine; exit 0 if the bridge can run or is running")
    .with_details("Give it the daemon's flags.");
pub const TIMINGS: Flag = switch("timings", "for --check: time each reading of each GPU");
pub const DUMP: Flag = switch("dump", "print the maps once").with_details("Stale or mock data is labelled.");
pub const FORMAT: Flag = valued(
    "format",
    "FORMAT",
    "table or json (the default of --events); for --dump also plain (its default); for --dump and --watch also \
     prometheus; for --gpu-health plain, json or brief",
)
.offering("plain table json prometheus brief");
pub const OUTPUT: Flag = valued("output", "FILE", "replace this file atomically instead of printing")
    .with_details("Its mode follows the umask. --watch removes it at exit.");
pub const REFRESH: Flag =
    valued("refresh", "DURATION", "time between frames of --watch (default 500ms)").offering("500ms 1s 15s");
pub const WORKLOADS: Flag = switch("workloads", "list the pods, jobs and units with GPUs, the most wasteful first");
pub const WATCH: Flag = switch("watch", "show GPUs, processes, workloads and events live")
    .with_details("Its last line shows the keys. It honours NO_COLOR, and prints plain frames into a pipe.");
pub const HEALTH: Flag = switch("health", "exit 0 if the data is fresh, or the daemon is waiting or released");
pub const READY: Flag = switch("ready", "like --health, but a GPU without a working driver is not ready")
    .with_details("Give it the daemon's --vendors.");
pub const GPU_HEALTH: Flag = switch("gpu-health", "exit 0 if every GPU is fit; else say which is not, and what to do")
    .with_details(
        "Warnings are printed, and exit 0. With --format=brief it prints one line of at most 80 characters, and exits \
         0 if all are fit, 1 if a GPU is unfit, and 3 if it cannot tell.",
    );
pub const CLEAR_FAULTS: Flag = valued("clear-faults", "GPU", "say that it was repaired or removed on purpose")
    .with_details(
        "GPU is an index, a UUID, a PCI address or all. A cause that the driver still reports comes back, and the exit \
         status is then 1.",
    )
    .offering("all");
pub const TICKET: Flag = valued("ticket", "GPU", "print what its vendor's support asks for")
    .with_details("That is its serial number, firmware, driver, error counters, and the kernel's lines about it.")
    .offering("all");
pub const EXPECT_GPUS: Flag =
    valued("expect-gpus", "N", "for --gpu-health: fail with fewer real GPUs").offering("1 2 4 8");
pub const EVENTS: Flag = switch("events", "print past events, then follow");
pub const FOLLOW: Flag = switch("follow", "for --events: wait for more (default true)");
pub const SINCE: Flag = valued("since", "DURATION", "for --events: leave out older events").offering("1m 1h 1d");
pub const PROBE: Flag = valued("probe", "DURATION", "read the GPUs for this long without BPF, and print lines of JSON")
    .offering("1s 10s 1m")
    .with_details("It needs no privilege. Give it the daemon's flags.");
pub const PRINT_SETTINGS: Flag = valued("print-settings", "FILE", "print that settings file as the service reads it");
pub const VERSION: Flag = switch("version", "print the version");
pub const HELP: Flag = switch("help", "print this help");

pub const BRIDGE: Program = Program {
    name: "gpu-ebpf-bridge",
    introduction: "Polls GPUs and publishes their state in pinned BPF maps. With a tool's flag, it\n\
                   reads them instead. Every tool is safe beside a running daemon.",
    groups: &[
        Group {
            title: "See what the GPUs are doing",
            flags: &[WATCH, REFRESH, DUMP, EVENTS, FOLLOW, SINCE, FORMAT, OUTPUT],
            examples: &["--watch", "--dump --format=table", "--events --format=table --since=1d"],
        },
        Group {
            title: "Find who wastes GPUs",
            flags: &[WORKLOADS, REPORT],
            examples: &["--workloads", "--report=vision/trainer-0"],
        },
        Group {
            title: "Decide whether to drain the node",
            flags: &[GPU_HEALTH, EXPECT_GPUS, TICKET, CLEAR_FAULTS],
            examples: &["--gpu-health --expect-gpus=8 --format=brief", "--ticket=3"],
        },
        Group {
            title: "Check the bridge itself",
            flags: &[CHECK, TIMINGS, HEALTH, READY, PROBE, PRINT_SETTINGS, VERSION, HELP],
            examples: &["--check", "--health", "--ready", "--probe=5s"],
        },
        Group {
            title: "Run the daemon",
            flags: &[MODE, POLL_INTERVAL, PIN_DIR, PIN_GROUP, KEEP_PINS, STATE_DIR, IDLE_IF_NO_GPU, LOG_LEVEL],
            examples: &["--mode=real --keep-pins"],
        },
        Group {
            title: "Choose what the daemon reads",
            flags: &[
                VENDORS,
                DRM_CLIENTS,
                PROFILING,
                KERNEL_LOG,
                HOST_PATH,
                NVML_LIBRARY_PATH,
                SYMLINK_NVIDIA_DEVS,
                KUBELET_DIR,
                HPC_JOB_MAPPING_DIR,
            ],
            examples: &[],
        },
        Group {
            title: "Change how the daemon judges GPUs",
            flags: &[XID_CLASS, IGNORE_WARNINGS],
            examples: &["--xid-class=74:warning,31:fault"],
        },
        Group { title: "Try it without a GPU", flags: &[MOCK_SCENARIO, MOCK_PIDS], examples: &["--mode=mock"] },
    ],
    ending: "Flags take one dash or two. A switch takes a value only after \"=\".\n\
             Signals: INT and TERM stop, USR1 releases the GPUs, USR2 resumes, HUP does both.\n\
             Exit status: 0 success, 2 bad usage, 1 anything else. --gpu-health\n\
             --format=brief exits 3 if it cannot tell.\n\
             To find out why a GPU is idle, run gpu-stalls.",
};
