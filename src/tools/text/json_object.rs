//! Builds a JSON object member by member, from plain values.

use crate::support::problem::Problem;
use serde::{Serialize, Serializer};

/// serde_json's own `Value` would sort the keys.
pub enum Json {
    Null,
    Flag(bool),
    Number(i128),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(&'static str, Json)>),
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Flag(flag) => out.serialize_bool(*flag),
            Self::Number(number) => out.serialize_i128(*number),
            Self::Text(text) => out.serialize_str(text),
            Self::List(items) => out.collect_seq(items),
            Self::Object(members) => out.collect_map(members.iter().map(|(name, value)| (name, value))),
        }
    }
}

#[derive(Default)]
pub struct Object(Vec<(&'static str, Json)>);

impl Object {
    pub fn add(&mut self, name: &'static str, value: impl Into<Json>) -> &mut Self {
        self.0.push((name, value.into()));
        self
    }

    pub fn add_list(&mut self, name: &'static str, items: impl Iterator<Item: Into<Json>>) -> &mut Self {
        self.add(name, Json::List(items.map(Into::into).collect()))
    }

    pub fn into_line(self) -> Result<String, Problem> {
        finish(serde_json::to_string(&Json::from(self)))
    }

    pub fn into_indented(self) -> Result<String, Problem> {
        finish(serde_json::to_string_pretty(&Json::from(self)))
    }
}

fn finish(text: serde_json::Result<String>) -> Result<String, Problem> {
    text.map(|text| text + "\n").map_err(|error| Problem::unexpected("write JSON", error))
}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        Self::Object(object.0)
    }
}

impl From<bool> for Json {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl From<u32> for Json {
    fn from(number: u32) -> Self {
        Self::Number(number.into())
    }
}

impl From<u64> for Json {
    fn from(number: u64) -> Self {
        Self::Number(number.into())
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Json {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl<Value: Into<Json>> From<Option<Value>> for Json {
    fn from(value: Option<Value>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
