//! `guard-ebpf undo`

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::changes::{DAMAGED, write_session};
use crate::log::describe::count;
use crate::text;
use crate::undo::clock::JournalClock;
use crate::undo::entry::{Entry, Nanos};
use crate::undo::find::{Catalog, Found};
use crate::undo::moment::{Moment, shown_time, step_id};
use crate::undo::plan::{Left, Plan, Wish};
use crate::undo::report::shown;
use crate::undo::review::Review;
use crate::undo::timeline::Timeline;

/// Return the project's files to the session's start, or to a later moment
#[derive(clap::Args)]
pub struct Args {
    /// Only these files and folders. A file named here is restored whoever changed it
    paths: Vec<PathBuf>,
    /// Go back to just before an event (an id from `changes` or `log`), or to a time ("14:05",
    /// "10m", "2026-03-01 14:05")
    #[arg(long, value_name = "TIME|EVENT")]
    to: Option<String>,
    /// Also take back what was changed only from outside the session
    #[arg(long)]
    all: bool,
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

pub fn run(args: Args) -> Result<ExitCode> {
    crate::state::refuse_if_guarded("undo changes")?;
    let mut ask = || super::confirm("Go ahead?");
    let complete = perform(&args, &Catalog::read()?, &mut io::stdout().lock(), &mut ask)?;
    Ok(if complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns whether everything that was asked for is back.
pub(crate) fn perform(
    args: &Args,
    catalog: &Catalog,
    out: &mut dyn Write,
    ask: &mut dyn FnMut() -> Result<bool>,
) -> Result<bool> {
    let (found, moment, later) = choose(args, catalog)?;
    let paths: Vec<PathBuf> = args.paths.iter().map(|path| catalog.absolute(path)).collect();
    let hint = catalog.hint_at_earlier(found);
    found.owner.act(|| {
        let changed_later = changed_by(&later)?;
        let mut wish = Wish { moment: Nanos::MIN, paths, all: args.all, changed_later };
        let mut plan_from = |review: &Review| -> Result<(Plan, String)> {
            let timeline = review.timeline()?;
            review.check_paths(&wish.paths, &timeline)?;
            wish.moment = moment.resolve(&timeline, found.wall_time())?;
            let goal = goal_in_words(wish.moment, &timeline.clock);
            Ok((Plan::new(&timeline, review.tree(), &wish), goal))
        };
        let mut review = Review::open(found)?;
        let mut agreed = None;
        if args.dry_run || !args.yes {
            review.catch_up()?;
            let (plan, goal) = plan_from(&review)?;
            write_plan(&plan, &goal, found, &hint, &review, out)?;
            if args.dry_run || plan.actions.is_empty() {
                return Ok(args.dry_run || !(has_losses(&plan) || review.is_damaged()));
            } else if !ask()? {
                writeln!(out, "Nothing was changed.")?;
                return Ok(false);
            }
            agreed = Some(plan);
        }
        // Shown afterwards, so that a closed pipe or a pager neither stops it nor hides a failure.
        let mut report = Vec::new();
        let (plan, outcome, way_back) = review.undo(|review| {
            let (plan, goal) = plan_from(review)?;
            match agreed {
                Some(agreed) => ensure!(
                    plan.is_within(&agreed),
                    "the project changed while you were asked, so nothing was done; try again"
                ),
                None => write_plan(&plan, &goal, found, &hint, review, &mut report)?,
            }
            Ok(plan)
        })?;

        let name = |path: &Path| shown(path, found.main_project());
        for (path, aside) in &outcome.set_aside {
            writeln!(
                report,
                "What was at {} could not be saved, and is now {}",
                name(path),
                name(aside)
            )?;
        }
        for (path, error) in &outcome.failed {
            writeln!(report, "Failed: {}: {error}", name(path))?;
        }
        for holder in &outcome.holders {
            let (program, pid) = (text::inert(&holder.program), holder.pid);
            writeln!(
                report,
                "{program} (pid {pid}) had {} open. Restart it, or it may go on with the old content.",
                name(&holder.path)
            )?;
        }
        if let Some(error) = &outcome.unsynced {
            writeln!(report, "Failed to write the restored files to the disk: {error}")?;
        }
        if !plan.actions.is_empty() {
            let done = plan.actions.len() - outcome.failed.len();
            write!(report, "Put back {}.", count(done as u64, "path"))?;
            match way_back.map(step_id) {
                Some(id) => {
                    let session = &found.header.id;
                    writeln!(
                        report,
                        " To undo this: guard-ebpf undo --session {session} --to {id}"
                    )?;
                }
                None => writeln!(report, " The history could not record this; is its disk full?")?,
            }
        }
        let _ = out.write_all(&report);
        let is_done = outcome.failed.is_empty() && outcome.unsynced.is_none();
        Ok(is_done && !has_losses(&plan) && !review.is_damaged())
    })?
}

/// The session, the moment in it, and the later sessions that going back to it crosses.
fn choose<'a>(args: &Args, catalog: &'a Catalog) -> Result<(&'a Found, Moment, Vec<&'a Found>)> {
    let latest = catalog.choose(args.session.as_deref(), &args.paths)?;
    let Some(to) = &args.to else { return Ok((latest, Moment::Start, Vec::new())) };
    let highest = latest.clock()?.highest_wall();
    let moment = Moment::parse(to, latest.owner.uid, latest.wall_time(), highest)?;
    let (found, later) = match args.session {
        None => catalog.reaching_back(latest, &moment)?,
        Some(_) => (latest, Vec::new()),
    };
    Ok((found, moment, later))
}

fn changed_by(sessions: &[&Found]) -> Result<HashSet<PathBuf>> {
    let mut paths = HashSet::new();
    for found in sessions {
        let timeline = Timeline::new(found.stored.records()?);
        let ours = timeline.differences_since(Nanos::MIN).filter(|it| it.is_ours());
        paths.extend(ours.map(|difference| difference.path.to_owned()));
    }
    Ok(paths)
}

/// Whether the plan falls short of what was asked for.
fn has_losses(plan: &Plan) -> bool {
    plan.left.values().any(|left| matches!(left, Left::Lost(_) | Left::Unsure))
}

fn goal_in_words(time: Nanos, clock: &JournalClock) -> String {
    if time <= clock.started() {
        "the session's start".into()
    } else {
        shown_time(clock.wall(time))
    }
}

fn write_plan(
    plan: &Plan,
    goal: &str,
    found: &Found,
    if_empty: &str,
    review: &Review,
    out: &mut dyn Write,
) -> Result<()> {
    let name = |path: &Path| shown(path, found.main_project());
    write_session(found, false, out)?;
    if review.is_damaged() {
        writeln!(out, "{DAMAGED}")?;
    }
    if plan.actions.is_empty() && has_losses(plan) {
        writeln!(out, "Nothing can be put back as it was at {goal}.")?;
    } else if plan.actions.is_empty() {
        write!(out, "Nothing to undo since {goal}.\n{if_empty}")?;
    } else {
        writeln!(out, "Back to {goal}:")?;
    }
    let mut actions: Vec<_> = plan.actions.iter().collect();
    actions.sort_by_key(|(_, action)| (action.wanted.is_none(), action.present.is_some()));
    for (path, action) in actions {
        let (verb, detail) = match (&action.wanted, &action.present, &action.moved_to) {
            (_, _, Some(source)) => ("move", format!(" back from {}", name(source))),
            (None, ..) => ("remove", String::new()),
            (Some(_), None, _) => ("restore", String::new()),
            (Some(wanted), Some(present), _)
                if action.is_only_mode() && wanted.mode == present.mode =>
            {
                ("revert", " (group or attributes)".to_owned())
            }
            (Some(wanted), ..) if action.is_only_mode() => {
                ("chmod", format!(" to {:o}", wanted.mode))
            }
            _ => ("revert", String::new()),
        };
        let is_folder =
            action.wanted.as_ref().or(action.present.as_ref()).is_some_and(Entry::is_folder);
        let slash = if is_folder { "/" } else { "" };
        let outside = match action.keeping_step.map(step_id) {
            Some(id) => format!("  (also edited from outside; `--to {id}` keeps that edit)"),
            None if action.reverts_outside => "  (changed from outside the session)".into(),
            None => String::new(),
        };
        writeln!(out, "  {verb:7}  {}{slash}{detail}{outside}", name(path))?;
    }
    let mut left: Vec<_> = plan.left.iter().map(|(path, left)| (words(*left), path)).collect();
    left.sort();
    for group in left.chunk_by(|one, other| one.0 == other.0) {
        writeln!(out, "{}:", group[0].0)?;
        group.iter().try_for_each(|(_, path)| writeln!(out, "  {}", name(path)))?;
    }
    if review.is_running() && !plan.actions.is_empty() {
        writeln!(out, "The session is still running, and its agent may change these files again.")?;
    }
    Ok(out.flush()?)
}

fn words(left: Left) -> String {
    match left {
        Left::Lost(reason) => format!("Cannot be brought back ({})", reason.words()),
        Left::ChangedOutside => {
            "Left alone, changed only from outside the session (name a file, or use --all)".into()
        }
        Left::Unsure => {
            "Left alone, because it may be your own later work (see `guard-ebpf changes \
                         --diff`; name a file, or use --all)"
                .into()
        }
        Left::Unsaved(reason) => format!("Left alone, new but not saved ({})", reason.words()),
        Left::NotEmpty => "Left alone, new folders with something in them that stays".into(),
    }
}
