//! The controller: the one process on a machine that runs every session.
//!
//! `controller` starts and ends sessions and serves clients. `session` holds what happens inside
//! one, and reaches the rest only through the trait in `host`. `session/exec.rs` tells the story of
//! one exec. docs/architecture.md lists the threads and the order of the locks.

#![forbid(unsafe_code)]
#![deny(missing_docs)]

pub mod config;
mod controller;
mod error;
mod host;
mod members;
pub mod offline;
mod pause;
mod questions;
mod saved;
mod session;
mod stranded;

pub use self::controller::run;
pub use self::error::Error;
pub use self::pause::Pause;
