//! Says what one statement does.

use super::cursor::Cursor;
use crate::bytes::among;
use crate::databases::{Act, Name, Object};

/// In `ALTER TABLE`, these follow `ADD`, `DROP` or `RENAME` where no column does.
const NO_COLUMN: &str = "CONSTRAINT INDEX KEY PRIMARY FOREIGN UNIQUE CHECK";

/// Where a statement destroys something and its name cannot be read, that can be anything in the database.
pub fn acts_of(mut words: Cursor) -> Vec<Act> {
    let destroys = |objects: Option<Vec<Object>>| {
        objects.unwrap_or(vec![Object::CurrentDatabase]).into_iter().map(Act::Destroys).collect()
    };
    match words.next_word() {
        b"DROP" => destroys(dropped(words)),
        b"TRUNCATE" if !words.is_at("(") => destroys(truncated(words)),
        b"DELETE" if !is_limited(words) => destroys(emptied(words)),
        b"UPDATE" if !is_limited(words) => destroys(overwritten(words)),
        b"SHUTDOWN" if words.is_mysql() => vec![Act::Destroys(Object::Server)],
        b"ALTER" => altered(words),
        b"RENAME" if words.take("TABLE TABLES") => renamed_tables(words),
        b"CREATE" => created(words),
        b"INSERT" | b"REPLACE" | b"MERGE" | b"LOAD" if words.seek("INTO") => {
            words.take("TABLE");
            Vec::from_iter(words.name().map(Object::Table).map(Act::Fills))
        }
        b"COPY" => Vec::from_iter(
            words.name().filter(|_| words.seek("FROM")).map(Object::Table).map(Act::Fills),
        ),
        b"CALL" | b"PERFORM" => Vec::from_iter(words.short_name().map(Act::Calls)),
        b"SELECT" if !words.is_mysql() => {
            Vec::from_iter(called_alone(words).map(Act::Calls).or_else(|| selected_into(words)))
        }
        _ => Vec::new(),
    }
}

/// Whether the words up to the closing parenthesis have a `WHERE` that can be false.
fn is_limited(mut words: Cursor) -> bool {
    let mut to_limit = words;
    if to_limit.seek("LIMIT") {
        return true;
    }
    if !words.seek("WHERE") {
        return false;
    }
    // The condition without its parentheses, quotes and qualifiers, as ORMs write those.
    let (mut condition, mut depth, mut has_groups) = (Vec::<Vec<u8>>::new(), 0, false);
    for word in words.rest() {
        match &word[..] {
            b"RETURNING" | b")" if depth == 0 => break,
            b"(" => (depth, has_groups) = (depth + 1, true),
            b")" => depth -= 1,
            b"." => _ = condition.pop(),
            _ if word[1..].eq_ignore_ascii_case(b"id\"") || word.eq_ignore_ascii_case(b"`id`") => {
                condition.push(b"ID".into())
            }
            _ => condition.push(word.clone()),
        }
    }
    let is_grouped = has_groups && condition.iter().any(|word| word == b"AND");
    let compares_tables = words.has(".") && condition.iter().any(|word| word == b"=");
    let holds =
        |part: &[Vec<u8>]| is_always_true(part) || !compares_tables && is_self_comparison(part);
    is_grouped || !condition.split(|word| word == b"OR").any(holds)
}

fn is_always_true(condition: &[Vec<u8>]) -> bool {
    condition.len() <= 4
        && among(
            &condition.concat(),
            "TRUE 1 ID>0 ID>=0 ID>=1 ID>-1 ID<>0 ID!=0 IDISNOTNULL NOTIDISNULL",
        )
}

fn is_self_comparison(condition: &[Vec<u8>]) -> bool {
    matches!(condition, [left, equals, right] if equals == b"=" && left == right && left != b"?")
}

