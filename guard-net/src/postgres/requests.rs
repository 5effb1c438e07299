//! Passes a client's requests on, and holds each statement that must be examined first.

use std::collections::HashMap;
use std::io::{self, Write};
use std::rc::Rc;

use bstr::ByteSlice;
use guard_policy::databases::sql::{Dialect, steps_of_message};
use guard_policy::databases::{Examiner, Finding, Language, Step};

use super::awaited::{Origin, Tracker};
use super::catalog::{IDENTITY, PostgresCatalog};
use super::messages::{self, Header, Login, split_name};
use super::probes::{Failure, Insertion};
use crate::Connection;
use crate::pipe::{Pipe, malformed};

/// The names in a Bind lie within this many bytes.
const BIND_START: usize = 1024;
/// Past this many prepared statements that do something, those that destroy nothing are forgotten.
const MOST_PREPARED: usize = 10_000;
const INSUFFICIENT_PRIVILEGE: &str = "42501";
const QUERY_CANCELED: &str = "57014";

pub struct Requests<'a> {
    connection: &'a Connection<'a>,
    login: &'a Login,
    out: Insertion<'a>,
    examiner: Examiner<'a>,
    /// It is set before the first statement. It is empty if the server cannot be asked.
    identity: Option<String>,
    prepared: HashMap<Vec<u8>, Rc<[Step]>>,
    /// A Parse waits here for its Bind, since a pooler may change servers at a Sync of the relay's in between.
    held: Vec<Vec<u8>>,
    /// The client has bound a statement since its last Sync, so a Sync would commit half of its batch.
    has_bound: bool,
}

/// What becomes of a statement.
enum Outcome {
    Runs,
    Fails(Vec<u8>),
    /// The server would not look at it.
    Ignored,
}

impl<'a> Requests<'a> {
    pub fn new(
        connection: &'a Connection,
        login: &'a Login,
        tracker: &'a Tracker,
        pipe: &'a mut Pipe,
    ) -> Self {
        let (out, examiner) =
            (Insertion { pipe, tracker, needs_sync: false }, connection.examiner());
        Self {
            connection,
            login,
            out,
            examiner,
            identity: None,
            prepared: HashMap::new(),
            held: Vec::new(),
            has_bound: false,
        }
    }

    pub fn serve(mut self) -> io::Result<()> {
        loop {
            let header = Header::read(self.out.pipe)?;
            if self.identity.is_none() && matches!(header.kind, b'Q' | b'P') {
                self.identity =
                    Some(self.out.simple_rows(IDENTITY).unwrap_or_default().concat().concat());
            }
            let start = match header.kind {
                b'Q' | b'P' | b'D' | b'C' => header.length,
                b'B' => header.length.min(BIND_START),
                _ => 0,
            };
            let mut message = header.bytes().to_vec();
            self.out.pipe.read_onto(&mut message, start)?;
            self.take(message, header.length - start)?;
        }
    }

    /// Takes the start of a message, of which `rest` more bytes are to be read.
    fn take(&mut self, message: Vec<u8>, rest: usize) -> io::Result<()> {
        let (kind, body) = (message[0], &message[5..]);
        let mut outcome = Outcome::Runs;
        match kind {
            b'Q' => {
                self.send_held()?;
                let steps = self.steps_of(body);
                outcome = self.examine(&steps, ends_transaction(body))?;
            }
            b'P' => {
                self.send_held()?;
                let (name, text) = split_name(body)?;
                let steps = self.steps_of(text);
                if self.prepare(name, steps)? {
                    self.held.push(message);
                    return Ok(());
                }
            }
            b'D' if self.held.len() == 1 => {
                self.held.push(message);
                return Ok(());
            }
            b'B' if let Some(steps) =
                self.prepared.get(split_name(split_name(body)?.1)?.0).cloned() =>
            {
                outcome = self.examine(&steps, false)?;
            }
            b'C' if let Some((b'S', name)) = body.split_first() => {
                _ = self.prepared.remove(split_name(name)?.0)
            }
            b'X' => self.finish(),
            _ => {}
        }
        self.send_held()?;
        self.has_bound = kind == b'B' || self.has_bound && !matches!(kind, b'S' | b'Q');
        match outcome {
            Outcome::Runs => {
                self.send(&message)?;
                return self.out.pipe.pass(rest);
            }
            Outcome::Fails(error) => self.out.fail(kind == b'Q', error)?,
            Outcome::Ignored => {}
        }
        self.out.pipe.discard(rest)
    }

    fn send(&mut self, message: &[u8]) -> io::Result<()> {
        self.out.tracker.expect(message[0], Origin::Client);
        self.out.pipe.to.write_all(message)
    }

