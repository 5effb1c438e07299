//! Carries out a plan, as the owner and without following any symlink.
//!
//! A file is written beside its place and renamed into it. Nothing is destroyed unless its saved
//! copy has just been read back; anything else that is in the way is moved aside. A file that
//! has had other names all along is written in place, so that they get their content back too.

pub mod git;
pub mod holders;
mod writing;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Error, Result};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use guard_sys::process::descriptor_path;
use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use self::git::BackupReference;
use self::holders::{FileHolder, holders};
use self::writing::{Unsynced, write_sparsely};
use crate::direct;
use crate::objects::Objects;
use crate::path_state::{Body, Hash, Nanos, PathState, Stamp, Tree};
use crate::plan::{Action, UndoPlan};

/// Says what went wrong while a plan was carried out, and what the person should know.
#[derive(Default)]
pub struct RestoreOutcome {
    /// These paths are not back, each for the reason given.
    pub failed: BTreeMap<PathBuf, Error>,
    /// These were in the way and had no saved copy. Each has its old name and its new one.
    pub set_aside: Vec<(PathBuf, PathBuf)>,
    /// These running programs had one of the files open.
    pub holders: BTreeSet<FileHolder>,
    /// These references keep what was taken off branches, the stash and the index.
    pub backups: Vec<BackupReference>,
    /// What was restored may not be on the disk, for this reason.
    pub unsynced: Option<Error>,
}

pub struct Restorer<'a> {
    plan: &'a UndoPlan,
    /// Folders that their owner cannot write or enter, with their modes.
    locked: BTreeMap<PathBuf, u32>,
    temporary: OsString,
    /// The first restored name of each file that had several.
    links: HashMap<(u64, Nanos, Hash), &'a Path>,
    /// Files to write in place, by inode, with one of their names.
    in_place: BTreeMap<u64, &'a Path>,
    /// The stamps of those that have been written, and whether that went well.
    rewritten: HashMap<u64, (Stamp, bool)>,
    unsynced: Unsynced,
    outcome: RestoreOutcome,
}

#[derive(Clone, Copy)]
struct Saved<'a> {
    objects: &'a Objects,
    /// Whether the journal knows the present state.
    recorded: bool,
}

impl Saved<'_> {
    fn holds(&self, state: &PathState) -> bool {
        match state.content() {
            Some(hash) => self.recorded && self.objects.reader(hash).is_ok(),
            None => state.unsaved().is_none(),
        }
    }
}

impl<'a> Restorer<'a> {
    pub fn new(plan: &'a UndoPlan, tree: &Tree) -> Self {
        let sources = plan.actions.values().filter_map(|action| action.moved_to.as_ref());
        let on_the_way: BTreeSet<&Path> =
            plan.actions.keys().chain(sources).flat_map(|path| path.ancestors()).collect();
        let folders = on_the_way.into_iter().filter_map(|path| Some((path, tree.get(path)?)));
        let locked = folders.filter(|(_, state)| state.is_listed() && state.mode & 0o700 != 0o700);
        Self {
            plan,
            locked: locked.map(|(path, state)| (path.to_owned(), state.mode)).collect(),
            temporary: format!(".guard-ebpf-undo-{:016x}", guard_sys::random()).into(),
            links: HashMap::new(),
            in_place: shared_files(plan, tree),
            rewritten: HashMap::new(),
            unsynced: Unsynced::default(),
            outcome: RestoreOutcome::default(),
        }
    }

