//! The forensic log: one hash-chained SQLite database for each user.
//!
//! An event goes from `writer` through `queue` and `intake` to `store` and `journal`. It comes
//! back through `reader`, `query` and `stream`. `files` says how the two sides share a database.

mod backlog;
mod block_bloom;
pub mod describe;
mod files;
pub mod filter;
pub mod intake;
pub mod journal;
pub mod json;
mod phase_history;
pub mod query;
mod queue;
pub mod reader;
pub mod record;
pub mod replay;
pub mod report;
mod retention;
mod row;
pub mod session;
mod store;
pub mod stream;
pub mod table;
mod time;
pub mod tree;
pub mod verify;
mod writer;

pub use files::Locations;
pub use phase_history::History as PhaseHistory;
pub use reader::time_of;
pub use retention::Retention;
pub use time::parse_time;
pub use writer::Writer;
