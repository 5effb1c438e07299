//! Asks PostgreSQL what it holds. A query that fails would end the client's transaction, so none does by itself.

use guard_policy::databases::sql::Dialect;
use guard_policy::databases::{Catalog, FullName, Located, Name, Object};
use guard_protocol::relay::Upstream;
use postgres_protocol::escape::{escape_identifier, escape_literal};

use super::messages::Login;
use super::probes::{Failure, Queries, Rows, Visit};

/// Its answer is the same through any socket, and after a restart. Other servers that speak the protocol fail it.
pub const IDENTITY: &str = "SELECT system_identifier FROM pg_catalog.pg_control_system() \
    WHERE current_setting('server_version_num')::int >= 100000 AND version() LIKE 'PostgreSQL %'";
const CLASSES: &str =
    "pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace";

pub struct PostgresCatalog<'a, Q> {
    /// Without them, everything counts as the person's.
    pub queries: Option<&'a mut Q>,
    pub server: &'a str,
    pub login: &'a Login,
    pub upstream: &'a Upstream,
}

fn quoted(name: &[String]) -> String {
    let own = &name[name.len().saturating_sub(2)..];
    own.iter().map(|part| escape_identifier(part)).collect::<Vec<_>>().join(".")
}

fn class(name: &[String]) -> String {
    format!("pg_catalog.to_regclass({})", escape_literal(&quoted(name)))
}

fn is_true(rows: &Rows) -> bool {
    rows.first().and_then(|row| row.last()).is_some_and(|value| value == "t")
}

impl<Q: Queries> PostgresCatalog<'_, Q> {
    fn in_database(&self, rest: impl IntoIterator<Item = String>) -> FullName {
        [self.server.to_owned(), self.login.database.clone()].into_iter().chain(rest).collect()
    }

    fn rows(&mut self, query: &str) -> Result<Rows, Failure> {
        self.queries.as_mut().map_or(Ok(Rows::new()), |queries| queries.rows(query))
    }

    fn locate_table(&mut self, name: &Name, column: Option<&String>) -> Result<Located, Failure> {
        let (schema, table) = match &name[..] {
            [.., schema, table] => (escape_literal(schema), table),
            [table] => ("current_schema()".to_owned(), table),
            [] => return self.locate(&Object::CurrentDatabase),
        };
        let exists = column.map_or("c.oid IS NOT NULL".to_owned(), |column| {
            format!("EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attname = {}::name)", escape_literal(column))
        });
        let rows = self.rows(&format!(
            "SELECT coalesce(n.nspname, {schema}::name), {}::name, {exists} FROM (SELECT) one LEFT JOIN ({CLASSES}) ON c.oid = {}",
            escape_literal(table),
            class(name)
        ))?;
        let found = rows.iter().flatten().take(2).chain(column).cloned();
        Ok(Located { name: self.in_database(found), exists: is_true(&rows) })
    }

    /// Returns the tables that meet this condition, but not those that an extension has brought.
    fn tables(&mut self, condition: &str) -> Result<Vec<FullName>, Failure> {
        let rows = self.rows(&format!(
            "SELECT n.nspname, c.relname FROM {CLASSES} WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^(pg_|information_schema$)' \
             AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e') \
             AND {condition} ORDER BY c.relpages DESC, 1, 2"
        ))?;
        Ok(rows.into_iter().map(|row| self.in_database(row)).collect())
    }

    /// Returns the first tables that hold data in another database.
    fn visit(&self, database: &str) -> Result<Vec<FullName>, Failure> {
        const ENOUGH: usize = 64;
        let login = Login { user: self.login.user.clone(), database: database.to_owned() };
        let mut visit = Visit::begin(self.upstream, &login.user, database)?;
        let mut there = PostgresCatalog {
            queries: Some(&mut visit),
            server: self.server,
            login: &login,
            upstream: self.upstream,
        };
        let mut filled = Vec::new();
        for table in there.tables("true")? {
            if filled.len() == ENOUGH {
                // The database itself stands for the rest, since all of these may be the session's.
                filled.push(there.in_database([]));
                break;
            }
            if there.has_data(&table)? {
                filled.push(table);
            }
        }
        Ok(filled)
    }
}

