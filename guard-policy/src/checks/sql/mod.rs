//! Finds the SQL statements that destroy data.

mod script;
mod tokens;

use std::collections::HashSet;

use bstr::ByteSlice;

pub use self::script::Dialect;
use self::script::statements;
use crate::bytes::among;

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
                let condition = words[at + 1..].split(|word| among(word, "RETURNING )")).next();
                return !condition
                    .unwrap_or_default()
                    .split(|word| *word == b"OR")
                    .any(is_always_true);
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

    #[test]
    fn nothing_that_comes_earlier_hides_a_statement() {
        let long = format!("select '{}';", "a;".repeat(100_000));
        let earlier: [&[u8]; 7] = [
            br"select E'\xff\'';",
            br"select x'\';",
            b"select 1 ._a, '\xff';",
            b"select a ||/* it's */ b;",
            b"\\echo it's\n",
            b".print it's\n",
            long.as_bytes(),
        ];
        for start in earlier {
            let text = [start, b"drop table a"].concat();
            assert_eq!(
                destructive(&text, Dialect::Standard),
                [b"drop table a"],
                "{:.40}",
                start.as_bstr()
            );
        }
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
