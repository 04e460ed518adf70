//! The lines of NVIDIA's GPU and NVSwitch drivers.
//!
//! A line can quote a process's name, which is up to 15 bytes of its own choice. So the error is read from the start
//! of the line, and the details from its end, by phrases that are longer than any name.

use super::record::unescape_name;
use crate::model::{Device, InstanceId, LogLine, NamedProcess, PciAddress, Pid, ReportedBy, Xid, XidDetails};

pub fn parse(text: &str) -> Option<LogLine> {
    if let Some(rest) = text.strip_prefix("nvidia-nvswitch") {
        return switch_error(rest);
    }
    let rest = text.strip_prefix("NVRM: ")?;
    rest.strip_prefix("Xid (").map_or_else(|| notice(rest), xid)
}

/// Loading the driver starts every GPU afresh.
pub fn is_driver_load(text: &str) -> bool {
    text.starts_with("NVRM: loading NVIDIA UNIX ")
}

/// `PCI:DDDD:BB:DD[ GPU-I:NN[ GPU-CI:NN]]): XID, [pid=PID, name=COMM, ]TEXT`
fn xid(line: &str) -> Option<LogLine> {
    let (place, rest) = line.split_once("): ")?;
    let mut place = place.split(' ');
    let address = PciAddress::parse(place.next()?.trim_start_matches("PCI:").as_bytes())?;
    let instance = place.find_map(|word| word.strip_prefix("GPU-I:")?.parse().ok()).map(InstanceId);
    let (number, text) = rest.split_once(',').unwrap_or((rest, ""));
    let xid = Xid(number.parse().ok()?);
    let details = XidDetails {
        instance,
        is_fatal: (144..=150).contains(&xid.0) && nvlink_severity(text) == Some("Fatal"),
        recovery_action: new_recovery_action(text).filter(|_| xid == Xid::RECOVERY_ACTION_CHANGED),
        caused_by: text.rsplit_once(" caused by previous Xid ").and_then(|(_, number)| number.parse().ok()).map(Xid),
        process: process(text.trim_start()),
    };
    Some(LogLine { details, ..LogLine::new(Device::Nvidia(address), xid) })
}

/// Drivers before 515 give no name. Without a process, those before 570 print `pid='<unknown>'`.
fn process(text: &str) -> Option<NamedProcess> {
    let (pid, rest) = text.strip_prefix("pid=")?.split_once(", ")?;
    let name = rest.strip_prefix("name=").map(name_before_text).unwrap_or_default();
    Some(NamedProcess { pid: Pid::new(pid.parse().ok()?)?, name: unescape_name(name) })
}

/// `COMM, TEXT`, where both may have commas. The name ends where a text that we know begins, or else as late as it can.
fn name_before_text(both: &str) -> &str {
    const LONGEST_NAME: usize = 15;
    const TEXTS: [&str; 4] = ["Ch ", "channel ", "Channel ", "Graphics "];
    let mut name = both;
    for (end, separator) in both.match_indices(", ") {
        // `\xNN` stands for one byte.
        if end > LONGEST_NAME + 3 * both[..end].matches(r"\x").count() {
            break;
        }
        name = &both[..end];
        if TEXTS.iter().any(|text| both[end + separator.len()..].starts_with(text)) {
            break;
        }
    }
    name
}

/// `UNIT Fatal XC0 i0 Link NN (0xINFO ...)`, or `Nonfatal`
fn nvlink_severity(text: &str) -> Option<&str> {
    let mut words = text.rsplit_once(" (0x")?.0.split_ascii_whitespace().rev();
    let [_link, link_word, injected, containment, severity] = [(); 5].map(|()| words.next());
    severity.filter(|_| {
        link_word == Some("Link")
            && injected.is_some_and(|word| word.starts_with('i'))
            && containment.is_some_and(|word| word.starts_with("XC"))
    })
}

/// `GPU recovery action changed from 0xA (NAME) to 0xB (NAME)`
fn new_recovery_action(text: &str) -> Option<u8> {
    let (_, change) = text.rsplit_once("GPU recovery action changed from ")?;
    u8::from_str_radix(change.split_once(" to 0x")?.1.split(' ').next()?, 16).ok()
}

/// The lines that have no Xid.
fn notice(line: &str) -> Option<LogLine> {
    let rest = ["The NVIDIA GPU ", "GPU at ", "GPU "].into_iter().find_map(|start| line.strip_prefix(start))?;
    let (address, what) = rest.split_at(rest.find([' ', '\\'])?);
    let device = Device::Nvidia(PciAddress::parse(address.trim_end_matches(':').as_bytes())?);
    let has_fallen = what.starts_with(" GPU has fallen off the bus")
        || what.starts_with(" has fallen off the bus")
        || line.starts_with("The") && what.contains("fallen off the bus and is not responding");
    if has_fallen {
        // It can come with an Xid 79 or without.
        return Some(LogLine { reported_by: ReportedBy::SecondLine, ..LogLine::new(device, Xid::FALLEN_OFF_THE_BUS) });
    }
    what.starts_with(" RmInitAdapter failed!").then(|| LogLine::new(device, Xid::FAILED_TO_START))
}

/// `N: SXid (PCI:ADDRESS): NUMBER, Fatal, TEXT`. The `Severity` and `Data` lines that follow are the same error.
fn switch_error(line: &str) -> Option<LogLine> {
    let rest = line.trim_start_matches(|letter: char| letter.is_ascii_digit()).strip_prefix(": SXid (PCI:")?;
    let (address, rest) = rest.split_once("): ")?;
    let mut parts = rest.split(", ");
    let xid = Some(Xid(parts.next()?.parse().ok()?)).filter(|xid| xid.is_from_switch())?;
    let is_fatal = match parts.next()? {
        "Fatal" => true,
        "Non-fatal" => false,
        _ => return None,
    };
    let device = Device::Switch(PciAddress::parse(address.as_bytes())?);
    Some(LogLine { details: XidDetails { is_fatal, ..XidDetails::default() }, ..LogLine::new(device, xid) })
}
