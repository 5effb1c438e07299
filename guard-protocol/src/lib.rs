//! What the controller and its clients say to each other, and the client's end of the socket.
//!
//! A connection carries one [`Request`], then notices and a [`Reply`], as lines of JSON. What
//! happens in a session is an [`event::Event`], which the log, undo and live clients all receive.
#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod bytes;
mod client;
pub mod console;
mod error;
pub mod event;
mod follower;
mod hook;
mod launch;
mod message;
mod peer;
pub mod phase;
mod plan;
mod question;
pub mod relay;
mod status;
mod wire;

pub use client::Client;
pub use error::Error;
pub use follower::Follower;
pub use hook::{HookCall, HookQuery, HookRefusal, Refusal, SessionContext};
pub use launch::{READY, ask_or_act_alone, ensure_controller, try_lock};
pub use message::{Choice, Reply, Request};
pub use peer::Peer;
pub use plan::{Mode, SessionOrigin, SessionPlan};
pub use question::{Question, RefusedFile};
pub use status::{AttachMethod, ControllerStatus, SessionStatus, Status, Stranded};
pub use wire::Wire;

/// Where the controller listens.
pub const SOCKET: &str = "/run/guard-ebpf/control";
