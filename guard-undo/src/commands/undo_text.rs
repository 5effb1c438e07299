//! What `guard-ebpf undo` prints: its plan, and how that went.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use guard_sys::text;
use guard_sys::text::count;

use super::changes::{DAMAGED, write_session};
use crate::entry::Entry;
use crate::find::Found;
use crate::git::name_in;
use crate::git::report::{Push, is_setting, label};
use crate::moment::step_id;
use crate::plan::{Action, Left, Plan};
use crate::report::shown;
use crate::restore::Outcome;
use crate::review::Review;

/// The moment that an undo goes back to.
pub struct Goal {
    pub words: String,
    /// What has been pushed since.
    pub pushes: Vec<Push>,
}

pub fn write_plan(
    plan: &Plan,
    goal: &Goal,
    found: &Found,
    if_empty: &str,
    review: &Review,
    out: &mut dyn Write,
) -> Result<()> {
    let (root, moment) = (found.main_project(), &goal.words);
    write_session(found, false, out)?;
    if review.is_damaged() {
        writeln!(out, "{DAMAGED}")?;
    }
    if plan.is_empty() && plan.has_losses() {
        writeln!(out, "Nothing can be put back as it was at {moment}.")?;
    } else if plan.is_empty() {
        write!(out, "Nothing to undo since {moment}.\n{if_empty}")?;
    } else {
        writeln!(out, "Back to {moment}:")?;
    }
    for line in action_lines(plan, root) {
        writeln!(out, "  {line}")?;
    }
    let mut left: Vec<_> = plan.left.iter().map(|(path, left)| (words(*left), path)).collect();
    left.sort();
    for group in left.chunk_by(|one, other| one.0 == other.0) {
        writeln!(out, "{}:", group[0].0)?;
        group.iter().try_for_each(|(_, path)| writeln!(out, "  {}", shown(path, root)))?;
    }
    if !goal.pushes.is_empty() {
        writeln!(out, "Pushed, which cannot be taken back:")?;
        goal.pushes.iter().try_for_each(|push| writeln!(out, "  {}", push.text))?;
    }
    if review.is_running() && !plan.is_empty() {
        writeln!(out, "The session is still running, and its agent may change these files again.")?;
    }
    Ok(out.flush()?)
}

/// A line for each action that a person would know. A worktree that goes is one line.
fn action_lines(plan: &Plan, root: &Path) -> Vec<String> {
    let goes = |path: &Path| plan.actions.get(path).is_some_and(|action| action.wanted.is_none());
    let links = plan.actions.keys().filter(|path| path.ends_with(".git") && goes(path));
    let worktrees: Vec<&Path> =
        links.filter_map(|link| link.parent()).filter(|tree| goes(tree)).collect();
    let is_folded =
        |path: &Path| worktrees.iter().any(|tree| path != *tree && path.starts_with(tree));
    let mut actions: Vec<(&PathBuf, &Action)> =
        plan.all_actions().filter(|(path, _)| !is_folded(path)).collect();
    actions.sort_by_key(|(_, action)| {
        (action.git.is_some(), action.wanted.is_none(), action.present.is_some())
    });
    let line = |(path, action): (&PathBuf, &Action)| match &action.git {
        Some(git) if !is_setting(name_in(git, path)) => {
            let comes_or_goes = plan.actions.get(git).is_some_and(|whole| !whole.is_only_mode());
            let label = label(git, path, action.present.as_ref(), action.wanted.as_ref());
            label
                .filter(|_| !comes_or_goes)
                .map(|label| format!("{:7}  {}", label.word, label.shown(root)))
        }
        _ => Some(file_line(path, action, root)),
    };
    actions.into_iter().filter_map(line).collect()
}

