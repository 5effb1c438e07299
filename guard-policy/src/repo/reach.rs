//! What undo asks of a repository's objects: which of them are at risk, and what a move brought.

use std::collections::BTreeSet;
use std::path::Path;

use bstr::{BString, ByteSlice};
use gix::ObjectId;
use gix::index::entry::Mode;
use gix::objs::tree::{Entry, EntryKind};
use sha2::{Digest, Sha256};

use super::folders::Folders;
use super::{Reading, Repo};

/// How many commits are searched for the content of an index.
const MOST_HOLDERS: usize = 64;

/// This reads the objects of one repository. Ids are in hexadecimal.
pub struct ObjectStore(Repo);

/// This is a commit as a list shows it.
pub struct Commit {
    /// The id is in hexadecimal.
    pub id: String,
    /// This is the summary line of its message.
    pub subject: BString,
}

fn parse(id: &str) -> Option<ObjectId> {
    ObjectId::from_hex(id.as_bytes()).ok()
}

impl ObjectStore {
    /// Opens a git folder. Returns `None` if the repository cannot be read.
    pub fn open(git: &Path) -> Option<Self> {
        Repo::open_with(Folders { git: git.to_owned(), root: None }, None).ok().map(Self)
    }

    /// Returns whether the repository has an object with this id.
    pub fn contains(&self, id: &str) -> bool {
        parse(id)
            .is_some_and(|id| id.kind() == self.0.git.object_hash() && self.0.git.has_object(id))
    }

    /// Returns those of the objects that exist, and that no branch, tag or stash keeps from `git
    /// gc`.
    pub fn at_risk<'a>(&self, ids: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let stored = self.0.stored_references().unwrap_or_default();
        let own =
            stored.iter().filter(|(name, _)| !name.starts_with(super::references::OWN.as_bytes()));
        // A stash below the latest is held only by a log, which expires.
        let named: BTreeSet<&str> = own.filter_map(|(_, target)| target.objects().pop()).collect();
        let tips: Vec<ObjectId> =
            named.iter().filter_map(|id| self.0.commit_of(id.as_bytes())).collect();
        let is_reached = |id: &str| {
            let commit =
                self.0.commit_of(id.as_bytes()).filter(|commit| Some(*commit) == parse(id));
            commit.is_some_and(|commit| {
                self.0.only_in(commit, &tips, 1).is_ok_and(|new| new.is_empty())
            })
        };
        ids.filter(|id| !named.contains(id) && self.contains(id) && !is_reached(id)).collect()
    }

    /// Returns at most `limit` commits that `tip` reaches and none of `known` does, newest first.
    pub fn commits(&self, tip: &str, known: &[&str], limit: usize) -> Vec<Commit> {
        let commit_of = |id: &&str| self.0.commit_of(id.as_bytes());
        let known: Vec<ObjectId> = known.iter().filter_map(commit_of).collect();
        let new = commit_of(&tip).and_then(|tip| self.0.only_in(tip, &known, limit).ok());
        let describe = |id: ObjectId| {
            let subject = self.0.git.find_commit(id).ok()?.message().ok()?.summary().into_owned();
            Some(Commit { id: id.to_string(), subject })
        };
        new.into_iter().flatten().filter_map(describe).collect()
    }

    fn parse_index(&self, index: &[u8]) -> Reading<gix::index::State> {
        let options = gix::index::decode::Options {
            thread_limit: Some(1),
            alloc_limit_bytes: Some(1 << 30),
            ..Default::default()
        };
        let time = std::time::UNIX_EPOCH.into();
        Ok(gix::index::State::from_bytes(index, time, self.0.git.object_hash(), options)?.0)
    }

    /// Returns a digest of what an index stages. `git status` rewrites the file and leaves this as
    /// it is.
    pub fn staged_digest(&self, index: &[u8]) -> Option<[u8; 32]> {
        use gix::index::entry::Flags;
        let (index, mut digest) = (self.parse_index(index).ok()?, Sha256::new());
        let meant =
            Flags::STAGE_MASK | Flags::ASSUME_VALID | Flags::INTENT_TO_ADD | Flags::SKIP_WORKTREE;
        for entry in index.entries() {
            digest.update(entry.path(&index).as_bytes());
            digest.update(entry.id.as_slice());
            digest.update(entry.mode.bits().to_le_bytes());
            digest.update((entry.flags & meant).bits().to_le_bytes());
        }
        Some(digest.finalize().into())
    }

    /// Writes a tree of the content that an index has and none of these `revisions` has. Returns
    /// its id, unless there is no such content.
    pub fn tree_of_staged(&self, index: &[u8], revisions: &[BString]) -> Option<String> {
        let index = self.parse_index(index).ok()?;
        let files =
            index.entries().iter().filter(|entry| !matches!(entry.mode, Mode::COMMIT | Mode::DIR));
        let mut staged: BTreeSet<ObjectId> = files.map(|entry| entry.id).collect();
        let trees = revisions.iter().filter_map(|name| self.0.tree_of(name)).take(MOST_HOLDERS);
        let trees: Vec<ObjectId> = trees.collect();
        for tree in &trees {
            if !staged.is_empty() {
                let held = self.0.blobs_in(*tree).unwrap_or_default();
                staged.retain(|id| !held.contains(id));
            }
        }
        let blobs = staged.into_iter().map(|id| (id, EntryKind::Blob));
        let cached = self.cached_trees(&index, &trees).into_iter().map(|id| (id, EntryKind::Tree));
        let entry = |(oid, kind): (ObjectId, EntryKind)| Entry {
            mode: kind.into(),
            filename: oid.to_string().into(),
            oid,
        };
        let mut entries: Vec<Entry> =
            blobs.chain(cached).filter(|(id, _)| self.0.git.has_object(id)).map(entry).collect();
        entries.sort();
        let tree = (!entries.is_empty()).then_some(gix::objs::Tree { entries })?;
        Some(self.0.git.write_object(&tree).ok()?.to_string())
    }

    /// The trees that an index has cached and none of the `known` ones has in that place. With one
    /// of them gone, `git gc` and `git fsck` would fail on that index.
    fn cached_trees(&self, index: &gix::index::State, known: &[ObjectId]) -> BTreeSet<ObjectId> {
        let mut left = Vec::from_iter(index.tree().map(|root| (root, known.to_vec())));
        let mut cached = BTreeSet::new();
        while let Some((folder, known)) = left.pop() {
            // A change below a folder takes its count away, and its id with it.
            if folder.num_entries.is_some() {
                cached.extend(Some(folder.id).filter(|id| !known.contains(id)));
                continue;
            }
            for child in &folder.children {
                let inside =
                    known.iter().filter_map(|id| self.0.blob_at(*id, child.name.as_bstr()));
                left.push((child, inside.collect()));
            }
        }
        cached
    }
}
