//! The built-in packs agree with their own examples, their advice and their manual.

use std::fmt::Write;

use guard_policy::{Options, Profile, Verdict};

use crate::home::Home;

#[test]
fn every_rule_has_examples_that_hold() {
    let home = Home::clean();
    for profile in [Profile::Standard, Profile::Strict] {
        let guard = home.load(&Options { profile: Some(profile), ..home.options() }).unwrap();
        guard.policy.check_all_examples().unwrap_or_else(|error| panic!("{error}"));
        for rule in guard.policy.packs().iter().flat_map(|pack| &pack.rules) {
            assert!(!rule.passes.is_empty(), "{} has no example that passes", rule.id);
            assert!(rule.instead.is_some() || rule.action <= Some(Verdict::Allow), "{}", rule.id);
        }
    }
}

#[test]
fn every_suggested_command_is_allowed() {
    let home = Home::dirty();
    let guard = home.guard();
    let advice = guard
        .policy
        .packs()
        .into_iter()
        .flat_map(|pack| pack.rules)
        .filter_map(|rule| rule.instead);
    let advice: Vec<String> = advice.collect();
    let commands = advice.iter().flat_map(|text| text.split('`').skip(1).step_by(2));
    let table: Vec<String> = commands.map(|command| format!("allow {command}")).collect();
    assert!(table.len() > 60);
    guard.expect(&table.join("\n"));
}

const GENERATED: &str =
    "<!-- The rest is generated: UPDATE_DOCS=1 cargo test -p guard-policy manual -->\n";

#[test]
fn the_manual_lists_the_packs_as_they_are() {
    let home = Home::clean();
    let strict = Options { profile: Some(Profile::Strict), ..home.options() };
    let code = |texts: &[String]| {
        let spans: Vec<_> =
            texts.iter().map(|text| format!("`{}`", text.replace('|', r"\|"))).collect();
        spans.join("<br>")
    };
    let mut text =
        String::from("\n## Checks\n\n| `check` | The rule applies only if |\n|---|---|\n");
    for (name, meaning) in guard_policy::checks() {
        writeln!(text, "| `{name}` | {meaning} |").unwrap();
    }
    text += "\n## Built-in packs\n";
    for pack in home.load(&strict).unwrap().policy.packs() {
        writeln!(text, "\n### {}\n\n{}.\n", pack.id, pack.description).unwrap();
        text += "| Rule | Verdict | Examples | Only if |\n|---|---|---|---|\n";
        for rule in pack.rules {
            let (examples, only_if) = (code(&rule.matches), rule.only_if.unwrap_or_default());
            writeln!(text, "| `{}` | {} | {examples} | {only_if} |", rule.id, rule.verdicts())
                .unwrap();
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/packs.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let (written, generated) = manual.split_once(GENERATED).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, [written, GENERATED, &text].concat()).unwrap();
    }
    assert!(generated == text, "docs/packs.md is stale. {GENERATED}");
}
