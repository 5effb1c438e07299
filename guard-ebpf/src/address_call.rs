//! A typed view of a `connect` or a `getpeername`, as a cgroup's program sees and changes it.

use core::ffi::c_void;
use core::mem::transmute;

use aya_ebpf::bindings::BPF_F_CURRENT_NETNS;
use aya_ebpf::helpers::generated as raw;
use guard_common::layout::Field;
use guard_common::network::{Address, mapped};
use guard_common::relay::{FIRST_KFUNC, NAME_BYTES};

use crate::helpers::untyped;
use crate::kernel::fetch;
use crate::socket_views::Sock;

/// A `struct bpf_sock_addr`, whose fields are words.
#[derive(Clone, Copy)]
pub struct AddressCall(*mut u32);

const IPV4: usize = 1;
const IPV6: usize = 2;
const PORT: usize = 6;
const SOCKET_TYPE: usize = 8;

impl AddressCall {
    #[inline(always)]
    pub fn new(context: *mut u32) -> Self {
        Self(context)
    }

    #[inline(always)]
    fn get(self, word: usize) -> u32 {
        // SAFETY: the verifier checks the field against the kind of program.
        unsafe { self.0.add(word).read_volatile() }
    }

    #[inline(always)]
    fn set(self, word: usize, value: u32) {
        // SAFETY: as in `get`.
        unsafe { self.0.add(word).write_volatile(value) }
    }

    #[inline(always)]
    pub fn is_stream(self) -> bool {
        const SOCK_STREAM: u32 = 1;
        self.get(SOCKET_TYPE) == SOCK_STREAM
    }

    #[inline(always)]
    pub fn port(self) -> u32 {
        u16::from_be(self.get(PORT) as u16).into()
    }

    #[inline(always)]
    pub fn address<const IS_IPV6: bool>(self) -> Address {
        if !IS_IPV6 {
            return mapped(u32::from_be(self.get(IPV4)));
        }
        let word = |index| u64::from(u32::from_be(self.get(IPV6 + index)));
        [word(0) << 32 | word(1), word(2) << 32 | word(3)]
    }

    #[inline(always)]
    pub fn set_endpoint<const IS_IPV6: bool>(self, address: Address, port: u32) {
        let [first, second, third, fourth] = words_of(address);
        if IS_IPV6 {
            self.set(IPV6, first);
            self.set(IPV6 + 1, second);
            self.set(IPV6 + 2, third);
            self.set(IPV6 + 3, fourth);
        } else {
            self.set(IPV4, fourth);
        }
        self.set(PORT, (port as u16).to_be().into());
    }

    /// Returns the inode number of the socket that would take a TCP connection in the caller's network, or zero.
    #[inline(always)]
    pub fn listener_at(self, address: Address, port: u32) -> u64 {
        let ([first, second, third, fourth], ports) = (words_of(address), port.to_be());
        let (tuple, network) = (|words: *mut u32| words.cast(), BPF_F_CURRENT_NETNS as u64);
        // A `struct bpf_sock_tuple` has the source, the destination, and then both ports.
        // SAFETY: each length is that of its tuple, and the socket is released.
        unsafe {
            let found = if address == mapped(address[1] as u32) {
                let mut words = [0, fourth, ports];
                raw::bpf_sk_lookup_tcp(self.0.cast(), tuple(words.as_mut_ptr()), 12, network, 0)
            } else {
                let mut words = [0, 0, 0, 0, first, second, third, fourth, ports];
                raw::bpf_sk_lookup_tcp(self.0.cast(), tuple(words.as_mut_ptr()), 36, network, 0)
            };
            if found.is_null() {
                return 0;
            }
            let inode = Sock::at(untyped(found.cast())).inode();
            raw::bpf_sk_release(found.cast());
            inode
        }
    }

    /// Where the path of a Unix socket's address lies, and its length.
    #[inline(always)]
    pub fn unix_path(self) -> (*const u8, u64) {
        const FAMILY_BYTES: u32 = 2;
        let call = untyped(self.0.cast());
        let length = fetch::<u32>(call, Field::CallAddressLength).saturating_sub(FAMILY_BYTES);
        (
            fetch::<*const u8>(call, Field::CallAddress).wrapping_add(FAMILY_BYTES as usize),
            length.into(),
        )
    }

    #[inline(always)]
    pub fn set_unix_name(self, name: &[u8; NAME_BYTES]) {
        type Cast = extern "C" fn(*mut u32) -> *mut c_void;
        type SetPath = extern "C" fn(*mut c_void, *const u8, u32) -> i32;
        // SAFETY: these are the signatures of `KFUNCS`, which the verifier checks.
        let (cast, set_path) = unsafe {
            (transmute::<usize, Cast>(FIRST_KFUNC), transmute::<usize, SetPath>(FIRST_KFUNC + 1))
        };
        set_path(cast(self.0), name.as_ptr(), NAME_BYTES as u32);
    }
}

/// In the network's byte order.
#[inline(always)]
fn words_of([high, low]: Address) -> [u32; 4] {
    let word = |half: u64| (half as u32).to_be();
    [word(high >> 32), word(high), word(low >> 32), word(low)]
}
