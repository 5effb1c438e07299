//! What an undo takes back in a git folder. It never takes the person's own commits off a branch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use guard_policy::as_path;
use guard_policy::repo::folders;
use guard_policy::repo::references::Target;

use super::{Choice, LeftAlone, Planning};
use crate::git::{is_setting, name_in, target_of};
use crate::path_state::{Body, PathState, UnsavedReason, alike};
use crate::timeline::Difference;
use crate::zones::Zone;

fn is_repository(state: Option<&PathState>) -> bool {
    state.is_some_and(|state| state.body == Body::Repository)
}

pub fn choose<'a>(
    planning: &Planning<'a>,
    git: &'a Path,
    difference: Difference<'a>,
) -> Choice<'a> {
    let Planning { scope, zones, differences } = planning;
    let whole = zones.repositories_around(git).filter(|folder| !zones.is_linked_worktree(folder));
    let came_or_went = whole
        .filter_map(|folder| differences.get(folder))
        .filter(|folder| is_repository(folder.then) != is_repository(folder.now));
    if let Some(repository) = came_or_went.last() {
        return if repository.path == difference.path {
            choose_for_whole(planning, difference)
        } else {
            Choice::Ignore
        };
    }
    let name = name_in(git, difference.path);
    let is_named = scope.paths.iter().any(|given| given.starts_with(git));
    if is_setting(name) {
        return scope.choose_for_file(difference, differences);
    } else if !is_named && (scope.files_only || !scope.paths.is_empty()) {
        return Choice::Ignore;
    }
    if differences.get(git).is_some_and(|folder| folder.then.is_none()) {
        let goes = !is_moved_on(planning, git)
            && (scope.all || differences[git].is_ours() || scope.changed_later.contains(git));
        return if goes { Choice::TakeBack(difference) } else { Choice::Ignore };
    }
    let is_log = name.starts_with(b"logs/");
    let has_grown = difference
        .then
        .zip(difference.now)
        .is_some_and(|(then, now)| now.stamp.size > then.stamp.size);
    // A remote's branches say what the remote holds, which no undo changes.
    let is_remote = name.strip_prefix(b"logs/").unwrap_or(name).starts_with(b"refs/remotes/");
    let is_pushed = || difference.changes.iter().any(|change| zones.timeline.was_pushed(change));
    if is_log && has_grown || is_remote && (difference.now.is_some() || is_pushed()) {
        return Choice::Ignore;
    }
    match wanted(planning, difference) {
        Some(ours) if ours.then.is_none() && is_checked_out(planning, difference.path) => {
            Choice::Leave(LeftAlone::CheckedOut)
        }
        Some(ours) if alike(ours.then, ours.now) => Choice::Ignore,
        Some(ours) => Choice::TakeBack(ours),
        None if difference.is_unsure() => Choice::Leave(LeftAlone::Unsure),
        None if difference.is_ours() => Choice::Leave(LeftAlone::ChangedSince),
        None => Choice::Leave(LeftAlone::ChangedOutside),
    }
}

/// The part of a difference that is taken back: what the session did after the person's last change.
fn wanted<'a>(planning: &Planning<'a>, difference: Difference<'a>) -> Option<Difference<'a>> {
    let scope = planning.scope;
    let is_named = scope.paths.iter().any(|given| given == difference.path);
    if scope.all || is_named || scope.changed_later.contains(difference.path) {
        Some(difference)
    } else {
        difference.last_run_of_ours()
    }
}

