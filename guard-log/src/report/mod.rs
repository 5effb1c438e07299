//! The HTML report: one page that holds its data, style and script, and loads nothing.

use std::collections::HashMap;
use std::io::{self, Write};

use guard_policy::as_path;
use guard_sys::text::{inert, shorten};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::describe::{self, Wording};
use crate::error::{Error, Result};
use crate::json;
use crate::phase_history::PhaseHistory;
use crate::query::{LONGEST_CHAIN, LinkedRecord};
use crate::record::{Bytes, Kind};
use crate::selection::Selection;
use crate::session::LoggedSession;
use crate::stream::Cursor;

/// Browsers cap an element's height, and with it the rows of a list that scrolls.
const MOST_EVENTS: usize = 500_000;
const MOST_TEXT_BYTES: usize = 256 << 20;
/// In characters. `log --json` has the rest.
const LONGEST_TEXT: usize = 10_000;

/// An index into the page's list of texts. 0 is the empty text.
type Text = usize;

/// One event. `unpack` in page.js reads it by position, which keeps a page a third the size.
#[derive(Serialize)]
struct PageRow(
    /// The record's id.
    u64,
    /// The time in milliseconds.
    i64,
    /// The row of the command that caused this one, which always comes earlier.
    Option<usize>,
    /// The pid.
    Option<u32>,
    /// Whether the guard objected.
    bool,
    /// The paths that it changed.
    Vec<Text>,
    /// What is shown of it, in the order of `TEXTS` in page.js.
    [Text; 10],
);

/// Holds the events of some sessions, ready to be written as one web page.
pub struct HtmlReport<'a> {
    phases: Vec<PhaseHistory>,
    sessions: Vec<&'a LoggedSession>,
    wording: Wording<'a>,
    rows: Vec<PageRow>,
    /// The row of each exec, by its session and record.
    execs: HashMap<(Text, u64), usize>,
    texts: HashMap<String, Text>,
    text_bytes: usize,
}

impl<'a> HtmlReport<'a> {
    /// Reads the selected records from the logs.
    pub fn read(selection: &'a Selection) -> Result<Self> {
        if selection.is_empty() {
            return Err(Error::NoSessions);
        }
        let mut report = Self::new(selection.sessions().collect());
        let mut stream = selection.stream(Cursor::default(), LONGEST_CHAIN);
        while let Some(entry) = stream.take()? {
            report.add(&entry)?;
        }
        report.phases = PhaseHistory::all(selection)?;
        Ok(report)
    }

    fn new(sessions: Vec<&'a LoggedSession>) -> Self {
        let mut projects = sessions.iter().map(|session| session.projects.first());
        let shared =
            projects.next().flatten().filter(|one| projects.all(|project| project == Some(one)));
        Self {
            wording: Wording {
                project: shared.map(Bytes::as_path),
                user_name: describe::user_name,
            },
            sessions,
            phases: Vec::new(),
            rows: Vec::new(),
            execs: HashMap::new(),
            texts: HashMap::from([(String::new(), 0)]),
            text_bytes: 0,
        }
    }

    /// Adds an entry, and the commands that led to it if they are not there yet.
    fn add(&mut self, entry: &LinkedRecord) -> Result<()> {
        let lineage = entry.chain.iter().rev().map(|exec| &**exec).chain([entry]);
        let session = self.text(inert(&entry.record.session));
        let mut parent = None;
        for member in lineage {
            parent = Some(self.row_of(member, session, parent));
        }
        if self.rows.len() > MOST_EVENTS || self.text_bytes > MOST_TEXT_BYTES {
            return Err(Error::ReportTooLarge {
                events: MOST_EVENTS,
                megabytes: MOST_TEXT_BYTES >> 20,
            });
        }
        Ok(())
    }

    fn row_of(&mut self, entry: &LinkedRecord, session: Text, parent: Option<usize>) -> usize {
        let (record, detail, index) = (&entry.record, &entry.record.detail, self.rows.len());
        if record.kind == Kind::Exec {
            let row = *self.execs.entry((session, record.id)).or_insert(index);
            if row != index {
                return row;
            }
        }
        let wording = self.wording;
        let mut changed = Vec::new();
        if record.kind.changes_a_file() && !record.refused() {
            // A hard link leaves its source as it was.
            let unchanged = if record.kind == Kind::Link { 1 } else { 0 };
            let paths = record.parts().into_iter().skip(unchanged);
            changed.extend(
                paths.map(|path| self.text(describe::path(as_path(path), wording.project))),
            );
        }
        let texts = [
            Some(inert(&record.session)),
            Some(record.kind.name().into()),
            Some(describe::outcome(record).into()),
            Some(wording.subject(record)),
            describe::result(entry),
            describe::why(record),
            detail.instead.as_ref().map(inert),
            wording.answer(record),
            detail.executable.as_ref().map(inert),
            detail.cwd.as_ref().map(inert),
        ];
        let texts = texts.map(|text| text.map_or(0, |text| self.text(text)));
        let time = record.time.as_millisecond();
        let row =
            PageRow(record.id, time, parent, detail.pid, record.objected_to(), changed, texts);
        self.rows.push(row);
        index
    }

    fn text(&mut self, text: String) -> Text {
        let next = self.texts.len();
        *self.texts.entry(shorten(&text, LONGEST_TEXT)).or_insert_with_key(|new| {
            self.text_bytes += new.len();
            next
        })
    }

    /// Writes the page.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut texts = vec![""; self.texts.len()];
        for (text, index) in &self.texts {
            texts[*index] = text;
        }
        let sessions: Vec<String> =
            self.sessions.iter().map(|session| describe::session_summary(session)).collect();
        let about = json!({ "made": Timestamp::now().as_millisecond(), "sessions": sessions, "phases": self.phases });

        // Only the page's own script can run, should any text ever get through as markup.
        let nonce = format!("{:016x}{:016x}", guard_sys::random(), guard_sys::random());
        let page = include_str!("page.html")
            .replace("@NONCE@", &nonce)
            .replace("@STYLE@", include_str!("page.css"))
            .replace(
                "@SCRIPT@",
                concat!(
                    include_str!("list.js"),
                    include_str!("phases.js"),
                    include_str!("page.js")
                ),
            );
        let (before, after) =
            page.split_once("@DATA@").expect("page.html has a place for the data");
        write!(
            out,
            "{before}[{},{},[",
            json::to_inert_string(&about, true)?,
            json::to_inert_string(&texts, true)?
        )?;
        for (index, row) in self.rows.iter().enumerate() {
            out.write_all(if index == 0 { b"" } else { b"," })?;
            serde_json::to_writer(&mut *out, row)?;
        }
        write!(out, "]]{after}")
    }
}