fn file_line(path: &Path, action: &Action, root: &Path) -> String {
    let (verb, detail) = match (&action.wanted, &action.present, &action.moved_to) {
        (_, _, Some(source)) => ("move", format!(" back from {}", shown(source, root))),
        (None, ..) => ("remove", String::new()),
        (Some(_), None, _) => ("restore", String::new()),
        (Some(wanted), Some(present), _)
            if action.is_only_mode() && wanted.mode == present.mode =>
        {
            ("revert", " (group or attributes)".to_owned())
        }
        (Some(wanted), ..) if action.is_only_mode() => ("chmod", format!(" to {:o}", wanted.mode)),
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
    format!("{verb:7}  {}{slash}{detail}{outside}", shown(path, root))
}

fn words(left: Left) -> String {
    const OVERRULE: &str = "name a file, or use --all";
    match left {
        Left::Lost(reason) => format!("Cannot be brought back ({})", reason.words()),
        Left::ChangedOutside => {
            format!("Left alone, changed only from outside the session ({OVERRULE})")
        }
        Left::Unsure => format!(
            "Left alone, because it may be your own later work (see `guard-ebpf changes --diff`; {OVERRULE})"
        ),
        Left::Unsaved(reason) => format!("Left alone, new but not saved ({})", reason.words()),
        Left::NotEmpty => "Left alone, new folders with something in them that stays".into(),
        Left::ChangedSince => {
            format!("Left alone, changed from outside after the session's change ({OVERRULE})")
        }
        Left::OnAnotherCommit => {
            format!("Left alone, because you have switched, pulled or committed since ({OVERRULE})")
        }
        Left::CheckedOut => "Left alone, new branches that you have checked out".into(),
        Left::NewRepository => {
            "Left alone, new repositories, which hold the session's commits".into()
        }
        Left::ChangedAfterMove => "Changed after it was moved; run undo once more for that".into(),
        Left::RenewedLogin => {
            format!(
                "Left alone, logins that were renewed, so that the old ones may not work ({OVERRULE})"
            )
        }
    }
}

/// `way_back` is the number of the step that leads back to before the undo.
pub fn write_outcome(
    plan: &Plan,
    outcome: &Outcome,
    way_back: Option<usize>,
    found: &Found,
    out: &mut dyn Write,
) -> Result<()> {
    let root = found.main_project();
    let name = |path: &Path| shown(path, root);
    for (path, aside) in &outcome.set_aside {
        writeln!(out, "What was at {} could not be saved, and is now {}", name(path), name(aside))?;
    }
    for (path, error) in &outcome.failed {
        writeln!(out, "Failed: {}: {error}", name(path))?;
    }
    for holder in &outcome.holders {
        let (program, pid, path) = (text::inert(&holder.program), holder.pid, name(&holder.path));
        writeln!(
            out,
            "{program} (pid {pid}) had {path} open. Restart it, or it may go on with the old content."
        )?;
    }
    if let Some(error) = &outcome.unsynced {
        writeln!(out, "Failed to write the restored files to the disk: {error}")?;
    }
    if !outcome.backups.is_empty() {
        writeln!(out, "What the session had committed, stashed or staged is kept under:")?;
    }
    for backup in &outcome.backups {
        let is_own = backup.common.parent().is_some_and(|tree| root.starts_with(tree));
        let place = if is_own { String::new() } else { format!(" (in {})", name(&backup.common)) };
        writeln!(out, "  {}{place}", text::inert(&backup.name))?;
    }
    if plan.is_empty() {
        return Ok(());
    }
    let is_known = |path: &Path, action: &Action| {
        action.git.as_ref().is_none_or(|git| {
            action.is_of_reference() || is_setting(name_in(git, path)) || path.ends_with("index")
        })
    };
    let done = plan
        .all_actions()
        .filter(|(path, action)| is_known(path, action) && !outcome.failed.contains_key(*path));
    write!(out, "Put back {}.", count(done.count() as u64, "path"))?;
    match way_back.map(step_id) {
        Some(id) => {
            writeln!(out, " To undo this: guard-ebpf undo --session {} --to {id}", found.header.id)?
        }
        None => writeln!(out, " The history could not record this; is its disk full?")?,
    }
    Ok(())
}
