//! Tells the judge what a project holds right now, from the last scans and the watches.
//!
//! The judge relies on this instead of the disk, so whatever could have changed unnoticed is unknown.

use std::collections::HashSet;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use guard_policy::Stamp;
use guard_policy::repo::Listing;
use guard_sys::mounts::{Mounts, below};

use crate::direct;
use crate::known::Known;
use crate::path_state::Body;
use crate::scan_hooks::SessionScanHooks;
use crate::tools::Region;

/// On these filesystems every change passes through this kernel, and so reaches the watches.
const LOCAL_FILESYSTEMS: [&str; 9] =
    ["ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "bcachefs", "tmpfs"];

/// Lists what lies below `top`. All notices must have been read, and `unscanned` has the paths that
/// have changed since they were scanned. Returns `None` if nothing is known for sure.
pub fn list<'a>(
    top: &Path,
    known: &'a Known,
    hooks: &'a SessionScanHooks,
    unscanned: impl Iterator<Item = &'a PathBuf>,
    inodes_in_use: &HashSet<u64>,
) -> Option<Listing> {
    let mounts = Mounts::own().ok()?;
    let mount = mounts.holding(top).filter(|mount| LOCAL_FILESYSTEMS.contains(&&*mount.kind))?;
    let watched = hooks.watcher.folders_on(mount.id)?;
    // A folder above it can be replaced without a notice.
    let is_same_folder = known.tree.get(top)?.stamp.inode == direct::stat(top).ok()?.st_ino;
    if !is_same_folder || known.regions.of(top) != Region::Project {
        return None;
    }

    let mut listing = Listing::default();
    let mut unknown: Vec<&PathBuf> = unscanned.collect();
    unknown.extend(known.written().chain(&hooks.passed_over).chain(known.regions.other_places()));
    unknown.extend(
        mounts.0.iter().map(|mount| &mount.point).filter(|point| below(point, top).is_none()),
    );
    for (path, state) in known.tree.range::<Path, _>((Bound::Included(top), Bound::Unbounded)) {
        let Some(name) = below(top, path) else { break };
        // A write through another hard link, or through a mapping, reaches no watch of this folder.
        let is_noticed = !state.stamp.linked && !inodes_in_use.contains(&state.stamp.inode);
        match state.body {
            Body::Folder if watched.contains(path.as_os_str()) => {}
            Body::File(_) | Body::Symlink(_) | Body::UnsavedFile(_) if is_noticed => {
                let stamp = Stamp { size: state.stamp.size, mtime_ns: state.stamp.modified };
                listing.files.push((name.as_os_str().as_bytes().into(), stamp));
            }
            _ => unknown.push(path),
        }
    }
    let holds_top = |path: &Path| below(path, top).is_some();
    if unknown.iter().any(|path| holds_top(path) && known.root_of(path) == known.root_of(top)) {
        return None;
    }
    let names = unknown.into_iter().filter_map(|path| below(top, path));
    listing.unknown = names.map(|name| name.as_os_str().as_bytes().into()).collect();
    Some(listing)
}
