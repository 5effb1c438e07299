//! What `guard-ebpf undo` prints: its plan, and how that went.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use guard_sys::text::{count, inert};
use guard_undo::{
    FileAction, FileActionKind, LeftAlone, PlannedAction, UndoPreview, UndoResult, shown_path,
    shown_time, step_id,
};

use crate::cli::changes::{DAMAGED, write_hint, write_session};

pub fn write_preview(preview: &UndoPreview, out: &mut dyn Write) -> Result<()> {
    let root = preview.session.main_project();
    let moment = preview.goal.map_or("the session's start".into(), shown_time);
    write_session(&preview.session, out)?;
    if preview.is_damaged {
        writeln!(out, "{DAMAGED}")?;
    }
    if preview.is_empty() && preview.has_losses() {
        writeln!(out, "Nothing can be put back as it was at {moment}.")?;
    } else if let Some(step) = preview.step.map(step_id) {
        let outcome = if preview.is_empty() {
            "has left nothing to undo."
        } else {
            "is taken back, and later steps are kept:"
        };
        writeln!(out, "Step {step} {outcome}")?;
    } else if preview.is_empty() {
        writeln!(out, "Nothing to undo since {moment}.")?;
        write_hint(preview.earlier_session.as_deref(), out)?;
    } else {
        writeln!(out, "Back to {moment}:")?;
    }
    for action in preview.actions() {
        match action {
            PlannedAction::File(action) => writeln!(out, "  {}", file_line(&action, root))?,
            PlannedAction::Git { kind, description } => writeln!(out, "  {kind:7}  {description}")?,
        }
    }
    let mut left: Vec<_> = preview.left_alone().map(|(path, left)| (words(left), path)).collect();
    left.sort();
    for group in left.chunk_by(|one, other| one.0 == other.0) {
        writeln!(out, "{}:", group[0].0)?;
        for (_, path) in group {
            writeln!(out, "  {}", shown_path(path, root))?;
        }
    }
    if !preview.pushes.is_empty() {
        writeln!(out, "Pushed, which cannot be taken back:")?;
    }
    for push in &preview.pushes {
        writeln!(out, "  {}", push.text)?;
    }
    if preview.is_running && !preview.is_empty() {
        writeln!(out, "The session is still running, and its agent may change these files again.")?;
    }
    Ok(out.flush()?)
}

fn file_line(action: &FileAction, root: &Path) -> String {
    let (verb, detail) = match &action.kind {
        FileActionKind::MoveBack(source) => {
            ("move", format!(" back from {}", shown_path(source, root)))
        }
        FileActionKind::Remove => ("remove", String::new()),
        FileActionKind::Restore => ("restore", String::new()),
        FileActionKind::Revert => ("revert", String::new()),
        FileActionKind::RevertAttributes => ("revert", " (group or attributes)".to_owned()),
        FileActionKind::SetMode(mode) => ("chmod", format!(" to {mode:o}")),
    };
    let slash = if action.is_folder { "/" } else { "" };
    let outside = match action.keeping_step.map(step_id) {
        Some(id) => format!("  (also edited from outside; `--to {id}` keeps that edit)"),
        None if action.reverts_outside => "  (changed from outside the session)".into(),
        None => String::new(),
    };
    format!("{verb:7}  {}{slash}{detail}{outside}", shown_path(&action.path, root))
}

fn words(left: LeftAlone) -> String {
    const OVERRULE: &str = "name a file, or use --all";
    match left {
        LeftAlone::Lost(reason) => format!("Cannot be brought back ({})", reason.words()),
        LeftAlone::ChangedOutside => {
            format!("Left alone, changed only from outside the session ({OVERRULE})")
        }
        LeftAlone::Unsure => format!(
            "Left alone, because it may be your own later work (see `guard-ebpf changes --diff`; {OVERRULE})"
        ),
        LeftAlone::Unsaved(reason) => format!("Left alone, new but not saved ({})", reason.words()),
        LeftAlone::NotEmpty => "Left alone, new folders with something in them that stays".into(),
        LeftAlone::ChangedSince => {
            format!("Left alone, changed from outside after the session's change ({OVERRULE})")
        }
        LeftAlone::OnAnotherCommit => {
            format!("Left alone, because you have switched, pulled or committed since ({OVERRULE})")
        }
        LeftAlone::CheckedOut => "Left alone, new branches that you have checked out".into(),
        LeftAlone::NewRepository => {
            "Left alone, new repositories, which hold the session's commits".into()
        }
        LeftAlone::ChangedAfterMove => {
            "Changed after it was moved; run undo once more for that".into()
        }
        LeftAlone::RenewedLogin => {
            format!(
                "Left alone, logins that were renewed, so that the old ones may not work ({OVERRULE})"
            )
        }
    }
}

pub fn write_result(result: &UndoResult, out: &mut dyn Write) -> Result<()> {
    let UndoResult { preview, outcome, .. } = result;
    let root = preview.session.main_project();
    let name = |path: &Path| shown_path(path, root);
    for (path, aside) in &outcome.set_aside {
        writeln!(out, "What was at {} could not be saved, and is now {}", name(path), name(aside))?;
    }
    for (path, error) in &outcome.failed {
        writeln!(out, "Failed: {}: {error}", name(path))?;
    }
    for holder in &outcome.holders {
        let (program, pid, path) = (inert(&holder.program), holder.pid, name(&holder.path));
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
        writeln!(out, "  {}{place}", inert(&backup.name))?;
    }
    if preview.is_empty() {
        return Ok(());
    }
    write!(out, "Put back {}.", count(result.restored as u64, "path"))?;
    let session = &preview.session.id;
    match result.way_back.map(step_id) {
        Some(id) => writeln!(out, " To undo this: guard-ebpf undo --session {session} --to {id}")?,
        None => writeln!(out, " The history could not record this; is its disk full?")?,
    }
    Ok(())
}
