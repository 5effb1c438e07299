//! Reads the arguments of an `execve` from the memory of the thread that waits in it.

use std::io::IoSliceMut;

use bstr::{BString, ByteSlice};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

const PAGE: u64 = 4096;
/// The kernel refuses an exec with more than 6 MB of arguments and pointers.
const MOST_BYTES: usize = 8 << 20;
const CACHED_PAGES: usize = 4;

/// The memory of one thread, with the pages that were read last.
pub struct Memory {
    thread: Pid,
    pointer_bytes: usize,
    /// The page that was used latest is last.
    pages: Vec<(u64, Vec<u8>)>,
}

impl Memory {
    /// `pointer_bytes` is 4 for a 32-bit program, and 8 otherwise.
    pub fn of(thread: u32, pointer_bytes: u32) -> Self {
        Self {
            thread: Pid::from_raw(thread as i32),
            pointer_bytes: pointer_bytes as usize,
            pages: Vec::new(),
        }
    }

    /// From `address` to the end of its page.
    fn rest_of_page(&mut self, address: u64) -> Option<&[u8]> {
        let start = address - address % PAGE;
        let page = match self.pages.iter().position(|page| page.0 == start) {
            Some(index) => self.pages.remove(index),
            None => {
                let mut bytes = vec![0; PAGE as usize];
                let remote = RemoteIoVec { base: start as usize, len: bytes.len() };
                process_vm_readv(self.thread, &mut [IoSliceMut::new(&mut bytes)], &[remote])
                    .ok()?;
                (start, bytes)
            }
        };
        if self.pages.len() == CACHED_PAGES {
            self.pages.remove(0);
        }
        self.pages.push(page);
        self.pages.last().map(|page| &page.1[(address - start) as usize..])
    }

    /// Reads on until `end` finds where the value ends.
    fn read(
        &mut self,
        address: u64,
        end: impl Fn(&[u8], usize) -> Option<usize>,
    ) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < MOST_BYTES {
            let rest = self.rest_of_page(address.checked_add(bytes.len() as u64)?)?;
            let length = end(rest, bytes.len());
            bytes.extend(&rest[..length.unwrap_or(rest.len())]);
            if length.is_some() {
                return Some(bytes);
            }
        }
        None
    }

    /// The bytes from `address` up to the first zero.
    pub fn text(&mut self, address: u64) -> Option<BString> {
        self.read(address, |rest, _| rest.find_byte(0)).map(BString::from)
    }

    fn pointer(&mut self, address: u64) -> Option<u64> {
        let size = self.pointer_bytes;
        let bytes =
            self.read(address, |rest, have| Some(size - have).filter(|need| *need <= rest.len()))?;
        Some(bytes.iter().rev().fold(0, |pointer, byte| pointer << 8 | u64::from(*byte)))
    }

    /// An array such as argv. `None` if the kernel will refuse it too.
    pub fn texts(&mut self, address: u64) -> Option<Vec<BString>> {
        let (mut texts, mut total) = (Vec::new(), 0);
        while total < MOST_BYTES {
            let slot = address.checked_add((texts.len() * self.pointer_bytes) as u64)?;
            let pointer = if address == 0 { 0 } else { self.pointer(slot)? };
            if pointer == 0 {
                return Some(texts);
            }
            let text = self.text(pointer)?;
            total += text.len() + 1 + size_of::<u64>();
            texts.push(text);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..Default::default() })]
        #[test]
        fn arguments_are_read_across_pages(argv in prop::collection::vec(prop::collection::vec(1..=255u8, 0..9000), 0..9), skew in 0..8usize) {
            let texts: Vec<CString> = argv.iter().map(|word| CString::new(word.clone()).unwrap()).collect();
            let pointers = texts.iter().map(|text| text.as_ptr() as u64).chain([0]);
            let array: Vec<u8> = vec![0; skew].into_iter().chain(pointers.flat_map(u64::to_le_bytes)).collect();
            let read = Memory::of(std::process::id(), 8).texts(array[skew..].as_ptr() as u64);
            prop_assert_eq!(read.unwrap(), argv);
        }
    }

    #[test]
    fn a_wild_pointer_gives_nothing() {
        let mut memory = Memory::of(std::process::id(), 8);
        assert_eq!([memory.texts(8), memory.texts(u64::MAX)], [None, None]);
    }
}
