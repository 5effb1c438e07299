//! Random mischief, then undo.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::world::{Session, World, picture, way_back};

#[derive(Clone, Debug)]
enum Operation {
    Write(PathBuf, u8, usize),
    Mkdir(PathBuf),
    Remove(PathBuf),
    Rename(PathBuf, PathBuf),
    Link(PathBuf, PathBuf),
    Chmod(PathBuf, u32),
    /// Puts a symlink in a path's place: to a folder outside, or to another path.
    Swap(PathBuf, Option<PathBuf>),
    Checkpoint,
}

fn path() -> impl Strategy<Value = PathBuf> {
    let names: Vec<&[u8]> = vec![b"a", b"b", b"a.x", b"\xff\n "];
    let names = prop::collection::vec(prop::sample::select(names), 1..=3);
    names.prop_map(|names| names.into_iter().map(OsStr::from_bytes).collect())
}

fn operation() -> impl Strategy<Value = Operation> {
    let size = prop::sample::select(vec![0, 1, 9, 9, 9, 9, 20_000, 1_100_000]);
    let mode = prop::sample::select(vec![0, 0o100, 0o400, 0o555, 0o600, 0o700, 0o755, 0o2775]);
    prop_oneof![
        8 => (path(), any::<u8>(), size).prop_map(|(path, byte, size)| Operation::Write(path, byte, size)),
        2 => path().prop_map(Operation::Mkdir),
        3 => path().prop_map(Operation::Remove),
        5 => (path(), path()).prop_map(|(from, to)| Operation::Rename(from, to)),
        2 => (path(), path()).prop_map(|(from, to)| Operation::Link(from, to)),
        3 => (path(), mode).prop_map(|(path, mode)| Operation::Chmod(path, mode)),
        2 => (path(), prop::option::of(path())).prop_map(|(path, to)| Operation::Swap(path, to)),
        1 => Just(Operation::Checkpoint),
    ]
}

/// `tame` keeps everything readable, as a baseline must be to be covered.
fn play(world: &World, session: &Session, operation: &Operation, tame: bool) {
    // The kernel reports resolved paths, so this agent does not go through symlinks.
    let direct =
        |path: &PathBuf| !path.ancestors().skip(1).any(|above| world.path(above).is_symlink());
    let plain = |path: &PathBuf| direct(path) && !world.path(path).is_symlink();
    let make_folders = |path: &PathBuf| {
        let above: Vec<_> =
            path.ancestors().skip(1).filter(|above| !world.path(above).exists()).collect();
        for folder in above.into_iter().rev() {
            session.mkdir(folder);
        }
    };
    match operation {
        Operation::Write(path, byte, size) if plain(path) => {
            make_folders(path);
            session.write(path, vec![*byte; *size]);
        }
        Operation::Mkdir(path) if direct(path) => session.mkdir(path),
        Operation::Remove(path) if direct(path) => session.remove(path),
        Operation::Rename(from, to) if direct(from) && direct(to) => session.rename(from, to),
        Operation::Link(from, to) if direct(from) && direct(to) => session.link(from, to),
        Operation::Chmod(path, mode) if plain(path) => {
            session.chmod(path, if tame { mode | 0o500 } else { *mode });
        }
        Operation::Swap(path, target) if direct(path) => {
            session.remove(path);
            session.symlink(path, target.clone().unwrap_or(world.base.join("outside")));
        }
        Operation::Checkpoint if !tame => session.history.checkpoint("now").unwrap(),
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        cases: std::env::var("PROPTEST_CASES").map_or(80, |cases| cases.parse().unwrap()),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn undo_gives_back_the_starting_tree_and_can_be_undone(
        building in prop::collection::vec(operation(), 5..40),
        mischief in prop::collection::vec(operation(), 1..40),
        finished: bool,
    ) {
        let world = World::new();
        world.write("../outside/a", "not the project's");
        let earlier = world.start();
        for operation in building.iter() { play(&world, &earlier, operation, true); }
        earlier.finish();
        let (start, outside) = (world.picture(), picture(&world.base.join("outside")));

        let session = world.start();
        for operation in mischief.iter() { play(&world, &session, operation, false); }
        if finished { drop(session.finish()) } else { session.abandon() }
        let damaged = world.picture();

        let printed = world.undo("");
        prop_assert!(world.picture() == start, "{printed}");
        if damaged != start {
            let printed = world.undo(way_back(&printed));
            prop_assert!(world.picture() == damaged, "{printed}");
            let printed = world.undo("");
            prop_assert!(world.picture() == start, "{printed}");
        }
        prop_assert_eq!(picture(&world.base.join("outside")), outside);
    }
}
