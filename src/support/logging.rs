//! One line on stderr for each message, shaped for whoever reads it.

use super::{clock, text};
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
        let message = text::printable(record.args().to_string().as_bytes());
        match style {
            _ if journal => writeln!(out, "<{}>{message}", syslog_priority(record.level())),
            Style::Daemon => writeln!(out, "{} {:5} {message}", timestamp(clock::wall_ns()), record.level()),
            Style::Tool => writeln!(out, "gpu-ebpf-bridge: {message}"),
        }
    });
    // Fails only if a logger is already there, which then does the job.
    let _ = logger.try_init();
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

/// RFC 3339, in UTC.
fn timestamp(wall_ns: i64) -> String {
    let milliseconds = wall_ns.max(0) / 1_000_000;
    let (mut day, second) = (milliseconds / 86_400_000, milliseconds / 1000 % 86_400);
    let (mut year, mut month) = (1970, 1);
    loop {
        let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let days_in_month = match month {
            2 => 28 + i64::from(leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if day < days_in_month {
            break;
        }
        day -= days_in_month;
        (year, month) = (year + month / 12, month % 12 + 1);
    }
    let (hour, minute, second) = (second / 3600, second / 60 % 60, second % 60);
    format!("{year}-{month:02}-{:02}T{hour:02}:{minute:02}:{second:02}.{:03}Z", day + 1, milliseconds % 1000)
}

#[test]
fn timestamps_follow_the_calendar() {
    assert_eq!(timestamp(0), "1970-01-01T00:00:00.000Z");
    assert_eq!(timestamp(1_709_251_199_999_000_000), "2024-02-29T23:59:59.999Z");
    assert_eq!(timestamp(4_107_542_400_000_000_000), "2100-03-01T00:00:00.000Z");
}
