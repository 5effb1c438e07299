//! Reads, writes and passes on packets. One of the greatest length is continued by the next.

use std::io::{self, Read, Write};

use mysql_common::constants::MAX_PAYLOAD_LEN;

use super::responses::Source;
use crate::pipe::Pipe;
use crate::tls::Stream;

/// The status in an OK lies within this many bytes.
const HEAD_BYTES: usize = 32;

/// Returns a packet's length and its number in the sequence.
fn read_header(from: &mut impl Read) -> io::Result<(usize, u8)> {
    let mut header = [0; 4];
    from.read_exact(&mut header)?;
    Ok((u32::from_le_bytes(header) as usize & MAX_PAYLOAD_LEN, header[3]))
}

fn write_header(to: &mut impl Write, length: usize, number: u8) -> io::Result<()> {
    to.write_all(&(length as u32 | u32::from(number) << 24).to_le_bytes())
}

/// Reads one packet of the login, and no byte more, since TLS may follow.
pub fn read_one(from: &mut impl Read) -> io::Result<(Vec<u8>, u8)> {
    let (length, number) = read_header(from)?;
    let mut payload = vec![0; length];
    from.read_exact(&mut payload).map(|()| (payload, number))
}

/// Returns a payload, and the number of the packet that would come next.
pub fn read_whole(pipe: &mut Pipe<impl Read, impl Write>) -> io::Result<(Vec<u8>, u8)> {
    let mut payload = Vec::new();
    loop {
        let (length, number) = read_header(pipe)?;
        pipe.read_onto(&mut payload, length)?;
        if length < MAX_PAYLOAD_LEN {
            return Ok((payload, number.wrapping_add(1)));
        }
    }
}

pub fn write_whole(to: &mut impl Write, mut payload: &[u8], mut number: u8) -> io::Result<()> {
    loop {
        let (piece, rest) = payload.split_at(payload.len().min(MAX_PAYLOAD_LEN));
        write_header(to, piece.len(), number)?;
        to.write_all(piece)?;
        if piece.len() < MAX_PAYLOAD_LEN {
            return Ok(());
        }
        (payload, number) = (rest, number.wrapping_add(1));
    }
}

/// The start of a payload.
pub struct Head {
    pub bytes: Vec<u8>,
    /// Further packets have continued it.
    pub is_long: bool,
}

/// Passes a payload on without holding it.
pub fn pass(pipe: &mut Pipe<impl Read, impl Write>) -> io::Result<Head> {
    let (mut length, mut number) = read_header(pipe)?;
    let head =
        Head { bytes: pipe.bytes(length.min(HEAD_BYTES))?, is_long: length == MAX_PAYLOAD_LEN };
    write_header(&mut pipe.to, length, number)?;
    pipe.to.write_all(&head.bytes)?;
    pipe.pass(length - head.bytes.len())?;
    while length == MAX_PAYLOAD_LEN {
        (length, number) = read_header(pipe)?;
        write_header(&mut pipe.to, length, number)?;
        pipe.pass(length)?;
    }
    Ok(head)
}

/// Both ends of a connection.
pub struct Ends {
    client: Stream,
    server: Stream,
    pub requests: Pipe<Stream, Stream>,
    pub replies: Pipe<Stream, Stream>,
}

impl Ends {
    pub fn new(client: Stream, server: Stream) -> Self {
        let (requests, replies) =
            (Pipe::new(client.clone(), server.clone()), Pipe::new(server.clone(), client.clone()));
        Self { client, server, requests, replies }
    }

    /// Waits until one of the two speaks.
    pub fn is_client_next(&mut self) -> io::Result<bool> {
        self.requests.to.flush()?;
        self.replies.to.flush()?;
        if self.replies.has_unread() || self.server.has_unread() {
            return Ok(false);
        }
        Ok(self.requests.has_unread()
            || self.client.has_unread()
            || self.client.socket.speaks_before(&self.server.socket)?)
    }

    pub fn pass_reply(&mut self) -> io::Result<Head> {
        pass(&mut self.replies)
    }
}

impl Source for Ends {
    fn next(&mut self, _is_row: bool) -> io::Result<Head> {
        self.pass_reply()
    }

    fn upload(&mut self) -> io::Result<()> {
        self.replies.to.flush()?;
        while !pass(&mut self.requests)?.bytes.is_empty() {}
        self.requests.to.flush()
    }
}
