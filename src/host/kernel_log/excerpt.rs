//! The kernel's own lines about one card.

use super::lines::{BYTES_IN_A_BATCH, Batch, LineReader};
use super::record::Record;
use super::{MOST_HISTORY_BYTES, unreadable};
use crate::model::PciAddress;
use crate::support::{problem::Problem, text};
use std::collections::VecDeque;
use std::path::Path;

/// The first lines tell how the trouble began, and the last how it ended.
const KEPT_AT_EACH_END: usize = 100;

/// As dmesg prints them.
pub fn lines_about(path: &Path, address: PciAddress) -> Result<Vec<String>, Problem> {
    let failed = |error| unreadable(path, &error);
    let mut reader = LineReader::open(path).map_err(failed)?;
    if reader.is_pipe() {
        let cause = format!("{} is a pipe, and what is read from it here would not reach the daemon", path.display());
        return Err(Problem::new(cause, "give --kernel-log=/dev/kmsg"));
    }
    reader.skip_to_last(MOST_HISTORY_BYTES as u64).map_err(failed)?;
    // NVIDIA's driver leaves out the function.
    let spelled = address.to_string();
    let device = spelled.split('.').next().unwrap_or_default();
    let (mut first, mut last, mut left_out, mut follows_own) = (Vec::new(), VecDeque::new(), 0, false);
    let mut take = |line: &[u8]| {
        let line = String::from_utf8_lossy(line);
        let Some(record) = Record::parse(&line).filter(|record| record.is_from_kernel) else { return };
        // This line has no address, and is the only place where a lost card's serial number can be found.
        let is_serial = follows_own && record.text.starts_with("NVRM: GPU Board Serial Number");
        follows_own = record.text.to_ascii_lowercase().contains(device);
        if !follows_own && !is_serial {
            return;
        }
        let (seconds, fraction) = (record.microseconds / 1_000_000, record.microseconds % 1_000_000);
        let line = format!("[{seconds:5}.{fraction:06}] {}", text::printable(record.text.as_bytes()));
        if first.len() < KEPT_AT_EACH_END {
            return first.push(line);
        }
        last.push_back(line);
        if last.len() > KEPT_AT_EACH_END {
            last.pop_front();
            left_out += 1;
        }
    };
    // /dev/kmsg gives fewer bytes in a batch than a file does. The limit only ends a storm.
    for _ in 0..4 * MOST_HISTORY_BYTES / BYTES_IN_A_BATCH {
        if reader.read_batch(&mut take).map_err(failed)? != Batch::Behind {
            break;
        }
    }
    first.extend((left_out > 0).then(|| format!("({} left out)", text::counted(left_out, "line", "lines"))));
    first.extend(last);
    Ok(first)
}
