//! Sends a session's connections to databases on this machine to its relay.

use aya_ebpf::helpers::bpf_get_current_uid_gid;
use guard_common::network::{Address, Endpoint, Listener, action, mapped};
use guard_common::record::kind;
use guard_common::relay::{PATH_BYTES, PathKey, Redirect, key};
use guard_common::session::{Cell, Process, Session};

use crate::address_call::AddressCall;
use crate::helpers::{Step, peek, random, socket_cookie, unknown_zero};
use crate::kernel::Task;
use crate::maps::{DATABASE_SOCKETS, LISTENERS, NETWORKS, REDIRECTS, RELAYS, cell, entry};
use crate::network::{first_match, no_name};
use crate::process::{current_process, current_session, current_tid};
use crate::servers::refuses;
use crate::socket_views::Sock;

const LOCALHOST: Address = mapped(0x7f00_0001);
const LOCALHOST_6: Address = [0, 1];

address_program! {
    fn connect4(call) { connect::<false>(call) }
}

address_program! {
    fn connect6(call) { connect::<true>(call) }
}

address_program! {
    fn getpeername4(call) { show_wanted_peer::<false>(call) }
}

address_program! {
    fn getpeername6(call) { show_wanted_peer::<true>(call) }
}

#[inline(always)]
fn connect<const IS_IPV6: bool>(call: AddressCall) -> bool {
    let Some(session) = current_session().filter(|_| call.is_stream()) else { return true };
    let Some(relay) = entry(RELAYS.get_ptr_mut(session.cgroup)) else { return true };
    // Only a controller could tell the relay where the connection is meant to go.
    if session.flags & (Session::AUDIT | Session::OPEN_ON_LOSS) != 0
        && cell(Cell::ControllerThread) == 0
    {
        return true;
    }
    let Some(network) = entry(NETWORKS.get_ptr_mut(session.cgroup)) else { return true };
    let (address, port) = (reached_by(call.address::<IS_IPV6>()), call.port());
    let place = first_match(
        network,
        &Endpoint { address, port, traits: Endpoint::SEEKS_DATABASE },
        no_name(),
    );
    let is_usual_port = matches!(place, action::DATABASE_PORT | action::CONTAINER_PORT);
    if place != action::LOCAL && !is_usual_port {
        return true;
    }
    let inode = call.listener_at(address, port);
    let server = match entry(LISTENERS.get_ptr_mut(inode)).copied() {
        Some(Listener { server: Listener::FORWARDER, .. }) if is_usual_port => relay.other_database,
        Some(Listener { server: Listener::FORWARDER, .. }) => 0,
        Some(listener) if listener.signal_group == session.signal_group => return true,
        Some(listener) => listener.server & Process::CLIENT,
        None if is_usual_port && inode != 0 => 0,
        // A container's listener cannot be seen from here.
        None if place == action::CONTAINER_PORT => relay.other_database,
        None => return true,
    };
    // From a network of its own, the caller cannot reach the relay.
    if !is_in_controllers_network() {
        let server = server.into();
        return server == 0
            || !refuses(session, kind::SERVER.into(), server, server, core::ptr::null(), 0);
    }
    let own_address = key::FIRST_ADDRESS | random() & key::ADDRESS_BITS;
    note(session, own_address.into(), Endpoint { address, port, traits: server });
    call.set_endpoint::<IS_IPV6>(mapped(own_address), relay.port);
    true
}

/// A connection to no address in particular goes to this machine.
#[inline(always)]
fn reached_by(address: Address) -> Address {
    match address {
        [0, 0] => LOCALHOST_6,
        _ if address == mapped(0) => LOCALHOST,
        _ => address,
    }
}

checked_once! {
    /// `wanted` has the server's bit as its traits.
    fn note(session: &Session, key: u64, wanted: Endpoint) -> bool {
        let task = Task::current();
        let redirect = Redirect {
            process: current_process(session),
            address: wanted.address,
            port: wanted.port,
            server: wanted.traits,
            pid: task.visible_pid(),
            parent_pid: task.parent().visible_pid(),
            uid: bpf_get_current_uid_gid() as u32,
            is_claimed: 0,
        };
        REDIRECTS.insert(&key, &redirect, 0).is_ok()
    }
}

/// Some clients send a request to cancel to whatever their connection's peer is.
#[inline(always)]
fn show_wanted_peer<const IS_IPV6: bool>(call: AddressCall) -> bool {
    let [high, low] = call.address::<IS_IPV6>();
    if [high, low & !u64::from(key::ADDRESS_BITS)] == mapped(key::FIRST_ADDRESS)
        && let Some(redirect) = entry(REDIRECTS.get_ptr_mut(u64::from(low as u32)))
    {
        call.set_endpoint::<IS_IPV6>(redirect.address, redirect.port);
    }
    true
}

address_program! {
    /// It needs Linux 6.7. What it lets by meets the rule for the server in `unix_stream_connect`.
    fn connect_unix(call) {
        let Some(session) = current_session().filter(|_| call.is_stream()) else { return true };
        let Some(relay) = entry(RELAYS.get_ptr_mut(session.cgroup)) else { return true };
        let (path, length) = call.unix_path();
        let path = socket_key(path as u64, length);
        if let Some(&mut listener) = entry(DATABASE_SOCKETS.get_ptr_mut(path))
            && listener.signal_group != session.signal_group
            && bpf_get_current_uid_gid() as u32 == relay.uid
            && is_in_controllers_network()
        {
            let wanted = Endpoint { address: [path, 0], port: 0, traits: listener.server & Process::CLIENT };
            note(session, key::of_thread(current_tid()), wanted);
            call.set_unix_name(&relay.name);
        }
        true
    }
}

/// Keeps what `connect_unix` has noted under a key that the relay can read off its own end.
#[inline(always)]
pub fn pass_to_relay(session: &Session, listening: Sock, relays_end: Sock) {
    let Some(relay) = entry(RELAYS.get_ptr_mut(session.cgroup)) else { return };
    let noted = key::of_thread(current_tid());
    if let Some(redirect) = entry(REDIRECTS.get_ptr_mut(noted))
        && listening.inode() == relay.unix_inode
    {
        let _ =
            REDIRECTS.insert(key::of_cookie(socket_cookie(relays_end.address())), &*redirect, 0);
        let _ = REDIRECTS.remove(noted);
    }
}

#[inline(always)]
pub fn is_in_controllers_network() -> bool {
    Task::current().network_namespace() == cell(Cell::NetworkNamespace)
}

/// Returns the [`PathKey`] of a path in the kernel's memory. The verifier checks it once.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn socket_key(path: u64, length: u64) -> u64 {
    struct Reader {
        next: u64,
        end: u64,
        key: PathKey,
    }
    impl Step for Reader {
        #[inline(always)]
        fn step(&mut self, _: u32) -> bool {
            self.next += 1;
            self.next <= self.end && self.key.push(peek((self.next - 1) as *const u8))
        }
    }
    let next = path + u64::from(PathKey::skipped(peek(path as *const u8)));
    let mut reader = Reader { next, end: path + length, key: PathKey::default() };
    reader.key.value = unknown_zero();
    reader.repeat(PATH_BYTES);
    reader.key.value
}
