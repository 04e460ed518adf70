//! Reads events through the real `--events`.

use super::{Program, Sandbox};
use serde_json::Value;

impl Sandbox {
    pub fn follow_events(&self) -> Program {
        Program::spawn(&mut self.bridge("--events"))
    }

    /// All that the map holds now, as printed.
    pub fn events(&self) -> Vec<Value> {
        let maps = super::Maps::open(&self.pins);
        let newest = (0..8192).map(|place| maps.get("gpu_events", place).unwrap()["sequence"]).max().unwrap();
        self.follow_events().events_until(|event| event["sequence"] == newest)
    }

    pub fn events_of(&self, kind: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["event"] == kind).collect()
    }
}

impl Program {
    /// With the last.
    pub fn events_until(&self, is_last: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut events = Vec::new();
        while !events.last().is_some_and(&is_last) {
            events.push(serde_json::from_str(&self.line()).unwrap());
        }
        events
    }
}
