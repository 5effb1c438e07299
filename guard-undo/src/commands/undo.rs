//! `guard-ebpf undo`

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::undo_text::{Goal, write_outcome, write_plan};
use crate::clock::JournalClock;
use crate::entry::Nanos;
use crate::find::{Catalog, Found};
use crate::git::report::pushes;
use crate::moment::{Moment, shown_time};
use crate::plan::{Plan, Wish};
use crate::review::Review;
use crate::timeline::Timeline;

/// Return files, branches, the index and the stash to the session's start, or to a later moment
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

pub fn run(args: Args, confirm: fn(&str) -> Result<bool>) -> Result<ExitCode> {
    guard_sys::state::refuse_if_guarded("undo changes")?;
    let mut ask = || confirm("Go ahead?");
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
        let mut wish = Wish {
            moment: Nanos::MIN,
            paths,
            all: args.all,
            files_only: args.files_only,
            changed_later,
        };
        let mut plan_from = |review: &Review| -> Result<(Plan, Goal)> {
            let timeline = review.timeline()?;
            review.check_paths(&wish.paths, &timeline)?;
            wish.moment = moment.resolve(&timeline, found.wall_time())?;
            let zones = review.zones(&timeline);
            let pushes =
                if wish.paths.is_empty() { pushes(&zones, wish.moment) } else { Vec::new() };
            let goal = Goal { words: goal_in_words(wish.moment, &timeline.clock), pushes };
            Ok((Plan::new(&zones, &wish), goal))
        };
        let mut review = Review::open(found)?;
        let mut agreed = None;
        if args.dry_run || !args.yes {
            review.catch_up()?;
            let (plan, goal) = plan_from(&review)?;
            write_plan(&plan, &goal, found, &hint, &review, out)?;
            if args.dry_run || plan.is_empty() {
                return Ok(args.dry_run || !(plan.has_losses() || review.is_damaged()));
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

        write_outcome(&plan, &outcome, way_back, found, &mut report)?;
        let _ = out.write_all(&report);
        let is_done = outcome.failed.is_empty() && outcome.unsynced.is_none();
        Ok(is_done && !plan.has_losses() && !review.is_damaged())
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

fn goal_in_words(time: Nanos, clock: &JournalClock) -> String {
    if time <= clock.started() {
        "the session's start".into()
    } else {
        shown_time(clock.wall(time))
    }
}
