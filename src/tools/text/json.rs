//! Writes JSON documents. Build them with `serde_json::json!`, which keeps the members in their order.

use crate::support::problem::Problem;
use serde::Serialize;
use serde_json::Value;

pub fn line(document: &impl Serialize) -> Result<String, Problem> {
    with_newline(serde_json::to_string(document))
}

pub fn indented(document: &impl Serialize) -> Result<String, Problem> {
    with_newline(serde_json::to_string_pretty(document))
}

fn with_newline(text: serde_json::Result<String>) -> Result<String, Problem> {
    text.map(|text| text + "\n").map_err(|error| Problem::unexpected("write JSON", error))
}

/// Appends the members of one object to another.
pub fn append(object: &mut Value, more: Value) {
    if let (Value::Object(members), Value::Object(more)) = (object, more) {
        members.extend(more);
    }
}
