//! Reads commands as far as they matter, and passes the rest on without holding it.
//!
//! A list of words is written anew, so the server cannot split it otherwise than the relay has.

use std::io::{self, Read, Write};

use bstr::ByteSlice;

use crate::pipe::{LONGEST_MESSAGE, Pipe, malformed};

pub struct Command {
    pub words: Vec<Vec<u8>>,
    /// This many more words are still to be read.
    pub unread: usize,
    /// It was typed as this line, whose escapes are the server's to read.
    line: Option<Vec<u8>>,
}

fn number_in(line: &[u8]) -> Option<usize> {
    line.get(1..)?.trim_end().to_str().ok()?.parse().ok()
}

/// Returns how many bytes follow this line of a reply before the next line.
pub fn blob_length(line: &[u8]) -> usize {
    let is_blob = matches!(line.first(), Some(b'$' | b'=' | b'!'));
    number_in(line).filter(|_| is_blob).map_or(0, |length| length.saturating_add(2))
}

fn word_length(pipe: &mut Pipe<impl Read, impl Write>) -> io::Result<usize> {
    let line = pipe.line()?;
    number_in(&line)
        .filter(|length| line[0] == b'$' && *length <= LONGEST_MESSAGE)
        .ok_or_else(|| malformed("a word has no length"))
}

impl Command {
    pub fn of(words: &[&str]) -> Self {
        Self {
            words: words.iter().map(|word| word.as_bytes().to_vec()).collect(),
            unread: 0,
            line: None,
        }
    }

    /// Reads the name, and the arguments too if it `needs_all` of a command with that name.
    pub fn read(
        pipe: &mut Pipe<impl Read, impl Write>,
        needs_all: fn(&[u8]) -> bool,
    ) -> io::Result<Self> {
        let line = pipe.line()?;
        if !line.starts_with(b"*") {
            // Redis has no comments.
            let words = shlex::bytes::split(&line.trim_end().replace("#", "_"));
            let is_plain = |words: &Vec<Vec<u8>>| {
                line.ends_with(b"\n") && !words.first().is_some_and(|name| name.contains(&b'\\'))
            };
            let words = words.filter(is_plain).ok_or_else(|| malformed("a line is no command"))?;
            return Ok(Self { words, unread: 0, line: Some(line) });
        }
        let (mut command, mut room) = (
            Self { words: Vec::new(), unread: number_in(&line).unwrap_or(0), line: None },
            LONGEST_MESSAGE,
        );
        let is_needed = |words: &[Vec<u8>]| words.len() != 1 || needs_all(&words[0]);
        while command.unread > 0 && is_needed(&command.words) {
            let length = word_length(pipe)?;
            room = room
                .checked_sub(length + size_of::<Vec<u8>>())
                .ok_or_else(|| malformed("a command is too long"))?;
            command.words.push(pipe.bytes(length)?);
            command.unread -= 1;
            pipe.discard(2)?;
        }
        Ok(command)
    }

    pub fn pass(&self, pipe: &mut Pipe<impl Read, impl Write>) -> io::Result<()> {
        if let Some(line) = &self.line {
            return pipe.to.write_all(line);
        }
        write!(pipe.to, "*{}\r\n", self.words.len() + self.unread)?;
        for word in &self.words {
            write!(pipe.to, "${}\r\n", word.len())?;
            pipe.to.write_all(word)?;
            pipe.to.write_all(b"\r\n")?;
        }
        for _ in 0..self.unread {
            let length = word_length(pipe)?;
            write!(pipe.to, "${length}\r\n")?;
            pipe.pass(length + 2)?;
        }
        Ok(())
    }

    pub fn discard(&self, pipe: &mut Pipe<impl Read, impl Write>) -> io::Result<()> {
        for _ in 0..self.unread {
            let length = word_length(pipe)?;
            pipe.discard(length + 2)?;
        }
        Ok(())
    }
}
