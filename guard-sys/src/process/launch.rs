//! Starts programs: a user's, and this one as a helper in the background.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::SigSet;
use nix::unistd::{Gid, Uid, setgid, setgroups, setuid};

use crate::account::Account;

/// The child runs `prepare`, and then takes the account's ids if it is root. Unless the caller
/// has only one thread, `prepare` must take no lock.
pub fn start_as(
    command: &mut Command,
    account: &Account,
    mut prepare: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Child> {
    let groups: Vec<Gid> = account.groups.iter().copied().map(Gid::from_raw).collect();
    let (uid, gid) = (Uid::from_raw(account.uid), Gid::from_raw(account.gid));
    let in_child = move || {
        prepare()?;
        if Uid::effective().is_root() {
            setgroups(&groups)?;
            setgid(gid)?;
            setuid(uid)?;
        }
        Ok(SigSet::empty().thread_set_mask()?)
    };
    // SAFETY: apart from `prepare`, the child makes only system calls.
    unsafe { command.pre_exec(in_child) }.spawn()
}

/// Starts a program that gets the signals which the caller has blocked.
pub fn start_unblocked(command: &mut Command) -> io::Result<Child> {
    // SAFETY: the child makes one system call.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) }.spawn()
}

/// Starts this program with `args` as a helper that calls [`leave_parent`]. Returns what the helper
/// has written to stderr by the time that it closes that.
pub fn start_helper(args: &[&str]) -> io::Result<String> {
    // The link in /proc still works after an upgrade has replaced the file.
    let program = std::env::current_exe().ok().filter(|path| path.exists());
    let output = Command::new(program.unwrap_or("/proc/self/exe".into()))
        .args(args)
        .current_dir("/")
        .env_remove("NOTIFY_SOCKET")
        .stdout(Stdio::null())
        .output()?;
    Ok(String::from_utf8_lossy(&output.stderr).into_owned())
}

/// Makes a process that has only just started independent of its parent, and of the descriptors
/// that it inherited beyond the standard three.
pub fn leave_parent() -> io::Result<()> {
    // SAFETY: nothing in this process owns a descriptor yet.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    Ok(nix::unistd::daemon(false, true)?)
}

/// The user's folder for sockets, which exists while they are logged in.
pub fn runtime_folder(account: &Account) -> Option<PathBuf> {
    Some(PathBuf::from(format!("/run/user/{}", account.uid))).filter(|folder| folder.is_dir())
}
