//! A line of the screen, with its colour.

use crate::support::text;
use crate::tools::text::grid;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Warning,
    Alarm,
    Keys,
}

pub type Line = (Tone, String);

pub fn sentence(tone: Tone, sentence: &str, columns: usize) -> impl Iterator<Item = Line> + use<> {
    grid::wrap(&text::printable(sentence.as_bytes()), columns).into_iter().map(move |line| (tone, line))
}

/// The first line is a heading, and so is each one after a blank line.
pub fn table(lines: Vec<String>) -> Vec<Line> {
    let mut is_heading = true;
    let tone = |line: String| {
        let tone = if std::mem::replace(&mut is_heading, line.is_empty()) { Tone::Heading } else { Tone::Plain };
        (tone, line)
    };
    lines.into_iter().map(tone).collect()
}

/// With a blank line between those that are not empty.
pub fn sections<const N: usize>(sections: [Vec<Line>; N]) -> Vec<Line> {
    let filled: Vec<_> = sections.into_iter().filter(|lines| !lines.is_empty()).collect();
    filled.join(&(Tone::Plain, String::new()))
}
