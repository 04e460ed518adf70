//! `--watch`: the loop around the frames.

mod frame;
mod terminal;

use super::dump::{json, prometheus};
use super::text::destination::Destination;
use super::view::View;
use super::workloads::NodeFiles;
use crate::cli::{Format, ShowOptions};
use crate::support::clock::{self, MILLISECOND};
use crate::support::{problem::Problem, sys};
use crate::tools::text::json::line;
use frame::History;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{self, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use terminal::Screen;

/// Columns and rows.
const PIPE_SIZE: (usize, usize) = (120, usize::MAX);
const UNKNOWN_SIZE: (usize, usize) = (80, 24);

enum Event {
    Redraw,
    Suspend,
    Quit,
}

pub fn watch(options: &ShowOptions, refresh_ns: u64) -> Result<(), Problem> {
    use Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
    let handled: SigSet = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH].into_iter().collect();
    let signals = handled.thread_block().and_then(|()| SignalFd::with_flags(&handled, SfdFlags::SFD_NONBLOCK));
    let signals = signals.map_err(|error| Problem::unexpected("wait for signals", error))?;
    let destination = Destination::of(options);
    let is_screen = options.format == Format::Table
        && options.output.is_none()
        && io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let mut screen = is_screen.then(Screen::enter);
    let (mut history, mut due_ns) = (History::default(), 0);
    loop {
        // The pins are opened for each frame, which is how a restarted daemon is followed.
        let view = View::read(&options.pin_dir);
        let node = || NodeFiles::read(options.host_path.as_deref());
        if clock::boot_ns() >= due_ns {
            history.record(view.as_ref().ok());
            due_ns = clock::boot_ns().saturating_add(refresh_ns);
        }
        let text = match (options.format, &screen) {
            (Format::Json, _) => line(&view.as_ref().map_or_else(json::no_data, json::document))?,
            (Format::Prometheus, _) => prometheus::render(view.as_ref().ok(), &node()),
            (_, Some(screen)) => {
                let size = sys::terminal_size(io::stdout().as_fd()).unwrap_or(UNKNOWN_SIZE);
                screen.paint(&frame::frame(&view, &node(), &history, size))
            }
            (_, None) => {
                let lines = frame::frame(&view, &node(), &history, PIPE_SIZE);
                lines.into_iter().map(|line| line.1 + "\n").collect::<String>() + "\n"
            }
        };
        if !destination.write(&text)? {
            return Ok(());
        }
        match wait(&signals, screen.as_ref().is_some_and(Screen::has_keyboard), due_ns) {
            Event::Redraw => {}
            Event::Quit => return destination.withdraw(),
            Event::Suspend => {
                drop(screen);
                let _ = signal::raise(Signal::SIGSTOP);
                screen = is_screen.then(Screen::enter);
            }
        }
    }
}

fn wait(signals: &SignalFd, has_keyboard: bool, until_ns: u64) -> Event {
    let stdin = io::stdin();
    let mut sources = [signals.as_fd(), stdin.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
    let timeout = PollTimeout::try_from(until_ns.saturating_sub(clock::boot_ns()).div_ceil(MILLISECOND));
    // An interrupted wait only redraws early.
    let _ = poll(&mut sources[..1 + usize::from(has_keyboard)], timeout.unwrap_or(PollTimeout::MAX));
    let mut keys = [0; 32];
    match signals.read_signal().ok().flatten().map(|signal| signal.ssi_signo as i32) {
        Some(libc::SIGWINCH) => Event::Redraw,
        Some(libc::SIGTSTP) => Event::Suspend,
        Some(_) => Event::Quit,
        None if sources[1].any() != Some(true) => Event::Redraw,
        None => match nix::unistd::read(&stdin, &mut keys) {
            Ok(1..) if !keys.contains(&b'q') => Event::Redraw,
            _ => Event::Quit,
        },
    }
}
