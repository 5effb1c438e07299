//! `undo --step`, with `git revert` as the oracle for what a merge gives.

use std::process::Command;

use super::world::{Session, World, way_back};

fn numbers(edits: &[(usize, &str)]) -> String {
    let line = |number: usize| {
        let edit = edits.iter().rfind(|(at, _)| *at == number);
        edit.map_or(format!("{number}\n"), |(_, text)| (*text).to_owned())
    };
    (1..=20).map(line).collect()
}

/// Makes a step of its own, and returns its id.
fn edit(world: &World, agent: &Session, name: &str, content: &str) -> String {
    agent.exec("edit").write(name, content);
    world.wait_until_saved(content);
    let steps = world.changes("--steps");
    let mut ids = steps.iter().filter_map(|line| line.split(' ').next());
    ids.rfind(|id| id[1..].parse::<u32>().is_ok()).unwrap().to_owned()
}

/// What is left after the second version is reverted, or `None` after a conflict.
fn reverted_by_git(versions: [&str; 3]) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"git init -q --template=; git config user.name a; git config user.email a@b
        for text; do printf %s "$text" >list; git add list; git commit -qm next; done
        git revert --no-edit HEAD~ >/dev/null; cat list"#;
    let mut shell = Command::new("sh");
    let output = shell.args(["-ec", script, "sh"]).args(versions).current_dir(&folder).output();
    let output = output.unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_step_is_merged_away_exactly_when_git_revert_can() {
    let step = (5, "five\nand more\n");
    let later_edits = [(18, "eighteen\n"), (1, ""), (5, "V\n"), (6, "six\n")];
    let mut conflicts = 0;
    for later in later_edits {
        let versions = [numbers(&[]), numbers(&[step]), numbers(&[step, later])];
        let world = World::new();
        world.write("list", &versions[0]);
        let agent = world.start();
        let id = edit(&world, &agent, "list", &versions[1]);
        agent.write("list", &versions[2]);
        agent.write("later.txt", "stays");
        agent.finish();
        let before = world.picture();
        let undone = world.try_undo(&format!("--yes --step {id}"), &mut || false);
        if let Some(wanted) = reverted_by_git(versions.each_ref().map(String::as_str)) {
            assert_eq!((world.read("list"), world.read("later.txt")), (wanted, "stays".into()));
            world.undo(way_back(&undone.unwrap().1));
        } else {
            conflicts += 1;
            assert!(undone.unwrap_err().to_string().contains("list"));
        }
        assert_eq!(world.picture(), before);
    }
    assert_eq!(conflicts, 2);
}

#[test]
fn a_step_is_followed_into_a_file_that_was_moved_later() {
    let world = World::new();
    world.write("list", numbers(&[]));
    let agent = world.start();
    let id = edit(&world, &agent, "list", &numbers(&[(2, "two\n")]));
    agent.exec("mv list moved").rename("list", "moved");
    agent.finish();
    world.undo(&format!("--step {id}"));
    assert_eq!(world.read("moved"), numbers(&[]));
    assert!(!world.path("list").exists());
}

#[test]
fn a_file_that_the_step_added_is_not_removed_with_later_edits() {
    let world = World::new();
    let agent = world.start();
    let id = edit(&world, &agent, "new.txt", "first\n");
    agent.write("new.txt", "first\nsecond\n");
    agent.finish();
    assert!(world.try_undo(&format!("--yes --step {id}"), &mut || false).is_err());
    assert_eq!(world.read("new.txt"), "first\nsecond\n");
}

#[test]
fn several_steps_are_taken_back_together_in_any_order() {
    let world = World::new();
    world.write("list", numbers(&[]));
    let (agent, edits) = (world.start(), [(2, "two\n"), (10, "ten\n"), (18, "eighteen\n")]);
    let ids = [1, 2, 3].map(|count| edit(&world, &agent, "list", &numbers(&edits[..count])));
    agent.finish();
    world.undo(&format!("--step {} --step {}", ids[0], ids[2]));
    assert_eq!(world.read("list"), numbers(&edits[1..2]));
}
