//! The `guard-ebpf` program: the controller, its clients and the command line.

pub mod account;
mod agent;
mod bell;
mod cgroup;
pub mod cli;
mod config;
mod control;
mod controller;
pub mod event;
mod gate;
mod heap;
mod hook;
mod init;
mod kernel;
pub mod log;
mod mounts;
mod phase;
mod process;
mod questions;
mod random;
mod redact;
mod report;
mod session;
mod state;
mod text;
pub mod undo;
mod watch;
