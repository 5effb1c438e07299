//! The summary that the log keeps of each session.

use std::path::Path;

use anyhow::Result;
use guard_policy::redact;
use guard_protocol::event::SessionInfo;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::record::{Answer, Bytes, Kind, Record};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    pub uid: u32,
    pub user: String,
    pub started: Timestamp,
    pub projects: Vec<Bytes>,
    pub cgroup: Bytes,
    pub command: Vec<Bytes>,
    pub audit: bool,
    pub tally: Tally,
}

/// What a session's records add up to, those that were pruned since included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub first_record: u64,
    pub last_record: u64,
    pub last_time: Timestamp,
    pub ended: bool,
    pub exit_status: Option<i32>,
    pub commands: u64,
    pub file_changes: u64,
    pub disposable_deletes: u64,
    /// In an audit, what would have been refused or asked about.
    pub refusals: u64,
    pub approvals: u64,
    pub gaps: u64,
    pub lost: u64,
}

impl Tally {
    pub fn add(&mut self, record: &Record) {
        if self.first_record == 0 {
            self.first_record = record.id;
        }
        self.last_record = record.id;
        self.last_time = self.last_time.max(record.time);
        let (detail, count) = (&record.detail, record.detail.count.unwrap_or(0));
        self.refusals += u64::from(record.objected_to());
        match record.kind {
            Kind::Start => self.ended = false,
            Kind::End => (self.ended, self.exit_status) = (true, detail.exit_status),
            Kind::Exec => self.commands += 1,
            Kind::Churn => self.disposable_deletes = self.disposable_deletes.saturating_add(count),
            Kind::Answer => {
                self.approvals += u64::from(detail.answer.is_some_and(Answer::approves))
            }
            Kind::Gap => (self.gaps, self.lost) = (self.gaps + 1, self.lost.saturating_add(count)),
            kind => self.file_changes += u64::from(kind.changes_a_file() && !record.refused()),
        }
    }
}

impl Session {
    pub fn of(info: &SessionInfo) -> Self {
        Self {
            id: info.id.clone(),
            uid: info.account.uid,
            user: info.account.name.clone(),
            started: info.started,
            projects: info.projects.iter().map(|project| Bytes::of_path(project)).collect(),
            cgroup: Bytes::of_path(&info.cgroup),
            command: redact::argv(&info.command).iter().map(|word| Bytes::new(word)).collect(),
            audit: info.audit,
            tally: Tally::default(),
        }
    }

    /// Whether the path lies in one of its projects.
    pub fn holds(&self, path: &Path) -> bool {
        self.projects.iter().any(|project| path.starts_with(project.as_path()))
    }

    pub(super) fn load(database: &Connection, id: &str) -> Result<Option<Self>> {
        let mut select = database.prepare_cached("SELECT summary FROM sessions WHERE id = ?")?;
        let summary: Option<String> = select.query_row([id], |row| row.get(0)).optional()?;
        Ok(summary.and_then(|summary| serde_json::from_str(&summary).ok()))
    }

    pub(super) fn load_all(database: &Connection) -> Result<Vec<Self>> {
        let mut select = database.prepare("SELECT summary FROM sessions")?;
        let summaries = select.query_map([], |row| row.get::<_, String>(0))?;
        summaries.map(|summary| Ok(serde_json::from_str(&summary?)?)).collect()
    }

    pub(super) fn save(&self, database: &Connection) -> Result<()> {
        let mut insert = database.prepare_cached("REPLACE INTO sessions VALUES (?, ?, ?)")?;
        insert.execute(params![self.id, self.tally.last_record, serde_json::to_string(self)?])?;
        Ok(())
    }
}
