//! The words in which the judge answers.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Block,
    Kill,
    Freeze,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Protected,
    Project,
    Disposable,
    ToolState,
    Outside,
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub mtime_ns: i64,
}

impl Stamp {
    pub fn of(metadata: &std::fs::Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let seconds = metadata.mtime().saturating_mul(1_000_000_000);
        Self { size: metadata.len(), mtime_ns: seconds.saturating_add(metadata.mtime_nsec()) }
    }
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

/// In rising order of weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LossKind {
    /// What cannot be examined from here.
    Unknown,
    /// More project files than `bulk_delete`.
    Bulk,
    /// Commits that no other reference holds.
    History,
    /// Content that git does not hold and that no guarded session wrote.
    Work,
    /// The whole of a tool's folder.
    ToolState,
    Outside,
    Protected,
}

impl LossKind {
    /// Whether it is about the edits and commits that come and go as a person works.
    pub(crate) fn is_project_work(self) -> bool {
        matches!(self, Self::Work | Self::History)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Bulk => "bulk",
            Self::History => "history",
            Self::Work => "work",
            Self::ToolState => "tool_state",
            Self::Outside => "outside",
            Self::Protected => "protected",
        }
    }
}
