//! Keeps the agent's tmux servers apart from the person's.
//!
//! A server on the usual socket would take the person's later `tmux` into the session.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use guard_sys::account::Account;

/// The folder of the session's tmux sockets. It goes when this does, unless a server has used it.
pub struct TmuxFolder {
    path: PathBuf,
    account: Account,
}

impl TmuxFolder {
    pub fn give_to(command: &mut Command, account: &Account, session: &str) -> Result<Self> {
        let path = PathBuf::from(format!("/tmp/guard-ebpf-{session}"));
        let made = account.act(|| fs::DirBuilder::new().mode(0o700).create(&path))?;
        made.with_context(|| format!("cannot create {}", path.display()))?;
        command.env("TMUX_TMPDIR", &path);
        Ok(Self { path, account: account.clone() })
    }
}

impl Drop for TmuxFolder {
    fn drop(&mut self) {
        // It fails if the folder holds anything, which may still be in use.
        let _ = self.account.act(|| fs::remove_dir(&self.path));
    }
}
