//! The protocol of Redis and Valkey.
//!
//! Replies cannot be counted against commands, because of subscriptions. So the relay marks a place in
//! them with a command that does not exist, whose error repeats its name.

mod catalog;
mod frames;

use std::io::{self, Read, Write};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use bstr::ByteSlice;
use guard_policy::databases::redis::{Reader, has_telling_arguments};
use guard_policy::databases::{Act, Examiner, Language, Object, Step};

use self::catalog::Keyspaces;
use self::frames::{Command, blob_length};
use crate::pipe::{Pipe, both_ways};
use crate::{Connection, Socket};

const TURN: Duration = Duration::from_millis(20);

/// What the reader of replies does at the next mark.
enum AtMark {
    /// It hands the two replies after the mark to the reader of commands.
    Probe,
    /// It gives the client this error in its place.
    Refusal(String),
    /// There is no mark. The server goes on in another protocol, as to a replica.
    Replication,
}

struct Commands<'a> {
    connection: &'a Connection<'a>,
    pipe: &'a mut Pipe,
    mark: &'a str,
    marks: Sender<AtMark>,
    probe_replies: Receiver<[Vec<u8>; 2]>,
    reader: Reader,
    examiner: Examiner<'a>,
    /// The server said this last.
    keyspaces: Keyspaces,
    /// Within MULTI a command would only be queued.
    is_queuing: bool,
    /// The server may leave a command unanswered, or say things in between.
    is_irregular: bool,
}

pub fn serve(connection: &Connection, server: &Socket) -> io::Result<()> {
    let mark = &format!("guard-ebpf-{:x}", guard_sys::random());
    let ((marks, coming_marks), (to_commands, probe_replies)) = (channel(), channel());
    let requests = |pipe: &mut Pipe| {
        let (reader, examiner, keyspaces) =
            (Reader::default(), connection.examiner(), Keyspaces::unknown(connection.upstream));
        let mut commands = Commands {
            connection,
            pipe,
            mark,
            marks,
            probe_replies,
            reader,
            examiner,
            keyspaces,
            is_queuing: false,
            is_irregular: false,
        };
        loop {
            commands.serve_one()?;
        }
    };
    both_ways((&connection.client, server), false, requests, move |pipe| {
        pass_replies(pipe, mark, &coming_marks, &to_commands)
    })
}

impl Commands<'_> {
    fn serve_one(&mut self) -> io::Result<()> {
        let command = Command::read(self.pipe, has_telling_arguments)?;
        let Some((name, arguments)) = command.words.split_first() else { return Ok(()) };
        let count = arguments.len() + command.unread;
        let may_delete_all = count > 1 && self.reader.may_delete_all(name);
        if may_delete_all || self.examiner.has_news(&self.reader.steps(name, arguments)) {
            self.probe()?;
            // Only now is it certain which keyspace the connection is in.
            let (mut steps, database) =
                (self.reader.steps(name, arguments), self.reader.database());
            if may_delete_all
                && self.keyspaces.count_in(&database).is_some_and(|keys| keys <= count)
            {
                steps
                    .push(Step::new(Act::Destroys(Object::Database(database)), "DEL of every key"));
            }
            let Ok(findings) = self.examiner.examine(&steps, &mut self.keyspaces);
            if let Err(message) = self.connection.rule_on(Language::Redis, findings, &|| false) {
                command.discard(self.pipe)?;
                // The server's own error also ends an open MULTI without running any of it.
                return self.send_mark(AtMark::Refusal(message));
            }
        }
        let first = arguments.first().map(|word| word.to_ascii_lowercase()).unwrap_or_default();
        match (&name.to_ascii_lowercase()[..], &first[..]) {
            (b"multi", _) => self.is_queuing = true,
            (b"exec" | b"discard" | b"reset", _) => self.is_queuing = false,
            (b"client", b"reply") | (b"monitor", _) => self.is_irregular = true,
            (b"sync" | b"psync", _) => {
                self.is_irregular = true;
                self.marks.send(AtMark::Replication).map_err(io::Error::other)?;
            }
            _ => {}
        }
        command.pass(self.pipe)
    }

    fn send_mark(&mut self, at_mark: AtMark) -> io::Result<()> {
        self.marks.send(at_mark).map_err(io::Error::other)?;
        Command::of(&[self.mark]).pass(self.pipe)
    }

    fn probe(&mut self) -> io::Result<()> {
        if self.is_queuing || self.is_irregular {
            return Ok(());
        }
        // All go out in one write, so that the server says nothing between their replies.
        self.pipe.to.flush()?;
        self.send_mark(AtMark::Probe)?;
        Command::of(&["CLIENT", "INFO"]).pass(self.pipe)?;
        Command::of(&["INFO"]).pass(self.pipe)?;
        self.pipe.to.flush()?;
        let [own, info] = loop {
            match self.probe_replies.recv_timeout(TURN) {
                Err(RecvTimeoutError::Timeout) => self.pipe.read_ahead()?,
                replies => break replies.map_err(io::Error::other)?,
            }
        };
        if let Some(number) =
            own.fields().find_map(|field| field.strip_prefix(b"db=")?.to_str().ok()?.parse().ok())
        {
            self.reader.set_database(number);
        }
        self.keyspaces =
            Keyspaces::read(&info).unwrap_or_else(|| Keyspaces::unknown(self.connection.upstream));
        Ok(())
    }
}

