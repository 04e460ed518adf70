//! The report. Each section is written as soon as it is known, since the machine may go away, and all text is masked.

use crate::Outcome;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

const MASK: &str = "(masked)";

#[derive(Clone)]
pub struct Finding {
    pub summary: String,
    pub details: String,
}

pub struct Document {
    file: File,
    path: PathBuf,
    summary: String,
}

impl Document {
    pub fn create(path: &Path) -> Outcome<Self> {
        let file = File::create(path).map_err(|error| cannot_write(path, &error))?;
        Ok(Self { file, path: path.into(), summary: String::new() })
    }

    pub fn part(&mut self, title: &str, outcome: Result<Finding, &String>) -> Outcome<()> {
        let finding = outcome.unwrap_or_else(|problem| {
            let (cause, details) = problem.split_once('\n').unwrap_or((problem, ""));
            Finding { summary: format!("NOT RUN: {cause}"), details: details.into() }
        });
        self.summary += &format!("{title}: {}\n", finding.summary);
        self.section(title, &format!("{}\n\n{}", finding.summary, finding.details))
    }

    pub fn section(&mut self, title: &str, body: &str) -> Outcome<()> {
        let text = self.write(title, body)?;
        // The file is what counts, so a closed terminal does not end the run.
        let _ = std::io::stdout().write_all(text.as_bytes());
        Ok(())
    }

    /// Too long for the terminal.
    pub fn appendix(&mut self, title: &str, body: &str) -> Outcome<()> {
        self.write(title, body).map(drop)
    }

    pub fn finish(mut self) -> Outcome<()> {
        self.section("Summary", &self.summary.clone())?;
        let _ = writeln!(std::io::stdout(), "The report is in {}", self.path.display());
        Ok(())
    }

    fn write(&mut self, title: &str, body: &str) -> Outcome<String> {
        let lines: Vec<String> = body.trim_end().lines().map(publishable).collect();
        let text = format!("== {title} ==\n{}\n\n", lines.join("\n"));
        self.file.write_all(text.as_bytes()).map_err(|error| cannot_write(&self.path, &error))?;
        Ok(text)
    }
}

fn cannot_write(path: &Path, error: &std::io::Error) -> String {
    format!("cannot write {}: {error}; name another file with --output", path.display())
}

fn publishable(line: &str) -> String {
    let mut text = String::new();
    for letter in mask_uuids(&mask_labelled(line)).trim_end().chars() {
        if letter.is_control() && letter != '\t' {
            text.extend(letter.escape_default());
        } else {
            text.push(letter);
        }
    }
    text
}

/// Serial numbers and their like have no shape of their own, so they are known by their label.
fn mask_labelled(line: &str) -> String {
    let identifies =
        |word: &str| ["serial", "uuid", "guid", "pdi"].iter().any(|label| word.eq_ignore_ascii_case(label));
    for (at, _) in line.match_indices(':') {
        let words_before = line[..at].rsplit(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty());
        if words_before.take(2).any(identifies) {
            return format!("{}: {MASK}", &line[..at]);
        }
    }
    line.into()
}

/// Knows one by its start, since a bug may have cut it short.
fn mask_uuids(line: &str) -> String {
    const SHAPE: &[u8] = b"xxxxxxxx-xxxx";
    let fits = |(byte, shape): (&u8, &u8)| if *shape == b'x' { byte.is_ascii_hexdigit() } else { byte == shape };
    let mut line = line.to_owned();
    while let Some(at) = line.as_bytes().windows(SHAPE.len()).position(|window| window.iter().zip(SHAPE).all(fits)) {
        let length = line[at..].bytes().take_while(|&byte| byte.is_ascii_hexdigit() || byte == b'-').count();
        line.replace_range(at..at + length, MASK);
    }
    line
}

#[test]
fn identities_are_masked_and_text_stays_text() {
    let uuid = "0123abCD-0000-4000-8000-00000000000f";
    for (line, published) in [
        (format!("é GPU-{uuid} and MIG-{uuid}."), "é GPU-(masked) and MIG-(masked)."),
        ("  Chassis Serial Number  : 1650000000001".into(), "  Chassis Serial Number  : (masked)"),
        (format!("GPU-{} cut", &uuid[..21]), "GPU-(masked) cut"),
        ("GPU PDI : 0x0123456789abcdef".into(), "GPU PDI : (masked)"),
        ("\"board_serial\": \"A7\",".into(), "\"board_serial\": (masked)"),
        ("Bus Id : 00000000:01:00.0 \x1b[2J".into(), "Bus Id : 00000000:01:00.0 \\u{1b}[2J"),
    ] {
        assert_eq!(publishable(&line), published);
    }
}
