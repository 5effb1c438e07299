//! Database clients: whether what they are told to run destroys data.

use std::path::Path;
use std::sync::LazyLock;

use bstr::{BString, ByteSlice};
use regex::bytes::Regex;

use super::client_input::ClientInput;
use super::frameworks::{setting, sqlite_files};
use super::{Loss, LossKind};
use crate::bytes::among;
use crate::checks::RuleInput;
use crate::context::Target;
use crate::databases::sql::{Dialect, destructive};
use crate::databases::{Object, is_for_tests};
use crate::digest::fingerprint;
use crate::{Class, Command};

const SHOWN_STATEMENTS: usize = 6;
const LONGEST_STATEMENT: usize = 80;

/// Such as "data, by `drop table a`". `None` if there are no statements.
fn quote<'a>(what: &str, statements: impl Iterator<Item = &'a [u8]>) -> Option<String> {
    let mut statements: Vec<&[u8]> = statements.collect();
    let mut seen = std::collections::HashSet::new();
    statements.retain(|statement| seen.insert(*statement));
    // The worst must not hide behind a row of lesser ones.
    statements.sort_by_cached_key(|statement| {
        let object = statement.fields().nth(1).unwrap_or_default().to_ascii_uppercase();
        !among(&object, "DATABASE SCHEMA KEYSPACE OWNED")
    });
    let show = |statement: &&[u8]| {
        let line = bstr::join(" ", statement.fields().take(LONGEST_STATEMENT));
        let start: String = line.chars().take(LONGEST_STATEMENT).collect();
        let more = if line.chars().nth(LONGEST_STATEMENT).is_some() { "…" } else { "" };
        format!("`{start}{more}`")
    };
    let shown: Vec<String> = statements.iter().take(SHOWN_STATEMENTS).map(show).collect();
    let more = match statements.len() - shown.len() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    (!shown.is_empty()).then(|| format!("{what}, by {}{more}", shown.join(", ")))
}

fn sql_losses(
    client: &ClientInput,
    dialect: Dialect,
    is_free: &dyn Fn(&Object) -> bool,
) -> Vec<Loss> {
    let found: Vec<BString> =
        client.texts().flat_map(|text| destructive(text, dialect, is_free)).collect();
    client.losses(quote("data", found.iter().map(|statement| statement.as_slice())))
}

pub fn statements(input: &RuleInput) -> Vec<Loss> {
    let dialect = match input.program {
        "mysql" => Dialect::MySql,
        "psql" => Dialect::Postgres,
        _ => Dialect::Standard,
    };
    // Some tools take the statement as their last operand.
    let last = input.arguments.operands.last().map(|operand| operand.text);
    let operands = Vec::from_iter(last.filter(|text| text.contains(&b' ')));
    let client = ClientInput::of(input, &operands, &[]);
    let named = input
        .arguments
        .values("dbname")
        .chain(input.arguments.values("database"))
        .last()
        .or(input.arguments.word(0));
    let can_leave = client.texts().any(|text| {
        text.contains_str(r"\c") || text.contains_str(r"\u") || text.contains_str(r"\r")
    });
    let is_in_tests = dialect != Dialect::Standard
        && !can_leave
        && named.is_some_and(|name| is_test_database(input, name));
    let is_free = |object: &Object| match object {
        Object::Server | Object::Role(_) => false,
        Object::Database(name) => is_test_database(input, name.as_bytes()),
        Object::Table(name) | Object::Column(name, _)
            if dialect == Dialect::MySql && name.len() > 1 =>
        {
            is_test_database(input, name[0].as_bytes())
        }
        _ => is_in_tests,
    };
    sql_losses(&client, dialect, &is_free)
}

/// A name that is a URL or a list of settings could end as a test database's does.
fn is_test_database(input: &RuleInput, name: &[u8]) -> bool {
    let is_plain = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte));
    is_plain && is_for_tests(&input.policy.settings().test_databases, name)
}

/// Whether a client's own command drops nothing but a database for tests.
pub fn drops_test_database(input: &RuleInput) -> bool {
    match (input.program, &input.arguments.words(0)[..]) {
        ("dropdb", [name]) | ("mysqladmin", [b"drop", name]) => is_test_database(input, name),
        _ => false,
    }
}

fn is_own_file(input: &RuleInput, path: &Path) -> bool {
    let workspace = input.workspace;
    let is_own = |now| workspace.was_made(path) && input.ledger.owns(path, &now);
    path.metadata().map_or(true, |now| now.len() == 0 || is_own(now))
        || workspace.class(path) == Class::Disposable
}

pub fn sqlite(input: &RuleInput) -> Vec<Loss> {
    let losses = sql_losses(
        &ClientInput::of(input, &input.arguments.words(1), &[]),
        Dialect::Standard,
        &|_| false,
    );
    let file = input.arguments.word(0).unwrap_or(b":memory:");
    let file =
        file.strip_prefix(b"file:").and_then(|rest| rest.split_str("?").next()).unwrap_or(file);
    let is_own = || match input.context.target(file, true) {
        Target::Real(path) => is_own_file(input, &path),
        target => matches!(target, Target::Private),
    };
    if losses.is_empty() || is_own() { Vec::new() } else { losses }
}

