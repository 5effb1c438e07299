use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::phase::pattern::Reading;
use crate::phase::{CommandPattern, ToolUse};

const TEST_RUNS: [&str; 16] = [
    "make test",
    "make -s -C . clean test",
    "pytest -k one",
    "python3.12 -B -m pytest",
    "python -m unittest a",
    "uv run python -m pytest",
    "python3 tests/test_a.py",
    "cargo +nightly --offline test",
    "go test ./x",
    "npm --prefix web run test:unit",
    "node /usr/lib/npm test",
    "npx jest",
    "./gradlew clean test",
    "node --test",
    "bundle exec rspec",
    "python3 manage.py test",
];
const OTHERS: [&str; 10] = [
    "make",
    "make -C test all",
    "cargo build --tests",
    "pip install pytest",
    "python3 app.py test",
    "python3 -c pytest",
    "git commit -m 'make test'",
    "npm install jest",
    "touch test_a.py",
    "cargo run -- test",
];

#[test]
fn implement_refuses_test_runs_and_test_refuses_the_rest() {
    let (mut implement, mut test) =
        (Rig::new("bugfix").at("implement"), Rig::new("bugfix").at("test"));
    for line in TEST_RUNS {
        assert!(!implement.allows(line) && test.allows(line), "{line}");
    }
    for line in OTHERS {
        assert!(implement.allows(line) && !test.allows(line), "{line}");
    }
    for line in [
        "grep -r pytest .",
        "git -C . diff",
        "bash -c 'make test'",
        "cat test_a.py",
        "guard-ebpf phase",
    ] {
        assert!(implement.allows(line) && test.allows(line), "{line}");
    }
}

#[test]
fn a_listed_command_covers_its_children_and_a_shell_does_not() {
    let mut rig = Rig::new(&single("commands = { allow = ['make test'], deny = ['curl'] }"));
    let shell = rig.judge("bash -c x", Role::default()).unwrap();
    assert!(rig.judge("cc a.c", shell).is_err());
    let make = rig.judge("make test", shell).unwrap();
    let recipe = rig.judge("sh -c x", make).unwrap();
    assert!(rig.judge("cc a.c", recipe).is_ok());
    assert!(rig.judge("curl x", recipe).is_err());
}

#[test]
fn helpers_and_the_guard_run_in_any_phase() {
    let phase = single("commands = { allow = [], deny = ['*'] }\nlimits.commands = 0");
    let mut rig = Rig::new(&format!("helpers = ['npx docs-server']\n{phase}"));
    let helper = rig.judge("npx docs-server", Role::default()).unwrap();
    assert!(rig.judge("node main.js", helper).is_ok() && rig.allows("guard-ebpf mcp"));
    assert!(!rig.allows("npx other") && !rig.allows("cat x"));
}

#[test]
fn a_command_counts_once_with_all_that_it_starts() {
    let mut rig = Rig::new(&single("limits.commands = 2\non.AGAIN = 'only'"));
    let make = rig.judge("make", Role::default()).unwrap();
    assert!(rig.allows("ls") && rig.allows("touch a") && rig.judge("cc", make).is_ok());
    let refusal = rig.judge("touch b", Role::default()).unwrap_err();
    assert_eq!(refusal.reason.unwrap(), "phase `only` has reached its limit of 2 commands");
    rig.send("AGAIN").unwrap();
    assert!(rig.allows("touch b"));
}

