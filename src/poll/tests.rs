//! The schedule and a GPU's states, on a driver and a clock of the tests' own. No thread is started.

use super::budget::Budget;
use super::gpu::{Gpu, ReaderState};
use super::job::{Job, Work};
use super::request::{Request, Task};
use super::schedule::{Schedule, Step};
use super::supervisor::Supervisor;
use super::ticker::Tick;
use super::timing::Timing;
use crate::backend::failure::{Failure, Next};
use crate::backend::interface::*;
use crate::backend::reading::Reading;
use crate::model::{GpuState, Origin, Pace};
use crate::support::clock::{MILLISECOND as MS, SECOND};
use crate::support::text::Text;

const INTERVAL_NS: u64 = 100 * MS;
const LOST: Failure = Failure { next: Next::DeviceLost, ..Failure::NOTHING_ANSWERS };

/// A driver with that many GPUs, or the GPU at that index. Everything succeeds.
#[derive(Clone, Copy)]
struct Fake(usize);

impl Backend for Fake {
    fn origin(&self) -> Origin {
        Origin::Mock
    }

    fn locate(&self) -> Result<String, Unavailable> {
        Ok(String::new())
    }

    fn open(&mut self) -> Result<Opened, Unavailable> {
        let (versions, greeting, driver_version) = Default::default();
        Ok(Opened { session: Box::new(*self), gpu_count: self.0 as u32, driver_version, versions, greeting })
    }
}

impl Session for Fake {
    fn reader(&self, index: usize) -> Box<dyn GpuReader> {
        Box::new(Self(index))
    }

    fn gpu_count(&mut self) -> Result<u32, Failure> {
        Ok(self.0 as u32)
    }

    fn next_xid(&mut self) -> Result<Option<DriverXid>, Failure> {
        Ok(None)
    }
}

