//! `grant`, `thaw` and `reload`: a person's changes to running sessions.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use guard_protocol::{Choice, Client, Request};
use guard_sys::cgroup::Name;
use guard_sys::text::say;

#[derive(clap::Args)]
pub struct ChoiceArgs {
    /// A session's id, from `status` [default: those of the current project]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// The session of this cgroup or unit
    #[arg(long, value_name = "NAME", conflicts_with = "session")]
    cgroup: Option<PathBuf>,
}

impl ChoiceArgs {
    pub fn choice(self) -> Result<Choice> {
        let cgroup = self.cgroup.map(|name| Name::parse(&name)?.folder()).transpose()?;
        Ok(Choice {
            session: self.session,
            cgroup,
            cwd: std::env::current_dir().unwrap_or_default(),
        })
    }
}

/// Let a running session change a path outside its project
#[derive(clap::Args)]
pub struct GrantArgs {
    /// A file, or a folder with all below it
    path: PathBuf,
    #[command(flatten)]
    sessions: ChoiceArgs,
}

fn send(request: &Request) -> Result<ExitCode> {
    Client::connect()?.call(request)?;
    Ok(ExitCode::SUCCESS)
}

pub fn grant(args: GrantArgs) -> Result<ExitCode> {
    send(&Request::Grant { choice: args.sessions.choice()?, path: std::path::absolute(args.path)? })
}

pub fn thaw(sessions: ChoiceArgs) -> Result<ExitCode> {
    send(&Request::Thaw(sessions.choice()?))
}

pub fn reload() -> Result<ExitCode> {
    send(&Request::Reload).inspect(|_| say("reloaded"))
}
