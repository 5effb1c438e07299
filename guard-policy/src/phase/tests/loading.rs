use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn every_template_loads_without_warnings() {
    for name in ["bugfix", "feature", "tdd", "research"] {
        let rig = Rig::new(name);
        assert_eq!((rig.run.definition().name.as_str(), rig.run.warnings()), (name, Vec::new()));
    }
    fails_with(
        Definition::load(Path::new("bugfx")).map_err(|error| error.to_string()),
        "bugfix, feature",
    );
}

#[test]
fn json_loads_bare_wrapped_and_as_windows_saves_it() {
    let bare = parse(SAMPLE).unwrap();
    assert_eq!(bare.graph().phases, ["plan", "implement", "test", "review", "done"]);
    assert!(bare.warnings.is_empty());
    assert_eq!(parse(&format!("{{\"definition\": {SAMPLE}}}")).unwrap().graph(), bare.graph());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}\r\n{}", SAMPLE.replace('\n', "\r\n"))).unwrap();
    assert_eq!(Definition::load(file.path()).unwrap().graph(), bare.graph());
}

#[test]
fn each_field_that_is_not_enforced_is_named() {
    let definition = parse(
        r#"{"name": "x", "definition": {"initial": "a", "meta": {"danger_level": 1},
        "guards": {"sure": {"field": "sure", "op": "exists", "note": 1}},
        "states": {"a": {"type": "parallel", "model": "m",
            "on": {"GO": {"target": "b", "delay": 1}}},
          "b": {"type": "final"}}}}"#,
    );
    let warnings = definition.unwrap().warnings.join("\n");
    let fields = "name meta.danger_level guards.sure.note states.a.type states.a.model \
        states.a.on.GO.delay";
    for field in fields.split(' ') {
        assert!(warnings.contains(&format!("`{field}` is not enforced")), "{field}: {warnings}");
    }
    assert!(warnings.contains("takes the agent's word for `sure`"));
}