/// A framework's reset is harmless when its database is a file that the session made, or its file for tests.
pub fn not_own(input: &RuleInput) -> Vec<Loss> {
    let url = setting(input, "DATABASE_URL").unwrap_or_default();
    if url.is_empty() && resets_test_file(input) {
        return Vec::new();
    }
    let schemes = ["file:", "sqlite:///", "sqlite3:", "sqlite:"];
    let file = schemes.iter().find_map(|scheme| url.strip_prefix(scheme.as_bytes()));
    // Prisma reads a relative path from its schema's folder.
    let candidates = file.into_iter().flat_map(|file| [file.to_vec(), [b"prisma/", file].concat()]);
    let existing = |word: Vec<u8>| match input.context.target(&word, true) {
        Target::Real(path) => path.is_file().then_some(path),
        _ => None,
    };
    let files: Vec<_> = candidates.filter_map(existing).collect();
    let is_own = !files.is_empty() && files.iter().all(|path| is_own_file(input, path));
    let mut losses = Loss::when(!is_own, LossKind::Unknown, "the data in the configured database");
    if let Some(loss) = losses.first_mut().filter(|_| !url.is_empty()) {
        loss.inputs.push(fingerprint([&url]));
    }
    losses
}

/// Rails keeps a file for each environment, and only its tasks that end in `:all` reach the others.
fn resets_test_file(input: &RuleInput) -> bool {
    let is_for_tests = input.args.iter().any(|word| word == "RAILS_ENV=test")
        || input.context.caller.env("RAILS_ENV").is_some_and(|name| name == "test");
    input.program == "rails"
        && is_for_tests
        && !input.args.iter().any(|task| task.ends_with(b":all"))
        && sqlite_files(input).iter().any(|file| file.starts_with(b"test"))
}

pub fn mongo(input: &RuleInput) -> Vec<Loss> {
    static TOKENS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let inert = r#"'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|//[^\n]*|/\*.*?\*/"#;
        let drops = r#"\.\s*drop(?:Database|AllUsers)?\s*\(|\{\s*["']?drop(?:Database)?["']?\s*:"#;
        let empties = r"\.\s*(?:deleteMany|remove)\s*\(\s*(?:\{\s*\}\s*[,)]|\))";
        Regex::new(&format!("(?s-u){inert}|({drops}|{empties})")).ok()
    });
    let mut files = input.arguments.words(0);
    files.retain(|word| word.ends_with(b".js"));
    let client = ClientInput::of(input, &[], &files);
    let mut lines: Vec<&[u8]> = Vec::new();
    for script in client.texts() {
        let Some(tokens) = TOKENS.as_ref() else {
            lines.push(script);
            continue;
        };
        for call in tokens.captures_iter(script).filter_map(|found| found.get(1)) {
            lines.push(statement_around(script, call.range()));
        }
    }
    client.losses(quote("a database or a whole collection", lines.into_iter()))
}

/// Looks no further than can be shown, so that one long line of calls is not read over and over.
fn statement_around(script: &[u8], call: std::ops::Range<usize>) -> &[u8] {
    let from = call.start.saturating_sub(LONGEST_STATEMENT / 2);
    let to = script.len().min(call.end + LONGEST_STATEMENT);
    let start = script[from..call.start].rfind_byteset(";\n").map_or(from, |at| from + at + 1);
    let end = script[call.end..to].find_byteset(";\n").map_or(to, |at| call.end + at);
    &script[start..end]
}

pub fn redis(input: &RuleInput) -> Vec<Loss> {
    let command = bstr::join(" ", input.arguments.words(0));
    let operands = Vec::from_iter((!command.is_empty()).then_some(command.as_slice()));
    let client = ClientInput::of(input, &operands, &[]);
    let lists_all = |command: &Command| match &command.argv[..] {
        [.., keys, pattern] if pattern == "*" => {
            among(&keys.to_ascii_lowercase(), "keys --pattern")
        }
        argv => argv.last().is_some_and(|last| last == "--scan"),
    };
    let harms = |line: &[u8]| {
        let line = line.to_ascii_lowercase();
        let words: Vec<&[u8]> = line.fields().collect();
        match words[..] {
            [b"call", _, first, ..] | [first, ..] if among(first, "flushall flushdb shutdown") => {
                true
            }
            [b"eval", ..] => line.contains_str("flush"),
            [b"del" | b"unlink", ..] => input.context.caller.upstream().iter().any(lists_all),
            _ => false,
        }
    };
    let lines = client.texts().flat_map(|text| text.lines());
    client.losses(quote("the server's keys", lines.filter(|line| harms(line))))
}
