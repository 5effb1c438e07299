//! Describes a plan in the terms that a person knows.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::catalog::SessionSummary;
use crate::git::{is_setting, name_in};
use crate::path_state::PathState;
use crate::plan::{Action, LeftAlone, UndoPlan};
use crate::report::git::{Push, label};

/// Says what an undo does, and what it leaves alone.
pub struct UndoPreview {
    /// The undo goes back to a moment in this session.
    pub session: SessionSummary,
    /// The project's session before it has this id.
    pub earlier_session: Option<String>,
    /// The undo goes back to this time. `None` is the session's start.
    pub goal: Option<Timestamp>,
    /// It takes back only the steps with these numbers, if there are any.
    pub steps: Vec<usize>,
    /// Part of the history is lost, so changes may be missing.
    pub is_damaged: bool,
    /// The session's agent may change the files again.
    pub is_running: bool,
    /// The session has made these pushes since the goal.
    pub pushes: Vec<Push>,
    pub(crate) plan: UndoPlan,
}

/// Describes one thing that an undo does.
#[derive(Debug)]
pub enum PlannedAction {
    /// It changes a file or a folder.
    File(FileAction),
    /// It moves a reference, or changes the index or the stash.
    Git {
        /// This word says what changes, such as `branch`.
        kind: &'static str,
        /// This text says how. It is safe to show.
        description: String,
    },
}

/// Describes what an undo does to a file or a folder.
#[derive(Debug)]
pub struct FileAction {
    /// This path changes.
    pub path: PathBuf,
    /// It changes in this way.
    pub kind: FileActionKind,
    /// The path is a folder.
    pub is_folder: bool,
    /// A change from outside the session is taken back too.
    pub reverts_outside: bool,
    /// Going back to the step with this number instead would keep that change.
    pub keeping_step: Option<usize>,
}

/// Says how an undo changes a file or a folder.
#[derive(Debug)]
pub enum FileActionKind {
    /// It is moved back from this path.
    MoveBack(PathBuf),
    /// It is new, and is removed.
    Remove,
    /// It is gone, and is brought back.
    Restore,
    /// It gets its earlier content back.
    Revert,
    /// It gets only its earlier group and attributes back.
    RevertAttributes,
    /// It gets this mode back.
    SetMode(u32),
}

impl UndoPreview {
    /// Says whether the undo changes nothing.
    pub fn is_empty(&self) -> bool {
        self.plan.is_empty()
    }

    /// Says whether something that was asked for cannot be brought back.
    pub fn has_losses(&self) -> bool {
        self.plan.has_losses()
    }

    /// Returns the paths that differ but stay as they are, each with the reason.
    pub(crate) fn left_alone(&self) -> impl Iterator<Item = (&Path, LeftAlone)> {
        self.plan.left.iter().map(|(path, reason)| (path.as_path(), *reason))
    }

    /// Returns the actions that a person would know. A worktree that goes is one action.
    pub(crate) fn actions(&self) -> Vec<PlannedAction> {
        let plan = &self.plan;
        let goes =
            |path: &Path| plan.actions.get(path).is_some_and(|action| action.wanted.is_none());
        let links = plan.actions.keys().filter(|path| path.ends_with(".git") && goes(path));
        let worktrees: Vec<&Path> =
            links.filter_map(|link| link.parent()).filter(|tree| goes(tree)).collect();
        let is_folded =
            |path: &Path| worktrees.iter().any(|tree| path != *tree && path.starts_with(tree));
        let mut actions: Vec<_> = plan.all_actions().filter(|(path, _)| !is_folded(path)).collect();
        actions.sort_by_key(|(_, action)| {
            (action.git.is_some(), action.wanted.is_none(), action.present.is_some())
        });
        actions.into_iter().filter_map(|(path, action)| self.describe(path, action)).collect()
    }

    fn describe(&self, path: &Path, action: &Action) -> Option<PlannedAction> {
        let git = match &action.git {
            Some(git) if !is_setting(name_in(git, path)) => git,
            _ => return Some(PlannedAction::File(FileAction::of(path, action))),
        };
        let comes_or_goes = self.plan.actions.get(git).is_some_and(|whole| !whole.is_only_mode());
        if comes_or_goes {
            return None;
        }
        let label = label(git, path, action.present.as_ref(), action.wanted.as_ref())?;
        let description = label.shown(self.session.main_project());
        Some(PlannedAction::Git { kind: label.word, description })
    }
}

impl FileAction {
    fn of(path: &Path, action: &Action) -> Self {
        let (wanted, present) = (action.wanted.as_ref(), action.present.as_ref());
        let kind = match (wanted, present, &action.moved_to) {
            (_, _, Some(source)) => FileActionKind::MoveBack(source.clone()),
            (None, ..) => FileActionKind::Remove,
            (Some(_), None, _) => FileActionKind::Restore,
            _ if !action.is_only_mode() => FileActionKind::Revert,
            (Some(wanted), Some(present), _) if wanted.mode == present.mode => {
                FileActionKind::RevertAttributes
            }
            (Some(wanted), ..) => FileActionKind::SetMode(wanted.mode),
        };
        Self {
            path: path.to_owned(),
            kind,
            is_folder: wanted.or(present).is_some_and(PathState::is_folder),
            reverts_outside: action.reverts_outside,
            keeping_step: action.keeping_step,
        }
    }
}
