//! The kinds of value in a scenario, for serde's `deserialize_with`. Each may be written with quotes or without.

use super::card::{MIB, USABLE_MEMORY};
use crate::model::throttle;
use crate::support::duration;
use serde::de::{Deserialize, Deserializer, Error};
use toml::Value;

/// A field is an `Option` where leaving it out means something.
fn read<'de, Source: Deserializer<'de>, Field: From<T>, T>(
    source: Source,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Field, Source::Error> {
    parse(&text(&Value::deserialize(source)?)).map(Field::from).map_err(Error::custom)
}

/// Each item of a list gets a line.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().into(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Boolean(truth) => truth.to_string(),
        Value::Array(items) => items.iter().map(|item| text(item) + "\n").collect(),
        Value::Datetime(_) | Value::Table(_) => value.type_str().into(),
    }
}

pub fn number<'de, const LEAST: u64, const MOST: u64, Source: Deserializer<'de>>(
    source: Source,
) -> Result<Option<u64>, Source::Error> {
    read(source, |text| {
        let number = text.parse::<u64>().ok().filter(|number| (LEAST..=MOST).contains(number));
        number.ok_or_else(|| format!("must be a whole number from {LEAST} to {MOST}"))
    })
}

pub fn percentage<'de, Source: Deserializer<'de>>(source: Source) -> Result<Option<u64>, Source::Error> {
    read(source, |text| {
        let number = text.trim_end_matches(['%', ' ']).parse::<u64>().ok().filter(|&number| number <= 100);
        number.ok_or("must be a whole percentage from 0 to 100".into())
    })
}

pub fn switch<'de, Source: Deserializer<'de>, Field: From<bool>>(source: Source) -> Result<Field, Source::Error> {
    read(source, |text| text.parse().map_err(|_| "must be true or false".into()))
}

/// A bare number is seconds.
pub fn nanoseconds<'de, Source: Deserializer<'de>, Field: From<u64>>(source: Source) -> Result<Field, Source::Error> {
    read(source, |text| {
        let unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
        let time_ns = duration::parse(&format!("{text}{unit}")).ok().and_then(|time_ns| time_ns.try_into().ok());
        time_ns.ok_or(r#"must be a time such as "500ms", "2.5s" or "1m30s""#.into())
    })
}

pub fn bytes<'de, Source: Deserializer<'de>>(source: Source) -> Result<Option<u64>, Source::Error> {
    read(source, |text| match size(text) {
        Some(bytes) if bytes <= USABLE_MEMORY => Ok(bytes),
        Some(_) => Err(format!("is more than the {} MiB that a mock GPU has", USABLE_MEMORY / MIB)),
        None => Err(r#"must be a size with its unit, such as "512MiB" or "1.5GiB""#.into()),
    })
}

fn size(text: &str) -> Option<u64> {
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit() || character == '.');
    let number: f64 = text.strip_suffix(unit)?.parse().ok()?;
    let scale: u32 = match unit.trim() {
        "" if number == 0.0 => 0,
        "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return None,
    };
    Some((number * f64::from(scale)).round() as u64)
}

/// Typed from 1, and returned from 0.
pub fn place<'de, Source: Deserializer<'de>>(source: Source) -> Result<Option<usize>, Source::Error> {
    read(source, |text| match text.parse::<usize>() {
        Ok(place @ 1..=999) => Ok(place - 1),
        _ => Err("is a place in --mock-pids, from 1 to 999; for a PID, use pid".into()),
    })
}

pub fn throttle_reasons<'de, Source: Deserializer<'de>>(source: Source) -> Result<Option<u64>, Source::Error> {
    let reasons = [
        ("none", 0),
        ("app_clocks", throttle::APP_CLOCKS),
        ("power_cap", throttle::POWER_CAP),
        ("hw_slowdown", throttle::HW_SLOWDOWN),
        ("sync_boost", throttle::SYNC_BOOST),
        ("sw_thermal", throttle::SW_THERMAL),
        ("hw_thermal", throttle::HW_THERMAL),
        ("power_brake", throttle::POWER_BRAKE),
        ("display_clocks", throttle::DISPLAY_CLOCKS),
    ];
    read(source, |lines| lines.lines().try_fold(0, |all, name| Ok(all | choice(name, &reasons)?)))
}

pub fn recovery<'de, Source: Deserializer<'de>>(source: Source) -> Result<Option<u64>, Source::Error> {
    let actions = [
        ("none", 0),
        ("reset", 1),
        ("reboot", 2),
        ("drain_p2p", 3),
        ("drain_and_reset", 4),
        ("recover_imex", 5),
        ("reset_bus", 6),
        ("reboot_system", 7),
    ];
    read(source, |name| choice(name, &actions))
}

fn choice(text: &str, choices: &[(&str, u64)]) -> Result<u64, String> {
    let typed = text.replace(['-', ' '], "_");
    choices.iter().find(|(name, _)| *name == typed).map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
        format!("cannot be {text:?}; use one of {}", names.join(", "))
    })
}
