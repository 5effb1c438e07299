//! Plans and their results in words, which are safe to show.

use std::path::Path;

use guard_sys::text::inert;

use crate::moment::step_id;
use crate::plan::LeftAlone;
use crate::preview::{FileAction, FileActionKind, PlannedAction, UndoPreview};
use crate::report::shown as shown_path;
use crate::undo::UndoResult;

impl UndoPreview {
    /// Returns a verb for each action, with what it applies to.
    pub fn actions_in_words(&self) -> Vec<(&'static str, String)> {
        let in_words = |action| match action {
            PlannedAction::File(action) => file_line(&action, self.session.main_project()),
            PlannedAction::Git { kind, description } => (kind, description),
        };
        self.actions().into_iter().map(in_words).collect()
    }

    /// Returns each reason to leave something as it is, with the names that it applies to.
    pub fn left_in_words(&self) -> Vec<(String, Vec<String>)> {
        let mut left: Vec<_> = self.left_alone().map(|(path, left)| (words(left), path)).collect();
        left.sort();
        let name = |(_, path): &(String, &Path)| shown_path(path, self.session.main_project());
        let mut groups: Vec<(String, Vec<String>)> = left
            .chunk_by(|one, other| one.0 == other.0)
            .map(|group| (group[0].0.clone(), group.iter().map(name).collect()))
            .collect();
        if !self.pushes.is_empty() {
            let pushes = self.pushes.iter().map(|push| push.text.clone()).collect();
            groups.push(("Pushed, which cannot be taken back".to_owned(), pushes));
        }
        groups
    }
}

impl UndoResult {
    /// Returns a line for each thing that a person should know, beside what is back.
    pub fn remarks(&self) -> Vec<String> {
        let (outcome, root) = (&self.outcome, self.preview.session.main_project());
        let (name, mut lines) = (|path: &Path| shown_path(path, root), Vec::new());
        for (path, aside) in &outcome.set_aside {
            lines.push(format!(
                "What was at {} could not be saved, and is now {}",
                name(path),
                name(aside)
            ));
        }
        for (path, error) in &outcome.failed {
            lines.push(format!("Failed: {}: {error}", name(path)));
        }
        for holder in &outcome.holders {
            let (program, pid, path) = (inert(&holder.program), holder.pid, name(&holder.path));
            lines.push(format!(
                "{program} (pid {pid}) had {path} open. Restart it, or it may go on with the old content."
            ));
        }
        if let Some(error) = &outcome.unsynced {
            lines.push(format!("Failed to write the restored files to the disk: {error}"));
        }
        if !outcome.backups.is_empty() {
            lines.push(
                "What the session had committed, stashed or staged is kept under:".to_owned(),
            );
        }
        for backup in &outcome.backups {
            let is_own = backup.common.parent().is_some_and(|tree| root.starts_with(tree));
            let place =
                if is_own { String::new() } else { format!(" (in {})", name(&backup.common)) };
            lines.push(format!("  {}{place}", inert(&backup.name)));
        }
        lines
    }
}

fn file_line(action: &FileAction, root: &Path) -> (&'static str, String) {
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
    (verb, format!("{}{slash}{detail}{outside}", shown_path(&action.path, root)))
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