/// Whether a `HEAD` will point at this branch after the undo.
fn is_checked_out(planning: &Planning, branch: &Path) -> bool {
    let Zone::Git(common) = planning.zones.of(branch) else { return false };
    let known = planning.zones.known;
    let sharing = known.repositories.iter().filter(|git| {
        *git == common || git.starts_with(common) && planning.zones.is_linked_worktree(git)
    });
    sharing.map(|git| git.join("HEAD")).any(|head| {
        let undone = planning.differences.get(&*head).and_then(|moved| wanted(planning, *moved));
        let state = undone.map_or(known.tree.get(&head), |undone| undone.then);
        let is_this = matches!(target_of(state), Some(Target::Symbolic(name)) if common.join(as_path(name)) == branch);
        // The first commit of a repository makes the branch that `HEAD` always pointed at.
        is_this && undone.is_none() && planning.differences.contains_key(&*head)
    })
}

/// For a repository that was made, moved or deleted. Its objects are in no copy.
fn choose_for_whole<'a>(planning: &Planning<'a>, difference: Difference<'a>) -> Choice<'a> {
    let objects = |git: &Path| planning.differences.get(&*git.join("objects")).copied();
    let is_same = |from: &Path, to: &Path| {
        let then = objects(from).and_then(|objects| objects.then);
        let now = objects(to).and_then(|objects| objects.now);
        let folders = planning.differences[from].then.zip(planning.differences[to].now);
        [then.zip(now), folders]
            .iter()
            .all(|pair| pair.is_some_and(|(then, now)| then.stamp.inode == now.stamp.inode))
    };
    let mut others = planning.differences.values().filter(|other| other.path != difference.path);
    if !is_repository(difference.then) {
        let was_moved =
            others.any(|other| is_repository(other.then) && is_same(other.path, difference.path));
        return if was_moved || !difference.is_ours() {
            Choice::Ignore
        } else {
            Choice::Leave(LeftAlone::NewRepository)
        };
    }
    match others.find(|other| is_repository(other.now) && is_same(difference.path, other.path)) {
        Some(_) if !difference.is_ours() && !planning.scope.all => {
            Choice::Leave(LeftAlone::ChangedOutside)
        }
        Some(moved) => {
            let is_changed = has_changed_since_move(planning, difference.path, moved.path);
            Choice::MoveBack { difference, from: moved.path, is_changed }
        }
        None => Choice::Leave(LeftAlone::Lost(UnsavedReason::Repository)),
    }
}

fn has_changed_since_move(planning: &Planning, from: &Path, to: &Path) -> bool {
    let side = |git: &Path, is_then: bool| -> BTreeMap<PathBuf, Body> {
        let inside =
            planning.differences.range(git..).take_while(|(path, _)| path.starts_with(git));
        let state = |(path, difference): (&&Path, &Difference)| {
            let state = if is_then { difference.then } else { difference.now };
            Some((path.strip_prefix(git).ok()?.to_owned(), state?.body.clone()))
        };
        inside.filter_map(state).collect()
    };
    side(from, true) != side(to, false)
}

/// Whether the person has switched branches, pulled or committed in this git folder's working tree,
/// and that stays.
fn is_moved_on(planning: &Planning, git: &Path) -> bool {
    let stays_moved = |reference: &Path| {
        planning.differences.get(reference).is_some_and(|moved| wanted(planning, *moved).is_none())
    };
    let head = git.join("HEAD");
    let branch = match target_of(planning.zones.known.tree.get(&head)) {
        Some(Target::Symbolic(name)) => Some(folders::common(git).join(as_path(name))),
        _ => None,
    };
    stays_moved(&head) || branch.is_some_and(|branch| stays_moved(&branch))
}

/// The working trees that the person has moved to another commit. Putting their files back would
/// mix two commits.
pub fn trees_moved_on(planning: &Planning) -> Vec<PathBuf> {
    let known = planning.zones.known;
    let moved: Vec<&PathBuf> =
        known.repositories.iter().filter(|git| is_moved_on(planning, git)).collect();
    let links = known.tree.keys().filter(|path| !moved.is_empty() && path.ends_with(".git"));
    let links = links.filter(|link| folders::follow(link).is_some_and(|git| moved.contains(&&git)));
    links.filter_map(|link| link.parent().map(Path::to_owned)).collect()
}
