//! Which questions about databases are left to the relay, and what it then asks.

use bstr::BString;
use guard_policy::databases::{Destruction, Language, LocalDatabases};
use guard_policy::{Caller, Command, Decision, Effect, Verdict};

use crate::home::{Guard, Home};

/// PostgreSQL and Redis listen on this machine.
struct InSession<'a> {
    variable: Option<(&'a str, &'a str)>,
}

impl Caller for InSession<'_> {
    fn env(&self, name: &str) -> Option<BString> {
        self.variable.filter(|(own, _)| *own == name).map(|(_, value)| value.into())
    }

    fn local_databases(&self) -> Option<LocalDatabases> {
        let sockets = vec!["/run/postgresql/.s.PGSQL.5432".into()];
        Some(LocalDatabases {
            ports: vec![5432, 6379],
            sockets,
            has_sql: true,
            reaches_remote: false,
        })
    }
}

fn command(guard: &Guard, text: &str) -> Command {
    Command::typed(
        shlex::split(text).unwrap().into_iter().map(Into::into).collect(),
        &guard.home.project,
    )
}

fn judge(guard: &Guard, text: &str) -> Decision {
    let (first, rest) = text.split_once(' ').unwrap();
    let variable = first.split_once('=');
    let command = command(guard, if variable.is_some() { rest } else { text });
    guard.policy.judge(&command, &InSession { variable }, &guard.workspace)
}

fn is_left_to_relay(guard: &Guard, text: &str) -> bool {
    let mut decision = judge(guard, text);
    assert_eq!(decision.verdict, Verdict::Ask, "{text}");
    let is_left = decision.leave_to_relay().is_some();
    assert_eq!(decision.effects.contains(&Effect::DestroysData), !is_left, "{text}");
    is_left
}

#[test]
fn a_client_asks_at_the_command_line_unless_the_relay_will_read_it() {
    let home = Home::bare();
    let guard = home.guard();
    for text in [
        "dropdb shop",
        "psql -h ::1 -c 'truncate a'",
        "psql postgres://app:p%40ss@localhost/shop -c 'drop table a'",
        "redis-cli flushall",
    ] {
        assert!(is_left_to_relay(&guard, text), "{text}");
    }
    let elsewhere = [
        "dropdb -h db.example.com shop",
        "dropdb -p 5999 shop",
        "PGHOST=db.example.com dropdb shop",
        "PGSSLMODE=require dropdb shop",
        "psql 'host=db.example.com dbname=shop' -c 'truncate a'",
        "psql service=production -c 'truncate a'",
        "mysql -e 'truncate a'",
        "redis-cli -u rediss://localhost flushall",
        "redis-cli -h cache flushall",
        "rails runner User.delete_all",
        "mongosh --eval 'db.dropDatabase()'",
    ];
    for text in elsewhere {
        assert!(!is_left_to_relay(&guard, text), "{text}");
    }
    let strict = home.with_policy("strict.toml", "profile = 'strict'").unwrap();
    assert!(!is_left_to_relay(&strict, "dropdb shop"));
}

