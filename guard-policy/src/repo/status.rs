//! Compares the working tree, the index and commits.

use std::fs::Metadata;
use std::path::Path;

use bstr::{BStr, BString, ByteSlice};
use gix::ObjectId;
use gix::hash::Kind;
use gix::index::entry::{Flags, Mode};
use gix::index::{Entry, State};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Reading, Repo};
use crate::Stamp;
use crate::bytes::{UNKNOWN, as_path, normalize, path_bytes, read_start};

/// A larger file whose stamp has changed counts as edited without being read.
const LARGEST_COMPARED: u64 = 64 << 20;
/// Fewer files than this are not worth a thread.
const FILES_PER_THREAD: usize = 2_000;

/// The ids that git could give a file's content: as it is and with CRLF converted, by either hash.
pub fn blob_ids(path: &Path, metadata: &Metadata) -> Vec<ObjectId> {
    let content = match metadata.is_symlink() {
        true => path.read_link().map(|target| path_bytes(&target).to_vec()),
        false if metadata.len() > LARGEST_COMPARED => return Vec::new(),
        false => read_start(path, LARGEST_COMPARED),
    };
    let Ok(content) = content else { return Vec::new() };
    let converted = content.contains_str("\r\n").then(|| content.replace("\r\n", "\n"));
    let hashes = |content: Vec<u8>| {
        [Kind::Sha1, Kind::Sha256]
            .map(|kind| gix::objs::compute_hash(kind, gix::objs::Kind::Blob, &content))
    };
    [Some(content), converted].into_iter().flatten().flat_map(hashes).flatten().collect()
}

fn has_stamp(entry: &Entry, stamp: Stamp) -> bool {
    let (seconds, nanos) = (stamp.mtime_ns / 1_000_000_000, stamp.mtime_ns % 1_000_000_000);
    let known = entry.stat.mtime;
    entry.stat.size == stamp.size as u32
        && known.secs == seconds as u32
        && (known.nsecs == 0 || known.nsecs == nanos as u32)
}

fn matches_entry(index: &State, entry: &Entry, path: &Path, metadata: &Metadata) -> bool {
    // An edit in the same tick as the index was written leaves the stamp unchanged.
    let written = (index.timestamp().unix_seconds(), index.timestamp().nanoseconds());
    let racy = (i64::from(entry.stat.mtime.secs), entry.stat.mtime.nsecs) >= written;
    entry.stage_raw() == 0
        && (has_stamp(entry, Stamp::of(metadata)) && !racy
            || blob_ids(path, metadata).contains(&entry.id))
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
        let present =
            index.entries().iter().filter(|entry| !entry.flags.contains(Flags::SKIP_WORKTREE));
        let named = present.map(|entry| (entry.path(index), entry));
        Ok(named.filter(|(name, _)| pathspec.includes(name, false)).collect())
    }

    /// The tracked paths at which the working tree has something other than the index has.
    pub fn edited(&self, pathspec: &mut Pathspec) -> Reading<Vec<BString>> {
        let (index, tracked, root) = (self.index()?, self.tracked(pathspec)?, self.path(b""));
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
                edited.extend(helper.join().map_err(|_| super::Unreadable)?);
            }
            edited.dedup();
            Ok(edited)
        })
    }

    fn index_equals(&self, tree: ObjectId) -> Reading<bool> {
        Ok(self
            .index()?
            .tree()
            .is_some_and(|cached| cached.num_entries.is_some() && cached.id == tree))
    }

    fn files(&self, tree: ObjectId) -> Reading<FxHashMap<BString, ObjectId>> {
        let entries = self.git.find_tree(tree)?.traverse().breadthfirst.files()?.into_iter();
        Ok(entries
            .filter(|entry| entry.mode.is_blob_or_symlink())
            .map(|entry| (entry.filepath, entry.oid))
            .collect())
    }

    /// Whatever its files are named.
    pub fn blobs_in(&self, tree: ObjectId) -> Reading<FxHashSet<ObjectId>> {
        Ok(self.files(tree)?.into_values().collect())
    }

    /// Content in the index that `HEAD` does not have under any name.
    pub fn staged(&self, pathspec: &mut Pathspec) -> Reading<Vec<(BString, ObjectId)>> {
        let head = self.tree_of(b"HEAD").unwrap_or(ObjectId::empty_tree(self.git.object_hash()));
        if self.index_equals(head)? {
            return Ok(Vec::new());
        }
        let committed = self.blobs_in(head)?;
        let is_new = |entry: &Entry| {
            entry.stage_raw() == 0 && entry.mode != Mode::COMMIT && !committed.contains(&entry.id)
        };
        let staged = self.tracked(pathspec)?.into_iter().filter(|(_, entry)| is_new(entry));
        Ok(staged.map(|(name, entry)| (name.to_owned(), entry.id)).collect())
    }

    /// The files of a tree that the index does not have.
    pub fn arriving(&self, tree: ObjectId, pathspec: &mut Pathspec) -> Reading<Vec<BString>> {
        if self.index_equals(tree)? {
            return Ok(Vec::new());
        }
        let index = self.index()?;
        let names =
            self.files(tree)?.into_keys().filter(|name| index.entry_range(name.as_ref()).is_none());
        Ok(names.filter(|name| pathspec.includes(name.as_ref(), false)).collect())
    }

    pub fn index_has_blob(&self, id: &ObjectId) -> bool {
        self.index().is_ok_and(|index| index.entries().iter().any(|entry| entry.id == *id))
    }
}
