//! Prometheus's text format, in which the samples of one metric stand together under its help and type.

use std::fmt::Write;

const PREFIX: &str = "gpu_bridge_";

/// Turns the maps' units into Prometheus's base units.
#[derive(Clone, Copy)]
pub enum Unit {
    Same,
    Percent,
    Milli,
    Nano,
    Kibi,
    Mega,
}

/// A metric whose name ends in `_total` is a counter, and any other a gauge.
pub struct Family {
    name: &'static str,
    unit: Unit,
    help: &'static str,
}

pub const fn family(name: &'static str, unit: Unit, help: &'static str) -> Family {
    Family { name, unit, help }
}

#[derive(Clone, Default)]
pub struct Labels(String);

impl Labels {
    /// Prometheus takes an empty label for none, so it is left out.
    pub fn with(&self, name: &str, value: &str) -> Self {
        if value.is_empty() {
            return self.clone();
        }
        let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        Self(format!("{}{}{name}=\"{escaped}\"", self.0, if self.0.is_empty() { "" } else { "," }))
    }
}

/// Each family's name and lines.
#[derive(Default)]
pub struct Exposition(Vec<(&'static str, String)>);

impl Exposition {
    /// An absent value adds nothing.
    pub fn add(&mut self, Family { name, unit, help }: Family, Labels(labels): &Labels, value: Option<u64>) {
        let Some(value) = value else { return };
        let place = self.0.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            self.0.push((name, format!("# HELP {PREFIX}{name} {help}\n# TYPE {PREFIX}{name} {kind}\n")));
            self.0.len() - 1
        });
        let labels = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        // A String takes whatever is written to it.
        let _ = writeln!(self.0[place].1, "{PREFIX}{name}{labels} {}", in_base_unit(value, unit));
    }

    pub fn into_text(self) -> String {
        self.0.into_iter().map(|(_, lines)| lines).collect()
    }
}

/// In whole numbers, so that no digit is lost.
fn in_base_unit(value: u64, unit: Unit) -> String {
    let with_decimals = |count: u32| {
        let one = 10u64.pow(count);
        let text = format!("{}.{:02$}", value / one, value % one, count as usize);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    match unit {
        Unit::Same => value.to_string(),
        Unit::Percent => with_decimals(2),
        Unit::Milli => with_decimals(3),
        Unit::Nano => with_decimals(9),
        Unit::Kibi => value.saturating_mul(1024).to_string(),
        Unit::Mega => value.saturating_mul(1_000_000).to_string(),
    }
}

#[test]
fn values_are_scaled_exactly() {
    assert_eq!([0, 5, 40, 100, 1000].map(|value| in_base_unit(value, Unit::Percent)), ["0", "0.05", "0.4", "1", "10"]);
    assert_eq!(in_base_unit(u64::MAX, Unit::Nano), "18446744073.709551615");
}
