//! Events in words, numbered as rows, for the console and the report to page through.

use std::collections::{BTreeMap, HashMap};

use guard_policy::as_path;
use guard_sys::text::{inert, shorten};
use indexmap::IndexSet;
use regex::RegexBuilder;
use rustc_hash::FxBuildHasher;
use serde::Serialize;

use crate::describe::{self, Wording};
use crate::error::{Error, Result};
use crate::query::LinkedRecord;
use crate::record::{Answer, Kind};
use crate::selection::Selection;
use crate::stream::Cursor;

/// In characters. `log --json` has the rest.
const LONGEST_TEXT: usize = 10_000;
const MOST_TEXT_BYTES: usize = 512 << 20;
const MOST_WORDS: usize = 16;

/// An index into the table's texts. 0 is the empty text.
type TextIndex = u32;
/// The places of two of a row's texts. `TEXTS` in the console's `log/source.ts` names all of them.
const SESSION: usize = 0;
const RESULT: usize = 6;
/// A search looks at this many of a row's first texts.
const SEARCHED: usize = 6;

/// The record's id, the pid, and what is shown of it.
#[derive(Clone, Serialize)]
struct TableRow(u64, Option<u32>, [TextIndex; 10]);

/// Says little about many rows, which is enough to lay out a tree and a timeline.
#[derive(Default, Serialize)]
pub struct Outline {
    /// The milliseconds since the row before, or for the first since the epoch.
    steps: Vec<i64>,
    /// How many rows earlier the command stands that caused this one, or 0.
    parents: Vec<usize>,
    /// The bits of `mark`.
    marks: Vec<u8>,
    /// Each row that has changed a file, with its path.
    changes: Vec<(usize, String)>,
}

/// What a row is. `MARK` in the console's `log/source.ts` has the same bits.
mod mark {
    pub const COMMAND: u8 = 1;
    pub const REFUSAL: u8 = 2;
    pub const APPROVAL: u8 = 4;
    pub const GAP: u8 = 8;
    pub const CONNECTION: u8 = 16;
    pub const OF_PROCESS: u8 = 32;
}

/// Holds some rows, with the texts that they use.
#[derive(Serialize)]
pub struct TableRows<'a> {
    rows: Vec<&'a TableRow>,
    texts: BTreeMap<TextIndex, &'a str>,
}

/// Holds the events of some sessions. Each comes after the command that caused it.
pub struct EventTable {
    selection: Selection,
    cursor: Cursor,
    most_rows: usize,
    rows: Vec<TableRow>,
    /// Each row's time in milliseconds, its parent and its marks.
    shapes: Vec<(i64, Option<usize>, u8)>,
    changes: Vec<(usize, TextIndex)>,
    /// The row of each exec, by its session and command.
    execs: HashMap<(TextIndex, u64), usize, FxBuildHasher>,
    texts: IndexSet<Box<str>>,
    text_bytes: usize,
}

impl EventTable {
    /// Returns an empty table, which will take up to `most_rows` of the selection's events.
    pub fn new(mut selection: Selection, most_rows: usize) -> Self {
        selection.filter.with_exits = true;
        Self {
            selection,
            cursor: Cursor::default(),
            most_rows,
            rows: Vec::new(),
            shapes: Vec::new(),
            changes: Vec::new(),
            execs: HashMap::default(),
            texts: IndexSet::from([Box::default()]),
            text_bytes: 0,
        }
    }

    /// Returns what the table is made from.
    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// Reads on until the table has this many rows. Returns whether it has come to the log's end instead.
    pub fn read_up_to(&mut self, rows: usize) -> Result<bool> {
        // Only a period can leave out the commands that led to an event.
        let depth = if self.selection.filter.since.is_some() { crate::LONGEST_CHAIN } else { 0 };
        let mut stream = self.selection.stream(self.cursor.clone(), depth);
        let mut projects = self.selection.sessions().map(|session| session.projects.first());
        let first = projects.next().flatten();
        let shared = first.filter(|_| projects.all(|project| project == first)).cloned();
        drop(projects);
        let project = shared.as_ref().map(|project| project.as_path());
        let wording = Wording { project, user_name: describe::user_name };
        let mut is_at_end = false;
        while self.rows.len() < rows && !is_at_end {
            if self.rows.len() > self.most_rows || self.text_bytes > MOST_TEXT_BYTES {
                self.cursor = stream.cursor().clone();
                let megabytes = MOST_TEXT_BYTES >> 20;
                return Err(Error::TableTooLarge { events: self.most_rows, megabytes });
            }
            let entry = stream.take()?;
            is_at_end = entry.is_none();
            if let Some(entry) = &entry {
                for member in entry.chain.iter().rev().map(|exec| &**exec).chain([entry]) {
                    self.add(member, wording);
                }
            }
        }
        self.cursor = stream.cursor().clone();
        Ok(is_at_end)
    }

