//! Borrows the terminal for `--watch`, and gives it back as it was.

use super::line::{Line, Tone};
use crate::support::output;
use nix::sys::termios::{LocalFlags, SetArg, Termios, tcgetattr, tcsetattr};
use std::io;

/// The alternate screen, no cursor, and no wrapping in case a character is wider than we think.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";

pub struct Terminal {
    /// None if stdin is no terminal.
    settings: Option<Termios>,
    colour: bool,
}

impl Terminal {
    pub fn enter() -> Self {
        let settings = tcgetattr(io::stdin()).ok();
        if let Some(mut keys_at_once) = settings.clone() {
            keys_at_once.local_flags.remove(LocalFlags::ICANON | LocalFlags::ECHO);
            // Without it, q merely needs Enter.
            let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &keys_at_once);
        }
        // The first frame meets the same error, and reports it.
        let _ = output::print(ENTER);
        Self { settings, colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) }
    }

    pub fn has_keyboard(&self) -> bool {
        self.settings.is_some()
    }

    /// What to print to replace the previous frame.
    pub fn paint(&self, lines: &[Line]) -> String {
        let paint = |(tone, text): &Line| match tone {
            Tone::Heading if self.colour => format!("\x1b[2K\x1b[1m{text}\x1b[0m"),
            Tone::Warning if self.colour => format!("\x1b[2K\x1b[33m{text}\x1b[0m"),
            Tone::Alarm if self.colour => format!("\x1b[2K\x1b[31m{text}\x1b[0m"),
            Tone::Keys if self.colour => format!("\x1b[2K\x1b[7m{text}\x1b[0m"),
            _ => format!("\x1b[2K{text}"),
        };
        // Erasing below starts before the last line: after it, a full-width line would lose its last character.
        let mut painted: Vec<String> = lines.iter().map(paint).collect();
        if let Some(last) = painted.last_mut() {
            last.insert_str(0, "\x1b[J");
        }
        format!("\x1b[H{}", painted.join("\r\n"))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // If these fail, the terminal is gone.
        let _ = output::print(LEAVE);
        let _ = self.settings.as_ref().map(|settings| tcsetattr(io::stdin(), SetArg::TCSANOW, settings));
    }
}
