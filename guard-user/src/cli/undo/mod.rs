//! `guard-ebpf undo`

mod text;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use guard_undo::{Catalog, Undo, UndoOptions};

use self::text::{write_preview, write_result};

/// Return files, branches, the index and the stash to the session's start, or to a later moment
#[derive(clap::Args)]
pub struct Args {
    /// Only these files and folders. A file named here is restored whoever changed it
    paths: Vec<PathBuf>,
    /// Go back to just before an event (an id from `changes` or `log`), or to a time ("14:05",
    /// "10m", "2026-03-01 14:05")
    #[arg(long, value_name = "TIME|EVENT")]
    to: Option<String>,
    /// Take back only this step (an id from `changes`; repeatable), and keep later ones. On a conflict nothing changes
    #[arg(long, value_name = "ID", conflicts_with_all = ["to", "all"])]
    step: Vec<String>,
    /// Also take back what was changed only from outside the session
    #[arg(long)]
    all: bool,
    /// Leave HEAD, branches, tags, the index and the stash as they are
    #[arg(long)]
    files_only: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Show the plan and stop
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// This session [default: the latest of the current project, else the latest of all]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    guard_sys::state::refuse_if_guarded("undo changes")?;
    let mut ask = || super::confirm("Go ahead?");
    let complete = perform(&args, &Catalog::read()?, &mut io::stdout().lock(), &mut ask)?;
    Ok(if complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Shows the plan, has `ask` confirm it, and carries it out. Returns whether everything that was
/// asked for is back.
pub fn perform(
    args: &Args,
    catalog: &Catalog,
    out: &mut dyn Write,
    ask: &mut dyn FnMut() -> Result<bool>,
) -> Result<bool> {
    let options = UndoOptions {
        session: args.session.clone(),
        paths: args.paths.clone(),
        to: args.to.clone(),
        steps: args.step.clone(),
        all: args.all,
        files_only: args.files_only,
    };
    let mut undo = Undo::open(catalog, &options)?;
    let mut agreed = None;
    if args.dry_run || !args.yes {
        let preview = undo.preview()?;
        write_preview(&preview, out)?;
        if args.dry_run {
            return Ok(true);
        } else if preview.is_empty() {
            return Ok(!preview.has_losses() && !preview.is_damaged);
        } else if !ask()? {
            writeln!(out, "Nothing was changed.")?;
            return Ok(false);
        }
        agreed = Some(preview);
    }
    let result = undo.carry_out(agreed.as_ref())?;
    let mut report = Vec::new();
    if agreed.is_none() {
        write_preview(&result.preview, &mut report)?;
    }
    write_result(&result, &mut report)?;
    // A reader that has gone must not turn a failure into success.
    let _ = out.write_all(&report);
    Ok(result.is_complete)
}
