//! What an undo will do, and what it will not.

mod git;
pub mod step;
mod tools;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::claims::Author;
use crate::git::target_of;
use crate::path_state::{Body, Nanos, PathState, Tree, UnsavedReason, subtree};
use crate::report;
use crate::timeline::{Difference, Timeline};
use crate::zones::{Zone, Zones};

/// Says which changes an undo is to take back.
pub struct UndoScope {
    pub moment: Nanos,
    /// Empty for everything.
    pub paths: Vec<PathBuf>,
    /// Also what was changed only from outside.
    pub all: bool,
    /// Not `HEAD`, the references, the index or the stash.
    pub files_only: bool,
    /// What later sessions changed, which this session's history takes for changes from outside.
    pub changed_later: HashSet<PathBuf>,
}

/// Says what an undo does to each path, and which paths it leaves alone.
#[derive(Default)]
pub struct UndoPlan {
    pub actions: BTreeMap<PathBuf, Action>,
    /// The actions on git's references, which are not files.
    pub references: BTreeMap<PathBuf, Action>,
    pub left: BTreeMap<PathBuf, LeftAlone>,
}

/// What a plan is made from.
pub struct Planning<'a> {
    pub scope: &'a UndoScope,
    pub zones: &'a Zones<'a>,
    pub differences: BTreeMap<&'a Path, Difference<'a>>,
}

/// What to do about one difference.
pub enum Choice<'a> {
    /// This part of the difference is taken back.
    TakeBack(Difference<'a>),
    /// A git folder that lies elsewhere now. `is_changed` says that it is not as it was.
    MoveBack {
        difference: Difference<'a>,
        from: &'a Path,
        is_changed: bool,
    },
    Leave(LeftAlone),
    /// It is not worth a word.
    Ignore,
}

/// Says what an undo does to one path.
#[derive(Clone, PartialEq)]
pub struct Action {
    /// `None` removes the path.
    pub wanted: Option<PathState>,
    pub present: Option<PathState>,
    /// Where the very file or folder is now. The history has no copy of it.
    pub moved_to: Option<PathBuf>,
    /// A change from outside the session is taken back too.
    pub reverts_outside: bool,
    /// Going back to this step instead would keep that change.
    pub keeping_step: Option<usize>,
    /// The git folder that the path is, or lies in.
    pub git: Option<PathBuf>,
}

/// Says why an undo leaves a path as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LeftAlone {
    /// Only the person changed it.
    ChangedOutside,
    /// It may hold the person's later work.
    Unsure,
    /// The history lacks what was there.
    Lost(UnsavedReason),
    /// It is new, but removing it could not be undone.
    Unsaved(UnsavedReason),
    /// It is a new folder with something in it that stays.
    NotEmpty,
    /// The session changed it, and then the person did.
    ChangedSince,
    /// The person has moved its working tree to another commit.
    OnAnotherCommit,
    /// The session made the branch, and the person is on it.
    CheckedOut,
    /// It is a new repository, which holds the session's commits.
    NewRepository,
    /// What was done in a repository after it was moved shows only once it is back.
    ChangedAfterMove,
    /// It is a login that was renewed, so the old one may not work.
    RenewedLogin,
}

fn by_path(difference: Difference<'_>) -> (&Path, Difference<'_>) {
    (difference.path, difference)
}

impl UndoPlan {
    pub fn new(zones: &Zones, scope: &UndoScope) -> Self {
        let timeline = zones.timeline;
        let differences: BTreeMap<&Path, Difference> = if scope.all {
            timeline.differences_since(scope.moment).map(by_path).collect()
        } else {
            timeline.news_since(scope.moment).map(by_path).collect()
        };
        Self::of_differences(Planning { scope, zones, differences })
    }

    pub fn of_differences(planning: Planning) -> Self {
        let (scope, zones, timeline) = (planning.scope, planning.zones, planning.zones.timeline);
        let moved_on = git::trees_moved_on(&planning);
        let (mut plan, mut strays) = (Self::default(), strays(&planning.differences));
        for difference in planning
            .differences
            .values()
            .copied()
            .filter(|difference| scope.covers(difference.path))
        {
            let (path, zone) = (difference.path, zones.of(difference.path));
            let git = if let Zone::Git(git) = zone { Some(git) } else { None };
            match planning.choose(zone, difference, &moved_on) {
                Choice::TakeBack(difference) => plan.add(&difference, git, &mut strays),
                Choice::MoveBack { difference, from, is_changed } => {
                    plan.actions.insert(
                        path.into(),
                        Action { moved_to: Some(from.into()), ..Action::of(&difference) },
                    );
                    if is_changed {
                        plan.left.insert(path.into(), LeftAlone::ChangedAfterMove);
                    }
                }
                Choice::Leave(left)
                    if git.is_none_or(|git| report::git::is_shown(git, &difference)) =>
                {
                    plan.left.insert(path.into(), left);
                }
                Choice::Leave(_) | Choice::Ignore => {}
            }
        }
        plan.add_missing_folders(timeline, &planning.differences);
        plan.keep_folders_in_use(&zones.known.tree);
        plan
    }

