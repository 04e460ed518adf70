//! Durations as Go writes them: `250ms`, `.5s`, `1m30s`.

const UNITS: [(&str, u128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];
const TOO_LONG: &str = "longer than 292 years; use a duration such as 100ms";

/// Returns nanoseconds, or why the text is no duration.
pub fn parse(text: &str) -> Result<i64, String> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Ok(0);
    }
    let in_number = |character: char| character.is_ascii_digit() || character == '.';
    let mut total: u128 = 0;
    loop {
        let (number, after) = rest.split_at(rest.find(|character| !in_number(character)).unwrap_or(rest.len()));
        let (unit, after) = after.split_at(after.find(in_number).unwrap_or(after.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err("not a duration; write one such as 100ms, 0.5s or 1m30s".into());
        }
        if unit.is_empty() {
            return Err(format!("the number has no unit; write {text}ms or {text}s"));
        }
        let known = UNITS.iter().find(|(name, _)| *name == unit);
        let (_, scale) = known.ok_or_else(|| format!("unknown unit {unit:?}; use ns, us, ms, s, m or h"))?;
        // Later digits are worth far less than a nanosecond.
        let fraction = fraction.get(..20).unwrap_or(fraction);
        let part = digits(fraction) * scale / 10u128.pow(fraction.len() as u32);
        total = total.saturating_add(digits(whole).saturating_mul(*scale)).saturating_add(part);
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    let total = i128::try_from(total).map_err(|_| TOO_LONG)?;
    i64::try_from(if text.starts_with('-') { -total } else { total }).map_err(|_| TOO_LONG.into())
}

fn digits(text: &str) -> u128 {
    text.bytes().fold(0, |value: u128, digit| value.saturating_mul(10).saturating_add(u128::from(digit - b'0')))
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;

    #[test]
    fn go_spellings() {
        let cases = [
            ("250ms", 250_000_000),
            (".5s", 500_000_000),
            ("5.s", 5_000_000_000),
            ("1m30s", 90_000_000_000),
            ("100us", 100_000),
            ("1\u{b5}s1\u{3bc}s", 2_000),
            ("-0", 0),
            ("+1h", 3_600_000_000_000),
            ("0.3333333333333333333333333h", 1_199_999_999_999),
            ("-9223372036854775808ns", i64::MIN),
        ];
        for (text, expected) in cases {
            assert_eq!(parse(text), Ok(expected), "{text}");
        }
        for text in ["", "-", "s", ".s", "1", "00", "1.2.3s", "1 s", "1d", "1S", "--1s", "1s1", "9223372036854775808ns"]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts() {
        let mut random = Rng::with_seed(1);
        for _ in 0..5000 {
            let (mut text, mut expected) = (String::new(), 0);
            for _ in 0..random.usize(1..5) {
                let (unit, scale) = UNITS[random.usize(..UNITS.len())];
                let thousandths = random.u128(..100_000_000);
                text += &format!("{}.{:03}{unit}", thousandths / 1000, thousandths % 1000);
                expected += (thousandths * scale / 1000) as i64;
            }
            assert_eq!(parse(&text), Ok(expected), "{text}");
            assert_eq!(parse(&format!("-{text}")), Ok(-expected), "{text}");
        }
    }

    #[test]
    fn noise_is_refused_or_keeps_its_sign() {
        let pieces = ["0", "7", "99999999999999999999999", ".", "-", "+", "s", "ms", "h", "\u{b5}", " ", "學"];
        let mut random = Rng::with_seed(2);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            if let Ok(value) = parse(&text) {
                assert!(value == 0 || (value < 0) == text.starts_with('-'), "{text}");
                assert!(!text.contains([' ', '學']), "{text}");
            }
        }
    }
}
