//! Hands a TOML table to serde as people type it: in any letter case, with quotes or without.

use serde::de::value::MapDeserializer;
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
use std::fmt;
use std::str::FromStr;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub struct Mistake {
    /// In bytes.
    pub offset: usize,
    pub cause: String,
}

type Value<'a> = Spanned<DeValue<'a>>;

/// In the order of the file. TOML sees different keys where letter case differs, so a key can come twice.
pub struct Table<'a>(pub Vec<(&'a str, &'a Value<'a>)>);

/// A value that may be left out. The error of its `FromStr` goes on from the key.
pub struct Given<T>(pub Option<T>);

impl<'a> Table<'a> {
    pub fn new(table: &'a DeTable<'a>) -> Self {
        let mut entries: Vec<_> = table.iter().map(|(key, value)| (key.get_ref().as_ref(), value)).collect();
        entries.sort_by_key(|(_, value)| value.span().start);
        Self(entries)
    }

    /// Removes that key. Returns its values, or their items if they are lists.
    pub fn take(&mut self, wanted: &str) -> Vec<&'a Value<'a>> {
        self.0.extract_if(.., |(key, _)| normalized(key) == wanted).flat_map(|(_, value)| items(value)).collect()
    }

    /// The keys of `Other` belong `elsewhere`.
    pub fn read<Keys: DeserializeOwned, Other: DeserializeOwned>(&self, elsewhere: &str) -> Result<Keys, Mistake> {
        let mut latest = None;
        let entries = self.0.iter().inspect(|&entry| latest = Some(entry));
        let read: Result<Keys, Complaint> =
            Keys::deserialize(MapDeserializer::new(entries.map(|(key, value)| (normalized(key), text(value)))));
        read.map_err(|complaint| {
            let Some(&(typed, value)) = latest else { return Mistake { offset: 0, cause: complaint.to_string() } };
            let key = normalized(typed);
            let cause = match complaint {
                Complaint::UnknownKey(_) if knows::<Other>(&key) => format!("{key} belongs {elsewhere}"),
                Complaint::UnknownKey(known) => format!("unknown key {typed:?}; {}", suggestion(&key, known)),
                Complaint::Other(rest) => format!("{key} {rest}"),
            };
            let quoted = items(value).into_iter().find(|item| cause.contains(&format!("{:?}", text(item))));
            Mistake { offset: quoted.unwrap_or(value).span().start, cause }
        })
    }

    /// An error at that key, if it is there. `complaint` goes on from the key.
    pub fn forbid(&self, key: &str, complaint: &str) -> Result<(), Mistake> {
        match self.0.iter().find(|(typed, _)| normalized(typed) == key) {
            Some((_, value)) => Err(Mistake { offset: value.span().start, cause: format!("{key} {complaint}") }),
            None => Ok(()),
        }
    }
}

fn knows<Keys: DeserializeOwned>(key: &str) -> bool {
    !matches!(Keys::deserialize(MapDeserializer::new([(key, "")].into_iter())), Err(Complaint::UnknownKey(_)))
}

fn items<'a>(value: &'a Value<'a>) -> Vec<&'a Value<'a>> {
    value.get_ref().as_array().map_or(vec![value], |items| items.iter().collect())
}

/// Each item of a list gets a line.
fn text(value: &Value<'_>) -> String {
    match value.get_ref() {
        DeValue::String(text) => text.trim().to_ascii_lowercase(),
        DeValue::Integer(integer) => {
            i64::from_str_radix(integer.as_str(), integer.radix()).map_or("?".into(), |number| number.to_string())
        }
        DeValue::Float(number) => number.as_str().into(),
        DeValue::Boolean(truth) => truth.to_string(),
        DeValue::Array(items) => items.iter().map(|item| text(item) + "\n").collect(),
        _ => "?".into(),
    }
}

pub fn normalized(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace(['-', ' '], "_")
}

pub fn suggestion(typed: &str, known: &[&str]) -> String {
    let likeness = |name: &str| strsim::jaro_winkler(typed, name);
    match known.iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other))) {
        Some(name) if likeness(name) > 0.8 => format!("did you mean {name}?"),
        _ => format!("use one of {}", known.join(", ")),
    }
}

impl<T> Default for Given<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Given<T> {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        String::deserialize(source)?.parse().map(|value| Self(Some(value))).map_err(de::Error::custom)
    }
}

#[derive(Debug)]
enum Complaint {
    /// With the known ones.
    UnknownKey(&'static [&'static str]),
    Other(String),
}

impl de::Error for Complaint {
    fn custom<Message: fmt::Display>(message: Message) -> Self {
        Self::Other(message.to_string())
    }

    fn unknown_field(_: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownKey(known)
    }

    fn duplicate_field(_: &'static str) -> Self {
        Self::custom("is given twice; remove one")
    }
}

impl std::error::Error for Complaint {}

impl fmt::Display for Complaint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{self:?}")
    }
}