    fn send_held(&mut self) -> io::Result<()> {
        for message in std::mem::take(&mut self.held) {
            self.send(&message)?;
        }
        Ok(())
    }

    fn steps_of(&mut self, text: &[u8]) -> Vec<Step> {
        let text = text.split_str(b"\0").next().unwrap_or_default();
        self.examiner.follow_routines(text);
        self.follow_deallocation(text);
        steps_of_message(text, Dialect::Postgres, !self.out.tracker.has_old_strings())
    }

    /// Some drivers free a prepared statement by SQL, and give each a new name.
    fn follow_deallocation(&mut self, text: &[u8]) {
        let mut words = text.fields_with(|character| " \n\";".contains(character));
        let is = |word: Option<&[u8]>, keyword: &str| {
            word.is_some_and(|word| word.eq_ignore_ascii_case(keyword.as_bytes()))
        };
        let first = words.next();
        if is(first, "deallocate") || is(first, "discard") {
            match words.find(|word| !is(Some(word), "prepare")) {
                name if is(name, "all") => self.prepared.retain(|name, _| name.is_empty()),
                name => _ = self.prepared.remove(name.unwrap_or(b"?")),
            }
        }
    }

    /// Returns whether the statement will have to be examined.
    fn prepare(&mut self, name: &[u8], steps: Vec<Step>) -> io::Result<bool> {
        if !self.examiner.has_news(&steps) {
            self.prepared.remove(name);
            return Ok(false);
        }
        if self.prepared.len() >= MOST_PREPARED {
            self.prepared.retain(|_, steps| steps.iter().any(Step::may_destroy));
        }
        if self.prepared.len() >= MOST_PREPARED {
            return Err(malformed("too many statements that destroy data are prepared"));
        }
        self.prepared.insert(name.to_vec(), steps.into());
        Ok(true)
    }

    fn with_catalog<T>(
        &mut self,
        can_ask: bool,
        work: impl FnOnce(&mut Examiner, &mut PostgresCatalog<Insertion>) -> T,
    ) -> T {
        let (identity, upstream) =
            (self.identity.as_deref().unwrap_or_default(), self.connection.upstream);
        let server = if identity.is_empty() { &upstream.to_string() } else { identity };
        let queries = (can_ask && !identity.is_empty()).then_some(&mut self.out);
        work(
            &mut self.examiner,
            &mut PostgresCatalog { queries, server, login: self.login, upstream },
        )
    }

    fn examine(&mut self, steps: &[Step], ends_transaction: bool) -> io::Result<Outcome> {
        if !self.examiner.has_news(steps) {
            return Ok(Outcome::Runs);
        }
        // A failed transaction takes no query of the relay's, but it takes this statement.
        let can_ask = !(ends_transaction && self.out.tracker.facts().has_failed);
        let found =
            self.with_catalog(can_ask, |examiner, catalog| examiner.examine(steps, catalog));
        let has_queried = std::mem::take(&mut self.out.needs_sync);
        match found {
            Ok(findings) => {
                // Some statements run only as the first of a batch.
                if has_queried && !self.has_bound {
                    self.out.sync()?;
                }
                Ok(self.rule_on(findings))
            }
            // The statement would have met the same: a failed transaction, a lock's timeout, a cancel.
            Err(Failure::Error(error)) => self.out.sync().map(|()| Outcome::Fails(error)),
            Err(Failure::Ignored) => Ok(Outcome::Ignored),
            Err(Failure::Io(error)) => Err(error),
        }
    }

    fn rule_on(&self, findings: Vec<Finding>) -> Outcome {
        if findings.is_empty() {
            return Outcome::Runs;
        }
        let (waiting, key) = (&self.connection.shared.waiting, self.out.tracker.facts().cancel_key);
        waiting.lock().insert(key.clone(), false);
        let verdict = self
            .connection
            .rule_on(Language::Sql, findings, &|| waiting.lock().get(&key) == Some(&true));
        let code = if waiting.lock().remove(&key) == Some(true) {
            QUERY_CANCELED
        } else {
            INSUFFICIENT_PRIVILEGE
        };
        verdict.map_or_else(
            |message| Outcome::Fails(messages::error(code, &message)),
            |()| Outcome::Runs,
        )
    }

    fn finish(&mut self) {
        if self.out.tracker.is_idle() && !self.has_bound {
            // The connection ends whatever comes of it, and the client's transaction with it.
            let _ = self.with_catalog(true, |examiner, catalog| examiner.finish(catalog));
        }
    }
}

fn ends_transaction(text: &[u8]) -> bool {
    let first =
        text.fields_with(|character| !character.is_ascii_alphabetic()).next().unwrap_or_default();
    ["rollback", "abort", "commit", "end"]
        .iter()
        .any(|word| first.eq_ignore_ascii_case(word.as_bytes()))
}
