//! One line on stderr for each message, shaped for whoever reads it.

use super::{clock, log_queue, text};
use log::{Level, LevelFilter};
use std::io::{self, Write};

#[derive(Clone, Copy)]
pub enum Style {
    Daemon,
    Tool,
}

pub fn start(level: LevelFilter, style: Style) {
    let journal = stderr_is_journal();
    let mut logger = env_logger::Builder::new();
    logger.filter_level(level).format(move |out, record| {
        // Messages quote the driver, paths and arguments, none of which may forge a line or drive a terminal.
        let message = text::shortened(&text::printable(record.args().to_string().as_bytes()), 3000);
        match style {
            _ if journal => writeln!(out, "<{}>{message}", syslog_priority(record.level())),
            Style::Daemon => writeln!(out, "{} {:5} {message}", clock::rfc3339(clock::wall_ns()), record.level()),
            Style::Tool => writeln!(out, "gpu-ebpf-bridge: {message}"),
        }
    });
    if matches!(style, Style::Daemon)
        && let Some(queue) = log_queue::start()
    {
        logger.target(env_logger::Target::Pipe(Box::new(queue)));
    }
    // Fails only if a logger is already there, which then does the job.
    let _ = logger.try_init();
}

/// A line for programs to read, which has no time and no level before it.
pub fn data_line(text: &str) -> String {
    if stderr_is_journal() { format!("<{}>{text}\n", libc::LOG_INFO) } else { format!("{text}\n") }
}

/// JOURNAL_STREAM is inherited even where stderr has been redirected, so it has to be compared.
fn stderr_is_journal() -> bool {
    let stderr = nix::sys::stat::fstat(io::stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    stderr.is_ok_and(|stderr| std::env::var("JOURNAL_STREAM") == Ok(stderr))
}

fn syslog_priority(level: Level) -> libc::c_int {
    match level {
        Level::Error => libc::LOG_ERR,
        Level::Warn => libc::LOG_WARNING,
        Level::Info => libc::LOG_INFO,
        Level::Debug | Level::Trace => libc::LOG_DEBUG,
    }
}
