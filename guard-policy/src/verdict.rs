//! The words in which the judge answers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A verdict says whether a command may run. Later ones weigh more.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Verdict {
    /// The command runs.
    Allow,
    /// The command waits for a person's answer.
    Ask,
    /// The command is refused.
    Deny,
}

/// A response says what a refusal does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Response {
    /// The command fails, and the session goes on.
    Block,
    /// The process is killed.
    Kill,
    /// The whole session is frozen.
    Freeze,
}

/// The class of a path says what kind of place it lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// It can be read, but not removed, moved or edited.
    Protected,
    /// It belongs to a project, and is not build output.
    Project,
    /// Anything may happen to it.
    Disposable,
    /// It lies in a tool's folder, or in a place that the person has made writable.
    ToolState,
    /// It lies in no place, so it can only be read.
    Outside,
    /// It cannot be opened.
    Hidden,
}

/// A stamp tells the versions of a file apart without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// The file has this many bytes.
    pub size: u64,
    /// It was last modified this many nanoseconds after the epoch.
    pub mtime_ns: i64,
}

impl Stamp {
    /// Takes the stamp from a file's metadata.
    pub fn of(metadata: &std::fs::Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let seconds = metadata.mtime().saturating_mul(1_000_000_000);
        Self { size: metadata.len(), mtime_ns: seconds.saturating_add(metadata.mtime_nsec()) }
    }
}

impl Verdict {
    /// Returns the word that policies and the log use for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

/// A loss is of one of these kinds. Later ones weigh more.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum LossKind {
    /// The loss cannot be examined from here.
    Unknown,
    /// More project files go than `bulk_delete` allows.
    Bulk,
    /// Commits go that no other reference holds.
    History,
    /// Content goes that git does not hold and that no guarded session wrote.
    Work,
    /// The whole of a tool's folder goes.
    ToolState,
    /// Something outside the project changes.
    Outside,
    /// A protected or hidden path is reached.
    Protected,
}

impl LossKind {
    /// Whether it is about the edits and commits that come and go as a person works.
    pub(crate) fn is_project_work(self) -> bool {
        matches!(self, Self::Work | Self::History)
    }

    /// Returns the key that a rule's `action_if` uses for it.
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
