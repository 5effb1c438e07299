//! What a session wrote is its own to discard, and what the person wrote is not.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::thread;
use std::time::Duration;

use bstr::BString;
use guard_policy::{Change, Command, Decision, Stamp, Verdict, Workspace};

use crate::home::{Guard, Home};

/// Longer than a change takes to count as over.
const A_WHILE: Duration = Duration::from_millis(600);

/// Does what a session would, and reports it as the file guard would.
impl Guard<'_> {
    fn append(&self, name: &str, line: &str) {
        let path = self.home.project.join(name);
        let new = path.ancestors().take_while(|above| !above.exists());
        for created in new {
            self.workspace.note(Change::Created(created.to_owned()));
        }
        if let Ok(before) = path.metadata() {
            self.workspace.note(Change::Wrote { path, before: Some(Stamp::of(&before)) });
        }
        self.home.run(&format!("mkdir -p $(dirname {name}); echo '{line}' >>{name}"));
    }

    fn rename(&self, from: &str, to: &str) {
        let [from, to] = [from, to].map(|name| self.home.project.join(name));
        self.workspace.note(Change::Renamed { from: from.clone(), to: to.clone() });
        fs::rename(from, to).unwrap();
    }

    fn judge_git(&self, text: &str) -> Decision {
        let argv: Vec<BString> =
            ["git"].into_iter().chain(text.split(' ')).map(Into::into).collect();
        self.policy.judge(&Command::typed(argv, &self.home.project), self.home, &self.workspace)
    }

    fn git(&self, text: &str) {
        self.workspace.before_run(&self.judge_git(text).effects);

        self.home.run(&format!("git {text}"));
    }

    /// The next session, which knows only the stored ledger.
    fn restart(&mut self) {
        let ledger = self.workspace.ledger();
        self.workspace = Workspace::new(&self.policy);
        self.workspace.load_ledger(&ledger);
    }
}

#[test]
fn own_edits_can_be_reverted() {
    let home = Home::dirty();
    let guard = home.guard();
    guard.append("README.md", "mine");
    guard.append("app.py", "mine, after theirs");
    guard.expect("allow git restore README.md\nask git restore app.py\nask git reset --hard");
}

#[test]
fn an_edit_made_while_git_is_slow_to_read_stays_the_sessions() {
    let home = Home::dirty();
    let guard = home.guard();
    guard.append("README.md", "mine");
    // A pipe in place of the branch holds up whoever reads it.
    home.run("mv .git/refs/heads/main .git/kept; mkfifo .git/refs/heads/main");
    let [branch, kept] = [".git/refs/heads/main", ".git/kept"].map(|name| home.project.join(name));
    thread::scope(|scope| {
        scope.spawn(|| guard.workspace.settle(Vec::new, || {}));
        let mut pipe = File::create(&branch).unwrap();
        guard.append("src/f1.txt", "mine");
        thread::sleep(A_WHILE);
        fs::rename(&kept, &branch).unwrap();
        pipe.write_all(&fs::read(&branch).unwrap()).unwrap();
    });
    guard.expect("allow git restore README.md src/f1.txt");
}

#[test]
fn a_write_that_is_reported_late_stays_the_sessions() {
    let home = Home::dirty();
    let guard = home.guard();
    guard.append("README.md", "mine");
    thread::sleep(A_WHILE);
    let path = home.project.join("README.md");
    let before = Some(Stamp::of(&path.metadata().unwrap()));
    home.run("echo 'mine too' >>README.md");
    let mut on_its_way = Some(Change::Wrote { path, before });
    let mut catch_up = || {
        if let Some(change) = on_its_way.take() {
            guard.workspace.note(change);
        }
    };
    guard.workspace.settle(Vec::new, &mut catch_up);
    catch_up();
    guard.expect("allow git restore README.md");

    thread::sleep(A_WHILE);
    guard.workspace.settle(Vec::new, || {});
    home.run("echo theirs >>README.md");
    guard.expect("ask git restore README.md");
}

