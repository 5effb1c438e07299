//! What the log knows about a session that its person should hear of.

use std::path::PathBuf;

use guard_policy::as_path;

use crate::error::Result;
use crate::record::{Kind, LogRecord};
use crate::selection::{Criteria, Selection};

/// Holds the notable records of a selection.
#[derive(Debug, Default)]
pub struct Highlights {
    /// The session read files in these repositories outside its projects.
    pub read_elsewhere: Vec<PathBuf>,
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

        let mut places = std::collections::HashMap::new();
        selection.narrow(&Criteria { refused: true, ..Criteria::default() })?;
        selection.visit(0, |entry, _| {
            let record = &entry.record;
            if !record.was_shrugged_off() {
                let key = (record.kind.name(), record.subject.clone());
                let place = *places.entry(key).or_insert_with(|| {
                    found.refusals.push((record.clone(), 0));
                    found.refusals.len() - 1
                });
                found.refusals[place].1 += 1 + u64::from(record.detail.repeats.unwrap_or(0));
            }
            Ok(())
        })?;
        Ok(found)
    }
}
