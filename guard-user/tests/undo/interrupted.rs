//! The controller dies, or the whole machine.

use std::fs;
use std::os::unix::fs::MetadataExt;

use guard_protocol::event::What;
use guard_undo::testing::{SECOND, now};

use super::world::{World, wait_until};

/// Files are dated in ticks of the kernel's clock, which lag behind it.
fn wait_for_file_times(world: &World) {
    let moment = now();
    wait_until(|| {
        world.write("../tick", "x");
        let about = world.path("../tick").metadata().unwrap();
        about.ctime() * SECOND + about.ctime_nsec() > moment
    });
}

fn populate_cgroup(world: &World) {
    world.write("../cgroup/cgroup.events", "populated 1\n");
    world.write("../cgroup/below/cgroup.procs", format!("{}\n", std::process::id()));
}

/// A session that emptied `theirs` and lost its controller an hour before the real time.
fn orphaned_an_hour_ago(world: &World) {
    world.machine.step(-3600);
    let agent = world.resume("0000aaaa");
    agent.write("theirs", "");
    agent.history.checkpoint("seen").unwrap();
    agent.abandon();
    world.machine.pass(3600);
}

#[test]
fn a_change_whose_record_died_with_the_controller_is_taken_back() {
    for resumed in [false, true] {
        let world = World::with(&["a"]);
        let agent = world.resume("0000aaaa");
        world.write("a", "its record never arrived");
        agent.history.checkpoint("seen").unwrap();
        agent.abandon();
        // However slowly this test runs, the controller died before it had heard everything.
        world.journal().drop_confirmations().unwrap();
        world.machine.pass(30);
        if resumed {
            world.resume("0000aaaa").finish();
        }
        world.undo("");
        assert_eq!(world.read("a"), "a\n", "resumed: {resumed}");
    }
}

#[test]
fn the_person_s_edit_well_before_the_controller_died_stays() {
    let world = World::with(&["a"]);
    let agent = world.start();
    world.write("a", "mine");
    world.wait_until_saved("mine");
    let journal = world.journal();
    let seen = journal.latest_time().unwrap();
    wait_until(|| journal.confirms_delivery(seen).unwrap());
    agent.abandon();
    world.undo("");
    assert_eq!(world.read("a"), "mine");
}

#[test]
fn a_gap_that_is_collected_after_a_long_scan_still_covers_its_changes() {
    let world = World::with(&["a"]);
    let agent = world.start();
    let lost_at = world.now();
    world.machine.pass(30);
    agent.send(lost_at, What::Gap { lost: 1, cause: "a full buffer".into() });
    world.write("a", "unseen");
    agent.finish();
    world.undo("");
    assert_eq!(world.read("a"), "a\n");
}

#[test]
fn a_reboot_ends_the_session_and_later_work_stays() {
    let world = World::with(&["seen", "unseen", "both", "mine"]);
    populate_cgroup(&world);
    let agent = world.start();
    agent.write("seen", "");
    agent.write("both", "");
    agent.history.checkpoint("seen").unwrap();
    agent.abandon();
    world.write("unseen", "");
    world.machine.reboot();
    wait_for_file_times(&world);
    for name in ["both", "mine", "new/file"] {
        world.write(name, "later");
    }
    let (complete, printed) = world.try_undo("--yes", &mut || false).unwrap();
    assert!(!complete && printed.contains("or use --all):\n  both\n"), "{printed}");
    assert!(printed.contains("or use --all):\n  mine\n  new\n  new/file\n"), "{printed}");
    world.write("seen", "later still");
    world.undo("both");
    world.undo("");
    let contents = ["seen", "unseen", "both", "mine", "new/file"].map(|name| world.read(name));
    assert_eq!(contents, ["later still", "unseen\n", "both\n", "later", "later"]);
}

#[test]
fn work_long_after_the_last_process_is_left_and_named() {
    for sequel in ["nothing", "a new controller", "a new cgroup", "a step"] {
        let world = World::with(&["theirs", "mine"]);
        fs::create_dir(world.base.join("cgroup")).unwrap();
        orphaned_an_hour_ago(&world);
        world.write("mine", "later");
        match sequel {
            "a new controller" => drop(world.resume("0000aaaa").finish()),
            "a new cgroup" => {
                fs::rename(world.base.join("cgroup"), world.base.join("old")).unwrap();
                populate_cgroup(&world);
            }
            "a step" => world.machine.step(-7200),
            _ => {}
        }
        let (complete, printed) = world.try_undo("--yes", &mut || false).unwrap();
        assert!(!complete && printed.contains("your own later work"), "{sequel}: {printed}");
        assert_eq!([world.read("theirs"), world.read("mine")], ["theirs\n", "later"], "{sequel}");
    }
}

#[test]
fn a_session_whose_process_lives_on_is_not_over() {
    let world = World::with(&["theirs", "unseen"]);
    populate_cgroup(&world);
    orphaned_an_hour_ago(&world);
    for _ in 0..2 {
        world.write("unseen", "");
        world.undo("");
        assert_eq!([world.read("theirs"), world.read("unseen")], ["theirs\n", "unseen\n"]);
    }
}
