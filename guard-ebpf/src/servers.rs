//! Judges a session's use of local servers that would act for it outside the guard.

use guard_common::bus::BusScan;
use guard_common::exec::ShortName;
use guard_common::network::Listener;
use guard_common::record::{kind, part, refusal};
use guard_common::session::{Process, Session};

use crate::helpers::{copy_text_from_kernel, opaque, peek, unknown_zero};
use crate::kernel::{Task, is_spare};
use crate::lookups::follow_varlink;
use crate::maps::{
    BUS_CALLS, BUSES, DATABASE_SOCKETS, LISTENERS, NETWORKS, SERVER_NAMES, SESSIONS, entry,
};
use crate::process::{current_process, current_session};
use crate::redirects::{is_in_controllers_network, pass_to_relay, socket_key};
use crate::report::Report;
use crate::socket_views::{AF_UNIX, DirectSocket, Message, Sink, Sock};
use crate::strays::guarded_cgroup_around;

program! {
    /// `(struct socket *, int backlog)`. A server is known here, because it may fork or hand the socket on.
    fn socket_listen(arguments) {
        let Some(sock) = arguments.get::<DirectSocket>(0).sock() else { return true };
        let (is_unix, sock, process) = (sock.family() == AF_UNIX, sock.any(), Task::current().leader());
        let server = if is_unix {
            server_named(b"/", sock.unix_file().name())
                .or_else(|| server_named(b"", process.program().name()))
                .or_else(|| server_named(b"", process.name()))
        } else {
            server_named(b":", process.program().name()).or_else(|| server_named(b":", process.name()))
        };
        let Some(server) = server else { return true };
        // What a person has let start one of the machine's services has not made that service's data.
        let maker = current_session().filter(|session| current_process(session).flags & Process::UNFENCED == 0);
        let listener = Listener { signal_group: maker.map_or(0, |session| session.signal_group), server, padding: 0 };
        const IF_NEW: u64 = 1;
        let _ = LISTENERS.insert(sock.inode(), &listener, IF_NEW);
        if is_unix && server & Listener::READABLE != 0 && is_in_controllers_network() {
            let (name, length) = sock.unix_name();
            if peek::<u8>(name) == b'/' {
                let _ = DATABASE_SOCKETS.insert(socket_key(name as u64, length), &listener, 0);
            }
        }
        true
    }
}

#[inline(always)]
fn server_named<const N: usize>(prefix: &[u8; N], name: *const u8) -> Option<u32> {
    let mut key = ShortName::default();
    key[..N].copy_from_slice(prefix);
    copy_text_from_kernel(&mut key[N..], name);
    entry(SERVER_NAMES.get_ptr_mut(&key)).copied()
}

program! {
    /// `(struct sock *client, struct sock *listening, struct sock *new)`
    fn unix_stream_connect(arguments) {
        let Some(session) = current_session() else { return true };
        pass_to_relay(session, arguments.get(1), arguments.get(2));
        !refuses_server(session, arguments.get(0), arguments.get(1))
    }
}

checked_once! {
    fn refuses_server(session: &Session, client: Sock, listening: Sock) -> bool {
        let Some(&mut listener) = entry(LISTENERS.get_ptr_mut(listening.inode())) else { return false };
        let maker = entry(SESSIONS.get_ptr_mut(guarded_cgroup_around(listening.cgroup())));
        let group = if listener.signal_group == 0 { maker.map_or(0, |maker| maker.signal_group) } else { listener.signal_group };
        if group == session.signal_group {
            return false;
        }
        match listener.server {
            Listener::BUS => _ = BUSES.insert(client.inode(), BusScan::default(), 0),
            Listener::RESOLVER if group == 0 => follow_varlink(session, client),
            Listener::RESOLVER => {}
            server => {
                let ((name, length), bit) = (listening.unix_name(), (server & Process::CLIENT).into());
                return refuses(session, kind::SERVER.into(), bit, bit, name, length);
            }
        }
        false
    }
}

/// Returns whether a message on a Unix socket is refused for a call that it makes on a bus.
#[inline(always)]
pub fn refuses_message(session: &Session, sender: Sock, message: Message) -> bool {
    let Some(scan) = entry(BUSES.get_ptr_mut(sender.inode())) else { return false };
    // A refused message is not sent, so it must leave no trace in the scan.
    let mut trial = Trial { scan: *scan, call: unknown_zero(), server: unknown_zero() };
    message.read_outgoing(&raw mut trial);
    let is_refused = trial.call != 0
        && refuses(session, kind::BUS_CALL.into(), trial.call, trial.server, core::ptr::null(), 0);
    if !is_refused {
        *scan = trial.scan;
    }
    is_refused
}

/// The scan of a message that may yet be refused.
#[repr(C)]
struct Trial {
    scan: BusScan,
    /// The key of the first call that needs a right, or zero.
    call: u64,
    /// The bit of that right.
    server: u64,
}

impl Sink for *mut Trial {
    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        /// The verifier checks it once.
        #[unsafe(no_mangle)]
        #[inline(never)]
        extern "C" fn scan_bus(trial: *mut Trial, byte: u64) -> u32 {
            let Some(trial) = entry(Some(trial).filter(|at| !at.is_null())) else { return 0 };
            let key = trial.scan.read(byte as u8);
            if key != 0
                && let Some(server) = entry(BUS_CALLS.get_ptr_mut(key))
            {
                (trial.call, trial.server) = (key, (*server).into());
                return 0;
            }
            1
        }
        opaque(scan_bus(*self, byte.into()).into()) != 0
    }
}

checked_once! {
    /// Reports the use of the server with this bit, and returns whether that is refused.
    pub fn refuses(session: &Session, kind: u64, number: u64, server: u64, name: *const u8, length: u64) -> bool {
        let (process, audit) = (current_process(session), session.flags & Session::AUDIT != 0);
        let open = entry(NETWORKS.get_ptr_mut(session.cgroup)).map_or(0, |network| network.open_servers);
        let is_refused = u64::from(process.flags | open) & server == 0 && process.flags & Process::UNFENCED == 0;
        if (is_refused && !audit || !is_spare())
            && let Some(report) = Report::begin(kind as u8, &process)
        {
            let record = report.record();
            record.number = number;
            record.refusal = if is_refused { refusal::PLACE } else { refusal::NONE };
            report.add_path(part::CWD, Task::current().cwd());
            report.add_bytes(name, length);
            report.send(is_refused);
        }
        is_refused && !audit
    }
}
