//! Finds the calls in what a client sends to a D-Bus. It keeps no count of bytes, so a write that is
//! split, or repeated after a short write, changes nothing.

use bytemuck::{Pod, Zeroable};

use crate::digest::mix;

/// The header's field for the method's name begins with these bytes. Four bytes of length follow.
const MEMBER_FIELD: u64 = 0x0301_7300;
const START: u64 = 1;

/// Returns the key of a method, such as `StartUnit`, or of a method with an argument's extension,
/// such as `StartUnit.service`.
pub fn key_of(call: &[u8]) -> u64 {
    call.iter().fold(START, |key, byte| mix(key, (*byte).into()))
}

/// The state of one connection.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct BusScan {
    /// The last eight bytes.
    window: u64,
    /// The key of the latest method, or zero while its name is being read.
    method: u64,
    /// The key that the present string would have if it ended here, or zero.
    key: u64,
}

impl BusScan {
    /// Returns the key that this byte completes, or zero.
    #[inline(always)]
    pub fn read(&mut self, byte: u8) -> u64 {
        let mut found = 0;
        if byte == 0 {
            found = core::mem::take(&mut self.key);
            if self.method == 0 {
                self.method = found;
            }
        } else if byte == b'.' && self.method != 0 {
            self.key = mix(self.method, byte.into());
        } else if self.key != 0 {
            self.key = mix(self.key, byte.into());
        }
        self.window = self.window << 8 | u64::from(byte);
        if self.window >> 32 == MEMBER_FIELD {
            (self.method, self.key) = (0, START);
        }
        found
    }
}
