//! Reads the answers of name lookups, one byte at a time, since a kernel program has no room for more.

use bytemuck::{Pod, Zeroable};

use crate::network::{Address, Name, mapped};

const TYPE_A: u32 = 1;
const TYPE_AAAA: u32 = 28;

/// What the next bytes are.
mod stage {
    pub const LENGTH: u32 = 0;
    pub const HEADER: u32 = 1;
    pub const QUESTION_LABEL: u32 = 2;
    pub const QUESTION_TEXT: u32 = 3;
    pub const QUESTION_END: u32 = 4;
    pub const OWNER_LABEL: u32 = 5;
    pub const OWNER_TEXT: u32 = 6;
    pub const RECORD_TYPE: u32 = 7;
    pub const RECORD_HEAD: u32 = 8;
    pub const RECORD_ADDRESS: u32 = 9;
    pub const RECORD_DATA: u32 = 10;
    pub const BEFORE_NAME: u32 = 11;
    pub const NAME: u32 = 12;
    pub const AFTER_DOT: u32 = 13;
    pub const AFTER_NAME: u32 = 14;
    pub const REPLY: u32 = 15;
    pub const REPLY_ADDRESS: u32 = 16;
    pub const IGNORED: u32 = 17;
}

/// The lookups on one socket. Keyed by the socket's inode number. All zeros begin DNS over TCP.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Lookup {
    /// This is its own key.
    pub socket: u64,
    /// The session that asks guards the cgroup with this id.
    pub cgroup: u64,
    /// This command asks.
    pub command: u64,
    /// It has asked for this name. The addresses of an alias count as the name's own.
    pub name: Name,
    /// This is the address that the last byte has completed, if it has.
    pub address: Address,
    /// The last eight bytes.
    window: u64,
    stage: u32,
    /// How many bytes of the present field have been read.
    done: u32,
    /// How many it has, where that varies.
    wanted: u32,
    /// The type of the present record, or the decimal number that is being read.
    number: u32,
    answers_left: u32,
    message_left: u32,
}

impl Lookup {
    /// Makes it read one DNS message that has no length in front.
    #[inline(always)]
    pub fn begin_datagram(&mut self) {
        self.begin_message(u32::MAX);
    }

    /// Makes it read a conversation with systemd's resolver.
    #[inline(always)]
    pub fn begin_varlink(&mut self) {
        self.stage = stage::BEFORE_NAME;
    }

    #[inline(always)]
    fn begin_message(&mut self, length: u32) {
        (self.name, self.message_left) = (Name::default(), length);
        self.enter(stage::HEADER, 12);
    }

    #[inline(always)]
    fn enter(&mut self, stage: u32, wanted: u32) {
        (self.stage, self.done, self.wanted) = (stage, 0, wanted);
    }

    #[inline(always)]
    fn add_to_address(&mut self, byte: u8) {
        let [high, low] = self.address;
        self.address = [high << 8 | low >> 56, low << 8 | u64::from(byte)];
    }

    /// Returns whether the bytes of the present field are a whole address.
    #[inline(always)]
    fn end_address(&mut self) -> bool {
        if self.done == 4 {
            self.address = mapped(self.address[1] as u32);
        }
        matches!(self.done, 4 | 16)
    }

    /// Takes a byte of a DNS answer. Returns whether it completes an address.
    #[inline(always)]
    pub fn read_dns(&mut self, byte: u8) -> bool {
        self.window = self.window << 8 | u64::from(byte);
        self.done += 1;
        if self.stage == stage::LENGTH {
            if self.done == 2 {
                self.begin_message(u32::from(self.window as u16));
            }
            return false;
        }
        match self.stage {
            stage::QUESTION_TEXT => self.name.push(byte),
            stage::RECORD_ADDRESS => self.add_to_address(byte),
            _ => {}
        }
        let is_complete = self.done >= self.wanted && self.end_dns_field(byte.into());
        self.message_left = self.message_left.saturating_sub(1);
        if self.message_left == 0 {
            self.enter(stage::LENGTH, 2);
        }
        is_complete
    }

