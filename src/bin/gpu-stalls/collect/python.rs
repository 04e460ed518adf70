//! The child process that reads one Python process's stacks. It parses files and memory that a tenant controls, so it
//! has limits of its own, and its end costs nothing else. For each byte on stdin it writes one `Answer`.

use super::processes::{inner_id, read_memory, threads_of};
use crate::trace::stacks::Frame;
use gpu_ebpf_bridge::common::clock;
use gpu_ebpf_bridge::common::text::{printable, shortened};
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use nix::unistd::alarm;
use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy, StackTrace};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read, Write};

/// The child's first argument. The PID is its second.
pub const ARGUMENT: &str = "--internal-read-stacks";

const MOST_BYTES: u64 = 256 << 20;
const SECONDS_FOR_A_READ: u32 = 10;
/// A read fails now and then, because the process goes on changing its memory.
const MOST_FAILURES_IN_A_ROW: u32 = 5;
const MOST_THREADS: usize = 64;
const MOST_FRAMES: usize = 128;
const MOST_CHARACTERS: usize = 300;
/// The C libraries keep a thread's id within this much of its `pthread_t`.
const PTHREAD_BYTES: usize = 768;

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// A torn sample has no threads.
    Sample {
        at_ns: u64,
        cost_ns: u64,
        threads: Vec<ThreadStack>,
    },
    NotPython,
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub struct ThreadStack {
    pub tid: u32,
    pub name: Option<String>,
    pub holds_gil: bool,
    pub frames: Vec<Frame>,
}

pub fn serve(pid: u32) -> io::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // A core file would hold the tenant's memory.
    prctl::set_dumpable(false)?;
    setrlimit(Resource::RLIMIT_DATA, MOST_BYTES, MOST_BYTES)?;
    let mut reader = match within_time(|| Reader::attach(pid)) {
        Ok(reader) => reader,
        Err(answer) => return send(&answer),
    };
    while io::stdin().read(&mut [0])? == 1 {
        send(&within_time(|| reader.sample()))?;
    }
    Ok(())
}

fn within_time<T>(read: impl FnOnce() -> T) -> T {
    alarm::set(SECONDS_FOR_A_READ);
    let result = read();
    alarm::cancel();
    result
}

fn send(answer: &Answer) -> io::Result<()> {
    io::stdout().write_all((serde_json::to_string(answer)? + "\n").as_bytes())
}

fn as_text(text: &str) -> String {
    shortened(&printable(text.as_bytes()), MOST_CHARACTERS)
}

struct Reader {
    pid: u32,
    spy: PythonSpy,
    /// By `pthread_t` and the id that Python has noted, if any.
    tids: HashMap<(u64, Option<u64>), u32>,
    failures: u32,
    cpu_ns: u64,
}

impl Reader {
    fn attach(pid: u32) -> Result<Self, Answer> {
        let failed = |why: String| Answer::Failed(as_text(&why));
        let maps = std::fs::read(format!("/proc/{pid}/maps")).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => failed("that needs CAP_SYS_PTRACE".into()),
            _ => failed(error.to_string()),
        })?;
        let is_python = |line: &[u8]| {
            let name = line.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            name.starts_with(b"libpython")
                || name.starts_with(b"python")
                || name.windows(9).any(|it| it == b".cpython-")
        };
        if !maps.split(|&byte| byte == b'\n').any(is_python) {
            return Err(Answer::NotPython);
        }
        // The default pauses the process. Short names would be looked for in the tenant's file system.
        let config = Config { blocking: LockingStrategy::NonBlocking, full_filenames: true, ..Config::default() };
        let spy = PythonSpy::new(pid as i32, &config).map_err(|error| failed(error.to_string()))?;
        Ok(Self { pid, spy, tids: HashMap::new(), failures: 0, cpu_ns: clock::thread_cpu_ns() })
    }

    fn sample(&mut self) -> Answer {
        let at_ns = clock::boot_ns();
        let traces = self.spy.get_stack_traces();
        self.failures = if traces.is_ok() { 0 } else { self.failures + 1 };
        let mut traces = match traces {
            Err(error) if self.failures >= MOST_FAILURES_IN_A_ROW => {
                return Answer::Failed(as_text(&error.to_string()));
            }
            traces => traces.unwrap_or_default(),
        };
        // The main thread is listed last.
        traces.reverse();
        traces.truncate(MOST_THREADS);
        let key = |trace: &StackTrace| (trace.thread_id, trace.os_thread_id);
        if traces.len() != self.tids.len() || !traces.iter().all(|trace| self.tids.contains_key(&key(trace))) {
            self.tids = traces.iter().map(key).zip(host_tids(self.pid, &traces)).collect();
        }
        let threads = traces.iter().filter_map(|trace| thread_stack(*self.tids.get(&key(trace))?, trace)).collect();
        let cpu_ns = clock::thread_cpu_ns();
        Answer::Sample { at_ns, cost_ns: cpu_ns - std::mem::replace(&mut self.cpu_ns, cpu_ns), threads }
    }
}

