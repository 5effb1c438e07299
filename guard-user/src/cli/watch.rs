//! `watch`: live decisions and open questions in a terminal.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Result, ensure};

/// Follow decisions live, and answer questions with one key
#[derive(clap::Args)]
pub struct Args {
    /// Only this session [default: all of yours]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    guard_sys::state::refuse_if_guarded("watch")?;
    let is_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    ensure!(is_terminal, "`watch` needs a terminal: in a script, use `log --follow` and `pending`");
    let outcome = crate::watch::run(ratatui::try_init()?, args.session);
    ratatui::try_restore()?;
    outcome.map(|()| ExitCode::SUCCESS)
}
