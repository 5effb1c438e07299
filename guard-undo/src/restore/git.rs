//! Carries out the part of a plan that moves references. No git runs, so no hook does.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Error, Result};
use std::path::{Path, PathBuf};

use bstr::{BStr, BString, ByteSlice};
use guard_policy::repo::references::{self, Edits, OWN, Target};
use guard_policy::repo::{ObjectStore, folders};

use crate::git::{REFERENCE_STORAGE, name_in, target_of};
use crate::objects::Objects;
use crate::path_state::Body;
use crate::plan::{Action, UndoPlan};

/// A reference that keeps what an undo took off a branch, the stash or the index.
#[derive(Debug)]
pub struct BackupReference {
    /// This git folder holds the reference.
    pub common: PathBuf,
    /// Git knows the reference by this name.
    pub name: BString,
    id: String,
}

pub struct GitRestorer<'a> {
    /// The actions in each git folder.
    actions: BTreeMap<&'a Path, Vec<(&'a Path, &'a Action)>>,
    backups: Vec<BackupReference>,
    failed: BTreeMap<PathBuf, Error>,
}

impl<'a> GitRestorer<'a> {
    pub fn new(plan: &'a UndoPlan) -> Self {
        let mut actions: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (path, action) in plan.all_actions() {
            if let Some(git) = &action.git {
                actions.entry(git.as_path()).or_default().push((path.as_path(), action));
            }
        }
        Self { actions, backups: Vec::new(), failed: BTreeMap::new() }
    }

    /// Before the files are restored: keeps what is about to be dropped, under references whose
    /// names begin with `label`, and clears out the worktrees that go.
    pub fn prepare(&mut self, label: &str, objects: &Objects) {
        for (git, actions) in self.actions.clone() {
            let backups = backups_of(git, &actions, label, objects);
            let edits = backups
                .iter()
                .map(|backup| (backup.name.clone(), Some(Target::Object(backup.id.clone()))));
            let kept = references::write(&folders::common(git), &edits.collect());
            if kept.is_ok() {
                self.backups.extend(backups);
            }
            let goes = actions.iter().any(|(path, action)| *path == git && action.wanted.is_none());
            if let Err(error) = kept.and_then(|()| if goes { remove_storage(git) } else { Ok(()) })
            {
                self.fail(git, &error);
            } else if goes {
                self.actions.remove(git);
            }
        }
    }

    /// After the files, because the configuration says how objects are named. Returns the backups
    /// that are needed, and the references that are not back.
    pub fn finish(mut self) -> (Vec<BackupReference>, BTreeMap<PathBuf, Error>) {
        for (git, actions) in self.actions.clone() {
            let (store, mut edits) = (ObjectStore::open(&folders::common(git)), Edits::new());
            let present = references::read(git).unwrap_or_default();
            for (path, action) in actions.into_iter().filter(|(_, action)| action.is_of_reference())
            {
                let (name, wanted) = (name_in(git, path), target_of(action.wanted.as_ref()));
                let is_gone = |id: &&str| store.as_ref().is_some_and(|store| !store.contains(id));
                let objection = if present.get(name) != target_of(action.present.as_ref()) {
                    "it changed while undo was running"
                } else if !wanted.is_some_and(|target| target.objects().iter().any(is_gone)) {
                    edits.insert(name.to_owned(), wanted.cloned());
                    continue;
                } else if name.starts_with(b"refs/remotes/") {
                    continue;
                } else {
                    "git no longer has its commit"
                };
                self.failed.insert(path.to_owned(), Error::other(objection));
            }
            if let Err(error) = references::write(git, &edits) {
                self.fail(git, &error);
            }
        }
        (needed(self.backups), self.failed)
    }

    /// Gives up on the references of one git folder.
    fn fail(&mut self, git: &Path, error: &Error) {
        let actions = self.actions.remove(git).unwrap_or_default();
        for (path, _) in actions.into_iter().filter(|(_, action)| action.is_of_reference()) {
            self.failed.insert(path.to_owned(), Error::other(error.to_string()));
        }
    }
}

fn backups_of(
    git: &Path,
    actions: &[(&Path, &Action)],
    label: &str,
    objects: &Objects,
) -> Vec<BackupReference> {
    let common = folders::common(git);
    let worktree = git.strip_prefix(&common).ok().and_then(Path::file_name);
    let worktree = worktree
        .map(|name| [b"worktrees/", name.as_encoded_bytes(), b"/"].concat())
        .unwrap_or_default();
    let backup = |name: &BStr, id: String| {
        let name = name.strip_prefix(b"refs/").unwrap_or(name);
        let name = [format!("{OWN}backup/{label}/").as_bytes(), &worktree, name].concat().into();
        BackupReference { common: common.clone(), name, id }
    };
    let mut backups = Vec::new();
    for (path, action) in actions {
        let name = name_in(git, path);
        match action.present.as_ref().map(|state| &state.body) {
            Some(Body::Reference(Target::Object(id))) => backups.push(backup(name, id.clone())),
            Some(Body::Reference(stashes @ Target::Stashes(_))) => {
                let staying =
                    target_of(action.wanted.as_ref()).map(Target::objects).unwrap_or_default();
                let numbered = stashes.objects().into_iter().rev().enumerate();
                let going = numbered.filter(|(_, id)| !staying.contains(id));
                backups.extend(going.map(|(number, id)| {
                    backup(format!("stash-{number}").as_bytes().as_bstr(), id.into())
                }));
            }
            Some(Body::Index { content, .. }) => {
                let tree = |(index, store): (Vec<u8>, ObjectStore)| {
                    store.tree_of_staged(&index, &["HEAD".into()])
                };
                let staged = objects.read(content).ok().zip(ObjectStore::open(git)).and_then(tree);
                backups.extend(staged.map(|id| backup(name, id)));
            }
            _ => {}
        }
    }
    backups
}

/// Deletes again the backups of what other references reach.
fn needed(backups: Vec<BackupReference>) -> Vec<BackupReference> {
    let mut by_repository: BTreeMap<PathBuf, Vec<BackupReference>> = BTreeMap::new();
    for backup in backups {
        by_repository.entry(backup.common.clone()).or_default().push(backup);
    }
    for (common, backups) in &mut by_repository {
        let Some(store) = ObjectStore::open(common) else { continue };
        let at_risk = store.at_risk(backups.iter().map(|backup| backup.id.as_str()));
        let unneeded = backups.iter().filter(|backup| !at_risk.contains(&backup.id.as_str()));
        let edits: Edits = unneeded.map(|backup| (backup.name.clone(), None)).collect();
        if references::write(common, &edits).is_ok() {
            backups.retain(|backup| !edits.contains_key(&backup.name));
        }
    }
    by_repository.into_values().flatten().collect()
}

fn remove_storage(git: &Path) -> Result<()> {
    for path in REFERENCE_STORAGE.iter().chain(&["FETCH_HEAD"]).map(|name| git.join(name)) {
        match path.symlink_metadata() {
            Ok(about) if about.is_dir() => fs::remove_dir_all(path)?,
            Ok(_) => fs::remove_file(path)?,
            Err(_) => {}
        }
    }
    Ok(())
}
