//! Adds the secrets to a fence. They change who may read, and nothing else.

use std::path::Path;
use std::sync::Arc;

use guard_common::fence::rights::{MOVE, NEW_FOLDER, READ};
use guard_common::secret::{CLOSED, STORE, store_bits};

use super::files::{Secrecy, SecretFiles, SecretMark};
use crate::{Fence, PathRights};

impl SecretFiles {
    /// Marks the secrets in a fence that has all its other marks.
    pub fn add_to(self: &Arc<Self>, fence: &mut Fence) {
        fence.secrets = self.clone();
        for mark in &self.marks {
            keep_rights_at(&mark.path, fence);
            if mark.prefix {
                let beside = mark.path.parent().map(|folder| fence.at(folder).child());
                let rights = fence.prefixes.get(&mark.path).copied().or(beside);
                fence.prefixes.extend(rights.map(|rights| (mark.path.clone(), rights)));
            }
        }
        for (path, rights) in fence.paths.iter_mut().chain(&mut fence.prefixes) {
            if let Some(mark) = self.at(path) {
                (rights.own, rights.below) =
                    (with_store(rights.own, mark), with_store(rights.below, mark));
                rights.explicit = true;
            }
        }
        // A folder must not be moved out from under the marks in it.
        let closed = self
            .marks
            .iter()
            .filter(|mark| self.closing(&mark.path).is_some() && mark.path.exists());
        for folder in closed.flat_map(|mark| mark.path.ancestors().skip(1)) {
            fence.paths.entry(folder.to_owned()).and_modify(|rights| rights.own &= !MOVE);
        }
    }
}

fn with_store(rights: u32, mark: &SecretMark) -> u32 {
    let rights = rights & !(STORE | CLOSED);
    match mark.secrecy {
        Secrecy::Open if rights & READ != 0 => rights | store_bits(mark.store),
        Secrecy::Public if rights & READ != 0 || mark.store == 0 => rights,
        // Where the strict profile hides the home folder, a tool needs its plain files too.
        _ => rights | store_bits(mark.store) | CLOSED,
    }
}

/// Gives a path and the folders above it marks that change nothing, not even that a new tool may make its folder there.
fn keep_rights_at(path: &Path, fence: &mut Fence) {
    if let Some(parent) = path.parent().filter(|_| !fence.paths.contains_key(path)) {
        keep_rights_at(parent, fence);
        let rights = fence.at(path);
        let own = rights.own | fence.at(parent).below & NEW_FOLDER;
        fence.paths.insert(path.to_owned(), PathRights { own, ..rights });
    }
}
