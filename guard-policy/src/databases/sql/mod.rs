//! Finds what SQL does, also within code that it runs and statements that it builds.

mod acts;
mod cursor;
mod definition;
mod script;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use bstr::{BString, ByteSlice};
use regex::bytes::Regex;

use self::acts::acts_of;
use self::cursor::Cursor;
use self::definition::Definition;
pub use self::script::Dialect;
use self::script::{Statement, statements};
use super::{Act, Object, Step};
use crate::LARGEST_SCRIPT;
use crate::bytes::among;

/// Code within code is followed this deep.
const DEEPEST: usize = 4;
/// A statement that holds more statements than this is taken to destroy anything.
const MOST_INNER: usize = 256;
/// A longer text that destroys nothing is only read this far for what it fills.
const READ_OF_HARMLESS: usize = 64 << 10;
const LONGEST_TEXT: usize = 1000;

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?is-u){text}")).expect("a test uses each pattern")
}

// Most statements match neither of the first two, and need not be read at all.
static MAY_DESTROY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:drop|truncate|delete|update|rename|alter|replace|shutdown|call)\b")
});
static MAY_ACT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:create|into|copy|perform)\b|select\s+(?:\*\s+from\s+)?[\w."]+\s*\("#)
});
static MAY_RUN_STRINGS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\\gexec|\b(?:execute|prepare)\b"));
static SOUNDS_DESTRUCTIVE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:\A|[;()$'/\n]|begin|then|else|loop)[\s!\d]*(?:drop|truncate|delete|update|alter)\b",
    )
});
/// Tells a statement in a string from a sentence.
static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\A\s*(?:(?:drop|truncate|alter|rename|create|insert|with|do)\b|delete\s+from\b|update\b.*\bset\b)",
    )
});

/// Returns the steps of what a client sends to a server. A text that is too long to read, or whose
/// strings the server ends elsewhere than `dialect` says, may destroy anything that its words suggest.
pub fn steps_of_message(text: &[u8], dialect: Dialect, is_dialect_exact: bool) -> Vec<Step> {
    if !MAY_DESTROY.is_match(text) {
        // A cut must not go through a name.
        let cut = text
            .get(..READ_OF_HARMLESS)
            .map_or(text.len(), |start| start.rfind_byteset("(;").unwrap_or(0));
        return if MAY_ACT.is_match(&text[..cut]) {
            steps(&text[..cut], dialect)
        } else {
            Vec::new()
        };
    }
    if text.len() <= LARGEST_SCRIPT && (is_dialect_exact || !text.contains(&b'\\')) {
        return steps(text, dialect);
    }
    let object = if dialect == Dialect::MySql { Object::Server } else { Object::CurrentDatabase };
    let unread = Step::new(Act::Destroys(object), "a statement that the guard cannot read");
    Vec::from_iter(SOUNDS_DESTRUCTIVE.is_match(text).then_some(unread))
}

/// Returns whether a text has a word with which it could destroy something.
pub fn may_destroy(text: &[u8]) -> bool {
    MAY_DESTROY.is_match(text)
}

pub(super) fn may_define_routine(text: &[u8]) -> bool {
    static DEFINES: LazyLock<Regex> = LazyLock::new(|| pattern("function|procedure"));
    DEFINES.is_match(text)
}

/// Returns what the statements do, in their order.
pub fn steps(text: &[u8], dialect: Dialect) -> Vec<Step> {
    let mut reader = Reader { dialect, ..Reader::default() };
    reader.read(text, 0);
    reader.steps
}

/// Returns the statements that destroy data, as they are written, where no server can be asked.
pub(crate) fn destructive(
    text: &[u8],
    dialect: Dialect,
    is_free: &dyn Fn(&Object) -> bool,
) -> Vec<BString> {
    let (mut created, mut found) = (HashSet::new(), Vec::new());
    for step in steps(text, dialect) {
        match step.act {
            Act::Creates(Object::Table(name)) => _ = created.insert(name),
            Act::Destroys(Object::Table(name) | Object::Column(name, _))
                if created.contains(&name) => {}
            Act::Destroys(object) if !is_free(&object) => found.push(step.text),
            _ => {}
        }
    }
    found.dedup();
    found
}

