//! `log replay` and `log suggest`.

use guard_policy::Verdict;
use guard_protocol::event::Answer;
use serde_json::json;

use crate::rig::{Rig, Script, ruling, words};

fn with_policy(rig: &Rig, text: &str) {
    std::fs::write(rig.project.join("new.toml"), text).unwrap();
}

/// Each difference as `command: before after count depends_on`.
fn replayed(rig: &Rig, flags: &str) -> Vec<String> {
    let brief = |object: serde_json::Value| {
        let argv: Vec<String> = serde_json::from_value(object["argv"].clone()).unwrap();
        let facts =
            ["recorded_verdict", "verdict", "count", "depends_on"].map(|name| &object[name]);
        let facts = facts.iter().filter(|fact| !fact.is_null()).map(|fact| fact.to_string());
        format!("{}: {}", argv.join(" "), facts.collect::<Vec<_>>().join(" ").replace('"', ""))
    };
    rig.json(&format!("log replay {flags}")).into_iter().map(brief).collect()
}

fn approve(session: &Script, agent: u64, rule: &str, lines: &[&str]) {
    for line in lines.iter() {
        session.ask(Some(agent), line, rule, Answer::Once);
    }
}

#[test]
fn replay_shows_only_what_would_differ_and_marks_what_is_unsure() {
    let rig = Rig::new();
    let session = rig.session("aaaa0001");
    let agent = Some(session.run(None, "agent"));
    for line in ["ls", "make deploy", "make deploy", "make test"] {
        session.run(agent, line);
    }
    session.deny(agent, "npm view left-pad", "lists.deny");
    session.ask(agent, "rm -r drafts", "files.rm", Answer::Once);
    session.deny(agent, "sh", "machine.download");
    session.deny(agent, "make docs", "phase.command");
    with_policy(&rig, "[lists]\ndeny = ['^make deploy']");
    let wanted = [
        "make deploy: allow deny 2",
        "npm view left-pad: deny allow 1",
        "rm -r drafts: ask allow 1 state",
        "sh: deny allow 1 input",
        "make docs: deny allow 1 phase",
    ];
    assert_eq!(replayed(&rig, "--policy new.toml"), wanted);
    let table = rig.text("log replay --policy new.toml");
    assert!(table.starts_with("Of 9 commands, 3 would be decided differently.\n"), "{table}");
    assert!(table.contains("2x  allow -> deny  make deploy  (lists.deny)\n"), "{table}");
    assert!(table.contains("3 might be, depending on state that is no longer known"), "{table}");
}

#[test]
fn replay_spares_the_agent_its_shells_and_the_children_of_what_is_allowed() {
    let rig = Rig::new();
    let session = rig.session("aaaa0001");
    let shell = session.run(Some(session.run(None, "agent")), "bash -c 'make; frobnicate'");
    session.run(Some(session.run(Some(shell), "make")), "cc main.c");
    session.run(Some(session.run(Some(shell), "frobnicate")), "twiddle");
    with_policy(&rig, "default = 'ask'\n[lists]\nallow = ['^make$']");
    assert_eq!(replayed(&rig, "--policy new.toml"), ["frobnicate: allow ask 1"]);
}

#[test]
fn replay_takes_this_project_s_sessions_and_survives_one_that_is_gone() {
    let rig = Rig::new();
    let gone = rig.temp.path().join("gone");
    let other =
        Script::start(&rig.writer, "bbbb0001", crate::rig::UID, gone, jiff::Timestamp::now());
    for session in [rig.session("aaaa0001"), rig.session("aaaa0002"), other] {
        session.run(Some(session.run(None, "agent")), "make deploy");
    }
    with_policy(&rig, "[lists]\nask = ['deploy']");
    assert_eq!(replayed(&rig, "--policy new.toml"), ["make deploy: allow ask 2"]);
    assert_eq!(replayed(&rig, "--policy new.toml --session all"), ["make deploy: allow ask 3"]);
}

#[test]
fn replay_refuses_a_bad_policy() {
    let rig = Rig::new();
    rig.session("aaaa0001").run(None, "agent");
    with_policy(&rig, "\ndefualt = 'ask'");
    let output = rig.output("log replay --policy new.toml");
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("new.toml:2"), "{output:?}");
}

#[test]
fn what_suggest_prints_is_a_policy_that_allows_just_those_commands() {
    let rig = Rig::new();
    let session = rig.session("aaaa0001");
    let agent = session.run(None, "agent");
    approve(&session, agent, "default", &["cargo test a", "cargo test b", "cargo test"]);
    approve(&session, agent, "default", &["./gen.py 'a\\b'", "./gen.py 'a\\b'", "./gen.py c"]);
    let destroy = "terraform destroy -target 'a[\"x\\y\"]'";
    approve(&session, agent, "cloud.destroy", &[destroy, destroy, "terraform destroy"]);
    let wanted = [
        json!({"allow": "^cargo test( |$)", "approvals": 3, "rules": ["default"]}),
        json!({"allow": r"^gen\.py a\\b$", "approvals": 2, "rules": ["default"]}),
        json!({"approved": ["terraform", "destroy", "-target", r#"a["x\y"]"#], "approvals": 2, "rules": ["cloud.destroy"]}),
    ];
    assert_eq!(rig.json("log suggest"), wanted);
    assert_eq!(rig.json("log suggest --min 3"), wanted[..1]);

    with_policy(&rig, &rig.text("log suggest"));
    let differences = rig.json("log replay --default ask --policy new.toml");
    let spared = differences.iter().filter(|object| object["verdict"] == "allow");
    assert_eq!(spared.map(|object| object["count"].as_u64().unwrap()).sum::<u64>(), 7);
    assert_eq!(rig.text("log suggest --policy new.toml"), "");
}

#[test]
fn suggest_leaves_out_what_was_rejected_unanswered_secret_or_unreadable() {
    let rig = Rig::new();
    let session = rig.session("aaaa0001");
    let agent = session.run(None, "agent");
    for _ in 0..2 {
        approve(&session, agent, "default", &["npm run lint", "npm run test", "lint", "x \x1b[2J"]);
        approve(&session, agent, "default", &["deploy --token hunter2hunter2"]);
        session.ask(Some(agent), "slow", "default", Answer::TimedOut);
        session.exec(Some(agent), words("nobody"), ruling(Verdict::Ask, false, "default", ""));
    }
    for line in ["npm run deploy", "lint"] {
        session.ask(Some(agent), line, "default", Answer::Rejected { message: None });
    }
    let patterns: Vec<_> =
        rig.json("log suggest").iter().map(|object| object["allow"].clone()).collect();
    assert_eq!(patterns, ["^npm run lint$", "^npm run test$"]);
}
