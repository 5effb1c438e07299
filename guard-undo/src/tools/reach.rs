//! Decides how far into a tool's folder the history looks. What lies beyond is refused to sessions.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use super::{Region, Regions};

/// The folders at and below `top` that have at most `most_names` names in all, nearest first.
/// Settings and records lie near the top, and bulk lies deep.
pub fn reach(top: &Path, most_names: usize, regions: &Regions) -> HashSet<PathBuf> {
    let (mut reached, mut waiting, mut left) =
        (HashSet::new(), VecDeque::from([top.to_owned()]), most_names);
    while let Some(folder) = waiting.pop_front().filter(|_| left > 0) {
        let names: Vec<_> =
            folder.read_dir().into_iter().flatten().flatten().take(left + 1).collect();
        if names.len() > left {
            // One crowded folder must not use up the share of those after it.
            left -= left.div_ceil(8);
            continue;
        }
        left -= names.len();
        let below = names.iter().filter(|name| name.file_type().is_ok_and(|kind| kind.is_dir()));
        let below = below.map(std::fs::DirEntry::path);
        waiting.extend(below.filter(|path| matches!(regions.of(path), Region::Tool(_))));
        reached.insert(folder);
    }
    reached
}