    fn add(
        &mut self,
        difference: &Difference,
        git: Option<&Path>,
        strays: &mut HashMap<Identity, &Path>,
    ) {
        let Difference { path, then, now, .. } = *difference;
        let mut action = Action { git: git.map(Path::to_owned), ..Action::of(difference) };
        if target_of(then.or(now)).is_some() {
            self.references.insert(path.into(), action);
            return;
        }
        let is_there = then.zip(now).is_some_and(|(then, now)| then.same_content(now));
        if let Some(then) = then.filter(|then| then.is_ignored() || then.unsaved().is_some()) {
            action.moved_to = strays.remove(&identity(path, then)).map(Into::into);
            match then.uncovered() {
                _ if action.moved_to.is_some() => {}
                Some(_) if is_there => {}
                Some(reason) => {
                    self.left.insert(path.into(), LeftAlone::Lost(reason));
                    return;
                }
                None if is_there => return,
                None => action.wanted = None,
            }
        }
        match (&action.wanted, now.map(PathState::unsaved)) {
            (None, None | Some(Some(UnsavedReason::BuildOutput | UnsavedReason::Repository))) => {}
            (None, Some(Some(reason))) => {
                self.left.insert(path.into(), LeftAlone::Unsaved(reason));
            }
            _ => {
                self.actions.insert(path.into(), action);
            }
        }
    }

    /// A file needs its folders, whoever replaced them and whichever paths were asked for.
    fn add_missing_folders(
        &mut self,
        timeline: &Timeline,
        differences: &BTreeMap<&Path, Difference>,
    ) {
        let restored = self.actions.iter().filter(|(_, action)| action.wanted.is_some());
        let above: HashSet<&Path> =
            restored.flat_map(|(path, _)| path.ancestors().skip(1)).collect();
        let missing = above.into_iter().filter_map(|folder| {
            let (path, changes) = timeline.paths.get_key_value(folder)?;
            let now = changes.last()?.after.as_ref();
            // The person's new file can lie in a folder that came and went.
            let earlier = changes.iter().rev().filter_map(|change| change.before.as_ref());
            let then = differences.get(folder).and_then(|difference| difference.then).into_iter();
            let then = then.chain(earlier).find(|state| state.is_folder())?;
            let changes = differences.get(folder).map_or(&[][..], |difference| difference.changes);
            (!now.is_some_and(PathState::is_folder)).then_some(Difference {
                path,
                then: Some(then),
                now,
                changes,
            })
        });
        for difference in missing.collect::<Vec<_>>() {
            self.actions.insert(difference.path.into(), Action::of(&difference));
        }
    }

    fn keep_folders_in_use(&mut self, tree: &Tree) {
        let leaving: HashSet<PathBuf> =
            self.actions.values().filter_map(|action| action.moved_to.clone()).collect();
        self.left
            .retain(|path, left| matches!(left, LeftAlone::Lost(_)) || !leaving.contains(path));
        let is_removal = |action: &Action| action.wanted.is_none();
        let folders = self.actions.iter().filter(|(_, action)| {
            is_removal(action) && action.present.as_ref().is_some_and(PathState::is_folder)
        });
        let goes = |path: &PathBuf| {
            path.ancestors().any(|above| leaving.contains(above))
                || self.actions.get(path).or(self.references.get(path)).is_some_and(is_removal)
        };
        let in_use =
            folders.filter(|(folder, _)| !subtree(tree, folder).all(|(path, _)| goes(path)));
        for folder in in_use.map(|(folder, _)| folder.clone()).collect::<Vec<_>>() {
            if self.actions.remove(&folder).is_some_and(|action| action.git.is_none()) {
                self.left.insert(folder, LeftAlone::NotEmpty);
            }
        }
    }

    /// The actions on files, and then those on references.
    pub fn all_actions(&self) -> impl Iterator<Item = (&PathBuf, &Action)> {
        self.actions.iter().chain(&self.references)
    }

    /// Whether it falls short of what was asked for.
    pub fn has_losses(&self) -> bool {
        self.left.values().any(|left| {
            matches!(left, LeftAlone::Lost(_) | LeftAlone::Unsure | LeftAlone::ChangedAfterMove)
        })
    }

    pub fn is_empty(&self) -> bool {
        self.actions.is_empty() && self.references.is_empty()
    }

    /// Whether it does nothing but what `shown` does.
    pub fn is_within(&self, shown: &Self) -> bool {
        self.all_actions().all(|(path, action)| {
            shown.actions.get(path).or(shown.references.get(path)).is_some_and(|shown| {
                shown.wanted == action.wanted && shown.reverts_outside == action.reverts_outside
            })
        })
    }
}

