//! Where a connection leads, and the rules that it is compared with. The kernel and the judge use the same comparison.

use bytemuck::{Pod, Zeroable};

/// The high and the low half of an IPv6 address. An IPv4 address is mapped into one.
pub type Address = [u64; 2];

/// The rules of all sessions together can have this many entries.
pub const MAX_RULES: u32 = 262_144;
/// Of a host name, this many of the first bytes are kept.
pub const HEAD_BYTES: usize = 32;
/// Of a host name, this many of the last bytes are kept.
pub const TAIL_BYTES: usize = 128;

/// Returns the mapped form of an IPv4 address.
#[inline(always)]
pub const fn mapped(ipv4: u32) -> Address {
    [0, 0xffff << 32 | ipv4 as u64]
}

/// A host name, laid out so that a pattern with one `*` is a comparison under a mask.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Name {
    /// The first bytes, in their order.
    pub head: [u64; HEAD_BYTES / 8],
    /// The last bytes, from the very last backwards.
    pub tail: [u64; TAIL_BYTES / 8],
    /// It is zero where no name is known.
    pub length: u64,
}

impl Name {
    /// Adds a byte at the end, in lower case.
    #[inline(always)]
    pub fn push(&mut self, byte: u8) {
        let (mut carry, at) = (u64::from(byte.to_ascii_lowercase()), self.length as usize);
        if at < HEAD_BYTES {
            self.head[at / 8] |= carry << (at % 8 * 8);
        }
        for word in &mut self.tail {
            (*word, carry) = (*word << 8 | carry, *word >> 56);
        }
        self.length += 1;
    }
}

/// Keys the name under which an address was last looked up.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct NameKey {
    /// The session guards the cgroup with this id.
    pub cgroup: u64,
    /// This command looked it up. Zero stands for any command of the session.
    pub command: u64,
    /// The lookup gave this address.
    pub address: Address,
}

/// Where a connection leads, and how.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Endpoint {
    /// It leads to this address.
    pub address: Address,
    /// It leads to this port.
    pub port: u32,
    /// These are bits such as [`Endpoint::DATAGRAM`], with the process's bits as a client of local servers.
    pub traits: u32,
}

/// All that is known of a connection when it is judged.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Destination {
    /// It leads there.
    pub endpoint: Endpoint,
    /// The session has looked the address up under this name.
    pub name: Name,
}

impl Endpoint {
    /// It is UDP, or another protocol without a stream.
    pub const DATAGRAM: u32 = 1;
    /// The connecting command has looked the name up itself.
    pub const LOOKED_UP: u32 = 2;
    /// The question is not whether it is allowed, but whether it could lead to a database on this machine.
    pub const SEEKS_DATABASE: u32 = 4;
}

/// Holds the values of [`Rule::action`].
pub mod action {
    /// The connection is refused and reported.
    pub const REFUSE: u32 = 0;
    /// It is allowed and reported.
    pub const ALLOW: u32 = 1;
    /// It stays on this machine, and is allowed without a report.
    pub const LOCAL: u32 = 2;
    /// As `LOCAL`, and DNS answers from there are believed.
    pub const RESOLVER: u32 = 3;
    /// The search goes on at the rule's target, which comes later.
    pub const JUMP: u32 = 4;
    /// As `LOCAL`, on a port that databases use.
    pub const DATABASE_PORT: u32 = 5;
    /// As `DATABASE_PORT`, at a container's own address.
    pub const CONTAINER_PORT: u32 = 6;
}

/// One of a session's rules, of which the first that matches decides. Keyed by the session's seed plus its index.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Rule {
    /// The destination has this address, in the bits of `address_mask`.
    pub address: Address,
    /// These bits of the address matter.
    pub address_mask: Address,
    /// The destination has this name, in the bits of `name_mask`. Its length is the least that matches.
    pub name: Name,
    /// These bits of the name matter. Its length is the greatest that matches.
    pub name_mask: Name,
    /// The lowest and the highest port.
    pub ports: [u16; 2],
    /// The destination has all of these traits.
    pub with: u32,
    /// The destination has none of these traits.
    pub without: u32,
    /// This is one of [`action`].
    pub action: u32,
    /// A jump leads to the rule with this index.
    pub target: u32,
    /// This fills the struct up to its alignment.
    pub padding: u32,
}

impl Rule {
    /// Returns whether the rule speaks of this destination.
    #[inline(always)]
    pub fn matches(&self, Endpoint { address, port, traits }: &Endpoint, name: &Name) -> bool {
        (u32::from(self.ports[0])..=u32::from(self.ports[1])).contains(port)
            && traits & (self.with | self.without) == self.with
            && (self.name.length..=self.name_mask.length).contains(&name.length)
            && difference(address, &self.address, &self.address_mask)
                | difference(&name.head, &self.name.head, &self.name_mask.head)
                | difference(&name.tail, &self.name.tail, &self.name_mask.tail)
                == 0
    }
}

#[inline(always)]
fn difference<const N: usize>(one: &[u64; N], other: &[u64; N], mask: &[u64; N]) -> u64 {
    (0..N).fold(0, |bits, index| bits | (one[index] ^ other[index]) & mask[index])
}

/// A session's settings for sockets. Keyed by the id of the guarded cgroup.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Network {
    /// Starts the keys of its rules. A new seed swaps all of them at once.
    pub seed: u64,
    /// It has this many rules.
    pub count: u32,
    /// Any of its processes may use the local servers with these bits.
    pub open_servers: u32,
}

/// A connection that has been reported, so that its repeats are only counted.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Repeats {
    /// The rules with this seed have let it through.
    pub seed: u64,
    /// It has been made again this often.
    pub count: u64,
}

/// A listening socket of a known server. Keyed by the socket's inode number.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Listener {
    /// A session of this group began to listen. It is zero for an outsider.
    pub signal_group: u64,
    /// This is [`Listener::BUS`], [`Listener::RESOLVER`], [`Listener::FORWARDER`], or the server's bit in
    /// a process's flags, to which [`Listener::READABLE`] may be added.
    pub server: u32,
    /// This fills the struct up to its alignment.
    pub padding: u32,
}

impl Listener {
    /// It is a D-Bus, on which some calls are refused.
    pub const BUS: u32 = 1;
    /// It is systemd's resolver, whose answers give addresses their names.
    pub const RESOLVER: u32 = 2;
    /// It is a database whose protocol the relay reads.
    pub const READABLE: u32 = 4;
    /// It passes TCP connections on, as to a container, so a database may be behind it.
    pub const FORWARDER: u32 = 8;
}

/// The kernel refuses a session's `connect` to this address family, which does not exist. That is how a
/// process can tell that it is guarded, whatever its cgroup.
pub const PROBE_FAMILY: u16 = 0x6775;
