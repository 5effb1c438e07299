//! A history of the projects' files, from which anything deleted or overwritten can be brought back.
//!
//! Recording: `History` hands events to a `recorder` thread, whose `tracker` scans what changed,
//! saves content in `objects` and appends to the session's `journal`.
//! Reading: a `review` brings the journal up to date, its `timeline` says who changed what, and a
//! `plan` made from that goes to `restore`. Reading needs no controller.

mod absence;
mod attributes;
mod caption;
mod claims;
pub(crate) mod clock;
pub mod commands;
mod coverage;
pub(crate) mod diff;
mod direct;
pub(crate) mod entry;
pub(crate) mod find;
mod frames;
pub(crate) mod git;
mod hearing;
mod history;
mod holders;
mod inbox;
mod journal;
mod known;
mod limits;
mod machine;
pub(crate) mod moment;
mod objects;
mod pending;
pub(crate) mod plan;
mod prune;
mod recorder;
mod repair;
pub(crate) mod report;
pub(crate) mod restore;
pub(crate) mod review;
mod roots;
mod scan;
mod scan_hooks;
mod seals;
mod store;
#[cfg(test)]
mod tests;
pub(crate) mod timeline;
mod tools;
mod tracker;
mod watch;
mod writing;
pub(crate) mod zones;

pub use coverage::{Holdings, Unsaved};
pub use history::History;
pub use limits::Limits;