impl Action {
    fn of(difference: &Difference) -> Self {
        Self {
            wanted: difference.then.cloned(),
            present: difference.now.cloned(),
            moved_to: None,
            reverts_outside: difference.authors().contains(&Author::Outside),
            keeping_step: difference.overwriting_step(),
            git: None,
        }
    }

    pub fn is_of_reference(&self) -> bool {
        target_of(self.wanted.as_ref().or(self.present.as_ref())).is_some()
    }

    pub fn is_only_mode(&self) -> bool {
        let both = self.wanted.as_ref().zip(self.present.as_ref());
        self.moved_to.is_none()
            && both.is_some_and(|(wanted, present)| wanted.same_content(present))
    }
}

impl UndoScope {
    pub fn covers(&self, path: &Path) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|given| path.starts_with(given))
    }

    /// Whether the person gave this very path. Naming a folder names what is in it only if the
    /// folder itself is new.
    pub fn names(&self, path: &Path, all: &BTreeMap<&Path, Difference>) -> bool {
        let is_new = |folder: &Path| {
            all.get(folder).is_some_and(|folder| !folder.then.is_some_and(PathState::is_folder))
        };
        self.paths.iter().any(|given| given == path || (path.starts_with(given) && is_new(given)))
    }

    /// The rule for a project's own files.
    pub fn choose_for_file<'a>(
        &self,
        difference: Difference<'a>,
        all: &BTreeMap<&Path, Difference>,
    ) -> Choice<'a> {
        let Difference { path, then, now, .. } = difference;
        let deleted =
            then.is_some_and(|then| now.is_none_or(|now| then.is_folder() && !now.is_folder()));
        let is_ours = difference.is_ours() && !difference.is_unsure();
        if self.all
            || deleted
            || is_ours
            || self.names(path, all)
            || self.changed_later.contains(path)
        {
            Choice::TakeBack(difference)
        } else if then.into_iter().chain(now).all(PathState::is_ignored) {
            Choice::Ignore
        } else {
            Choice::Leave(if difference.is_unsure() {
                LeftAlone::Unsure
            } else {
                LeftAlone::ChangedOutside
            })
        }
    }
}

impl<'a> Planning<'a> {
    /// `moved_on` holds the working trees that the person has moved to another commit.
    fn choose(
        &self,
        zone: Zone<'a>,
        difference: Difference<'a>,
        moved_on: &[PathBuf],
    ) -> Choice<'a> {
        let Self { scope, differences, .. } = self;
        let path = difference.path;
        let is_of_other_commit = || {
            moved_on.iter().any(|tree| path.starts_with(tree))
                && difference.last_run_of_ours().is_none()
                && !scope.names(path, differences)
                && !scope.changed_later.contains(path)
        };
        // A worktree that the session made has become the person's.
        let is_new = |tree: &&PathBuf| {
            differences.get(tree.as_path()).is_some_and(|root| root.then.is_none())
        };
        let taken_over = moved_on.iter().filter(is_new).find(|tree| path.starts_with(tree));
        match zone {
            Zone::Project
                if let Some(tree) = taken_over.filter(|_| !scope.names(path, differences)) =>
            {
                if tree == path {
                    Choice::Leave(LeftAlone::OnAnotherCommit)
                } else {
                    Choice::Ignore
                }
            }
            Zone::Git(git) => git::choose(self, git, difference),
            Zone::Tool(folder) => tools::choose(self, folder, difference),
            Zone::Holder => Choice::Ignore,
            Zone::Project => match scope.choose_for_file(difference, differences) {
                Choice::TakeBack(_) if is_of_other_commit() => {
                    Choice::Leave(LeftAlone::OnAnotherCommit)
                }
                choice => choice,
            },
        }
    }
}

/// Inode numbers are used again, so a file must also keep its size and time, and a folder its name.
type Identity = (u64, u64, Nanos, Option<std::ffi::OsString>);

fn identity(path: &Path, state: &PathState) -> Identity {
    let name = path.file_name().filter(|_| state.is_folder()).map(Into::into);
    (state.stamp.inode, state.stamp.size, state.stamp.modified, name)
}

/// Things without a saved copy that lie where they did not use to.
fn strays<'a>(differences: &BTreeMap<&'a Path, Difference>) -> HashMap<Identity, &'a Path> {
    let new = differences.iter().filter(|(_, difference)| difference.then.is_none());
    let present = new.filter_map(|(path, difference)| Some((*path, difference.now?)));
    let unsaved =
        present.filter(|(_, state)| state.unsaved().is_some() || state.body == Body::Special);
    unsaved.map(|(path, state)| (identity(path, state), path)).collect()
}