/// Only a blob can hold what looks like a line, so nothing else of a reply's structure matters.
fn pass_replies(
    pipe: &mut Pipe<impl Read, impl Write>,
    mark: &str,
    marks: &Receiver<AtMark>,
    probe_replies: &Sender<[Vec<u8>; 2]>,
) -> io::Result<()> {
    let mut next = None;
    loop {
        pipe.peek()?;
        next = next.or_else(|| marks.try_recv().ok());
        if matches!(next, Some(AtMark::Replication)) {
            return pipe.pass_all();
        }
        let line = pipe.line()?;
        let is_mark = line.starts_with(b"-") && line.to_ascii_lowercase().contains_str(mark);
        match next.take_if(|_| is_mark) {
            Some(AtMark::Refusal(message)) => write!(
                pipe.to,
                "-ERR {}\r\n",
                message.split_whitespace().collect::<Vec<_>>().join(" ")
            )?,
            Some(_) => {
                let mut blob = || pipe.line().and_then(|line| pipe.bytes(blob_length(&line)));
                probe_replies.send([blob()?, blob()?]).map_err(io::Error::other)?;
            }
            None => {
                pipe.to.write_all(&line)?;
                pipe.pass(blob_length(&line))?;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_value_in_redis_passes_for_a_mark_or_a_command(
            values in prop::collection::vec(r"(-ERR mark|\r\n|\$3|\*1|FLUSHALL|é){0,6}", 1..5),
            noise in r"([*$:-]|\r\n|[0-9]{1,20}|a|'){0,12}",
        ) {
            let blobs: String = values.iter().map(|value| format!("${}\r\n{value}\r\n", value.len())).collect();
            let list = format!("*{}\r\n{blobs}", values.len());
            let ((marks, coming), (probe_replies, _)) = (channel(), channel());
            marks.send(AtMark::Refusal("no".into())).unwrap();
            let replies = format!("{list}-ERR unknown command 'mark'\r\n{noise}");
            let mut pipe = Pipe::new(replies.as_bytes(), Vec::new());
            prop_assert!(pass_replies(&mut pipe, "mark", &coming, &probe_replies).is_err());
            pipe.to.flush().unwrap();
            prop_assert!(pipe.to.get_ref().starts_with([&list, "-ERR no\r\n"].concat().as_bytes()));

            let commands = format!("{list}{noise}");
            let mut pipe = Pipe::new(commands.as_bytes(), Vec::new());
            Command::read(&mut pipe, |name| name.is_empty()).unwrap().pass(&mut pipe).unwrap();
            pipe.to.flush().unwrap();
            prop_assert_eq!(pipe.to.get_ref(), list.as_bytes());
            while Command::read(&mut pipe, |_| true).is_ok() {}
        }
    }
}
