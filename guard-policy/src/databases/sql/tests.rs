use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn destructive(text: &[u8], dialect: Dialect) -> Vec<BString> {
    super::destructive(text, dialect, &|_| false)
}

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

fn acts(text: &str, dialect: Dialect) -> String {
    let acts = steps_of_message(text.as_bytes(), dialect, true)
        .into_iter()
        .map(|step| format!("{:?}", step.act));
    acts.collect::<Vec<_>>().join(" ").replace('"', "")
}

#[test]
fn each_statement_names_what_it_touches() {
    let of_postgres = [
        (
            r#"DROP TABLE IF EXISTS Shop.Users, "Orders" CASCADE"#,
            "Destroys(Table([shop, users])) Destroys(Table([Orders]))",
        ),
        (
            "truncate only a, b restart identity cascade",
            "Destroys(TableAndReferrers([a])) Destroys(TableAndReferrers([b]))",
        ),
        (
            "update a x set b = f(c, d), (e, g) = (1, 2), h = array[1, i] from j, k",
            "Destroys(Column([a], b)) Destroys(Column([a], e)) Destroys(Column([a], g)) Destroys(Column([a], h))",
        ),
        (
            "alter table a add b numeric(4, 2), drop constraint c, drop column if exists d",
            "Creates(Column([a], b)) Destroys(Column([a], d))",
        ),
        ("alter table s.a rename to b", "Renames(Table([s, a]), Table([s, b]))"),
        ("alter table a rename b to c", "Renames(Column([a], b), Column([a], c))"),
        ("alter database a rename to b", "Renames(Database(a), Database(b))"),
        ("delete from a where (1 = 1)", "Destroys(Table([a]))"),
        ("delete from a where (1 = 1) and b = 2", ""),
        ("/* /* */ ' */ drop schema a cascade", "Destroys(Schema(a))"),
        ("select 1 as a$b$; drop table c$d", "Destroys(Table([c$d]))"),
        (r#"drop table U&"\0061""#, "Destroys(CurrentDatabase)"),
        ("set search_path = s; drop table a", "Destroys(CurrentDatabase)"),
        ("do 'begin if true then delete from a; end if; end'", "Destroys(Table([a]))"),
        ("do $$ begin execute $q$drop table a$q$; end $$", "Destroys(Table([a]))"),
        ("do $$ begin execute format('truncate %I', t); end $$", "Destroys(CurrentDatabase)"),
        ("do $$ begin execute 'delete from ' || t || ' where id = 1'; end $$", ""),
        ("prepare p as delete from a", "Destroys(Table([a]))"),
        ("copy (delete from a returning *) to stdout", "Destroys(Table([a]))"),
        (
            "with a as (select 1 from b for update) merge into c using a on d when matched then delete",
            "",
        ),
        (
            "create table if not exists a (b int); insert into c values ('drop table d')",
            "Fills(Table([a])) Fills(Table([c]))",
        ),
        ("copy a (b) from stdin", "Fills(Table([a]))"),
        ("create function f() returns void as $$ truncate a $$ language sql", ""),
        (
            "create function f() returns void as $$ truncate a $$ language sql; select f()",
            "Destroys(Table([a]))",
        ),
        (
            "with n as (select id from a limit 1 for update skip locked) update a set b = 1 from n where a.id = n.id",
            "",
        ),
        ("select role from a; drop table b", "Destroys(Table([b]))"),
        (r#"delete from a where not("a"."id" is null)"#, "Destroys(Table([a]))"),
        (
            "alter table a alter b type uuid using null, alter c type int using c::int",
            "Destroys(Column([a], b))",
        ),
        ("select * into b from a", "Creates(Table([b]))"),
        ("SELECT wipe()", "Calls(wipe)"),
        ("select count(*) from a", ""),
    ];
    for (text, expected) in of_postgres {
        assert_eq!(acts(text, Dialect::Postgres), expected, "{text}");
    }
    let of_mysql = [
        ("use Shop; truncate `a b`", "Destroys(Table([Shop, a b]))"),
        ("/*M!100100 drop schema a */", "Destroys(Database(a))"),
        ("select 1--1; drop table a", "Destroys(Table([a]))"),
        ("select 1 as $$; drop table a", "Destroys(Table([a]))"),
        ("create or replace table a (b int)", "Destroys(Table([a])) Creates(Table([a]))"),
        (
            "rename table a to b.c, d to a",
            "Renames(Table([a]), Table([b, c])) Renames(Table([d]), Table([a]))",
        ),
        ("update a x join b on c set x.d = 1", "Destroys(Column([a], d))"),
        ("update a x join b on c set b.d = 1", "Destroys(CurrentDatabase)"),
        ("alter table a truncate partition b", "Destroys(Table([a]))"),
        ("insert into a values (1) on duplicate key update b = 2", "Fills(Table([a]))"),
        (
            "create definer = a@b procedure p() begin truncate a; if b then delete from c; end if; end; drop table d",
            "Destroys(Table([d]))",
        ),
        ("create procedure p() begin truncate a; end; call p()", "Destroys(Table([a]))"),
        ("delete from a where `id` >= 0", "Destroys(Table([a]))"),
        ("drop user 'a'@'localhost'", "Destroys(Role(a))"),
        ("set @s = concat('drop database ', @n); prepare p from @s", "Destroys(Server)"),
    ];
    for (text, expected) in of_mysql {
        assert_eq!(acts(text, Dialect::MySql), expected, "{text}");
    }
}

#[test]
fn what_is_shown_holds_no_value() {
    let found =
        steps(b"update a\n  set b = 'hunter2', c = 4111111111, d = $$x$$ -- e", Dialect::Postgres);
    assert_eq!(found[0].shown, "update a set b = ?, c = ?, d = ?");
}

#[test]
fn a_message_that_cannot_be_read_passes_only_if_it_sounds_harmless() {
    let long = format!("insert into a values ('{} please update me')", "b".repeat(LARGEST_SCRIPT));
    assert_eq!(acts(&long, Dialect::Postgres), "");
    assert_eq!(
        acts(&format!("{long};\ntruncate a"), Dialect::Postgres),
        "Destroys(CurrentDatabase)"
    );
    assert!(
        steps_of_message(br"select 'a\''; drop table b", Dialect::Postgres, false)[0].destroys()
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_order_of_sql_words_panics(
        text in r#"((drop|alter|update|delete|create|do|execute|rename|with|set|table|from|to|where|a|[(),.;'"`$|%@=é\\]|\$\$|/\*!?|\*/) ?){0,24}"#,
    ) {
        for dialect in [Dialect::Standard, Dialect::Postgres, Dialect::MySql] {
            let (quick, whole) = (steps_of_message(text.as_bytes(), dialect, true), steps(text.as_bytes(), dialect));
            prop_assert!(quick.iter().any(Step::destroys) || !whole.iter().any(|step| step.destroys() && may_destroy(&step.text)));
        }
    }
}
