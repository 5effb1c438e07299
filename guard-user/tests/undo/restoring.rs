//! What undo brings back, and what it never touches.

use std::fs;
use std::os::unix::fs::MetadataExt;

use guard_protocol::event::FileOperation;

use super::world::{Session, World, picture, way_back};

const FILES: &[&str] = &["app.py", "notes.md", ".env", "drafts/one", "drafts/old/two"];

/// Undo takes the harm back, whether the session is running, over or cut off.
fn is_taken_back(harm: impl Fn(&World, &Session)) {
    for ending in ["running", "finished", "cut off"] {
        let world = World::with(FILES);
        world.write("../outside/one", "not the project's");
        world.as_owner(|| fs::create_dir(world.path("empty"))).unwrap();
        world.as_owner(|| std::os::unix::fs::symlink("app.py", world.path("link"))).unwrap();
        let start = world.picture();
        let session = world.start();
        harm(&world, &session);
        assert_ne!(world.picture(), start);
        let outside = picture(&world.base.join("outside"));
        match ending {
            "finished" => drop(session.finish()),
            "cut off" => session.abandon(),
            _ => session.history.checkpoint("so that every event has arrived").unwrap(),
        }
        let printed = world.undo("");
        assert_eq!(world.picture(), start, "{ending}: {printed}");
        assert_eq!(picture(&world.base.join("outside")), outside, "{ending}");
    }
}

#[test]
fn emptied_deleted_and_moved_away_files_come_back() {
    is_taken_back(|world, agent| {
        agent.write("app.py", "");
        for name in ["drafts", "empty", "link"] {
            agent.remove(name);
        }
        agent.rename("notes.md", world.base.join("outside/gone"));
        agent.rename(".env", world.base.join("outside/gone"));
    });
}

#[test]
fn a_write_that_keeps_size_and_time_is_seen() {
    is_taken_back(|_, agent| {
        agent.act(FileOperation::Write, "app.py", |path| {
            let modified = path.metadata()?.modified()?;
            fs::write(path, "APP.PY\n")?;
            fs::File::open(path)?.set_modified(modified)
        });
    });
}

#[test]
fn files_and_folders_that_changed_places_come_back() {
    is_taken_back(|_, agent| {
        agent.rename("app.py", "spare");
        agent.rename("drafts", "app.py");
        agent.rename("spare", "drafts");
    });
}

#[test]
fn closed_and_read_only_folders_are_no_obstacle() {
    is_taken_back(|_, agent| {
        agent.write("drafts/old/two", "spoiled");
        agent.write("drafts/old/new", "new");
        agent.chmod("drafts/old/two", 0);
        agent.chmod("drafts/old", 0o500);
        agent.chmod("drafts", 0);
        agent.chmod("", 0o500);
    });
}

#[test]
fn planted_symlinks_are_replaced_and_never_followed() {
    is_taken_back(|world, agent| {
        agent.remove("drafts");
        agent.symlink("drafts", world.base.join("outside"));
        agent.remove("app.py");
        agent.symlink("app.py", world.base.join("outside/one"));
        agent.remove(".env");
        agent.symlink(".env", world.base.join("outside/absent"));
    });
}

#[test]
fn a_planted_hard_link_passes_on_neither_content_nor_mode() {
    is_taken_back(|world, agent| {
        world.write("../outside/twin", "notes.md\n");
        agent.chmod(world.base.join("outside/twin"), 0o600);
        for (name, other) in [("app.py", "outside/one"), ("notes.md", "outside/twin")] {
            agent.remove(name);
            agent.link(world.base.join(other), name);
        }
    });
}

#[test]
fn a_write_through_a_hard_link_outside_is_taken_back() {
    is_taken_back(|world, agent| {
        agent.link("app.py", world.base.join("outside/alias"));
        agent.history.checkpoint("linked").unwrap();
        world.write("../outside/alias", "");
    });
}

#[test]
fn a_fifo_in_a_file_s_place_holds_nothing_up() {
    is_taken_back(|_, agent| {
        agent.remove("app.py");
        let mode = nix::sys::stat::Mode::S_IRWXU;
        agent.act(FileOperation::Create, "app.py", |path| Ok(nix::unistd::mkfifo(path, mode)?));
    });
}

#[test]
fn a_project_that_is_gone_altogether_comes_back() {
    is_taken_back(|_, agent| agent.remove(""));
}

