//! The signals and keys that `--watch` waits for between frames.

use super::keys::{self, Key};
use crate::support::clock;
use crossbeam_channel::{Receiver, Sender, unbounded};
use nix::sys::signal::SigSet;
use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use std::time::Duration;
use std::{io, thread};

pub enum Input {
    Key(Key),
    Resize,
    Suspend,
}

pub struct Inputs(Sender<Input>, Receiver<Input>);

impl Inputs {
    pub fn start() -> io::Result<Self> {
        let signals: SigSet = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH].into_iter().collect();
        signals.thread_block()?;
        let (sender, receiver) = unbounded();
        let inputs = Self(sender, receiver);
        inputs.add_source(move || match signals.wait() {
            Ok(SIGWINCH) => Some(Input::Resize),
            Ok(SIGTSTP) => Some(Input::Suspend),
            _ => Some(Input::Key(Key::Quit)),
        })?;
        Ok(inputs)
    }

    pub fn add_keyboard(&self) -> io::Result<()> {
        self.add_source(|| match crossterm::event::read() {
            Ok(event) => event.as_key_event().and_then(keys::meaning).map(Input::Key),
            Err(_) => Some(Input::Key(Key::Quit)),
        })
    }

    fn add_source(&self, next: impl Fn() -> Option<Input> + Send + 'static) -> io::Result<()> {
        let sender = self.0.clone();
        let forward = move || while next().is_none_or(|input| sender.send(input).is_ok()) {};
        thread::Builder::new().spawn(forward).map(drop)
    }

    /// Returns as soon as there are any.
    pub fn wait(&self, until_ns: u64) -> Vec<Input> {
        let first = self.1.recv_timeout(Duration::from_nanos(until_ns.saturating_sub(clock::boot_ns())));
        first.into_iter().chain(self.1.try_iter()).collect()
    }
}
