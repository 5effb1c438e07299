//! Asks MySQL what it holds. A query that fails changes nothing there, and its error says what is missing.

use std::io::{self, Write};

use guard_policy::databases::sql::Dialect;
use guard_policy::databases::{Catalog, FullName, Located, Object};
use guard_protocol::relay::Upstream;
use mysql_common::constants::{Command, MAX_PAYLOAD_LEN};
use mysql_common::io::ParseBuf;

use super::packets::{Ends, Head, read_whole, write_whole};
use super::responses::{ERROR, Responses, Source};
use crate::pipe::malformed;

/// The errors for an unknown database, column and table.
const MISSING: [u16; 3] = [1049, 1054, 1146];

/// The errors for a lock's timeout, a deadlock and a kill, which the client must hear of.
const INTERRUPTED: [u16; 3] = [1205, 1213, 1317];

/// The rows, or else the error's number.
type Answer = Result<Vec<Vec<String>>, u16>;

pub struct MySqlCatalog<'a> {
    pub ends: &'a mut Ends,
    pub responses: Responses,
    pub identity: &'a mut Option<String>,
    pub upstream: &'a Upstream,
    /// The connection's database, once it has been asked for.
    pub database: Option<String>,
    /// A query has got this error, which the statement is to get in its place.
    pub interruption: Option<Vec<u8>>,
}

/// Keeps a response from the client.
struct Collector<'a> {
    ends: &'a mut Ends,
    answer: Answer,
    last: Vec<u8>,
}