#[test]
fn patterns_are_prefixes_of_whole_words_or_globs() {
    let rig = Rig::new("research");
    let cases = [
        ("git push", "git -C x push -f", true),
        ("git push", "git pushy", false),
        ("git push", "git log push", false),
        ("git push:*", "git push x", true),
        ("npm run test*", "npm run test:a", true),
        ("cargo *", "cargo", true),
        ("git * --force", "git push a --force", true),
        ("git * --force", "git push", false),
        ("*migrate*", "rails db:migrate", true),
        ("./run.sh fast", "bash ./run.sh fast", true),
        ("./run.sh", "bash -n run.sh", false),
        ("make test", "bash -c x make test", false),
        ("python3 x.py", "python3.11 x.py", true),
        ("base32", "base64", false),
    ];
    for (pattern, line, expected) in cases {
        let parsed = CommandPattern::try_from(pattern.to_owned()).unwrap();
        assert_eq!(
            parsed.matches(&Reading::all(&rig.command(line).0)),
            expected,
            "{pattern} on {line}"
        );
    }
}

#[test]
fn a_refusal_names_the_phase_what_it_allows_and_the_way_on() {
    let refusal = Rig::new("bugfix").at("test").judge("rm x", Role::default()).unwrap_err();
    assert_eq!(refusal.reason.unwrap(), "phase `test` does not allow this command");
    let instead = refusal.instead.unwrap();
    for part in [
        "no changes to project files",
        "test runs (`make test`)",
        "PASS (to `review`, needs tests_passed)",
    ] {
        assert!(instead.contains(part), "{instead}");
    }
}

fn tool_rule(rig: &mut Rig, name: &str, edits: &[(&str, usize)]) -> Option<String> {
    let mut tool = ToolUse::new(name);
    for (path, lines) in edits {
        tool.edit(&rig.root.join(path), *lines);
    }
    tool.keep_edits(|path| !path.ends_with("output"));
    rig.run.use_tool(&tool)?.rule
}

#[test]
fn tools_are_judged_by_name_and_the_guards_own_always_pass() {
    let mut rig = Rig::new(&single(
        "tools = { allow = ['read_file', 'Edit', 'mcp__db__*'], deny = ['*drop*', 'NotebookEdit'] }",
    ));
    for name in [
        "Read",
        "Edit",
        "MultiEdit",
        "mcp__db__query",
        "mcp__guard-ebpf__transition",
        "get_state",
        "ToolSearch",
    ] {
        assert_eq!(tool_rule(&mut rig, name, &[]), None, "{name}");
    }
    for name in ["Bash", "Write", "NotebookEdit", "mcp__db__drop_table", "mcp__jira__transition"] {
        assert_eq!(tool_rule(&mut rig, name, &[]).as_deref(), Some("phase.tool"), "{name}");
    }
}

#[test]
fn edits_are_held_to_the_phases_paths_and_limits() {
    let mut rig = Rig::new(&single(
        "frozen = ['b']\nlimits = { edit_lines = 10, files = 1, tool_calls = 3 }",
    ));
    assert_eq!(tool_rule(&mut rig, "Edit", &[("a", 10)]), None);
    assert_eq!(tool_rule(&mut rig, "Edit", &[("a", 6), ("a", 5)]).unwrap(), "phase.edit_lines");
    assert_eq!(tool_rule(&mut rig, "Edit", &[("b", 1)]).unwrap(), "phase.write");
    rig.edit("a");
    assert_eq!(tool_rule(&mut rig, "Edit", &[("c", 1)]).unwrap(), "phase.files");
    assert_eq!(tool_rule(&mut rig, "Edit", &[("a", 1)]), None);
    assert_eq!(tool_rule(&mut rig, "Write", &[("output", 99)]), None);
    assert_eq!(tool_rule(&mut rig, "Read", &[]).unwrap(), "phase.tool_calls");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn a_pattern_matches_its_own_words_whatever_follows(
        words in prop::collection::vec("-?[a-z]{1,3}", 1..=64), rest: Vec<Vec<u8>>,
    ) {
        let pattern = CommandPattern::try_from(words.join(" ")).unwrap();
        let argv = words.into_iter().map(String::into_bytes).chain(rest).map(Into::into).collect();
        prop_assert!(pattern.matches(&Reading::all(&Command::typed(argv, Path::new("/")))));
    }
}
