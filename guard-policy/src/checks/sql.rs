//! Reads SQL far enough to tell statements from words in strings and comments.

use std::collections::HashSet;

use bstr::ByteSlice;

use crate::bytes::among;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Standard,
    /// Backslashes escape in strings, `#` starts a comment, and `/*! … */` is run.
    MySql,
}

struct Statement<'a> {
    /// As written, from its first word on.
    text: &'a [u8],
    /// Upper-case words and marks. A string or a quoted name stays as it is.
    words: Vec<Vec<u8>>,
}

fn statements(text: &[u8], dialect: Dialect) -> Vec<Statement<'_>> {
    let mut start = text;
    let (mut all, mut words, mut rest) = (Vec::new(), Vec::<Vec<u8>>::new(), text);
    let after = |text: &[u8], from: usize, end: &[u8]| {
        text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
    };
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || *byte >= 0x80;
    let mysql = dialect == Dialect::MySql;
    while let Some(first) = rest.first() {
        if words.is_empty() {
            start = rest;
        }
        let mut ends = false;
        let length = match rest {
            [b'-', b'-', ..] => after(rest, 0, b"\n"),
            [b'#', ..] if mysql => after(rest, 0, b"\n"),
            [b'/', b'*', b'!', tail @ ..] if mysql => {
                3 + tail.iter().take_while(|it| it.is_ascii_digit()).count()
            }
            [b'/', b'*', ..] => after(rest, 2, b"*/"),
            [b'\'' | b'"' | b'`', ..] => {
                let escapes = mysql || words.last().is_some_and(|word| word == b"E");
                let length = quoted_length(rest, escapes);
                words.push(rest[..length].to_vec());
                length
            }
            [b'$', tail @ ..] if tail.iter().find(|it| !is_word(it)) == Some(&b'$') => {
                let tag = &rest[..after(rest, 1, b"$")];
                // The body of DO is run at once; any other is only text.
                ends = words.first().is_none_or(|it| it == b"DO" || it == b"END");
                if ends { tag.len() } else { after(rest, tag.len(), tag) }
            }
            // A client's own command, such as `\c shop` or `.mode csv`, ends with its line.
            [b'\\' | b'.', ..] if words.is_empty() || *first == b'\\' => {
                ends = true;
                after(rest, 0, b"\n").min(after(rest, 0, b";"))
            }
            _ if is_word(first) => {
                let length = rest.iter().take_while(|it| is_word(it)).count();
                words.push(rest[..length].to_ascii_uppercase());
                length
            }
            _ => {
                ends = *first == b';';
                words.extend((!ends && !first.is_ascii_whitespace()).then(|| vec![*first]));
                1
            }
        };
        if ends {
            let text = &start[..start.len() - rest.len()];
            all.push(Statement { text, words: std::mem::take(&mut words) });
        }
        rest = &rest[length..];
    }
    all.push(Statement { text: start, words });
    all
}

fn quoted_length(text: &[u8], escapes: bool) -> usize {
    let mut at = 1;
    while let Some(byte) = text.get(at) {
        at += if escapes && *byte == b'\\' { 2 } else { 1 };
        if *byte == text[0] {
            break;
        }
    }
    at.min(text.len())
}

/// Whether the words up to the closing parenthesis have a `WHERE` that can be false.
fn is_limited(words: &[&[u8]]) -> bool {
    let mut depth = 0;
    for (at, word) in words.iter().enumerate() {
        match *word {
            b"(" => depth += 1,
            b")" if depth == 0 => break,
            b")" => depth -= 1,
            b"LIMIT" if depth == 0 => return true,
            b"WHERE" if depth == 0 => {
                let condition = words[at + 1..].split(|it| among(it, "RETURNING )")).next();
                return !condition.unwrap_or_default().split(|it| *it == b"OR").any(is_always_true);
            }
            _ => {}
        }
    }
    false
}

fn is_always_true(condition: &[&[u8]]) -> bool {
    match condition {
        [b"TRUE" | b"1"] | [b"ID", b">", b"0"] | [b"ID", b"IS", b"NOT", b"NULL"] => true,
        [left, b"=", right] => left == right,
        _ => false,
    }
}

fn harms(words: &[&[u8]]) -> bool {
    const HOLDS_DATA: &str = "TABLE TABLES DATABASE SCHEMA OWNED KEYSPACE TABLESPACE USER ROLE";
    const REBUILDABLE: &str =
        "CONSTRAINT DEFAULT NOT INDEX KEY PRIMARY FOREIGN CHECK IDENTITY EXPRESSION";
    let drops_part = |pair: &[&[u8]]| pair[0] == b"DROP" && !among(pair[1], REBUILDABLE);
    match words {
        [b"DROP", b"TYPE" | b"EXTENSION" | b"DOMAIN", .., b"CASCADE"] => true,
        [b"DROP", kind, ..] => among(kind, HOLDS_DATA),
        [b"TRUNCATE", next, ..] => *next != b"(",
        [b"DELETE" | b"UPDATE", rest @ ..] => !is_limited(rest),
        [b"ALTER", b"TABLE", rest @ ..] => rest.windows(2).any(drops_part),
        _ => false,
    }
}

