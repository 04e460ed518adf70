//! The words for a cause, for what a thread waits for, and for what to try.

use super::blame::{Blame, Place};
use crate::report::ThreadId;
use crate::trace::Trace;
use crate::trace::feeder::Who;
use crate::trace::unfinished::Blocker;
use crate::trace::wait::State;

pub fn thread_id(who: Who, trace: &Trace) -> ThreadId {
    let mut feeders = trace.observations.iter().flat_map(|seen| seen.feeders.values());
    let known = trace.history.threads.get(&who.tid).map(|thread| thread.name);
    let name = known.or_else(|| feeders.find_map(|feeder| Some(feeder.profiles.get(&who)?.name))).unwrap_or_default();
    let name = trace.stacks.names.get(&who.tid).cloned().unwrap_or_else(|| name.to_string());
    ThreadId { pid: who.pid, tid: who.tid, name }
}

pub fn thread_with_id(tid: u32, trace: &Trace) -> ThreadId {
    thread_id(Who { pid: trace.history.threads.get(&tid).map_or(tid, |thread| thread.pid), tid }, trace)
}

pub fn meaning(state: State) -> &'static str {
    match state {
        State::Running => "computing",
        State::Queued => "ready, and no CPU was free",
        State::Throttled => "throttled by the cgroup's CPU limit",
        State::DiskRead => "reading from a disk",
        State::DiskWrite => "writing to a disk",
        State::NetworkRead => "waiting for a socket or a network file system",
        State::NetworkWrite => "writing to a socket or a network file system",
        State::Timer => "a timer",
        State::NoWork => "waiting for requests",
        State::Stopped => "stopped by a signal or a debugger",
        State::Device | State::Unexplained => "cannot be told",
    }
}

pub fn place(blame: &Blame, trace: &Trace) -> Option<String> {
    match blame.place {
        Place::Feeder => None,
        Place::OtherThread => Some(format!("in its thread {}", thread_id(blame.thread, trace).name)),
        Place::Worker => Some("in its loader workers".into()),
        Place::OtherProcess => Some("in another process".into()),
    }
}

/// Completes "it waits for".
pub fn awaited(tid: u32, trace: &Trace) -> String {
    match trace.blockers.get(&tid).copied().unwrap_or(Blocker::Computing) {
        Blocker::Computing => "nothing that the kernel sees: it spins".into(),
        Blocker::Stopped => "SIGCONT: it is stopped".into(),
        Blocker::Socket(Some(peer)) => format!("a socket to {peer}"),
        Blocker::Socket(None) => "a socket".into(),
        Blocker::File => "a file system".into(),
        Blocker::Timer => "a timer".into(),
        Blocker::Lock => "a lock".into(),
        Blocker::Pipe => "a pipe".into(),
        Blocker::LocalSocket => "a local socket".into(),
        Blocker::Requests => "a request".into(),
        Blocker::Device => "a device".into(),
        Blocker::Unknown => "something that cannot be told".into(),
        Blocker::Thread(helper) => {
            let label = thread_with_id(helper, trace).label();
            match trace.blockers.get(&helper) {
                Some(Blocker::Stopped) => format!("{label}, which is stopped"),
                Some(Blocker::Thread(_) | Blocker::Computing) | None => label,
                Some(_) => format!("{label}, which waits for {}", awaited(helper, trace)),
            }
        }
    }
}

/// `blame` is the largest of its cause.
pub fn advice(blame: &Blame, has_lines: bool) -> String {
    let that = if has_lines { "that line" } else { "that thread" };
    match (blame.state, blame.place) {
        (State::Running, Place::Worker) => {
            "use more loader workers, make the transforms cheaper, or move that work to the GPU".into()
        }
        (State::Running, Place::OtherThread) if blame.holds_gil => {
            "it holds Python's GIL; make its work cheaper, or move it to another process".into()
        }
        (State::Running, Place::Feeder) => {
            format!("make {that} cheaper, run it less often, or overlap it with GPU work")
        }
        (State::Queued, _) => "give the job CPUs of its own or a higher CPU request, or run fewer threads".into(),
        (State::Throttled, _) => "raise or remove the CPU limit of the pod or cgroup".into(),
        (State::DiskRead, Place::Worker) => {
            "prefetch with more workers, read larger files, or use a faster disk".into()
        }
        (State::DiskRead, _) => "read ahead while the GPU works, or use a faster disk".into(),
        (State::DiskWrite | State::NetworkWrite, _) => {
            "write less often, in the background, or to faster storage".into()
        }
        (State::NetworkRead, Place::Worker) => "cache the data on the node, or prefetch with more workers".into(),
        (State::NetworkRead, Place::Feeder) => {
            "overlap that wait with GPU work, or see why the other end is slow".into()
        }
        (State::Timer, _) => format!("look for a sleep, a retry or a rate limit in {that}"),
        (State::Stopped, _) => format!("find who stopped it; kill -CONT {} lets it go on", blame.thread.pid),
        _ => String::new(),
    }
}