impl GpuReader for Fake {
    fn open(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    fn read(&mut self, _: Reading, _: &Context, answer: &mut Answer) -> Result<(), Failure> {
        answer.identity.uuid = Text::new(&[b'a' + self.0 as u8]);
        Ok(())
    }
}

fn tick(number: u64) -> Tick {
    let budget = Budget::new(INTERVAL_NS, 1, Vec::new());
    Tick { number, interval_ns: INTERVAL_NS, started_ns: number * INTERVAL_NS, budget, ..Tick::default() }
}

/// Runs it, and puts the tests' times in place of the real ones.
fn run_at(request: &mut Request, started_ns: u64, call_ns: u64) {
    request.run();
    for (earlier_calls, attempt) in (0..).zip(&mut request.attempts) {
        attempt.started_ns = started_ns + earlier_calls * call_ns;
        attempt.took_ns = call_ns;
    }
    request.took_ns = request.attempts.len() as u64 * call_ns;
}

fn send_opening_or_round(gpu: &mut Gpu, tick: &Tick) -> Box<Request> {
    let task = gpu.due_opening_or_round(tick.started_ns).unwrap();
    let mut request = gpu.send(task, tick, tick.started_ns).unwrap();
    run_at(&mut request, tick.started_ns, 0);
    request
}

fn served_gpu() -> Gpu {
    let (mut gpu, tick) = (Gpu::new(), tick(1));
    gpu.attach(Request::new(Box::new(Fake(0)), 0));
    for _opening_then_round in 0..2 {
        let request = send_opening_or_round(&mut gpu, &tick);
        assert!(gpu.take_back(request, &tick, 0, tick.started_ns).is_none());
    }
    assert_eq!(gpu.publish(&mut GpuState::default(), &tick, tick.started_ns), Some(tick.started_ns));
    gpu
}

#[test]
fn a_gpu_that_fails_is_closed_and_opened_again_after_a_pause() {
    let (mut gpu, tick) = (served_gpu(), tick(2));
    let mut failed_at_ns = 0;
    for tick in (2..20).map(self::tick) {
        gpu.begin_tick(&tick);
        let mut request = send_opening_or_round(&mut gpu, &tick);
        assert!(matches!(gpu.state(), ReaderState::Reading(_)));
        request.attempts.truncate(1);
        request.attempts[0].result = Err(LOST);
        gpu.take_back(request, &tick, 0, tick.started_ns);
        if matches!(gpu.state(), ReaderState::Closed(_)) {
            failed_at_ns = tick.started_ns;
            break;
        }
    }
    assert_eq!((failed_at_ns, gpu.failure()), (tick.started_ns + SECOND, Some(LOST)));
    gpu.begin_tick(&tick);
    assert!(gpu.due_opening_or_round(failed_at_ns + 100 * MS).is_none() && !gpu.is_readable());
    assert!(matches!(gpu.due_opening_or_round(failed_at_ns + SECOND), Some(Task::Open)));
}

#[test]
fn a_gpu_has_one_job_out_however_often_it_gets_a_new_reader() {
    let (mut gpu, tick) = (served_gpu(), tick(2));
    gpu.begin_tick(&tick);
    let stuck = send_opening_or_round(&mut gpu, &tick);
    for _reload in 0..3 {
        gpu.detach();
        gpu.attach(Request::new(Box::new(Fake(0)), 0));
        gpu.begin_tick(&tick);
        assert!(matches!(gpu.state(), ReaderState::Abandoned { .. }) && gpu.due_opening_or_round(u64::MAX).is_none());
    }
    assert!(gpu.take_back(stuck, &tick, 0, 9 * SECOND).is_some(), "the old reader is handed back to be closed");
    assert!(matches!(gpu.due_opening_or_round(9 * SECOND), Some(Task::Open)));
}

#[test]
fn a_gpu_that_does_not_answer_is_held_then_slow_then_hung() {
    let mut gpu = served_gpu();
    gpu.begin_tick(&tick(2));
    let _stuck = send_opening_or_round(&mut gpu, &tick(2));
    let mut changes = Vec::new();
    for tick in (2..70).map(tick) {
        let mut state = GpuState::default();
        assert_eq!(gpu.publish(&mut state, &tick, tick.started_ns), None);
        changes.push((state.pace, gpu.is_readable(), tick.number));
    }
    changes.dedup_by_key(|(pace, is_readable, _)| (*pace, *is_readable));
    assert_eq!(changes, [(Pace::Held, true, 2), (Pace::Slow, false, 11), (Pace::Hung, false, 52)]);
}

#[test]
fn a_worker_is_kept_until_eight_rounds_in_a_row_were_quick() {
    let mut timing = Timing::default();
    let mut after_round = |took_ns| {
        timing.note_round(took_ns, MS, 25 * MS);
        timing.needs_worker()
    };
    assert_eq!([0, 9 * MS, 0, 0].map(&mut after_round), [false; 4], "one slow round may be chance");
    assert_eq!([9 * MS, 9 * MS].map(&mut after_round), [false, true]);
    assert_eq!((0..20).take_while(|_| after_round(0)).count(), 8);
}

#[test]
fn the_shares_of_all_gpus_fit_in_a_tenth_of_the_tick() {
    for gpus in 1..=16 {
        let budget = Budget::new(INTERVAL_NS, gpus, vec![MS; gpus]);
        assert!((9 * MS..=10 * MS).contains(&(budget.share_ns * gpus as u64)));
    }
    let one_is_slow = Budget::new(INTERVAL_NS, 4, vec![MS, MS, MS, 150 * MS]);
    let all_are_slow = Budget::new(INTERVAL_NS, 4, vec![150 * MS; 4]);
    assert!(one_is_slow.longest_wait_ns < 150 * MS && all_are_slow.longest_wait_ns > 150 * MS);
}

#[derive(Debug, PartialEq)]
enum Seen {
    Round { gpu: usize, on_worker: bool },
    Secondary,
    Publish,
}

/// What the tenth tick does, if each GPU's calls take that long. A worker's job costs the poll thread no time.
fn tenth_tick(calls_ns: &[u64]) -> Vec<Seen> {
    let mut supervisors = [Supervisor::new(Box::new(Fake(calls_ns.len())))];
    let mut opening = Job { owner: 0, work: supervisors[0].next_lifecycle_work(true, &tick(0), 0).unwrap() };
    opening.run();
    supervisors[0].finish(opening.work, true, &tick(0), 0, 0);
    let (mut schedule, mut seen) = (Schedule::default(), Vec::new());
    for mut tick in (1..=10).map(tick) {
        seen.clear();
        schedule.begin_tick(&mut supervisors, &mut tick);
        let mut now_ns = tick.started_ns;
        while let Some(step) = schedule.next(&mut supervisors, &tick, tick.started_ns + INTERVAL_NS, now_ns) {
            let (mut job, on_worker) = match step {
                Step::Run(job) => (job, false),
                Step::RunOnWorker(_, job) => (job, true),
                Step::Publish => {
                    seen.push(Seen::Publish);
                    continue;
                }
                Step::Wait(_) => panic!("no job is out"),
            };
            if let Work::Read(_, request) = &mut job.work {
                run_at(request, now_ns, calls_ns[request.index]);
                now_ns += if on_worker { 0 } else { request.took_ns };
                let is_round = matches!(request.task, Task::Round { .. });
                seen.push(if is_round { Seen::Round { gpu: request.index, on_worker } } else { Seen::Secondary });
            }
            supervisors[0].finish(job.work, true, &tick, 0, now_ns);
        }
    }
    seen
}

#[test]
fn rounds_come_first_and_those_of_workers_before_the_others() {
    let seen = tenth_tick(&[0, 9 * MS, 0]);
    let round = |gpu, on_worker| Seen::Round { gpu, on_worker };
    assert_eq!(seen[..3], [round(1, true), round(0, false), round(2, false)]);
    assert_eq!(seen.iter().filter(|&step| *step != Seen::Secondary).count(), 4, "three rounds and one snapshot");
}

#[test]
fn other_readings_wait_until_after_the_snapshot_unless_they_are_cheap() {
    let secondary_after_the_snapshot =
        |call_ns| tenth_tick(&[call_ns]).iter().skip_while(|&step| *step != Seen::Publish).count() - 1;
    assert_eq!(secondary_after_the_snapshot(0), 0);
    assert!(secondary_after_the_snapshot(4 * MS) >= 3);
}
