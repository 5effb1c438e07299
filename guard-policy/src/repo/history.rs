//! Commits, references and stashes: what git holds, and what it would stop holding.

use bstr::{BStr, BString, ByteSlice};
use gix::ObjectId;
use rustc_hash::FxHashMap;

use super::references::{OWN, References, STASH, Target};
use super::{Reading, Repo};
use crate::bytes::{UNKNOWN, as_path};

/// How many branches and stashes are searched for a file's content.
const MOST_HOLDERS: usize = 64;
/// A change to more folders than this cannot be examined.
const MOST_FOLDERS: usize = 20_000;

impl Repo {
    fn object(&self, revision: &[u8]) -> Option<gix::Object<'_>> {
        let revision = if revision == b"-" { b"@{-1}" } else { revision };
        let known = (!revision.contains(&UNKNOWN)).then_some(revision)?;
        let resolved = self.reftables.as_ref().and_then(|all| with_object_id(all, known));
        self.git
            .rev_parse_single(resolved.as_deref().unwrap_or(known).as_bstr())
            .ok()?
            .object()
            .ok()
    }

    pub fn tree_of(&self, revision: &[u8]) -> Option<ObjectId> {
        Some(self.object(revision)?.peel_to_tree().ok()?.id)
    }

    pub fn commit_of(&self, revision: &[u8]) -> Option<ObjectId> {
        Some(self.object(revision)?.peel_to_commit().ok()?.id)
    }

    pub fn tree_in(&self, commit: ObjectId) -> Option<ObjectId> {
        Some(self.git.find_commit(commit).ok()?.tree_id().ok()?.detach())
    }

    pub fn parents(&self, commit: ObjectId) -> Vec<ObjectId> {
        let found = self.git.find_commit(commit);
        found.map(|commit| commit.parent_ids().map(gix::Id::detach).collect()).unwrap_or_default()
    }

    pub fn blob_at(&self, tree: ObjectId, name: &BStr) -> Option<ObjectId> {
        let entry = self.git.find_tree(tree).ok()?.lookup_entry_by_path(as_path(name)).ok()??;
        Some(entry.object_id())
    }

    /// The full name of the branch that is checked out.
    pub fn branch(&self) -> Option<BString> {
        match &self.reftables {
            Some(all) if let Some(Target::Symbolic(name)) = all.get(b"HEAD".as_bstr()) => {
                Some(name.clone())
            }
            Some(_) => None,
            None => Some(self.git.head_name().ok()??.into_inner()),
        }
    }

    /// The full name of the branch that `-` stands for.
    pub fn previous_branch(&self) -> Option<BString> {
        Some(self.git.rev_parse("@{-1}").ok()?.first_reference()?.name().as_bstr().to_owned())
    }

    /// Every reference but the stash and the guard's own, with its commit.
    pub fn references(&self) -> Reading<Vec<(BString, ObjectId)>> {
        let with_commit = |(name, target): (BString, Target)| match target {
            _ if !name.starts_with(b"refs/")
                || name == STASH
                || name.starts_with(OWN.as_bytes()) =>
            {
                None
            }
            Target::Object(id) => {
                let object = self.git.find_object(ObjectId::from_hex(id.as_bytes()).ok()?).ok()?;
                Some((name, object.peel_to_commit().ok()?.id))
            }
            _ => None,
        };
        Ok(self.stored_references()?.into_iter().filter_map(with_commit).collect())
    }

    /// Newest first, so that the position is the number in `stash@{N}`.
    pub fn stashes(&self) -> Vec<ObjectId> {
        let stash = self.stored_references().unwrap_or_default().remove(STASH.as_bytes().as_bstr());
        let ids = stash.iter().flat_map(Target::objects).rev();
        ids.filter_map(|id| ObjectId::from_hex(id.as_bytes()).ok()).collect()
    }

    /// A stash's commits: the working tree's, the index's and that of the untracked files.
    pub fn stash_parts(&self, stash: ObjectId) -> Vec<ObjectId> {
        [stash].into_iter().chain(self.parents(stash).into_iter().skip(1)).collect()
    }

    /// The trees that keep content when the working tree loses it.
    fn holders(&self) -> &[ObjectId] {
        self.holders.get_or_init(|| {
            let stashes = self.stashes().into_iter().take(MOST_HOLDERS / 4);
            let tips = self.references().unwrap_or_default().into_iter().map(|(_, commit)| commit);
            let commits = self.commit_of(b"HEAD").into_iter();
            let stashes = stashes.flat_map(|stash| self.stash_parts(stash));
            // What a stopped merge wrote, conflict markers and all, is nobody's work.
            let merged = self.is_merging().then(|| self.tree_of(b"AUTO_MERGE")).flatten();
            merged.into_iter().chain(self.trees(commits.chain(stashes).chain(tips))).collect()
        })
    }

    pub fn trees(&self, commits: impl Iterator<Item = ObjectId>) -> Vec<ObjectId> {
        commits.take(MOST_HOLDERS).filter_map(|commit| self.tree_in(commit)).collect()
    }

    /// The contents that `HEAD`, the stashes and the branches have under this name.
    pub fn kept_versions(&self, name: &BStr) -> impl Iterator<Item = ObjectId> {
        self.holders().iter().filter_map(move |tree| self.blob_at(*tree, name))
    }

    /// At most `limit` commits that `tip` reaches and none of `kept` does.
    pub fn only_in(
        &self,
        tip: ObjectId,
        kept: &[ObjectId],
        limit: usize,
    ) -> Reading<Vec<ObjectId>> {
        self.only_in_any(&[tip], kept, limit)
    }

    /// The same for several tips.
    pub fn only_in_any(
        &self,
        tips: &[ObjectId],
        kept: &[ObjectId],
        limit: usize,
    ) -> Reading<Vec<ObjectId>> {
        if tips.iter().all(|tip| kept.contains(tip)) {
            return Ok(Vec::new());
        }
        let walk =
            self.git.rev_walk(tips.iter().copied()).with_hidden(kept.iter().copied()).all()?;
        walk.take(limit).map(|commit| Ok(commit?.id)).collect()
    }

    /// The bytes of an object, unless it has more than `limit`.
    pub fn content(&self, id: ObjectId, limit: u64) -> Option<Vec<u8>> {
        self.git.find_header(id).ok().filter(|header| header.size() <= limit)?;
        Some(self.git.find_object(id).ok()?.detach().data)
    }

    /// The files that a commit adds or changes against its first parent.
    pub fn introduced(&self, commit: ObjectId) -> Reading<Vec<(BString, ObjectId)>> {
        let old = self.parents(commit).first().and_then(|parent| self.tree_in(*parent));
        self.changed(old, self.tree_in(commit).ok_or(super::Unreadable)?)
    }

    /// The files that one tree adds or changes against another.
    pub fn changed(
        &self,
        old: Option<ObjectId>,
        new: ObjectId,
    ) -> Reading<Vec<(BString, ObjectId)>> {
        let (mut folders, mut files) = (vec![(BString::default(), old, new)], Vec::new());
        for _ in 0..MOST_FOLDERS {
            let Some((prefix, old, new)) = folders.pop() else { return Ok(files) };
            let before = old.map(|old| self.tree_entries(old)).transpose()?.unwrap_or_default();
            for (name, (is_folder, id)) in self.tree_entries(new)? {
                let earlier =
                    before.get(&name).filter(|known| known.0 == is_folder).map(|known| known.1);
                let path = BString::from([prefix.as_slice(), &name].concat());
                match is_folder {
                    _ if earlier == Some(id) => {}
                    true => folders.push(([path.as_slice(), b"/"].concat().into(), earlier, id)),
                    false => files.push((path, id)),
                }
            }
        }
        Err(super::Unreadable)
    }

    /// The names in a tree, each with whether it is a folder. Submodules are left out.
    pub(super) fn tree_entries(
        &self,
        tree: ObjectId,
    ) -> Reading<FxHashMap<BString, (bool, ObjectId)>> {
        let tree = self.git.find_tree(tree)?;
        let entries = tree.decode()?.entries.into_iter().filter(|entry| !entry.mode.is_commit());
        Ok(entries
            .map(|entry| (entry.filename.to_owned(), (entry.mode.is_tree(), entry.oid.to_owned())))
            .collect())
    }
}

/// A revision such as `main~2` or `stash@{1}`, with an object's id in the place of its name.
fn with_object_id(references: &References, revision: &[u8]) -> Option<Vec<u8>> {
    const MOST_SYMBOLIC: usize = 5;
    let (name, rest) = revision.split_at(revision.find_byteset("~^:").unwrap_or(revision.len()));
    let (name, position) = match name.split_once_str("stash@{") {
        Some((_, number)) => {
            (STASH.as_bytes(), number.strip_suffix(b"}")?.to_str().ok()?.parse().ok()?)
        }
        None => (if name == b"@" { b"HEAD" } else { name }, 0),
    };
    let folders = ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"];
    let full_names = folders.iter().map(|folder| [folder.as_bytes(), name].concat());
    let mut full_names = full_names.chain([[b"refs/remotes/", name, b"/HEAD"].concat()]);
    let first = full_names.find_map(|name| references.get(name.as_bstr()));
    let chain = std::iter::successors(first, |target| match target {
        Target::Symbolic(other) => references.get(other),
        _ => None,
    });
    let id = chain.take(MOST_SYMBOLIC).last()?.objects().into_iter().nth_back(position)?;
    Some([id.as_bytes(), rest].concat())
}