#[test]
fn a_reset_is_left_to_the_relay_only_if_the_settings_point_at_this_machine() {
    let local = "default:\n  adapter: postgresql\n  host: localhost\n# host: db.example.com\nproduction:\n  url: <%= ENV['URL'] %>\n";
    let cases = [
        ("config/database.yml", local, "bundle exec rails db:reset", true),
        ("config/database.yml", local, "RAILS_ENV=production rails db:reset", false),
        (
            "config/database.yml",
            "adapter: postgresql\nhost: db.example.com\n",
            "rails db:reset",
            false,
        ),
        (
            "shop/settings.py",
            "'ENGINE': 'django.db.backends.postgresql', 'HOST': '127.0.0.1'",
            "python3 manage.py flush",
            true,
        ),
        (
            "shop/settings.py",
            "'ENGINE': 'django.db.backends.sqlite3'",
            "python3 manage.py flush",
            false,
        ),
        (
            ".env",
            "\u{feff}DATABASE_URL=\"postgresql://app@localhost:5432/shop\"\r\n",
            "npx prisma migrate reset",
            true,
        ),
        (
            ".env",
            "DATABASE_URL=postgresql://app@proxy.example.com:4711/shop",
            "npx prisma migrate reset",
            false,
        ),
        (
            ".env",
            "DB_HOST=127.0.0.1\nTURSO_URL=libsql://shop.example.com",
            "npx drizzle-kit push --force",
            false,
        ),
        ("README.md", "", "RAILS_ENV=test rails db:reset", true),
        ("README.md", "", "rails db:reset", false),
    ];
    for (file, content, text, is_left) in cases {
        let home = Home::bare();
        std::fs::create_dir_all(home.project.join(file).parent().unwrap()).unwrap();
        std::fs::write(home.project.join(file), content).unwrap();
        assert_eq!(is_left_to_relay(&home.guard(), text), is_left, "{text} with {content}");
    }
}

#[test]
fn a_test_database_is_free_also_where_no_relay_reads() {
    let home = Home::bare();
    home.guard().expect(
        r"allow dropdb --if-exists -U app shop_test
          allow docker exec db psql -U app -c 'drop database test_shop'
          allow psql shop_test -c 'truncate users'
          allow mysql shop_test -e 'truncate users'
          allow mysqladmin -f drop shop_test
          ask dropdb latest
          ask psql shop_test -c 'drop database shop'
          ask psql shop_test -c '\c shop' -c 'truncate users'
          ask psql 'dbname=shop user=app_test' -c 'truncate users'
          ask mysql shop_test -e 'use shop; truncate users'
          ask mysql shop_test -e 'truncate shop.users'",
    );
    let own = home.with_policy("names.toml", "test_databases = ['scratch_*']").unwrap();
    own.expect("allow dropdb scratch_1\n ask dropdb shop_test");
}

#[test]
fn rails_may_reset_its_file_for_tests_and_no_other() {
    let home = Home::bare();
    std::fs::create_dir_all(home.project.join("storage")).unwrap();
    std::fs::write(home.project.join("storage/test.sqlite3"), "rows").unwrap();
    home.guard().expect(
        "allow RAILS_ENV=test rails db:reset
         ask RAILS_ENV=test rails db:drop:all
         ask NODE_ENV=test rails db:reset",
    );
}

#[test]
fn the_policy_for_a_command_holds_for_its_statements() {
    let home = Home::bare();
    let destruction = |server: &str| Destruction {
        language: Language::Sql,
        server: "127.0.0.1:5432".into(),
        database: "shop".into(),
        statement: "truncate users".into(),
        lost: vec![[server, "shop", "public", "users"].map(String::from).into()],
    };
    let of_script = |guard: &Guard, server| {
        guard.policy.judge_statement(&destruction(server), &command(guard, "python3 seed.py"), None)
    };
    let (asked, guard) = (of_script(&home.guard(), "one"), home.guard());
    assert_eq!(
        (asked.verdict, asked.loss.as_deref()),
        (Verdict::Ask, Some("users in the database shop, by `truncate users`"))
    );
    assert!(!asked.scope.covers(&of_script(&guard, "another").scope));

    let denies = home.with_policy("deny.toml", "[rules]\ndatabases = 'deny'").unwrap();
    assert_eq!(of_script(&denies, "one").verdict, Verdict::Deny);
    assert!(judge(&denies, "dropdb shop").leave_to_relay().is_none());
    assert!(
        !home
            .with_policy("off.toml", "[rules]\ndatabases = 'off'")
            .unwrap()
            .policy
            .reads_databases()
    );

    let lifts = home.with_policy("lift.toml", "[exceptions]\n'databases.drop' = ['dropdb demo']\n'databases.sql' = ['python3 seed.py']").unwrap();
    assert!(judge(&lifts, "dropdb demo").effects.contains(&Effect::DestroysData));
    assert_eq!(of_script(&lifts, "one").verdict, Verdict::Allow);
}
