//! Lays a fence over the host's filesystems, as the keys and marks that the file guard looks up.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use guard_common::digest::{BLOCK_BYTES, Block, absorb, mark_key, mix, tag};
use guard_common::exec::FileStamp;
use guard_common::fence::{Mark, PATTERN_PART_BYTES, WHOLE_NAME, rights};
use guard_common::secret::{plain_key, reader_key};
use guard_common::session::MAX_PATTERN_SHAPES;
use guard_policy::secrets::SecretFiles;
use guard_policy::{Fence, PathRights, Stamp};
use guard_sys::mounts::{Mount, Mounts, append};

use crate::Error;
use crate::tables::Table;

/// The rights in one filesystem, by their paths in it.
#[derive(Default)]
struct Tree {
    paths: BTreeMap<PathBuf, PathRights>,
    prefixes: BTreeMap<PathBuf, PathRights>,
}

/// One session's fence, as the entries of the kernel's map.
#[derive(Default)]
pub struct Marks {
    /// Starts every key.
    pub seed: u64,
    /// The lengths of head and tail in the name patterns.
    pub shapes: [[u8; 2]; MAX_PATTERN_SHAPES],
    /// Each parent comes before its children.
    list: Vec<(u64, Mark)>,
}

impl Marks {
    /// Fails if a pattern is beyond what the kernel can match.
    pub fn new(seed: u64, fence: &Fence, mounts: &Mounts) -> Result<Self, Error> {
        let mut marks = Self { seed, ..Self::default() };
        for (device, tree) in trees(fence, mounts) {
            marks.add_tree(mix(seed, tag::DEVICE | u64::from(device)), &tree)?;
        }
        for (magic, paths) in Fence::by_filesystem_type() {
            let paths = paths.into_iter().map(|(path, rights)| (path.into(), rights)).collect();
            let root = mix(seed, tag::FILESYSTEM_TYPE | u64::from(magic));
            marks.add_tree(root, &Tree { paths, ..Tree::default() })?;
        }
        marks.add_names(&fence.names)?;
        marks.add_secrets(&fence.secrets, mounts);
        Ok(marks)
    }

    fn add_tree(&mut self, root: u64, tree: &Tree) -> Result<(), Error> {
        let closed =
            PathRights { own: rights::READ, below: rights::READ, grants: 0, explicit: false };
        let mut placed: HashMap<&Path, usize> = HashMap::new();
        let top = Path::new("/");
        placed.insert(top, self.push(root, *tree.paths.get(top).unwrap_or(&closed)));
        for path in tree.paths.keys() {
            let missing: Vec<&Path> =
                path.ancestors().take_while(|above| !placed.contains_key(above)).collect();
            for path in missing.into_iter().rev() {
                let Some(&parent) = path.parent().and_then(|parent| placed.get(parent)) else {
                    continue;
                };
                let above = self.list[parent].1;
                let inherited = PathRights {
                    own: above.below,
                    below: above.below,
                    grants: above.grants,
                    ..closed
                };
                let key = self.child_key(parent, path, tag::NAME);
                placed.insert(path, self.push(key, *tree.paths.get(path).unwrap_or(&inherited)));
            }
        }
        for (path, rights) in &tree.prefixes {
            let Some(&parent) = path.parent().and_then(|parent| placed.get(parent)) else {
                continue;
            };
            let key = self.child_key(parent, path, tag::PREFIX);
            self.push(key, *rights);
            let length = name_of(path).len();
            if length > BLOCK_BYTES {
                return Err(Error::LongPrefix(path.clone()));
            }
            self.list[parent].1.prefix_lengths |= 1 << (BLOCK_BYTES - length);
        }
        Ok(())
    }

    fn push(&mut self, key: u64, rights: PathRights) -> usize {
        self.list.push((
            key,
            Mark { own: rights.own, below: rights.below, grants: rights.grants, ..Mark::default() },
        ));
        self.list.len() - 1
    }

    fn child_key(&mut self, parent: usize, path: &Path, tag: u64) -> u64 {
        let (key, mark) = &mut self.list[parent];
        mark.has_children = 1;
        let name = name_of(path);
        mark_key(*key, &block(name), tag | name.len() as u64)
    }

    /// Only that these marks are there counts.
    fn add_secrets(&mut self, secrets: &SecretFiles, mounts: &Mounts) {
        let readers =
            secrets.readers.iter().map(|(store, tool)| reader_key(self.seed, *store, *tool));
        let plain = secrets.plain.iter().filter_map(|(path, inode, Stamp { size, mtime_ns })| {
            let file = crate::file_id(mounts.locate(path)?.device, *inode);
            Some(plain_key(self.seed, file, FileStamp { size: *size, mtime_ns: *mtime_ns }))
        });
        let keys: Vec<u64> = readers.chain(plain).collect();
        self.list.extend(keys.into_iter().map(|key| (key, Mark::default())));
    }

