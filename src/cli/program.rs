//! What a table of flags is made of, and the help that follows from it.

use crate::support::text::wrap;
use std::fmt;

pub struct Program {
    pub name: &'static str,
    pub introduction: &'static str,
    pub groups: &'static [Group],
    pub ending: &'static str,
}

pub struct Group {
    pub title: &'static str,
    pub flags: &'static [Flag],
    /// Arguments for the program.
    pub examples: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub struct Flag {
    pub name: &'static str,
    /// What the help calls its value. A switch has none.
    pub value: Option<&'static str>,
    pub help: &'static str,
    /// What a shell offers as its value, with spaces between. FILE, DIR and GROUP need none.
    pub choices: &'static str,
    /// Sentences for the man page.
    pub details: &'static str,
}

pub const fn valued(name: &'static str, value: &'static str, help: &'static str) -> Flag {
    Flag { value: Some(value), ..switch(name, help) }
}

pub const fn switch(name: &'static str, help: &'static str) -> Flag {
    Flag { name, value: None, help, choices: "", details: "" }
}

impl Flag {
    pub const fn offering(self, choices: &'static str) -> Self {
        Self { choices, ..self }
    }

    pub const fn with_details(self, details: &'static str) -> Self {
        Self { details, ..self }
    }
}

impl fmt::Display for Flag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "--{}", self.name)
    }
}

impl Program {
    pub fn flags(&self) -> impl Iterator<Item = &'static Flag> {
        self.groups.iter().flat_map(|group| group.flags)
    }

    pub fn help(&self) -> String {
        const USAGE_WIDTH: usize = 27;
        let mut text = format!("Usage: {} [FLAG]...\n{}\n", self.name, self.introduction);
        for group in self.groups {
            text += &format!("\n{}:\n", group.title);
            for flag in group.flags {
                let mut usage = format!("{flag}{}", flag.value.map(|value| format!("={value}")).unwrap_or_default());
                for line in wrap(flag.help, 78 - USAGE_WIDTH) {
                    text += &format!("  {:USAGE_WIDTH$}{}\n", std::mem::take(&mut usage), line.trim_start());
                }
            }
            text.extend(group.examples.iter().map(|arguments| format!("    # {} {arguments}\n", self.name)));
        }
        format!("{text}\n{}\n", self.ending)
    }
}
