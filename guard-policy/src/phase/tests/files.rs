use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::bytes::{file_name, wildcard};
use crate::phase::Locks;

fn locks(rig: &Rig) -> Locks {
    rig.run.locks(&|path| path.ends_with("target"))
}

/// What the kernel makes of the marks.
fn is_locked(rig: &Rig, locks: &Locks, path: &str) -> bool {
    let path = rig.root.join(path);
    let lock = locks.at(&path);
    let mut names = locks.names.iter().filter(|_| lock.by_name);
    names
        .find(|(name, _)| wildcard(name.as_bytes(), file_name(&path)))
        .map_or(lock.locked, |pattern| pattern.1)
}

#[track_caller]
fn check(rig: &Rig, open: &str, locked: &str) {
    let locks = locks(rig);
    for (paths, expected) in [(open, false), (locked, true)] {
        for path in paths.split_whitespace() {
            assert_eq!(is_locked(rig, &locks, path), expected, "{path}");
        }
    }
}

#[test]
fn plan_opens_the_plan_and_what_tools_make() {
    let rig = Rig::with("feature", &[("src/a.py", ""), ("Cargo.toml", ""), ("targets.txt", "")]);
    let open = "implementation_plan.md docs/plan.md plan.md.tmp.1 src/__pycache__/a.pyc target/debug/a .pytest_cache";
    check(&rig, open, "src/a.py src/new README.md targets.txt build");
    assert!(locks(&rig).git && locks(&rig).free_prefixes.contains(&rig.root.join("target")));
    assert!(!locks(&rig.at("done")).git);
}

#[test]
fn tdd_freezes_tests_and_the_folders_that_hold_them() {
    let files = [("lib/core/tests/data.json", ""), ("pkg/test_a.py", ""), ("other/a.py", "")];
    let tests = "lib/core/tests/data.json pkg/test_a.py other/b_test.go tests/new.py";
    let red = Rig::with("tdd", &files);
    check(&red, tests, "other/a.py lib/core/x");
    let green = red.at("green");
    check(&green, "other other/a.py lib/core/x", &format!("{tests} lib lib/core pkg"));
    assert!(green.run.outdates_locks(&green.root.join("other/tests")));
}

#[test]
fn frozen_wins_and_missing_folders_can_be_made() {
    let rig = Rig::new(&single(
        "write = ['*.md', 'docs/plans/', 'vendor/own/', 'src']\nfrozen = ['vendor/**']",
    ));
    check(&rig, "a.md docs docs/plans/x src/x", "docs/x vendor/a.md vendor/own/x");
}

#[test]
fn a_state_without_an_editing_tool_is_read_only() {
    for (phase, locked) in [("plan", true), ("implement", false), ("test", true), ("done", false)] {
        let rig = Rig::new(SAMPLE).at(phase);
        assert_eq!(is_locked(&rig, &locks(&rig), "a"), locked, "{phase}");
    }
    check(&Rig::new(&single("tools.deny = ['Edit', 'Write']")), "", "a");
    check(&Rig::new(&single("tools.allow = ['write_file']")), "a", "");
}

const PATTERN: &str = r"(\.|[ab]|[ab]/|[ab]/[ab]/|\*\*/[ab]/|\*\.x|f\*|[ab]/f\.x|f\.y)";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn the_marks_agree_with_what_hooks_are_told(
        write in prop::option::of(prop::collection::vec(PATTERN, 0..4)),
        frozen in prop::collection::vec(PATTERN, 0..3),
        path in r"([ab]/){0,3}[fg]\.[xy]",
    ) {
        let write = write.map(|write| format!("write = {write:?}")).unwrap_or_default();
        let rig = Rig::with(&single(&format!("{write}\nfrozen = {frozen:?}")), &[(&path, "")]);
        prop_assert_eq!(is_locked(&rig, &locks(&rig), &path), rig.run.locks_file(&rig.root.join(&path)));
    }
}

#[test]
fn only_a_name_that_is_gone_for_good_is_forgotten() {
    let mut rig = Rig::with(&single(""), &[]);
    let [gone, kept, back] = ["gone", "kept", "back"].map(|name| rig.root.join(name));
    for path in [&gone, &kept, &back] {
        rig.run.changed(&Change::Created(path.clone()), Role::default(), 0);
        rig.run.changed(&Change::Removed(path.clone()), Role::default(), 0);
    }
    let departing = rig.run.departing();
    rig.run.changed(&Change::Created(back.clone()), Role::default(), 0);
    for path in &departing {
        rig.run.settle_departure(path, *path != kept);
    }
    let saved: serde_json::Value = serde_json::from_str(&rig.run.save()).unwrap();
    let wanted = [back, kept].map(|path| path.into_os_string().into_encoded_bytes());
    assert_eq!(saved["progress"]["evidence"]["edited"], serde_json::json!(wanted));
    assert!(rig.run.departing().is_empty());
}
