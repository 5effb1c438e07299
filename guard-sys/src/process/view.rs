//! The files as one process sees them, through its root, its mounts and its `/proc/self`.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use super::folder;
use crate::files::is_free_of_links;
use crate::mounts::{Mounts, append};

/// As many as the kernel follows.
const MOST_LINKS: u32 = 40;

/// The files as one thread sees them. It reads /proc only when it is asked something.
pub struct View<'a> {
    process: PathBuf,
    host: Arc<Mounts>,
    anchors: &'a [PathBuf],
    /// `None` where it sees what the controller sees.
    own: OnceCell<Option<Mounts>>,
    root: OnceCell<PathBuf>,
    is_host: OnceCell<bool>,
}

impl<'a> View<'a> {
    /// `host` is the caller's own mount table, and `anchors` are as for [`Mounts::show`].
    pub fn of(thread: u32, host: Arc<Mounts>, anchors: &'a [PathBuf]) -> Self {
        Self {
            process: folder(thread),
            host,
            anchors,
            own: OnceCell::new(),
            root: OnceCell::new(),
            is_host: OnceCell::new(),
        }
    }

    fn root(&self) -> &Path {
        self.root.get_or_init(|| self.process.join("root").read_link().unwrap_or("/".into()))
    }

    /// Each mount namespace has its own mount ids, so one look tells both the root and the namespace.
    fn has_hosts_root(&self) -> bool {
        fn identity(folder: &Path) -> Option<(u64, u64)> {
            let wanted = StatxFlags::MNT_ID | StatxFlags::INO;
            let found = statx(CWD, folder, AtFlags::STATX_DONT_SYNC, wanted).ok()?;
            Some((found.stx_mnt_id, found.stx_ino))
        }
        static HOST: LazyLock<Option<(u64, u64)>> = LazyLock::new(|| identity(Path::new("/")));
        *self
            .is_host
            .get_or_init(|| HOST.is_some() && identity(&self.process.join("root")) == *HOST)
    }

    fn own_mounts(&self) -> Option<&Mounts> {
        let read = || (!self.has_hosts_root()).then(|| Mounts::of(&self.process).ok())?;
        self.own.get_or_init(read).as_ref()
    }

    /// The kernel shows a link in /proc from the root of the namespace, not of the process.
    fn inside_root(&self, shown: PathBuf) -> PathBuf {
        if self.has_hosts_root() {
            return shown;
        }
        shown.strip_prefix(self.root()).map_or(shown.clone(), |rest| append(Path::new("/"), rest))
    }

    /// Its working folder, as it would name that itself.
    pub fn cwd(&self) -> PathBuf {
        self.inside_root(self.process.join("cwd").read_link().unwrap_or("/".into()))
    }

    /// A path at which the controller can open what the process has at the resolved `path`.
    pub fn reach(&self, path: &Path) -> PathBuf {
        match self.own_mounts() {
            Some(_) if !path.starts_with(&self.process) => {
                append(&self.process.join("root"), path.strip_prefix("/").unwrap_or(path))
            }
            _ => path.to_owned(),
        }
    }

    /// The folder and the last name, if one call shows that there is no link to follow on the way.
    fn split_off_plain_folder<'p>(&self, path: &'p Path) -> Option<(PathBuf, &'p Path)> {
        let (folder, name) = (path.parent()?, path.file_name()?);
        let is_plain = self.has_hosts_root() && is_free_of_links(folder);
        is_plain.then(|| (folder.components().collect(), Path::new(name)))
    }

    /// Without symlinks and `..`, still as the process sees it. A missing tail is kept.
    pub fn real(&self, path: &Path, follow: bool) -> PathBuf {
        let names = |path: &Path| -> Vec<OsString> {
            let steps = path
                .components()
                .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
            steps.rev().map(|part| part.as_os_str().to_owned()).collect()
        };
        let (mut real, rest) = self.split_off_plain_folder(path).unwrap_or(("/".into(), path));
        let (mut left, mut links) = (names(rest), 0);
        while let Some(name) = left.pop() {
            if name == ".." {
                real.pop();
                continue;
            }
            real.push(name);
            if matches!(real.as_os_str().as_encoded_bytes(), b"/proc/self" | b"/proc/thread-self") {
                real.clone_from(&self.process);
            }
            let follows = (follow || !left.is_empty()) && links < MOST_LINKS;
            let Some(mut target) = follows.then(|| self.reach(&real).read_link().ok()).flatten()
            else {
                continue;
            };
            if real.starts_with(&self.process) {
                target = self.inside_root(target);
            }
            real.pop();
            if target.is_absolute() {
                real = "/".into();
            }
            left.extend(names(&target));
            links += 1;
        }
        real
    }

    /// The real path at which the host has the file. `None` says that it is on a private tmpfs.
    pub fn on_host(&self, path: &Path, follow: bool) -> Option<PathBuf> {
        let real = self.real(path, follow);
        let Some(mount) = self.own_mounts().unwrap_or(&self.host).holding(&real) else {
            return Some(real);
        };
        match self.host.show(&mount.locate(&real)?, self.anchors) {
            None if matches!(mount.kind.as_str(), "tmpfs" | "ramfs") => None,
            shown => Some(shown.unwrap_or(real)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_and_dots_resolve_as_the_kernel_would() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        std::fs::create_dir_all(top.join("a/b")).unwrap();
        symlink("a/b", top.join("link")).unwrap();
        symlink("loop", top.join("loop")).unwrap();
        let view = View::of(std::process::id(), Arc::default(), &[]);
        assert_eq!(view.real(&top.join("link/../new/file"), false), top.join("a/new/file"));
        assert_eq!(view.real(&top.join("link/file"), false), top.join("a/b/file"));
        assert_eq!(view.real(&top.join("a/.//b/file/"), false).as_os_str(), top.join("a/b/file"));
        assert_eq!(view.real(&top.join("link"), false), top.join("link"));
        assert_eq!(view.real(&top.join("link"), true), top.join("a/b"));
        assert_eq!(view.real(&top.join("loop/x"), true), top.join("loop/x"));
        assert_eq!(
            view.real(&append(Path::new("/proc/self/root"), top.strip_prefix("/").unwrap()), true),
            top
        );
    }
}
