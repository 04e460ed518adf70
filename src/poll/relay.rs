//! Which thread is the poll thread.
//!
//! No driver call has a timeout. So the poll thread parks the service before each job, and if it stays away too
//! long, a stand-in picks the service up and carries on. The late thread then reports back like any worker.

use super::job::Job;
use super::poller::{Command, Poller};
use super::schedule::Step;
use super::workers::{WorkerId, Workers};
use crate::support::{clock, lock, problem::Problem, sys};
use crossbeam_channel::{Receiver, Select, Sender, bounded, unbounded};
use nix::sched::{sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid as Thread, gettid};
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// All that the poll thread works with. It is handed on whole when another thread takes over.
pub trait Service: Send {
    fn poller(&mut self) -> &mut Poller;

    /// Comes after each job that the poller has taken in.
    fn after_job(&mut self) -> Result<(), Problem>;

    /// The poller has a new snapshot.
    fn publish(&mut self) -> Result<(), Problem>;

    /// Does whatever else is due by `until_ns`. Returns when to come back at the latest, or None to end.
    fn between_ticks(&mut self, until_ns: u64) -> Option<u64>;

    fn stop(&mut self, has_failed: bool);
}

pub enum Message {
    Stop,
    Command(Command),
    /// `from_main` says that the main thread is free again, and waits for the service.
    Back {
        job: Job,
        from_main: bool,
    },
}

type Channel<T> = (Sender<T>, Receiver<T>);

pub struct Relay {
    /// With the thread that parked it.
    parked: Mutex<Option<(Thread, Box<dyn Service>)>>,
    poll_thread: AtomicI32,
    /// The poll thread is late if it has not moved this on by then.
    due_ns: AtomicU64,
    patience_ns: u64,
    main_thread: Thread,
    /// One that is bound to no CPU, and so shows which are allowed.
    free_thread: AtomicI32,
    inbox: Channel<Message>,
    workers: Mutex<Workers<Job>>,
    for_main: Channel<Box<dyn Service>>,
}

/// Why a thread stops being the poll thread.
enum StopReason {
    Ended(Box<dyn Service>, Result<(), Problem>),
    Replaced,
}

impl Relay {
    pub fn new(patience_ns: u64) -> Arc<Self> {
        Arc::new(Self {
            parked: Mutex::new(None),
            poll_thread: AtomicI32::new(0),
            due_ns: AtomicU64::new(u64::MAX),
            patience_ns,
            main_thread: gettid(),
            free_thread: AtomicI32::new(0),
            inbox: unbounded(),
            workers: Mutex::new(Workers::new()),
            for_main: bounded(1),
        })
    }

    pub fn send(&self, message: Message) {
        // The relay holds the receiver too.
        let _ = self.inbox.0.send(message);
    }

    pub fn poll_thread(&self) -> Thread {
        Thread::from_raw(self.poll_thread.load(Relaxed))
    }

    pub fn due_ns(&self) -> u64 {
        self.due_ns.load(Relaxed)
    }

    pub fn note_free_thread(&self) {
        self.free_thread.store(gettid().as_raw(), Relaxed);
    }

    /// For the main thread. Returns once the service has ended, unless a stand-in ends the process.
    pub fn run(self: &Arc<Self>, mut service: Box<dyn Service>) -> Result<(), Problem> {
        loop {
            match self.poll(service) {
                StopReason::Ended(service, outcome) => return self.conclude(service, outcome),
                StopReason::Replaced => {
                    service = self.for_main.1.recv().map_err(|error| Problem::unexpected("resume polling", error))?;
                }
            }
        }
    }

    /// Returns false if the poll thread is not in a job.
    pub fn start_stand_in(self: &Arc<Self>) -> bool {
        if lock(&self.parked).is_none() {
            return false;
        }
        let relay = self.clone();
        // The new thread fetches the service itself, so that nothing is lost if it cannot be started.
        let started = thread::Builder::new().name("poll".into()).spawn(move || {
            let overdue = lock(&relay.parked).take_if(|_| relay.due_ns() <= clock::boot_ns());
            let Some((late_thread, service)) = overdue else { return };
            relay.unbind(late_thread);
            if let StopReason::Ended(service, outcome) = relay.poll(service) {
                exit(relay.conclude(service, outcome));
            }
        });
        started.is_ok()
    }

