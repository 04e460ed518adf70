//! Durations as Go writes them (`250ms`, `.5s`, `1m30s`), and days and weeks.

use fundu::TimeUnit::{Day, Hour, MicroSecond, MilliSecond, Minute, NanoSecond, Second, Week};
use fundu::{CustomDurationParser, CustomTimeUnit};
use std::time::Duration;

const UNITS: [CustomTimeUnit<'_>; 8] = [
    CustomTimeUnit::with_default(NanoSecond, &["ns"]),
    CustomTimeUnit::with_default(MicroSecond, &["us", "\u{b5}s", "\u{3bc}s"]),
    CustomTimeUnit::with_default(MilliSecond, &["ms"]),
    CustomTimeUnit::with_default(Second, &["s", "sec", "second", "seconds"]),
    CustomTimeUnit::with_default(Minute, &["m", "min", "minute", "minutes"]),
    CustomTimeUnit::with_default(Hour, &["h", "hour", "hours"]),
    CustomTimeUnit::with_default(Day, &["d", "day", "days"]),
    CustomTimeUnit::with_default(Week, &["w", "week", "weeks"]),
];
const NO_DURATION: &str = "not a duration; write one such as 100ms, 0.5s, 1m30s or 2d";

/// Returns nanoseconds, or why the text is no duration.
pub fn parse(text: &str) -> Result<i64, String> {
    // In Go a sign applies to all the parts.
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if unsigned != "0" && unsigned.ends_with(|last: char| last.is_ascii_digit() || last == '.') {
        return Err(format!("the number has no unit; write {text}ms or {text}s"));
    }
    // The parser would add up the numbers in 1.2.3s.
    let is_one_number = |between_units: &str| between_units.is_empty() || between_units.parse::<f64>().is_ok();
    if !unsigned.split(char::is_alphabetic).map(str::trim).all(is_one_number) {
        return Err(NO_DURATION.into());
    }
    // Go also allows 1m.5s, in which the parser would take the dot for part of a unit.
    let unsigned = &["h", "m", "s"]
        .iter()
        .fold(unsigned.to_owned(), |text, unit| text.replace(&format!("{unit}."), &format!("{unit}0.")));
    let builder = CustomDurationParser::builder().time_units(&UNITS).disable_exponent().disable_infinity();
    let parsed = builder.parse_multiple(None).allow_time_unit_delimiter().build().parse(unsigned);
    let length = parsed.ok().and_then(|length| Duration::try_from(length).ok());
    let length = length.ok_or(NO_DURATION)?;
    let length_ns = i64::try_from(length.as_nanos()).map_err(|_| "longer than 292 years; write one such as 100ms")?;
    Ok(if text.starts_with('-') { -length_ns } else { length_ns })
}

#[cfg(test)]
mod tests {
    use super::parse;
    use fastrand::Rng;

    #[test]
    fn go_spellings_and_days() {
        let cases = [
            ("250ms", 250_000_000),
            (".5s", 500_000_000),
            ("5.s", 5_000_000_000),
            ("1m30s", 90_000_000_000),
            ("-1m.5s", -60_500_000_000),
            ("1\u{b5}s1\u{3bc}s", 2_000),
            ("-0", 0),
            ("+1h", 3_600_000_000_000),
            ("33.333333333333336ms", 33_333_333),
            ("1d 12 hours", 129_600_000_000_000),
        ];
        for (text, expected) in cases {
            assert_eq!(parse(text), Ok(expected), "{text}");
        }
        for text in ["", "-", "s", ".s", "1", "00", "1.2.3s", "1 5s", "5M", "--1s", "1s1", "9223372036854775808ns"] {
            assert!(parse(text).is_err(), "{text}: {:?}", parse(text));
        }
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts() {
        let units = [("us", 1), ("ms", 1_000), ("s", 1_000_000), ("m", 60_000_000), ("h", 3_600_000_000)];
        let mut random = Rng::with_seed(1);
        for _ in 0..5000 {
            let (mut text, mut expected) = (String::new(), 0);
            for _ in 0..random.usize(1..5) {
                let ((unit, microseconds), thousandths) = (units[random.usize(..5)], random.i64(0..100_000_000));
                text += &format!("{}.{:03}{unit}", thousandths / 1000, thousandths % 1000);
                expected += thousandths * microseconds;
            }
            assert_eq!((parse(&text), parse(&format!("-{text}"))), (Ok(expected), Ok(-expected)), "{text}");
        }
    }

    #[test]
    fn noise_is_refused_or_keeps_its_sign() {
        let pieces = ["0", "7", "99999999999999999999999", ".", "-", "+", "s", "ms", "h", "\u{b5}", " ", "學"];
        let mut random = Rng::with_seed(2);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            if let Ok(value) = parse(&text) {
                assert!((value == 0 || (value < 0) == text.starts_with('-')) && !text.contains('學'), "{text}");
            }
        }
    }
}
