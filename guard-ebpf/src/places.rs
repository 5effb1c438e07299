//! Finds the mark that governs a path.

use guard_common::digest::{BLOCK_BYTES, Block, absorb, mark_key, mix, tag};
use guard_common::fence::{MAX_DEPTH, Mark, PATTERN_PART_BYTES, WHOLE_NAME, rights};
use guard_common::secret::{CLOSED, STORE};
use guard_common::session::{MAX_PATTERN_SHAPES, Session};

use crate::helpers::{Step, copy_from_kernel, opaque, unknown_zero};
use crate::kernel::{Dentry, Named};
use crate::maps::{MARKS, entry};

/// Filesystems that the kernel mounts for itself: pipes, sockets, memfds.
const SB_KERNMOUNT_OR_NOUSER: u64 = 1 << 22 | 1 << 31;
const NFS_SUPER_MAGIC: u64 = 0x6969;
/// Stands in `Walk::depth` until the walk has reached an answer.
const UNFINISHED: u64 = 1 << 32;

/// Stands in a place's rights when the path is too deep to tell.
pub const TOO_DEEP: u32 = 1 << 31;

#[repr(C, align(8))]
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub rights: u32,
    pub grants: u32,
}

#[inline(always)]
fn mark(key: u64) -> Option<&'static mut Mark> {
    entry(MARKS.get_ptr_mut(key))
}

/// Copies the first `length` bytes of a name.
#[inline(always)]
fn read_name(block: &mut Block, name: *const u8, length: u64) {
    let read = opaque(length).min(BLOCK_BYTES as u64);
    copy_from_kernel(block.as_mut_ptr().cast(), read as u32, name);
}

/// Mixes a dentry's name into `state`.
#[inline(always)]
fn name_key(state: u64, dentry: Dentry) -> u64 {
    let (mut block, length) = (Block::default(), dentry.name_length().into());
    read_name(&mut block, dentry.name(), length);
    mix(absorb(state, &block), tag::NAME | length)
}

#[inline(always)]
pub fn locate<D: Named>(session: &Session, leaf: D) -> Place {
    let mut place = Place::default();
    walk(session, leaf, &mut place);
    place
}

#[inline(never)]
fn walk<D: Named>(session: &Session, leaf: D, place: &mut Place) {
    let mut key = mix(session.seed, tag::DEVICE | u64::from(leaf.device()));
    let mut root = mark(key);
    if root.is_none() {
        // The host has not mounted it, so the marks for its type apply.
        key = mix(session.seed, tag::FILESYSTEM_TYPE | leaf.magic() & 0xffff_ffff);
        root = mark(key);
    }
    let Some(root) = root else {
        let inner = leaf.mount_flags() & SB_KERNMOUNT_OR_NOUSER != 0;
        place.rights = if inner { rights::READ | rights::CHANGE } else { rights::READ };
        return;
    };
    let node = leaf.root();
    if leaf == node || root.has_children == 0 {
        let inherited = root.below & !rights::NEW_FOLDER;
        *place =
            Place { rights: if leaf == node { root.own } else { inherited }, grants: root.grants };
        return;
    }
    let (is_on_nfs, leaf) = (leaf.magic() == NFS_SUPER_MAGIC, Link::of(leaf));
    let mut walk = Walk {
        leaf,
        node,
        cursor: leaf,
        holder: leaf.parent,
        key,
        mark: *root,
        has_loose_root: u64::from(is_on_nfs) | unknown_zero(),
        prefixes: unknown_zero(),
        depth: unknown_zero() | UNFINISHED,
    };
    walk.repeat((MAX_DEPTH * MAX_DEPTH) as u32);
    place.rights = match walk.depth {
        0 => walk.mark.below,
        UNFINISHED.. => TOO_DEEP,
        _ => walk.mark.below & !rights::NEW_FOLDER,
    };
    place.grants = walk.mark.grants;
}

/// Stands for a name in one folder of this session, wherever that folder moves.
#[inline(never)]
pub fn slot(session: &Session, dentry: Dentry) -> u64 {
    name_key(mix(session.cgroup, dentry.parent_number()), dentry)
}

checked_once! {
    /// Stands for a path of this session, also when its folders are removed and made again.
    pub fn path_key(session: &Session, dentry: Dentry) -> u64 {
        let mut names = PathNames { dentry, key: session.cgroup };
        names.repeat(MAX_DEPTH as u32);
        names.key
    }
}

/// Mixes one name of a path into the key in each turn, going up.
struct PathNames {
    dentry: Dentry,
    key: u64,
}

impl Step for PathNames {
    #[inline(always)]
    fn step(&mut self, _: u32) -> bool {
        let (own, parent) = (self.dentry, self.dentry.parent());
        self.key = name_key(self.key, own);
        self.dentry = parent;
        parent != own
    }
}

/// A name in a folder.
#[derive(Clone, Copy)]
struct Link<D> {
    parent: D,
    name: *const u8,
    length: u64,
}

