//! The hangs, page faults, fatal errors and resets that amdgpu, i915 and xe log.

use super::record::unescape_name;
use crate::model::{Device, LogLine, MAX_GPUS, NamedProcess, PciAddress, Pid, ReportedBy, Xid, XidDetails};
use ReportedBy::{Line, SecondLine, ThirdLine};

/// How a message begins, with `#` for any number, and what it counts as. Lines that come together for one error have
/// different witnesses.
type Meaning = (&'static str, Xid, ReportedBy);

const OF_ANY_DRIVER: &[Meaning] = &[
    ("device wedged, needs recovery", Xid::RECOVERY_FAILED, ReportedBy::Driver),
    ("PCIe Bus Error: severity=Uncorrectable (Fatal)", Xid::HARDWARE_ERROR, ThirdLine),
    ("PCIe Bus Error: severity=Uncorrected (Fatal)", Xid::HARDWARE_ERROR, ThirdLine),
];

const OF_AMDGPU: &[Meaning] = &[
    ("GPU reset begin!", Xid::RESET, ThirdLine),
    ("GPU reset(#) succeeded", Xid::RECOVERED, Line),
    ("GPU Recovery Failed: ", Xid::RECOVERY_FAILED, Line),
    ("GPU reset end with ret = -", Xid::RECOVERY_FAILED, SecondLine),
    ("GPU reset(#) failed", Xid::RECOVERY_FAILED, ThirdLine),
    ("VF is in an unrecoverable state", Xid::RECOVERY_FAILED, Line),
    ("device lost from bus", Xid::LOST_BY_DRIVER, Line),
    ("Fatal error during GPU init", Xid::FAILED_TO_START, Line),
    ("uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT)", Xid::HARDWARE_ERROR, Line),
    ("# new uncorrectable hardware errors", Xid::HARDWARE_ERROR, SecondLine),
    ("socket: #, die: #, # new uncorrectable hardware errors", Xid::HARDWARE_ERROR, SecondLine),
    ("ERROR: System is going to shutdown due to GPU", Xid::HARDWARE_ERROR, Line),
    ("poison is consumed by", Xid::CONTAINED_MEMORY_ERROR, Line),
    ("Saved bad pages # reaches threshold", Xid::WORN_OUT, Line),
    ("RAS records:# exceed threshold", Xid::WORN_OUT, SecondLine),
];

/// i915 begins one of its lines with a process's name, so each of these phrases is longer than a name can be.
const OF_I915: &[Meaning] = &[
    ("GPU HANG: ecode ", Xid::RESET, Line),
    ("Resetting chip for ", Xid::RESET, SecondLine),
    ("Failed to reset chip", Xid::RECOVERY_FAILED, Line),
    (WEDGED_AT_START, Xid::RECOVERY_FAILED, Line),
    ("Failed to re-initialize GPU", Xid::RECOVERY_FAILED, Line),
];
const WEDGED_AT_START: &str = "Failed to initialize GPU, declaring it wedged";

const OF_XE: &[Meaning] = &[
    ("Timedout job: seqno=", Xid::RESET, Line),
    ("Engine reset: ", Xid::RESET, SecondLine),
    ("reset started", Xid::RESET, ThirdLine),
    ("Fault response: Unsuccessful", Xid::PAGE_FAULT, Line),
    // It follows a page fault that could not be served.
    ("Engine memory cat error", Xid::PAGE_FAULT, SecondLine),
    ("Engine memory CAT error", Xid::PAGE_FAULT, SecondLine),
    ("GuC: Uncorrectable local error", Xid::CONTAINED_MEMORY_ERROR, Line),
    ("CRITICAL: Xe has declared device", Xid::RECOVERY_FAILED, Line),
    ("reset failed (", Xid::RECOVERY_FAILED, SecondLine),
    ("Runtime Survivability mode enabled", Xid::RECOVERY_FAILED, ThirdLine),
    ("In Survivability Mode", Xid::FAILED_TO_START, Line),
];

#[derive(Default)]
pub struct DrmParser {
    /// amdgpu often names the process on a later line than the error.
    awaiting_process: Vec<(Device, Xid)>,
    /// i915 goes on to register a GPU that it could not start, which is then no sign that it works.
    wedged_at_start: Option<Device>,
}

impl DrmParser {
    pub fn parse(&mut self, text: &str) -> Option<LogLine> {
        if let Some(message) = text.strip_prefix("[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ") {
            return self.amd(Device::Amd(None), message);
        }
        if let Some(device) = newly_registered(text) {
            let is_wedged = self.wedged_at_start.take_if(|wedged| *wedged == device).is_some();
            return (!is_wedged).then(|| LogLine::new(device, Xid::RECOVERED));
        }
        let (driver, rest) = text.split_once(' ')?;
        let (address, message) = rest.split_once(": ")?;
        let (device, message) = (device(driver, address)?, without_tags(message));
        let error = match driver {
            "amdgpu" => return self.amd(device, message),
            "i915" => look_up(OF_I915, device, message),
            _ => look_up(OF_XE, device, message).or_else(|| xe_hardware_error(device, message)),
        };
        if message.starts_with(WEDGED_AT_START) {
            self.wedged_at_start = Some(device);
        }
        error.map(|line| naming(intel_process(message).filter(|_| line.xid == Xid::RESET), line))
    }

    fn amd(&mut self, device: Device, message: &str) -> Option<LogLine> {
        let Some(xid) = amd_job_error(message) else {
            return look_up(OF_AMDGPU, device, message).or_else(|| self.amd_culprit(device, message));
        };
        self.awaiting_process.retain(|(awaiting, _)| *awaiting != device);
        let named = message.split_once(" process ").map(|(_, named)| named);
        if named.is_none() && self.awaiting_process.len() < MAX_GPUS {
            self.awaiting_process.push((device, xid));
        }
        Some(naming(named.and_then(amd_process), LogLine::new(device, xid)))
    }

    fn amd_culprit(&mut self, device: Device, message: &str) -> Option<LogLine> {
        let starts = ["Process information: process ", "for process ", "in process ", "Process ", "process "];
        let named = starts.into_iter().find_map(|start| message.strip_prefix(start))?;
        let (_, xid) = self.awaiting_process.extract_if(.., |(awaiting, _)| *awaiting == device).next()?;
        Some(naming(Some(amd_process(named)?), LogLine { reported_by: SecondLine, ..LogLine::new(device, xid) }))
    }
}

fn device(driver: &str, address: &str) -> Option<Device> {
    match driver {
        "amdgpu" => Some(Device::Amd(Some(PciAddress::parse(address.as_bytes())?))),
        "i915" | "xe" => Some(Device::Intel(PciAddress::parse(address.as_bytes())?)),
        _ => None,
    }
}

/// `[drm] Initialized DRIVER VERSION for ADDRESS on minor N`
fn newly_registered(text: &str) -> Option<Device> {
    let (driver, rest) = text.strip_prefix("[drm] Initialized ")?.split_once(' ')?;
    device(driver, rest.split_once(" for ")?.1.split_once(" on minor ")?.0)
}

fn look_up(meanings: &[Meaning], device: Device, message: &str) -> Option<LogLine> {
    let &(_, xid, reported_by) =
        meanings.iter().chain(OF_ANY_DRIVER).find(|(start, ..)| after(start, message).is_some())?;
    Some(LogLine { reported_by, ..LogLine::new(device, xid) })
}

/// What follows that start, in which `#` stands for a number.
fn after<'a>(start: &str, message: &'a str) -> Option<&'a str> {
    let mut parts = start.split('#');
    let rest = message.strip_prefix(parts.next()?)?;
    parts.try_fold(rest, |rest, part| {
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        rest[digits..].strip_prefix(part).filter(|_| digits > 0)
    })
}

