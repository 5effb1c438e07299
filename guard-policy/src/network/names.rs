//! Addresses and host names, between their usual forms and the kernel's.

use std::net::{IpAddr, Ipv6Addr};

use guard_common::network::{Address, Destination, Endpoint, Name, TAIL_BYTES};

/// Returns an address in the kernel's form.
pub fn address_of(ip: IpAddr) -> Address {
    split(match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().to_bits(),
        IpAddr::V6(ip) => ip.to_bits(),
    })
}

pub(super) fn split(bits: u128) -> Address {
    [(bits >> 64) as u64, bits as u64]
}

/// The reverse of [`address_of`].
pub fn ip_of([high, low]: Address) -> IpAddr {
    Ipv6Addr::from_bits(u128::from(high) << 64 | u128::from(low)).to_canonical()
}

pub(super) fn name_of(text: impl IntoIterator<Item = u8>) -> Name {
    let mut name = Name::default();
    for byte in text {
        name.push(byte);
    }
    name
}

/// Returns a name as text, if there is one. A very long one lacks its start, and what no host
/// name holds becomes a question mark.
pub fn text_of(name: &Name) -> Option<String> {
    let kept = name.tail.iter().flat_map(|word| word.to_le_bytes()).take(name.length as usize);
    let mut text: Vec<char> =
        kept.map(|byte| if is_plain(byte) { byte.into() } else { '?' }).collect();
    if name.length > TAIL_BYTES as u64 {
        text.push('…');
    }
    (!text.is_empty()).then(|| text.into_iter().rev().collect())
}

pub(super) fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

/// Returns the destination of a command that has looked the address up under `host`, if it has.
pub fn destination(ip: IpAddr, port: u16, host: Option<&str>) -> Destination {
    let name = name_of(host.unwrap_or_default().bytes());
    let traits = if host.is_some() { Endpoint::LOOKED_UP } else { 0 };
    Destination { endpoint: Endpoint { address: address_of(ip), port: port.into(), traits }, name }
}
