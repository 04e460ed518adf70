//! Which thread is the poll thread.
//!
//! No driver call has a timeout. So the poll thread parks the service before each errand, and if it stays away too
//! long, a stand-in picks the service up and carries on. The late thread then reports back like any other helper.

use super::Service;
use crate::poll::{Errand, Request, Step};
use crate::support::{clock, lock, problem::Problem, sys};
use crossbeam_channel::{Receiver, Select, Sender, bounded, unbounded};
use nix::sched::{sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid as Thread, gettid};
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

pub enum Message {
    Stop,
    Request(Request),
    /// `from_main` says that the main thread is free again, and waits for the service.
    Back {
        errand: Errand,
        from_main: bool,
    },
}

type Channel<T> = (Sender<T>, Receiver<T>);

pub struct Relay {
    /// With the thread that parked it.
    parked: Mutex<Option<(Thread, Box<Service>)>>,
    poll_thread: AtomicI32,
    /// The poll thread is late if it has not moved this on by then.
    due_ns: AtomicU64,
    patience_ns: u64,
    main_thread: Thread,
    /// One that is bound to no CPU, and so shows which are allowed.
    free_thread: AtomicI32,
    inbox: Channel<Message>,
    for_helpers: Mutex<Vec<Errand>>,
    for_main: Channel<Box<Service>>,
}

/// Why a thread stops being the poll thread.
enum Leaving {
    Ended(Box<Service>, Result<(), Problem>),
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
            for_helpers: Mutex::default(),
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
    pub fn run(self: &Arc<Self>, mut service: Box<Service>) -> Result<(), Problem> {
        loop {
            match self.poll(service) {
                Leaving::Ended(service, outcome) => return self.conclude(service, outcome),
                Leaving::Replaced => {
                    service = self.for_main.1.recv().map_err(|error| Problem::unexpected("resume polling", error))?;
                }
            }
        }
    }

    /// Returns false if the poll thread is not in an errand.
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
            if let Leaving::Ended(service, outcome) = relay.poll(service) {
                exit(relay.conclude(service, outcome));
            }
        });
        started.is_ok()
    }

    fn poll(self: &Arc<Self>, mut service: Box<Service>) -> Leaving {
        let this_thread = gettid();
        self.poll_thread.store(this_thread.as_raw(), Relaxed);
        // Not `recv_timeout`: it yields the CPU four times after the deadline, which on a busy one makes ticks late.
        let mut sleeper = Select::new();
        sleeper.recv(&self.inbox.1);
        self.promise_to_move_by(clock::boot_ns());
        let mut woken_by = None;
        loop {
            let now_ns = clock::boot_ns();
            self.due_ns.store(now_ns + self.patience_ns, Relaxed);
            // Messages come before any work, so that of several requests only the last is acted on.
            let outcome = match woken_by.take().or_else(|| self.inbox.1.try_recv().ok()) {
                Some(Message::Stop) => Ok(false),
                Some(Message::Request(request)) => {
                    service.poller.request(request);
                    // "Released" must be withdrawn before the driver is opened. It is announced only once it is true.
                    Ok(matches!(request, Request::Release) || service.attend(now_ns).is_some())
                }
                Some(Message::Back { errand, from_main }) => match service.finish(errand, 0, clock::boot_ns()) {
                    Ok(()) if from_main => {
                        let _ = self.for_main.0.send(service);
                        return Leaving::Replaced;
                    }
                    outcome => outcome.map(|()| true),
                },
                None => match service.poller.next(now_ns) {
                    Ok(Step::Run(mut errand)) => {
                        *lock(&self.parked) = Some((this_thread, service));
                        errand.run();
                        let Some((_, unclaimed)) = lock(&self.parked).take_if(|(owner, _)| *owner == this_thread)
                        else {
                            self.send(Message::Back { errand, from_main: this_thread == self.main_thread });
                            return Leaving::Replaced;
                        };
                        service = unclaimed;
                        let back_ns = clock::boot_ns();
                        service.finish(errand, back_ns - now_ns, back_ns).map(|()| true)
                    }
                    Ok(Step::RunAside(errand)) => {
                        self.start_helper(errand);
                        Ok(true)
                    }
                    Ok(Step::Publish) => service.publish().map(|()| service.attend(now_ns).is_some()),
                    Ok(Step::Rest(until_ns)) => {
                        let wake_ns = service.attend(until_ns);
                        woken_by = wake_ns.and_then(|wake_ns| self.sleep(&mut sleeper, wake_ns));
                        Ok(wake_ns.is_some())
                    }
                    Err(problem) => Err(problem),
                },
            };
            if outcome != Ok(true) {
                return Leaving::Ended(service, outcome.map(drop));
            }
        }
    }

    fn sleep(&self, sleeper: &mut Select<'_>, until_ns: u64) -> Option<Message> {
        self.promise_to_move_by(until_ns);
        let woken = sleeper.select_timeout(Duration::from_nanos(until_ns.saturating_sub(clock::boot_ns()))).ok()?;
        self.promise_to_move_by(clock::boot_ns());
        woken.recv(&self.inbox.1).ok()
    }

    /// The alarm wakes the overseer. On a healthy node it is always put off again before it rings.
    fn promise_to_move_by(&self, time_ns: u64) {
        let due_ns = time_ns.saturating_add(self.patience_ns);
        self.due_ns.store(due_ns, Relaxed);
        sys::set_alarm(due_ns.saturating_sub(clock::boot_ns()));
    }

    fn start_helper(self: &Arc<Self>, errand: Errand) {
        lock(&self.for_helpers).push(errand);
        let relay = self.clone();
        let started = thread::Builder::new().name("slow-gpu".into()).spawn(move || {
            relay.unbind(gettid());
            relay.run_one_for_helpers();
        });
        if started.is_err() {
            // At the limit on threads, late data is better than none. The stamp stays honest either way.
            self.run_one_for_helpers();
        }
    }

    fn run_one_for_helpers(&self) {
        let waiting = lock(&self.for_helpers).pop();
        if let Some(mut errand) = waiting {
            errand.run();
            self.send(Message::Back { errand, from_main: false });
        }
    }

    /// A driver may spin while it waits, which it should not do on the poll thread's CPU.
    fn unbind(&self, thread: Thread) {
        let allowed = sched_getaffinity(Thread::from_raw(self.free_thread.load(Relaxed)));
        let _ = allowed.and_then(|allowed| sched_setaffinity(thread, &allowed));
    }

    /// The drivers shut down last, because that can hang. The signal thread then ends the process.
    fn conclude(&self, mut service: Box<Service>, outcome: Result<(), Problem>) -> Result<(), Problem> {
        self.due_ns.store(u64::MAX, Relaxed);
        service.stop(outcome.is_err());
        while service.poller.has_errand_out() {
            if outcome.is_err() {
                exit(outcome);
            }
            if let Ok(Message::Back { errand, .. }) = self.inbox.1.recv() {
                let _ = service.poller.finish(errand, 0, clock::boot_ns());
            }
        }
        outcome
    }
}

fn exit(outcome: Result<(), Problem>) -> ! {
    sys::exit_at_once(i32::from(outcome.inspect_err(|problem| log::error!("{problem}")).is_err()))
}
