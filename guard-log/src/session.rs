//! The summary that the log keeps of each session.

use std::path::Path;

use guard_policy::redact;
use guard_protocol::event::SessionInfo;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::record::{Answer, Bytes, Kind, LogRecord};

/// Describes a session as the log knows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedSession {
    /// The session has this id.
    pub id: String,
    /// Its agent ran under this uid.
    pub uid: u32,
    /// That user had this name.
    pub user: String,
    /// It began at this time.
    pub started: Timestamp,
    /// These were its projects, with the main one first.
    pub projects: Vec<Bytes>,
    /// It guarded this cgroup.
    pub cgroup: Bytes,
    /// It ran this command, which is redacted. The list is empty for a cgroup that was attached.
    pub command: Vec<Bytes>,
    /// It only recorded, and refused nothing.
    pub audit: bool,
    /// Its records add up to this.
    #[serde(rename = "tally")]
    pub totals: SessionTotals,
}

/// Adds up a session's records, including those that were pruned since.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionTotals {
    /// Its first record has this id.
    pub first_record: u64,
    /// Its last record has this id.
    pub last_record: u64,
    /// Its latest record has this time.
    pub last_time: Timestamp,
    /// The session has ended.
    pub ended: bool,
    /// Its command ended with this status.
    pub exit_status: Option<i32>,
    /// This many commands started or were refused.
    pub commands: u64,
    /// This many changes to files went ahead.
    pub file_changes: u64,
    /// This many files were deleted in disposable places.
    pub disposable_deletes: u64,
    /// This many things were refused, or in an audit would have been refused or asked about.
    pub refusals: u64,
    /// A person approved this many questions.
    pub approvals: u64,
    /// Events are missing in this many places.
    pub gaps: u64,
    /// This many events are known to be missing.
    pub lost: u64,
}

impl SessionTotals {
    pub(crate) fn add(&mut self, record: &LogRecord) {
        if self.first_record == 0 {
            self.first_record = record.id;
        }
        self.last_record = record.id;
        self.last_time = self.last_time.max(record.time);
        let (detail, count) = (&record.detail, record.detail.count.unwrap_or(0));
        if record.objected_to() {
            self.refusals += 1;
        }
        match record.kind {
            Kind::Start => self.ended = false,
            Kind::End => (self.ended, self.exit_status) = (true, detail.exit_status),
            Kind::Exec => self.commands += 1,
            Kind::Churn => self.disposable_deletes = self.disposable_deletes.saturating_add(count),
            Kind::Answer if detail.answer.is_some_and(Answer::approves) => self.approvals += 1,
            Kind::Gap => {
                self.gaps += 1;
                self.lost = self.lost.saturating_add(count);
            }
            kind if kind.changes_a_file() && !record.refused() => self.file_changes += 1,
            _ => {}
        }
    }
}

impl LoggedSession {
    pub(crate) fn of(info: &SessionInfo) -> Self {
        Self {
            id: info.id.clone(),
            uid: info.account.uid,
            user: info.account.name.clone(),
            started: info.started,
            projects: info.projects.iter().map(|project| Bytes::of_path(project)).collect(),
            cgroup: Bytes::of_path(&info.cgroup),
            command: redact::argv(&info.command).iter().map(|word| Bytes::new(word)).collect(),
            audit: info.audit,
            totals: SessionTotals::default(),
        }
    }

    /// Whether the path lies in one of its projects.
    pub(crate) fn holds(&self, path: &Path) -> bool {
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
        insert.execute(params![self.id, self.totals.last_record, serde_json::to_string(self)?])?;
        Ok(())
    }
}
