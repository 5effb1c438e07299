//! Matching records from several logs as one stream, and the cursor that resumes it.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};

use super::filter::Filter;
use super::query::{self, Entry};
use super::reader::Log;
use super::store;

/// The last record read from each log, by the log's id. A log that it does not name is unread.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cursor(BTreeMap<String, u64>);

const CURSOR_VERSION: &str = "v1";

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(CURSOR_VERSION)?;
        self.0.iter().try_for_each(|(log, id)| write!(out, ".{log}-{id}"))
    }
}

impl FromStr for Cursor {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.trim_start_matches('\u{feff}').trim().split('.');
        let position = |part: &str| {
            let (log, id) = part.split_once('-')?;
            Some((log.to_owned(), id.parse::<i64>().ok()?.try_into().ok()?))
        };
        let known = parts.next() == Some(CURSOR_VERSION);
        let positions = parts.map(position).collect::<Option<_>>().filter(|_| known);
        positions.map(Self).context("this is not a cursor from `guard-ebpf log --json`")
    }
}

impl Cursor {
    /// Skips the records of `log` up to `id`, or all that it has now.
    pub fn skip(&mut self, log: &Log, id: Option<u64>) -> Result<()> {
        let head = log.read(store::head)?;
        self.0.insert(head.log, id.unwrap_or(head.id));
        Ok(())
    }
}

pub struct Stream {
    filter: Filter,
    depth: usize,
    sources: Vec<Source>,
    cursor: Cursor,
}

struct Source {
    log: Log,
    id: String,
    waiting: VecDeque<Entry>,
    through: u64,
    at_end: bool,
}

impl Stream {
    /// `depth` is how many of the execs that led to each record to fetch.
    pub fn new(logs: &[Log], filter: Filter, cursor: Cursor, depth: usize) -> Self {
        let mut stream = Self { filter, depth, sources: Vec::new(), cursor };
        stream.resume(logs);
        stream
    }

    /// After the end: goes on with what has been written since, in these logs.
    pub fn resume(&mut self, logs: &[Log]) {
        let source = |log: &Log| Source {
            log: log.clone(),
            id: String::new(),
            waiting: VecDeque::new(),
            through: 0,
            at_end: false,
        };
        self.sources = logs.iter().map(source).collect();
    }

    /// Stands just after the last entry taken.
    pub fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    /// Each log's entries in their order, and the logs merged by time.
    pub fn take(&mut self) -> Result<Option<Entry>> {
        for source in &mut self.sources {
            while source.waiting.is_empty() {
                if !source.id.is_empty() {
                    self.cursor.0.insert(source.id.clone(), source.through);
                }
                if source.at_end {
                    break;
                }
                let page = source.log.read(|database| {
                    let after = self.cursor.0.get(&store::head(database)?.log).copied();
                    query::page(database, &self.filter, after.unwrap_or(0), self.depth)
                })?;
                (source.id, source.through, source.at_end) = (page.log, page.through, page.is_last);
                source.waiting = page.entries.into();
            }
        }
        let ready = self.sources.iter_mut().filter(|source| !source.waiting.is_empty());
        let Some(source) = ready.min_by_key(|source| source.waiting[0].record.time) else {
            return Ok(None);
        };
        self.cursor.0.insert(source.id.clone(), source.waiting[0].record.id);
        Ok(source.waiting.pop_front())
    }
}
