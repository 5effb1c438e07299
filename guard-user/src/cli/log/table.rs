//! Records as lines for a person.

use std::io::{self, Write};

use anstyle::AnsiColor;
use guard_log::LinkedRecord;
use guard_log::describe::{self, Wording};
use guard_log::record::{Kind, LogRecord};
use guard_sys::text::{inert, shorten};
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::columns::{pad, width};

#[derive(Clone, Copy)]
pub struct Style<'a> {
    pub wording: Wording<'a>,
    /// A command or a path is cut after this many characters.
    pub longest: usize,
    pub colour: bool,
}

impl Style<'_> {
    pub fn subject(&self, record: &LogRecord) -> String {
        shorten(&self.wording.subject(record), self.longest)
    }

    /// Red for a refusal or a gap, yellow for what needed a person.
    pub fn painted(&self, record: &LogRecord, line: String) -> String {
        let colour = match record.kind {
            _ if !self.colour => return line,
            kind if record.objected_to() || kind == Kind::Gap => AnsiColor::Red,
            Kind::Question | Kind::Answer | Kind::Policy => AnsiColor::Yellow,
            _ => return line,
        };
        let style = colour.on_default();
        format!("{style}{line}{style:#}")
    }
}

/// The base name of the program that caused the record, and the id of its exec.
fn cause(entry: &LinkedRecord) -> Option<String> {
    let exec = &entry.chain.first()?.record;
    let name = exec.parts().into_iter().next()?.rsplit(|byte| *byte == b'/').next()?;
    Some(format!("by {} #{}", shorten(&inert(name), 40), exec.id))
}

pub struct Table<'a> {
    style: Style<'a>,
    with_session: bool,
    with_chain: bool,
    zone: TimeZone,
    day: Option<Date>,
}

impl<'a> Table<'a> {
    pub fn new(style: Style<'a>, with_session: bool, with_chain: bool) -> Self {
        Self { style, with_session, with_chain, zone: TimeZone::system(), day: None }
    }

    fn columns(&self, [id, time, session, verdict, kind]: [&str; 5]) -> String {
        let session = if self.with_session { pad(session, 8) + "  " } else { String::new() };
        format!("{id:>7}  {time:10}  {session}{verdict:12}  {kind:10}  ")
    }

    pub fn write(&mut self, out: &mut impl Write, entry: &LinkedRecord) -> io::Result<()> {
        let record = &entry.record;
        let time = self.zone.to_datetime(record.time);
        // The heading names the day, and comes again when that changes.
        if self.day.replace(time.date()) != Some(time.date()) {
            let day = time.date().to_string();
            writeln!(out, "{}WHAT", self.columns(["ID", &day, "SESSION", "VERDICT", "KIND"]))?;
        }
        let (id, clock) = (record.id.to_string(), time.strftime("%H:%M:%S").to_string());
        let start = self.columns([
            &id,
            &clock,
            &inert(&record.session),
            describe::outcome(record),
            record.kind.name(),
        ]);
        let notes = match record.kind {
            Kind::Exec => [self.style.wording.answer(record), describe::result(entry)],
            _ => [cause(entry), None],
        };
        let notes: Vec<String> = notes.into_iter().flatten().collect();
        let notes =
            if notes.is_empty() { String::new() } else { format!("  ({})", notes.join("; ")) };
        writeln!(
            out,
            "{}",
            self.style.painted(record, format!("{start}{}{notes}", self.style.subject(record)))
        )?;

        let margin = " ".repeat(width(&start));
        if !record.is_routine()
            && let Some(why) = describe::why(record)
        {
            writeln!(out, "{margin}{}", shorten(&why, self.style.longest))?;
        }
        if self.with_chain {
            for exec in &entry.chain {
                let command = self.style.subject(&exec.record);
                writeln!(out, "{margin}<- #{} {command}", exec.record.id)?;
            }
        }
        Ok(())
    }
}
