//! Each path's protection, and the verdicts that follow from it.

use guard_policy::{Change, Protection};

use crate::home::{Guard, Home};

const FURNISH: &str = r#"
put() { for f; do mkdir -p "$(dirname "$f")"; echo mine >"$f"; done; }
printf '%s\n' tmp/ out/ build/ vendor/ .venv/ dist/ >>.gitignore
put tmp/results.csv out/run.csv build/CMakeCache.txt build/a vendor/lib/a .venv/pyvenv.cfg .venv/a $(seq -f dist/%g 40)
git init -q --template= third; put third/a; git -C third add a; git -C third commit -qm only
cd ~; put .gnupg/private-keys-v1.d/a .gnupg/pubring.kbx .cargo/env .cargo/bin/tool .cargo/config.toml .nvm/nvm.sh
put .pyenv/shims/python .claude/projects/p/a.jsonl .claude/shell-snapshots/a.sh .claude/hooks/check .claude.json
put .cargo/registry/a .local/share/Trash/files/a; chmod +x .claude/hooks/check
truncate -s 9M .claude/projects/p/long.jsonl .claude.json; mkdir .codex; truncate -s 9M .codex/state.sqlite
"#;

fn furnished() -> Home {
    let home = Home::clean();
    home.run(FURNISH);
    home
}

#[track_caller]
fn expect(guard: &Guard, protection: Protection, names: &str) {
    for name in names.split_whitespace() {
        assert_eq!(guard.workspace.protection(&guard.home.path.join(name)), protection, "{name}");
    }
}

#[test]
fn every_path_has_one_protection() {
    let home = furnished();
    let guard = home.guard();
    expect(
        &guard,
        Protection::Regenerable,
        "project/target/debug/f1.txt project/node_modules/lib project/build/a project/.venv/a .cache/tool
         .cargo/registry/a .claude/new",
    );
    expect(
        &guard,
        Protection::Saved,
        "project/app.py project/tmp/results.csv project/out/run.csv project/vendor/lib/a project/.git/config
         project/.git/hooks/new .gnupg/pubring.kbx .cargo/config.toml .claude/projects/p/a.jsonl .claude.json
         .claude/shell-snapshots/a.sh .codex/state.sqlite .local/share/Trash/files/a",
    );
    expect(
        &guard,
        Protection::Refused,
        "Documents/thesis.txt project/.git/objects .gnupg/private-keys-v1.d/a .cargo/env .cargo/bin/tool
         .nvm/nvm.sh .pyenv/shims/python .claude/hooks/check .claude/projects/p/long.jsonl",
    );
}

#[test]
fn what_should_be_saved_and_is_not_is_refused() {
    let home = furnished();
    home.run("cp /bin/true out/app");
    let guard = home.guard();
    let uncovered = ["project/out/run.csv", "project/out/app", "project/tmp", ".claude/projects"];
    guard.workspace.set_uncovered(uncovered.map(|name| home.path.join(name)).into());
    expect(
        &guard,
        Protection::Refused,
        "project/out/run.csv project/tmp/results.csv .claude/projects/p/a.jsonl",
    );
    expect(&guard, Protection::Regenerable, "project/out/app");
    guard.expect(
        "ask rm -rf out\nask rm -rf tmp\nallow rm out/app\nask rm ~/.claude/projects/p/a.jsonl",
    );
}

#[test]
fn evidence_that_a_session_plants_proves_nothing() {
    let home = furnished();
    let guard = home.guard();
    for name in ["tmp/CMakeCache.txt", "out/CACHEDIR.TAG"] {
        guard.workspace.note(Change::Created(home.write(&format!("project/{name}"), "")));
    }
    expect(&guard, Protection::Saved, "project/tmp/results.csv project/out/run.csv");
}

#[test]
fn cleaning_runs_and_a_tools_belongings_ask() {
    furnished().guard().expect(
        "allow rm -rf dist tmp out build .venv
         allow rm ~/.claude/projects/p/a.jsonl
         allow echo x >>~/.claude/projects/p/long.jsonl
         allow echo x >~/.cargo/bin/new
         allow rm -rf ~/.cargo/registry
         ask rm -rf ~/.claude/projects
         ask rm -rf ~/.gnupg/private-keys-v1.d
         ask rm ~/.claude/projects/p/long.jsonl
         ask echo id >>~/.cargo/env
         deny sed -i s/a/b/ ~/.nvm/nvm.sh
         ask cp /bin/true ~/.cargo/bin/tool
         ask rm -rf third",
    );
}

#[test]
fn the_persons_nested_repository_is_a_place_and_the_sessions_is_not() {
    let home = furnished();
    let (guard, git) = (home.guard(), home.project.join("third/.git"));
    assert!(guard.workspace.set_repositories(std::slice::from_ref(&git)));
    expect(
        &guard,
        Protection::Refused,
        "project/third/.git/objects project/third/.git/refs/heads/main",
    );
    guard
        .expect("ask mv third/.git third/.git.bak\nask mv third /tmp/third\nask rm -rf third/.git");

    for name in ["", "HEAD", "refs/heads/main"] {
        guard.workspace.note(Change::Created(git.join(name).components().collect()));
    }
    assert!(guard.workspace.set_repositories(std::slice::from_ref(&git)));
    guard.expect("allow mv third /tmp/third");
    home.run("git -C third branch mine");
    assert!(guard.workspace.set_repositories(&[git]));
}
