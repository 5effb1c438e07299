//! SIGKILL in the middle of a snapshot or a restore. The victim is this test program, run again.

use std::path::Path;
use std::process::{Command, Stdio};

use super::world::{World, wait_until};

const VICTIM: &str = "GUARD_UNDO_TEST_VICTIM";
const FILES: usize = 400;

/// In the victim, does the work and then waits to be killed.
fn as_victim(work: impl FnOnce(&World)) {
    if let Some(base) = std::env::var_os(VICTIM) {
        work(&World::at(Path::new(&base)));
        let _ = std::io::stdin().read_line(&mut String::new());
        std::process::exit(0);
    }
}

/// Runs the calling test as a victim until `has_come` holds.
fn kill_when(world: &World, has_come: impl FnMut() -> bool) {
    let mut victim = Command::new(std::env::current_exe().unwrap());
    victim.args(["--exact", std::thread::current().name().unwrap()]).env(VICTIM, &world.base);
    let mut victim = victim.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    wait_until(has_come);
    victim.kill().unwrap();
    victim.wait().unwrap();
}

fn name(number: usize) -> String {
    format!("{}/{number:03}", number / 100)
}

fn content(number: usize, version: &str) -> String {
    format!("{number:03} {version}\n").repeat(2000)
}

fn filled() -> World {
    let world = World::new();
    for number in 0..FILES {
        world.write(name(number), content(number, "old"));
    }
    world
}

#[test]
fn a_kill_during_the_baseline_spoils_no_later_session() {
    as_victim(|world| drop(world.start()));
    for bytes in [1, 3_000_000, 6_000_000] {
        let world = filled();
        let start = world.picture();
        kill_when(&world, || world.stored_bytes() >= bytes);
        assert!(world.picture() == start);
        let agent = world.start();
        agent.remove("");
        agent.finish();
        world.undo("");
        assert!(world.picture() == start, "killed after {bytes} bytes");
    }
}

#[test]
fn a_kill_during_a_checkpoint_loses_neither_the_start_nor_the_present() {
    as_victim(|world| {
        let agent = world.start();
        for number in 0..FILES {
            agent.write(name(number), content(number, "new"));
        }
        agent.history.checkpoint("cut short").unwrap();
    });
    for bytes in [7_000_000, 10_000_000] {
        let world = filled();
        let start = world.picture();
        kill_when(&world, || world.stored_bytes() >= bytes);
        let present = world.picture();
        let printed = world.undo("");
        assert!(world.picture() == start, "killed after {bytes} bytes: {printed}");
        world.undo(super::world::way_back(&printed));
        assert!(world.picture() == present, "killed after {bytes} bytes");
    }
}

#[test]
fn a_kill_during_a_restore_leaves_whole_files_and_both_ways_open() {
    as_victim(|world| drop(world.undo("")));
    for reached in [0, FILES / 2] {
        let world = filled();
        let start = world.picture();
        let agent = world.start();
        for number in 0..FILES {
            agent.write(name(number), content(number, "new"));
        }
        agent.finish();
        // Only the interrupted undo can have saved this.
        world.write(name(0), content(0, "typed after the session"));
        let (present, moment) = (world.picture(), jiff::Timestamp::now());

        kill_when(&world, || world.read(&name(reached)) == content(reached, "old"));
        let halfway = world.picture();
        for (path, old) in &start {
            assert!([old, &present[path]].contains(&&halfway[path]), "{}", path.display());
        }
        world.undo("");
        assert!(world.picture() == start);
        world.undo(&format!("--to {moment}"));
        assert!(world.picture() == present);
    }
}
