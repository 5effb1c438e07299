//! A session cannot take a project's rules away from the next one.

use guard_policy::{KeptPolicy, Sources, TrustStore};

use crate::home::Home;

const POLICY: &str = "project/.guard-ebpf.toml";

fn home_with_rules() -> Home {
    let home = Home::clean();
    home.write(
        POLICY,
        "lists = { deny = ['^deploy'], deny_files = ['deny.txt'] }\nrules.kubernetes = 'off'",
    );
    home.write("project/deny.txt", "^launch");
    for file in Sources::read(&home.options(), &home.person()).unwrap().untrusted() {
        TrustStore::update(&home.person(), |store| store.pin(&file.path, &file.digest)).unwrap();
    }
    home
}

/// Runs shell text between the start and the end of a session.
fn in_session(home: &Home, text: &str) {
    let sources = Sources::read(&home.options(), &home.person()).unwrap();
    sources.keep().unwrap();
    home.run(text);
    sources.drop_kept_if_unchanged(&home.project).unwrap();
}

#[test]
fn rules_outlast_whatever_a_session_does_to_their_files() {
    let home = home_with_rules();
    for (text, loosened) in [
        ("git stash -u", "allow"),
        ("true", "allow"),
        ("git stash pop; rm deny.txt", "allow"),
        (": >deny.txt", "ask"),
        ("echo 'version = 1' >.guard-ebpf.toml", "ask"),
    ] {
        in_session(&home, text);
        home.guard().expect(&format!("deny deploy\ndeny launch\n{loosened} helm uninstall a"));
    }
    assert!(home.guard().policy.warnings()[0].contains("earlier rules stay in force"));
    KeptPolicy::release(&home.person(), &home.project).unwrap();
    home.guard().expect("allow deploy\nallow launch");
}

#[test]
fn a_persons_edit_between_sessions_applies() {
    let home = home_with_rules();
    in_session(&home, "git stash -u; git stash pop");
    home.write(POLICY, "lists.deny = ['^launch']");
    home.guard().expect("allow deploy\ndeny launch");
}

#[test]
fn going_back_to_the_trusted_version_drops_no_later_rule() {
    let home = home_with_rules();
    home.run("git add .; git commit -qm rules");
    home.write(POLICY, "rules.kubernetes = 'deny'");
    in_session(&home, "git checkout .guard-ebpf.toml");
    home.guard().expect("deny helm uninstall a");
}

#[test]
fn a_policy_that_links_into_a_project_is_protected_there() {
    let home = Home::bare();
    home.write("project/dotfiles/policy.toml", "lists.deny = ['^deploy']");
    home.run(
        "mkdir -p ~/.config/guard-ebpf; ln -s $PWD/dotfiles/policy.toml ~/.config/guard-ebpf/",
    );
    home.guard().expect("deny deploy\ndeny echo >dotfiles/policy.toml");
}
