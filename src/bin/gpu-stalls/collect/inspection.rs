//! Asks /proc what each thread is doing as the trace ends.

use super::descriptors::Sockets;
use super::processes::{threads_of, unless_stuck};
use crate::trace::process::{Doing, OpenFiles};
use crate::trace::wait::Call;
use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

/// Of one process. The main thread is listed first.
pub const MOST_THREADS: usize = 512;
const MOST_STUCK_PROCESSES: usize = 2;

pub struct Look {
    pub doing: Doing,
    /// The system call's number and first argument.
    pub call: Option<(i32, u64)>,
}

#[derive(Default)]
pub struct Inspection {
    pub threads: HashMap<u32, Look>,
    pub open_files: HashMap<u32, OpenFiles>,
}

pub fn inspect(pids: impl Iterator<Item = u32>) -> Inspection {
    let mut inspection = Inspection::default();
    let mut by_namespace: HashMap<PathBuf, Arc<Sockets>> = HashMap::new();
    let mut stuck = 0;
    for pid in pids {
        let Ok(namespace) = fs::read_link(format!("/proc/{pid}/ns/net")) else { continue };
        let sockets = by_namespace.entry(namespace).or_insert_with(|| Arc::new(Sockets::seen_by(pid))).clone();
        let read = move || {
            let threads = threads_of(pid).into_iter().take(MOST_THREADS);
            (threads.map(|tid| (tid, look(tid, &sockets))).collect::<Vec<_>>(), sockets.open_files(pid))
        };
        match unless_stuck(read) {
            Some((threads, open_files)) => {
                inspection.threads.extend(threads);
                inspection.open_files.insert(pid, open_files);
            }
            None if stuck == MOST_STUCK_PROCESSES => break,
            None => stuck += 1,
        }
    }
    inspection
}

fn look(tid: u32, sockets: &Sockets) -> Look {
    let stat = fs::read(format!("/proc/{tid}/task/{tid}/stat")).unwrap_or_default();
    let doing = match stat.rsplit(|&byte| byte == b')').next().and_then(|after_name| after_name.get(1)) {
        Some(b'R') => Doing::Running,
        Some(b'T' | b't') => Doing::Stopped,
        _ => return look_at_call(tid, sockets).unwrap_or(Look { doing: Doing::Unknown, call: None }),
    };
    Look { doing, call: None }
}

fn look_at_call(tid: u32, sockets: &Sockets) -> Option<Look> {
    let text = fs::read_to_string(format!("/proc/{tid}/syscall")).ok()?;
    let mut words = text.split_whitespace();
    let number = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (call, arguments) = (Call::of(number), [argument()?, argument()?]);
    Some(Look {
        doing: Doing::Waiting(call, sockets.awaited(tid, call, arguments)),
        call: Some((number, arguments[0])),
    })
}