impl<Q: Queries> Catalog for PostgresCatalog<'_, Q> {
    type Error = Failure;

    fn database_of(&mut self, object: &Object) -> Result<FullName, Failure> {
        Ok(match object {
            Object::Server | Object::Role(_) => vec![self.server.to_owned()],
            Object::Database(name) => vec![self.server.to_owned(), name.clone()],
            _ => self.in_database([]),
        })
    }

    fn locate(&mut self, object: &Object) -> Result<Located, Failure> {
        let database = self.database_of(object)?;
        let (name, (list, column), wanted) = match object {
            _ if self.queries.is_none() => return Ok(Located { name: database, exists: true }),
            Object::Table(name) | Object::TableAndReferrers(name) => {
                return self.locate_table(name, None);
            }
            Object::Column(name, column) => return self.locate_table(name, Some(column)),
            Object::Server | Object::CurrentDatabase => {
                return Ok(Located { name: database, exists: true });
            }
            Object::ColumnsOfType(_) => {
                return Ok(Located { name: self.in_database([String::new()]), exists: true });
            }
            Object::Database(name) => (database, ("pg_database", "datname"), name),
            Object::Schema(name) => {
                (self.in_database([name.clone()]), ("pg_namespace", "nspname"), name)
            }
            Object::Role(name) => (
                [database, vec![String::new(), name.clone()]].concat(),
                ("pg_roles", "rolname"),
                name,
            ),
        };
        let rows = self.rows(&format!(
            "SELECT EXISTS (SELECT FROM pg_catalog.{list} WHERE {column} = {}::name)",
            escape_literal(wanted)
        ))?;
        Ok(Located { name, exists: is_true(&rows) })
    }

    fn parts_of(&mut self, object: &Object, name: &FullName) -> Result<Vec<FullName>, Failure> {
        match object {
            _ if self.queries.is_none() => Ok(vec![name.clone()]),
            Object::Database(other) if *other != self.login.database => Ok(self.visit(other).unwrap_or(vec![name.clone()])),
            Object::Database(_) | Object::CurrentDatabase => self.tables("true"),
            Object::Schema(schema) => self.tables(&format!("n.nspname = {}::name", escape_literal(schema))),
            Object::TableAndReferrers(table) => self.tables(&format!(
                "c.oid IN (WITH RECURSIVE reached(id) AS (SELECT {}::oid UNION SELECT conrelid FROM pg_catalog.pg_constraint \
                 JOIN reached ON confrelid = id) SELECT id FROM reached)",
                class(table)
            )),
            Object::ColumnsOfType(kind) => {
                let rows = self.rows(&format!(
                    "SELECT n.nspname, c.relname, a.attname FROM {CLASSES} JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid \
                     JOIN pg_catalog.pg_type t ON t.oid = a.atttypid \
                     WHERE c.relkind IN ('r', 'p') AND pg_catalog.to_regtype({})::oid IN (t.oid, t.typelem, t.typbasetype)",
                    escape_literal(&quoted(kind))
                ))?;
                Ok(rows.into_iter().map(|row| self.in_database(row)).collect())
            }
            Object::Server | Object::Table(_) | Object::Column(..) | Object::Role(_) => Ok(vec![name.clone()]),
        }
    }

    fn has_data(&mut self, part: &FullName) -> Result<bool, Failure> {
        let Some(table) = part.get(2..4).filter(|_| part[1] == self.login.database) else {
            return Ok(true);
        };
        // Where the rows cannot all be seen, only a table that has never had any is known to be empty.
        let rows = self.rows(&format!(
            "SELECT CASE WHEN c.relpersistence = 't' THEN 'empty' WHEN c.relkind NOT IN ('r', 'p') THEN 'filled' \
             WHEN has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AND NOT row_security_active(c.oid) THEN 'visible' \
             WHEN NOT c.relhassubclass AND pg_relation_size(c.oid) = 0 THEN 'empty' END \
             FROM {CLASSES} WHERE n.nspname = {} AND c.relname = {}",
            escape_literal(&table[0]),
            escape_literal(&table[1])
        ))?;
        match rows.concat().concat().as_str() {
            "empty" => Ok(false),
            "visible" => {
                let filled = part.get(4).map_or("true".to_owned(), |column| {
                    format!("num_nonnulls({}) > 0", escape_identifier(column))
                });
                Ok(is_true(&self.rows(&format!(
                    "SELECT EXISTS (SELECT FROM {} WHERE {filled})",
                    quoted(table)
                ))?))
            }
            _ => Ok(true),
        }
    }

    fn code_of(&mut self, routine: &str) -> Result<(Vec<u8>, Dialect), Failure> {
        let rows = self.rows(&format!(
            "SELECT p.prosrc FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = p.prolang \
             WHERE p.proname = {}::name AND l.lanname IN ('sql', 'plpgsql') AND p.provolatile = 'v'",
            escape_literal(routine)
        ))?;
        Ok((rows.concat().join(";\n").into_bytes(), Dialect::Postgres))
    }
}
