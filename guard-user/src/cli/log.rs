//! `guard-ebpf log`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use guard_log::describe::Wording;
use guard_log::json;
use guard_log::query::LONGEST_CHAIN;
use guard_log::record::Kind;
use guard_log::stream::{Cursor, Stream};
use guard_log::table::{self, Style, Table};
use guard_log::tree::Tree;
use guard_sys::text::say;

use super::log_select::{Filters, Scope, Selection, Unless};
use super::{log_follow, log_replay, log_suggest, log_verify};

/// In characters, for a command on a terminal.
const LONGEST_SHOWN: usize = 300;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    filters: Filters,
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
    /// Do not shorten long commands on a terminal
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
        scope: Scope,
        /// Print one JSON object for each session
        #[arg(long)]
        json: bool,
    },
    /// Check that no record was edited, removed or reordered
    Verify(log_verify::Args),
    /// Show which past commands a policy would decide differently
    Replay(log_replay::Args),
    /// Propose a policy that allows what was approved again and again
    Suggest(log_suggest::Args),
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    match args.action.take() {
        Some(Action::Sessions { scope, json }) => list_sessions(&scope, json)?,
        Some(Action::Verify(args)) => return log_verify::run(args),
        Some(Action::Replay(args)) => log_replay::run(&args)?,
        Some(Action::Suggest(args)) => log_suggest::run(&args)?,
        None => show(&args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn list_sessions(scope: &Scope, as_json: bool) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let Selection { mut sessions, .. } = scope.select(Unless::All)?;
    sessions.retain(|(_, session)| scope.overlaps(session));
    for (_, session) in &sessions {
        match as_json {
            true => json::write_line(&mut out, &json::session(session))?,
            false => writeln!(out, "{}", table::summary(session))?,
        }
    }
    if sessions.is_empty() {
        say("no sessions");
    }
    Ok(out.flush()?)
}

fn show(args: &Args) -> Result<()> {
    let selection =
        args.scope.select(if args.is_a_feed() { Unless::All } else { Unless::Latest })?;
    if selection.sessions.is_empty() && !args.is_a_feed() {
        say("no session has been recorded yet");
        return Ok(());
    }
    if print(args, &selection)? > 0 || args.is_a_feed() {
        return Ok(());
    }
    if args.scope.session.is_some() {
        say("nothing matches");
    } else if args.filters.path.is_some() {
        // People ask about a file when they miss it, which is often some sessions later.
        say("the latest session did not touch that path; looking in all sessions");
        if print(args, &args.scope.select(Unless::All)?)? == 0 {
            say("nothing matches");
        }
    } else {
        say("nothing in the latest session matches; --session all looks in the others too");
    }
    Ok(())
}

/// Returns how many records matched.
fn print(args: &Args, selection: &Selection) -> Result<u64> {
    let as_json = args.json || args.ecs;
    let mut filter = args.filters.narrow(selection)?;
    filter.with_exits = as_json && args.is_a_feed();
    let with_chain = args.chain || args.filters.path.is_some();
    let depth = if with_chain || args.tree { LONGEST_CHAIN } else { 1 };
    let mut stream = Stream::new(&selection.logs, filter, args.start(selection)?, depth);

    let session = selection.only_session();
    let on_terminal = io::stdout().is_terminal();
    let project =
        session.and_then(|session| session.projects.first()).map(|project| project.as_path());
    let style = Style {
        wording: Wording { project, user_name: table::user_name },
        longest: if on_terminal && !args.full { LONGEST_SHOWN } else { usize::MAX },
        colour: on_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
    };
    let (mut table, mut tree) =
        (Table::new(style, session.is_none(), with_chain), Tree::new(style));
    let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    let mut waiter = args.follow.then(log_follow::Waiter::new);
    let mut saver = log_follow::CursorFile::new(args.cursor_file.as_deref());
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let mut matched = 0;
    loop {
        while let Some(entry) = stream.take()? {
            matched += 1;
            if let Some(session) = session.filter(|_| matched == 1 && !as_json) {
                writeln!(out, "session {}", table::summary(session))?;
            }
            if args.ecs {
                json::write_line(&mut out, &json::ecs(&entry, with_chain, stream.cursor(), &host))?;
            } else if args.json {
                let mut object = json::native(&entry, with_chain);
                object.add("cursor", stream.cursor().to_string());
                json::write_line(&mut out, &object)?;
            } else if args.tree {
                tree.add(&entry);
            } else if entry.record.kind != Kind::Churn || !args.filters.kind.is_empty() {
                table.write(&mut out, &entry)?;
            }
            if matched % 10_000 == 0 {
                saver.save(&mut out, stream.cursor())?;
            }
        }
        tree.write(&mut out, session.is_none())?;
        saver.save(&mut out, stream.cursor())?;
        let Some(waiter) = &mut waiter else { return Ok(matched) };
        let logs = || {
            if session.is_some() { Ok(selection.logs.clone()) } else { args.scope.source.logs() }
        };
        stream.resume(&waiter.changed_logs(logs)?);
    }
}

impl Args {
    /// A feed goes on across sessions.
    fn is_a_feed(&self) -> bool {
        self.follow || self.cursor.is_some() || self.cursor_file.is_some()
    }

    fn start(&self, selection: &Selection) -> Result<Cursor> {
        if let Some(file) = &self.cursor_file {
            return log_follow::CursorFile::read(file);
        }
        let bounded = self.scope.session.is_some() || self.scope.since.is_some();
        match &self.cursor {
            Some(cursor) => Ok(cursor.clone()),
            None if self.follow && !bounded => log_follow::start_of_latest_session(selection),
            None => Ok(Cursor::default()),
        }
    }
}
