//! Bytes of the store go wrong.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;

use super::world::{Picture, World, wait_until};

/// A finished session that changed `a` twice and `b` once, and the project before it.
fn after_a_session() -> (World, Picture) {
    let world = World::with(&["a", "b", "untouched"]);
    let start = world.picture();
    let agent = world.start();
    for (name, content) in [("a", "first"), ("b", "second"), ("a", "third")] {
        agent.write(name, content);
        agent.history.checkpoint("seen").unwrap();
    }
    agent.finish();
    (world, start)
}

fn journal(world: &World) -> PathBuf {
    world.journal().path()
}

fn flip(file: &Path, start: usize, length: usize) {
    let mut bytes = fs::read(file).unwrap();
    for byte in &mut bytes[start..start + length] {
        *byte ^= 0x55;
    }
    fs::write(file, bytes).unwrap();
}

/// Where each frame's payload begins.
fn payloads(file: &Path) -> Vec<usize> {
    let bytes = fs::read(file).unwrap();
    let (mut starts, mut head) = (Vec::new(), 18);
    while let Some(length) = bytes[head..].first_chunk() {
        starts.push(head + 12);
        head += 12 + u32::from_le_bytes(*length) as usize;
    }
    starts
}

/// Spoils the saved copy that holds `text`, once doing so gives its file another time.
fn spoil_copy(world: &World, text: &str) {
    for file in fs::read_dir(world.store.join("data")).unwrap() {
        let file = file.unwrap().path();
        let bytes = fs::read(&file).unwrap();
        let Some(start) = bytes.find(text) else { continue };
        let modified = || file.metadata().unwrap().modified().unwrap();
        let sealed = modified();
        wait_until(|| {
            fs::write(&file, &bytes).unwrap();
            modified() != sealed
        });
        return flip(&file, start, 1);
    }
    panic!("{text} is not saved");
}

#[test]
fn one_wrong_byte_in_the_journal_or_the_index_loses_nothing() {
    for (is_index, start) in [(false, 16), (false, 19), (false, 40), (false, 300), (true, 40)] {
        let (world, before) = after_a_session();
        flip(&if is_index { world.store.join("index") } else { journal(&world) }, start, 1);
        world.undo("");
        assert_eq!(world.picture(), before, "byte {start}");
        assert_eq!(world.start().history.checkpoint("it saves"), Ok(()));
    }
}

#[test]
fn any_lost_frame_is_told_and_leads_to_no_wrong_content() {
    let mut frame = 0;
    loop {
        let (world, _) = after_a_session();
        let Some(start) = payloads(&journal(&world)).get(frame).copied() else { break };
        flip(&journal(&world), start, 4);
        assert!(world.changes("")[0].contains("history is damaged"), "frame {frame}");
        let (complete, printed) = world.try_undo("--yes", &mut || false).unwrap();
        assert!(!complete && printed.contains("history is damaged"), "frame {frame}: {printed}");
        assert_eq!(world.read("untouched"), "untouched\n", "frame {frame}");
        let named = printed.split_once("your own later work").map_or("", |(_, named)| named);
        let left = ["a", "b"].into_iter().filter(|name| world.read(name) != format!("{name}\n"));
        let left: Vec<_> = left.collect();
        assert!(left.len() <= 1, "frame {frame}: {printed}");
        for name in left {
            assert!(named.contains(&format!("\n  {name}\n")), "frame {frame}: {printed}");
        }
        frame += 1;
    }
    assert!(frame > 6);
}

#[test]
fn a_lost_part_of_the_baseline_makes_no_file_look_new() {
    let (world, start) = after_a_session();
    spoil_copy(&world, world.project.to_str().unwrap());
    let (complete, printed) = world.try_undo("--yes --all", &mut || false).unwrap();
    assert!(!complete && printed.contains("history is damaged"), "{printed}");
    assert_eq!(world.picture(), start);
}

#[test]
fn a_ruined_part_of_the_index_keeps_its_other_entries_and_saving_goes_on() {
    let world = World::with(&["a", "b", "c"]);
    let agent = world.start();
    agent.remove("b");
    agent.finish();
    flip(&world.store.join("index"), payloads(&world.store.join("index"))[0], 8);
    world.undo("");
    let start = world.picture();
    assert_eq!(world.read("b"), "b\n");
    let agent = world.start();
    agent.remove("");
    agent.finish();
    world.undo("");
    assert_eq!(world.picture(), start);
}

#[test]
fn a_spoilt_copy_is_replaced_while_the_good_file_is_there() {
    for size in [10, 200_000] {
        let world = World::new();
        world.write("a", "precious ".repeat(size));
        world.start().finish();
        // The second session sees a file that is old enough to be known by its stamp.
        world.start().finish();
        spoil_copy(&world, "precious");
        let agent = world.start();
        agent.remove("a");
        agent.finish();
        world.undo("");
        assert!(world.read("a") == "precious ".repeat(size));
    }
}

#[test]
fn a_scrub_finds_a_spoilt_copy_and_passes_over_sealed_files() {
    let world = World::with(&["a"]);
    world.write("b", "precious");
    world.start().finish();
    let scrub_all = || world.open_store().scrub().unwrap();
    assert!(scrub_all().is_empty());
    fs::write(world.store.join("seals"), "nonsense").unwrap();
    assert_eq!(scrub_all(), [true]);
    assert!(scrub_all().is_empty());
    spoil_copy(&world, "precious");
    assert_eq!(scrub_all(), [false]);
}

#[test]
fn a_damaged_session_does_not_keep_an_expired_one_alive() {
    let (world, _) = after_a_session();
    let expired = journal(&world);
    world.start().finish();
    flip(&journal(&world), 30, 40);
    let long_ago = SystemTime::now() - world.limits.max_age - Duration::from_secs(60);
    fs::File::open(&expired).unwrap().set_modified(long_ago).unwrap();
    world.start().finish();
    assert!(!expired.exists());
    assert_eq!(world.catalog().sessions().len(), 2);
}
