//! Whose change is it: the session's, or the person's?

use std::io::Write;

use guard_protocol::event::{FileOperation, What};
use jiff::Timestamp;

use super::world::World;

#[test]
fn the_person_s_edits_are_named_and_left_unless_asked_for() {
    let world = World::with(&["mine", "also-mine", "theirs"]);
    let agent = world.start();
    agent.write("theirs", "spoiled");
    for name in ["mine", "also-mine", "new"] {
        world.write(name, "edited");
    }
    agent.finish();
    let contents = || ["theirs", "mine", "also-mine", "new"].map(|name| world.read(name));

    let printed = world.undo("");
    assert!(printed.contains("or use --all):\n  also-mine\n  mine\n  new\n"), "{printed}");
    assert_eq!(contents(), ["theirs\n", "edited", "edited", "edited"]);
    world.undo(".");
    assert_eq!(contents(), ["theirs\n", "edited", "edited", "edited"]);
    world.undo("mine");
    assert_eq!(contents(), ["theirs\n", "mine\n", "edited", "edited"]);
    world.undo("--all");
    assert_eq!(contents(), ["theirs\n", "mine\n", "also-mine\n", "NotFound"]);
}

#[test]
fn what_was_deleted_from_outside_is_offered_back() {
    let world = World::with(&["data/table"]);
    let agent = world.start();
    std::fs::remove_dir_all(world.path("data")).unwrap();
    assert!(agent.finish().unwrap().contains("deleted 1: data/table"));
    assert!(world.undo("").contains("restore  data/table  (changed from outside the session)"));
    assert_eq!(world.read("data/table"), "data/table\n");
}

#[test]
fn an_edit_by_the_person_is_saved_before_the_agent_overwrites_it() {
    let world = World::with(&["a"]);
    let agent = world.start();
    world.write("new/folder/essay", "an hour's work");
    world.wait_until_saved("an hour's work");
    let moment = Timestamp::now();
    agent.write("new/folder/essay", "");
    agent.finish();
    world.undo(&format!("--to {moment}"));
    assert_eq!(world.read("new/folder/essay"), "an hour's work");
}

#[test]
fn the_person_s_new_files_come_back_as_the_agent_found_them() {
    let world = World::with(&["a"]);
    let agent = world.start();
    agent.mkdir("new");
    let names = ["new/deleted", "emptied", "moved"];
    for name in names.iter() {
        world.write(name, name);
    }
    for name in names.iter() {
        world.wait_until_saved(name);
    }
    agent.remove("new");
    agent.write("emptied", "");
    agent.rename("moved", "elsewhere");
    let summary = agent.finish().unwrap();
    assert!(summary.contains("deleted 1: new/deleted"), "{summary}");
    for _ in 0..2 {
        world.undo("");
        assert_eq!(names.map(|name| world.read(name)), names);
    }
    world.undo("--all");
    assert_eq!(world.picture().len(), 2);
}

#[test]
fn the_plan_tells_how_to_keep_an_edit_that_the_agent_overwrote() {
    let world = World::with(&["a"]);
    let agent = world.start();
    world.write("a", "an hour's work");
    world.wait_until_saved("an hour's work");
    agent.write("a", "");
    agent.finish();
    let printed = world.undo("");
    assert_eq!(world.read("a"), "a\n");
    world.undo(printed.split('`').nth(1).unwrap());
    assert_eq!(world.read("a"), "an hour's work");
}

#[test]
fn a_new_folder_stays_if_the_person_put_something_in_it() {
    let world = World::with(&["a"]);
    let agent = world.start();
    agent.mkdir("new");
    agent.write("new/theirs", "x");
    world.write("new/mine", "y");
    agent.finish();
    world.undo("");
    assert_eq!([world.read("new/theirs"), world.read("new/mine")], ["NotFound", "y"]);
}

#[test]
fn a_file_that_stays_open_goes_on_being_its_writer_s() {
    let world = World::with(&["a"]);
    let agent = world.start();
    let opened =
        agent.exec("server").act(FileOperation::Write, "a", |at| std::fs::File::create(at));
    let mut file = opened.unwrap();
    file.write_all(b"one").unwrap();
    world.wait_until_saved("one");
    file.write_all(b" two").unwrap();
    agent.finish();
    assert_eq!(world.listed(""), ["changed a server"]);
}

#[test]
fn an_event_that_arrives_after_its_change_still_explains_it() {
    let world = World::with(&["a"]);
    let agent = world.start();
    let time = Timestamp::now();
    let event = agent.exec("slow").event(FileOperation::Write, &world.path("a"), None);
    world.write("a", "late");
    world.wait_until_saved("late");
    agent.send(time, event);
    agent.finish();
    assert_eq!(world.listed(""), ["changed a slow"]);
}

#[test]
fn changes_made_while_events_were_lost_are_taken_back() {
    let world = World::with(&["a"]);
    let agent = world.start();
    world.write("a", "unseen");
    agent.send(Timestamp::now(), What::Gap { lost: 1, cause: "a full buffer".into() });
    agent.finish();
    assert_eq!(world.listed(""), ["changed a unknown: the guard did not see it"]);
    world.undo("");
    assert_eq!(world.read("a"), "a\n");
}

#[test]
fn a_resumed_session_keeps_its_baseline() {
    let world = World::with(&["before", "between", "after"]);
    let start = world.picture();
    let first = world.resume("0000aaaa");
    first.exec("one").write("before", "1");
    first.history.checkpoint("written").unwrap();
    first.abandon();
    world.write("between", "2");
    let second = world.resume("0000aaaa");
    second.exec("two").write("after", "3");
    second.finish();
    let unseen = "changed between unknown: the guard did not see it";
    assert_eq!(world.listed(""), ["changed after two", "changed before one", unseen]);
    world.undo("");
    assert_eq!(world.picture(), start);
}

#[test]
fn without_enough_watches_it_says_so_and_still_finds_everything() {
    let mut world = World::with(&["one/a", "two/b"]);
    world.most_watches = 1;
    let agent = world.start();
    assert!(world.all_told().contains("cannot watch every folder"));
    world.write("two/b", "mine");
    agent.exec("edit").write("one/a", "theirs");
    agent.finish();
    assert_eq!(world.listed(""), ["changed one/a edit", "changed two/b outside the session"]);
}

#[test]
fn a_worktree_added_during_the_session_is_covered() {
    let world = World::with(&["a"]);
    let agent = world.start();
    let worktree = world.base.join("worktree");
    agent.history.add_project(&worktree);
    world.write("../worktree/b", "checked out");
    agent.history.checkpoint("added").unwrap();
    agent.remove(worktree.join("b"));
    agent.finish();
    world.undo("");
    assert_eq!(world.read("../worktree/b"), "checked out");
}
