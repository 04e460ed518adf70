//! One record in the format of /dev/kmsg: `PRIORITY,SEQUENCE,MICROSECONDS,FLAG[,more];TEXT`.

use crate::support::text::Text;

pub struct Record<'a> {
    /// The kernel gives every line that user space writes another facility than its own, which is 0.
    pub is_from_kernel: bool,
    pub sequence: u64,
    pub microseconds: u64,
    /// Unprintable bytes and backslashes are spelled `\xNN`.
    pub text: &'a str,
}

impl<'a> Record<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        const LEVELS_IN_A_FACILITY: u64 = 8;
        let (header, text) = line.split_once(';')?;
        let mut fields = header.split(',');
        let mut number = || fields.next()?.parse::<u64>().ok();
        let [priority, sequence, microseconds] = [number()?, number()?, number()?];
        Some(Self { is_from_kernel: priority < LEVELS_IN_A_FACILITY, sequence, microseconds, text: text.trim_end() })
    }
}

/// The name of a process, as it was before the kernel escaped it.
pub fn unescape_name(escaped: &str) -> Text<16> {
    let mut parts = escaped.split(r"\x");
    let mut name = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.split_at_checked(2).and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest))) {
            Some((byte, rest)) => name.extend([byte].into_iter().chain(rest.bytes())),
            None => name.extend(br"\x".iter().copied().chain(part.bytes())),
        }
    }
    Text::new(&name)
}