#[test]
fn a_named_file_below_a_planted_symlink_gets_its_folder_back() {
    let world = World::with(FILES);
    world.write("../outside/one", "not the project's");
    let agent = world.start();
    agent.remove("drafts");
    agent.symlink("drafts", world.base.join("outside"));
    agent.finish();
    world.undo("drafts/one");
    assert_eq!(world.read("drafts/one"), "drafts/one\n");
    assert_eq!(world.read("drafts/old/two"), "NotFound");
    assert_eq!(world.read("../outside/one"), "not the project's");
}

#[test]
fn a_symlink_planted_after_the_plan_was_made_is_not_followed() {
    let world = World::with(FILES);
    world.write("../outside/other", "not the project's");
    let agent = world.start();
    agent.remove("drafts/one");
    agent.finish();
    let outside = picture(&world.base.join("outside"));
    let outcome = world.undo_with_interruption(|| {
        fs::rename(world.path("drafts"), world.path("aside")).unwrap();
        std::os::unix::fs::symlink(world.base.join("outside"), world.path("drafts")).unwrap();
    });
    assert_eq!(outcome.failed.keys().collect::<Vec<_>>(), [&world.path("drafts/one")]);
    assert_eq!(picture(&world.base.join("outside")), outside);
}

#[test]
fn an_edit_made_after_the_plan_is_not_overwritten() {
    let world = World::with(FILES);
    let agent = world.start();
    agent.write("app.py", "");
    agent.finish();
    let outcome = world.undo_with_interruption(|| world.write("app.py", "just typed"));
    assert_eq!(outcome.failed.len(), 1);
    assert_eq!(world.read("app.py"), "just typed");
}

#[test]
fn restored_files_are_the_owner_s_and_keep_their_hard_links() {
    let world = World::with(FILES);
    world.as_owner(|| fs::hard_link(world.path("app.py"), world.path("drafts/same"))).unwrap();
    let agent = world.start();
    for name in ["app.py", "drafts"] {
        agent.remove(name);
    }
    agent.finish();
    world.undo("");
    let about = |name| world.path(name).metadata().unwrap();
    assert_eq!([about("app.py").uid(), about("drafts").uid()], [world.owner.uid; 2]);
    assert_eq!(about("app.py").ino(), about("drafts/same").ino());
}

#[test]
fn build_output_is_left_as_it_is() {
    let world = World::with(&[".gitignore", "target/app", "app.py"]);
    let agent = world.start();
    for name in ["target/app", "app.py"] {
        agent.write(name, "new");
    }
    agent.finish();
    world.undo("--all");
    let contents = ["target/app", "app.py"].map(|name| world.read(name));
    assert_eq!(contents, ["new", "app.py\n"]);
}

#[test]
fn ignoring_a_folder_later_does_not_take_it_out_of_the_history() {
    let world = World::with(&["target/plan.md"]);
    let agent = world.start();
    agent.write(".gitignore", "target");
    agent.write("target/plan.md", "");
    agent.finish();
    world.undo("");
    assert_eq!(world.read("target/plan.md"), "target/plan.md\n");
}

#[test]
fn a_file_too_large_to_save_is_moved_back_or_named_as_lost() {
    let mut world = World::with(&["moved.bin", "deleted.bin", "a"]);
    world.limits.max_file_size = 5;
    let agent = world.start();
    agent.rename("moved.bin", "elsewhere");
    agent.remove("deleted.bin");
    assert!(agent.finish().unwrap().contains("deleted.bin (cannot be brought back"));
    let (complete, printed) = world.try_undo("--yes", &mut || false).unwrap();
    assert!(printed.contains("Cannot be brought back (larger than max_file_size):\n  deleted.bin"));
    assert!(!complete);
    assert_eq!(world.read("moved.bin"), "moved.bin\n");
}

#[test]
fn what_cannot_be_saved_is_set_aside_rather_than_replaced() {
    let mut world = World::with(&["a"]);
    world.limits.max_file_size = 5;
    let agent = world.start();
    agent.write("a", "a day's work");
    agent.finish();
    assert!(world.undo("").contains("is now a.before-undo"));
    assert_eq!([world.read("a"), world.read("a.before-undo")], ["a\n", "a day's work"]);
}

#[test]
fn undoing_an_undo_brings_back_edits_made_after_the_session() {
    let world = World::with(FILES);
    let agent = world.start();
    agent.write("app.py", "the agent's");
    agent.write("new.py", "the agent's");
    agent.finish();
    world.write("app.py", "the agent's, and then mine");
    let before = world.picture();
    let printed = world.undo("");
    assert_eq!([world.read("app.py"), world.read("new.py")], ["app.py\n", "NotFound"]);
    world.undo(way_back(&printed));
    assert_eq!(world.picture(), before);
}
