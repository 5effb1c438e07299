//! The parts of the protocol's messages that a server reads and writes. `postgres-protocol` has a client's.

use std::io::{self, Read, Write};

use bstr::ByteSlice;

use crate::pipe::{Pipe, malformed};

pub const CANCEL_REQUEST: u32 = 80_877_102;
pub const TLS_REQUEST: u32 = 80_877_103;
pub const GSS_REQUEST: u32 = 80_877_104;
/// The server takes no longer first message.
const LONGEST_OPENING: usize = 10_000;
/// The server looks at no more of a name.
const LONGEST_NAME: usize = 63;

/// Begins each message but a connection's first.
#[derive(Clone, Copy)]
pub struct Header {
    pub kind: u8,
    /// This many bytes follow.
    pub length: usize,
}

impl Header {
    pub fn read(pipe: &mut Pipe<impl Read, impl Write>) -> io::Result<Self> {
        let [kind, length @ ..] = pipe.array::<5>()?;
        let length = (u32::from_be_bytes(length) as usize)
            .checked_sub(4)
            .ok_or_else(|| malformed("a message is too short"))?;
        Ok(Self { kind, length })
    }

    pub fn bytes(self) -> [u8; 5] {
        let [first, second, third, fourth] = (self.length as u32 + 4).to_be_bytes();
        [self.kind, first, second, third, fourth]
    }
}

/// Reads a first message, which has a length and a code.
pub fn read_opening(client: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    client.read_exact(&mut length)?;
    let whole = u32::from_be_bytes(length) as usize;
    if !(8..=LONGEST_OPENING).contains(&whole) {
        return Err(malformed("this is no first message"));
    }
    let mut opening = length.to_vec();
    opening.resize(whole, 0);
    client.read_exact(&mut opening[4..]).map(|()| opening)
}

pub fn code_of(opening: &[u8]) -> u32 {
    u32::from_be_bytes([opening[4], opening[5], opening[6], opening[7]])
}

/// Splits a name off the start of a message.
pub fn split_name(body: &[u8]) -> io::Result<(&[u8], &[u8])> {
    let (name, rest) = body.split_once_str(b"\0").ok_or_else(|| malformed("a name has no end"))?;
    Ok((&name[..name.len().min(LONGEST_NAME)], rest))
}

/// Who logs in where.
#[derive(Default)]
pub struct Login {
    pub user: String,
    pub database: String,
}

impl Login {
    pub fn read(opening: &[u8]) -> Self {
        let (mut login, mut words) = (Self::default(), opening[8..].split_str(b"\0"));
        while let Some((name, value)) = words.next().zip(words.next()) {
            let value = value[..value.len().min(LONGEST_NAME)].to_str_lossy().into_owned();
            match name {
                b"user" => login.user = value,
                b"database" => login.database = value,
                _ => {}
            }
        }
        if login.database.is_empty() {
            login.database.clone_from(&login.user);
        }
        login
    }
}

/// Returns an ErrorResponse with this SQLSTATE.
pub fn error(code: &str, message: &str) -> Vec<u8> {
    let body = format!("SERROR\0VERROR\0C{code}\0M{}\0\0", message.replace('\0', ""));
    [&Header { kind: b'E', length: body.len() }.bytes(), body.as_bytes()].concat()
}