/// None for a stack that was torn: py-spy gives line 0 where a frame and its code did not fit together.
fn thread_stack(tid: u32, trace: &StackTrace) -> Option<ThreadStack> {
    let frame = |frame: &py_spy::Frame| {
        let line = u32::try_from(frame.line).ok().filter(|&line| line > 0)?;
        Some(Frame { function: as_text(unqualified(&frame.name)), file: as_text(&frame.filename), line })
    };
    // Beyond this lie the frames that a worker's parent had when it forked.
    let is_own = |frame: &&py_spy::Frame| {
        !frame.filename.ends_with("/multiprocessing/popen_fork.py") || !frame.name.ends_with("_launch")
    };
    let frames: Vec<Frame> =
        trace.frames.iter().take_while(is_own).take(MOST_FRAMES).map(frame).collect::<Option<_>>()?;
    let name = trace.thread_name.as_deref().map(as_text);
    (tid != 0 && !frames.is_empty()).then_some(ThreadStack { tid, name, holds_gil: trace.owns_gil, frames })
}

/// From 3.11 on, py-spy gives `Class.method`, where a traceback has `method`.
fn unqualified(name: &str) -> &str {
    let is_identifier = |part: &str| part == "<locals>" || part.chars().all(|it| it.is_alphanumeric() || it == '_');
    match name.rsplit_once('.') {
        Some((scope, own)) if !own.is_empty() && scope.split('.').all(is_identifier) => own,
        _ => name,
    }
}

/// One for each trace, and 0 where it cannot be told.
fn host_tids(pid: u32, traces: &[StackTrace]) -> Vec<u32> {
    let by_inner_id: HashMap<u32, u32> =
        threads_of(pid).into_iter().filter_map(|tid| Some((inner_id(tid)?, tid))).collect();
    let noted = |trace: &StackTrace| by_inner_id.get(&u32::try_from(trace.os_thread_id?).ok()?).copied();
    if let Some(tids) = traces.iter().map(noted).collect() {
        return tids;
    }
    // Before 3.11 Python notes no id. The C library does, at the one offset that gives each thread a different one.
    let records: Vec<_> = traces.iter().map(|trace| read_memory(pid, trace.thread_id, PTHREAD_BYTES)).collect();
    let at_offset = |offset: usize| {
        let tid = |record: &Option<Vec<u8>>| {
            by_inner_id.get(&u32::from_ne_bytes(*record.as_ref()?[offset..].first_chunk()?)).copied()
        };
        let tids: Vec<u32> = records.iter().map(tid).collect::<Option<_>>()?;
        (tids.iter().collect::<BTreeSet<_>>().len() == tids.len()).then_some(tids)
    };
    let found = (0..PTHREAD_BYTES).step_by(size_of::<u32>()).find_map(at_offset);
    found.unwrap_or_else(|| traces.iter().map(|trace| noted(trace).unwrap_or(0)).collect())
}
