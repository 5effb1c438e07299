//! A session's way through its phases, read back from the log.

use std::io::{self, Write};

use anyhow::Result;
use guard_policy::phase::Graph;
use guard_sys::text::count;
use guard_sys::text::{inert, shorten};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::describe::{self, Wording};
use crate::filter::Filter;
use crate::reader::Log;
use crate::record::{Bytes, Kind, Record};
use crate::session::Session;
use crate::stream::{Cursor, Stream};
use crate::table;

/// Of one stay. The rest are only counted.
const MOST_REFUSALS_SHOWN: usize = 20;

#[derive(Serialize)]
pub struct History {
    pub session: String,
    /// Empty once the log has pruned the session's first records.
    pub graph: Graph,
    pub stays: Vec<Stay>,
    pub totals: Vec<Total>,
}

#[derive(Serialize)]
pub struct Stay {
    #[serde(skip)]
    record: u64,
    /// `None` after a person switched phases off.
    pub phase: Option<String>,
    pub event: Option<String>,
    /// The person who made or approved the change.
    pub by: Option<String>,
    pub entered: Timestamp,
    pub milliseconds: i64,
    pub refusals: u64,
    pub refused: Vec<String>,
}

#[derive(Serialize)]
pub struct Total {
    pub phase: String,
    pub visits: u64,
    pub milliseconds: i64,
    pub refusals: u64,
}

impl History {
    /// Of the wanted sessions that had phases.
    pub fn all(
        sessions: &[(Log, Session)],
        wanted: impl Fn(&Session) -> bool,
    ) -> Result<Vec<Self>> {
        let sessions = sessions.iter().filter(|(_, session)| wanted(session));
        sessions.filter_map(|(log, session)| Self::read(log, session).transpose()).collect()
    }

    fn read(log: &Log, session: &Session) -> Result<Option<Self>> {
        let records = |filter: Filter| {
            let filter = Filter { session: Some(session.id.clone()), ..filter };
            let mut stream = Stream::new(std::slice::from_ref(log), filter, Cursor::default(), 0);
            std::iter::from_fn(move || stream.take().transpose()).map(|it| it.map(|it| it.record))
        };
        let (graph, stays, totals) = Default::default();
        let mut history = Self { session: session.id.clone(), graph, stays, totals };
        for record in records(Filter { kinds: vec![Kind::Phase], ..Filter::default() }) {
            history.add_change(record?);
        }
        if history.stays.is_empty() {
            return Ok(None);
        }
        let project = session.projects.first().map(Bytes::as_path);
        for record in records(Filter { refused: true, ..Filter::default() }) {
            history.add_refusal(&record?, Wording { project, user_name: table::user_name });
        }
        history.add_up(session.tally.last_time);
        Ok(Some(history))
    }

    fn add_change(&mut self, record: Record) {
        if record.verdict.is_some() {
            return;
        }
        if let Some(graph) = record.detail.graph {
            self.graph = *graph;
        }
        self.stays.push(Stay {
            record: record.id,
            phase: record.detail.phase,
            event: record.detail.event,
            by: record.detail.by.map(table::user_name),
            entered: record.time,
            milliseconds: 0,
            refusals: 0,
            refused: Vec::new(),
        });
    }

    fn add_refusal(&mut self, record: &Record, wording: Wording) {
        let begun = self.stays.partition_point(|stay| stay.record < record.id);
        let Some(stay) = self.stays[..begun].last_mut() else { return };
        stay.refusals += 1;
        if stay.refused.len() < MOST_REFUSALS_SHOWN {
            let kind = if matches!(record.kind, Kind::Exec | Kind::Phase) {
                ""
            } else {
                record.kind.name()
            };
            let (subject, rule) = (shorten(&wording.subject(record), 200), record.rule.as_ref());
            let line = format!("{kind} {subject} ({})", rule.map(inert).unwrap_or_default());
            stay.refused.push(line.trim_start().to_owned());
        }
    }

    fn add_up(&mut self, mut end: Timestamp) {
        for stay in self.stays.iter_mut().rev() {
            stay.milliseconds = (end.as_millisecond() - stay.entered.as_millisecond()).max(0);
            end = stay.entered;
        }
        let total = |phase: &String| {
            let stays = self.stays.iter().filter(|stay| stay.phase.as_ref() == Some(phase));
            Total {
                phase: phase.clone(),
                visits: stays.clone().count() as u64,
                milliseconds: stays.clone().map(|stay| stay.milliseconds).sum(),
                refusals: stays.map(|stay| stay.refusals).sum(),
            }
        };
        self.totals = self.graph.phases.iter().map(total).collect();
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let lasted = |milliseconds| describe::duration(SignedDuration::from_millis(milliseconds));
        writeln!(out, "session {}, phases {}\n", inert(&self.session), inert(&self.graph.name))?;
        writeln!(out, "{:8}  {:14}  {:>7}  ENTERED BY", "TIME", "PHASE", "LASTED")?;
        for stay in &self.stays {
            let clock = stay.entered.to_zoned(TimeZone::system()).strftime("%T");
            let phase = stay.phase.as_ref().map_or("(off)".to_owned(), inert);
            let cause = match (&stay.event, &stay.by) {
                (Some(event), Some(person)) => format!("{}, with {person}'s consent", inert(event)),
                (Some(event), None) => inert(event),
                (None, Some(person)) => person.clone(),
                (None, None) => "the start".to_owned(),
            };
            writeln!(out, "{clock}  {phase:14}  {:>7}  {cause}", lasted(stay.milliseconds))?;
            stay.refused
                .iter()
                .try_for_each(|refusal| writeln!(out, "{:10}refused: {refusal}", ""))?;
            if let more @ 1.. = stay.refusals - stay.refused.len() as u64 {
                writeln!(out, "{:10}and {}", "", count(more, "more refusal"))?;
            }
        }
        writeln!(out, "\n{:14}  {:>6}  {:>7}  REFUSALS", "PHASE", "VISITS", "TOTAL")?;
        for Total { phase, visits, milliseconds, refusals } in &self.totals {
            writeln!(
                out,
                "{:14}  {visits:>6}  {:>7}  {refusals:>8}",
                inert(phase),
                lasted(*milliseconds)
            )?;
        }
        let last = self.stays.last().and_then(|stay| stay.phase.as_deref());
        write!(out, "\n{}", self.graph.mermaid(last))
    }
}
