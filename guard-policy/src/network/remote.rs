//! The other end of a connection, as people read of it.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::hosts::HostPattern;
use crate::Grant;

/// This is what a session has connected to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remote {
    /// It is a host on a network.
    Host {
        /// It has this address.
        address: IpAddr,
        /// The connection leads to this port.
        port: u16,
        /// The address was looked up under this name.
        name: Option<String>,
        /// It is UDP, or another protocol without a stream.
        is_datagram: bool,
    },
    /// It is a local server that acts for its clients.
    Server {
        /// This is the server's id.
        server: String,
        /// Its socket was bound to this name, which is shown as inert text.
        socket: String,
    },
    /// It is a guarded call on a D-Bus.
    BusCall {
        /// The clients of the server with this id may make it.
        server: String,
        /// This method is called.
        method: String,
    },
}

impl Remote {
    /// Returns the narrowest grant that lets it through.
    pub fn grant(&self) -> Grant {
        match self {
            Self::Host { address, port, name, .. } => {
                let by_name = name.as_deref().and_then(|name| name.parse::<HostPattern>().ok());
                let host = by_name
                    .filter(|host| host.name().is_some())
                    .unwrap_or(HostPattern::address(*address));
                Grant::Connection(host.on(*port).to_string())
            }
            Self::Server { server, .. } | Self::BusCall { server, .. } => {
                Grant::Server(server.clone())
            }
        }
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host { name: Some(name), port, .. } => write!(out, "{name}:{port}"),
            Self::Host { address, port, .. } => HostPattern::address(*address).on(*port).fmt(out),
            Self::Server { socket, .. } => out.write_str(socket),
            Self::BusCall { method, .. } => write!(out, "D-Bus for {method}"),
        }
    }
}
