//! Takes connections only from the person's own processes outside every session.
//!
//! The kernel refuses sessions first. This also holds where it does not, as in audit mode.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use guard_sys::sockets::{SocketOwner, owner_of};
use guard_sys::{cgroup, state};
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;
use walkdir::{DirEntryExt, WalkDir};

/// A listener that drops the connections of anybody else.
pub struct PersonsListener {
    pub listener: TcpListener,
    pub uid: u32,
}

impl axum::serve::Listener for PersonsListener {
    type Io = tokio::net::TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let (stream, client) = axum::serve::Listener::accept(&mut self.listener).await;
            let owner = stream.local_addr().and_then(|server| owner(client, server));
            if let Some(owner) = owner.ok().filter(|owner| owner.uid == self.uid)
                && let Ok(true) = spawn_blocking(move || is_unguarded(owner.cgroup)).await
            {
                return (stream, client);
            }
        }
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.listener.local_addr()
    }
}

/// Fails where the kernel cannot tell who connects, so that every caller would be turned away.
pub fn probe(server: SocketAddr) -> io::Result<()> {
    let own = TcpStream::connect_timeout(&server, Duration::from_secs(5))?;
    owner(own.local_addr()?, server).map(drop)
}

fn owner(client: SocketAddr, server: SocketAddr) -> io::Result<SocketOwner> {
    match (client, server) {
        (SocketAddr::V4(client), SocketAddr::V4(server)) => owner_of(client, server),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// A cgroup that cannot be found may have been one below a session's.
fn is_unguarded(id: u64) -> bool {
    if state::guarded_cgroup_ids().is_empty() {
        return true;
    }
    let Ok(root) = cgroup::root() else { return false };
    let folders = WalkDir::new(root).into_iter().filter_entry(|entry| entry.file_type().is_dir());
    let found = folders.flatten().find(|folder| folder.ino() == id);
    found.is_some_and(|folder| !state::is_guarded(folder.path()))
}
