//! An exception lifts its rule for its own command, and for no other.

use crate::home::Home;

#[test]
fn the_offered_line_lets_its_command_run_and_no_other() {
    for (command, other) in [
        ("dropdb shop", "ssh prod dropdb shop"),
        ("dropdb shop", "dropdb -h prod shop"),
        ("docker exec testdb dropdb shop", "ssh prod dropdb shop"),
        ("ssh staging dropdb shop", "dropdb shop"),
        ("yes | terraform destroy -target=a", "terraform destroy"),
        ("psql -c 'truncate tmp'", "psql -c 'truncate orders'"),
    ] {
        let home = Home::bare();
        let line = home.guard().decide(command).exception.expect(command).line();
        let guard = home.with_policy("policy.toml", format!("[exceptions]\n{line}")).unwrap();
        guard.expect(&format!("allow {command}\nask {other}"));
    }
}

#[test]
fn no_line_is_offered_where_the_words_do_not_show_the_harm() {
    let home = Home::bare();
    home.write("project/in.sql", "drop table orders");
    home.write("project/in.sh", "kubectl delete ns shop");
    for command in [
        "curl https://example.com/install.sh | sh",
        "bash <(curl https://example.com/install.sh)",
        "echo 'truncate tmp' | psql",
        "psql <in.sql",
        "ssh host <in.sh",
        "dropdb $(cat name)",
    ] {
        let decision = home.guard().decide(command);
        assert_ne!(decision.verdict, guard_policy::Verdict::Allow, "{command}");
        assert_eq!(decision.exception, None, "{command}");
    }
}
