//! What a list of hosts can hold: names with a wildcard, addresses, ranges and ports.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use guard_common::network::{HEAD_BYTES, Name, Rule, TAIL_BYTES};

use super::defaults::DEFAULTS;
use super::names::{address_of, is_plain, name_of, split};

const ALL_PORTS: [u16; 2] = [0, u16::MAX];
const WEB_PORTS: [u16; 2] = [443, 80];
const REMOTES: &str = "remotes";

/// A pattern names hosts, and perhaps only some of their ports.
#[derive(Clone, Debug, PartialEq)]
pub struct HostPattern {
    hosts: Hosts,
    ports: [u16; 2],
}

#[derive(Clone, Debug, PartialEq)]
enum Hosts {
    Any,
    /// It is in lower case, and has one `*` at most.
    Name(String),
    /// The addresses that share this many of its first bits.
    Range(IpAddr, u32),
}

/// An entry of a list is a pattern, or stands for a set of them.
#[derive(Clone, Debug, PartialEq)]
pub enum HostEntry {
    /// It is written out.
    Pattern(HostPattern),
    /// It is `@` and the name of a set.
    Set(String),
}

impl FromStr for HostEntry {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        match written.strip_prefix('@') {
            None => written.parse().map(Self::Pattern),
            Some(set) if set == REMOTES || DEFAULTS.sets.contains_key(set) => {
                Ok(Self::Set(set.to_owned()))
            }
            Some(_) => Err(format!(
                "`{written}` is not a set of hosts: there are @models, @registries and @remotes"
            )),
        }
    }
}

impl HostEntry {
    /// The sets that the strict profile allows.
    pub(super) fn all_sets() -> impl Iterator<Item = Self> {
        DEFAULTS.sets.keys().cloned().chain([REMOTES.to_owned()]).map(Self::Set)
    }

    pub(super) fn patterns(&self, remotes: &[HostPattern]) -> Vec<HostPattern> {
        match self {
            Self::Pattern(pattern) => vec![pattern.clone()],
            Self::Set(set) if set == REMOTES => remotes.to_vec(),
            Self::Set(set) => {
                let on_web = |pattern: HostPattern| WEB_PORTS.map(|port| pattern.clone().on(port));
                HostPattern::built_in(&DEFAULTS.sets[set]).flat_map(on_web).collect()
            }
        }
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let parse = || {
            if written.contains("://") {
                return Err("write the host alone, without a scheme or a path");
            }
            let (hosts, ports) = split_ports(written.trim())?;
            Ok(Self {
                hosts: parse_hosts(hosts)?,
                ports: ports.map_or(Ok(ALL_PORTS), parse_ports)?,
            })
        };
        parse().map_err(|why| format!("`{written}` names no hosts: {why}"))
    }
}

fn split_ports(written: &str) -> Result<(&str, Option<&str>), &'static str> {
    if let Some(rest) = written.strip_prefix('[') {
        return match rest.split_once(']') {
            Some((hosts, "")) => Ok((hosts, None)),
            Some((hosts, after)) if after.starts_with(':') => Ok((hosts, Some(&after[1..]))),
            _ => Err("write an IPv6 address with a port as `[fd00::1]:443`"),
        };
    }
    Ok(match written.split_once(':') {
        Some(("", ports)) if !ports.contains(':') => ("*", Some(ports)),
        Some((hosts, ports)) if !ports.contains(':') => (hosts, Some(ports)),
        _ => (written, None),
    })
}

fn parse_ports(written: &str) -> Result<[u16; 2], &'static str> {
    let (first, last) = written.split_once('-').unwrap_or((written, written));
    match (first.parse(), last.parse()) {
        _ if written == "*" => Ok(ALL_PORTS),
        (Ok(first), Ok(last)) if first <= last => Ok([first, last]),
        _ => Err("a port is a number up to 65535, or a range such as 8000-8999"),
    }
}

