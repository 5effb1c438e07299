//! What guard-ebpf needs from Linux apart from BPF: users, processes, cgroups, mounts and files.
//!
//! [`rights`] holds the one way in which root opens a file for a user.
#![deny(missing_docs)]

pub mod account;
pub mod cgroup;
pub mod clock;
mod error;
pub mod files;
pub mod heap;
pub mod interfaces;
pub mod mounts;
pub mod process;
pub mod rights;
pub mod sockets;
pub mod state;
pub mod text;
pub mod waker;

pub use error::Error;

/// A number that nobody can guess, for seeds, ids and names.
pub fn random() -> u64 {
    getrandom::u64().expect("every supported kernel has getrandom")
}
