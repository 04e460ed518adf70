//! Writes the daemon's log on a thread of its own, so that a reader of stderr that has stalled holds up nothing.

use crossbeam_channel::{Receiver, Sender, bounded};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::stat::fstat;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

const MOST_WAITING_LINES: usize = 256;

static QUEUE: OnceLock<Sender<Item>> = OnceLock::new();

enum Item {
    Line(Vec<u8>),
    /// The sender hears if all of it was written.
    Confirmed(Vec<u8>, Sender<()>),
    /// Dropped once everything before it is written.
    Mark(Sender<()>),
}

pub struct Queue {
    sender: Sender<Item>,
    dropped_lines: u64,
}

/// None for a plain file, which has no reader to wait for.
pub fn start() -> Option<Queue> {
    if fstat(io::stderr()).ok()?.st_mode & libc::S_IFMT == libc::S_IFREG {
        return None;
    }
    let (sender, items) = bounded(MOST_WAITING_LINES);
    // The new thread inherits the mask, and no signal may be delivered to it.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).ok()?;
    let started = thread::Builder::new().name("log".into()).spawn(move || write_all(&items));
    mask.thread_set_mask().ok()?;
    started.ok()?;
    Some(Queue { sender: QUEUE.get_or_init(|| sender).clone(), dropped_lines: 0 })
}

/// For lines that must not be lost. The channel gives one message if they were written, and is closed if they were not.
pub fn write_with_receipt(lines: Vec<u8>) -> Receiver<()> {
    let (sender, receipt) = bounded(1);
    match QUEUE.get() {
        Some(queue) => drop(queue.try_send(Item::Confirmed(lines, sender))),
        None => write_and_confirm(&lines, &sender),
    }
    receipt
}

fn write_and_confirm(lines: &[u8], sender: &Sender<()>) {
    if io::stderr().write_all(lines).is_ok() {
        // Nobody may be waiting any more.
        let _ = sender.send(());
    }
}

/// For before the process ends. It gives up on a stalled reader.
pub fn drain() {
    const PATIENCE: Duration = Duration::from_millis(400);
    let (mark, written) = bounded(0);
    if QUEUE.get().is_some_and(|queue| queue.try_send(Item::Mark(mark)).is_ok()) {
        let _ = written.recv_timeout(PATIENCE);
    }
}

fn write_all(items: &Receiver<Item>) {
    for item in items {
        match item {
            // There is nowhere to report a failure to.
            Item::Line(line) => drop(io::stderr().write_all(&line)),
            Item::Confirmed(lines, sender) => write_and_confirm(&lines, &sender),
            Item::Mark(mark) => drop(mark),
        }
    }
}

impl Write for Queue {
    /// The logger passes one whole line at a time.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut text = match self.dropped_lines {
            0 => Vec::new(),
            count => format!("{count} log lines were dropped, because nothing read them\n").into_bytes(),
        };
        text.extend_from_slice(line);
        let is_queued = self.sender.try_send(Item::Line(text)).is_ok();
        self.dropped_lines = if is_queued { 0 } else { self.dropped_lines + 1 };
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
