//! Gets restored content onto the disk.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Result};
use std::os::unix::fs::{FileExt, MetadataExt};

/// The smallest hole that is worth making.
const BLOCK: usize = 4096;
/// Up to this many files and folders are synced one by one. For more, one sync of their filesystem
/// is quicker, although it also waits for other programs' writes.
const MOST_SINGLE_SYNCS: usize = 64;

/// Fills an empty file, leaving a hole for each block of zeros.
pub fn write_sparsely(mut content: impl Read, file: &File) -> Result<()> {
    let (mut buffer, mut offset) = (Vec::new(), 0);
    loop {
        buffer.clear();
        if content.by_ref().take(64 * BLOCK as u64).read_to_end(&mut buffer)? == 0 {
            return file.set_len(offset);
        }
        let holes: Vec<bool> = buffer.chunks(BLOCK).map(|block| block == [0; BLOCK]).collect();
        let mut rest = buffer.as_slice();
        for run in holes.chunk_by(|one, other| one == other) {
            let (bytes, after) = rest.split_at(rest.len().min(run.len() * BLOCK));
            if !run[0] {
                file.write_all_at(bytes, offset)?;
            }
            (rest, offset) = (after, offset + bytes.len() as u64);
        }
    }
}

/// The files and folders that have changed and may not be on the disk yet.
#[derive(Default)]
pub struct Unsynced {
    count: usize,
    /// By device. Past `MOST_SINGLE_SYNCS`, only a new device adds to it.
    files: HashMap<u64, Vec<File>>,
}

impl Unsynced {
    /// Takes an open file or folder.
    pub fn add(&mut self, file: File) -> Result<()> {
        self.count += 1;
        let files = self.files.entry(file.metadata()?.dev()).or_default();
        if files.is_empty() || self.count <= MOST_SINGLE_SYNCS {
            files.push(file);
        }
        Ok(())
    }

    /// Waits until all of them are on the disk.
    pub fn sync(self) -> Result<()> {
        for files in self.files.values() {
            if self.count <= MOST_SINGLE_SYNCS {
                for file in files {
                    file.sync_all()?;
                }
            } else if let Some(file) = files.first() {
                rustix::fs::syncfs(file)?;
            }
        }
        Ok(())
    }
}