/// The kinds of objects that have a name of one part.
fn named(kind: &[u8], name: Name, is_mysql: bool) -> Option<Object> {
    match (kind, name.last()?.clone()) {
        (b"TABLE" | b"TABLES", _) => Some(Object::Table(name)),
        (b"SCHEMA", last) if !is_mysql => Some(Object::Schema(last)),
        (b"DATABASE" | b"SCHEMA" | b"KEYSPACE", last) => Some(Object::Database(last)),
        (b"USER" | b"ROLE", last) => Some(Object::Role(last)),
        _ => None,
    }
}

fn dropped(mut words: Cursor) -> Option<Vec<Object>> {
    let (kind, is_mysql, cascades) = (words.next_word(), words.is_mysql(), words.has("CASCADE"));
    words.take_phrase("IF EXISTS");
    match kind {
        b"TYPE" | b"DOMAIN" if cascades => {
            Some(words.names()?.into_iter().map(Object::ColumnsOfType).collect())
        }
        b"EXTENSION" if cascades => None,
        b"OWNED" | b"TABLESPACE" => None,
        _ => match (named(kind, vec![String::new()], is_mysql), words.names()) {
            (None, _) => Some(Vec::new()),
            (Some(Object::Database(_)), None) => Some(vec![Object::Server]),
            (_, names) => names?.into_iter().map(|name| named(kind, name, is_mysql)).collect(),
        },
    }
}

fn truncated(mut words: Cursor) -> Option<Vec<Object>> {
    words.take("TABLE");
    let object = if words.has("CASCADE") { Object::TableAndReferrers } else { Object::Table };
    Some(words.names()?.into_iter().map(object).collect())
}

fn emptied(mut words: Cursor) -> Option<Vec<Object>> {
    words.skip("LOW_PRIORITY QUICK IGNORE");
    // MySQL can delete from several tables, which it names by their aliases.
    if !words.take("FROM") || words.is_mysql() && words.has("USING") {
        return None;
    }
    Some(words.names()?.into_iter().map(Object::Table).collect())
}

fn overwritten(mut words: Cursor) -> Option<Vec<Object>> {
    words.skip("LOW_PRIORITY IGNORE ONLY");
    let table = words.name()?;
    words.take("AS");
    let alias = if words.is_at("SET JOIN INNER LEFT ,") {
        table.last().cloned()
    } else {
        words.short_name()
    };
    let is_alone = words.is_at("SET");
    words.seek("SET").then_some(())?;
    let mut columns = Vec::new();
    loop {
        let is_list = words.take("(");
        for name in words.names()? {
            let column = match &name[..] {
                [column, ..] if !words.is_mysql() => column,
                [column] if is_alone => column,
                [.., of, column] if Some(of) == alias.as_ref() => column,
                _ => return None,
            };
            columns.push(Object::Column(table.clone(), column.clone()));
        }
        if is_list {
            words.take(")");
        }
        // A comma in what follows the assignments is followed by no `=`.
        if !seek_assignment(&mut words) {
            return Some(columns);
        }
    }
}

fn seek_assignment(words: &mut Cursor) -> bool {
    while words.seek(",") {
        let mut next = *words;
        if next.is_at("(") || next.name().is_some() && next.is_at("= [") {
            return true;
        }
    }
    false
}

fn created(mut words: Cursor) -> Vec<Act> {
    let replaces = words.take_phrase("OR REPLACE");
    let is_temporary = words.has("TEMP TEMPORARY");
    words.skip("GLOBAL LOCAL TEMP TEMPORARY UNLOGGED");
    let (kind, may_exist) = (words.next_word(), words.take_phrase("IF NOT EXISTS"));
    match words.name().and_then(|name| named(kind, name, words.is_mysql())) {
        Some(object) if replaces && !is_temporary => {
            vec![Act::Destroys(object.clone()), Act::Creates(object)]
        }
        Some(table @ Object::Table(_)) if may_exist => vec![Act::Fills(table)],
        object => Vec::from_iter(object.map(Act::Creates)),
    }
}

