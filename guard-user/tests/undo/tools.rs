//! The folders of agents and toolchains, in a home folder above the project.

use std::path::Path;

use guard_policy::tools::Kept;
use guard_policy::{Options, Person, Policy, Sources, Workspace};
use guard_protocol::event::FileOperation;

use super::world::World;

const FURNISH: &str = r#"
put() { for f; do mkdir -p "$(dirname "$f")"; echo mine >"$f"; done; }
cd; put .claude/{CLAUDE.md,projects/a.jsonl} .claude.json .cargo/{env,config.toml,registry/a} .codex/state.sqlite .bashrc
echo '{"token": "old"}' >.codex/auth.json; truncate -s 9M .claude/projects/long.jsonl
put .rustup/settings.toml; mkdir -p .rustup/toolchains/doc; cd .rustup/toolchains/doc; touch $(seq 2100)
"#;

fn home() -> World {
    let mut world = World::with(&["a"]);
    world.shell(FURNISH);
    let options = Options { projects: vec![world.project.clone()], ..Options::default() };
    let sources = Sources::built_in(&options, &Person::new(world.owner.uid, world.base.clone()));
    world.places = Workspace::new(&Policy::new(&sources).unwrap()).places();
    world
}

#[test]
fn the_fence_is_told_what_has_no_copy() {
    let world = home();
    let session = world.start();
    let holdings = session.history.holdings();
    let short = |path: &Path| path.strip_prefix(&world.base).unwrap().to_str().unwrap().to_owned();
    let kept: Vec<_> =
        holdings.tool_files.iter().map(|file| (short(&file.path), file.kept.unwrap())).collect();
    assert_eq!(
        kept,
        [(".cargo/env".into(), Kept::Program), (".claude/projects/long.jsonl".into(), Kept::Large)]
    );
    assert_eq!(holdings.unsaved_folders, [world.base.join(".rustup/toolchains/doc")]);
    let folders: Vec<_> = holdings.tool_folders.iter().map(|(path, _)| short(path)).collect();
    assert_eq!(
        folders,
        ["", ".cargo", ".claude", ".claude/projects", ".codex", ".rustup", ".rustup/toolchains"]
    );
    assert!(session.history.uncovered().is_empty() && world.all_told().is_empty());
}

#[test]
fn what_was_spoilt_comes_back_and_what_was_added_stays_unless_it_would_run() {
    let world = home();
    let session = world.start();
    session.shell(&world, "cd; rm -r .claude/CLAUDE.md .claude/projects/a.jsonl; echo {} | tee .claude.json .codex/auth.json");
    // The kernel reports a new file before it is there, and `shell` only afterwards, when a scan may have seen it.
    for new in [
        ".claude/projects/b.jsonl",
        ".claude/projects/c.jsonl",
        ".cargo/bin",
        ".cargo/bin/git",
        ".codex/state.sqlite-wal",
    ] {
        session
            .send(world.now(), session.event(FileOperation::Create, &world.base.join(new), None));
    }
    session.shell(&world, "cd ~/.claude; echo x | tee -a projects/{b,c,long}.jsonl; mkdir ../.cargo/bin; cp /bin/true ../.cargo/bin/git");
    session.shell(&world, "cd ~/.codex; echo x | tee state.sqlite state.sqlite-wal");
    let summary = session.finish().unwrap();
    assert!(
        summary.contains("will run as you 1: ")
            && summary.contains("deleted in tools' folders 2: "),
        "{summary}"
    );
    assert_eq!(world.listed("").iter().filter(|line| line.contains("and 1 more in")).count(), 1);
    world.undo("");
    let now = world.shell("cd; cat .claude/CLAUDE.md .claude/projects/[ab].jsonl .claude.json .codex/*; ls .cargo/bin");
    assert_eq!(now, "mine\nmine\nx\nmine\n{\"token\": \"old\"}\nmine\n");
}

#[test]
fn what_the_persons_own_tools_did_is_not_listed_or_undone() {
    let world = home();
    let session = world.start();
    session.shell(
        &world,
        r#"cd; echo agent >.claude.json; echo '{"token": "new"}' >.codex/auth.json"#,
    );
    world.shell("cd; rm .claude/CLAUDE.md; echo x >>.cargo/config.toml; echo x >>.bashrc");
    session.finish();
    assert_eq!(world.listed("").len(), 2);
    world.shell("echo later >>~/.claude.json");
    let printed = world.undo("");
    assert!(
        printed.contains("Nothing to undo")
            && printed.contains("logins")
            && printed.contains(".claude.json"),
        "{printed}"
    );
    world.undo("../.claude.json");
    assert_eq!(
        world.shell("cd; cat .claude.json .codex/auth.json; ls .claude"),
        "mine\n{\"token\": \"new\"}\nprojects\n"
    );
}
