//! What an undo will do, and what it will not.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::claims::Author;
use super::entry::{Body, Entry, Nanos, Reason, Tree, subtree};
use super::timeline::{Difference, Timeline};

pub struct Wish {
    pub moment: Nanos,
    /// Empty for everything.
    pub paths: Vec<PathBuf>,
    /// Also what was changed only from outside.
    pub all: bool,
    /// What later sessions changed, which this session's history takes for changes from outside.
    pub changed_later: HashSet<PathBuf>,
}

#[derive(Default)]
pub struct Plan {
    pub actions: BTreeMap<PathBuf, Action>,
    pub left: BTreeMap<PathBuf, Left>,
}

#[derive(Clone, PartialEq)]
pub struct Action {
    /// `None` removes the path.
    pub wanted: Option<Entry>,
    pub present: Option<Entry>,
    /// Where the very file or folder is now. The history has no copy of it.
    pub moved_to: Option<PathBuf>,
    /// A change from outside the session is taken back too.
    pub reverts_outside: bool,
    /// Going back to this step instead would keep that change.
    pub keeping_step: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Left {
    ChangedOutside,
    /// It may hold the person's later work.
    Unsure,
    /// The history lacks what was there.
    Lost(Reason),
    /// It is new, but removing it could not be undone.
    Unsaved(Reason),
    /// A new folder with something in it that stays.
    NotEmpty,
}

fn by_path(difference: Difference<'_>) -> (&Path, Difference<'_>) {
    (difference.path, difference)
}

impl Plan {
    pub fn new(timeline: &Timeline, tree: &Tree, wish: &Wish) -> Self {
        let differences: BTreeMap<&Path, Difference> = if wish.all {
            timeline.differences_since(wish.moment).map(by_path).collect()
        } else {
            timeline.news_since(wish.moment).map(by_path).collect()
        };
        let mut strays = strays(&differences);
        let mut plan = Self::default();
        for difference in differences.values().filter(|it| wish.covers(it.path)) {
            if wish.takes_back(difference, &differences) {
                plan.add(difference, &mut strays);
            } else if difference.then.into_iter().chain(difference.now).any(|it| !it.is_ignored()) {
                let left = if difference.is_unsure() { Left::Unsure } else { Left::ChangedOutside };
                plan.left.insert(difference.path.into(), left);
            }
        }
        plan.add_missing_folders(timeline, &differences);
        plan.keep_folders_in_use(tree);
        plan
    }

    fn add(&mut self, difference: &Difference, strays: &mut HashMap<Identity, &Path>) {
        let Difference { path, then, now, .. } = *difference;
        let mut action = Action::of(difference);
        let is_there = then.zip(now).is_some_and(|(then, now)| then.same_content(now));
        if let Some(then) = then.filter(|then| then.is_ignored() || then.unsaved().is_some()) {
            action.moved_to = strays.remove(&identity(path, then)).map(Into::into);
            match then.uncovered() {
                _ if action.moved_to.is_some() => {}
                Some(_) if is_there => {}
                Some(reason) => {
                    self.left.insert(path.into(), Left::Lost(reason));
                    return;
                }
                None if is_there => return,
                None => action.wanted = None,
            }
        }
        match (&action.wanted, now.map(Entry::unsaved)) {
            (None, None | Some(Some(Reason::BuildOutput | Reason::Repository))) => {}
            (None, Some(Some(reason))) => {
                self.left.insert(path.into(), Left::Unsaved(reason));
            }
            _ => _ = self.actions.insert(path.into(), action),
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
            let then = differences.get(folder).and_then(|it| it.then).into_iter();
            let then = then.chain(earlier).find(|entry| entry.is_folder())?;
            let changes = differences.get(folder).map_or(&[][..], |it| it.changes);
            (!now.is_some_and(Entry::is_folder)).then_some(Difference {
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
            self.actions.values().filter_map(|it| it.moved_to.clone()).collect();
        self.left.retain(|path, left| matches!(left, Left::Lost(_)) || !leaving.contains(path));
        let is_removal = |action: &Action| action.wanted.is_none();
        let folders = self.actions.iter().filter(|(_, action)| {
            is_removal(action) && action.present.as_ref().is_some_and(Entry::is_folder)
        });
        let goes = |path: &PathBuf| {
            leaving.contains(path) || self.actions.get(path).is_some_and(is_removal)
        };
        let in_use =
            folders.filter(|(folder, _)| !subtree(tree, folder).all(|(path, _)| goes(path)));
        for folder in in_use.map(|(folder, _)| folder.clone()).collect::<Vec<_>>() {
            self.actions.remove(&folder);
            self.left.insert(folder, Left::NotEmpty);
        }
    }

    /// Whether it does nothing but what `shown` does.
    pub fn is_within(&self, shown: &Self) -> bool {
        self.actions.iter().all(|(path, action)| {
            shown.actions.get(path).is_some_and(|shown| {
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
        }
    }

    pub fn is_only_mode(&self) -> bool {
        let both = self.wanted.as_ref().zip(self.present.as_ref());
        self.moved_to.is_none()
            && both.is_some_and(|(wanted, present)| wanted.same_content(present))
    }
}

impl Wish {
    fn covers(&self, path: &Path) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|given| path.starts_with(given))
    }

    fn takes_back(&self, difference: &Difference, all: &BTreeMap<&Path, Difference>) -> bool {
        let Difference { path, then, now, .. } = *difference;
        let deleted =
            then.is_some_and(|then| now.is_none_or(|now| then.is_folder() && !now.is_folder()));
        // Naming a folder names what is in it only if the folder itself is new.
        let is_new = |folder: &Path| {
            all.get(folder).is_some_and(|it| !it.then.is_some_and(Entry::is_folder))
        };
        let named = self
            .paths
            .iter()
            .any(|given| given == path || (path.starts_with(given) && is_new(given)));
        let is_ours = difference.is_ours() && !difference.is_unsure();
        self.all || deleted || named || is_ours || self.changed_later.contains(path)
    }
}

/// Inode numbers are used again, so a file must also keep its size and time, and a folder its name.
type Identity = (u64, u64, Nanos, Option<std::ffi::OsString>);

fn identity(path: &Path, entry: &Entry) -> Identity {
    let name = path.file_name().filter(|_| entry.is_folder()).map(Into::into);
    (entry.stamp.inode, entry.stamp.size, entry.stamp.modified, name)
}

/// Things without a saved copy that lie where they did not use to.
fn strays<'a>(differences: &BTreeMap<&'a Path, Difference>) -> HashMap<Identity, &'a Path> {
    let new = differences.iter().filter(|(_, difference)| difference.then.is_none());
    let present = new.filter_map(|(path, difference)| Some((*path, difference.now?)));
    let unsaved =
        present.filter(|(_, entry)| entry.unsaved().is_some() || entry.body == Body::Special);
    unsaved.map(|(path, entry)| (identity(path, entry), path)).collect()
}
