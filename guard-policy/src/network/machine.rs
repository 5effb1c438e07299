//! The facts about this machine and its projects that the rules of the network rest on.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::hosts::HostPattern;
use crate::repo::Repos;
use crate::{Stamp, wildcard};

const HOSTS_FILE: &str = "/etc/hosts";
/// The second names the servers behind systemd's resolver.
const RESOLVER_FILES: [&str; 2] = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];
const LOOPBACK: &str = "127.0.0.0/8 ::1 0.0.0.0 ::";
/// The hosts behind these bridges are containers on this machine.
const CONTAINER_BRIDGES: [&str; 4] =
    ["docker[0-9]", "br-????????????", "podman[0-9]*", "cni-podman*"];

/// This says how the machine names and reaches hosts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    /// The names in /etc/hosts. No lookup of those can be seen.
    pub(super) hosts: Vec<(String, IpAddr)>,
    pub(super) resolvers: Vec<IpAddr>,
    /// The addresses that do not lead to another machine.
    pub(super) own: Vec<HostPattern>,
    /// Those of them that are containers'.
    pub(super) containers: Vec<HostPattern>,
    hosts_stamp: Option<Stamp>,
}

impl Machine {
    /// Reads it all.
    pub fn read() -> Self {
        Self::default().read_again()
    }

    /// As `read`, but quick while /etc/hosts stays the same, which can list a million advertisers.
    pub fn read_again(&self) -> Self {
        let read = |path| std::fs::read(path).unwrap_or_default().to_str_lossy().into_owned();
        let hosts_stamp = std::fs::metadata(HOSTS_FILE).ok().as_ref().map(Stamp::of);
        let hosts = if hosts_stamp == self.hosts_stamp {
            self.hosts.clone()
        } else {
            hosts_in(&read(HOSTS_FILE))
        };
        let mut resolvers: Vec<IpAddr> =
            RESOLVER_FILES.iter().flat_map(|file| resolvers_in(&read(file))).collect();
        if resolvers.is_empty() {
            resolvers.push(Ipv4Addr::LOCALHOST.into());
        }
        Self {
            hosts,
            hosts_stamp,
            resolvers,
            ..Self::with_interfaces(guard_sys::interfaces::addresses())
        }
    }

    pub(super) fn with_interfaces(addresses: Vec<guard_sys::interfaces::InterfaceAddress>) -> Self {
        let mut own: Vec<HostPattern> = HostPattern::built_in(LOOPBACK).collect();
        let mut containers = Vec::new();
        for found in addresses.into_iter().filter(|found| !found.address.is_loopback()) {
            let is_bridge = |bridge: &&str| wildcard(bridge.as_bytes(), found.interface.as_bytes());
            if CONTAINER_BRIDGES.iter().any(is_bridge) {
                containers.push(HostPattern::range(found.address, found.prefix_bits));
            } else {
                own.push(HostPattern::address(found.address));
            }
        }
        own.extend(containers.iter().cloned());
        Self { own, containers, ..Self::default() }
    }

    /// Returns the first name that /etc/hosts has for an address.
    pub fn name_of(&self, address: IpAddr) -> Option<&str> {
        self.hosts.iter().find(|(_, known)| *known == address).map(|(name, _)| name.as_str())
    }

    /// Returns the first address that /etc/hosts has for a name.
    pub(super) fn address_of(&self, name: &str) -> Option<IpAddr> {
        self.hosts.iter().find(|(known, _)| known == name).map(|(_, address)| *address)
    }
}

fn lines_of_words(text: &str) -> impl Iterator<Item = std::str::SplitWhitespace<'_>> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    lines.map(|line| line.split(['#', ';']).next().unwrap_or_default().split_whitespace())
}

/// A link-local address can have its interface after a `%`.
fn parse_address(word: &str) -> Option<IpAddr> {
    Some(word.split('%').next()?.parse::<IpAddr>().ok()?.to_canonical())
}

/// Whether people point names at this address to block them. A rule about such a name must not reach localhost.
pub(super) fn is_sinkhole(address: IpAddr) -> bool {
    address.is_unspecified()
        || address == Ipv4Addr::LOCALHOST
        || address.is_ipv6() && address.is_loopback()
}

pub(super) fn hosts_in(text: &str) -> Vec<(String, IpAddr)> {
    let mut hosts = Vec::new();
    for mut words in lines_of_words(text) {
        let Some(address) = words.next().and_then(parse_address) else { continue };
        let names = words.filter(|name| *name == "localhost" || !is_sinkhole(address));
        hosts.extend(names.map(|name| (name.trim_end_matches('.').to_ascii_lowercase(), address)));
    }
    hosts
}

pub(super) fn resolvers_in(text: &str) -> Vec<IpAddr> {
    let resolver = |mut words: std::str::SplitWhitespace| {
        words.next().filter(|key| *key == "nameserver").and_then(|_| parse_address(words.next()?))
    };
    lines_of_words(text).filter_map(resolver).collect()
}

/// Returns the hosts and ports of the projects' git remotes, as patterns.
pub fn git_remotes(projects: &[PathBuf], home: &Path) -> Vec<String> {
    let (mut repos, mut remotes) = (Repos::new(home), Vec::new());
    for project in projects {
        let urls =
            repos.around(&project.join(".git")).map(|repo| repo.remote_urls()).unwrap_or_default();
        for url in urls.iter().filter_map(|url| gix::url::parse(url.as_bstr()).ok()) {
            // A wildcard in a URL must not open further hosts.
            let host = url.host().filter(|host| !host.contains(['*', '/']));
            let pattern = host.and_then(|host| host.parse::<HostPattern>().ok());
            remotes.extend(
                pattern.zip(url.port_or_default()).map(|(host, port)| host.on(port).to_string()),
            );
        }
    }
    remotes.sort();
    remotes.dedup();
    remotes
}