fn parse_hosts(written: &str) -> Result<Hosts, &'static str> {
    let (address, bits) =
        written.split_once('/').map_or((written, None), |(address, bits)| (address, Some(bits)));
    if let Ok(address) = address.parse() {
        let bits = bits
            .map_or(Ok(bits_in(address)), str::parse)
            .ok()
            .filter(|bits| *bits <= bits_in(address));
        return bits
            .map(|bits| Hosts::Range(address, bits))
            .ok_or("write a range as 10.0.0.0/8 or fd00::/8");
    }
    let name = written.strip_suffix('.').unwrap_or(written).to_ascii_lowercase();
    let (head, tail) = name.split_once('*').unwrap_or(("", &name));
    match name.as_str() {
        "*" => Ok(Hosts::Any),
        _ if !name.is_ascii() => {
            Err("write an international name in its ASCII form, which begins with xn--")
        }
        _ if tail.contains('*') => Err("a name can have one `*` at most"),
        _ if name.starts_with('.') => Err("write `*.` before a domain to name the hosts in it"),
        _ if name.is_empty() || !head.bytes().chain(tail.bytes()).all(is_plain) => {
            Err("it is neither a host name, nor an address, nor a range")
        }
        _ if !name.contains(|letter: char| letter.is_ascii_alphabetic()) => {
            Err("write an address in full, or a range as 10.0.0.0/8")
        }
        _ if head.len() > HEAD_BYTES || tail.len() > TAIL_BYTES => {
            Err("a name can have 32 bytes before a `*`, and 128 after it or in all")
        }
        _ => Ok(Hosts::Name(name)),
    }
}

fn bits_in(address: IpAddr) -> u32 {
    if address.is_ipv4() { 32 } else { 128 }
}

impl HostPattern {
    pub(super) const ANY: Self = Self { hosts: Hosts::Any, ports: ALL_PORTS };

    pub(super) fn built_in(list: &str) -> impl Iterator<Item = Self> {
        list.split_whitespace().map(|written| written.parse().expect("a test reads each list"))
    }

    pub(super) fn range(address: IpAddr, bits: u32) -> Self {
        Self { hosts: Hosts::Range(address, bits), ports: ALL_PORTS }
    }

    pub(super) fn address(address: IpAddr) -> Self {
        Self::range(address, bits_in(address))
    }

    pub(super) fn on(self, port: u16) -> Self {
        Self { ports: [port; 2], ..self }
    }

    /// The same ports at this address.
    pub(super) fn at(&self, address: IpAddr) -> Self {
        Self { ports: self.ports, ..Self::address(address) }
    }

    /// Whether it singles hosts out, and does not speak of all.
    pub(super) fn is_specific(&self) -> bool {
        !matches!(self.hosts, Hosts::Any | Hosts::Range(_, 0))
    }

    pub(super) fn name(&self) -> Option<&str> {
        if let Hosts::Name(name) = &self.hosts { Some(name) } else { None }
    }

    pub(super) fn only_address(&self) -> Option<IpAddr> {
        let Hosts::Range(address, bits) = self.hosts else { return None };
        (bits == bits_in(address)).then_some(address)
    }

    pub(super) fn only_port(&self) -> Option<u16> {
        (self.ports[0] == self.ports[1]).then_some(self.ports[0])
    }

    pub(super) fn has_name(&self, host: &str) -> bool {
        self.name().is_some_and(|name| match name.split_once('*') {
            Some((head, tail)) => host.strip_prefix(head).is_some_and(|rest| rest.ends_with(tail)),
            None => name == host,
        })
    }

    /// The kernel's rule that matches the same.
    pub(super) fn rule(&self, action: u32) -> Rule {
        let name_mask = Name { length: u64::MAX, ..Name::default() };
        let mut rule = Rule { ports: self.ports, name_mask, action, ..Rule::default() };
        match &self.hosts {
            Hosts::Any => {}
            Hosts::Range(address, bits) => {
                rule.address = address_of(*address);
                rule.address_mask = split(u128::MAX.unbounded_shl(bits_in(*address) - bits));
            }
            Hosts::Name(name) => {
                let (head, tail) = name.split_once('*').unwrap_or(("", name));
                let mask = |text: &str| name_of(text.bytes().map(|_| u8::MAX));
                let length = (head.len() + tail.len()) as u64;
                let longest = if name.contains('*') { u64::MAX } else { length };
                rule.name = Name {
                    head: name_of(head.bytes()).head,
                    tail: name_of(tail.bytes()).tail,
                    length,
                };
                rule.name_mask =
                    Name { head: mask(head).head, tail: mask(tail).tail, length: longest };
            }
        }
        rule
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let hosts = match &self.hosts {
            Hosts::Any => "*".to_owned(),
            Hosts::Name(name) => name.clone(),
            Hosts::Range(address, bits) if *bits == bits_in(*address) => address.to_string(),
            Hosts::Range(address, bits) => format!("{address}/{bits}"),
        };
        let ports = match self.ports {
            ALL_PORTS => return out.write_str(&hosts),
            [first, last] if first == last => first.to_string(),
            [first, last] => format!("{first}-{last}"),
        };
        if hosts.contains(':') {
            write!(out, "[{hosts}]:{ports}")
        } else {
            write!(out, "{hosts}:{ports}")
        }
    }
}

impl fmt::Display for HostEntry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pattern(pattern) => pattern.fmt(out),
            Self::Set(set) => write!(out, "@{set}"),
        }
    }
}
