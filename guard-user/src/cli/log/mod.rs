//! `guard-ebpf log`.

mod records;
mod replay;
pub mod select;
mod suggest;
mod table;
mod tree;
mod verify;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use guard_log::{Cursor, SessionChoice, describe, json};
use guard_sys::text::say;

use self::select::{FilterArgs, ScopeArgs};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    filters: FilterArgs,
    /// Print one JSON object for each record
    #[arg(long)]
    json: bool,
    /// Print JSON with the names of the Elastic Common Schema
    #[arg(long)]
    ecs: bool,
    /// Show each record under the command that caused it
    #[arg(long, conflicts_with_all = ["json", "ecs", "follow", "cursor", "cursor_file"])]
    tree: bool,
    /// Show the commands that led to each record
    #[arg(long)]
    chain: bool,
    /// On a terminal, do not shorten long commands or fold the agent's own helpers
    #[arg(long)]
    full: bool,
    /// Keep printing new records, of every session unless --session names one
    #[arg(long, short)]
    follow: bool,
    /// Begin after the record whose JSON had this cursor
    #[arg(long, conflicts_with = "cursor_file")]
    cursor: Option<Cursor>,
    /// Begin after the cursor in this file, or at the start if there is none, and keep it up to date
    #[arg(long, value_name = "FILE")]
    cursor_file: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the sessions, each with a summary
    Sessions {
        #[command(flatten)]
        scope: ScopeArgs,
        /// Print one JSON object for each session
        #[arg(long)]
        json: bool,
    },
    /// Check that no record was edited, removed or reordered
    Verify(verify::Args),
    /// Show which past commands a policy would decide differently
    Replay(replay::Args),
    /// Propose a policy that allows what was approved again and again
    Suggest(suggest::Args),
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    match args.action.take() {
        Some(Action::Sessions { scope, json }) => list_sessions(&scope, json)?,
        Some(Action::Verify(args)) => return verify::run(args),
        Some(Action::Replay(args)) => replay::run(&args)?,
        Some(Action::Suggest(args)) => suggest::run(&args)?,
        None => records::show(&args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn list_sessions(scope: &ScopeArgs, as_json: bool) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let selection = scope.select(SessionChoice::All)?;
    for session in selection.sessions() {
        if as_json {
            json::write_line(&mut out, &json::session(session))?;
        } else {
            writeln!(out, "{}", describe::session_summary(session))?;
        }
    }
    if selection.sessions().next().is_none() {
        say("no sessions");
    }
    Ok(out.flush()?)
}

impl Args {
    /// A feed goes on across sessions.
    fn is_a_feed(&self) -> bool {
        self.follow || self.cursor.is_some() || self.cursor_file.is_some()
    }
}
