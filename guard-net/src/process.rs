//! The relay's process, which lasts for as long as its session and the connections that it serves.

use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use guard_common::relay::key;
use guard_sys::process::own::{Priority, set_priority};
use guard_sys::state::guard_marker;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{SocketFlags, accept_with, getsockname, sockopt};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use crate::controller::Controller;
use crate::{Connection, Shared, Socket};

/// Further connections are closed at once. The servers themselves take 100 to 10,000 by default.
const MOST_CONNECTIONS: usize = 10_000;
/// It looks this often whether its session has ended.
const TURN: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };

/// Serves the session of the cgroup with this id. The listening sockets are stdin and stdout.
pub fn serve(cgroup: u64) -> io::Result<()> {
    rustix::thread::set_name(c"guard-relay")?;
    // It has inherited the controller's privileges, which nothing that an agent can keep busy should have.
    set_priority(Priority::Normal);
    std::fs::write("/proc/self/oom_score_adj", "0")?;
    // Passwords pass through its memory.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let (stdin, stdout, shared) = (io::stdin(), io::stdout(), Arc::new(Shared::default()));
    let listeners = [stdin.as_fd(), stdout.as_fd()];
    loop {
        let mut polled =
            listeners.map(|listener| PollFd::from_borrowed_fd(listener, PollFlags::IN));
        let connections = Arc::strong_count(&shared) - 1;
        if poll(&mut polled, Some(&TURN)) == Ok(0)
            && connections == 0
            && !guard_marker(cgroup).exists()
        {
            return Ok(());
        }
        for (listener, _) in
            listeners.iter().zip(&polled).filter(|(_, polled)| !polled.revents().is_empty())
        {
            if accept(*listener, cgroup, &shared).is_err() {
                // It may be out of descriptors or threads.
                std::thread::sleep(Duration::from_millis(50));
            }
        }
    }
}

fn accept(listener: BorrowedFd, cgroup: u64, shared: &Arc<Shared>) -> io::Result<()> {
    let client = accept_with(listener, SocketFlags::CLOEXEC)?;
    if Arc::strong_count(shared) > MOST_CONNECTIONS {
        return Ok(());
    }
    let (key, shared) = (key_of(&client)?, shared.clone());
    let serve = move || {
        let Some(judge) = Controller::of(cgroup, key) else { return };
        let route = &judge.route;
        let connection = Connection {
            client: Socket::new(client),
            upstream: &route.upstream,
            server: route.server.as_deref(),
            test_databases: &route.test_databases,
            judge: &judge,
            shared: &shared,
        };
        // The client sees that its connection has ended, and there is nobody else to tell.
        let _ = connection.serve();
    };
    std::thread::Builder::new().spawn(serve).map(drop)
}

/// Returns the key under which the kernel has noted this connection.
fn key_of(client: &OwnedFd) -> io::Result<u64> {
    Ok(match SocketAddrV4::try_from(getsockname(client)?) {
        Ok(own) => own.ip().to_bits().into(),
        Err(_) => key::of_cookie(sockopt::socket_cookie(client)?),
    })
}
