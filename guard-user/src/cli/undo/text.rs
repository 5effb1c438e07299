//! What `guard-ebpf undo` prints: its plan, and how that went.

use std::io::Write;

use anyhow::Result;
use guard_sys::text::count;
use guard_undo::{Changes, UndoPreview, UndoResult, shown_time, step_id};

use crate::cli::changes::{write_hint, write_session};

pub fn write_preview(preview: &UndoPreview, out: &mut dyn Write) -> Result<()> {
    let moment = preview.goal.map_or("the session's start".into(), shown_time);
    write_session(&preview.session, out)?;
    if preview.is_damaged {
        writeln!(out, "{}", Changes::DAMAGED)?;
    }
    if preview.is_empty() && preview.has_losses() {
        writeln!(out, "Nothing can be put back as it was at {moment}.")?;
    } else if !preview.steps.is_empty() {
        let step = Vec::from_iter(preview.steps.iter().copied().map(step_id)).join(" with ");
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
    for (verb, subject) in preview.actions_in_words() {
        writeln!(out, "  {verb:7}  {subject}")?;
    }
    for (reason, names) in preview.left_in_words() {
        writeln!(out, "{reason}:")?;
        for name in names {
            writeln!(out, "  {name}")?;
        }
    }
    if preview.is_running && !preview.is_empty() {
        writeln!(out, "The session is still running, and its agent may change these files again.")?;
    }
    Ok(out.flush()?)
}

pub fn write_result(result: &UndoResult, out: &mut dyn Write) -> Result<()> {
    let preview = &result.preview;
    for remark in result.remarks() {
        writeln!(out, "{remark}")?;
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
