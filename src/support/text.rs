//! Text that comes from the driver or from other processes.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;
use std::fmt::{self, Write};
use unicode_width::UnicodeWidthChar;

/// A C `char[N]` that always ends in NUL. Its bytes need not be UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Text<const N: usize>([u8; N]);

impl<const N: usize> Text<N> {
    /// Takes the bytes up to the first NUL, or as many as fit.
    pub fn new(bytes: &[u8]) -> Self {
        let mut text = Self::default();
        let bytes = until_nul(bytes);
        let length = bytes.len().min(N - 1);
        text.0[..length].copy_from_slice(&bytes[..length]);
        text
    }

    pub fn bytes(&self) -> &[u8] {
        until_nul(&self.0)
    }

    /// Whether it may have been cut to fit.
    pub fn is_full(&self) -> bool {
        self.bytes().len() + 1 >= N
    }

    pub fn is_empty(&self) -> bool {
        self.0.first().is_none_or(|&byte| byte == 0)
    }
}

impl<const N: usize> Default for Text<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> fmt::Display for Text<N> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&printable(self.bytes()))
    }
}

impl<const N: usize> Serialize for Text<N> {
    fn serialize<Out: Serializer>(&self, out: Out) -> Result<Out::Ok, Out::Error> {
        out.serialize_bytes(self.bytes())
    }
}

impl<'de, const N: usize> Deserialize<'de> for Text<N> {
    fn deserialize<In: Deserializer<'de>>(input: In) -> Result<Self, In::Error> {
        ByteBuf::deserialize(input).map(|bytes| Self::new(&bytes))
    }
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// The text of a file that people edit, with any line ends. It is UTF-8, unless a byte order mark says otherwise.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// Spells out invalid bytes and every character that could end a line, drive a terminal or reorder text.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            let _ = match u32::from(character) {
                code @ (0..0x20 | 0x7f) => write!(text, "\\x{code:02x}"),
                0x80..0xa0 | 0x61c | 0x200b..=0x200f | 0x2028..=0x202e | 0x2060..=0x206f | 0xfeff => {
                    write!(text, "{}", character.escape_unicode())
                }
                _ => text.write_char(character),
            };
        }
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}

/// Cuts the middle out of a message that is longer than that, because it quotes something huge. Its start names the
/// cause, and its end the remedy.
pub fn shortened(message: &str, most_characters: usize) -> String {
    let characters: Vec<char> = message.chars().collect();
    let half = most_characters / 2;
    match characters.len().checked_sub(most_characters) {
        Some(1..) => characters[..half].iter().chain(&['…']).chain(&characters[characters.len() - half..]).collect(),
        _ => message.into(),
    }
}

/// With commas between. A line about a GPU with hundreds of workloads must stay readable.
pub fn listed(items: &[String]) -> String {
    const MOST: usize = 8;
    match items.split_at_checked(MOST) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

/// Breaks at spaces, and indents what follows the first line.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if width(line) + width(word) < columns => *line += &format!(" {word}"),
            Some(_) => lines.push(format!("  {word}")),
            None => lines.push(word.into()),
        }
    }
    lines
}

pub fn width(text: &str) -> usize {
    text.chars().map(cells).sum()
}

pub fn cells(character: char) -> usize {
    character.width().unwrap_or(0)
}

/// "1 GPU", "2 GPUs".
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

#[test]
fn hostile_text_is_spelled_out_and_honest_text_is_kept() {
    assert_eq!(printable(b"a\x1b[2J\n\xff"), r"a\x1b[2J\x0a\xff");
    assert_eq!(printable("\u{9b}\u{202e}é学".as_bytes()), r"\u{9b}\u{202e}é学");
    assert_eq!(Text::<4>::new(b"abcdef").bytes(), b"abc");
    assert_eq!(Text::<4>::new(b"a\0cd"), Text::new(b"a"));
}