#[derive(Default)]
struct Reader {
    dialect: Dialect,
    steps: Vec<Step>,
    /// There were this many steps when the open transaction began.
    before_transaction: Option<usize>,
    /// An earlier statement has chosen this database.
    database: Option<String>,
    /// An earlier statement may have changed which table a bare name stands for.
    has_new_search_path: bool,
    /// Earlier statements have defined these, by their names.
    routines: HashMap<String, Vec<Step>>,
}

impl Reader {
    fn read(&mut self, text: &[u8], depth: usize) {
        let has_word = |statement: Statement| Cursor::new(&statement, 0).has("EXECUTE PREPARE");
        let runs_strings = MAY_RUN_STRINGS.is_match(text)
            && (text.contains_str(r"\gexec") || statements(text, self.dialect).any(has_word));
        let mut definition: Option<Definition> = None;
        for statement in statements(text, self.dialect) {
            definition = definition.or_else(|| Definition::begun_by(&statement, self.steps.len()));
            self.read_statement(&statement, runs_strings, definition.is_some(), depth);
            // What a routine does happens only when it is called. One that has no end is taken to run.
            if let Some(ended) = definition.take_if(|definition| definition.ends_with(&statement)) {
                let body = self.steps.split_off(ended.first_step.min(self.steps.len()));
                self.routines.insert(ended.name, body);
            }
        }
    }

    fn read_statement(
        &mut self,
        statement: &Statement,
        runs_strings: bool,
        is_definition: bool,
        depth: usize,
    ) {
        let starts = starts_in(statement, is_definition);
        if depth > DEEPEST || starts.len() > MOST_INNER {
            return self.add(Act::Destroys(Object::CurrentDatabase), statement, 0);
        }
        if !is_definition {
            self.follow_setting(statement, depth);
        }
        for start in starts {
            for act in acts_of(Cursor::new(statement, start)) {
                self.add(act, statement, start);
            }
        }
        let first = &statement.words[0];
        let is_block = (first == b"DO" || is_definition && first == b"CREATE")
            && self.dialect != Dialect::MySql;
        if is_block || runs_strings && !among(first, "INSERT COMMENT CREATE RAISE") {
            self.read_strings(statement, is_block, depth + 1);
        }
    }

    fn follow_setting(&mut self, statement: &Statement, depth: usize) {
        let mut words = Cursor::new(statement, 0);
        let is_alone = |words: Cursor| words.rest().is_empty();
        self.has_new_search_path |=
            self.dialect != Dialect::MySql && changes_search_path(statement);
        match words.next_word() {
            // MySQL commits at each change of a table's shape.
            b"BEGIN" | b"START" if depth == 0 && self.dialect != Dialect::MySql => {
                words.take("TRANSACTION");
                if is_alone(words) {
                    self.before_transaction.get_or_insert(self.steps.len());
                }
            }
            b"ROLLBACK" if is_alone(words) && depth == 0 => {
                self.steps.truncate(self.before_transaction.take().unwrap_or(self.steps.len()));
            }
            b"COMMIT" | b"END" | b"PREPARE" => self.before_transaction = None,
            b"USE" => self.database = words.short_name(),
            _ => {}
        }
    }

    /// Takes each string for code. Where the statement joins strings, the names in between are not known.
    fn read_strings(&mut self, statement: &Statement, is_block: bool, depth: usize) {
        let strings: Vec<Vec<u8>> =
            (0..statement.words.len()).filter_map(|index| statement.string(index)).collect();
        if is_block || !Cursor::new(statement, 0).has("| CONCAT CONCAT_WS FORMAT REPLACE") {
            for code in strings.iter().filter(|code| is_block || STATEMENT.is_match(code)) {
                self.read(code, depth);
            }
            return;
        }
        for first in (0..strings.len()).filter(|first| MAY_DESTROY.is_match(&strings[*first])) {
            let pieces =
                strings[first..].iter().take(16).map(|piece| [piece, &b" name "[..]].concat());
            let built = pieces.flatten().collect::<Vec<u8>>().replace("%", "");
            for inner in
                statements(&built, self.dialect).filter(|inner| STATEMENT.is_match(inner.text()))
            {
                for act in acts_of(Cursor::new(&inner, 0)) {
                    match act {
                        Act::Destroys(Object::Database(_) | Object::Server) => {
                            self.add(Act::Destroys(Object::Server), &inner, 0)
                        }
                        Act::Destroys(_) => {
                            self.add(Act::Destroys(Object::CurrentDatabase), &inner, 0)
                        }
                        _ => {}
                    }
                }
            }
        }
    }