impl Source for Collector<'_> {
    fn next(&mut self, is_row: bool) -> io::Result<Head> {
        let (bytes, _) = read_whole(&mut self.ends.replies)?;
        match (&bytes[..], &mut self.answer) {
            ([ERROR, low, high, ..], answer) => *answer = Err(u16::from_le_bytes([*low, *high])),
            ([0..=0xfd, ..], Ok(rows)) if is_row => {
                let mut values = ParseBuf(&bytes);
                let texts = std::iter::from_fn(|| values.checked_eat_lenenc_str());
                rows.push(texts.map(|text| String::from_utf8_lossy(text).into_owned()).collect());
            }
            _ => {}
        }
        self.last.clone_from(&bytes);
        Ok(Head { is_long: bytes.len() >= MAX_PAYLOAD_LEN, bytes })
    }

    fn upload(&mut self) -> io::Result<()> {
        Err(malformed("the server asks for a file"))
    }
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// It means the same whether or not a backslash escapes.
fn literal(text: &str) -> String {
    format!("_utf8 X'{}'", text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
}

impl MySqlCatalog<'_> {
    fn ask(&mut self, query: &str) -> io::Result<Answer> {
        let command = Command::COM_QUERY as u8;
        write_whole(&mut self.ends.requests.to, &[&[command], query.as_bytes()].concat(), 0)?;
        self.ends.requests.to.flush()?;
        let mut collector = Collector { ends: self.ends, answer: Ok(Vec::new()), last: Vec::new() };
        self.responses.follow(command, &mut collector)?;
        if collector.answer.as_ref().is_err_and(|error| INTERRUPTED.contains(error)) {
            self.interruption = Some(collector.last);
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok(collector.answer)
    }

    fn value(&mut self, query: &str) -> io::Result<Option<String>> {
        Ok(self.ask(query)?.ok().map(|rows| rows.concat().join(";\n")))
    }

    fn server(&mut self) -> io::Result<String> {
        if self.identity.is_none() {
            let said = self.value("SELECT @@hostname, @@datadir LIMIT 1")?;
            *self.identity = Some(said.unwrap_or_else(|| self.upstream.to_string()));
        }
        Ok(self.identity.clone().unwrap_or_default())
    }

    fn current_database(&mut self) -> io::Result<String> {
        if self.database.is_none() {
            self.database = self.value("SELECT DATABASE() LIMIT 1")?;
        }
        Ok(self.database.clone().unwrap_or_default())
    }

    fn name_of(&mut self, object: &Object) -> io::Result<FullName> {
        let mut name = self.database_of(object)?;
        let rest = match object {
            Object::Table(table) | Object::TableAndReferrers(table) => {
                table.last().map(|last| vec![String::new(), last.clone()])
            }
            Object::Column(table, column) => {
                table.last().map(|last| vec![String::new(), last.clone(), column.to_lowercase()])
            }
            Object::Role(role) => Some(vec![String::new(), role.clone()]),
            _ => None,
        };
        name.extend(rest.into_iter().flatten());
        Ok(name)
    }
}

/// Returns a query for the rows of a table, or for those with a value in a column.
fn query_for_data(name: &FullName, most: u32) -> Option<String> {
    let [_, database, _, table, column @ ..] = &name[..] else { return None };
    let filled = column
        .first()
        .map_or("TRUE".to_owned(), |column| format!("{} IS NOT NULL", quoted(column)));
    Some(format!(
        "SELECT 1 FROM {}.{} WHERE {filled} LIMIT {most}",
        quoted(database),
        quoted(table)
    ))
}

impl Catalog for MySqlCatalog<'_> {
    type Error = io::Error;

    fn database_of(&mut self, object: &Object) -> io::Result<FullName> {
        let database = match object {
            Object::Server | Object::Role(_) => None,
            Object::Database(name) | Object::Schema(name) => Some(name.clone()),
            Object::Table(name) | Object::TableAndReferrers(name) | Object::Column(name, _)
                if name.len() > 1 =>
            {
                Some(name[0].clone())
            }
            _ => Some(self.current_database()?),
        };
        Ok([self.server()?].into_iter().chain(database).collect())
    }

    fn locate(&mut self, object: &Object) -> io::Result<Located> {
        let name = self.name_of(object)?;
        let is_missing = |answer: Answer| answer.is_err_and(|error| MISSING.contains(&error));
        let exists = match (&name[..], query_for_data(&name, 0)) {
            (_, Some(query)) => !is_missing(self.ask(&query)?),
            ([_, database], _) => {
                !is_missing(self.ask(&format!("SHOW TABLES FROM {} LIKE ''", quoted(database)))?)
            }
            ([_, _, role], _) => {
                self.ask(&format!(
                    "SELECT 1 FROM mysql.user WHERE user = {} LIMIT 1",
                    literal(role)
                ))? != Ok(Vec::new())
            }
            _ => true,
        };
        Ok(Located { name, exists })
    }

    fn parts_of(&mut self, _: &Object, name: &FullName) -> io::Result<Vec<FullName>> {
        let [server, database] = &name[..] else { return Ok(vec![name.clone()]) };
        // Without a LIMIT, the client's own limit on rows would apply.
        let query = format!(
            "SELECT table_name FROM information_schema.tables WHERE table_schema = {} AND table_type <> 'VIEW' ORDER BY 1 LIMIT 1000000",
            literal(database)
        );
        let in_database =
            |row: Vec<String>| vec![server.clone(), database.clone(), String::new(), row.concat()];
        Ok(self
            .ask(&query)?
            .map_or(vec![name.clone()], |rows| rows.into_iter().map(in_database).collect()))
    }

    fn has_data(&mut self, part: &FullName) -> io::Result<bool> {
        query_for_data(part, 1).map_or(Ok(true), |query| Ok(self.ask(&query)? != Ok(Vec::new())))
    }

    fn code_of(&mut self, routine: &str) -> io::Result<(Vec<u8>, Dialect)> {
        let query = format!(
            "SELECT routine_definition FROM information_schema.routines WHERE routine_name = {} LIMIT 100",
            literal(routine)
        );
        Ok((self.value(&query)?.unwrap_or_default().into_bytes(), Dialect::MySql))
    }
}
