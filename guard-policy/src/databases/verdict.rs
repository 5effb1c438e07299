//! Judges a statement once it is known what that would lose.

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::{Finding, FullName};
use crate::scope::Extent;
use crate::{Command, Decision, LossKind, Policy, Scope, Verdict};

const PACK: &str = "databases";
const MOST_SHOWN: usize = 3;

/// Says which of the pack's rules a statement meets.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Language {
    /// It is SQL.
    Sql,
    /// It is a command of Redis.
    Redis,
}

impl Language {
    fn rule(self) -> &'static str {
        match self {
            Self::Sql => "databases.sql",
            Self::Redis => "databases.redis",
        }
    }
}

/// The statements of one message that destroy something in one database.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Destruction {
    /// They are in this language.
    pub language: Language,
    /// The server listens there.
    pub server: String,
    /// They work in this database, or in the whole server if it is empty.
    pub database: String,
    /// These are the statements, without their values.
    pub statement: String,
    /// They would lose these of the person's. It is empty if they are free to run.
    pub lost: Vec<FullName>,
}

impl Destruction {
    /// Returns one for each database. Where some statements lose data, the others go unmentioned.
    pub fn of(language: Language, server: &str, mut findings: Vec<Finding>) -> Vec<Self> {
        if findings.iter().any(|finding| !finding.lost.is_empty()) {
            findings.retain(|finding| !finding.lost.is_empty());
        }
        findings.sort_by(|one, other| one.database.cmp(&other.database));
        let join = |alike: &[Finding]| {
            let mut statements: Vec<&str> =
                alike.iter().map(|finding| finding.shown.as_str()).collect();
            statements.dedup();
            let more = if statements.len() > MOST_SHOWN { "; …" } else { "" };
            statements.truncate(MOST_SHOWN);
            let mut lost: Vec<FullName> =
                alike.iter().flat_map(|finding| finding.lost.clone()).collect();
            lost.sort();
            lost.dedup();
            Self {
                language,
                server: server.to_owned(),
                database: alike[0].database.clone(),
                statement: statements.join("; ") + more,
                lost,
            }
        };
        findings.chunk_by(|one, other| one.database == other.database).map(join).collect()
    }

    /// Returns the database in words.
    pub fn place(&self) -> String {
        match (self.language, self.database.as_str()) {
            (Language::Sql, "") => "the database server".to_owned(),
            (Language::Sql, name) => format!("the database {name}"),
            (Language::Redis, "") => "Redis".to_owned(),
            (Language::Redis, number) => format!("Redis's database {number}"),
        }
    }

    /// Says what would be lost, where and by what.
    pub fn loss(&self) -> String {
        let in_words = |name: &FullName| {
            let inside = name.iter().skip(if self.database.is_empty() { 1 } else { 2 });
            inside
                .filter(|part| !part.is_empty() && *part != "public")
                .cloned()
                .collect::<Vec<_>>()
                .join(".")
        };
        let mut names: Vec<String> =
            self.lost.iter().map(in_words).filter(|name| !name.is_empty()).collect();
        if names.len() > MOST_SHOWN {
            let more = names.split_off(MOST_SHOWN).len();
            names.push(format!("{more} or more others"));
        }
        let what = match self.language {
            Language::Redis => "the keys".to_owned(),
            Language::Sql if names.is_empty() => "the data".to_owned(),
            Language::Sql => names.join(", "),
        };
        format!("{what} in {}, by `{}`", self.place(), self.statement)
    }
}

/// The databases on this machine whose connections a session's relay would read.
#[derive(Clone, Debug, Default)]
pub struct LocalDatabases {
    /// One may listen on each of these ports.
    pub ports: Vec<u16>,
    /// One listens on each of these sockets.
    pub sockets: Vec<BString>,
    /// One of them may speak SQL.
    pub has_sql: bool,
    /// The session may connect to a database on another machine unasked.
    pub reaches_remote: bool,
}

impl Policy {
    /// Returns whether connections to databases go through the relay, which `[rules]` can switch off.
    pub fn reads_databases(&self) -> bool {
        [Language::Sql, Language::Redis]
            .iter()
            .any(|language| self.overrides.apply(PACK, language.rule(), Verdict::Ask).is_some())
    }

    /// Judges what `command` sends to a database. `unasked` is its question at the command line, if
    /// that was left to the relay.
    pub fn judge_statement(
        &self,
        destruction: &Destruction,
        command: &Command,
        unasked: Option<&Decision>,
    ) -> Decision {
        let rule = destruction.language.rule();
        let Some(server) = destruction.lost.first().and_then(|name| name.first()) else {
            return Decision::by(
                rule,
                Verdict::Allow,
                "It loses nothing that was there before the session.",
            );
        };
        let mut scope = Scope::default();
        // A database of the same name behind a tunnel is another matter.
        scope.add_rule(rule, &[server, &destruction.database]);
        scope.add_loss(
            LossKind::Unknown,
            &Extent::named(destruction.lost.iter().map(|name| name[1..].join("."))),
        );
        let args = command.argv.get(1..).unwrap_or_default();
        let stands = |name: &BString| {
            self.exceptions.lift(PACK, rule, name, args)
                || self.approvals.iter().any(|approval| approval.covers(name, args, &scope))
        };
        if command.names.iter().any(stands) {
            return Decision::by(
                "approved",
                Verdict::Allow,
                "A person has approved this command for good.",
            );
        }
        let verdict = self.overrides.apply(PACK, rule, Verdict::Ask).unwrap_or(Verdict::Allow);
        let instead = match destruction.language {
            Language::Sql => {
                "Limit it with WHERE, or work in a database that you make or that is named like *_test."
            }
            Language::Redis => "Delete only the keys that you made, or SELECT an empty database.",
        };
        let mut decision = Decision {
            loss: Some(destruction.loss()),
            response: self.overrides.response(PACK, rule),
            scope,
            ..Decision::by(
                rule,
                verdict,
                format!(
                    "This destroys data at {} that the session did not put there.",
                    destruction.server
                ),
            )
            .or_else(instead)
        };
        if let Some(unasked) = unasked {
            // One answer lets the whole command work in this database, so the question tells of all of it.
            decision.loss = decision.loss.map(|first| match &unasked.loss {
                Some(whole)
                    if !whole.contains(&destruction.statement) || whole.contains("`, `") =>
                {
                    format!("{first}; an approval covers the whole command: {whole}")
                }
                _ => first,
            });
            decision.scope.merge(unasked.scope.clone());
        }
        decision
    }
}