#[test]
fn faults_in_json_are_errors_with_a_line() {
    let faults = [
        (
            r#""DONE": "test""#,
            r#""DONE": "tset""#,
            "phases:13: phase `implement`: DONE leads to the unknown phase `tset`",
        ),
        (
            r#""PASS": "review""#,
            r#""PASS": {"target": "review", "guard": "green"}"#,
            "phases:18: phase `test`: PASS needs the unknown condition `green`",
        ),
        (r#""PASS": "review", "#, "", "is unreachable"),
        (r#""type": "final""#, "", "phases:24: phase `done` is a dead end"),
        (r#""initial": "plan""#, r#""initial": "begin""#, "phases:3: the first phase, `begin`"),
        (r#""initial": "plan","#, "", "`initial`: this field is missing"),
        (": 3,", ": -3,", "phases:12: `states.implement.max_files_per_state`"),
        (r#""make test""#, r#""make && ls""#, "phases:17: `states.test.allowed_commands`"),
        (r#""DONE": "test""#, r#""DONE": 4"#, "phases:13: `states.implement.on.DONE`"),
        (r#""id""#, r#""context": {"tests_passed": true}, "id""#, "take it out of `context`"),
        (
            r#""id""#,
            r#""guards": {"g": {"field": "a", "op": "like"}}, "id""#,
            "unknown variant `like`",
        ),
        (
            r#""id""#,
            r#""guards": {"g": {"field": "a", "op": "gt", "value": "1"}}, "id""#,
            "must be a number",
        ),
        (r#""small-fix","#, r#""small-fix""#, "phases:3:"),
    ];
    for (right, wrong, message) in faults {
        fails_with(parse(&SAMPLE.replace(right, wrong)), message);
    }
}

#[test]
fn faults_in_toml_are_errors_with_a_line() {
    let many_names: Vec<String> = (0..33).map(|number| format!("*.{number}")).collect();
    let faults = [
        ("wirte = []", "phases:4: unknown field `wirte`"),
        ("write = ['src/*.py']", "phases:4: the kernel cannot enforce `src/*.py`"),
        ("write = ['../other']", "not a path inside the project"),
        ("frozen = ['/etc']", "not a path inside the project"),
        ("write = ['@docs']", "not a set of paths"),
        ("commands.allow = ['@builds']", "not a set of commands"),
        ("commands.deny = ['']", "must have 1 to"),
        ("on.GO = { to = 'only', if = 'x' }", "phases:4: `GO`: unknown field `if`"),
        ("on.GO = { to = 'only', when = 'green' }", "phases:4: phase `only`: GO needs the unknown"),
        ("on.'' = 'only'", "is not a name"),
        ("[conditions]\nboth = { passed = 'x', changed = [] }", "phases:5: a condition has"),
        (&format!("write = {many_names:?}"), "over 32 name patterns"),
    ];
    for (phase, message) in faults {
        fails_with(parse(&single(phase)), message);
    }
    fails_with(parse(&format!("version = 2\n{}", single(""))), "only version 1");
}

#[test]
fn a_loop_is_a_dead_end_only_beside_a_final_phase() {
    let endless =
        "start = 'a'\n[phases.b]\non.C = 'c'\n[phases.c]\non.B = 'b'\n[phases.a]\non.B = 'b'\n";
    assert!(parse(endless).is_ok());
    fails_with(parse(&format!("{endless}on.E = 'e'\n[phases.e]\nfinal = true")), "no way leads");
}

#[test]
fn mermaid_shows_conditions_and_keeps_names_as_text() {
    let diagram = Rig::new("feature").run.definition().graph().mermaid(Some("plan"));
    for line in [
        "[*] --> plan",
        "plan --> implement: READY [approval]",
        "test --> review: PASS [tests_passed]",
        "done --> [*]",
        "class plan current",
    ] {
        assert!(diagram.lines().any(|shown| shown.trim() == line), "{line}: {diagram}");
    }
    let odd =
        parse("start = 'note'\n[phases.note]\non.'a;b' = '\"<b>'\n[phases.'\"<b>']\nfinal = true");
    let expected = "stateDiagram-v2\n    state \"note\" as _0\n    state \"#34;#60;b#62;\" as _1\n    \
        [*] --> _0\n    _0 --> _1: a#59;b\n    _1 --> [*]\n";
    assert_eq!(odd.unwrap().graph().mermaid(None), expected);
}

#[test]
fn the_test_command_is_found_from_the_projects_files() {
    let case = "class T(unittest.TestCase): pass";
    type Files<'a> = &'a [(&'a str, &'a str)];
    let projects: [(Files, &[&str]); 9] = [
        (
            &[("Makefile", "\u{feff}lint test: build\r\n\tx\r\n"), ("Cargo.toml", "")],
            &["make test", "cargo test"],
        ),
        (&[("Makefile", "test := 1\n.PHONY: test\n# test: no\ncheck:\n")], &["make check"]),
        (
            &[("package.json", r#"{"scripts": {"test": "jest"}}"#), ("pnpm-lock.yaml", "")],
            &["pnpm test"],
        ),
        (&[("package.json", r#"{"scripts": {"test": "echo no test specified"}}"#)], &[]),
        (&[("go.mod", "")], &["go test ./..."]),
        (&[("test_a.py", case)], &["python3 -m unittest"]),
        (&[("tests/test_a.py", case)], &["python3 -m unittest discover -s tests"]),
        (&[("tests/test_a.py", "def test_a(): pass")], &["pytest"]),
        (&[("test_a.py", case), ("pytest.ini", "")], &["pytest"]),
    ];
    for (files, commands) in projects {
        let view = Rig::with("bugfix", files).run.view();
        assert_eq!(view.test_commands, commands, "{files:?}");
        assert_eq!(view.warnings.is_empty(), !commands.is_empty());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn a_damaged_definition_is_refused_or_can_be_run(
        json: bool, at in 0..900usize, cut in 0..30usize, put in "[\\[\\]{}\",.=*@/é\na-z0-9]{0,4}",
    ) {
        let whole = if json { SAMPLE } else { include_str!("../../../phases/tdd.toml") };
        let (at, rest) = (at.min(whole.len()), (at + cut).min(whole.len()));
        if let Ok(definition) = parse(&format!("{}{put}{}", &whole[..at], &whole[rest..])) {
            let mut run = Run::start(definition, &[], None);
            for phase in run.definition().graph().phases {
                run.enter(&run.jump(&phase).unwrap());
                prop_assert_eq!(run.view().phase, Some(phase));
            }
        }
    }
}
