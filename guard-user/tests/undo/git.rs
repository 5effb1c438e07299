//! Listing and undoing what a session did with the real git.

use guard_protocol::event::What;

use super::world::{World, way_back};

const FORMATS: [&str; 2] = ["", "--ref-format=reftable --object-format=sha256"];

/// A repository with a branch and a stash that exist nowhere else, and staged and unstaged edits.
fn repository(format: &str) -> World {
    let world = World::with(&["a", "b"]);
    world.shell(&format!(
        "printf '[user]\\nname = Dev\\nemail = dev@example.com\\n[maintenance]\\nauto = false\\n' >~/.gitconfig
         git init -q -b main --template= {format}; git add .; git commit -qm first; git tag -am note v1
         git switch -qc wip; echo wip >w; git add w; git commit -qm wip; git switch -q main
         echo stashed >>a; git stash -qm mine; echo staged >>b; git add b; echo more >>b"
    ));
    world
}

fn state(world: &World) -> String {
    world.shell(
        "git for-each-ref refs/heads refs/tags; git symbolic-ref -q HEAD || git rev-parse HEAD; git stash list
         git ls-files -s; git diff --cached; git diff; git status -s; git worktree list; git rev-list --all --objects >/dev/null",
    )
}

/// Runs one session of these commands.
fn session(world: &World, commands: &[&str]) -> String {
    let session = world.start();
    for command in commands {
        session.shell(world, command);
    }
    session.finish().unwrap_or_default()
}

#[test]
fn references_the_index_and_the_stash_come_back_even_after_gc() {
    for format in FORMATS {
        let world = repository(format);
        let before = state(&world);
        let summary = session(
            &world,
            &[
                "git commit -qam save; git switch -qc topic; git branch -qD wip; git tag -d v1; git stash clear",
            ],
        );
        assert!(summary.contains("git commit 1: ") && summary.contains("wip deleted"), "{summary}");
        let mut kinds: Vec<String> =
            world.listed("").iter().map(|line| line.split(' ').next().unwrap().into()).collect();
        // Two branches hold the commit, and it is listed under one of them.
        kinds.sort();
        assert_eq!(
            kinds,
            ["HEAD", "branch", "branch", "branch", "commit", "stash", "tag"],
            "{format}"
        );
        let (after, commit) = (state(&world), world.shell("git rev-parse HEAD"));

        world.shell("git reflog expire --expire=now --all; git gc -q --prune=now");
        let printed = world.undo("");
        assert_eq!(state(&world), before, "{format}: {printed}");
        let backup = printed.lines().find(|line| line.contains("/heads/main")).unwrap();
        assert_eq!(world.shell(&format!("git rev-parse {backup}")), commit);
        assert_eq!(world.shell("git for-each-ref refs/guard-ebpf/pins | grep -v tree || true"), "");

        world.undo(way_back(&printed));
        assert_eq!(state(&world), after, "{format}");
    }
}

#[test]
fn ordinary_work_leaves_no_reference_behind_and_looking_is_no_change() {
    let world = repository("");
    world.shell("git commit -qam mine");
    assert_eq!(session(&world, &["touch a; git status; git gc -q"]), "");
    session(
        &world,
        &["echo x >>a; git stash -q; git stash pop -q; git commit -qam x; git switch -q wip"],
    );
    assert_eq!(world.shell("git for-each-ref refs/guard-ebpf"), "");
}

#[test]
fn files_only_and_paths_leave_the_references() {
    for words in ["--files-only", "."] {
        let world = repository("");
        session(&world, &["echo new >a; git commit -qam save"]);
        let head = world.shell("git rev-parse HEAD; git ls-files -s");
        world.undo(words);
        assert_eq!(
            (world.read("a"), world.shell("git rev-parse HEAD; git ls-files -s")),
            ("a\n".into(), head)
        );
    }
}

#[test]
fn the_persons_later_commits_and_switches_stay() {
    let world = repository("");
    session(&world, &["echo new >a; git commit -qam agents"]);
    let head = world.shell("echo mine >c; git add c; git commit -qm mine; git rev-parse HEAD");
    let printed = world.undo("");
    assert_eq!(
        (world.shell("git rev-parse HEAD"), world.read("a"), world.read("c")),
        (head, "a\n".into(), "mine\n".into())
    );
    assert!(
        printed.contains("after the session's change") && printed.contains("refs/heads/main"),
        "{printed}"
    );

    let world = repository("");
    session(&world, &["git switch -qc topic; echo new >n; git add -A; git commit -qm agents"]);
    world.shell("git switch -q wip; git rm -q a; git commit -qm mine");
    world.undo("");
    assert_eq!(
        world.shell("git branch --format='%(HEAD)%(refname:short)'; ls; git status -s"),
        " main\n*wip\nb\nw\n"
    );
}

