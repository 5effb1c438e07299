//! The relay: a process of the user's that stands between a session and the databases on this machine.
//!
//! The kernel sends it a session's connections. It passes on what is said, and holds a statement that
//! destroys something until the controller has ruled on it. To learn what such a statement would lose,
//! it puts queries of its own into the client's connection, so it needs no password and keeps none.
#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod connection;
mod controller;
mod mysql;
mod pipe;
mod postgres;
mod process;
mod redis;
mod socket;
mod tls;

pub use self::connection::{Connection, Judge, Shared};
pub use self::process::serve;
pub use self::socket::Socket;