    #[inline(always)]
    fn end_dns_field(&mut self, byte: u32) -> bool {
        const LONGEST_LABEL: u32 = 63;
        let last_two = u32::from(self.window as u16);
        let is_complete = self.stage == stage::RECORD_ADDRESS && self.end_address();
        let (next, wanted) = match self.stage {
            stage::HEADER if self.window >> 48 == 1 => {
                self.answers_left = u32::from((self.window >> 32) as u16);
                (stage::QUESTION_LABEL, 1)
            }
            stage::QUESTION_LABEL if byte == 0 => (stage::QUESTION_END, 4),
            stage::QUESTION_LABEL if byte <= LONGEST_LABEL => {
                if self.name.length != 0 {
                    self.name.push(b'.');
                }
                (stage::QUESTION_TEXT, byte)
            }
            stage::QUESTION_TEXT => (stage::QUESTION_LABEL, 1),
            stage::OWNER_LABEL if byte == 0 => (stage::RECORD_TYPE, 2),
            stage::OWNER_LABEL if byte <= LONGEST_LABEL => (stage::OWNER_TEXT, byte),
            // The second byte of a pointer comes before the type.
            stage::OWNER_LABEL => (stage::RECORD_TYPE, 3),
            stage::OWNER_TEXT => (stage::OWNER_LABEL, 1),
            stage::RECORD_TYPE => {
                self.number = last_two;
                (stage::RECORD_HEAD, 8)
            }
            stage::RECORD_HEAD if last_two != 0 => match (self.number, last_two) {
                (TYPE_A, 4) | (TYPE_AAAA, 16) => (stage::RECORD_ADDRESS, last_two),
                _ => (stage::RECORD_DATA, last_two),
            },
            stage::QUESTION_END
            | stage::RECORD_HEAD
            | stage::RECORD_ADDRESS
            | stage::RECORD_DATA
                if self.answers_left > 0 =>
            {
                self.answers_left -= 1;
                (stage::OWNER_LABEL, 1)
            }
            _ => (stage::IGNORED, u32::MAX),
        };
        self.enter(next, wanted);
        is_complete
    }

    /// Takes a byte of a request to systemd's resolver. After a second name or a second request, no
    /// reply is believed, because it could answer either.
    #[inline(always)]
    pub fn read_request(&mut self, byte: u8) {
        self.window = self.window << 8 | u64::from(byte);
        self.stage = match (self.stage, byte) {
            (stage::BEFORE_NAME, _) if self.window == u64::from_be_bytes(*br#""name":""#) => {
                stage::NAME
            }
            (stage::BEFORE_NAME, 1..) => stage::BEFORE_NAME,
            (stage::NAME | stage::AFTER_DOT, b'"') => stage::AFTER_NAME,
            (stage::NAME, b'.') => stage::AFTER_DOT,
            (stage::NAME | stage::AFTER_DOT, b'-' | b'0'..=b'Z' | b'_'..=b'z') => {
                if self.stage == stage::AFTER_DOT {
                    self.name.push(b'.');
                }
                self.name.push(byte);
                stage::NAME
            }
            (stage::AFTER_NAME, 0) => stage::REPLY,
            (stage::AFTER_NAME, _) if self.window as u32 != u32::from_be_bytes(*b"name") => {
                stage::AFTER_NAME
            }
            _ => stage::IGNORED,
        };
    }

    /// Takes a byte of that resolver's reply. Returns whether it completes an address.
    #[inline(always)]
    pub fn read_reply(&mut self, byte: u8) -> bool {
        self.window = self.window << 8 | u64::from(byte);
        match (self.stage, byte) {
            (stage::REPLY, _) if self.window == u64::from_be_bytes(*br#"dress":["#) => {
                self.enter(stage::REPLY_ADDRESS, 0);
                self.number = 0;
            }
            (stage::REPLY_ADDRESS, b'0'..=b'9') => {
                self.number = self.number.wrapping_mul(10).wrapping_add((byte - b'0').into());
            }
            (stage::REPLY_ADDRESS, _) => {
                self.add_to_address(self.number as u8);
                (self.number, self.done) = (0, self.done + 1);
                if byte != b',' {
                    self.stage = stage::REPLY;
                    return self.end_address();
                }
            }
            _ => {}
        }
        false
    }
}