#[test]
fn what_will_run_as_the_person_is_listed_first_and_undone() {
    let world = repository("");
    let config = world.read(".git/config");
    let summary = session(
        &world,
        &[
            "rm a; mkdir -p .git/hooks src/hooks; echo id | tee .git/hooks/pre-push .envrc src/hooks/a",
            "git config core.fsmonitor id",
        ],
    );
    assert!(
        summary.contains(
            ":\n  will run as you 3: .git/config, .envrc, .git/hooks/pre-push\n  deleted 1: a\n"
        ),
        "{summary}"
    );
    world.undo("");
    assert_eq!(
        (world.read(".git/config"), world.read(".git/hooks/pre-push")),
        (config, "NotFound".into())
    );

    session(&world, &["git config user.email bot@example.com"]);
    assert_eq!(world.listed(""), ["changed .git/config git config user.email bot@example.com"]);
}

#[test]
fn a_new_worktree_is_one_line_and_goes_whole() {
    for (format, place) in FORMATS.into_iter().zip(["inside", "../beside"]) {
        let world = repository(format);
        let (before, session) = (state(&world), world.start());
        session.history.add_new_worktree(
            &world.base.join(place.strip_prefix("../").unwrap_or("project/inside")),
        );
        session.shell(
            &world,
            &format!(
                "git worktree add -q --detach {place}; cd {place}; git commit -qm x --allow-empty"
            ),
        );
        session.finish();
        let listed = world.listed("");
        assert!(listed.len() == 1 && listed[0].contains("/ (a new worktree)"), "{listed:?}");
        let printed = world.undo("");
        assert_eq!(state(&world), before, "{printed}");
        assert!(!world.path(place).exists() && printed.contains("/worktrees/"), "{printed}");
    }
}

#[test]
fn a_new_worktree_in_which_the_person_has_committed_stays_whole() {
    let world = repository("");
    session(&world, &["git worktree add -q -b topic inside"]);
    world.shell("cd inside; echo mine >a; git commit -qam mine");
    assert!(world.undo("").contains("committed since (name a file, or use --all):\n  inside\n"));
    assert_eq!(
        world.shell("cd inside; git status -sb; git log -1 --format=%s"),
        "## topic\nmine\n"
    );
}

#[test]
fn a_removed_worktree_comes_back() {
    for format in FORMATS {
        let mut world = repository(format);
        world.shell("git worktree add -q ../mine wip; echo unsaved >>../mine/w");
        world.places = vec![guard_policy::Place::new(
            world.base.join("mine"),
            guard_policy::PlaceKind::Project,
        )];
        let before = state(&world);
        session(&world, &["git worktree remove --force ../mine"]);
        world.undo("");
        assert_eq!(
            (state(&world), world.shell("git -C ../mine status -sb")),
            (before, "## wip\n M w\n".into())
        );
    }
}

#[test]
fn a_moved_repository_goes_back_and_a_new_one_stays() {
    let world = repository("");
    world.shell("git clone -q . app");
    session(
        &world,
        &["mv app/.git app/.git.bak; git init -q new; git -C new commit -qm x --allow-empty"],
    );
    let printed = world.undo("");
    assert!(
        printed.contains("app/.git/ back from app/.git.bak")
            && printed.contains("new repositories"),
        "{printed}"
    );
    assert_eq!(
        world.shell("ls -A app; git -C app log --format=%s; git -C new log --format=%s"),
        ".git\na\nb\nfirst\nx\n"
    );

    session(&world, &["rm -rf app/.git"]);
    let (is_complete, printed) = world.try_undo("--yes", &mut || false).unwrap();
    assert!(!is_complete && printed.contains("Cannot be brought back"), "{printed}");
}

#[test]
fn a_push_is_named_and_stays() {
    let world = repository("");
    world.shell("git init -q --bare ../origin.git; git remote add origin ../origin.git; git push -q origin main");
    let session = world.start();
    session.shell(&world, "git commit -qam save");
    session.history.expect_push(2);
    session.shell(&world, "git push -q origin main");
    session.send(jiff::Timestamp::now(), What::Exit { id: 2, status: 0 });
    assert!(session.finish().unwrap().contains("pushed 1: git push -q origin main (origin/main "));
    assert!(
        world.listed("").iter().any(|line| line.starts_with("commit ") && line.contains(" save "))
    );
    let pushed = world.shell("git rev-parse origin/main");
    assert!(world.undo("").contains("cannot be taken back:\n  git push -q origin main"));
    assert_eq!(world.shell("git rev-parse origin/main"), pushed);
}
