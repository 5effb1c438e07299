//! What the guard offers agents: hooks that answer before a tool runs, their set-up, and MCP.
#![deny(missing_docs)]

pub mod daemons;
pub mod hook;
pub mod init;
pub mod mcp;
