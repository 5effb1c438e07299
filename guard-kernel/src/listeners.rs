//! Finds the servers that began to listen before the kernel programs were there to see it.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use guard_common::network::Listener;
use guard_policy::base_name;
use guard_policy::network::servers::{listener_names, short_name};
use guard_sys::process;
use procfs::process::FDTarget;

use crate::Table;

/// In /proc/net/unix, a listening socket has these flags.
const LISTENING: &[u8] = b"00010000";

/// Adds them to the table. What it knows already stays.
pub fn add_present(table: &dyn Table<u64, Listener>) {
    let names = listener_names();
    let server_named = |name: &[u8]| names.get(&short_name(name)).copied();
    let add = |inode: u64, server: u32| {
        if table.get(inode).is_none() {
            table.set_if_room(inode, Listener { server, ..Listener::default() });
        }
    };
    let by_file = |path: &[u8]| {
        server_named(&[b"/", base_name(path)].concat()).filter(|_| !path.starts_with(b"@"))
    };
    for (inode, path) in listening("/proc/self".as_ref()) {
        if let Some(server) = by_file(&path) {
            add(inode, server);
        }
    }
    for found in procfs::process::all_processes().into_iter().flatten().flatten() {
        let folder = process::folder(found.pid as u32);
        let Ok(program) = folder.join("exe").read_link() else { continue };
        let program = base_name(program.as_os_str().as_bytes());
        let by_own_name = || server_named(std::fs::read(folder.join("comm")).ok()?.trim_end());
        let Some(server) = server_named(program.strip_suffix(b" (deleted)").unwrap_or(program))
            .or_else(by_own_name)
        else {
            continue;
        };
        // It may have a network of its own, as a rootless Docker has.
        let sockets = listening(&folder);
        for descriptor in found.fd().into_iter().flatten().flatten() {
            if let FDTarget::Socket(inode) = descriptor.target
                && let Some(path) = sockets.get(&inode)
            {
                add(inode, by_file(path).unwrap_or(server));
            }
        }
    }
}

/// The listening Unix sockets in the network of the process with this folder, by their inode numbers.
fn listening(process: &Path) -> HashMap<u64, Vec<u8>> {
    let table = std::fs::read(process.join("net/unix")).unwrap_or_default();
    let socket = |line: &[u8]| {
        let fields: Vec<&[u8]> = line.fields().collect();
        let [_, _, _, LISTENING, _, _, inode, path @ ..] = &fields[..] else { return None };
        Some((inode.to_str().ok()?.parse().ok()?, path.join(&b' ')))
    };
    table.lines().filter_map(socket).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::*;

    #[test]
    fn a_listener_is_found_once_with_its_whole_name() {
        let path = std::env::temp_dir().join(format!("a b-{:x}", guard_sys::random()));
        let _open = (UnixListener::bind(&path).unwrap(), UnixStream::connect(&path).unwrap());
        let found = listening("/proc/self".as_ref());
        std::fs::remove_file(&path).unwrap();
        assert_eq!(found.values().filter(|name| *name == path.as_os_str().as_bytes()).count(), 1);
    }
}