    fn add_names(&mut self, names: &[(String, bool)]) -> Result<(), Error> {
        let mut used: usize = 0;
        let mut last_locked = None;
        // Patterns with one outcome can be tried in any order, so those of one shape share a turn.
        let mut run_start = 0;
        for (name, locked) in names {
            let (head, tail) = name.split_once('*').unwrap_or((name, ""));
            let whole = head.len() == name.len();
            let limit = if whole { BLOCK_BYTES } else { PATTERN_PART_BYTES };
            if head.len().max(tail.len()) > limit {
                return Err(Error::LongPattern(name.clone(), limit));
            }
            if head.is_empty() && tail.is_empty() {
                return Err(Error::EmptyPattern(name.clone()));
            }
            let shape = [if whole { WHOLE_NAME } else { head.len() as u8 }, tail.len() as u8];
            if last_locked.replace(*locked) != Some(*locked) {
                run_start = used;
            }
            let index =
                (run_start..used).find(|index| self.shapes[*index] == shape).unwrap_or(used);
            if index >= MAX_PATTERN_SHAPES {
                return Err(Error::TooManyShapes);
            }
            (self.shapes[index], used) = (shape, used.max(index + 1));
            let mut bytes = head.as_bytes().to_vec();
            if !whole {
                bytes.resize(PATTERN_PART_BYTES, 0);
                bytes.extend(tail.bytes());
            }
            let key = mix(absorb(self.seed, &block(&bytes)), tag::PATTERN | index as u64);
            self.list.push((
                key,
                Mark { own: if *locked { rights::LOCKED } else { 0 }, ..Mark::default() },
            ));
        }
        Ok(())
    }

    /// Writes what differs from `before`, children first, so that no walk meets half a branch.
    pub fn write(&self, table: &dyn Table<u64, Mark>, before: &Self) -> Result<(), Error> {
        let known: HashMap<u64, Mark> = before.list.iter().copied().collect();
        for (key, mark) in self.list.iter().rev() {
            if known.get(key) != Some(mark) {
                table.set(*key, *mark).map_err(|_| Error::TooManyMarks)?;
            }
        }
        Ok(())
    }

    /// Removes the marks that `kept` lacks.
    pub fn erase(&self, table: &dyn Table<u64, Mark>, kept: &Self) {
        let kept: HashMap<u64, Mark> = kept.list.iter().copied().collect();
        for (key, _) in self.list.iter().filter(|(key, _)| !kept.contains_key(key)) {
            table.remove(*key);
        }
    }
}

fn trees(fence: &Fence, mounts: &Mounts) -> BTreeMap<u32, Tree> {
    let mut trees: BTreeMap<u32, Tree> = BTreeMap::new();
    let by_type = |mount: &Mount| matches!(mount.kind.as_str(), "proc" | "devpts");
    // A bind mount is judged by its source, so it brings rights of its own only where places name it.
    let is_copy = |mount: &Mount| {
        let wider = |other: &Mount| {
            (other.source.path.as_os_str().len(), other.id)
                < (mount.source.path.as_os_str().len(), mount.id)
        };
        mounts.0.iter().any(|other| wider(other) && other.show(&mount.source).is_some())
    };
    for mount in mounts.0.iter().filter(|mount| !by_type(mount) && !is_copy(mount)) {
        let paths = &mut trees.entry(mount.source.device).or_default().paths;
        paths.insert(
            mount.source.path.clone(),
            PathRights { explicit: false, ..fence.at(&mount.point) },
        );
    }
    let mut copies = HashMap::new();
    let whole_names = fence.paths.iter().zip(std::iter::repeat(false));
    let prefixes = fence.prefixes.iter().zip(std::iter::repeat(true));
    for ((path, rights), is_prefix) in whole_names.chain(prefixes) {
        let Some(mount) = mounts.holding(path).filter(|mount| !by_type(mount)) else { continue };
        let Some(location) = mount.locate(path) else { continue };
        let tree = trees.entry(location.device).or_default();
        let paths = if is_prefix { &mut tree.prefixes } else { &mut tree.paths };
        let on_copy = *copies.entry(mount.id).or_insert_with(|| is_copy(mount));
        let named_above = || {
            path.ancestors()
                .take_while(|above| above.starts_with(&mount.point))
                .any(|above| fence.at(above).explicit)
        };
        if rights.explicit
            || (!on_copy || rights.grants != 0 || named_above())
                && !paths.get(&location.path).is_some_and(|known| known.explicit)
        {
            paths.insert(location.path, *rights);
        }
    }
    // Undo holds nothing on NFS, so there the marks say only what may be read.
    for mount in mounts.0.iter().filter(|mount| mount.is_nfs()) {
        let Some(Tree { paths, prefixes }) = trees.get_mut(&mount.source.device) else { continue };
        for marks in [paths, prefixes] {
            for (path, mark) in marks.clone() {
                marks.insert(path.clone(), mark.read_only());
                let Ok(inside) = path.strip_prefix(&mount.source.path) else { continue };
                for root in mount.other_roots() {
                    marks.entry(append(&root, inside)).or_insert(mark.read_only());
                }
            }
        }
    }
    trees
}

fn name_of(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}

pub(crate) fn block(bytes: &[u8]) -> Block {
    let mut block = Block::default();
    let length = bytes.len().min(BLOCK_BYTES);
    bytemuck::bytes_of_mut(&mut block)[..length].copy_from_slice(&bytes[..length]);
    block
}
