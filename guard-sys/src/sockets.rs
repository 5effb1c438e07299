//! Asks the kernel who is at the other end of a TCP connection within this machine.

use std::io;
use std::net::SocketAddrV4;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

// These are from linux/netlink.h, linux/sock_diag.h and linux/inet_diag.h.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const TCP_ESTABLISHED: u8 = 1;
const INET_DIAG_CGROUP_ID: u16 = 21;
const HEADER_BYTES: usize = 16;
const REQUEST_BYTES: u32 = 72;
/// In a `struct inet_diag_msg`.
const STATE_AT: usize = 1;
const UID_AT: usize = 64;
const ATTRIBUTES_AT: usize = 72;

/// Says who made a socket.
#[derive(Debug, PartialEq)]
pub struct SocketOwner {
    /// The process had this uid.
    pub uid: u32,
    /// It was in the cgroup with this id.
    pub cgroup: u64,
}

/// Returns the owner of the socket that is connected from `client` to `server`. It needs no rights.
pub fn owner_of(client: SocketAddrV4, server: SocketAddrV4) -> io::Result<SocketOwner> {
    let (family, kind) = (AddressFamily::NETLINK, SocketType::RAW);
    let socket = net::socket_with(family, kind, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?;
    let address = |end: SocketAddrV4| [&end.ip().octets()[..], &[0; 12]].concat();
    let request = [
        &REQUEST_BYTES.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &[0; 8],
        &[libc::AF_INET as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &u32::MAX.to_ne_bytes(),
        &client.port().to_be_bytes(),
        &server.port().to_be_bytes(),
        &address(client),
        &address(server),
        &[0; 4],
        // No cookie.
        &[0xff; 8],
    ];
    net::send(&socket, &request.concat(), SendFlags::empty())?;
    let mut reply = [0; 4096];
    let (length, _) = net::recv(&socket, &mut reply[..], RecvFlags::empty())?;
    owner_in(&reply[..length])
        .ok_or_else(|| io::Error::other("the kernel knows no such connection"))
}

fn owner_in(reply: &[u8]) -> Option<SocketOwner> {
    let half = |bytes: &[u8], at: usize| Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let message = reply.get(HEADER_BYTES..)?;
    // Without such a connection the kernel may describe a listener, or an ended one that has no owner.
    if half(reply, 4)? != SOCK_DIAG_BY_FAMILY || *message.get(STATE_AT)? != TCP_ESTABLISHED {
        return None;
    }
    let uid = u32::from_ne_bytes(*message.get(UID_AT..)?.first_chunk()?);
    let mut attributes = message.get(ATTRIBUTES_AT..)?;
    while half(attributes, 2)? != INET_DIAG_CGROUP_ID {
        attributes =
            attributes.get(usize::from(half(attributes, 0)?).next_multiple_of(4).max(4)..)?;
    }
    Some(SocketOwner { uid, cgroup: u64::from_ne_bytes(*attributes.get(4..)?.first_chunk()?) })
}
