//! Matching records from several logs as one stream, and the cursor that resumes it.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::query::{self, LinkedRecord};
use crate::reader::Log;
use crate::store;

/// Remembers the last record read from each log, by the log's id. A log that it does not name is
/// unread.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cursor(BTreeMap<String, u64>);

const CURSOR_VERSION: &str = "v1";

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(CURSOR_VERSION)?;
        for (log, id) in &self.0 {
            write!(out, ".{log}-{id}")?;
        }
        Ok(())
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.trim_start_matches('\u{feff}').trim().split('.');
        let position = |part: &str| {
            let (log, id) = part.split_once('-')?;
            Some((log.to_owned(), id.parse::<i64>().ok()?.try_into().ok()?))
        };
        let known = parts.next() == Some(CURSOR_VERSION);
        let positions = parts.map(position).collect::<Option<_>>().filter(|_| known);
        positions.map(Self).ok_or(Error::NotACursor)
    }
}

impl Cursor {
    /// Skips the records of `log` up to `id`, or all that it has now.
    pub(crate) fn skip(&mut self, log: &Log, id: Option<u64>) -> Result<()> {
        let head = log.read(store::head)?;
        self.0.insert(head.log, id.unwrap_or(head.id));
        Ok(())
    }
}

/// Hands out the matching records of several logs.
pub struct Stream {
    filter: Filter,
    depth: usize,
    sources: Vec<Source>,
    cursor: Cursor,
}

struct Source {
    log: Log,
    id: String,
    waiting: VecDeque<LinkedRecord>,
    through: u64,
    at_end: bool,
}

impl Stream {
    /// Starts after `cursor`. `depth` says how many of the execs that led to each record to fetch.
    pub fn new(logs: &[Log], filter: Filter, cursor: Cursor, depth: usize) -> Self {
        let mut stream = Self { filter, depth, sources: Vec::new(), cursor };
        stream.resume(logs);
        stream
    }

    /// Goes on, after the end, with what has been written since in these logs.
    pub(crate) fn resume(&mut self, logs: &[Log]) {
        let source = |log: &Log| Source {
            log: log.clone(),
            id: String::new(),
            waiting: VecDeque::new(),
            through: 0,
            at_end: false,
        };
        self.sources = logs.iter().map(source).collect();
    }

    /// Returns the place just after the last record taken.
    pub fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    /// Returns the next record. Each log's records keep their order, and the logs are merged by
    /// time.
    pub fn take(&mut self) -> Result<Option<LinkedRecord>> {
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