fn altered(mut words: Cursor) -> Vec<Act> {
    words.skip("ONLINE IGNORE");
    let (kind, is_mysql) = (words.next_word(), words.is_mysql());
    words.take_phrase("IF EXISTS");
    words.take("ONLY");
    let Some(name) = words.name() else {
        let may_drop = kind == b"TABLE" && words.has("DROP") && !words.has(NO_COLUMN);
        return Vec::from_iter(may_drop.then_some(Act::Destroys(Object::CurrentDatabase)));
    };
    if kind != b"TABLE" {
        let to =
            words.take_phrase("RENAME TO").then(|| named(kind, words.name()?, is_mysql)).flatten();
        return Vec::from_iter(
            named(kind, name, is_mysql).zip(to).map(|(from, to)| Act::Renames(from, to)),
        );
    }
    words.take("*");
    let mut acts = Vec::from_iter(changed_part(words, &name));
    while words.seek(",") {
        acts.extend(changed_part(words, &name));
    }
    acts
}

/// Reads one clause of an `ALTER TABLE`.
fn changed_part(mut words: Cursor, table: &Name) -> Option<Act> {
    let column = |words: &mut Cursor| {
        words.take("COLUMN");
        let _ = words.take_phrase("IF EXISTS") || words.take_phrase("IF NOT EXISTS");
        Some(Object::Column(table.clone(), words.short_name()?))
    };
    let (whole, (own_name, qualifiers)) = (Object::Table(table.clone()), table.split_last()?);
    let verb = words.next_word();
    if words.is_at(NO_COLUMN) {
        return None;
    }
    match verb {
        b"DROP" | b"TRUNCATE" | b"DISCARD"
            if words.is_mysql() && words.is_at("PARTITION TABLESPACE SYSTEM") =>
        {
            Some(Act::Destroys(whole))
        }
        b"DROP" => Some(Act::Destroys(column(&mut words).unwrap_or(whole))),
        // A new type whose values do not come from the old ones overwrites them all.
        b"ALTER" => {
            words.take("COLUMN");
            let (name, mut clause_end) = (words.short_name()?, words);
            clause_end.seek(",");
            let has_expression =
                words.seek("USING") && words.rest().len() > clause_end.rest().len();
            (has_expression && !words.mentions(&name))
                .then(|| Act::Destroys(Object::Column(table.clone(), name)))
        }
        b"ADD" => column(&mut words).map(Act::Creates),
        b"CHANGE" => Some(Act::Renames(column(&mut words)?, column(&mut words)?))
            .filter(|act| !matches!(act, Act::Renames(from, to) if from == to)),
        b"RENAME" if words.take("TO AS") || words.is_mysql() && !words.is_at("COLUMN") => {
            let name = words.name()?;
            let to = if words.is_mysql() { name } else { [qualifiers, &name].concat() };
            Some(Act::Renames(whole, Object::Table(to)))
        }
        b"RENAME" => {
            let from = column(&mut words).filter(|_| words.take("TO"))?;
            Some(Act::Renames(from, column(&mut words)?))
        }
        b"SET" if words.take("SCHEMA") => {
            Some(Act::Renames(whole, Object::Table(vec![words.short_name()?, own_name.clone()])))
        }
        _ => None,
    }
}

fn renamed_tables(mut words: Cursor) -> Vec<Act> {
    let mut acts = Vec::new();
    words.take_phrase("IF EXISTS");
    while let Some(from) = words.name()
        && words.seek("TO")
        && let Some(to) = words.name()
    {
        acts.push(Act::Renames(Object::Table(from), Object::Table(to)));
        words.take(",");
    }
    acts
}

/// Returns the function of a `SELECT` that does nothing but call it, unless it is one of the server's own.
fn called_alone(mut words: Cursor) -> Option<String> {
    words.take_phrase("* FROM");
    let name = words.name().filter(|name| !name[0].starts_with("pg_"))?.pop()?;
    (words.take("(") && words.seek(")") && !words.has("FROM")).then_some(name)
}

fn selected_into(mut words: Cursor) -> Option<Act> {
    words.seek("INTO").then_some(())?;
    words.skip("TEMP TEMPORARY UNLOGGED TABLE");
    Some(Act::Creates(Object::Table(words.name()?)))
}
