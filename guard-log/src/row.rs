//! A record as the database holds it, and its hash in the chain.

use guard_policy::Verdict;
use guard_sys::clock::{nanoseconds, timestamp};

use crate::error::{Error, Result};
use crate::record::{Kind, LogRecord};

pub type Hash = [u8; 32];

/// A record's columns, exactly as the database holds them and the chain covers them.
pub struct Row<'a> {
    pub id: u64,
    pub time: i64,
    pub session: &'a str,
    pub kind: &'a str,
    pub command: Option<i64>,
    pub verdict: Option<&'a str>,
    pub rule: Option<&'a str>,
    pub subject: &'a [u8],
    pub detail: &'a str,
}

impl<'a> Row<'a> {
    pub const COLUMNS: &'static str =
        "id, time, session, kind, command, verdict, rule, subject, detail";

    pub fn of(record: &'a LogRecord, detail: &'a str) -> Self {
        Self {
            id: record.id,
            time: nanoseconds(record.time),
            session: &record.session,
            kind: record.kind.name(),
            command: record.command.map(u64::cast_signed),
            verdict: record.verdict.map(Verdict::name),
            rule: record.rule.as_deref(),
            subject: &record.subject,
            detail,
        }
    }

    /// From a query that selects `COLUMNS` first.
    pub fn read(row: &'a rusqlite::Row<'_>) -> Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            time: row.get(1)?,
            session: row.get_ref(2)?.as_str()?,
            kind: row.get_ref(3)?.as_str()?,
            command: row.get(4)?,
            verdict: row.get_ref(5)?.as_str_or_null()?,
            rule: row.get_ref(6)?.as_str_or_null()?,
            subject: row.get_ref(7)?.as_bytes()?,
            detail: row.get_ref(8)?.as_str()?,
        })
    }

    pub fn decode(&self) -> Result<LogRecord> {
        let verdicts = [Verdict::Allow, Verdict::Ask, Verdict::Deny];
        let detail = serde_json::from_str(self.detail)
            .map_err(|cause| Error::DamagedRecord { id: self.id, cause })?;
        Ok(LogRecord {
            id: self.id,
            time: timestamp(self.time),
            session: self.session.to_owned(),
            kind: Kind::named(self.kind),
            command: self.command.map(i64::cast_unsigned),
            verdict: verdicts.into_iter().find(|verdict| Some(verdict.name()) == self.verdict),
            rule: self.rule.map(str::to_owned),
            subject: self.subject.to_vec(),
            detail,
        })
    }

    /// BLAKE3 of the hash before and of each column, which has its length in front (-1 for NULL).
    pub fn hash(&self, previous: &Hash) -> Hash {
        let command = self.command.map(i64::to_le_bytes);
        let columns = [
            Some(&self.id.to_le_bytes()[..]),
            Some(&self.time.to_le_bytes()[..]),
            Some(self.session.as_bytes()),
            Some(self.kind.as_bytes()),
            command.as_ref().map(|bytes| &bytes[..]),
            self.verdict.map(str::as_bytes),
            self.rule.map(str::as_bytes),
            Some(self.subject),
            Some(self.detail.as_bytes()),
        ];
        let mut input = Vec::with_capacity(192 + self.subject.len() + self.detail.len());
        input.extend_from_slice(previous);
        for column in columns {
            input.extend_from_slice(&column.map_or(-1, |bytes| bytes.len() as i32).to_le_bytes());
            input.extend_from_slice(column.unwrap_or_default());
        }
        blake3::hash(&input).into()
    }
}

/// What the first record of a log is chained to.
pub fn first_hash(log_id: &str) -> Hash {
    blake3::hash(log_id.as_bytes()).into()
}

pub fn hex(hash: &Hash) -> String {
    blake3::Hash::from(*hash).to_string()
}