    /// All that it may leave changed, if it is killed at the worst moment.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let actions = &self.plan.actions;
        let folders: BTreeSet<&Path> = actions.keys().filter_map(|path| path.parent()).collect();
        let temporaries = folders.into_iter().map(|folder| folder.join(&self.temporary));
        let sources = actions.values().filter_map(|action| action.moved_to.as_ref());
        actions.keys().chain(sources).chain(self.locked.keys()).cloned().chain(temporaries)
    }

    pub fn run(mut self, objects: &Objects, recorded: bool) -> RestoreOutcome {
        let saved = Saved { objects, recorded };
        let mut modes = std::mem::take(&mut self.locked);
        for (folder, mode) in &modes {
            // If the folder stays closed, each action in it fails and says so.
            let _ = direct::chmod(folder, mode | 0o700);
        }
        let actions = &self.plan.actions;
        self.outcome.holders = holders(|path| actions.get(path).is_some_and(replaces_file));
        let removals = actions.iter().rev().filter(|(_, action)| action.wanted.is_none());
        let removals = removals.filter_map(|(path, action)| Some((path, action.present.as_ref()?)));
        // A folder can still hold something that is about to be moved back, so it gets two tries.
        let mut left = Vec::new();
        for (path, present) in removals {
            if remove(path, present, saved).is_err() {
                left.push((path, present));
            }
        }
        for (inode, path) in std::mem::take(&mut self.in_place) {
            // If it fails, each name gets a new file instead.
            if let Err(error) = self.rewrite(inode, path, saved) {
                log::debug!("{} cannot be written in place: {error}", path.display());
            }
        }
        for (path, action) in actions {
            let Some(wanted) = &action.wanted else { continue };
            let put = self.put(path, wanted, action, saved).and_then(|()| {
                modes.remove(path);
                if wanted.is_folder() {
                    // Its attributes wait too, because new files would inherit a default ACL.
                    modes.insert(path.clone(), wanted.mode);
                } else if wanted.attributes.is_some() {
                    set_rights(path, wanted)?;
                }
                Ok(())
            });
            if let Err(error) = put {
                self.outcome.failed.insert(path.clone(), error);
            }
        }
        for (path, present) in left {
            if let Err(error) = remove(path, present, saved) {
                self.outcome.failed.insert(path.clone(), error);
            }
        }
        let noted = self.note_changed_folders();
        for (folder, mode) in modes.into_iter().rev() {
            let wanted = actions.get(&folder).and_then(|action| action.wanted.as_ref());
            let is_in_place = !self.outcome.failed.contains_key(&folder);
            let set = match wanted.filter(|_| is_in_place) {
                Some(wanted) => set_rights(&folder, wanted),
                None => direct::chmod(&folder, mode).map_err(Error::from),
            };
            if let Err(error) = set
                && !Errno::from_io_error(&error).is_some_and(direct::is_gone)
                && actions.contains_key(&folder)
            {
                self.outcome.failed.entry(folder).or_insert(error);
            }
        }
        self.outcome.unsynced = self.unsynced.sync().and(noted).err();
        self.outcome
    }

    /// Opens them while their modes still allow it.
    fn note_changed_folders(&mut self) -> Result<()> {
        let actions = &self.plan.actions;
        let sources = actions.values().filter_map(|action| action.moved_to.as_ref());
        let mut folders: BTreeSet<&Path> =
            actions.keys().chain(sources).filter_map(|path| path.parent()).collect();
        for (path, action) in actions {
            if action.wanted.as_ref().is_some_and(PathState::is_folder) {
                folders.insert(path);
            }
        }
        for folder in folders {
            match direct::open(folder, OFlags::DIRECTORY) {
                Ok(folder) => self.unsynced.add(folder.into())?,
                Err(error) if direct::is_gone(error) || error == Errno::ACCESS => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Writes the wanted content into the file that is there.
    fn rewrite(&mut self, inode: u64, path: &'a Path, saved: Saved) -> Result<()> {
        let action = &self.plan.actions[path];
        let (wanted, present) =
            action.wanted.as_ref().zip(action.present.as_ref()).ok_or(Errno::INVAL)?;
        let key = link_key(wanted).filter(|_| saved.holds(present)).ok_or(Errno::INVAL)?;
        let content = saved.objects.reader(&key.2)?;
        let found = direct::open(path, OFlags::PATH)?;
        if !Stamp::of(&fs::fstat(&found)?).unwritten_since(&present.stamp) {
            return Err(changed_meanwhile());
        }
        let at = descriptor_path(&found);
        fs::chmod(&at, Mode::from_raw_mode(present.mode | 0o200))?;
        let opened = File::options().write(true).open(&at);
        fs::chmod(&at, Mode::from_raw_mode(present.mode))?;
        let file = opened?;
        let written = file.set_len(0).and_then(|()| write_sparsely(content, &file));
        self.rewritten.insert(inode, (Stamp::of(&fs::fstat(&file)?), written.is_ok()));
        written?;
        self.links.insert(key, path);
        self.unsynced.add(file)
    }

    fn put(
        &mut self,
        path: &'a Path,
        wanted: &PathState,
        action: &Action,
        saved: Saved,
    ) -> Result<()> {
        let mut present = action.present.clone();
        let mut has_content = action.is_only_mode();
        if let Some(present) = present.as_mut().filter(|present| present.stamp.linked)
            && let Some((stamp, is_whole)) = self.rewritten.get(&present.stamp.inode)
        {
            present.stamp = *stamp;
            has_content = *is_whole
                && stamp.inode == wanted.stamp.inode
                && link_key(wanted).is_some_and(|key| self.links.contains_key(&key));
        }
        let present = present.as_ref();
        let (folder, name) = direct::parent(path)?;
        // A hard link that took the file's place would pass a new mode on to a file elsewhere.
        let is_own =
            |state: &PathState| !state.stamp.linked || state.stamp.inode == wanted.stamp.inode;
        if has_content && present.is_some_and(is_own) {
            expect(&folder, name, present)?;
            if wanted.is_folder() {
                return Ok(());
            }
            direct::chmod(path, wanted.mode)?;
            // One that cannot be opened goes to the disk with its folder.
            let file = direct::open(path, OFlags::NONBLOCK | OFlags::NOCTTY);
            return file.map_or(Ok(()), |file| self.unsynced.add(file.into()));
        }
        if let Some(source) = &action.moved_to {
            let (source_folder, source_name) = direct::parent(source)?;
            expect(&source_folder, source_name, Some(wanted))?;
            self.clear(path, present, wanted, saved)?;
            fs::renameat(&source_folder, source_name, &folder, name)?;
            return Ok(direct::chmod(path, wanted.mode)?);
        }
        if wanted.is_folder() {
            self.clear(path, present, wanted, saved)?;
            return Ok(fs::mkdirat(&folder, name, Mode::from_raw_mode(wanted.mode | 0o700))?);
        }
        let placed = self.prepare(&folder, wanted, saved.objects).and_then(|()| {
            self.clear(path, present, wanted, saved)?;
            Ok(fs::renameat(&folder, &self.temporary, &folder, name)?)
        });
        if placed.is_err() {
            // The temporary file may never have been made, and the first error is the one to report.
            let _ = fs::unlinkat(&folder, &self.temporary, AtFlags::empty());
        } else if let Some(key) = link_key(wanted) {
            self.links.entry(key).or_insert(path);
        }
        placed
    }

    /// Makes the file or symlink under the temporary name.
    fn prepare(&mut self, folder: &OwnedFd, wanted: &PathState, objects: &Objects) -> Result<()> {
        let hash = match &wanted.body {
            Body::Symlink(target) => return Ok(fs::symlinkat(target, folder, &self.temporary)?),
            Body::File(hash) | Body::Index { content: hash, .. } => hash,
            _ => return Err(Error::other("the history has no copy of it")),
        };
        if let Some(first) = link_key(wanted).and_then(|key| self.links.get(&key))
            && let Ok((at, name)) = direct::parent(first)
            && fs::linkat(at, name, folder, &self.temporary, AtFlags::empty()).is_ok()
        {
            return Ok(());
        }
        let content = objects.reader(hash)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = File::from(fs::openat(folder, &self.temporary, flags, Mode::RUSR)?);
        write_sparsely(content, &file)?;
        fs::fchmod(&file, Mode::from_raw_mode(wanted.mode))?;
        self.unsynced.add(file)
    }

    /// Leaves nothing at `path` but what a rename of `wanted` may replace.
    fn clear(
        &mut self,
        path: &Path,
        present: Option<&PathState>,
        wanted: &PathState,
        saved: Saved,
    ) -> Result<()> {
        let (folder, name) = direct::parent(path)?;
        let replaceable = present.is_some_and(|present| {
            !present.is_folder() && !wanted.is_folder() && saved.holds(present)
        });
        expect(&folder, name, present)?;
        if replaceable || present.is_none_or(|present| remove(path, present, saved).is_ok()) {
            return Ok(());
        }
        let stem = OsStr::from_bytes(&name.as_bytes()[..name.len().min(200)]);
        let mut names = (1..).map(|number| {
            let suffix =
                if number == 1 { ".before-undo".into() } else { format!(".before-undo-{number}") };
            [stem, suffix.as_ref()].join(OsStr::new(""))
        });
        let is_free =
            |name: &OsString| fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).is_err();
        let aside = names.find(is_free).ok_or(Errno::EXIST)?;
        fs::renameat(&folder, name, &folder, &aside)?;
        self.outcome.set_aside.push((path.to_owned(), path.with_file_name(aside)));
        Ok(())
    }
}

fn changed_meanwhile() -> Error {
    Error::other("it changed while undo was running")
}

fn replaces_file(action: &Action) -> bool {
    let mut states = action.wanted.iter().chain(&action.present);
    !action.is_only_mode() && states.any(|state| !state.is_folder())
}

/// Sets the attributes and then the mode, of which a new group or ACL changes some bits.
fn set_rights(path: &Path, wanted: &PathState) -> Result<()> {
    let restored = wanted.attributes.as_ref().map_or(Ok(()), |attributes| attributes.restore(path));
    direct::chmod(path, wanted.mode)?;
    restored
}

/// The files that had several names, and whose content was changed through one of them. A file is
/// left out if it has a name in the projects that the plan does not change.
fn shared_files<'a>(plan: &'a UndoPlan, tree: &Tree) -> BTreeMap<u64, &'a Path> {
    let mut files = BTreeMap::new();
    for (path, action) in &plan.actions {
        if let (Some(wanted), Some(present)) = (&action.wanted, &action.present)
            && wanted.stamp.linked
            && present.stamp.linked
            && wanted.stamp.inode == present.stamp.inode
            && wanted.content().zip(present.content()).is_some_and(|(one, other)| one != other)
        {
            files.insert(wanted.stamp.inode, path.as_path());
        }
    }
    for (path, state) in tree {
        if state.stamp.linked && !plan.actions.contains_key(path) {
            files.remove(&state.stamp.inode);
        }
    }
    files
}

fn link_key(state: &PathState) -> Option<(u64, Nanos, Hash)> {
    let hash = state.content().filter(|_| state.stamp.linked)?;
    Some((state.stamp.inode, state.stamp.modified, *hash))
}

/// Fails if somebody has been at the path since it was saved.
fn expect(folder: &OwnedFd, name: &OsStr, state: Option<&PathState>) -> Result<()> {
    match (fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW), state) {
        (Err(Errno::NOENT), None) => Ok(()),
        (Ok(stat), Some(state)) if Stamp::of(&stat).unwritten_since(&state.stamp) => Ok(()),
        (Ok(_) | Err(Errno::NOENT), _) => Err(changed_meanwhile()),
        (Err(error), _) => Err(error.into()),
    }
}

fn remove(path: &Path, present: &PathState, saved: Saved) -> Result<()> {
    if !present.is_folder() && !saved.holds(present) {
        return Err(Error::other("it could not be saved first"));
    }
    let (folder, name) = direct::parent(path)?;
    expect(&folder, name, Some(present))?;
    let flags = if present.is_folder() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    Ok(fs::unlinkat(&folder, name, flags)?)
}
