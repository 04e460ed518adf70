//! The thread that waits for signals, and ends the process if the poll thread cannot.

use super::outlet::SharedPins;
use super::systemd::Notifier;
use crate::support::{problem::Problem, sys};
use crossbeam_channel::{Receiver, Sender};
use nix::sys::signal::{SigSet, Signal};
use sd_notify::NotifyState;
use std::thread;
use std::time::Duration;

/// How long the poll thread gets to stop by itself.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Request {
    Stop,
    Release,
    Resume,
    Reload,
}

const REQUESTS: [(Signal, Request); 5] = [
    (Signal::SIGINT, Request::Stop),
    (Signal::SIGTERM, Request::Stop),
    (Signal::SIGUSR1, Request::Release),
    (Signal::SIGUSR2, Request::Resume),
    (Signal::SIGHUP, Request::Reload),
];

fn handled() -> SigSet {
    REQUESTS.iter().map(|(signal, _)| *signal).collect()
}

/// Must come before any thread starts, NVML's own included, so that all inherit the mask.
pub fn block() -> Result<(), Problem> {
    handled().thread_block().map_err(|error| Problem::unexpected("block signals", error))
}

pub fn listen(pins: SharedPins, keep_pins: bool, notifier: Notifier) -> Result<Receiver<Request>, Problem> {
    let (sender, receiver) = crossbeam_channel::unbounded();
    let started = thread::Builder::new().name("signals".into()).spawn(move || {
        forward_until_stop(&sender);
        notifier.send(&[NotifyState::Stopping], None);
        let _ = sender.send(Request::Stop);
        thread::sleep(GRACE);
        pins.lock().close(keep_pins);
        log::warn!("the poll thread is stuck, probably in the NVIDIA driver; exiting without it");
        sys::exit_at_once(0);
    });
    started.map(|_| receiver).map_err(|error| Problem::unexpected("start a thread", error))
}

fn forward_until_stop(sender: &Sender<Request>) {
    while let Ok(received) = handled().wait() {
        match REQUESTS.iter().find(|(signal, _)| *signal == received) {
            Some((_, Request::Stop)) => return,
            // Fails only once the poll thread has finished.
            Some((_, request)) => drop(sender.send(*request)),
            None => {}
        }
    }
}
