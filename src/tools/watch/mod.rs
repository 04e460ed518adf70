//! `--watch`: the loop around the frames.

mod cells;
mod events;
mod gpus;
mod history;
mod keys;
mod line;
mod plain;
mod processes;
mod screen;
mod terminal;

use super::dump::{json, prometheus};
use super::text::destination::Destination;
use super::view::View;
use super::workloads::NodeFiles;
use crate::cli::{Format, ShowOptions};
use crate::support::clock::{self, MILLISECOND};
use crate::support::{problem::Problem, sys};
use history::History;
use keys::Key;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{self, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use screen::{Screen, Sources};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use terminal::Terminal;

/// Columns and rows.
const UNKNOWN_SIZE: (usize, usize) = (80, 24);

enum Event {
    Redraw,
    Keys(Vec<Key>),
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
    let mut terminal = is_screen.then(Terminal::enter);
    let mut screen = Screen::default();
    let (mut history, mut due_ns) = (History::default(), 0);
    loop {
        // The pins are opened for each frame, which is how a restarted daemon is followed.
        let view = View::read(&options.pin_dir);
        let node = || NodeFiles::read(options.host_path.as_deref());
        if clock::boot_ns() >= due_ns {
            history.record(view.as_ref().ok());
            due_ns = clock::boot_ns().saturating_add(refresh_ns);
        }
        let text = match (options.format, &terminal) {
            (Format::Json, _) => super::text::json::line(&view.as_ref().map_or_else(json::no_data, json::document))?,
            (Format::Prometheus, _) => prometheus::render(view.as_ref().ok(), &node()),
            (_, Some(terminal)) => {
                let size = sys::terminal_size(io::stdout().as_fd()).unwrap_or(UNKNOWN_SIZE);
                let sources = Sources { pin_dir: &options.pin_dir, view: &view, node: &node(), history: &history };
                terminal.paint(&screen.draw(&sources, size))
            }
            (_, None) => plain::frame(&view, &node(), &history),
        };
        if !destination.write(&text)? {
            return Ok(());
        }
        match wait(&signals, terminal.as_ref().is_some_and(Terminal::has_keyboard), due_ns) {
            Event::Redraw => {}
            Event::Keys(keys) => keys.into_iter().for_each(|key| screen.press(key)),
            Event::Quit => return destination.withdraw(),
            Event::Suspend => {
                drop(terminal);
                let _ = signal::raise(Signal::SIGSTOP);
                terminal = is_screen.then(Terminal::enter);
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
    let mut input = [0; 256];
    match signals.read_signal().ok().flatten().map(|signal| signal.ssi_signo as i32) {
        Some(libc::SIGWINCH) => Event::Redraw,
        Some(libc::SIGTSTP) => Event::Suspend,
        Some(_) => Event::Quit,
        None if sources[1].any() != Some(true) => Event::Redraw,
        None => match nix::unistd::read(&stdin, &mut input) {
            Ok(length @ 1..) => {
                let keys = keys::parse(&input[..length]);
                if keys.contains(&Key::Quit) { Event::Quit } else { Event::Keys(keys) }
            }
            _ => Event::Quit,
        },
    }
}
