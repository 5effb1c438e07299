//! The control socket: who may connect, how often, and for how long.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fs::Permissions;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::LazyLock;
use std::time::Duration;

use guard_protocol::{Peer, Reply, SOCKET, Wire};
use guard_sys::files::remove_if_present;
use guard_sys::process::is_ready;
use guard_sys::{cgroup, rights};
use parking_lot::Mutex;
use rustix::event::PollFlags;

use super::cgroup_watcher::CgroupWatcher;
use super::lifecycle::Busy;
use super::request_error::RequestError;
use super::requests::Call;
use super::state::Controller;
use crate::Error;

/// How long each read and each write may take.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a controller that was started on demand waits for its first request.
const GRACE: Duration = Duration::from_secs(5);

/// Each has its own allowance, so that an agent cannot crowd out its person.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Party {
    Session(u64),
    User(u32),
}

impl Party {
    fn most_connections(self) -> usize {
        if matches!(self, Self::Session(_)) { 32 } else { 256 }
    }

    /// A person's request can hold whole policy files.
    fn most_request_bytes(self) -> u64 {
        if matches!(self, Self::Session(_)) { 1 << 20 } else { 32 << 20 }
    }
}

static CONNECTIONS: LazyLock<Mutex<HashMap<Party, usize>>> = LazyLock::new(Mutex::default);

/// One of a party's connections.
struct ConnectionPermit(Party);

impl ConnectionPermit {
    fn take(controller: &Controller, stream: &UnixStream) -> Option<Self> {
        let connected = rustix::net::sockopt::socket_peercred(stream).ok()?;
        let pid = connected.pid.as_raw_pid() as u32;
        let party = match controller.session_of(pid, &cgroup::of_process(pid)?) {
            Some(session) => Party::Session(session.core.cgroup.id),
            None => Party::User(connected.uid.as_raw()),
        };
        let mut connections = CONNECTIONS.lock();
        let count = connections.entry(party).or_default();
        if *count >= party.most_connections() {
            return None;
        }
        *count += 1;
        Some(Self(party))
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        let mut connections = CONNECTIONS.lock();
        connections.entry(self.0).and_modify(|count| *count -= 1);
        connections.retain(|_, count| *count > 0);
    }
}

pub fn listen() -> Result<UnixListener, Error> {
    let listen = || {
        remove_if_present(SOCKET.as_ref())?;
        let listener = UnixListener::bind(SOCKET)?;
        std::fs::set_permissions(SOCKET, Permissions::from_mode(0o666))?;
        Ok(listener)
    };
    Ok(listen().map_err(guard_sys::Error::of_file("listen on", SOCKET.as_ref()))?)
}

/// `busy` lasts until the first request is served, or it is clear that none comes.
pub fn serve(
    controller: &'static Controller,
    watcher: &'static CgroupWatcher,
    listener: &UnixListener,
    busy: Busy,
) -> Result<Infallible, Error> {
    let mut busy = is_ready(listener.as_fd(), PollFlags::IN, GRACE).then_some(busy);
    loop {
        let Ok((stream, _)) = listener.accept() else {
            std::thread::sleep(Duration::from_millis(50));
            continue;
        };
        let busy = busy.take().unwrap_or_else(|| Busy::new(controller));
        let Some(permit) = ConnectionPermit::take(controller, &stream) else { continue };
        let converse = move || {
            if let Err(error) = converse(controller, watcher, stream, &permit, busy) {
                log::debug!("a client has gone: {error}");
            }
        };
        if let Err(error) = rights::spawn("request", converse) {
            log::warn!("a client is turned away: {error}");
        }
    }
}

fn converse(
    controller: &'static Controller,
    watcher: &CgroupWatcher,
    stream: UnixStream,
    permit: &ConnectionPermit,
    busy: Busy,
) -> Result<(), Error> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let (mut wire, mut feed) = (Wire::new(stream), None);
    let mut answer = || {
        let peer = Peer::identify(wire.stream())?;
        let request =
            wire.receive(permit.0.most_request_bytes())?.ok_or(RequestError::NoRequest)?;
        Call { controller, watcher, peer: &peer, wire: &wire, feed: &mut feed }.answer(request)
    };
    let reply = answer().unwrap_or_else(|error| Reply::Failed(error.to_string()));
    wire.send(&reply)?;
    // The connection stays open meanwhile, so that a client can wait for the controller's end.
    drop(busy);
    if feed.is_some_and(|feed| feed.pump(&wire)) {
        wire.send(&Reply::Done)?;
    }
    Ok(())
}
