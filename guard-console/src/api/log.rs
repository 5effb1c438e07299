//! Pages through a session's events, and searches them.

use guard_log::EventTable;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::Deserialize;
use serde_json::{Value, json};

use super::sessions::select;
use crate::error::{Error, Result};

const MOST_EVENTS: usize = 3_000_000;
/// A page shows the first rows while the later ones are read.
const ROWS_AT_ONCE: usize = 50_000;
const MOST_ROWS_SHOWN: usize = 1000;
const MOST_TABLES: usize = 3;

/// The sessions that were looked at last, the latest at the end. A row's number is the same in
/// a table that is made again.
#[derive(Default)]
pub struct Tables(Mutex<Vec<(String, EventTable)>>);

#[derive(Deserialize)]
pub struct OutlineWanted {
    session: String,
    /// The page has this many rows.
    known: usize,
}

#[derive(Deserialize)]
pub struct RowsWanted {
    session: String,
    rows: Vec<usize>,
}

#[derive(Deserialize)]
pub struct Search {
    session: String,
    query: String,
    known: usize,
}

impl Tables {
    fn of(&self, session: &str) -> Result<MappedMutexGuard<'_, EventTable>> {
        let mut tables = self.0.lock();
        let table = match tables.iter().position(|(id, _)| id == session) {
            Some(index) => tables.remove(index),
            None => (session.to_owned(), EventTable::new(select(session)?, MOST_EVENTS)),
        };
        if tables.len() == MOST_TABLES {
            tables.remove(0);
        }
        tables.push(table);
        let last = tables.len() - 1;
        Ok(MutexGuard::map(tables, |tables| &mut tables[last].1))
    }

    pub fn outline(
        &self,
        OutlineWanted { session, known }: OutlineWanted,
    ) -> Result<impl serde::Serialize> {
        let mut table = self.of(&session)?;
        let is_at_end = table.read_up_to(known.saturating_add(ROWS_AT_ONCE))?;
        Ok((table.outline(known), is_at_end))
    }

    pub fn rows(&self, RowsWanted { session, rows }: RowsWanted) -> Result<Value> {
        if rows.len() > MOST_ROWS_SHOWN {
            return Err(Error::Refused(format!("ask for at most {MOST_ROWS_SHOWN} rows")));
        }
        let mut table = self.of(&session)?;
        table.read_up_to(rows.iter().max().map_or(0, |last| last.saturating_add(1)))?;
        Ok(json!(table.rows(rows.into_iter())))
    }

    pub fn search(&self, Search { session, query, known }: Search) -> Result<Vec<usize>> {
        let mut table = self.of(&session)?;
        table.read_up_to(known)?;
        Ok(table.search(&query)?)
    }
}
