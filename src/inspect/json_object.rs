//! Builds a JSON object member by member, from plain values.

use super::json::Json;
use crate::support::problem::Problem;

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
        Json::from(self).line()
    }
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
