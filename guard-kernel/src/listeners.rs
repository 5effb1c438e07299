//! Reads who listens from /proc, for the servers that began before the kernel programs were there to see it.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use guard_common::network::Listener;
use guard_common::relay::PathKey;
use guard_policy::base_name;
use guard_policy::network::servers::{listener_names, short_name};
use guard_sys::process;
use procfs::process::FDTarget;

use crate::Tables;

/// In /proc/net/unix, a listening socket has these flags.
const LISTENING: &[u8] = b"00010000";
/// In /proc/net/tcp, it has this state.
const TCP_LISTEN: &[u8] = b"0A";

/// Adds them to the tables. What those know already stays.
pub(crate) fn add_present(tables: &Tables) {
    let names = listener_names();
    let server_named =
        |prefix: &[u8], name: &[u8]| names.get(&short_name(&[prefix, name].concat())).copied();
    let add = |inode: u64, server: u32| {
        if tables.listeners.get(inode).is_none() {
            tables.listeners.set_if_room(inode, Listener { server, ..Listener::default() });
        }
    };
    let by_file =
        |path: &[u8]| server_named(b"/", base_name(path)).filter(|_| !path.starts_with(b"@"));
    let here = own_unix_listeners();
    for (inode, path) in &here {
        if let Some(server) = by_file(path) {
            add(*inode, server);
        }
    }
    // A database has many processes, and the tables are slow to read.
    let mut by_network = HashMap::new();
    for found in procfs::process::all_processes().into_iter().flatten().flatten() {
        let folder = process::folder(found.pid as u32);
        let Ok(program) = folder.join("exe").read_link() else { continue };
        let program = base_name(program.as_os_str().as_bytes());
        let program = program.strip_suffix(b" (deleted)").unwrap_or(program);
        let own_name = std::fs::read(folder.join("comm")).unwrap_or_default();
        let known =
            |prefix| server_named(prefix, program).or(server_named(prefix, own_name.trim_end()));
        let (on_unix, on_tcp) = (known(b""), known(b":"));
        if on_unix.or(on_tcp).is_none() {
            continue;
        }
        // It may have a network of its own, as a rootless Docker has.
        let network = folder.join("ns/net").read_link().unwrap_or_else(|_| folder.clone());
        let (paths, ports) = by_network
            .entry(network)
            .or_insert_with(|| (unix_listeners(&folder), tcp_listeners(&folder)));
        for descriptor in found.fd().into_iter().flatten().flatten() {
            let FDTarget::Socket(inode) = descriptor.target else { continue };
            if let Some((server, path)) = on_unix.zip(paths.get(&inode)) {
                add(inode, by_file(path).unwrap_or(server));
            } else if let Some(server) = on_tcp.filter(|_| ports.contains_key(&inode)) {
                add(inode, server);
            }
        }
    }
    for (inode, path) in here.iter().filter(|(_, path)| path.starts_with(b"/")) {
        if let Some(listener) = tables.listeners.get(*inode)
            && listener.server & Listener::READABLE != 0
        {
            tables.database_sockets.set_if_room(PathKey::of(path), listener);
        }
    }
}

/// Returns the paths of the listening Unix sockets in the controller's network, by their inode numbers.
pub fn own_unix_listeners() -> HashMap<u64, Vec<u8>> {
    unix_listeners("/proc/self".as_ref())
}

/// Returns the ports of the listening TCP sockets there, likewise.
pub fn own_tcp_listeners() -> HashMap<u64, u16> {
    tcp_listeners("/proc/self".as_ref())
}

/// `process` is the folder of any process in the network.
fn unix_listeners(process: &Path) -> HashMap<u64, Vec<u8>> {
    let table = std::fs::read(process.join("net/unix")).unwrap_or_default();
    let socket = |line: &[u8]| {
        let fields: Vec<&[u8]> = line.fields().collect();
        let [_, _, _, LISTENING, _, _, inode, path @ ..] = &fields[..] else { return None };
        Some((inode.to_str().ok()?.parse().ok()?, path.join(&b' ')))
    };
    table.lines().filter_map(socket).collect()
}

fn tcp_listeners(process: &Path) -> HashMap<u64, u16> {
    let tables =
        ["net/tcp", "net/tcp6"].map(|name| std::fs::read(process.join(name)).unwrap_or_default());
    let socket = |line: &[u8]| {
        let fields: Vec<&[u8]> = line.fields().collect();
        let [_, local, _, TCP_LISTEN, _, _, _, _, _, inode, ..] = fields[..] else { return None };
        let port = local.to_str().ok()?.rsplit(':').next()?;
        Some((inode.to_str().ok()?.parse().ok()?, u16::from_str_radix(port, 16).ok()?))
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(socket).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::*;

    #[test]
    fn a_listener_is_found_once_with_its_whole_name() {
        let path = std::env::temp_dir().join(format!("a b-{:x}", guard_sys::random()));
        let _open = (UnixListener::bind(&path).unwrap(), UnixStream::connect(&path).unwrap());
        let found = own_unix_listeners();
        std::fs::remove_file(&path).unwrap();
        assert_eq!(found.values().filter(|name| *name == path.as_os_str().as_bytes()).count(), 1);
    }
}
