//! The protocol of MySQL and MariaDB. The server answers one command at a time, so one thread serves both directions.

mod catalog;
mod login;
mod packets;
mod responses;

use std::collections::HashMap;
use std::io::{self, Write};
use std::rc::Rc;

use bstr::ByteSlice;
use guard_policy::databases::sql::{Dialect, may_destroy, steps_of_message};
use guard_policy::databases::{Examiner, Language, Step};
use mysql_common::constants::{Command, StatusFlags};
use mysql_common::packets::{ErrPacket, ServerError, SqlState};
use mysql_common::proto::MySerialize;

use self::catalog::MySqlCatalog;
use self::packets::{Ends, read_whole, write_whole};
use self::responses::Responses;
use crate::pipe::malformed;
use crate::{Connection, Socket};

/// The server's greeting begins with this byte.
pub const PROTOCOL_VERSION: u8 = 10;
/// It is what `SIGNAL` raises, which no driver takes for a lost connection.
const ER_SIGNAL_EXCEPTION: u16 = 1644;
/// MariaDB's clients name the statement that was prepared last by this id.
const LAST_PREPARED: u32 = u32::MAX;
const COM_SHUTDOWN: Command = Command::COM_DEPRECATED_1;
/// The server itself takes 16,382 by default.
const MOST_PREPARED: usize = 100_000;
const LONGEST_ASSIGNMENT: usize = 1 << 20;

struct Commands<'a> {
    connection: &'a Connection<'a>,
    ends: Ends,
    responses: Responses,
    examiner: Examiner<'a>,
    identity: Option<String>,
    prepared: HashMap<u32, Rc<[Step]>>,
    /// This statement may have put a harmful one into a variable.
    assignment: Vec<u8>,
}

pub fn serve(connection: &Connection, server: &Socket) -> io::Result<()> {
    let Some((ends, responses)) = login::log_in(connection, server)? else { return Ok(()) };
    let (examiner, prepared) = (connection.examiner(), HashMap::new());
    let mut commands = Commands {
        connection,
        ends,
        responses,
        examiner,
        identity: None,
        prepared,
        assignment: Vec::new(),
    };
    while commands.ends.is_client_next()? {
        commands.serve_one()?;
    }
    // An idle server speaks only to say why it closes the connection.
    commands.ends.pass_reply()?;
    commands.ends.replies.to.flush()
}

impl Commands<'_> {
    fn serve_one(&mut self) -> io::Result<()> {
        let (command, next_number) = read_whole(&mut self.ends.requests)?;
        let (&code, body) = command.split_first().ok_or_else(|| malformed("a command is empty"))?;
        let id = body.first_chunk().map(|id| u32::from_le_bytes(*id));
        let is = |known: Command| code == known as u8;
        let steps = if is(Command::COM_QUERY) {
            self.steps_of(body)
        } else if is(Command::COM_STMT_EXECUTE) || is(Command::COM_STMT_BULK_EXECUTE) {
            id.and_then(|id| self.prepared.get(&id).cloned()).unwrap_or_default()
        } else if is(Command::COM_DROP_DB) {
            self.steps_of(&[b"DROP DATABASE `", &body.replace("`", "``")[..], b"`"].concat())
        } else if is(COM_SHUTDOWN) {
            self.steps_of(b"SHUTDOWN")
        } else {
            Rc::default()
        };
        if let Some(error) = self.examine(&steps)? {
            return write_whole(&mut self.ends.replies.to, &error, next_number);
        }
        if is(Command::COM_QUIT) {
            self.with_catalog(|examiner, catalog| examiner.finish(catalog))?;
        }
        write_whole(&mut self.ends.requests.to, &command, 0)?;
        self.ends.requests.to.flush()?;
        if is(Command::COM_CHANGE_USER) {
            return login::pass_authentication(&mut self.ends).map(drop);
        }
        let new_id = self.responses.follow(code, &mut self.ends)?;
        if is(Command::COM_STMT_PREPARE) {
            self.prepare(new_id, body)?;
        } else if let Some(id) = id.filter(|_| is(Command::COM_STMT_CLOSE)) {
            self.prepared.remove(&id);
        } else if is(Command::COM_RESET_CONNECTION) {
            self.prepared.clear();
        }
        if is(Command::COM_INIT_DB) {
            self.examiner.forget_names();
        }
        Ok(())
    }

    fn prepare(&mut self, id: Option<u32>, text: &[u8]) -> io::Result<()> {
        if self.prepared.len() >= MOST_PREPARED {
            return Err(malformed("too many statements are prepared"));
        }
        let steps = self.steps_of(text);
        self.prepared.extend(id.into_iter().chain([LAST_PREPARED]).map(|id| (id, steps.clone())));
        Ok(())
    }

    fn steps_of(&mut self, text: &[u8]) -> Rc<[Step]> {
        self.examiner.follow_routines(text);
        let is_exact =
            !self.responses.status.contains(StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES);
        let first = text.fields().next().unwrap_or_default().to_ascii_uppercase();
        if text.contains(&b'@') && text.len() < LONGEST_ASSIGNMENT {
            match &first[..] {
                b"SET" | b"SELECT" if may_destroy(text) => self.assignment = text.to_vec(),
                b"PREPARE" | b"EXECUTE" => {
                    let both = [&std::mem::take(&mut self.assignment)[..], b"\n;", text].concat();
                    return steps_of_message(&both, Dialect::MySql, is_exact).into();
                }
                _ => {}
            }
        }
        if first == b"USE" {
            self.examiner.forget_names();
        }
        let mut steps = steps_of_message(text, Dialect::MySql, is_exact);
        // A query of the relay's would change what these functions give.
        if !steps.is_empty()
            && ["row_count", "ROW_COUNT", "found_rows", "FOUND_ROWS"]
                .iter()
                .any(|name| text.contains_str(name))
        {
            steps.retain(Step::may_destroy);
        }
        steps.into()
    }

    fn with_catalog<T>(&mut self, work: impl FnOnce(&mut Examiner, &mut MySqlCatalog) -> T) -> T {
        let upstream = self.connection.upstream;
        let mut catalog = MySqlCatalog {
            ends: &mut self.ends,
            responses: self.responses,
            identity: &mut self.identity,
            upstream,
            database: None,
            interruption: None,
        };
        work(&mut self.examiner, &mut catalog)
    }

    /// Returns the error that the client gets, if the statement is not to run.
    fn examine(&mut self, steps: &[Step]) -> io::Result<Option<Vec<u8>>> {
        if !self.examiner.has_news(steps) {
            return Ok(None);
        }
        let (findings, interruption) = self.with_catalog(|examiner, catalog| {
            (examiner.examine(steps, catalog), catalog.interruption.take())
        });
        if interruption.is_some() {
            return Ok(interruption);
        }
        Ok(self
            .connection
            .rule_on(Language::Sql, findings?, &|| false)
            .err()
            .map(|message| error_packet(&message)))
    }
}

fn error_packet(message: &str) -> Vec<u8> {
    let (mut packet, state) = (Vec::new(), Some(SqlState::new(*b"45000")));
    ErrPacket::Error(ServerError::new(ER_SIGNAL_EXCEPTION, state, message.as_bytes()))
        .serialize(&mut packet);
    packet
}
