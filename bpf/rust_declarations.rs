//! Writes the header's constants and structs in Rust, so that each is declared once. build.rs calls this.

use std::error::Error;
use std::fmt::Write;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A constant gets the type of the first row that has the start of its name, without `GPU_`.
const CONSTANT_TYPES: [(&str, &[&str]); 6] = [
    ("usize", &["MAX_DEVICES", "HASH_ENTRIES", "WORKLOAD_DEVICE_ENTRIES", "EVENT_LANES", "EVENT_MAX_"]),
    ("u64", &["VALID_", "THROTTLE_", "FRESH_", "START_TIME_", "EVENT_LANE_SIZE"]),
    ("u8", &["VENDOR_", "PACE_", "DEVICE_PRIMARY_MULTI"]),
    ("u16", &["ACTIVITY_", "KERNEL_LOG_"]),
    ("i32", &["BUSY_UNKNOWN"]),
    ("u32", &[""]),
];

/// The C name and the Rust name of each struct that a map holds.
const RECORDS: [(&str, &str); 13] = [
    ("gpu_meta", "Meta"),
    ("gpu_device_metrics", "DeviceMetrics"),
    ("gpu_pid_metrics", "PidMetrics"),
    ("gpu_pid_metrics_aggregated", "PidTotals"),
    ("gpu_status", "Status"),
    ("gpu_device_info", "DeviceInfo"),
    ("gpu_pid_info", "PidInfo"),
    ("gpu_cgroup_metrics", "CgroupMetrics"),
    ("gpu_cgroup_totals", "CgroupTotals"),
    ("gpu_workload", "WorkloadRecord"),
    ("gpu_workload_device", "WorkloadDevice"),
    ("gpu_partition", "PartitionRecord"),
    ("gpu_event", "EventRecord"),
];

/// Each is a number or a bit, such as `#define GPU_WARN_XID (1U << 0)`.
pub fn constants(header: &str) -> Result<String> {
    let mut source = String::new();
    for definition in header.lines().filter_map(|line| without_comment(line).strip_prefix("#define GPU_")) {
        let Some((name, value)) = definition.split_once(' ').filter(|_| !definition.starts_with("BRIDGE_")) else {
            continue;
        };
        let fits = |(_, starts): &&(_, &[&str])| starts.iter().any(|start| name.starts_with(start));
        let (rust_type, _) = CONSTANT_TYPES.iter().find(fits).ok_or(name)?;
        writeln!(source, "pub const {name}: {rust_type} = {};", value.replace(['(', ')', 'U', 'L'], ""))?;
    }
    Ok(source)
}

/// The structs, and for a test their layouts as C expressions. A struct with a hole in it does not compile.
pub fn records(header: &str) -> Result<String> {
    let (mut source, mut claims) = (String::new(), String::new());
    for (c_name, rust_name) in RECORDS {
        let (_, rest) = header.split_once(&format!("\nstruct {c_name} {{\n")).ok_or(c_name)?;
        let lines = rest.lines().take_while(|&line| line != "};").map(without_comment).filter(|line| !line.is_empty());
        source += "#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable, Serialize)]\n#[repr(C)]\n";
        writeln!(source, "pub struct {rust_name} {{")?;
        for line in lines {
            let (name, rust_type) = field(line).ok_or_else(|| format!("struct {c_name}: cannot read {line:?}"))?;
            let attribute = match rust_type {
                _ if name.starts_with('_') => "#[serde(skip)] ",
                _ if rust_type.starts_with("Text") => "#[serde(serialize_with = \"as_printable\")] ",
                _ => "",
            };
            writeln!(source, "    {attribute}pub {name}: {rust_type},")?;
            let place = format!("offset_of!({rust_name}, {name}), size_of::<{rust_type}>()");
            writeln!(claims, "    field(\"struct {c_name}\", {name:?}, {place}),")?;
        }
        // Inspektor Gadget's structs for processes leave their last four bytes to the C compiler.
        if c_name.starts_with("gpu_pid_metrics") {
            source += "    #[serde(skip)] pub _tail: u32,\n";
        }
        source += "}\n";
        writeln!(claims, "    format!(\"sizeof(struct {c_name}) == {{}}\", size_of::<{rust_name}>()),")?;
    }
    let imports = "use {crate::support::c_checks::field, std::mem::offset_of};";
    Ok(format!("{source}#[cfg(test)]\nfn layout_claims() -> Vec<String> {{ {imports} vec![\n{claims}] }}\n"))
}

/// The name and Rust type in a line such as `__u32 pid;`, `char name[96];` or `__u32 pids[GPU_EVENT_MAX_PIDS];`.
fn field(line: &str) -> Option<(&str, String)> {
    let (c_type, declarator) = line.strip_suffix(';')?.split_once(' ')?;
    let integer = c_type.strip_prefix("__").map(|name| name.replace('s', "i"));
    let Some((name, length)) = declarator.trim_end_matches(']').split_once('[') else {
        return Some((declarator, integer?));
    };
    let length = length.replace("GPU_", "header::");
    Some((name, if c_type == "char" { format!("Text<{length}>") } else { format!("[{}; {length}]", integer?) }))
}

fn without_comment(line: &str) -> &str {
    line.split_once("/*").map_or(line, |(code, _)| code).trim()
}
