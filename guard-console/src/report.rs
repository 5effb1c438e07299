//! The HTML report: the console's log and runs as one page that holds its data, and loads nothing.

use std::io::{self, Write};

use guard_log::{EventTable, Outline, PhaseHistory, Selection, TableRows, describe, json};
use jiff::Timestamp;
use serde::Serialize;

use crate::error::Result;
use crate::{SCRIPT, STYLE, unguessable};

/// A browser reads the whole page into one string, whose length is limited.
const MOST_EVENTS: usize = 500_000;

/// Holds the events of some sessions, ready to be written as one web page.
pub struct HtmlReport {
    table: EventTable,
    runs: Vec<PhaseHistory>,
}

#[derive(Serialize)]
struct ReportData<'a> {
    made: Timestamp,
    sessions: Vec<String>,
    runs: &'a [PhaseHistory],
    outline: Outline,
    table: TableRows<'a>,
}

impl HtmlReport {
    /// Reads the selected records from the logs.
    pub fn read(selection: Selection) -> Result<Self> {
        if selection.is_empty() {
            return Err(guard_log::Error::NoSessions.into());
        }
        let runs = PhaseHistory::all(&selection)?;
        let mut table = EventTable::new(selection, MOST_EVENTS);
        table.read_up_to(usize::MAX)?;
        Ok(Self { table, runs })
    }

    /// Writes the page.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let data = ReportData {
            made: Timestamp::now(),
            sessions: self.table.selection().sessions().map(describe::session_summary).collect(),
            runs: &self.runs,
            outline: self.table.outline(0),
            table: self.table.rows(0..),
        };
        // Only the page's own script can run, should any text ever get through as markup.
        let (nonce, data) = (unguessable(), json::to_inert_string(&data, true)?);
        write!(
            out,
            include_str!("report.html"),
            nonce = nonce,
            style = STYLE,
            data = data,
            script = SCRIPT
        )
    }
}
