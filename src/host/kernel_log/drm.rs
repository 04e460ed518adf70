//! The hangs and page faults that amdgpu, i915 and xe log.

use super::record::unescape_name;
use crate::model::{Device, LogLine, MAX_GPUS, NamedProcess, PciAddress, Pid, Witness, Xid, XidDetails};

/// amdgpu often names the process on a later line than the error.
#[derive(Default)]
pub struct DrmParser {
    awaiting_process: Vec<(Device, Xid)>,
}

impl DrmParser {
    pub fn parse(&mut self, text: &str) -> Option<LogLine> {
        if let Some(message) = text.strip_prefix("[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ") {
            return self.amd(Device::Amd(None), message);
        }
        let (driver, rest) = text.split_once(' ').filter(|(driver, _)| matches!(*driver, "amdgpu" | "i915" | "xe"))?;
        let (address, message) = rest.split_once(": ")?;
        let (address, message) = (PciAddress::parse(address.as_bytes())?, without_tags(message));
        if driver == "amdgpu" { self.amd(Device::Amd(Some(address)), message) } else { intel(address, message) }
    }

    fn amd(&mut self, device: Device, message: &str) -> Option<LogLine> {
        let Some(xid) = amd_error(message) else {
            let starts = ["Process information: process ", "for process ", "in process ", "Process ", "process "];
            let named = starts.into_iter().find_map(|start| message.strip_prefix(start))?;
            let (_, xid) = self.awaiting_process.extract_if(.., |(awaiting, _)| *awaiting == device).next()?;
            let line = naming(Some(amd_process(named)?), LogLine::new(device, xid));
            return Some(LogLine { witness: Witness::SecondLine, ..line });
        };
        self.awaiting_process.retain(|(awaiting, _)| *awaiting != device);
        let named = message.split_once(" process ").map(|(_, named)| named);
        if named.is_none() && self.awaiting_process.len() < MAX_GPUS {
            self.awaiting_process.push((device, xid));
        }
        Some(naming(named.and_then(amd_process), LogLine::new(device, xid)))
    }
}

fn naming(process: Option<NamedProcess>, line: LogLine) -> LogLine {
    LogLine { details: XidDetails { process, ..line.details }, ..line }
}

/// What stands between the device's address and the message differs from kernel to kernel.
fn without_tags(mut message: &str) -> &str {
    for tag in ["amdgpu:", "[drm]", "*ERROR*"] {
        message = message.strip_prefix(tag).unwrap_or(message).trim_start();
    }
    for unit in ["Tile", "GT"] {
        let after_number =
            message.strip_prefix(unit).map(|rest| rest.trim_start_matches(|digit: char| digit.is_ascii_digit()));
        message = after_number.and_then(|rest| rest.strip_prefix(": ")).unwrap_or(message);
    }
    message
}

fn amd_error(message: &str) -> Option<Xid> {
    let (first_word, rest) = message.split_once(' ')?;
    if first_word == "ring" {
        let (_name, what) = rest.split_once(' ')?;
        let is_hang = what.starts_with("timeout, signaled seq=") || what.starts_with("timeout, but soft recovered");
        is_hang.then_some(Xid::RESET)
    } else if first_word.starts_with("[gfxhub") || first_word.starts_with("[mmhub") {
        let what = rest.trim_start_matches("no-").trim_start_matches("retry ").trim_start_matches("VMC ");
        what.starts_with("page fault (src_id:").then_some(Xid::PAGE_FAULT)
    } else {
        message.starts_with("GPU Recovery Failed: ").then_some(Xid::RECOVERY_FAILED)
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

/// i915 begins one of its lines with a process's name, so each of these phrases is longer than a name can be.
fn intel(address: PciAddress, message: &str) -> Option<LogLine> {
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| message.starts_with(start));
    let error = |xid| LogLine::new(Device::Intel(address), xid);
    if starts_with_any(&["GPU HANG: ecode ", "Timedout job: seqno="]) {
        Some(naming(intel_process(message), error(Xid::RESET)))
    } else if starts_with_any(&["Fault response: Unsuccessful"]) {
        Some(error(Xid::PAGE_FAULT))
    } else if starts_with_any(&["Engine memory cat error", "Engine memory CAT error"]) {
        // It follows a page fault that could not be served.
        Some(LogLine { witness: Witness::SecondLine, ..error(Xid::PAGE_FAULT) })
    } else {
        None
    }
}

/// `... in COMM [PID]`
fn intel_process(message: &str) -> Option<NamedProcess> {
    let (before, pid) = message.strip_suffix(']')?.rsplit_once(" [")?;
    Some(NamedProcess { pid: Pid::new(pid.parse().ok()?)?, name: unescape_name(before.split_once(" in ")?.1) })
}
