//! The forensic log: one hash-chained SQLite database for each user.
//!
//! The controller hands events to a [`Writer`]. They pass `queue` and `intake` on their way to
//! `store` and `journald`.
//!
//! A client turns a [`Scope`] into a [`Selection`]. From that it gets a [`Stream`] of records, which
//! a [`LogFollower`] keeps going, or a [`replay`], a [`PhaseHistory`] or an [`EventTable`].
//! [`verify()`] checks the chains. `files` says how writers and readers share a database.
#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod backlog;
mod block_bloom;
pub mod describe;
mod error;
mod files;
mod filter;
mod follow;
mod helpers;
mod highlights;
pub mod intake;
mod journald;
pub mod json;
pub mod live;
mod phase_history;
mod query;
mod queue;
mod reader;
pub mod record;
pub mod replay;
mod retention;
mod row;
mod selection;
mod session;
mod store;
mod stream;
mod table;
mod time;
mod verify;
mod writer;

pub use error::Error;
pub use files::Locations;
pub use filter::{Filter, Pattern};
pub use follow::{CursorFile, LogFollower, WaitEnd};
pub use helpers::is_helpers_work;
pub use highlights::Highlights;
pub use phase_history::{PhaseHistory, PhaseStay, PhaseTotal};
pub use query::{LONGEST_CHAIN, LinkedRecord};
pub use reader::{Log, time_of};
pub use retention::Retention;
pub use selection::{Criteria, Scope, Selection, SessionChoice};
pub use session::{LoggedSession, SessionTotals};
pub use stream::{Cursor, Stream};
pub use table::{EventTable, Outline, TableRows};
pub use time::parse_time;
pub use verify::{Findings, VerifyOptions, verify};
pub use writer::Writer;
