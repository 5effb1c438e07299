//! Moments as people give them to `--to`, and as they are shown.

use guard_sys::clock::{nanoseconds, timestamp};

use crate::clock::JournalClock;
use crate::error::{Error, Result};
use crate::path_state::Nanos;
use crate::timeline::Timeline;

#[derive(Clone, Debug, PartialEq)]
pub enum Moment {
    Start,
    /// A step of a timeline, by its number.
    Step(usize),
    /// When the wall clock showed this time.
    Time(Nanos),
    /// A while ago, as a time on the wall clock as it is set now.
    Ago(Nanos),
}

/// Returns the id by which people name the step with this number.
pub fn step_id(number: usize) -> String {
    format!("c{number}")
}

/// The reverse of `step_id`. The `c` may be left out.
pub fn step_number(id: &str) -> Result<usize> {
    id.strip_prefix('c')
        .unwrap_or(id)
        .parse()
        .map_err(|_| Error::NoSuchStep(guard_sys::text::inert(id)))
}

impl Moment {
    /// A bare number is an event in this user's log. `now` is the wall clock. A time of day is the
    /// last one up to `highest`, which is later than `now` if the clock was set back.
    pub fn parse(given: &str, uid: u32, now: Nanos, highest: Nanos) -> Result<Self> {
        let given = given.trim();
        let time_before = |limit: Nanos| {
            let limit = timestamp(limit).to_zoned(jiff::tz::TimeZone::system());
            guard_log::parse_time(given, &limit)
                .map(nanoseconds)
                .map_err(|_| Error::NotAMoment(given.to_owned()))
        };
        if given == "start" {
            Ok(Self::Start)
        } else if let Some(Ok(number)) = given.strip_prefix('c').map(str::parse) {
            Ok(Self::Step(number))
        } else if let Ok(event) = given.parse() {
            Ok(Self::Time(nanoseconds(guard_log::time_of(uid, event)?).saturating_sub(1)))
        } else if given.contains(':') {
            time_before(highest.max(now)).map(Self::Time)
        } else if given == "now" || given.parse::<jiff::Span>().is_ok() {
            time_before(now).map(Self::Ago)
        } else {
            time_before(now).map(Self::Time)
        }
    }

    /// Whether it lies before the start of the session that has this clock. `now` is the wall clock.
    pub fn is_before_start(&self, clock: &JournalClock, now: Nanos) -> bool {
        match *self {
            Self::Start | Self::Step(_) => false,
            Self::Ago(wall) => wall.saturating_sub(clock.ahead()) < clock.started(),
            Self::Time(wall) => {
                let now = now.saturating_sub(clock.ahead());
                wall < clock.started() && clock.occurrences(wall, now).is_empty()
            }
        }
    }

    /// The time on the timeline's clock. `now` is the wall clock.
    pub fn resolve(&self, timeline: &Timeline, now: Nanos) -> Result<Nanos> {
        let clock = &timeline.clock;
        match *self {
            Self::Start => Ok(Nanos::MIN),
            Self::Ago(wall) => Ok(wall.saturating_sub(clock.ahead())),
            Self::Time(wall) => {
                let times = clock.occurrences(wall, now.saturating_sub(clock.ahead()));
                let Some((first, last)) = times.first().zip(times.last()) else {
                    return Ok(clock.nearest(wall));
                };
                if timeline.has_changes_between(*first, *last) {
                    return Err(Error::AmbiguousTime(shown_time(timestamp(wall))));
                }
                Ok(*last)
            }
            Self::Step(number) => {
                let step = number.checked_sub(1).and_then(|place| timeline.steps.get(place));
                step.map(|step| step.time).ok_or_else(|| Error::NoSuchStep(step_id(number)))
            }
        }
    }
}

/// Returns a time in the local zone, in a form that `--to` takes.
pub fn shown_time(time: jiff::Timestamp) -> String {
    time.to_zoned(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn what_is_shown_is_taken_back(number: usize, time: Nanos) {
            prop_assert_eq!(Moment::parse(&step_id(number), 0, 0, 0).unwrap(), Moment::Step(number));
            let shown = timestamp(time).to_string();
            prop_assert_eq!(Moment::parse(&shown, 0, 0, 0).unwrap(), Moment::Time(time));
        }
    }
}
