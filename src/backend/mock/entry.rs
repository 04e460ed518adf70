//! The keys and values of a TOML file, read as people type them. Every mistake knows its place in the file.

use super::card::{MIB, USABLE_MEMORY};
use std::ops::RangeInclusive;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub struct Mistake {
    /// In bytes.
    pub offset: usize,
    pub cause: String,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

/// A table that has only known keys.
pub struct Entries<'a>(Vec<Entry<'a>>);

impl<'a> Entries<'a> {
    /// `strays` are the keys that belong `elsewhere`.
    pub fn new(table: &'a DeTable<'a>, known: &[&'a str], strays: &[&str], elsewhere: &str) -> Result<Self, Mistake> {
        let mut entries = Vec::new();
        for (key, value) in table {
            let typed = normalized(key.get_ref());
            let Some(name) = known.iter().find(|name| **name == typed) else {
                let cause = if strays.contains(&typed.as_str()) {
                    format!("{typed} belongs {elsewhere}")
                } else {
                    format!("unknown key {:?}; {}", key.get_ref(), suggestion(&typed, known))
                };
                return Err(Mistake { offset: key.span().start, cause });
            };
            entries.push(Entry { key: name, value });
        }
        Ok(Self(entries))
    }

    /// TOML sees different keys where letter case differs, so there can be several.
    pub fn all(&self, key: &str) -> impl Iterator<Item = Entry<'a>> {
        self.0.iter().copied().filter(move |entry| entry.key == key)
    }

    pub fn get<T>(&self, key: &str, read: impl Fn(Entry<'a>) -> Result<T, Mistake>) -> Result<Option<T>, Mistake> {
        if self.all(key).count() > 1 {
            let offset = self.all(key).map(Entry::offset).max().unwrap_or_default();
            return Err(Mistake { offset, cause: format!("{key} is given twice; remove one") });
        }
        self.all(key).next().map(read).transpose()
    }

    /// For a key that makes no sense beside the others.
    pub fn forbid(&self, key: &str, reason: &str) -> Result<(), Mistake> {
        self.all(key).next().map_or(Ok(()), |entry| Err(entry.mistake(reason)))
    }
}

impl<'a> Entry<'a> {
    pub fn offset(self) -> usize {
        self.value.span().start
    }

    /// `complaint` goes on from the key.
    pub fn mistake(self, complaint: &str) -> Mistake {
        Mistake { offset: self.offset(), cause: format!("{} {complaint}", self.key) }
    }

    /// The items of a list. Anything else is a list of one.
    pub fn items(self) -> Vec<Self> {
        match self.value.get_ref() {
            DeValue::Array(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            _ => vec![self],
        }
    }

    pub fn table(self) -> Result<&'a DeTable<'a>, Mistake> {
        let complaint = || self.mistake(&format!("takes no value; write [[{}]] on a line of its own", self.key));
        self.value.get_ref().as_table().ok_or_else(complaint)
    }

    /// A value means the same with quotes and without.
    fn text(self) -> String {
        match self.value.get_ref() {
            DeValue::String(text) => text.trim().to_ascii_lowercase(),
            DeValue::Integer(integer) => {
                let number = i64::from_str_radix(integer.as_str(), integer.radix());
                number.map(|number| number.to_string()).unwrap_or_default()
            }
            DeValue::Float(number) => number.as_str().into(),
            DeValue::Boolean(truth) => truth.to_string(),
            _ => String::new(),
        }
    }

    pub fn number(self, range: RangeInclusive<u64>) -> Result<u64, Mistake> {
        let number = self.text().parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| self.mistake(&format!("must be a whole number from {} to {}", range.start(), range.end())))
    }

    pub fn percentage(self) -> Result<u64, Mistake> {
        let number = self.text().trim_end_matches(['%', ' ']).parse().ok().filter(|&number| number <= 100);
        number.ok_or_else(|| self.mistake("must be a whole percentage from 0 to 100"))
    }

    pub fn switch(self) -> Result<bool, Mistake> {
        self.text().parse().map_err(|_| self.mistake("must be true or false"))
    }

    pub fn choice(self, choices: &[(&str, u64)]) -> Result<u64, Mistake> {
        let text = self.text();
        let chosen = choices.iter().find(|(name, _)| *name == normalized(&text));
        chosen.map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
            self.mistake(&format!("cannot be {text:?}; {}", suggestion(&text, &names)))
        })
    }

    /// A bare number is seconds.
    pub fn duration_ns(self) -> Result<u64, Mistake> {
        let mut text = self.text();
        if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            text.push('s');
        }
        let duration_ns = humantime::parse_duration(&text).ok().and_then(|time| time.as_nanos().try_into().ok());
        duration_ns.ok_or_else(|| self.mistake(r#"must be a time such as "500ms", "2.5s" or "1m30s""#))
    }

    pub fn bytes(self) -> Result<u64, Mistake> {
        match size(&self.text()) {
            Some(bytes) if bytes <= USABLE_MEMORY => Ok(bytes),
            Some(_) => Err(self.mistake(&format!("is more than the {} MiB that a mock GPU has", USABLE_MEMORY / MIB))),
            None => Err(self.mistake(r#"must be a size with its unit, such as "512MiB" or "1.5GiB""#)),
        }
    }
}

fn size(text: &str) -> Option<u64> {
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit() || character == '.');
    let number = text.strip_suffix(unit)?;
    let scale = match unit.trim() {
        "" if number == "0" => 0,
        "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
    let bytes = u128::from(digits) * scale / 10u128.checked_pow(fraction.len() as u32)?;
    Some(bytes.try_into().unwrap_or(u64::MAX))
}

fn normalized(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace(['-', ' '], "_")
}

fn suggestion(typed: &str, known: &[&str]) -> String {
    let typed = normalized(typed);
    let likeness = |name: &str| strsim::jaro_winkler(&typed, name);
    match known.iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other))) {
        Some(name) if likeness(name) > 0.8 => format!("did you mean {name}?"),
        _ => format!("use one of {}", known.join(", ")),
    }
}
