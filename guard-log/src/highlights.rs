//! What the log knows about a session that its person should hear of.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use guard_policy::as_path;
use guard_sys::text::inert;

use crate::error::Result;
use crate::record::{Kind, LogRecord};
use crate::selection::{Criteria, Selection};

/// Holds the notable records of a selection.
#[derive(Debug, Default)]
pub struct Highlights {
    /// The session read files in these repositories outside its projects.
    pub read_elsewhere: Vec<PathBuf>,
    /// The session connected to these hosts and servers, each with how often. The most frequent comes first.
    pub connections: Vec<(String, u64)>,
    /// Each record is the first read of a secret by one program.
    pub secrets: Vec<LogRecord>,
    /// These statements have destroyed something in a database. Those that lost the person's data come first.
    pub statements: Vec<LogRecord>,
    /// Each thing that was refused comes once, with how often that was. Those that a program
    /// shrugged off are left out.
    pub refusals: Vec<(LogRecord, u64)>,
}

impl Highlights {
    /// Reads the selection's records, whatever it was narrowed to.
    pub fn of(selection: &mut Selection) -> Result<Self> {
        let mut found = Self::default();
        selection.narrow(&Criteria { kinds: vec![Kind::Elsewhere], ..Criteria::default() })?;
        selection.visit(0, |entry, _| {
            found
                .read_elsewhere
                .extend(entry.record.parts().first().map(|path| as_path(path).to_owned()));
            Ok(())
        })?;
        found.read_elsewhere.sort();
        found.read_elsewhere.dedup();

        let mut connections = BTreeMap::<String, u64>::new();
        selection.narrow(&Criteria { kinds: vec![Kind::Connect], ..Criteria::default() })?;
        selection.visit(0, |entry, _| {
            let record = &entry.record;
            if let Some(remote) = record.parts().first().filter(|_| !record.refused()) {
                *connections.entry(inert(remote)).or_default() += record.times();
            }
            Ok(())
        })?;
        found.connections = connections.into_iter().collect();
        found.connections.sort_by_key(|(_, times)| Reverse(*times));

        selection.narrow(&Criteria { kinds: vec![Kind::Secret], ..Criteria::default() })?;
        selection.visit(0, |entry, _| {
            found.secrets.push(entry.record.clone());
            Ok(())
        })?;

        selection.narrow(&Criteria { kinds: vec![Kind::Statement], ..Criteria::default() })?;
        selection.visit(0, |entry, _| {
            found.statements.extend((!entry.record.refused()).then(|| entry.record.clone()));
            Ok(())
        })?;
        found.statements.sort_by_key(|record| record.detail.loss.is_none());

        let mut places = HashMap::new();
        selection.narrow(&Criteria { refused: true, ..Criteria::default() })?;
        selection.visit(0, |entry, _| {
            let record = &entry.record;
            if !record.was_shrugged_off() {
                let key =
                    (record.kind.name(), record.subject.clone(), record.detail.database.clone());
                let place = *places.entry(key).or_insert_with(|| {
                    found.refusals.push((record.clone(), 0));
                    found.refusals.len() - 1
                });
                found.refusals[place].1 += record.times();
            }
            Ok(())
        })?;
        Ok(found)
    }
}