impl<D: Named> Link<D> {
    #[inline(always)]
    fn of(dentry: D) -> Self {
        let (name, length) = dentry.text();
        Self { parent: dentry.above(), name, length: length.into() }
    }
}

/// Goes down the tree of marks. A dentry knows only its parent, so each step down climbs from
/// the leaf to the child of the last marked folder. The answer ends up in `mark.below`.
struct Walk<D> {
    leaf: Link<D>,
    /// The last folder that had a mark, its key and its mark.
    node: D,
    key: u64,
    mark: Mark,
    cursor: Link<D>,
    /// The folder that the cursor names, once it has left the leaf.
    holder: D,
    /// Non-zero until the walk has found the top of an NFS mount, which is not its filesystem's root.
    has_loose_root: u64,
    /// Steps climbed since the leaf.
    depth: u64,
    /// The prefix lengths left to try, once the whole name has missed.
    prefixes: u64,
}

impl<D: Named> Step for Walk<D> {
    #[inline(always)]
    fn step(&mut self, _: u32) -> bool {
        let parent = self.cursor.parent;
        if parent != self.node {
            (self.holder, self.cursor) = (parent, Link::of(parent));
            // A comparison further down can tell the verifier the depth. It would then count along.
            self.depth += unknown_zero() + 1;
            if self.cursor.parent == parent && self.has_loose_root != 0 {
                (self.node, self.cursor, self.holder) = (parent, self.leaf, self.leaf.parent);
                (self.has_loose_root, self.depth) = (unknown_zero(), unknown_zero() | UNFINISHED);
                return true;
            }
            if self.cursor.parent == parent {
                // Cut off from the root, or moved during the walk: nothing is known of it.
                self.mark.below &= rights::READ | STORE | CLOSED;
                return self.finish();
            }
            return self.depth <= UNFINISHED + MAX_DEPTH;
        }
        let whole = self.cursor.length;
        let (length, tag) = match self.prefixes {
            0 => (whole, tag::NAME),
            bits => {
                let longest =
                    BLOCK_BYTES as u64 - u64::from(opaque(!bits & (bits - 1)).count_ones());
                (longest.min(whole), tag::PREFIX)
            }
        };
        let mut name = Block::default();
        read_name(&mut name, self.cursor.name, length);
        let key = mark_key(self.key, &name, tag | length);
        let Some(found) = mark(key) else {
            self.prefixes = match self.prefixes {
                0 => self.mark.prefix_lengths,
                bits => bits & (bits - 1),
            };
            return self.prefixes != 0 || self.finish();
        };
        self.mark = *found;
        if self.depth == UNFINISHED {
            self.mark.below = found.own;
            return self.finish();
        }
        if found.has_children == 0 {
            return self.finish();
        }
        (self.node, self.key, self.cursor) = (self.holder, key, self.leaf);
        (self.prefixes, self.depth) = (unknown_zero(), unknown_zero() | UNFINISHED);
        true
    }
}

impl<D> Walk<D> {
    #[inline(always)]
    fn finish(&mut self) -> bool {
        self.depth &= !UNFINISHED;
        false
    }
}

/// Lets the first name pattern that matches decide whether the phase locks the file.
#[inline(always)]
pub fn apply_patterns(session: &Session, leaf: Dentry, place: &mut Place) {
    let mut patterns = Patterns { session, leaf, rights: place.rights };
    patterns.repeat(MAX_PATTERN_SHAPES as u32);
    place.rights = patterns.rights;
}

struct Patterns<'a> {
    session: &'a Session,
    leaf: Dentry,
    rights: u32,
}

impl Step for Patterns<'_> {
    #[inline(always)]
    fn step(&mut self, turn: u32) -> bool {
        let index = opaque(turn.into()) as usize % MAX_PATTERN_SHAPES;
        let [head, tail] = self.session.shapes[index];
        let length = u64::from(self.leaf.name_length());
        let whole = head == WHOLE_NAME;
        let (head, tail) = (if whole { length } else { head.into() }, u64::from(tail));
        if head + tail == 0 {
            return false;
        }
        let mut block = Block::default();
        let bytes: *mut u8 = block.as_mut_ptr().cast();
        let name = self.leaf.name();
        copy_from_kernel(bytes, opaque(head).min(BLOCK_BYTES as u64) as u32, name);
        copy_from_kernel(
            bytes.wrapping_add(PATTERN_PART_BYTES),
            opaque(tail).min(PATTERN_PART_BYTES as u64) as u32,
            name.wrapping_add(length.wrapping_sub(tail) as usize),
        );
        // The shape's place in the list is part of the key, so that the controller orders the patterns.
        let key = mix(absorb(self.session.seed, &block), tag::PATTERN | index as u64);
        match mark(key) {
            Some(pattern) if head + tail <= length => {
                self.rights = self.rights & !rights::LOCKED | pattern.own;
                false
            }
            _ => true,
        }
    }
}
