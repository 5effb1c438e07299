//! A history of the projects' files, from which anything deleted or overwritten can be brought back.
//!
//! The controller records a session through a [`History`]. That hands events to a `recorder` thread,
//! whose `tracker` scans what changed, saves content in `objects` and appends to the `journal`.
//!
//! A client finds sessions in the [`Catalog`], lists one with [`Changes`] and takes it back with
//! [`Undo`]. Both work through a `review`, which brings the journal up to date. Its `timeline` says
//! who changed what, and a `plan` made from that goes to `restore`. None of this needs a controller.
#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod attribute_table;
mod attributes;
mod caption;
mod captions;
mod catalog;
mod changes;
mod claims;
mod clock;
mod coverage;
mod diff;
mod direct;
#[cfg(test)]
mod early_format;
mod error;
mod frames;
mod git;
mod history;
mod inbox;
mod journal;
mod known;
mod limits;
mod listing;
mod machine;
mod moment;
mod objects;
mod orphan;
mod path_state;
mod pins;
mod plan;
mod preview;
mod prune;
mod recorder;
mod repair;
mod report;
mod restore;
mod review;
mod scan;
mod scan_hooks;
mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod timeline;
mod tools;
mod tracker;
mod undo;
mod unrecorded;
mod watch;
mod wording;
mod zones;

pub use catalog::{Catalog, SessionSummary};
pub use changes::{Changes, ChangesOptions, ListedChange, ListedStep, NetChanges};
pub use coverage::{Holdings, Unsaved};
pub use diff::{DiffHunk, DiffLine, FileDiff};
pub use error::Error;
pub use history::History;
pub use limits::Limits;
pub use moment::{shown_time, step_id};
pub use path_state::UnsavedReason;
pub use preview::UndoPreview;
pub use report::git::Push;
pub use report::shown as shown_path;
pub use report::summary::ChangeGroup;
pub use restore::RestoreOutcome;
pub use restore::git::BackupReference;
pub use restore::holders::FileHolder;
pub use scan_hooks::{IsDisposable, Tell};
pub use undo::{Undo, UndoOptions, UndoResult};
