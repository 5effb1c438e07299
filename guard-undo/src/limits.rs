//! The `[undo]` table of the configuration.

use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

/// Bounds what the history saves, and how long it keeps that.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Larger files are not saved.
    #[serde(deserialize_with = "size")]
    pub max_file_size: u64,
    /// One user's history may take this many bytes. The oldest sessions make way.
    #[serde(deserialize_with = "size")]
    pub max_total_size: u64,
    /// A session's history is dropped this long after its last entry.
    #[serde(deserialize_with = "age")]
    pub max_age: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_file_size: 100_000_000,
            max_total_size: 10_000_000_000,
            max_age: Duration::from_secs(30 * 24 * 3600),
        }
    }
}

fn size<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    let bytes = match toml::Value::deserialize(from)? {
        toml::Value::Integer(bytes) => bytes.try_into().ok(),
        toml::Value::String(text) => parse_size(&text),
        _ => None,
    };
    bytes.ok_or_else(|| D::Error::custom(r#"expected a size such as "100 MB" or "2 GiB""#))
}

fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let (unit, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |unit| (unit, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit)?;
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)?;
    Some((number * base.powi(power as i32)).round() as u64)
}

fn age<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    let value = toml::Value::deserialize(from)?;
    let span = value.as_str().and_then(|text| text.trim().parse::<jiff::Span>().ok());
    span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| duration.try_into().ok())
        .ok_or_else(|| D::Error::custom(r#"expected an age such as "12 hours" or "30 days""#))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn limits_are_read_as_people_write_them() {
        let text = "max_file_size = '1.5 MiB'\nmax_total_size = 4096\nmax_age = '2 weeks'";
        let max_age = Duration::from_secs(14 * 24 * 3600);
        let wanted = Limits { max_file_size: 3 << 19, max_total_size: 4096, max_age };
        assert_eq!(toml::from_str(text), Ok(wanted));
        assert_eq!(toml::from_str(""), Ok(Limits::default()));
    }

    #[test]
    fn a_bad_limit_is_refused_with_its_line() {
        for bad in ["max_age = 30", "max_age = '-1d'", "max_file_size = '-1'", "max_size = 1"] {
            let error = toml::from_str::<Limits>(&format!("\n{bad}")).unwrap_err();
            assert!(error.to_string().contains("line 2"), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn sizes_scale_by_their_unit(number: u32, space in " ?", junk in "[h-j]{2}\\PC*") {
            let parsed = |unit: &str| parse_size(&format!("{number}{space}{unit}"));
            prop_assert_eq!(parsed("kB"), Some(u64::from(number) * 1000));
            prop_assert_eq!(parsed("MiB"), Some(u64::from(number) << 20));
            prop_assert_eq!(parsed(&junk), None);
        }
    }
}
