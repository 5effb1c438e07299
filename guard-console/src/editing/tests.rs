use std::fs;

use guard_policy::phase::Definition;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::Error;

const BY_HAND: &str = r#"# How we ship.
version = 1
start = 'plan'  # always

[context]
ratio = 1.0
huge = 9007199254740993
day = 2026-01-02

# Think first.
[phases.plan]
write = [
  "docs/",  # prose
  # and the plan itself
  "plan.md",
]
# The way on.
on.READY = { to = "done", approval = true }  # ask

[phases.done]
final = true
"#;

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        (-9..9999i64).prop_map(Value::from),
        "[a-c é#=\"'\\\\\n.-]{0,6}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            table_of(inner)
        ]
    })
}

fn table_of(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    prop::collection::btree_map("on|commands|write|to|[ab .é]{1,2}", values, 0..4)
        .prop_map(Value::from_iter)
}

fn any_definition() -> impl Strategy<Value = Value> {
    (table_of(table_of(any_value())), any_value())
        .prop_map(|(phases, other)| json!({ "phases": phases, "x": other }))
}

/// The definition as a person might have typed it.
fn typed(format: Format, definition: &Value, noise: &[bool]) -> String {
    if format == Format::Json {
        return if noise[0] { definition.to_string() } else { format!("{definition:#}\n") };
    }
    let text = format.rewrite("", &[], definition).unwrap();
    let lines = text.lines().zip(noise.iter().cycle()).enumerate();
    // A comment must not land inside a string of several lines.
    let has_long_string = text.contains("\"\"\"") || text.contains("'''");
    lines
        .map(|(number, (line, is_noisy))| match *is_noisy && !has_long_string {
            true => format!("\n# above {number}\n  {line}   # beside {number}\n"),
            false => format!("{line}\n"),
        })
        .collect()
}

fn saved_as(text: &str, style: u8) -> Vec<u8> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    match style {
        0 => text.into(),
        1 => marked.into(),
        2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => text.replace('\n', "\r\n").into(),
    }
}

fn formats() -> impl Strategy<Value = Format> {
    prop_oneof![Just(Format::Toml), Just(Format::Json)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, ..Default::default() })]

    #[test]
    fn opening_and_saving_changes_nothing_and_an_edit_only_itself(
        format in formats(), definition in any_definition(), noise: [bool; 5], style in 0..4u8,
    ) {
        let (folder, text) = (tempfile::tempdir().unwrap(), typed(format, &definition, &noise));
        let path = folder.path().join("phases");
        fs::write(&path, saved_as(&text, style)).unwrap();
        let save_with = |change: &dyn Fn(&mut Value)| {
            let file = TextFile::open_if_present(&path).unwrap().unwrap();
            let mut value = format.value_of(&file.text).unwrap();
            change(&mut value);
            TextFile::save(&path, &format.rewrite(&file.text, &[], &value).unwrap(), Some(&file.version)).unwrap();
            fs::read(&path).unwrap()
        };
        prop_assert_eq!(save_with(&|_| {}), saved_as(&text, style));

        let with_limit = typed(format, &json!({ "limit": 123_456, "phases": definition["phases"] }), &noise);
        fs::write(&path, saved_as(&with_limit, style)).unwrap();
        let edited = save_with(&|value| value["limit"] = 7.into());
        prop_assert_eq!(edited, saved_as(&with_limit.replace("123456", "7"), style));
    }

    #[test]
    fn any_text_can_be_made_to_say_any_other_thing(
        format in formats(), before in any_definition(), after in any_definition(), noise: [bool; 5],
    ) {
        let text = typed(format, &before, &noise);
        prop_assert_eq!(format.value_of(&text), Ok(before));
        let rewritten = format.rewrite(&text, &[], &after).unwrap();
        prop_assert_eq!(format.value_of(&rewritten), Ok(after), "{}", rewritten);
    }
}

