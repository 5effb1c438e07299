//! Records as lines for a person.

use std::collections::HashMap;
use std::io::{self, Write};

use guard_sys::account::Account;
use guard_sys::text::count;
use guard_sys::text::{command_line, inert, shorten};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use parking_lot::Mutex;

use super::describe::{self, Wording};
use super::query::Entry;
use super::record::{Kind, Record};
use super::session::Session;

/// A user's name, looked up once. Not for the controller, where NSS must not be asked.
pub fn user_name(uid: u32) -> String {
    static KNOWN: Mutex<Option<HashMap<u32, String>>> = Mutex::new(None);
    let look_up = || {
        Account::with_uid(uid).map_or_else(|_| format!("uid {uid}"), |account| inert(account.name))
    };
    KNOWN.lock().get_or_insert_default().entry(uid).or_insert_with(look_up).clone()
}

#[derive(Clone, Copy)]
pub struct Style<'a> {
    pub wording: Wording<'a>,
    /// In characters, for a command or a path.
    pub longest: usize,
    pub colour: bool,
}

impl Style<'_> {
    pub fn subject(&self, record: &Record) -> String {
        shorten(&self.wording.subject(record), self.longest)
    }

    /// Red for a refusal or a gap, yellow for what needed a person.
    pub fn painted(&self, record: &Record, line: String) -> String {
        match record.kind {
            _ if !self.colour => line,
            kind if record.objected_to() || kind == Kind::Gap => format!("\x1b[31m{line}\x1b[0m"),
            Kind::Question | Kind::Answer | Kind::Policy => format!("\x1b[33m{line}\x1b[0m"),
            _ => line,
        }
    }
}

/// `exit 0, 12ms`, if the command has ended.
pub fn result(entry: &Entry) -> Option<String> {
    let ending = describe::ending(entry.exit.as_ref()?)?;
    Some(format!("{ending}, {}", describe::duration(entry.duration()?)))
}

/// The base name of the program that caused the record, and the id of its exec.
fn cause(entry: &Entry) -> Option<String> {
    let exec = &entry.chain.first()?.record;
    let name = super::record::parts(&exec.subject).next()?.rsplit(|byte| *byte == b'/').next()?;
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
        let session = if self.with_session { format!("{session:8}  ") } else { String::new() };
        format!("{id:>7}  {time:10}  {session}{verdict:12}  {kind:10}  ")
    }

    pub fn write(&mut self, out: &mut impl Write, entry: &Entry) -> io::Result<()> {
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
            Kind::Exec => [self.style.wording.answer(record), result(entry)],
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

        let margin = " ".repeat(start.chars().count());
        if let Some(why) = describe::why(record).filter(|_| !record.is_routine()) {
            writeln!(out, "{margin}{}", shorten(&why, self.style.longest))?;
        }
        for exec in entry.chain.iter().filter(|_| self.with_chain) {
            writeln!(out, "{margin}<- #{} {}", exec.record.id, self.style.subject(&exec.record))?;
        }
        Ok(())
    }
}

/// What the session ran, or the cgroup that it guarded.
pub fn title(session: &Session) -> String {
    match session.command.as_slice() {
        [] => format!("cgroup {}", inert(&session.cgroup)),
        command => command_line(command),
    }
}

/// A session in one line.
pub fn summary(session: &Session) -> String {
    let tally = &session.tally;
    let refusal = if session.audit { "would-be refusal" } else { "refusal" };
    let mut facts =
        vec![count(tally.commands, "command"), count(tally.file_changes, "file change")];
    let if_any = [
        (tally.disposable_deletes, "disposable delete"),
        (tally.refusals, refusal),
        (tally.approvals, "approval"),
        (tally.gaps, "gap"),
    ];
    facts.extend(
        if_any.iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(*number, noun)),
    );
    let ending = match (tally.ended, tally.exit_status) {
        (false, _) => "not ended".to_owned(),
        (true, None) => "ended".to_owned(),
        (true, Some(status)) => format!("exit {status}"),
    };
    format!(
        "{}  {}  {}  {}  {}  ({}; {}, {ending})",
        inert(&session.id),
        session.started.to_zoned(TimeZone::system()).strftime("%F %R"),
        inert(&session.user),
        session.projects.first().map(inert).unwrap_or_default(),
        shorten(&title(session), 60),
        facts.join(", "),
        describe::duration(tally.last_time.duration_since(session.started)),
    )
}
