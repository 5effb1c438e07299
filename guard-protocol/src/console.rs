//! How a controller finds the web consoles on this machine, also those that were there before it.
//!
//! A console keeps an abstract Unix socket whose name has the descriptor of its TCP listener. The
//! controller takes the port from that descriptor, so nobody can close a port that is not their own.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use bstr::ByteSlice;
use guard_sys::process::Handle;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};

const PREFIX: &str = "guard-ebpf-console/";

/// Makes `listener` known for as long as the returned socket is open. Each look leaves a
/// connection on that, which its owner must accept.
pub fn announce(listener: &TcpListener) -> io::Result<UnixListener> {
    let name = format!("{PREFIX}{:016x}/{}", guard_sys::random(), listener.as_raw_fd());
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

/// A console that has announced itself.
pub struct Console {
    /// Its process.
    pub process: Handle,
    /// It listens on this port of the loopback address.
    pub port: u16,
}

/// Looks for the consoles of all users, as only root can. It never waits.
pub fn find_all() -> Vec<Console> {
    let sockets = std::fs::read("/proc/net/unix").unwrap_or_default();
    let mut names: Vec<&str> = sockets
        .lines()
        .filter_map(|line| line.rsplit_once_str(" @")?.1.to_str().ok())
        .filter(|name| name.starts_with(PREFIX))
        .collect();
    names.sort_unstable();
    names.dedup();
    names.into_iter().filter_map(behind).collect()
}

fn behind(name: &str) -> Option<Console> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
    net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes()).ok()?).ok()?;
    let process = Handle::open(sockopt::socket_peercred(&socket).ok()?.pid.as_raw_pid() as u32)?;
    let listener = process.descriptor(name.rsplit_once('/')?.1.parse().ok()?)?;
    sockopt::socket_acceptconn(&listener).ok().filter(|listens| *listens)?;
    sockopt::socket_protocol(&listener).ok().filter(|used| *used == Some(net::ipproto::TCP))?;
    let address = TcpListener::from(listener).local_addr().ok()?;
    (address.ip() == Ipv4Addr::LOCALHOST).then(|| Console { process, port: address.port() })
}
