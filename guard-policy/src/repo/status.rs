//! Compares the working tree, the index and commits.

use std::fs::Metadata;
use std::path::Path;

use bstr::{BStr, BString, ByteSlice};
use gix::ObjectId;
use gix::hash::Kind;
use gix::index::entry::{Flags, Mode};
use gix::index::{Entry, State};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{FEWEST_SURVEYED, Lister, Reading, Repo, Survey, Unreadable};
use crate::Stamp;
use crate::bytes::{UNKNOWN, as_path, normalize, path_bytes, read_start};

/// A larger file whose stamp has changed counts as edited without being read.
const LARGEST_COMPARED: u64 = 64 << 20;
/// Fewer files than this are not worth a thread.
const FILES_PER_THREAD: usize = 2_000;
/// A few objects can make a tree of any size, so one with more folders counts as unreadable.
const MOST_FOLDERS: usize = 500_000;

/// The ids that any repository could give a file's content.
pub fn blob_ids(path: &Path, metadata: &Metadata) -> Vec<ObjectId> {
    ids_by(&[Kind::Sha1, Kind::Sha256], path, metadata)
}

/// The ids of a file's content by these hashes: as it is, and with CRLF converted.
fn ids_by(kinds: &[Kind], path: &Path, metadata: &Metadata) -> Vec<ObjectId> {
    let content = match metadata.is_symlink() {
        true => path.read_link().map(|target| path_bytes(&target).to_vec()),
        false if metadata.len() > LARGEST_COMPARED => return Vec::new(),
        false => read_start(path, LARGEST_COMPARED),
    };
    let Ok(content) = content else { return Vec::new() };
    let converted = content.contains_str("\r\n").then(|| content.replace("\r\n", "\n"));
    let mut ids = Vec::new();
    for content in [Some(content), converted].into_iter().flatten() {
        let hash = |kind: &Kind| gix::objs::compute_hash(*kind, gix::objs::Kind::Blob, &content);
        ids.extend(kinds.iter().flat_map(hash));
    }
    ids
}

fn is_checked_out(entry: &Entry) -> bool {
    !entry.flags.contains(Flags::SKIP_WORKTREE)
}

fn has_stamp(entry: &Entry, stamp: Stamp) -> bool {
    let (seconds, nanos) = (stamp.mtime_ns / 1_000_000_000, stamp.mtime_ns % 1_000_000_000);
    let known = entry.stat.mtime;
    entry.stat.size == stamp.size as u32
        && known.secs == seconds as u32
        && (known.nsecs == 0 || known.nsecs == nanos as u32)
}

/// Whether a file with this stamp must be as the entry has it.
pub(super) fn vouches_for(index: &State, entry: &Entry, stamp: Stamp) -> bool {
    // An edit in the same tick as the index was written leaves the stamp unchanged.
    let written = (index.timestamp().unix_seconds(), index.timestamp().nanoseconds());
    let racy = (i64::from(entry.stat.mtime.secs), entry.stat.mtime.nsecs) >= written;
    entry.stage_raw() == 0 && has_stamp(entry, stamp) && !racy
}

fn matches_entry(index: &State, entry: &Entry, path: &Path, metadata: &Metadata) -> bool {
    vouches_for(index, entry, Stamp::of(metadata))
        || entry.stage_raw() == 0 && ids_by(&[entry.id.kind()], path, metadata).contains(&entry.id)
}

/// A tree, without the folders that the index holds just as the tree does.
#[derive(Default)]
struct Unmatched {
    files: FxHashMap<BString, ObjectId>,
    /// Each folder that was left out has a slash after its name. The top has an empty name.
    matched_folders: Vec<BString>,
}

/// The paths that a git command names. `None` is all of them.
#[derive(Clone)]
pub struct Pathspec(Option<gix::pathspec::Search>);

impl Pathspec {
    pub const ALL: Self = Self(None);

