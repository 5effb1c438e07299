//! Repositories in each of git's formats, read and written beside the real git.

use std::collections::BTreeSet;
use std::path::Path;

use guard_policy::repo::ObjectStore;
use guard_policy::repo::references::{self, Edits, References, Target};

use crate::home::Home;

const FORMATS: [&str; 4] = [
    "",
    "--object-format=sha256",
    "--ref-format=reftable",
    "--ref-format=reftable --object-format=sha256",
];

/// Enough references for several blocks and an index of them, loose ones and packed ones.
const FILL: &str = r#"
echo one >a; echo target/ >.gitignore; echo '[package]' >Cargo.toml; git add .; git commit -qm one
mkdir target; echo built >target/a; git branch merged; git tag -am note v1
for i in $(seq 900); do echo "create refs/tags/a-rather-long-name-for-tag-$i-$(printf %09d $i) HEAD"; done | git update-ref --stdin
git switch -qc wip; echo two >b; git add b; git commit -qm two; git switch -q main
git pack-refs --all; git tag -d a-rather-long-name-for-tag-7-000000007; git branch a/b
for i in 1 2 3; do echo stashed $i >a; TZ=XYZ+02:30 git stash -qm "number $i"; done; git stash drop -q 1
"#;

fn home_with(format: &str) -> Home {
    let home = Home::clean();
    home.run(&format!("rm -rf .git .[a-z]* *; git init -q --template= {format}\n{FILL}"));
    home
}

fn output(home: &Home, text: &str) -> String {
    let output = home.shell(&home.project, text);
    assert!(output.status.success(), "{text}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What git itself says of every reference.
fn picture(home: &Home) -> String {
    output(
        home,
        "git for-each-ref; git symbolic-ref HEAD; git stash list --date=raw --format='%H %gd %gs %gn %ge'; git fsck --no-dangling 2>&1",
    )
}

fn differing<'a>(one: &'a str, other: &'a str) -> Vec<&'a str> {
    let [one, other] = [one, other].map(|text| text.lines().collect::<BTreeSet<_>>());
    one.symmetric_difference(&other).copied().collect()
}

fn edits_back_to(earlier: &References, git: &Path) -> Edits {
    let now = references::read(git).unwrap();
    let names =
        earlier.keys().chain(now.keys()).filter(|name| earlier.get(*name) != now.get(*name));
    names.map(|name| (name.clone(), earlier.get(name).cloned())).collect()
}

#[test]
fn references_are_read_and_put_back_as_git_has_them() {
    for format in FORMATS {
        let home = home_with(format);
        let (git, before) = (home.project.join(".git"), picture(&home));
        let read = references::read(&git).unwrap();
        let line =
            |(name, target): (_, &Target)| Some(format!("{name} {}\n", target.objects().pop()?));
        let listed = output(&home, "git for-each-ref --format='%(refname) %(objectname)'");
        assert!(read.iter().filter_map(line).collect::<String>() == listed, "{format}");

        for wreck in [
            "git switch -q wip; git branch -qD main a/b; git branch a; git tag -d v1; git stash clear; git tag -am x v2; git pack-refs --all",
            "git stash drop -q; echo new >a; git stash -q; git symbolic-ref refs/heads/wip refs/heads/main; git switch -q --detach",
        ] {
            home.run(wreck);
            references::write(&git, &edits_back_to(&read, &git)).unwrap();
            assert_eq!(differing(&picture(&home), &before), [""; 0], "{format}: {wreck}");
            // Git merges the tables, and goes on from them.
            home.run("git reset -q --hard; git pack-refs --all; echo more >a; git stash -q; git stash drop -q");
            assert_eq!(differing(&picture(&home), &before), [""; 0], "{format}: {wreck}");
        }
    }
}

#[test]
fn the_verdicts_do_not_depend_on_the_format() {
    for format in FORMATS {
        home_with(format).guard().expect(
            "allow rm -rf target
             allow rm a
             allow git reset --hard
             allow git checkout -- a
             allow git branch -D merged
             allow git fetch --prune origin '+refs/heads/*:refs/remotes/origin/*'
             allow git symbolic-ref refs/heads/merged refs/heads/main
             ask git branch -D wip
             ask git branch -f wip wip~1
             ask git stash drop
             ask git stash drop stash@{1}
             ask git fetch --prune origin 'refs/heads/*:refs/heads/*'
             ask git symbolic-ref refs/heads/wip refs/heads/main
             ask git refs delete refs/heads/wip",
        );
    }
}

#[test]
fn a_repository_that_cannot_be_read_is_not_taken_for_empty() {
    let home = home_with("--ref-format=reftable");
    home.run("for table in .git/reftable/*.ref; do chmod u+w $table; echo REFT >$table; done");
    home.guard().expect("ask git branch -D wip\nask git stash clear");
}

#[test]
fn only_what_no_reference_reaches_is_at_risk() {
    for format in FORMATS {
        let home = home_with(format);
        let ids = output(&home, "git rev-parse wip main v1 stash@{1}");
        let ids: Vec<&str> = ids.lines().collect();
        home.run("git branch -qD wip merged a/b; git tag -d v1; git commit -qm next --allow-empty");
        let store = ObjectStore::open(&home.project.join(".git")).unwrap();
        assert_eq!(store.at_risk(ids.iter().copied()), [ids[0], ids[2], ids[3]], "{format}");
    }
}