    fn add(&mut self, act: Act, statement: &Statement, start: usize) {
        let act = match act {
            Act::Destroys(object) => {
                Act::Destroys(self.qualified(object).unwrap_or(Object::CurrentDatabase))
            }
            Act::Creates(object) if let Some(object) = self.qualified(object.clone()) => {
                Act::Creates(object)
            }
            Act::Fills(object) if let Some(object) = self.qualified(object.clone()) => {
                Act::Fills(object)
            }
            Act::Renames(from, to) => Act::Renames(
                self.qualified(from).unwrap_or(Object::CurrentDatabase),
                self.qualified(to.clone()).unwrap_or(to),
            ),
            // The server does not have it yet.
            Act::Calls(routine) if let Some(body) = self.routines.remove(&routine) => {
                return self.steps.extend(body);
            }
            call @ Act::Calls(_) => call,
            Act::Creates(_) | Act::Fills(_) => return,
        };
        let mut step = Step::new(act, "");
        if step.destroys() {
            let text = statement.text();
            (step.text, step.shown) =
                (text[..text.len().min(LONGEST_TEXT)].into(), statement.shown_from(start));
        }
        self.steps.push(step);
    }

    /// The server is asked before any statement runs, so a name must not depend on the earlier ones.
    fn qualified(&self, mut object: Object) -> Option<Object> {
        match (&mut object, &self.database) {
            (Object::CurrentDatabase, Some(database)) => {
                return Some(Object::Database(database.clone()));
            }
            (
                Object::Table(name)
                | Object::TableAndReferrers(name)
                | Object::Column(name, _)
                | Object::ColumnsOfType(name),
                database,
            ) if name.len() == 1 => {
                if self.has_new_search_path {
                    return None;
                }
                name.splice(..0, database.clone());
            }
            _ => {}
        }
        Some(object)
    }
}

/// Returns where statements begin among the words: at the first, and within one that holds others.
fn starts_in(statement: &Statement, is_definition: bool) -> Vec<usize> {
    const HOLDS_OTHERS: &str = "WITH BEGIN IF ELSIF ELSEIF ELSE CASE WHEN FOR FOREACH WHILE LOOP REPEAT EXCEPTION DECLARE PREPARE COPY SET ANALYZE <";
    const OPENS: &str = "( ) BEGIN ATOMIC THEN ELSE LOOP REPEAT ANALYZE VERBOSE AS IN";
    let words = Cursor::new(statement, 0);
    let holds_others =
        words.is_at(HOLDS_OTHERS) || words.is_at("EXPLAIN") && words.has("ANALYZE ANALYSE");
    if !holds_others && !is_definition {
        return vec![0];
    }
    let begins = |at: &usize| {
        let mut inner = Cursor::new(statement, *at);
        // MariaDB has `SET STATEMENT … FOR`, and elsewhere `FOR UPDATE` only locks.
        (among(&statement.words[at - 1], OPENS)
            || statement.words[at - 1] == b"FOR" && words.is_at("SET"))
            && match inner.next_word() {
                // `THEN DELETE` and `THEN UPDATE SET` belong to a `MERGE`.
                b"DELETE" => inner.is_at("FROM"),
                b"UPDATE" => {
                    !inner.is_at("SET") && inner.rest().iter().take(64).any(|word| word == b"SET")
                }
                word => among(word, "DROP TRUNCATE ALTER RENAME CREATE INSERT CALL PERFORM"),
            }
    };
    [0].into_iter().chain((1..statement.words.len()).filter(begins).take(MOST_INNER)).collect()
}

fn changes_search_path(statement: &Statement) -> bool {
    const SETTINGS: &str = "SEARCH_PATH SCHEMA ROLE AUTHORIZATION";
    let changes = |at: usize| {
        let mut words = Cursor::new(statement, at);
        match words.next_word() {
            b"SET" | b"RESET"
                if at == 0 || among(&statement.words[at - 1], "BEGIN THEN ELSE LOOP") =>
            {
                words.skip("LOCAL SESSION");
                words.is_at(SETTINGS)
            }
            b"SET_CONFIG" => words.take("(") && words.is_at("'search_path' 'role'"),
            _ => false,
        }
    };
    (0..statement.words.len()).any(changes)
}
