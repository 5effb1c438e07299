//! The control socket. A connection carries one request, then notices and a reply, as lines of JSON.

mod client;
mod follower;
mod launch;
mod messages;
mod peer;
mod wire;

pub use client::Client;
pub use follower::Follower;
pub use launch::{NEEDS_ROOT, READY, ask_or_act_alone, ensure_controller, try_lock};
pub use messages::*;
pub use peer::Peer;
pub use wire::Wire;

pub const SOCKET: &str = "/run/guard-ebpf/control";
