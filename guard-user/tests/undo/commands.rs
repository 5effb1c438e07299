//! What `changes` and `undo` print and ask, and which session and moment they choose.

use jiff::Timestamp;

use super::world::World;

fn after_a_session() -> World {
    let world = World::with(&["app.py", "notes.md", "old.txt", "run.sh"]);
    let agent = world.start();
    agent.exec("touch new.txt").write("new.txt", "new\n");
    agent.exec("mv old.txt moved.txt").rename("old.txt", "moved.txt");
    agent.exec("edit app.py").write("app.py", "app.py\n\x1b[2Jmore\n");
    agent.exec("chmod 700 run.sh").chmod("run.sh", 0o700);
    agent.exec("rm notes.md").remove("notes.md");
    let summary = agent.finish().unwrap();
    let kinds: Vec<_> = summary.lines().filter_map(|line| Some(line.split_once(": ")?.0)).collect();
    assert_eq!(kinds, ["  deleted 1", "  changed 2", "  moved 1", "  added 1"]);
    world
}

#[test]
fn changes_lists_deletions_first_and_names_each_command() {
    let mut listed = after_a_session().listed("");
    assert!(listed.remove(2).ends_with("-> 700) chmod 700 run.sh"));
    let wanted = [
        "deleted notes.md rm notes.md",
        "changed app.py edit app.py",
        "moved old.txt -> moved.txt mv old.txt moved.txt",
        "added new.txt touch new.txt",
    ];
    assert_eq!(listed, wanted);
}

#[test]
fn the_commands_line_up_behind_names_with_wide_characters() {
    let world = World::with(&["abcdefgh", "日本"]);
    let agent = world.start();
    agent.exec("clean").remove("abcdefgh");
    agent.remove("日本");
    agent.finish();
    let printed = world.printed_changes("");
    assert!(printed.contains("  abcdefgh  clean\n"), "{printed}");
    assert!(printed.contains("  日本      clean\n"), "{printed}");
}

#[test]
fn a_session_without_changes_points_to_the_one_before() {
    let world = after_a_session();
    world.start().finish();
    for printed in [world.undo("app.py"), world.changes("app.py").join("\n")] {
        let id =
            printed.split("`--session ").nth(1).and_then(|rest| rest.split('`').next()).unwrap();
        assert!(world.undo(&format!("--session {id} --dry-run")).contains("app.py"), "{printed}");
    }
}

#[test]
fn a_diff_shows_content_as_text() {
    let printed = after_a_session().changes("--diff app.py");
    let wanted = ["--- a/app.py", "+++ b/app.py", "@@ -1 +1,2 @@", "app.py", r"+\x1b[2Jmore"];
    assert_eq!(printed[2..], wanted);
}

#[test]
fn json_has_one_object_for_each_change() {
    let world = after_a_session();
    let printed = world.changes("--json");
    let first: serde_json::Value = serde_json::from_str(&printed[0]).unwrap();
    assert_eq!(printed.len(), 5);
    assert_eq!(first["kind"], "deleted");
    assert_eq!(first["path"], world.path("notes.md").to_str().unwrap());
    assert_eq!(first["by"][0], "rm notes.md");
}

#[test]
fn json_gives_a_name_as_it_is() {
    let world = World::with(&["two\nlines\x1b"]);
    let agent = world.start();
    agent.remove("two\nlines\x1b");
    agent.finish();
    let change: serde_json::Value = serde_json::from_str(&world.changes("--json")[0]).unwrap();
    assert_eq!(change["path"], world.path("two\nlines\x1b").to_str().unwrap());
}

#[test]
fn a_command_is_named_without_its_secrets() {
    let world = World::with(&["a"]);
    let agent = world.start();
    agent.exec("deploy --token hunter2hunter2").remove("a");
    agent.finish();
    assert_eq!(world.listed(""), ["deleted a deploy --token '[redacted]'"]);
}

#[test]
fn catching_up_on_the_way_leaves_the_history_running() {
    let world = World::with(&["a", "b"]);
    let agent = world.start();
    agent.remove("a");
    agent.history.catch_up();
    assert_eq!(world.listed("").len(), 1);
    agent.remove("b");
    assert!(agent.finish().unwrap().contains("deleted 2: a, b\n"));
}

#[test]
fn a_session_that_changes_nothing_has_no_summary() {
    let world = World::with(&["a"]);
    let agent = world.start();
    agent.write("scratch", "x");
    agent.remove("scratch");
    assert_eq!(agent.finish(), None);
    assert!(world.undo("").contains("Nothing to undo"));
}

#[test]
fn nothing_changes_on_a_dry_run_or_a_no() {
    let world = after_a_session();
    let before = world.picture();
    let (_, plan) = world.try_undo("--dry-run --yes", &mut || panic!("it asked")).unwrap();
    for line in ["restore  notes.md", "revert   app.py", "chmod    run.sh", "remove   new.txt"] {
        assert!(plan.contains(line), "{plan}");
    }
    let declined = world.try_undo("", &mut || false).unwrap();
    assert_eq!(declined, (false, plan + "Nothing was changed.\n"));
    assert_eq!(world.picture(), before);
    assert!(world.try_undo("", &mut || true).unwrap().0);
    assert_eq!(world.read("notes.md"), "notes.md\n");
}

#[test]
fn a_yes_covers_only_the_plan_that_was_shown() {
    let world = after_a_session();
    let refused = world.try_undo("", &mut || {
        world.write("app.py", "typed meanwhile");
        true
    });
    assert!(refused.unwrap_err().to_string().contains("changed while you were asked"));
    assert_eq!(world.read("app.py"), "typed meanwhile");
}

#[test]
fn undo_goes_back_to_a_checkpoint_or_a_step() {
    let world = World::with(&["a"]);
    let agent = world.start();
    agent.exec("first").write("a", "one");
    agent.history.checkpoint("git reset --hard").unwrap();
    agent.exec("second").write("a", "two");
    agent.finish();
    let id_of = |words: &str| {
        let line = world.changes("--steps").into_iter().find(|line| line.ends_with(words));
        line.unwrap().split(' ').next().unwrap().to_owned()
    };
    world.undo(&format!("--to {}", id_of("checkpoint: git reset --hard")));
    assert_eq!(world.read("a"), "one");
    world.undo(&format!("--to {}", id_of("first")));
    assert_eq!(world.read("a"), "a\n");
}

#[test]
fn the_latest_session_is_meant_unless_a_time_lies_before_it() {
    let world = World::with(&["a", "b"]);
    let first = world.start();
    let moment = Timestamp::now();
    first.write("a", "first");
    first.finish();
    for content in ["second", "third"] {
        let later = world.start();
        later.write("b", content);
        later.finish();
    }
    world.undo("");
    assert_eq!([world.read("a"), world.read("b")], ["first", "second"]);
    world.undo(&format!("--to {moment}"));
    assert_eq!([world.read("a"), world.read("b")], ["a\n", "b\n"]);
    assert_eq!(world.changes("--sessions --json").len(), 3);
}

#[test]
fn mistakes_are_named() {
    let error = |world: &World, words| world.try_undo(words, &mut || true).unwrap_err().to_string();
    assert!(error(&World::new(), "").contains("there is no history yet"));
    let world = after_a_session();
    for (words, part) in [
        ("nots.md", "does not hold"),
        ("--to soon", "neither a time nor an event"),
        ("--to c99", "there is no c99"),
        ("--session zz", "no history of session zz"),
    ] {
        assert!(error(&world, words).contains(part), "{words}");
    }
}
