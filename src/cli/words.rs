//! Splits arguments into flags and values the way Go's `flag` package does.

use super::flags::PIN_DIR;
use super::program::{Flag, Program};
use lexopt::{Arg, Parser};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The last value given for each flag.
pub struct Given(BTreeMap<&'static str, OsString>);

impl Given {
    pub fn read(program: &Program, arguments: impl IntoIterator<Item = OsString>) -> Result<Self, String> {
        let mut parser = Parser::from_args(arguments);
        parser.set_short_equals(false);
        let mut given = BTreeMap::new();
        let mut bare_switch = None;
        while let Some(argument) = parser.next().map_err(|error| error.to_string())? {
            let (name, attached) = match argument {
                Arg::Long(name) => (name.to_owned(), parser.optional_value()),
                Arg::Short(initial) => split_single_dash(initial, &parser.optional_value().unwrap_or_default()),
                Arg::Value(word) => return Err(stray_word(&word, bare_switch)),
            };
            let Flag { name, value: value_name, .. } = find(program, &name)?;
            bare_switch = (value_name.is_none() && attached.is_none()).then_some(*name);
            let value = match (value_name, attached) {
                (None, None) => "true".into(),
                (None, Some(value)) if boolean(&value).is_none() => {
                    return Err(format!("--{name} takes true or false, not {value:?}"));
                }
                (_, Some(value)) => value,
                (Some(what), None) => parser.value().map_err(|_| format!("--{name} needs a value: --{name}={what}"))?,
            };
            given.insert(*name, value);
        }
        Ok(Self(given))
    }

    pub fn is_on(&self, flag: Flag) -> bool {
        self.0.get(flag.name).and_then(|value| boolean(value)) == Some(true)
    }

    /// For the flags that choose a tool, some of which take a value.
    pub fn chooses(&self, flag: Flag) -> bool {
        if flag.value.is_some() { self.0.contains_key(flag.name) } else { self.is_on(flag) }
    }

    pub fn is_off(&self, flag: Flag) -> bool {
        self.0.get(flag.name).and_then(|value| boolean(value)) == Some(false)
    }

    pub fn text(&self, flag: Flag) -> Option<String> {
        self.0.get(flag.name).map(|value| value.to_string_lossy().into_owned())
    }

    /// An empty path counts as none, as it does in Go.
    pub fn path(&self, flag: Flag) -> Option<PathBuf> {
        self.0.get(flag.name).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    pub fn pin_dir(&self) -> Result<PathBuf, String> {
        if self.text(PIN_DIR).is_some_and(|text| text.is_empty()) {
            return Err("--pin-dir is empty; name a directory on bpffs, such as /sys/fs/bpf".into());
        }
        Ok(self.path(PIN_DIR).unwrap_or_else(|| "/sys/fs/bpf".into()))
    }

    pub fn choice<T: Copy>(&self, flag: Flag, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(text) = self.text(flag) else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&text));
        chosen.map(|&(_, value)| Some(value)).ok_or_else(|| {
            let words: Vec<&str> = choices.iter().map(|&(word, _)| word).collect();
            format!("{flag} cannot be {text:?}; use one of {}", words.join(", "))
        })
    }
}

/// lexopt reads `-mode=mock` as `-m` followed by `ode=mock`.
fn split_single_dash(initial: char, rest: &OsStr) -> (String, Option<OsString>) {
    let mut parts = rest.as_bytes().splitn(2, |&byte| byte == b'=');
    let name = format!("{initial}{}", String::from_utf8_lossy(parts.next().unwrap_or_default()));
    (name, parts.next().map(|value| OsStr::from_bytes(value).into()))
}

fn find(program: &Program, name: &str) -> Result<&'static Flag, String> {
    let name = if name == "h" { "help" } else { name };
    program.flags().find(|flag| flag.name == name).ok_or_else(|| {
        let guess = name.to_lowercase().replace('_', "-");
        match program.flags().find(|flag| guess.len() > 2 && (flag.name.contains(&guess) || guess.contains(flag.name)))
        {
            Some(flag) => format!("unknown flag --{name}; did you mean --{}?", flag.name),
            None => format!("unknown flag --{name}"),
        }
    })
}

fn boolean(value: &OsStr) -> Option<bool> {
    match value.to_str()? {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

fn stray_word(word: &OsStr, after_switch: Option<&str>) -> String {
    match after_switch {
        Some(name) if boolean(word).is_some() => {
            format!("a switch takes its value after \"=\"; write --{name}={}", word.display())
        }
        _ => format!("unexpected argument {word:?}; every argument is a flag that starts with a dash"),
    }
}
