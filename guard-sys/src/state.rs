//! Where the guard keeps its own files.

use std::fs::{DirBuilder, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use guard_common::network::PROBE_FAMILY;

use crate::rights::as_root;
use crate::{Error, cgroup, files};

/// Holds sockets and the records of running sessions. It is gone after a reboot.
pub const RUNTIME: &str = "/run/guard-ebpf";
/// Holds logs, ledgers and undo history. The file guard hides it from every session.
pub const LASTING: &str = "/var/lib/guard-ebpf";

/// Opens one of root's own files in the runtime folder, for appending.
pub fn runtime_file(name: &str) -> Result<File, Error> {
    let path = Path::new(RUNTIME).join(name);
    let open = || {
        std::fs::create_dir_all(RUNTIME)?;
        // Whatever the caller's umask, every user must reach the control socket.
        std::fs::set_permissions(RUNTIME, Permissions::from_mode(0o755))?;
        File::options().create(true).append(true).mode(0o600).open(&path)
    };
    open().map_err(Error::of_file("open", &path))
}

/// Root's folder for what is kept about one user.
pub fn user_folder(uid: u32) -> PathBuf {
    Path::new(LASTING).join("users").join(uid.to_string())
}

/// A short name for a project that is safe in a path.
pub fn project_key(project: &Path) -> String {
    blake3::hash(project.as_os_str().as_bytes()).to_hex()[..16].to_owned()
}

/// The file that says what guarded sessions wrote in a project.
pub fn ledger_file(uid: u32, project: &Path) -> PathBuf {
    user_folder(uid).join("ledgers").join(project_key(project))
}

/// The content of [`ledger_file`]. Without it every unsaved change counts as the person's.
pub fn read_ledger(uid: u32, project: &Path) -> Vec<u8> {
    std::fs::read(ledger_file(uid, project)).unwrap_or_default()
}

/// The folder that holds a [`guard_marker`] for each guarded cgroup.
pub fn guarded_cgroups() -> PathBuf {
    Path::new(RUNTIME).join("guarded")
}

/// The empty file that exists while the cgroup with this id is guarded.
pub fn guard_marker(cgroup: u64) -> PathBuf {
    guarded_cgroups().join(cgroup.to_string())
}

/// The ids of the cgroups that have a [`guard_marker`].
pub fn guarded_cgroup_ids() -> Vec<u64> {
    let markers = guarded_cgroups().read_dir().into_iter().flatten().flatten();
    markers.filter_map(|marker| marker.file_name().to_str()?.parse().ok()).collect()
}

/// Whether this process runs inside a session. This only serves a clear message: the controller
/// and the file guard do the refusing.
pub fn inside_session() -> bool {
    cgroup::of_process(std::process::id()).is_some_and(|folder| is_guarded(&folder))
        || !guarded_cgroup_ids().is_empty()
            && is_refused(PROBE_FAMILY)
            && !is_refused(PROBE_FAMILY + 1)
}

/// Whether a `connect` to this address family is forbidden. An agent's own sandbox forbids all alike.
fn is_refused(family: u16) -> bool {
    let Ok(socket) = UnixDatagram::unbound() else { return false };
    let address = libc::sockaddr { sa_family: family, sa_data: [0; 14] };
    // SAFETY: the length is that of `address`, which outlives the call.
    let result =
        unsafe { libc::connect(socket.as_raw_fd(), &address, size_of_val(&address) as u32) };
    result != 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::EPERM)
}

/// Whether a session has this cgroup or one above it, with or without a controller.
pub fn is_guarded(folder: &Path) -> bool {
    let cgroups = folder.ancestors().take(cgroup::depth(folder) as usize);
    cgroups.flat_map(Path::metadata).any(|cgroup| guard_marker(cgroup.ino()).exists())
}

/// Stops a command that only a person may give. `what` completes "only a person can".
pub fn refuse_if_guarded(what: &'static str) -> Result<(), Error> {
    if inside_session() { Err(Error::InsideSession(what)) } else { Ok(()) }
}

/// Replaces one of root's files whole. Only root can read it, or list its folder if that is new.
pub fn store(path: &Path, content: &[u8]) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(path);
    let write = || {
        std::fs::create_dir_all(folder.parent().unwrap_or(folder))?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        files::replace(path, content, 0o600)
    };
    as_root(write).map_err(Error::of_file("write", path))
}