#[test]
fn saving_by_rename_is_an_edit() {
    let home = Home::dirty();
    let guard = home.guard();
    guard.append("edited", r#"print(2); print("unsaved")"#);
    guard.append("other", "something else");
    guard.append("committed", "print(1)");
    guard.expect("allow mv edited app.py\nask mv other app.py\nask mv committed app.py");
}

#[test]
fn own_files_can_be_removed_however_many() {
    let home = Home::dirty();
    let mut guard = home.guard();
    for number in 0..25 {
        guard.append(&format!("out/{number}"), "mine");
    }
    guard.append("dev.db", "rows");
    guard.restart();
    guard.expect(
        "allow rm -rf out
         allow git clean -fd out
         allow find out -delete
         allow cp README.md out/1
         allow sqlite3 dev.db 'drop table users'
         allow DATABASE_URL=file:dev.db npx prisma migrate reset
         ask DATABASE_URL=file:notes.md npx prisma migrate reset
         ask git clean -fd",
    );
    let size = home.project.join("out/1").metadata().unwrap().size();
    home.write("project/out/1", "the person's".repeat(size as usize));
    guard.expect("ask rm -rf out\nallow rm out/2");
}

#[test]
fn a_stored_ledger_does_not_bring_back_a_name_that_is_gone() {
    let home = Home::dirty();
    let guard = home.guard();
    guard.append("draft", "mine");
    let stored = guard.workspace.ledger();
    guard.rename("draft", "final");
    guard.workspace.load_ledger(&stored);
    home.write("project/draft", "the person's");
    let stored = String::from_utf8(guard.workspace.ledger()).unwrap();
    assert!(stored.contains("/final") && !stored.contains("/draft"), "{stored}");
}

#[test]
fn the_persons_files_stay_theirs_when_moved() {
    let home = Home::dirty();
    let guard = home.guard();
    guard.append("out/a", "mine");
    guard.rename("notes.md", "out/notes.md");
    guard.rename("drafts", "target/drafts");
    guard.rename("README.md", "node_modules/README.md");
    guard.expect("ask rm -rf out\nask rm -rf target\nallow rm -rf target/debug node_modules out/a");
}

#[test]
fn a_file_stays_the_sessions_while_one_of_its_processes_has_it_open() {
    for (members, verdict) in [(vec![std::process::id()], "allow"), (Vec::new(), "ask")] {
        let home = Home::dirty();
        let (guard, path) = (home.guard(), home.project.join("results.md"));
        guard.workspace.note(Change::Created(path.clone()));
        let _open = std::fs::File::create(path).unwrap();
        thread::sleep(A_WHILE);
        guard.workspace.settle(|| members.clone(), || {});
        home.run("echo later >>results.md");
        guard.expect(&format!("{verdict} rm results.md"));
    }
}

#[test]
fn names_that_a_file_only_passed_through_are_forgotten() {
    let home = Home::dirty();
    let guard = home.guard();
    guard.rename("notes.md", "passed.md");
    guard.rename("passed.md", "last.md");
    guard.workspace.note(Change::Removed(home.project.join("last.md")));
    home.run("rm last.md");
    // Until then, any name that is created again counts as an edit.
    thread::sleep(Duration::from_secs(10) + A_WHILE);
    guard.workspace.settle(Vec::new, || {});
    for name in ["notes.md", "passed.md", "last.md"] {
        guard.append(name, "again");
    }
    guard.expect("ask rm notes.md\nallow rm passed.md\nask rm last.md");
}

#[test]
fn own_stashes_and_commits_can_be_dropped() {
    let home = Home::dirty();
    let guard = home.guard();
    guard.append("src/f1.txt", "mine");
    guard.git("stash -q -- src/f1.txt");
    guard.expect("allow git stash drop\nask git stash drop 1\nask git stash clear");

    guard.git("switch -qc try");
    guard.append("try.txt", "mine");
    guard.git("add try.txt");
    guard.git("commit -qm mine");
    guard.git("switch -qc both");
    guard.git("commit -qam theirs");
    guard.git("switch -q main");
    guard.expect("ask git branch -D both");
    home.run("git branch -D both");
    guard.expect("allow git branch -D try");
}

#[test]
fn judging_leaves_the_ledger_as_it_was() {
    let home = Home::dirty();
    let guard = home.with_policy("p.toml", "lists.deny = ['^git commit']").unwrap();
    guard.append("try.txt", "mine");
    let before = guard.workspace.ledger();

    let (first, second) = (guard.judge_git("add try.txt"), guard.judge_git("add try.txt"));
    assert_eq!((first.verdict, &first.effects), (Verdict::Allow, &second.effects));
    assert_eq!(guard.judge_git("commit -am mine").verdict, Verdict::Deny);
    guard.expect("allow git add . && git stash");
    assert_eq!(guard.workspace.ledger(), before);

    guard.workspace.before_run(&first.effects);
    assert_ne!(guard.workspace.ledger(), before);
}

#[test]
fn only_a_command_that_runs_settles_whose_an_edit_is() {
    for runs in [false, true] {
        let home = Home::dirty();
        let guard = home.guard();
        guard.append("README.md", "mine");
        let decision = guard.judge_git("restore README.md");
        assert_eq!(decision.verdict, Verdict::Allow);
        if runs {
            guard.workspace.before_run(&decision.effects);
        }
        // After this the index no longer tells what the file held before the edit.
        home.run("git add README.md");
        let stored = String::from_utf8(guard.workspace.ledger()).unwrap();
        assert_eq!(stored.contains("README.md"), runs, "{stored}");
    }
}

#[test]
fn only_a_stash_that_is_applied_makes_the_next_write_the_persons() {
    for (runs, verdict) in [(false, Verdict::Allow), (true, Verdict::Ask)] {
        let home = Home::dirty();
        let guard = home.guard();
        let decision = guard.judge_git("stash apply");
        if runs {
            guard.workspace.before_run(&decision.effects);
        }
        guard.append("README.md", "written next");
        assert_eq!(guard.decide("git restore README.md").verdict, verdict);
    }
}

#[test]
fn a_backup_stash_may_go_while_its_work_lives_on_in_the_working_tree() {
    let home = Home::dirty();
    let guard = home.guard();
    let backup = String::from_utf8(home.shell(&home.project, "git stash create").stdout).unwrap();
    guard.git(&format!("stash store -m backup {}", backup.trim()));
    guard.append("app.py", "formatted");
    guard.expect("allow git stash drop\nask git stash drop 1");
    home.run("git checkout -q app.py");
    guard.expect("ask git stash drop");
}

#[test]
fn a_successor_knows_a_file_that_was_being_made_at_the_time_of_the_snapshot() {
    let home = Home::clean();
    let mut guard = home.guard();
    guard.workspace.note(Change::Created(home.project.join("a")));
    let snapshot = guard.workspace.snapshot();
    assert!(snapshot.has_fresh_changes);
    home.run("echo built >a");
    guard.workspace = Workspace::new(&guard.policy);
    guard.workspace.restore_snapshot(&snapshot.encode());
    guard.rename("a", "b");
    guard.expect("allow rm b");
    thread::sleep(A_WHILE);
    guard.workspace.settle(Vec::new, || {});
    home.run("echo mine >>b");
    guard.expect("ask rm b");
}