/// A statement of more words is examined only at its start and at this many inner statements.
const MOST_INNER: usize = 256;

/// The statements that destroy data, as they are written.
pub fn destructive(text: &[u8], dialect: Dialect) -> Vec<&[u8]> {
    let all = statements(text, dialect);
    let (mut created, mut found) = (HashSet::new(), Vec::new());
    // How many had been found when the open transaction began.
    let mut before_transaction = None;
    for statement in &all {
        let words: Vec<&[u8]> = statement.words.iter().map(Vec::as_slice).collect();
        match words[..] {
            // MySQL commits at each change of a table's shape.
            [b"BEGIN"] | [b"BEGIN" | b"START", b"TRANSACTION"] if dialect == Dialect::Standard => {
                before_transaction.get_or_insert(found.len());
            }
            [b"ROLLBACK"] => found.truncate(before_transaction.take().unwrap_or(found.len())),
            [b"COMMIT" | b"END", ..] => before_transaction = None,
            [b"CREATE", b"TABLE", name, b"(" | b"AS", ..]
            | [b"CREATE", b"TEMP" | b"TEMPORARY", b"TABLE", name, b"(" | b"AS", ..] => {
                created.insert(name);
            }
            [b"DROP" | b"TRUNCATE", b"TABLE", name] | [b"DELETE", b"FROM", name]
                if created.contains(name) => {}
            _ if harms_within(&words) => found.push(statement.text),
            _ => {}
        }
    }
    let mut words = all.iter().flat_map(|statement| &statement.words);
    if text.contains_str(r"\gexec") || words.any(|word| among(word, "EXECUTE PREPARE")) {
        let strings = text.split_str("'").skip(1).step_by(2);
        found.extend(strings.filter(|string| is_harmful_string(string, dialect)));
    }
    found
}

fn harms_within(words: &[&[u8]]) -> bool {
    let nests = words.first().is_some_and(|first| among(first, "WITH BEGIN IF FOR ELSE DECLARE"))
        || words.starts_with(&[b"EXPLAIN"]) && words.contains(&&b"ANALYZE"[..]);
    let opens = |at: &usize| among(words[at - 1], "( ) BEGIN THEN ELSE LOOP ANALYZE VERBOSE");
    let inner = (1..words.len()).filter(|_| nests).filter(opens).take(MOST_INNER);
    [0].into_iter().chain(inner).any(|at| harms(&words[at..]))
}

/// For a script that builds statements and runs them. A table's name is often joined on.
fn is_harmful_string(string: &[u8], dialect: Dialect) -> bool {
    let completed = [string, b" name"].concat();
    statements(&completed, dialect).first().is_some_and(|first| {
        let words: Vec<&[u8]> = first.words.iter().map(Vec::as_slice).collect();
        harms(&words) && among(words[0], "DROP TRUNCATE")
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn statements_count_and_words_do_not() {
        let harmful = [
            "select 1; /* x */ DrOp\ntable a",
            "delete from a where 1=1",
            "delete from a where 'b' = 'b'",
            r#"create table "a" (b int); drop table "c""#,
            "update a set b = (select c from d where e)",
            "with gone as (delete from a returning *) select * from gone where b",
            "do $x$ begin truncate a; end $x$",
            "\\c shop\ndrop schema public cascade",
            "alter table a drop column b",
            "select 'a\\'; drop table b",
            "explain analyze delete from a",
            "select 'drop table ' || name from tables \\gexec",
            "do $$ begin execute 'truncate a'; end $$",
            "begin; delete from a; commit; rollback",
            "begin; delete from a",
            "create table if not exists a (b int); drop table a",
        ];
        for text in harmful {
            assert!(!destructive(text.as_bytes(), Dialect::Standard).is_empty(), "{text}");
        }
        let harmless = [
            "select 'it''s; drop table a'",
            "-- drop table a",
            "select $$; drop table a$$",
            "delete from a where id = 3",
            "explain delete from a",
            "create table a (b int references c on delete cascade)",
            "insert into a values (1) on conflict (b) do update set c = 1",
            "alter table a alter b drop not null",
            "drop index a",
            r#"update "User" set "a" = 1 where "email" = 'a@b'"#,
            "begin; delete from a; rollback",
            "create temp table a (b int); drop table a",
        ];
        for text in harmless {
            assert!(destructive(text.as_bytes(), Dialect::Standard).is_empty(), "{text}");
        }
        assert!(destructive(br"select 'a\'; drop table b'", Dialect::MySql).is_empty());
        assert!(!destructive(b"/*!40000 drop database a */", Dialect::MySql).is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_string_hides_what_is_in_it_and_nothing_else(inside in r#"(drop table a|[-;'"$/*\\ \n#é]){0,12}"#) {
            destructive(inside.as_bytes(), Dialect::MySql);
            let query = format!("select '{}'", inside.replace('\'', "''"));
            prop_assert!(destructive(query.as_bytes(), Dialect::Standard).is_empty());
            let followed = format!("{query}; drop table a");
            prop_assert_eq!(destructive(followed.as_bytes(), Dialect::Standard), [b"drop table a"]);
        }
    }
}
