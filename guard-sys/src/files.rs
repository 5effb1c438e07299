//! Replaces and removes files, and probes paths.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

/// Gives `path` this content and mode in one step, which outlasts a crash. Its folder must exist.
/// A symlink at `path` is replaced, not followed.
pub fn replace(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(folder)?.sync_all()
}

/// Removes a file, unless it is gone already.
pub fn remove_if_present(path: &Path) -> io::Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Whether one call shows that an absolute path meets no symlink and no `..`, as far as it exists.
pub fn is_free_of_links(path: &Path) -> bool {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let open = || openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    path.is_absolute()
        && !path.components().any(|part| part == Component::ParentDir)
        && matches!(open(), Ok(_) | Err(Errno::NOENT))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{MetadataExt, symlink};

    use super::*;

    #[test]
    fn a_link_anywhere_in_a_path_counts_even_if_it_dangles() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        std::fs::create_dir(top.join("folder")).unwrap();
        symlink("folder", top.join("link")).unwrap();
        symlink("missing", top.join("dangling")).unwrap();
        for path in ["folder", "folder/missing", "missing/below"] {
            assert!(is_free_of_links(&top.join(path)), "{path}");
        }
        for path in ["link", "link/missing", "dangling", "dangling/below", "missing/../link"] {
            assert!(!is_free_of_links(&top.join(path)), "{path}");
        }
        assert!(!is_free_of_links(Path::new("src")));
    }

    #[test]
    fn a_link_is_replaced_and_no_draft_is_left() {
        let scratch = tempfile::tempdir().unwrap();
        let (link, target) = (scratch.path().join("link"), scratch.path().join("target"));
        std::fs::write(&target, "kept").unwrap();
        symlink(&target, &link).unwrap();
        replace(&link, b"new", 0o640).unwrap();
        assert_eq!(std::fs::read(&target).unwrap(), b"kept");
        assert_eq!(std::fs::read(&link).unwrap(), b"new");
        assert_eq!(link.symlink_metadata().unwrap().mode(), 0o100_640);
        assert_eq!(scratch.path().read_dir().unwrap().count(), 2);
    }
}
