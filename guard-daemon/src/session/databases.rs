//! Knows where the databases of this machine listen: for the relay, and for the judge that may leave a question to it.

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use guard_common::network::Listener;
use guard_common::relay::{PathKey, Redirect};
use guard_common::session::Process;
use guard_kernel::events::{SocketAccess, SocketTarget, Subject};
use guard_kernel::listeners::{own_tcp_listeners, own_unix_listeners};
use guard_policy::as_path;
use guard_policy::databases::LocalDatabases;
use guard_policy::network::ip_of;
use guard_policy::network::servers::{Server, is_database_port};
use guard_protocol::relay::{DatabaseClient, Route, Upstream};
use guard_sys::process::Handle;
use guard_sys::rights::{UserRights, as_user};
use jiff::Timestamp;

use super::connections::Connections;
use super::core::Core;
use super::network::SessionNetwork;

/// Returns where the connection with this key of the kernel's is meant to go. It says so only once.
pub fn route(core: &Core, network: &SessionNetwork, key: u64) -> Option<Route> {
    let tables = core.host.tables();
    let redirect = tables
        .redirects
        .get(key)
        .filter(|noted| noted.process.cgroup == core.cgroup.id && noted.is_claimed == 0)?;
    tables.redirects.set_if_room(key, Redirect { is_claimed: 1, ..redirect });
    let Redirect { process, address, port, server, pid, parent_pid, uid, .. } = redirect;
    let upstream = if port != 0 {
        Upstream::Tcp(SocketAddr::new(ip_of(address), port as u16))
    } else {
        let path = own_unix_listeners().into_values().find(|path| PathKey::of(path) == address[0]);
        if path.is_none() {
            // The server has gone, which the next client should hear from the kernel itself.
            tables.database_sockets.remove(address[0]);
        }
        Upstream::Unix(path.filter(|path| is_in_view(core, pid, as_path(path)))?.into())
    };
    let is_unchecked = core.info.audit || process.flags & Process::UNFENCED != 0;
    Some(Route {
        client: DatabaseClient { pid, parent_pid, uid, command: process.command },
        upstream,
        server: Server::with_bit(server).map(|server| server.id().to_owned()),
        open_servers: if is_unchecked { u32::MAX } else { network.open_servers() | process.flags },
        is_open_on_loss: core.info.audit || core.rules().policy.settings().open_on_guard_loss,
        test_databases: core.rules().policy.settings().test_databases.clone(),
    })
}

/// The kernel goes by the path as it was typed, but a sandbox may hide that socket from the process.
fn is_in_view(core: &Core, pid: u32, socket: &Path) -> bool {
    let file = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let is_same = |_: &UserRights| {
        core.view_of(pid).on_host(socket, true).is_some_and(|seen| file(&seen) == file(socket))
    };
    as_user(&core.info.account, is_same).unwrap_or(false)
        || Handle::open(pid).is_none_or(|process| !process.is_running())
}

/// Follows up a connection that the relay could not read as one that the kernel has refused.
pub fn report_unreadable(
    connections: &Arc<Connections>,
    client: DatabaseClient,
    server: &str,
    upstream: &Upstream,
) {
    let Some(server) = Server::named(server).filter(|server| server.is_database()) else { return };
    let cwd = connections
        .commands
        .get(client.command)
        .map(|known| known.command.cwd.clone())
        .unwrap_or_default();
    let target = SocketTarget::Server { bit: server.bit(), socket: upstream.to_string().into() };
    connections.receive(
        subject_of(client),
        Timestamp::now(),
        cwd,
        SocketAccess { target, is_refused: true },
    );
}

pub fn subject_of(DatabaseClient { pid, parent_pid, uid, command }: DatabaseClient) -> Subject {
    Subject { process: Process { command, ..Process::default() }, pid, parent_pid, uid }
}

/// Returns `None` if a client could get past the relay.
pub fn local_databases(core: &Core, network: &SessionNetwork) -> Option<LocalDatabases> {
    let tables = core.host.tables();
    tables.relays.get(core.cgroup.id)?;
    if network.open_servers() & Server::databases() & !Server::of_other_databases().bit() != 0 {
        return None;
    }
    let is_other = |listener: &Listener| listener.server == Server::of_other_databases().bit();
    let may_be_read = |inode: &u64, port: &u16| match tables.listeners.get(*inode) {
        Some(listener) => !is_other(&listener),
        None => is_database_port(*port),
    };
    let is_read = |inode: &u64| {
        tables.listeners.get(*inode).is_some_and(|listener| {
            listener.server & Listener::READABLE != 0
                && (core.host.redirects_unix() || listener.signal_group == core.signal_group)
        })
    };
    let (mut ports, mut sockets) = (own_tcp_listeners(), own_unix_listeners());
    ports.retain(|inode, port| may_be_read(inode, port));
    sockets.retain(|inode, _| is_read(inode));
    let is_redis = |inode: &u64| {
        tables
            .listeners
            .get(*inode)
            .and_then(|listener| Server::with_bit(listener.server & Process::CLIENT))
            == Server::named("redis")
    };
    Some(LocalDatabases {
        has_sql: !ports.keys().chain(sockets.keys()).all(is_redis),
        ports: ports.into_values().collect(),
        sockets: sockets.into_values().map(Into::into).collect(),
        reaches_remote: network.reaches_remote_database(),
    })
}