fn naming(process: Option<NamedProcess>, line: LogLine) -> LogLine {
    LogLine { details: XidDetails { process, ..line.details }, ..line }
}

/// What stands between the device's address and the message differs from kernel to kernel.
fn without_tags(message: &str) -> &str {
    let tags = ["amdgpu:", "{#}", "AER:", "[drm]", "*ERROR*", "Tile#:", "GT#:"];
    tags.into_iter().fold(message, |message, tag| after(tag, message).unwrap_or(message).trim_start())
}

/// xe logs those that were corrected in the same form.
fn xe_hardware_error(device: Device, message: &str) -> Option<LogLine> {
    let what = message.strip_prefix("[Hardware Error]: ")?;
    let is_uncorrected = what.contains("uncorrectable") || what.contains(" FATAL ");
    is_uncorrected.then(|| LogLine::new(device, Xid::HARDWARE_ERROR))
}

fn amd_job_error(message: &str) -> Option<Xid> {
    let (first_word, rest) = message.split_once(' ')?;
    if first_word == "ring" {
        let (_name, what) = rest.split_once(' ')?;
        let is_hang = what.starts_with("timeout, signaled seq=") || what.starts_with("timeout, but soft recovered");
        is_hang.then_some(Xid::RESET)
    } else if first_word.starts_with("[gfxhub") || first_word.starts_with("[mmhub") {
        let what = rest.trim_start_matches("no-").trim_start_matches("retry ").trim_start_matches("VMC ");
        what.starts_with("page fault (src_id:").then_some(Xid::PAGE_FAULT)
    } else {
        None
    }
}

/// `COMM pid TGID thread COMM pid TID`. Names that make this ambiguous could put the blame on another, and get None.
fn amd_process(text: &str) -> Option<NamedProcess> {
    let mut readings = text.match_indices(" pid ").filter_map(|(at, separator)| {
        let (pid, rest) = text[at + separator.len()..].split_once(' ')?;
        rest.starts_with("thread ").then_some((&text[..at], pid))
    });
    let (name, pid) = readings.next().filter(|_| readings.next().is_none())?;
    Some(NamedProcess { pid: Pid::new(pid.parse().ok()?)?, name: unescape_name(name) })
}

/// `... in COMM [PID]`
fn intel_process(message: &str) -> Option<NamedProcess> {
    let (before, pid) = message.strip_suffix(']')?.rsplit_once(" [")?;
    Some(NamedProcess { pid: Pid::new(pid.parse().ok()?)?, name: unescape_name(before.split_once(" in ")?.1) })
}
