//! Asks for Python stacks, from one child for each process, and spends its CPU budget where a GPU is idle.

use super::python::{self, Answer};
use crate::trace::Trace;
use crate::trace::process::Python;
use gpu_ebpf_bridge::common::clock::{MILLISECOND, SECOND};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

/// Of the CPUs that this process may use.
const BUDGET_SHARE: f64 = 0.005;
const MOST_CHILDREN: usize = 96;
/// Starting a reader costs as much as a hundred samples.
const MOST_STARTS_AT_ONCE: usize = 4;
/// A process may be starting up, or about to exec.
const MOST_ATTEMPTS: u32 = 3;
const MOST_ANSWER_BYTES: u64 = 8 << 20;
/// Whatever the budget. The first come sooner, so that a short trace has some.
const LONGEST_INTERVAL_NS: u64 = SECOND;
const FIRST_INTERVAL_NS: u64 = 200 * MILLISECOND;
const FIRST_SAMPLES: u64 = 5;
/// A long trace slows down, so that each process adds about this many samples while the time doubles.
const SAMPLES_PER_DOUBLING: u64 = 400;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// A rank whose GPU is busy: enough to see whether it stands still.
    Low,
    High,
}

struct Reader {
    child: Child,
    requests: ChildStdin,
    answers: ChildStdout,
    unread: Vec<u8>,
    is_asked: bool,
}

#[derive(Default)]
struct Source {
    reader: Option<Reader>,
    attempts: u32,
    asked_at_ns: u64,
    sampled_at_ns: Option<u64>,
    samples: u64,
    cost_ns: u64,
}

pub struct Sampler {
    sources: BTreeMap<u32, Source>,
    cpus: f64,
    budget_ns: f64,
    ticked_at_ns: u64,
}

impl Sampler {
    pub fn new(now_ns: u64) -> Self {
        let cpus = std::thread::available_parallelism().map_or(1, usize::from).max(2) as f64;
        Self { sources: BTreeMap::new(), cpus, budget_ns: 0.0, ticked_at_ns: now_ns }
    }

    /// For a process that has ended, or has become another program.
    pub fn forget(&mut self, pid: u32) {
        self.sources.remove(&pid);
    }

    pub fn take_answers(&mut self, trace: &mut Trace) {
        for (&pid, source) in &mut self.sources {
            if let Some(answer) = source.reader.as_mut().and_then(Reader::answer) {
                source.take(answer, pid, trace);
            }
        }
    }

    /// `wanted` has the ranks first.
    pub fn ask(&mut self, wanted: &[(u32, Interest)], elapsed_ns: u64, now_ns: u64) {
        let per_ns = BUDGET_SHARE * self.cpus;
        let earned_ns = (now_ns - std::mem::replace(&mut self.ticked_at_ns, now_ns)) as f64 * per_ns;
        self.budget_ns = (self.budget_ns + earned_ns).min(per_ns * SECOND as f64 / 4.0);
        self.start_readers(wanted, now_ns);
        let mut queue = wanted.to_vec();
        queue.sort_by_key(|(pid, _)| self.sources.get(pid).map(|source| source.asked_at_ns));
        for (pid, interest) in queue {
            let Some(source) = self.sources.get_mut(&pid) else { continue };
            let Some(reader) = source.reader.as_mut().filter(|reader| !reader.is_asked) else { continue };
            let waited_ns = now_ns - source.asked_at_ns;
            let longest_ns = if source.samples < FIRST_SAMPLES { FIRST_INTERVAL_NS } else { LONGEST_INTERVAL_NS };
            let is_due = waited_ns >= longest_ns || (interest == Interest::High && self.budget_ns > 0.0);
            if is_due && waited_ns >= elapsed_ns / SAMPLES_PER_DOUBLING {
                // A reader that has gone shows at the other pipe.
                let _ = reader.requests.write_all(&[0]);
                (reader.is_asked, source.asked_at_ns) = (true, now_ns);
                self.budget_ns -= source.cost_ns as f64;
            }
        }
    }

    fn start_readers(&mut self, wanted: &[(u32, Interest)], now_ns: u64) {
        let running = self.sources.values().filter(|source| source.reader.is_some()).count();
        let mut room = MOST_CHILDREN.saturating_sub(running).min(MOST_STARTS_AT_ONCE);
        for &(pid, _) in wanted {
            let source = self.sources.entry(pid).or_default();
            let may_try = source.attempts < MOST_ATTEMPTS && now_ns - source.asked_at_ns >= SECOND;
            if room > 0 && source.reader.is_none() && may_try {
                (source.reader, source.asked_at_ns) = (Reader::start(pid).ok(), now_ns);
                source.attempts += 1;
                room -= 1;
            }
        }
    }
}

impl Source {
    fn take(&mut self, answer: Answer, pid: u32, trace: &mut Trace) {
        let outcome = match answer {
            Answer::NotPython => Python::Absent,
            Answer::Failed(why) => Python::Unreadable(why),
            Answer::Sample { at_ns, cost_ns, threads } => {
                let weight_ns =
                    self.sampled_at_ns.replace(at_ns).map_or(MILLISECOND, |last| at_ns.saturating_sub(last));
                (self.cost_ns, self.samples) = (cost_ns, self.samples + 1);
                if threads.is_empty() {
                    return;
                }
                for thread in threads {
                    let is_kept = trace.stacks.add(thread.tid, thread.frames, thread.holds_gil, at_ns, weight_ns);
                    trace.losses.stacks += u64::from(!is_kept);
                    // "MainThread" says less than the process's name.
                    let name = thread.name.filter(|_| is_kept && thread.tid != pid);
                    trace.stacks.names.extend(name.map(|name| (thread.tid, name)));
                }
                Python::Read
            }
        };
        if outcome != Python::Read {
            self.reader = None;
        }
        if let Some(process) = trace.processes.get_mut(&pid).filter(|process| process.python != Python::Read) {
            process.python = outcome;
        }
    }
}

impl Reader {
    fn start(pid: u32) -> io::Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("gpu-stalls").args([python::ARGUMENT, &pid.to_string()]).env_clear();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (mut requests, answers) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        fcntl(&answers, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let _ = requests.write_all(&[0]);
        Ok(Self { child, requests, answers, unread: Vec::new(), is_asked: true })
    }

    /// None while it is still at work.
    fn answer(&mut self) -> Option<Answer> {
        if !self.is_asked {
            return None;
        }
        let room = MOST_ANSWER_BYTES.saturating_sub(self.unread.len() as u64);
        let has_ended = (&mut self.answers).take(room).read_to_end(&mut self.unread).is_ok();
        if !has_ended && self.unread.last() != Some(&b'\n') {
            return None;
        }
        self.is_asked = false;
        let answer = serde_json::from_slice(&std::mem::take(&mut self.unread));
        Some(
            answer.unwrap_or_else(|_| Answer::Failed("its reader crashed, or passed a limit on time or memory".into())),
        )
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = self.child.kill();
        // One that is stuck inside the kernel outlives SIGKILL, and is left behind.
        for _ in 0..100 {
            if !matches!(self.child.try_wait(), Ok(None)) {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
