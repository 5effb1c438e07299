//! One line for each event that `attach`, `watch` and the console show as it happens.

use std::fmt;

use guard_protocol::event::{Event, What};
use guard_sys::text::shorten;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::describe::{self, Wording};
use crate::intake::Intake;

const LONGEST_SUBJECT: usize = 1000;

/// Its texts are safe in a terminal, and hold no secrets.
#[derive(Clone, Serialize)]
pub struct Line {
    time: Timestamp,
    /// This is the verdict, or else the kind of event.
    pub label: &'static str,
    text: String,
    /// Nothing about it is worth a second look.
    pub is_routine: bool,
    is_refusal: bool,
}

impl Line {
    /// `intake` has seen the earlier events. Returns `None` for an event that the log leaves out too.
    pub fn of(event: &Event, intake: &mut Intake) -> Option<Self> {
        let record = intake.record(event)?;
        let project = event.session.projects.first().map(AsRef::as_ref);
        let subject =
            shorten(&Wording { project, ..Wording::PLAIN }.subject(&record), LONGEST_SUBJECT);
        let (label, mut text) = match &event.what {
            What::Exec { .. } => (describe::outcome(&record), subject),
            What::Asked { question, .. } => ("question", format!("{question}: {subject}")),
            _ if record.objected_to() => {
                (describe::outcome(&record), format!("{} {subject}", record.kind.name()))
            }
            _ => (record.kind.name(), subject),
        };
        let is_routine = record.is_routine();
        if !is_routine && let Some(why) = describe::why(&record) {
            text += &format!(" ({why})");
        }
        Some(Self { time: event.time, label, text, is_routine, is_refusal: record.objected_to() })
    }
}

impl fmt::Display for Line {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        let time = self.time.to_zoned(TimeZone::system());
        write!(to, "{} {:<12} {}", time.strftime("%H:%M:%S"), self.label, self.text)
    }
}
