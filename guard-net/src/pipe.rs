//! One direction of a connection.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};

use bstr::ByteSlice;

use crate::Socket;

const BUFFER_BYTES: usize = 64 << 10;
/// None of the servers takes a longer statement.
pub const LONGEST_MESSAGE: usize = 1 << 30;

pub fn malformed(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what)
}

/// What is written goes out before it waits for more to read, and no sooner. So one read costs one write.
pub struct Pipe<R: Read = Socket, W: Write = Socket> {
    from: BufReader<ReadAhead<R>>,
    pub to: BufWriter<W>,
}

/// Gives what was read early, and then the rest.
struct ReadAhead<R> {
    early: VecDeque<u8>,
    source: R,
}

impl<R: Read> Read for ReadAhead<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.early.is_empty() { self.source.read(buffer) } else { self.early.read(buffer) }
    }
}

impl Pipe {
    /// Keeps what has come so far, for a client that reads no reply before it has written all its requests.
    pub fn read_ahead(&mut self) -> io::Result<()> {
        let (ReadAhead { early, source }, mut piece) = (self.from.get_mut(), vec![0; BUFFER_BYTES]);
        while early.len() < LONGEST_MESSAGE
            && source.has_news()
            && let length @ 1.. = source.read(&mut piece)?
        {
            early.extend(&piece[..length]);
        }
        Ok(())
    }
}

impl<R: Read, W: Write> Pipe<R, W> {
    pub fn new(from: R, to: W) -> Self {
        Self {
            from: BufReader::with_capacity(
                BUFFER_BYTES,
                ReadAhead { early: VecDeque::new(), source: from },
            ),
            to: BufWriter::with_capacity(BUFFER_BYTES, to),
        }
    }

    pub fn has_unread(&self) -> bool {
        !self.from.buffer().is_empty()
    }

    /// Waits for at least one byte, and returns it without taking it.
    pub fn peek(&mut self) -> io::Result<u8> {
        if !self.has_unread() {
            self.to.flush()?;
        }
        self.from.fill_buf()?.first().copied().ok_or(ErrorKind::UnexpectedEof.into())
    }

    /// Returns the bytes that have come, without taking them. There is at least one.
    pub fn look_ahead(&mut self) -> io::Result<&[u8]> {
        self.peek()?;
        Ok(self.from.buffer())
    }

    pub fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads this many bytes onto the end of `bytes`, which grows only as they come.
    pub fn read_onto(&mut self, bytes: &mut Vec<u8>, length: usize) -> io::Result<()> {
        if length > LONGEST_MESSAGE - bytes.len() {
            return Err(malformed("a message is too long"));
        }
        bytes.reserve(length.min(BUFFER_BYTES));
        self.in_pieces(length, |piece, _| bytes.write_all(piece))
    }

    pub fn bytes(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_onto(&mut bytes, length).map(|()| bytes)
    }

    /// Reads a line with its end, or as much of one as fits into a buffer.
    pub fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        while !line.ends_with(b"\n") && line.len() < BUFFER_BYTES {
            self.peek()?;
            let unread = self.from.buffer();
            let length = unread.find_byte(b'\n').map_or(unread.len(), |end| end + 1);
            self.read_onto(&mut line, length)?;
        }
        Ok(line)
    }

    pub fn pass(&mut self, length: usize) -> io::Result<()> {
        self.in_pieces(length, |piece, to| to.write_all(piece))
    }

    pub fn discard(&mut self, length: usize) -> io::Result<()> {
        self.in_pieces(length, |_, _| Ok(()))
    }

    pub fn pass_all(&mut self) -> io::Result<()> {
        self.pass(usize::MAX)
    }

    fn in_pieces(
        &mut self,
        mut length: usize,
        mut take: impl FnMut(&[u8], &mut BufWriter<W>) -> io::Result<()>,
    ) -> io::Result<()> {
        while length > 0 {
            self.peek()?;
            let taken = self.from.buffer().len().min(length);
            take(&self.from.buffer()[..taken], &mut self.to)?;
            self.from.consume(taken);
            length -= taken;
        }
        Ok(())
    }
}

impl<R: Read, W: Write> Read for Pipe<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.peek()?;
        self.from.read(buffer)
    }
}

/// Serves both directions, each on a thread. Either ends with an error, which the end of its input is too.
///
/// A client that has said all may still be listening. With `lingers` that also holds for the server.
pub fn both_ways(
    (client, server): (&Socket, &Socket),
    lingers: bool,
    requests: impl FnOnce(&mut Pipe) -> io::Result<()>,
    replies: impl FnOnce(&mut Pipe) -> io::Result<()> + Send,
) -> io::Result<()> {
    let is_orderly =
        |end: io::Result<()>| end.is_err_and(|error| error.kind() == ErrorKind::UnexpectedEof);
    let serve_replies = || {
        let mut pipe = Pipe::new(server.clone(), client.clone());
        let was_orderly = is_orderly(replies(&mut pipe));
        if pipe.to.flush().is_ok() && was_orderly && lingers {
            client.end_sending();
        } else {
            client.end();
            server.end();
        }
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, serve_replies)?;
        let mut pipe = Pipe::new(client.clone(), server.clone());
        // However it ends, the server's last words are still to be passed on.
        let _ = (requests(&mut pipe), pipe.to.flush());
        server.end_sending();
        Ok(())
    })
}
