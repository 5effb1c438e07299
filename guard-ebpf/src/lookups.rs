//! Learns the names of addresses from the answers that the machine's resolvers give a session. The
//! name is known before the client has the answer, so no connection can overtake it.

use guard_common::lookup::Lookup;
use guard_common::network::{Endpoint, NameKey, action};
use guard_common::session::{Cell, Session};

use crate::helpers::opaque;
use crate::maps::{LOOKUPS, NAMES, NETWORKS, cell, entry, set_cell};
use crate::network::{first_match, no_name};
use crate::process::{current_process, current_session};
use crate::socket_views::{DirectSocket, Message, Sink, Sock};

const DNS_PORT: u16 = 53;
const MSG_PEEK: u64 = 2;

/// Defines a sink that hands each byte to a method of `Lookup`, which the verifier checks once.
macro_rules! sink {
    ($sink:ident, $function:ident, |$lookup:ident, $byte:ident| $completes_address:expr) => {
        struct $sink(*mut Lookup);

        impl Sink for $sink {
            #[inline(always)]
            fn take(&mut self, byte: u8) -> bool {
                #[unsafe(no_mangle)]
                #[inline(never)]
                extern "C" fn $function(lookup: *mut Lookup, byte: u64) -> u32 {
                    let (Some($lookup), $byte) =
                        (entry(Some(lookup).filter(|at| !at.is_null())), byte as u8)
                    else {
                        return 0;
                    };
                    if $completes_address {
                        learn($lookup);
                    }
                    1
                }
                opaque($function(self.0, byte.into()).into()) != 0
            }
        }
    };
}

sink!(DnsAnswer, read_dns, |lookup, byte| lookup.read_dns(byte));
sink!(Reply, read_reply, |lookup, byte| lookup.read_reply(byte));
sink!(Request, read_request, |lookup, byte| {
    lookup.read_request(byte);
    false
});

#[inline(always)]
fn learn(lookup: &Lookup) {
    // Older verifiers let a map take no value from behind a function's argument.
    let Some(lookup) = entry(LOOKUPS.get_ptr_mut(lookup.socket)) else { return };
    for command in [lookup.command, 0] {
        let key = NameKey { cgroup: lookup.cgroup, command, address: lookup.address };
        let _ = NAMES.insert(&key, &lookup.name, 0);
    }
}

/// The lookups on a socket of the current process. A resolver's client starts with none.
#[inline(never)]
fn lookup_on(socket: u64, session: &Session) -> Option<&'static mut Lookup> {
    if LOOKUPS.get_ptr(socket).is_none() {
        let _ = LOOKUPS.insert(socket, &Lookup::default(), 0);
    }
    let lookup = entry(LOOKUPS.get_ptr_mut(socket))?;
    lookup.socket = socket;
    (lookup.cgroup, lookup.command) = (session.cgroup, current_process(session).command);
    Some(lookup)
}

program! {
    /// `(struct socket *, struct msghdr *, size_t, int flags)`, after the call, with its result.
    fn inet_recvmsg(arguments) {
        let (socket, message): (DirectSocket, Message) = (arguments.get(0), arguments.get(1));
        let Some(sock) = socket.sock() else { return true };
        if !matches!(sock.peer_port(), 0 | DNS_PORT) {
            return true;
        }
        let Some(session) = current_session() else { return true };
        let (from, length) = (sock.endpoint(message.address()), arguments.get::<u64>(4) as i32);
        // In a network of its own making, a session can be the resolver itself.
        if length <= 0
            || from.port != DNS_PORT.into()
            || arguments.get::<u64>(3) & MSG_PEEK != 0
            || sock.any().network_owner() != cell(Cell::UserNamespace)
            || !is_resolver(session, from)
        {
            return true;
        }
        if let Some(lookup) = lookup_on(sock.any().inode(), session) {
            if !socket.is_stream() {
                lookup.begin_datagram();
            }
            message.read_received(length as u64, DnsAnswer(lookup));
        }
        true
    }
}

#[inline(always)]
fn is_resolver(session: &Session, from: Endpoint) -> bool {
    entry(NETWORKS.get_ptr_mut(session.cgroup))
        .is_some_and(|network| first_match(network, &from, no_name()) == action::RESOLVER)
}

/// Starts to follow a session's connection to systemd's resolver.
#[inline(always)]
pub fn follow_varlink(session: &Session, client: Sock) {
    if let Some(lookup) = lookup_on(client.inode(), session) {
        lookup.begin_varlink();
        set_cell(Cell::HasVarlink, 1);
    }
}

/// Reads what is sent on a Unix socket, if that is either end of such a connection.
#[inline(always)]
pub fn read_varlink(sender: Sock, message: Message) {
    if cell(Cell::HasVarlink) == 0 {
        return;
    }
    if let Some(lookup) = LOOKUPS.get_ptr_mut(sender.inode()) {
        message.read_outgoing(Request(lookup));
    } else if let Some(lookup) = LOOKUPS.get_ptr_mut(sender.unix_peer().inode()) {
        message.read_outgoing(Reply(lookup));
    }
}