    fn poll(self: &Arc<Self>, mut service: Box<dyn Service>) -> StopReason {
        let this_thread = gettid();
        self.poll_thread.store(this_thread.as_raw(), Relaxed);
        // Not `recv_timeout`: it yields the CPU four times after the deadline, which on a busy one makes ticks late.
        let mut sleeper = Select::new();
        sleeper.recv(&self.inbox.1);
        self.arm_deadline(clock::boot_ns());
        let mut woken_by = None;
        loop {
            let now_ns = clock::boot_ns();
            self.due_ns.store(now_ns + self.patience_ns, Relaxed);
            // Messages come before any work, so that of several commands only the last is acted on.
            let goes_on = match woken_by.take().or_else(|| self.inbox.1.try_recv().ok()) {
                Some(Message::Stop) => Ok(false),
                Some(Message::Command(command)) => {
                    service.poller().handle_command(command);
                    // "Released" must be withdrawn before the driver is opened. It is announced only once it is true.
                    Ok(matches!(command, Command::Release) || service.between_ticks(now_ns).is_some())
                }
                Some(Message::Back { job, from_main }) => match finish(&mut *service, job, None) {
                    Ok(()) if from_main => {
                        let _ = self.for_main.0.send(service);
                        return StopReason::Replaced;
                    }
                    outcome => outcome.map(|()| true),
                },
                None => match service.poller().next(now_ns) {
                    Ok(Step::Run(mut job)) => {
                        *lock(&self.parked) = Some((this_thread, service));
                        job.run();
                        let Some((_, unclaimed)) = lock(&self.parked).take_if(|(owner, _)| *owner == this_thread)
                        else {
                            self.send(Message::Back { job, from_main: this_thread == self.main_thread });
                            return StopReason::Replaced;
                        };
                        service = unclaimed;
                        finish(&mut *service, job, Some(now_ns)).map(|()| true)
                    }
                    Ok(Step::RunOnWorker(id, job)) => {
                        self.send_to_worker(id, job);
                        Ok(true)
                    }
                    Ok(Step::Publish) => {
                        lock(&self.workers).keep_only(|id| service.poller().needs_worker(id));
                        service.publish().map(|()| service.between_ticks(now_ns).is_some())
                    }
                    Ok(Step::Wait(until_ns)) => {
                        let wake_ns = service.between_ticks(until_ns);
                        woken_by = wake_ns.and_then(|wake_ns| self.sleep(&mut sleeper, wake_ns));
                        Ok(wake_ns.is_some())
                    }
                    Err(problem) => Err(problem),
                },
            };
            if goes_on != Ok(true) {
                return StopReason::Ended(service, goes_on.map(drop));
            }
        }
    }

    fn sleep(&self, sleeper: &mut Select<'_>, until_ns: u64) -> Option<Message> {
        self.arm_deadline(until_ns);
        let woken = sleeper.select_timeout(Duration::from_nanos(until_ns.saturating_sub(clock::boot_ns()))).ok()?;
        self.arm_deadline(clock::boot_ns());
        woken.recv(&self.inbox.1).ok()
    }

    /// The poll thread is late if it has not moved on soon after this time. An alarm then wakes the overseer. On a
    /// healthy node the alarm is always put off again before it rings.
    fn arm_deadline(&self, time_ns: u64) {
        let due_ns = time_ns.saturating_add(self.patience_ns);
        self.due_ns.store(due_ns, Relaxed);
        sys::set_alarm(due_ns.saturating_sub(clock::boot_ns()));
    }

    fn send_to_worker(self: &Arc<Self>, id: WorkerId, job: Job) {
        let (starting, working) = (self.clone(), self.clone());
        let start = move || starting.unbind(gettid());
        let sent = lock(&self.workers).send(id, job, start, move |job| working.run_and_report(job));
        // At the limit on threads, late data is better than none. The stamp stays honest either way.
        if let Err(job) = sent {
            self.run_and_report(job);
        }
    }

    fn run_and_report(&self, mut job: Job) {
        job.run();
        self.send(Message::Back { job, from_main: false });
    }

    /// A driver may spin while it waits, which it should not do on the poll thread's CPU.
    fn unbind(&self, thread: Thread) {
        let allowed = sched_getaffinity(Thread::from_raw(self.free_thread.load(Relaxed)));
        let _ = allowed.and_then(|allowed| sched_setaffinity(thread, &allowed));
    }

    /// The drivers shut down last, because that can hang. The signal thread then ends the process.
    fn conclude(&self, mut service: Box<dyn Service>, outcome: Result<(), Problem>) -> Result<(), Problem> {
        self.due_ns.store(u64::MAX, Relaxed);
        service.stop(outcome.is_err());
        while service.poller().has_job_out() {
            if outcome.is_err() {
                exit(outcome);
            }
            if let Ok(Message::Back { job, .. }) = self.inbox.1.recv() {
                let _ = service.poller().finish(job, 0, clock::boot_ns());
            }
        }
        outcome
    }
}

/// `started_ns` is None unless the poll thread ran the job itself.
fn finish(service: &mut dyn Service, job: Job, started_ns: Option<u64>) -> Result<(), Problem> {
    let now_ns = clock::boot_ns();
    service.poller().finish(job, now_ns - started_ns.unwrap_or(now_ns), now_ns)?;
    service.after_job()
}

fn exit(outcome: Result<(), Problem>) -> ! {
    sys::exit_at_once(i32::from(outcome.inspect_err(|problem| log::error!("{problem}")).is_err()))
}
