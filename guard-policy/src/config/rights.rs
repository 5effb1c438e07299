//! Whose rights each file of a policy is read with. An error quotes its file, so root must not read
//! one that somebody else has chosen.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use crate::Error;

/// A reader is whoever has named a file, and so must be able to read it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reader {
    /// Root, or one of root's files, named it.
    Root,
    /// The person who gave the flags, under sudo, named it.
    Invoker,
    /// The session's user named it.
    User,
}

/// This lets a privileged process take on the rights of others.
pub trait Rights: Sync {
    /// Returns who has named the files in the options.
    fn of_flags(&self) -> Reader;

    /// Calls `work` once with the rights of `reader`, or says why it cannot.
    fn run_as(&self, reader: Reader, work: &mut (dyn FnMut() + Send)) -> Result<(), String>;
}

/// For a process that already has no more than the user's rights.
pub struct OwnRights;

impl Rights for OwnRights {
    fn of_flags(&self) -> Reader {
        Reader::User
    }

    fn run_as(&self, _: Reader, work: &mut (dyn FnMut() + Send)) -> Result<(), String> {
        work();
        Ok(())
    }
}

/// Runs `work`, which reads `path`, with the rights of whoever `named` it. Root's rights serve only
/// where nobody else could have changed the file or the way to it. Returns whose rights it had.
pub fn read_as<T: Send>(
    rights: &dyn Rights,
    named: Reader,
    path: &Path,
    work: impl Fn() -> Result<T, Error> + Sync,
) -> Result<(T, Reader), Error> {
    let reader = if named == Reader::Root && !is_roots_alone(path) { Reader::User } else { named };
    let mut outcome = Err(Error::file(path, "it was not read"));
    rights.run_as(reader, &mut || outcome = work()).map_err(|why| Error::file(path, why))?;
    Ok((outcome?, reader))
}

/// Whether only root can change what an absolute path leads to.
fn is_roots_alone(path: &Path) -> bool {
    const MOST_LINKS: usize = 40;
    const WRITABLE_BY_OTHERS: u32 = 0o022;
    const STICKY: u32 = 0o1000;
    let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    let mut may_others_add = false;
    loop {
        let mut components = rest.components();
        match components.next() {
            None => return !may_others_add,
            Some(Component::ParentDir) => {
                real.pop();
            }
            Some(Component::CurDir) => {}
            Some(name) => real.push(name),
        }
        rest = components.as_path().to_owned();
        let Ok(metadata) = real.symlink_metadata() else { return !may_others_add };
        if metadata.uid() != 0 || !real.is_absolute() || links > MOST_LINKS {
            return false;
        }
        if metadata.is_symlink() {
            let Ok(target) = real.read_link() else { return false };
            real.pop();
            (rest, links) = (target.join(rest), links + 1);
            continue;
        }
        // In a sticky folder such as /tmp, others can add names but cannot replace root's.
        may_others_add = metadata.mode() & WRITABLE_BY_OTHERS != 0;
        if may_others_add && !(metadata.is_dir() && metadata.mode() & STICKY != 0) {
            return false;
        }
    }
}
