//! The store: who can read it, what it reuses, and its limits.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use super::world::{World, picture};

#[test]
fn only_the_owner_can_read_the_store_and_the_project_is_untouched() {
    let world = World::with(&[".env"]);
    let start = world.picture();
    world.start().finish();
    for (path, (mode, _)) in picture(&world.store) {
        let owner = world.store.join(&path).metadata().unwrap().uid();
        assert_eq!((owner, mode & 0o77), (world.owner.uid, 0), "{}", path.display());
    }
    assert_eq!(world.picture(), start);
}

#[test]
fn the_same_content_is_stored_once() {
    let world = World::new();
    for copy in ["a", "b"] {
        world.write(format!("{copy}/small"), vec![1; 10_000]);
        world.write(format!("{copy}/large"), vec![2; 2_000_000]);
    }
    world.start().finish();
    world.start().finish();
    assert!((2_010_000..2_015_000).contains(&world.stored_bytes()), "{}", world.stored_bytes());
}

#[test]
fn a_file_changed_between_sessions_is_saved_anew() {
    let world = World::with(&["a"]);
    world.start().finish();
    let modified = world.path("a").metadata().unwrap().modified().unwrap();
    world.write("a", "b\n");
    fs::File::open(world.path("a")).unwrap().set_modified(modified).unwrap();
    let agent = world.start();
    agent.remove("a");
    agent.finish();
    world.undo("");
    assert_eq!(world.read("a"), "b\n");
}

#[test]
fn the_person_s_uncovered_files_are_named_and_the_agent_s_are_not() {
    let mut world = World::with(&["a", "video.mp4"]);
    world.limits.max_file_size = 5;
    let agent = world.start();
    assert!(world.all_told().contains("video.mp4 (larger than max_file_size)"));
    agent.write("dump.bin", "the agent's own");
    world.write("grown", "the person's");
    agent.history.checkpoint("now").unwrap();
    assert_eq!(agent.history.uncovered(), [world.path("grown"), world.path("video.mp4")]);
}

#[test]
fn at_the_total_limit_the_largest_files_go_without() {
    let mut world = World::with(&["small"]);
    world.limits.max_total_size = 300_000;
    world.write("big", vec![1; 200_000]);
    world.write("bigger", vec![2; 250_000]);
    let agent = world.start();
    assert_eq!(agent.history.uncovered(), [world.path("bigger")]);
    assert!(world.all_told().contains("has reached max_total_size"));
    assert!(world.stored_bytes() <= 300_000);
    let reason = agent.history.checkpoint("now").unwrap_err();
    assert!(reason.contains("no room") && reason.ends_with("bigger"), "{reason}");
    assert_eq!(agent.history.failure(), Some(reason));
    agent.remove("bigger");
    assert_eq!((agent.history.checkpoint("later"), agent.history.failure()), (Ok(()), None));
}

#[test]
fn old_sessions_make_way_for_a_new_one() {
    let mut world = World::with(&["kept"]);
    world.limits.max_total_size = 300_000;
    world.write("data", vec![1; 200_000]);
    world.start().finish();
    world.write("data", vec![2; 200_000]);
    let start = world.picture();
    let agent = world.start();
    assert!(world.all_told().contains("dropped 1 older session"), "{}", world.all_told());
    assert!(world.stored_bytes() <= 300_000);
    for name in ["data", "kept"] {
        agent.remove(name);
    }
    agent.finish();
    world.undo("");
    assert_eq!(world.picture(), start);
}

#[test]
fn sessions_past_the_age_limit_go_with_their_content() {
    let world = World::with(&["kept"]);
    world.write("data", vec![1; 200_000]);
    world.start().finish();
    let journal = fs::File::open(world.journal().path()).unwrap();
    let long_ago = SystemTime::now() - world.limits.max_age - Duration::from_secs(60);
    journal.set_modified(long_ago).unwrap();
    fs::remove_file(world.path("data")).unwrap();
    let agent = world.start();
    agent.remove("kept");
    agent.finish();
    assert_eq!(world.catalog().sessions().len(), 1);
    assert!(world.stored_bytes() < 10_000);
    world.undo("");
    assert_eq!(world.read("kept"), "kept\n");
}

#[test]
fn a_store_that_cannot_be_written_is_told_and_stops_nothing() {
    let world = World::with(&["a"]);
    fs::write(&world.store, "a file in the folder's place").unwrap();
    let agent = world.start();
    assert!(world.all_told().contains("still guarding"));
    assert_eq!(agent.history.uncovered(), std::slice::from_ref(&world.project));
    agent.write("a", "edited");
    let reason = agent.history.checkpoint("it returns").unwrap_err();
    assert!(reason.contains("cannot be written"), "{reason}");
    assert_eq!(agent.history.failure(), Some(reason));
    assert_eq!(agent.finish(), None);
}

#[test]
fn a_damaged_copy_is_reported_and_never_restored() {
    let world = World::with(&["other"]);
    world.write("large", vec![1; 2_000_000]);
    let agent = world.start();
    agent.write("large", "edited");
    agent.remove("other");
    agent.finish();
    let mut data = fs::read_dir(world.store.join("data")).unwrap().map(|file| file.unwrap().path());
    let copy = data.find(|path| path.metadata().unwrap().len() == 2_000_000).unwrap();
    fs::write(copy, vec![0; 2_000_000]).unwrap();
    let (complete, printed) = world.try_undo("--yes", &mut || false).unwrap();
    assert!(!complete && printed.contains("large: its saved copy is missing or damaged"));
    assert_eq!([world.read("large"), world.read("other")], ["edited", "other\n"]);
}

#[test]
fn two_sessions_share_a_store() {
    let world = World::with(&["a", "b"]);
    let (one, other) = (world.resume("0000aaaa"), world.resume("0000bbbb"));
    one.write("a", "one's");
    other.write("b", "the other's");
    one.finish();
    other.finish();
    world.undo("--session 0000a");
    assert_eq!([world.read("a"), world.read("b")], ["a\n", "the other's"]);
}