    /// What cannot be understood selects everything.
    pub fn new(repo: &Repo, cwd: &Path, patterns: &[&[u8]]) -> Self {
        let parse = |pattern: &&[u8]| {
            let pattern = (!pattern.contains(&UNKNOWN)).then_some(pattern)?;
            // To gix, a pattern that leads to the top of the working tree matches nothing.
            let is_top = repo
                .name(&normalize(&cwd.join(as_path(pattern))))
                .is_some_and(|name| name.is_empty());
            gix::pathspec::parse(if is_top { b":/*" } else { pattern }, Default::default())
                .ok()
                .filter(|parsed| parsed.attributes.is_empty())
        };
        let search = || {
            let parsed: Vec<_> = patterns.iter().map(parse).collect::<Option<_>>()?;
            let prefix = repo.name(cwd).map(|name| as_path(name));
            gix::pathspec::Search::from_specs(parsed, prefix, repo.folders.root.as_ref()?).ok()
        };
        Self(search())
    }

    pub fn includes(&mut self, name: &BStr, is_folder: bool) -> bool {
        self.0.as_mut().is_none_or(|search| {
            let found =
                search
                    .pattern_matching_relative_path(name, Some(is_folder), &mut |_, _, _, _| false);
            found.is_some_and(|found| !found.is_excluded())
        })
    }
}

impl Repo {
    /// The ids that this repository could give a file's content.
    pub fn blob_ids(&self, path: &Path, metadata: &Metadata) -> Vec<ObjectId> {
        ids_by(&[self.git.object_hash()], path, metadata)
    }

    pub fn entry(&self, path: &Path) -> Option<&Entry> {
        let index = self.index().ok()?;
        index.entries().get(index.entry_range(self.name(path)?)?.start)
    }

    /// Whether the index holds the file as it is.
    pub fn is_unedited(&self, path: &Path, metadata: &Metadata) -> bool {
        let both = self.index().ok().zip(self.entry(path));
        both.is_some_and(|(index, entry)| matches_entry(index, entry, path, metadata))
    }

    /// Whether the file was as in `HEAD` when it had this stamp.
    pub fn committed_with(&self, path: &Path, stamp: Stamp) -> bool {
        let committed = || self.blob_at(self.tree_of(b"HEAD")?, self.name(path)?);
        self.entry(path)
            .is_some_and(|entry| has_stamp(entry, stamp) && committed() == Some(entry.id))
    }

    pub fn tracked(&self, pathspec: &mut Pathspec) -> Reading<Vec<(&BStr, &Entry)>> {
        let index = self.index()?;
        let present = index.entries().iter().filter(|entry| is_checked_out(entry));
        let named = present.map(|entry| (entry.path(index), entry));
        Ok(named.filter(|(name, _)| pathspec.includes(name, false)).collect())
    }

