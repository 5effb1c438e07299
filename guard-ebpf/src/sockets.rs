//! The hooks that every connection and every message on the machine passes. They sort out the rest quickly.

use guard_common::network::{Endpoint, PROBE_FAMILY};

use crate::lookups::read_varlink;
use crate::network::refuses_connection;
use crate::process::current_session;
use crate::servers::refuses_message;
use crate::socket_views::{AF_INET, AF_INET6, AF_UNIX, DirectSocket, Message, SocketAddress};

program! {
    /// `(struct socket *, struct sockaddr *, int length)`. To connect a datagram socket sends nothing, and
    /// programs do it to learn their own address, so those are judged when they send.
    fn socket_connect(arguments) {
        let Some(session) = current_session() else { return true };
        let address: SocketAddress = arguments.get(1);
        let family = address.family();
        match address.endpoint(family) {
            Some(to) if arguments.get::<DirectSocket>(0).is_stream() => !refuses_connection(session, to),
            _ => family != PROBE_FAMILY,
        }
    }
}

program! {
    /// `(struct socket *, struct msghdr *, int size)`
    fn socket_sendmsg(arguments) {
        let (socket, message): (DirectSocket, Message) = (arguments.get(0), arguments.get(1));
        let Some(sock) = socket.sock() else { return true };
        let (family, is_stream) = (sock.family(), socket.is_stream());
        // With an address, a send on a stream can open the connection, as TCP Fast Open does.
        let is_judged = match family {
            AF_UNIX => is_stream,
            AF_INET | AF_INET6 => !is_stream || !message.address().is_null(),
            _ => false,
        };
        if !is_judged {
            return true;
        }
        if family == AF_UNIX {
            read_varlink(sock.any(), message);
        }
        let Some(session) = current_session() else { return true };
        if family == AF_UNIX {
            return !refuses_message(session, sock.any(), message);
        }
        let traits = if is_stream { 0 } else { Endpoint::DATAGRAM };
        !refuses_connection(session, Endpoint { traits, ..sock.endpoint(message.address()) })
    }
}
