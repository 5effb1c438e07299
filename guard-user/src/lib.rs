//! The `guard-ebpf` program: the command line and the terminal view. The work is done in the
//! library crates, which docs/architecture.md lists.

mod agent;
pub mod cli;
mod columns;
mod watch;
