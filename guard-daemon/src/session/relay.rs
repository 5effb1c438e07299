//! Holds the sockets to which the kernel sends a session's connections to databases, and keeps a relay running on them.
//!
//! Where no database listens yet, the relay starts with the first connection. It runs in a cgroup of
//! its own and outlives the controller, so that a restart breaks no connection.

use std::fs::File;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use guard_common::network::Listener;
use guard_common::relay::{NAME_BYTES, Relay};
use guard_policy::network::servers::Server;
use guard_sys::cgroup::{self, Cgroup};
use guard_sys::process::launch::start_as;
use guard_sys::process::{self, Handle, is_ready};
use guard_sys::rights::{self, as_root};
use guard_sys::waker::Waker;
use nix::sys::socket::{setsockopt, sockopt};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::Signal;

use super::core::Core;
use crate::Error;

const CGROUP: &str = "guard-ebpf-relay";
const BACKLOG: i32 = 4096;
/// A relay that keeps ending is started again no sooner.
const PAUSE: Duration = Duration::from_millis(250);
const LAST_WAIT: Duration = Duration::from_secs(2);

pub struct SessionRelay {
    core: Arc<Core>,
    /// What the kernel must know, from when the sockets are open until the session ends.
    entry: Mutex<Option<Relay>>,
    has_ended: Waker,
}

/// The TCP socket and the Unix socket, which are the relay's stdin and stdout.
type Listeners = [OwnedFd; 2];

impl SessionRelay {
    pub fn new(core: Arc<Core>) -> io::Result<Self> {
        Ok(Self { core, entry: Mutex::default(), has_ended: Waker::new()? })
    }

    /// Takes over the sockets of a relay that is running, or opens new ones.
    pub fn arm(self: &Arc<Self>) -> Result<(), Error> {
        let inherited =
            self.running().and_then(|relay| Some([relay.descriptor(0)?, relay.descriptor(1)?]));
        let listeners = inherited.map_or_else(listen, Ok)?;
        *self.entry.lock() = Some(entry_for(&listeners, self.core.info.account.uid)?);
        self.follow_policy();
        let this = self.clone();
        Ok(rights::spawn("relay", move || this.keep_running(&listeners))?)
    }

    /// Has the kernel send connections to the relay for as long as the policy wants them read.
    pub fn follow_policy(&self) {
        let (relays, cgroup, entry) =
            (&self.core.host.tables().relays, self.core.cgroup.id, self.entry.lock());
        match *entry {
            Some(entry) if self.core.rules().policy.reads_databases() => {
                relays.set_if_room(cgroup, entry)
            }
            Some(_) => relays.remove(cgroup),
            None => {}
        }
    }

    /// A relay whose connections may still be in use is left to end by itself.
    pub fn disarm(&self, has_successor: bool) {
        self.has_ended.wake();
        if self.entry.lock().take().is_none() || has_successor {
            return;
        }
        self.core.host.tables().relays.remove(self.core.cgroup.id);
        if let Some(relay) = self.running().filter(|_| !self.core.members().is_any_left()) {
            relay.signal(Signal::KILL);
            is_ready(relay.as_fd(), PollFlags::IN, LAST_WAIT);
            remove_cgroup();
        }
    }

    fn running(&self) -> Option<Handle> {
        let (pid, began) = self.core.saved(|saved| saved.relay)?;
        Handle::open(pid).filter(|relay| {
            process::stat(pid).is_some_and(|stat| stat.starttime == began) && relay.is_alive()
        })
    }

    fn keep_running(&self, listeners: &Listeners) {
        // A relay that is there already holds the first connection too, should the controller be away then.
        let may_be_database = |(_, listener): &(u64, Listener)| {
            listener.server & (Server::databases() | Listener::FORWARDER) != 0
        };
        let mut is_wanted = self.core.host.tables().listeners.entries().iter().any(may_be_database);
        if let Some(relay) = self.running() {
            self.wait_for([&relay]);
        }
        while !self.core.has_ended() {
            if std::mem::take(&mut is_wanted) || self.wait_for(listeners) {
                if let Err(error) = self.start(listeners).and_then(|mut relay| Ok(relay.wait()?)) {
                    log::error!(
                        "the relay of session {} does not start: {error}",
                        self.core.info.id
                    );
                }
                remove_cgroup();
                std::thread::sleep(PAUSE);
            }
        }
    }

    /// Returns false if the session has ended first.
    fn wait_for<'a, T: AsFd + 'a>(&self, sources: impl IntoIterator<Item = &'a T>) -> bool {
        let mut polled: Vec<PollFd> =
            sources.into_iter().map(|source| PollFd::new(source, PollFlags::IN)).collect();
        polled.push(PollFd::new(&self.has_ended, PollFlags::IN));
        poll(&mut polled, None).is_ok() && !self.core.has_ended()
    }

    fn start(&self, [tcp, unix]: &Listeners) -> Result<Child, Error> {
        let cgroup = Cgroup::create(&cgroup::root()?.join(CGROUP))?;
        let mut members = File::options().write(true).open(cgroup.folder.join("cgroup.procs"))?;
        // The user may not be allowed to look where the program lies, and an upgrade may have replaced it.
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("guard-ebpf")
            .args(["relay", &self.core.cgroup.id.to_string()])
            .env_clear()
            .current_dir("/");
        command
            .stdin(tcp.try_clone()?)
            .stdout(unix.try_clone()?)
            .stderr(Stdio::null())
            .process_group(0);
        let relay =
            start_as(&mut command, &self.core.info.account, move || members.write_all(b"0"))?;
        let identity = process::stat(relay.id()).map(|stat| (relay.id(), stat.starttime));
        self.core.amend(|saved| saved.relay = identity);
        if self.core.has_ended() && !self.core.members().is_any_left() {
            Handle::open(relay.id()).inspect(|relay| relay.signal(Signal::KILL));
        }
        Ok(relay)
    }
}

/// It stays while another session's relay is in it.
fn remove_cgroup() {
    if let Ok(root) = cgroup::root() {
        let _ = as_root(|| std::fs::remove_dir(root.join(CGROUP)));
    }
}

fn listen() -> io::Result<Listeners> {
    let tcp =
        net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    // Each connection comes to an address of its own, but none from another machine.
    setsockopt(&tcp, sockopt::BindToDevice, &"lo".into())?;
    net::bind(&tcp, &SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0))?;
    net::listen(&tcp, BACKLOG)?;
    let name = format!("guard-ebpf-{:016x}", guard_sys::random());
    let unix = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name[..NAME_BYTES - 1])?)?;
    Ok([tcp, unix.into()])
}

fn entry_for([tcp, unix]: &Listeners, uid: u32) -> io::Result<Relay> {
    let mut name = [0; NAME_BYTES];
    let address = SocketAddrUnix::try_from(net::getsockname(unix)?)?;
    (&mut name[1..]).write_all(address.abstract_name().unwrap_or_default())?;
    Ok(Relay {
        unix_inode: rustix::fs::fstat(unix)?.st_ino,
        name,
        port: SocketAddrV4::try_from(net::getsockname(tcp)?)?.port().into(),
        uid,
        other_database: Server::of_other_databases().bit(),
        padding: 0,
    })
}
