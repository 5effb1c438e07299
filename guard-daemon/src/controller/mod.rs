//! Runs all sessions of a machine. It is either the service, or was started on demand and ends with
//! its last session.
//!
//! `state` holds what its threads share. `lifecycle` and `takeover` start and end sessions, `server`
//! and `requests` serve clients, and `boot` starts it all.

mod boot;
mod cgroup_watcher;
mod choosing;
mod collector;
mod exemptions;
mod gate_link;
mod lifecycle;
mod machine;
mod notifier;
mod registry;
mod request_error;
mod requests;
mod server;
mod state;
mod takeover;
mod watchers;

pub use self::boot::run;
