//! The thread that waits for signals, and ends the process if the poll thread cannot.

use crate::poll::{Command, Message, Overseer, Relay};
use crate::support::{problem::Problem, sys};
use nix::sys::signal::SigSet;
use nix::sys::signal::Signal::{SIGALRM, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

/// How long the poll thread gets to stop by itself.
const GRACE: Duration = Duration::from_secs(2);

fn handled() -> SigSet {
    [SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGHUP, SIGALRM].into_iter().collect()
}

/// Must come before any other thread starts, a driver's included, so that all inherit the mask.
pub fn listen(
    relay: &Arc<Relay>,
    when_stopping: impl FnOnce() + Send + 'static,
    when_stuck: impl FnOnce() + Send + 'static,
) -> Result<(), Problem> {
    handled().thread_block().map_err(|error| Problem::unexpected("block signals", error))?;
    let relay = relay.clone();
    let started = thread::Builder::new().name("signals".into()).spawn(move || {
        forward_until_stop(&relay);
        when_stopping();
        relay.send(Message::Stop);
        thread::sleep(GRACE);
        when_stuck();
        log::warn!("a thread is stuck, probably in a GPU's driver; exiting without it");
        sys::exit_at_once(0);
    });
    started.map(drop).map_err(|error| Problem::unexpected("start a thread", error))
}

fn forward_until_stop(relay: &Arc<Relay>) {
    let mut overseer = Overseer::new(relay.clone());
    loop {
        match handled().wait() {
            Ok(SIGALRM) => overseer.on_alarm(),
            Ok(SIGUSR1) => relay.send(Message::Command(Command::Release)),
            Ok(SIGUSR2) => relay.send(Message::Command(Command::Resume)),
            Ok(SIGHUP) => relay.send(Message::Command(Command::Reload)),
            Ok(_) | Err(_) => return,
        }
    }
}
