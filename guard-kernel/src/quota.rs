//! Sets up the kernel's count of the files that a phase may still change.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use guard_common::digest::{absorb, mix, tag};
use guard_common::quota::{Charge, Name};
use guard_sys::rights::UserRights;

use crate::Error;
use crate::marks::block;
use crate::tables::Table;

/// Returns the quota's key. `changed` holds the files that count already, each with whether it is new.
pub fn open(
    table: &dyn Table<u64, Charge>,
    cgroup: u64,
    limit: u32,
    changed: &[(PathBuf, bool)],
    _: &UserRights,
) -> Result<u64, Error> {
    let quota = guard_sys::random() | 1;
    let left = i64::from(limit) - changed.len() as i64;
    table.set(quota, Charge { quota, value: left as u64 })?;
    for (path, is_new) in changed {
        let Some(Ok(folder)) = path.parent().map(std::fs::metadata) else { continue };
        let name = path.file_name().unwrap_or_default().as_bytes();
        let folder = mix(cgroup, folder.ino());
        let slot = mix(absorb(folder, &block(name)), tag::NAME | name.len() as u64);
        let value = if *is_new { Name::New } else { Name::Old } as u64;
        // A file that finds no room is counted a second time, which only tightens.
        table.set_if_room(mix(quota, slot), Charge { quota, value });
    }
    Ok(quota)
}

/// Forgets a quota. Zero stands for none.
pub fn close(table: &dyn Table<u64, Charge>, quota: u64) {
    if quota != 0 {
        table.retain(&|_, charge| charge.quota != quota);
    }
}
