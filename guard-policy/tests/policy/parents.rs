//! Verdicts at the gate that depend on what started a command.

use std::path::Path;

use bstr::BString;
use guard_policy::{Caller, Command, InheritedTrust, Options, Verdict};

use crate::home::{Guard, Home};

struct Child {
    parents: Vec<Command>,
    standing: InheritedTrust,
}

impl Caller for Child {
    fn env(&self, _: &str) -> Option<BString> {
        None
    }

    fn parents(&self) -> Vec<Command> {
        self.parents.clone()
    }

    fn inherited_trust(&self) -> InheritedTrust {
        self.standing
    }
}

fn command(text: &str, cwd: &Path) -> Command {
    Command::typed(text.split(' ').map(Into::into).collect(), cwd)
}

/// Each line is a verdict and a chain of commands, outermost first.
#[track_caller]
fn expect(guard: &Guard, standing: InheritedTrust, table: &str) {
    for line in table.lines().map(str::trim) {
        let (verdict, chain) = line.split_once(' ').unwrap();
        let mut chain = chain.rsplit(" > ").map(|text| command(text, &guard.home.project));
        let (last, caller) = (chain.next().unwrap(), Child { parents: chain.collect(), standing });
        let decision = guard.policy.judge(&last, &caller, &guard.workspace);
        assert_eq!(decision.verdict.name(), verdict, "{line}: {decision:?}");
    }
}

#[test]
fn steps_that_follow_a_save_lose_nothing() {
    let home = Home::dirty();
    let table = "allow git stash > git reset --hard -q --no-recurse-submodules
        allow git stash -u > git clean --force --quiet -d :/
        allow git gc > git prune --expire 2.weeks.ago
        allow git commit > python3 -mpre_commit hook-impl > git checkout -- .
        ask git commit > .git/hooks/pre-commit > git checkout -- .
        ask git stash > .git/hooks/reference-transaction > git reset --hard
        ask git rebase -x > git reset --hard";
    expect(&home.guard(), InheritedTrust::None, table);
    let guard = home.with_policy("p.toml", r"lists.deny = ['git\s+reset\s+--hard']").unwrap();
    let table = "allow git stash > git reset --hard -q\ndeny make > git reset --hard -q";
    expect(&guard, InheritedTrust::None, table);
}

#[test]
fn a_default_of_ask_spares_the_agent_and_its_wrappers() {
    let home = Home::dirty();
    let guard = home.load(&Options { default: Some(Verdict::Ask), ..home.options() }).unwrap();
    let table = "allow claude > node /usr/bin/claude
        allow claude > bash -lc make
        allow codex > bwrap --ro-bind / / --proc /proc -- bash -lc make
        allow codex > bash -lc make > id -u
        allow claude > guard-ebpf hook claude
        ask codex > bash -lc make > make
        ask claude > bash -c id > id
        ask claude > bash script.sh
        ask claude > node script.js";
    expect(&guard, InheritedTrust::Agent, table);
    let table = "allow make > cc a.c\nask make > git reset --hard\ndeny make > rm -r ../Documents";
    expect(&guard, InheritedTrust::Covered, table);
}

#[test]
fn an_approval_covers_the_same_question_further_down() {
    let home = Home::dirty();
    let table = "allow npx prisma migrate reset > node node_modules/.bin/prisma migrate reset
        ask npx prisma migrate reset > git reset --hard
        allow sudo apt-get upgrade > dpkg > mv /etc/passwd /etc/passwd.old
        deny sudo apt-get upgrade > dpkg > rm -r /usr/lib
        deny sudo sh > rm ../.bashrc
        deny npm publish > rm /etc/passwd";
    expect(&home.guard(), InheritedTrust::Approved, table);
}