    /// Returns what the session knows, if it spares a look at so many `files` that it is worth asking.
    pub fn survey(&self, files: usize, lister: Option<&Lister>) -> Option<Survey<'_>> {
        let lister = lister.filter(|_| files >= FEWEST_SURVEYED)?;
        Some(Survey::new(self.index().ok()?, lister(self.folders.root.as_ref()?)?))
    }

    /// The tracked paths at which the working tree has something other than the index has.
    pub fn edited(
        &self,
        pathspec: &mut Pathspec,
        lister: Option<&Lister>,
    ) -> Reading<Vec<BString>> {
        let (index, mut tracked, root) = (self.index()?, self.tracked(pathspec)?, self.path(b""));
        if let Some(survey) = self.survey(tracked.len(), lister) {
            tracked.retain(|(_, entry)| !survey.is_unedited(entry));
        }
        let scan = |part: &[(&BStr, &Entry)]| {
            let mut edited = Vec::new();
            for (name, entry) in part.iter().filter(|(_, entry)| entry.mode != Mode::COMMIT) {
                let mut path = root.join(as_path(name));
                match path.symlink_metadata() {
                    Ok(now) if matches_entry(index, entry, &path, &now) => {}
                    Ok(_) => edited.push(BString::from(*name)),
                    // A file stands where git wants a folder.
                    Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => {
                        while path.symlink_metadata().is_err() && path.pop() {}
                        if let Ok(obstacle) = path.strip_prefix(&root) {
                            edited.push(path_bytes(obstacle).to_owned());
                        }
                    }
                    Err(_) => {}
                }
            }
            edited
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(8);
        let mut parts = tracked.chunks(tracked.len().div_ceil(threads).max(FILES_PER_THREAD));
        std::thread::scope(|scope| {
            let own = parts.next().unwrap_or_default();
            let start = |part| std::thread::Builder::new().spawn_scoped(scope, move || scan(part));
            let helpers = parts.map(start).collect::<Result<Vec<_>, _>>()?;
            let mut edited = scan(own);
            for helper in helpers {
                edited.extend(helper.join().map_err(|_| Unreadable)?);
            }
            edited.dedup();
            Ok(edited)
        })
    }

    /// The index remembers the tree of each folder that has not changed since its last commit.
    fn unmatched(&self, tree: ObjectId) -> Reading<Unmatched> {
        let mut folders = vec![(BString::default(), tree, self.index()?.tree())];
        let mut unmatched = Unmatched::default();
        for _ in 0..MOST_FOLDERS {
            let Some((prefix, tree, cached)) = folders.pop() else { return Ok(unmatched) };
            if cached.is_some_and(|cached| cached.num_entries.is_some() && cached.id == tree) {
                unmatched.matched_folders.push(prefix);
                continue;
            }
            let children = cached.into_iter().flat_map(|cached| &cached.children);
            let children: FxHashMap<_, _> =
                children.map(|child| (child.name.as_slice(), child)).collect();
            for (name, (is_folder, id)) in self.tree_entries(tree)? {
                let mut path = BString::from([prefix.as_slice(), &name].concat());
                if is_folder {
                    path.push(b'/');
                    folders.push((path, id, children.get(name.as_slice()).copied()));
                } else {
                    unmatched.files.insert(path, id);
                }
            }
        }
        Err(Unreadable)
    }

    /// Whatever its files are named.
    pub fn blobs_in(&self, tree: ObjectId) -> Reading<FxHashSet<ObjectId>> {
        let entries = self.git.find_tree(tree)?.traverse().breadthfirst.files()?.into_iter();
        Ok(entries.filter(|entry| entry.mode.is_blob_or_symlink()).map(|entry| entry.oid).collect())
    }

    /// Content in the index that is `wanted`, and that `HEAD` does not have under any name.
    pub fn staged(
        &self,
        pathspec: &mut Pathspec,
        wanted: impl Fn(&ObjectId) -> bool,
    ) -> Reading<Vec<(BString, ObjectId)>> {
        let head = self.tree_of(b"HEAD").unwrap_or(ObjectId::empty_tree(self.git.object_hash()));
        let (index, committed) = (self.index()?, self.unmatched(head)?);
        let mut is_matched = vec![false; index.entries().len()];
        for folder in &committed.matched_folders {
            if let Some(range) = index.prefixed_entries_range(folder.as_ref()) {
                is_matched[range].fill(true);
            }
        }
        let mut staged = Vec::new();
        for (entry, is_matched) in index.entries().iter().zip(is_matched) {
            let name = entry.path(index);
            if !is_matched
                && is_checked_out(entry)
                && entry.stage_raw() == 0
                && entry.mode != Mode::COMMIT
                && committed.files.get(name) != Some(&entry.id)
                && pathspec.includes(name, false)
                && wanted(&entry.id)
            {
                staged.push((name.to_owned(), entry.id));
            }
        }
        // This reads all of `HEAD`, so it comes last.
        if !staged.is_empty() {
            let blobs = self.blobs_in(head)?;
            staged.retain(|(_, id)| !blobs.contains(id));
        }
        Ok(staged)
    }

    /// The files of a tree that the index does not have.
    pub fn arriving(&self, tree: ObjectId, pathspec: &mut Pathspec) -> Reading<Vec<BString>> {
        let (index, names) = (self.index()?, self.unmatched(tree)?.files.into_keys());
        let names = names.filter(|name| index.entry_range(name.as_ref()).is_none());
        Ok(names.filter(|name| pathspec.includes(name.as_ref(), false)).collect())
    }

    pub fn index_has_blob(&self, id: &ObjectId) -> bool {
        self.index().is_ok_and(|index| index.entries().iter().any(|entry| entry.id == *id))
    }
}