#[test]
fn edits_keep_the_comments_the_order_and_the_spelling_of_the_rest() {
    let mut value = Format::Toml.value_of(BY_HAND).unwrap();
    value["context"] = json!({ "ratio": 1, "huge": 9_007_199_254_740_992u64, "day": "2026-01-02" });
    let mut plan = value["phases"].as_object_mut().unwrap().remove("plan").unwrap();
    plan["write"] = json!(["docs/", "plan.md", "*.txt"]);
    plan["on"] = json!({ "GO": { "to": "test", "approval": true } });
    (value["phases"]["think"], value["start"]) = (plan, "think".into());
    value["phases"]["test"] =
        json!({ "commands": { "allow": ["@tests"] }, "on": { "PASS": "done" } });
    let rename = |within: &[&str], from: &str, to: &str| Rename {
        within: within.iter().map(ToString::to_string).collect(),
        from: from.into(),
        to: to.into(),
    };
    let renames =
        [rename(&["phases"], "plan", "think"), rename(&["phases", "think", "on"], "READY", "GO")];
    let expected = BY_HAND
        .replace("'plan'", "\"think\"")
        .replace("phases.plan", "phases.think")
        .replace("\"plan.md\",\n", "\"plan.md\",\n  \"*.txt\",\n")
        .replace("READY = { to = \"done\"", "GO = { to = \"test\"")
        + "\n[phases.test]\ncommands.allow = [\"@tests\"]\non.PASS = \"done\"\n";
    assert_eq!(Format::Toml.rewrite(BY_HAND, &renames, &value).unwrap(), expected);
}

#[test]
fn comments_stay_with_their_entries_when_a_list_grows_or_shrinks() {
    let [one, two] = ["# One.\n[[on.GO]]\nto = \"a\" # Why.\n", "\n[[on.GO]]\nto = \"b\"\n"];
    let (both, table) = (format!("{one}{two}"), one.replace("[[on.GO]]", "[on.GO]"));
    let [short, long] = [json!([{ "to": "a" }]), json!([{ "to": "a" }, { "to": "b" }])];
    for (text, wanted, expected) in [
        (one, json!({ "on": { "GO": long } }), &*both),
        (&table, json!({ "on": { "GO": long } }), &both),
        (&both, json!({ "on": { "GO": short } }), one),
        ("l = [\n  1, # One.\n]\n", json!({ "l": [1, 2] }), "l = [\n  1, # One.\n  2,\n]\n"),
        (
            "l = [\n  1, # One.\n  # Three.\n  3,\n]\n",
            json!({ "l": [1, 2, 3] }),
            "l = [\n  1, # One.\n  2,\n  # Three.\n  3,\n]\n",
        ),
    ] {
        assert_eq!(Format::Toml.rewrite(text, &[], &wanted).unwrap(), expected);
    }
}

#[test]
fn a_template_comes_back_whole_after_an_edit_and_its_reverse() {
    for (name, text) in Definition::templates() {
        let before = Format::Toml.value_of(text).unwrap();
        let mut after = before.clone();
        for phase in after["phases"].as_object_mut().unwrap().values_mut() {
            phase["blocked_env"] = json!(["KEY"]);
        }
        let edited = Format::Toml.rewrite(text, &[], &after).unwrap();
        assert_eq!(Format::Toml.rewrite(&edited, &[], &before).unwrap(), text, "{name}");
    }
}

#[test]
fn a_file_that_has_changed_or_appeared_is_not_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("a.toml"), folder.path().join("link.toml"));
    let version = TextFile::save(&path, "a = 1\n", None).unwrap();
    assert!(matches!(TextFile::save(&path, "a = 2\n", None), Err(Error::Exists(_))));
    std::os::unix::fs::symlink(&path, &link).unwrap();
    TextFile::save(&link, "a = 3\n", Some(&version)).unwrap();
    assert!(matches!(
        TextFile::save(&path, "a = 4\n", Some(&version)),
        Err(Error::ChangedMeanwhile(_))
    ));
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(path).unwrap(), "a = 3\n");
}
