//! Keeps a log within its age and size by removing its oldest records.

use std::num::NonZeroU32;

use guard_sys::clock::nanoseconds;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};
use serde::Deserialize;

use crate::block_bloom::BLOCK;
use crate::error::Result;
use crate::record::{Kind, LogRecord};
use crate::row::{Hash, hex};

/// Holds the `[log]` table of the machine's configuration. The limits apply to each user.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Records are removed after this many days.
    pub max_age_days: NonZeroU32,
    /// The oldest records are removed when a log is larger than this.
    pub max_size_mb: NonZeroU32,
}

impl Default for Retention {
    fn default() -> Self {
        const {
            Self {
                max_age_days: NonZeroU32::new(90).unwrap(),
                max_size_mb: NonZeroU32::new(1024).unwrap(),
            }
        }
    }
}

const HOUR: i64 = 3_600_000_000_000;
/// The most that one transaction removes, so that a refusal never waits long behind it.
const STEP_RECORDS: u64 = 50_000;
const STEP_BYTES: u64 = 32 << 20;

impl Retention {
    fn max_bytes(&self) -> u64 {
        u64::from(self.max_size_mb.get()) << 20
    }

    /// Removes one step of records if a limit is passed. The caller must append the record that
    /// this returns in the same transaction: the chain is checked from the hash in it.
    pub(super) fn prune(&self, database: &Connection) -> Result<Option<LogRecord>> {
        let now = Timestamp::now();
        let max_age = (24 * HOUR).saturating_mul(self.max_age_days.get().into());
        let cutoff = nanoseconds(now).saturating_sub(max_age);
        let mut select_oldest = database
            .prepare_cached("SELECT time FROM records WHERE kind <> 'prune' ORDER BY id LIMIT 1")?;
        let oldest: Option<i64> = select_oldest.query_row([], |row| row.get(0)).optional()?;
        // Some slack on both limits keeps prunes rare.
        let too_old = oldest.is_some_and(|oldest| oldest < cutoff.saturating_sub(HOUR));
        let (used, _) = used_and_free_bytes(database)?;
        let too_large = used > self.max_bytes();
        if !too_old && !too_large {
            return Ok(None);
        }
        let excess = if too_large { used - self.max_bytes() / 10 * 9 } else { 0 };
        let Some(through) = end_of_step(database, cutoff, excess)? else { return Ok(None) };

        let hash: Hash =
            database
                .query_row("SELECT hash FROM records WHERE id = ?", [through], |row| row.get(0))?;
        let removed = database.execute("DELETE FROM records WHERE id <= ?", [through])?;
        database.execute("DELETE FROM sieves WHERE block < ?", [(through + 1) / BLOCK])?;
        database.execute("DELETE FROM sessions WHERE last_record <= ?", [through])?;
        // New records reuse free pages, so the file shrinks only when much of it is free.
        if used_and_free_bytes(database)?.1 > self.max_bytes() / 4 {
            let mut shrink = database.prepare("PRAGMA incremental_vacuum(8192)")?;
            // Each step of the statement frees one page.
            let mut steps = shrink.query([])?;
            while steps.next()?.is_some() {}
        }

        let mut record = LogRecord::new(now, "", Kind::Prune);
        let limit = if too_large {
            format!("the log was larger than {} MB", self.max_size_mb)
        } else {
            format!("they were older than {} days", self.max_age_days)
        };
        record.add_part(limit.as_bytes());
        record.detail.count = Some(removed as u64);
        record.detail.through = Some(through);
        record.detail.through_hash = Some(hex(&hash));
        Ok(Some(record))
    }
}

fn used_and_free_bytes(database: &Connection) -> Result<(u64, u64)> {
    let read = |name| database.pragma_query_value(None, name, |row| row.get::<_, u64>(0));
    let (size, free) = (read("page_size")?, read("freelist_count")?);
    Ok((read("page_count")?.saturating_sub(free) * size, free * size))
}

/// The last of the oldest records that are from before `cutoff` or make up `excess` bytes.
/// The record of an earlier prune holds nothing back, whatever its time.
fn end_of_step(database: &Connection, cutoff: i64, excess: u64) -> Result<Option<u64>> {
    /// The other columns and the index entries, roughly.
    const OVERHEAD: u64 = 110;
    let mut select = database.prepare(
        "SELECT id, iif(kind = 'prune', 0, time), octet_length(subject) + octet_length(detail)
         FROM records ORDER BY id LIMIT ?",
    )?;
    let mut rows = select.query([STEP_RECORDS])?;
    let (mut last, mut bytes) = (None, 0);
    while let Some(row) = rows.next()? {
        if bytes >= STEP_BYTES || bytes >= excess && row.get::<_, i64>(1)? >= cutoff {
            break;
        }
        last = Some(row.get(0)?);
        bytes += row.get::<_, u64>(2)? + OVERHEAD;
    }
    Ok(last)
}
