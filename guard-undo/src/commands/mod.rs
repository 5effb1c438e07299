//! What `changes` and `undo` do.

pub mod changes;
pub mod undo;
mod undo_text;
