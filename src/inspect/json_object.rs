//! A JSON object whose members keep their order.

use serde::Serialize;

#[derive(Default)]
pub struct Object(Vec<String>);

impl Object {
    pub fn add(&mut self, name: &str, value: impl Serialize) -> &mut Self {
        // Only a map with keys that are no strings could fail.
        self.add_json(name, &serde_json::to_string(&value).unwrap_or_default())
    }

    pub fn add_objects(&mut self, name: &str, objects: impl Iterator<Item = Self>) -> &mut Self {
        self.add_json(name, &format!("[{}]", objects.map(|object| object.text()).collect::<Vec<_>>().join(",")))
    }

    pub fn into_line(self) -> String {
        self.text() + "\n"
    }

    fn add_json(&mut self, name: &str, json: &str) -> &mut Self {
        self.0.push(format!("\"{name}\":{json}"));
        self
    }

    fn text(&self) -> String {
        format!("{{{}}}", self.0.join(","))
    }
}
