//! Moments as people type them.

use jiff::civil::{DateTime, Time};
use jiff::{Span, Timestamp, Zoned};

use crate::error::{Error, Result};

/// Reads a moment such as `2h`, `90 minutes ago`, `yesterday`, `14:30`, `2025-03-01 14:30`, RFC
/// 3339 or `@SECONDS`.
pub fn parse_time(text: &str, now: &Zoned) -> Result<Timestamp> {
    let text = text.trim();
    let moment = match text {
        "now" => now.clone(),
        "today" => now.start_of_day()?,
        "yesterday" => now.yesterday()?.start_of_day()?,
        _ if let Some(Ok(seconds)) = text.strip_prefix('@').map(str::parse) => {
            return Ok(Timestamp::from_second(seconds)?);
        }
        _ if let Ok(moment) = text.parse::<Timestamp>() => return Ok(moment),
        _ if let Ok(local) = text.parse::<DateTime>() => local.to_zoned(now.time_zone().clone())?,
        // Before spans, which can also be written `14:30:00`.
        _ if let Some(time) = time_of_day(text) => {
            let today = now.with().time(time).build()?;
            if today > *now { today.yesterday()? } else { today }
        }
        _ if let Ok(span) = text.parse::<Span>() => now.checked_sub(span.abs())?,
        _ => return Err(Error::NotATime(text.to_owned())),
    };
    Ok(moment.timestamp())
}

fn time_of_day(text: &str) -> Option<Time> {
    let padding = if text.find(':')? == 1 { "0" } else { "" };
    format!("{padding}{text}").parse().ok()
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use super::*;

    #[test]
    fn each_spelling_gives_its_moment() {
        let now = "2025-03-10T10:00:00Z"
            .parse::<Timestamp>()
            .unwrap()
            .to_zoned(TimeZone::fixed(offset(2)));
        for (text, wanted) in [
            ("2h", "2025-03-10T08:00:00Z"),
            ("1h30m", "2025-03-10T08:30:00Z"),
            ("-1w", "2025-03-03T10:00:00Z"),
            ("3 days ago", "2025-03-07T10:00:00Z"),
            ("yesterday", "2025-03-08T22:00:00Z"),
            ("9:15", "2025-03-10T07:15:00Z"),
            ("23:00:00", "2025-03-09T21:00:00Z"),
            ("2025-03-01", "2025-02-28T22:00:00Z"),
            ("2025-03-01 14:30", "2025-03-01T12:30:00Z"),
            ("2025-03-01T14:30:00Z", "2025-03-01T14:30:00Z"),
            ("@60", "1970-01-01T00:01:00Z"),
        ] {
            assert_eq!(parse_time(text, &now).unwrap().to_string(), wanted, "{text}");
        }
        for text in ["", "12", "soon", "25:00", "99999999999d"] {
            assert!(parse_time(text, &now).is_err(), "{text}");
        }
    }
}
