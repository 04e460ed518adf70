//! `--watch`: the loop around the frames.

mod cells;
mod events;
mod gpus;
mod history;
mod input;
mod keys;
mod line;
mod plain;
mod processes;
mod screen;
mod terminal;

use super::dump::{json, prometheus};
use super::text::destination::{Destination, terminal_size};
use super::view::View;
use super::workloads::NodeFiles;
use crate::cli::{Format, ShowOptions};
use crate::support::{clock, problem::Problem};
use history::History;
use input::{Input, Inputs};
use keys::Key;
use nix::sys::signal::{self, Signal};
use screen::{Screen, Sources};
use std::io::{self, IsTerminal};
use terminal::Terminal;

/// Columns and rows.
const UNKNOWN_SIZE: (usize, usize) = (80, 24);

pub fn watch(options: &ShowOptions, refresh_ns: u64) -> Result<(), Problem> {
    let destination = Destination::of(options);
    let is_screen = options.format == Format::Table
        && options.output.is_none()
        && io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let inputs = Inputs::start().map_err(|error| Problem::unexpected("wait for signals", error))?;
    let mut terminal = is_screen.then(Terminal::enter);
    if terminal.as_ref().is_some_and(Terminal::has_keyboard) {
        inputs.add_keyboard().map_err(|error| Problem::unexpected("wait for keys", error))?;
    }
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
            (Format::Prometheus, _) => prometheus::render(&view, &options.pin_dir, &node()),
            (_, Some(terminal)) => {
                let size = terminal_size().unwrap_or(UNKNOWN_SIZE);
                let sources = Sources { pin_dir: &options.pin_dir, view: &view, node: &node(), history: &history };
                terminal.paint(&screen.draw(&sources, size))
            }
            (_, None) => plain::frame(&view, &node(), &history),
        };
        if !destination.update(&text)? {
            return Ok(());
        }
        for input in inputs.wait(due_ns) {
            match input {
                Input::Resize => {}
                Input::Key(Key::Quit) => return destination.withdraw(),
                Input::Key(key) => screen.press(key),
                Input::Suspend => {
                    drop(terminal);
                    let _ = signal::raise(Signal::SIGSTOP);
                    terminal = is_screen.then(Terminal::enter);
                }
            }
        }
    }
}
