//! The wall clock is set while a session runs, or between sessions.

use guard_protocol::event::FileOperation;
use guard_sys::clock::timestamp;
use guard_undo::shown_time;

use super::world::World;

const STEPS: [i64; 4] = [-86_400, -60, 60, 86_400];

#[test]
fn a_step_of_the_clock_changes_no_author() {
    for seconds in STEPS {
        let world = World::with(&["before", "across", "after", "mine"]);
        let agent = world.start();
        agent.exec("one").write("before", "");
        agent.history.checkpoint("seen").unwrap();
        let dated = world.now();
        let event = agent.exec("two").event(FileOperation::Attributes, &world.path("across"), None);
        world.machine.step(seconds);
        agent.send(dated, event);
        world.write("across", "");
        agent.exec("three").write("after", "");
        world.write("mine", "edited");
        agent.finish();
        world.machine.step(seconds);
        world.undo("");
        let contents = ["before", "across", "after", "mine"].map(|name| world.read(name));
        assert_eq!(contents, ["before\n", "across\n", "after\n", "edited"], "{seconds}");
    }
}

#[test]
fn a_restart_after_a_step_or_a_suspend_keeps_the_order() {
    for seconds in STEPS {
        let world = World::with(&["a", "b", "c"]);
        let start = world.picture();
        let first = world.resume("0000aaaa");
        first.write("a", "");
        world.machine.pass(3600);
        first.write("b", "");
        first.history.checkpoint("seen").unwrap();
        first.abandon();
        world.machine.step(seconds);
        world.write("c", "unseen");
        let second = world.resume("0000aaaa");
        second.write("a", "again");
        second.finish();
        world.undo("");
        assert_eq!(world.picture(), start, "{seconds}");
    }
}

#[test]
fn times_are_taken_and_shown_as_the_wall_clock_had_them() {
    for seconds in STEPS {
        let world = World::with(&["a", "b"]);
        world.start().finish();
        let agent = world.start();
        agent.write("a", "early");
        agent.history.checkpoint("seen").unwrap();
        world.machine.step(seconds);
        world.machine.pass(20);
        let between = world.now();
        world.machine.pass(10);
        agent.write("b", "late");
        agent.history.checkpoint("last").unwrap();
        agent.finish();
        let journal = world.journal();
        let ahead = journal.clock_ahead().unwrap();
        let shown = shown_time(timestamp(journal.last_step_time().unwrap().unwrap() + ahead));
        assert!(world.changes("--steps").last().unwrap().contains(&shown), "{seconds}");
        assert_eq!((ahead as f64 / 1e9).round() as i64, seconds);

        world.machine.pass(5);
        let since_between = world.now().duration_since(between).as_secs();
        for to in [between.to_string(), format!("{since_between}s")] {
            let (_, plan) = world.try_undo(&format!("-n --to {to}"), &mut || false).unwrap();
            assert!(plan.ends_with(":\n  revert   b\n"), "{seconds} {to}: {plan}");
        }
    }
}

#[test]
fn a_time_that_came_twice_is_not_guessed_at() {
    let world = World::with(&["a"]);
    let agent = world.start();
    world.machine.pass(30);
    let twice = world.now();
    world.machine.pass(10);
    agent.write("a", "");
    agent.history.checkpoint("seen").unwrap();
    world.machine.step(-30);
    world.machine.pass(60);
    agent.finish();
    let error = world.try_undo(&format!("--yes --to {twice}"), &mut || false).unwrap_err();
    assert!(error.to_string().contains("more than once"), "{error}");
}

#[test]
fn the_latest_session_is_the_last_one_started() {
    let world = World::with(&["a", "b"]);
    for name in ["a", "b"] {
        let agent = world.start();
        agent.write(name, "");
        agent.finish();
        world.machine.step(-3600);
    }
    world.undo("");
    assert_eq!([world.read("a"), world.read("b")], ["", "b\n"]);
}
