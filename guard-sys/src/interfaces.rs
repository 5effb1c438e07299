//! The addresses of this machine's network interfaces.

use std::net::IpAddr;

use nix::sys::socket::SockaddrStorage;

/// One address of one interface.
pub struct InterfaceAddress {
    /// The interface's name.
    pub interface: String,
    /// The address.
    pub address: IpAddr,
    /// How many of its first bits the hosts of its subnet share.
    pub prefix_bits: u32,
}

/// All of them, or none if the kernel does not tell.
pub fn addresses() -> Vec<InterfaceAddress> {
    let convert = |found: nix::ifaddrs::InterfaceAddress| {
        let prefix_bits = match ip_of(found.netmask?)? {
            IpAddr::V4(mask) => mask.to_bits().count_ones(),
            IpAddr::V6(mask) => mask.to_bits().count_ones(),
        };
        Some(InterfaceAddress {
            address: ip_of(found.address?)?,
            interface: found.interface_name,
            prefix_bits,
        })
    };
    nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(convert).collect()
}

fn ip_of(address: SockaddrStorage) -> Option<IpAddr> {
    let ipv4 = address.as_sockaddr_in().map(|address| address.ip().into());
    ipv4.or_else(|| Some(address.as_sockaddr_in6()?.ip().into()))
}