    fn add(&mut self, entry: &LinkedRecord, wording: Wording) {
        let (record, detail, index) = (&entry.record, &entry.record.detail, self.rows.len());
        let (session, time) = (self.text(inert(&record.session)), record.time.as_millisecond());
        let parent = record.cause().and_then(|cause| self.execs.get(&(session, cause)).copied());
        if record.kind == Kind::Exit {
            // Its command was still running when that was read.
            if let Some(row) = parent.filter(|row| self.rows[*row].2[RESULT] == 0) {
                let took = jiff::SignedDuration::from_millis(time - self.shapes[row].0);
                self.rows[row].2[RESULT] =
                    self.text(describe::ending_after(record, took).unwrap_or_default());
            }
            return;
        }
        if let Some(command) = record.command.filter(|_| record.kind == Kind::Exec)
            && *self.execs.entry((session, command)).or_insert(index) != index
        {
            return;
        }
        if record.kind.changes_a_file() && !record.refused() {
            // A hard link leaves its source as it was.
            for path in record.parts().into_iter().skip(usize::from(record.kind == Kind::Link)) {
                let path = self.text(describe::path(as_path(path), wording.project));
                self.changes.push((index, path));
            }
        }
        let texts = [
            None,
            Some(record.kind.name().into()),
            Some(describe::outcome(record).into()),
            Some(wording.subject(record)),
            describe::why(record),
            wording.answer(record),
            describe::result(entry),
            detail.instead.as_ref().map(inert),
            detail.executable.as_ref().map(inert),
            detail.cwd.as_ref().map(inert),
        ];
        let mut texts = texts.map(|text| text.map_or(0, |text| self.text(text)));
        texts[SESSION] = session;
        let is_approval =
            record.kind == Kind::Answer && detail.answer.is_some_and(Answer::approves);
        let marks = [
            (mark::COMMAND, record.kind == Kind::Exec),
            (mark::REFUSAL, record.objected_to()),
            (mark::APPROVAL, is_approval),
            (mark::GAP, record.kind == Kind::Gap),
            (mark::CONNECTION, record.kind == Kind::Connect),
            (mark::OF_PROCESS, detail.pid.is_some()),
        ];
        let marks = marks.iter().filter(|(_, applies)| *applies).map(|(bit, _)| bit).sum();
        self.shapes.push((time, parent, marks));
        self.rows.push(TableRow(record.id, detail.pid, texts));
    }

    fn text(&mut self, text: String) -> TextIndex {
        let text = if text.len() > LONGEST_TEXT { shorten(&text, LONGEST_TEXT) } else { text };
        let length = text.len();
        let (index, is_new) = self.texts.insert_full(text.into());
        if is_new {
            self.text_bytes += length;
        }
        index as TextIndex
    }

    /// Returns the outline of the rows from this one on.
    pub fn outline(&self, first: usize) -> Outline {
        let (mut outline, mut before) = (Outline::default(), 0);
        for (index, (time, parent, marks)) in self.shapes.iter().enumerate().skip(first) {
            outline.steps.push(time - std::mem::replace(&mut before, *time));
            outline.parents.push(parent.map_or(0, |parent| index - parent));
            outline.marks.push(*marks);
        }
        let changes = &self.changes[self.changes.partition_point(|(row, _)| *row < first)..];
        let path =
            |(row, path): &(usize, TextIndex)| (*row, self.texts[*path as usize].to_string());
        outline.changes = changes.iter().map(path).collect();
        outline
    }

    /// Returns the rows with these numbers, as far as the table has them.
    pub fn rows(&self, numbers: impl Iterator<Item = usize>) -> TableRows<'_> {
        let rows: Vec<&TableRow> = numbers.map_while(|number| self.rows.get(number)).collect();
        let used = rows.iter().flat_map(|row| row.2);
        let texts = used.map(|index| (index, &*self.texts[index as usize])).collect();
        TableRows { rows, texts }
    }

    /// Returns the numbers of the rows that hold each word of the query, in any case.
    pub fn search(&self, query: &str) -> Result<Vec<usize>> {
        let mut found: Vec<usize> = (0..self.rows.len()).collect();
        for word in query.split_whitespace().take(MOST_WORDS) {
            let word = RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build();
            let (word, mut known) =
                (word.map_err(Error::BadPattern)?, vec![None; self.texts.len()]);
            let mut holds = |text: &TextIndex| {
                let text = *text as usize;
                *known[text].get_or_insert_with(|| word.is_match(&self.texts[text]))
            };
            found.retain(|row| self.rows[*row].2[..SEARCHED].iter().any(&mut holds));
        }
        Ok(found)
    }
}
