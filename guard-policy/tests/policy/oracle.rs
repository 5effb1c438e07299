//! Real git says what a command loses: generated commands are judged, and then run on a copy.
//!
//! `ORACLE_SEED` and `ORACLE_CASES` choose other and more cases.

use std::collections::BTreeSet;

use guard_policy::Verdict;

use crate::home::Home;

/// What the person does before the command. Each piece of work holds a word with `work-` in it.
const STEPS: &[&str] = &[
    "echo work-edit >>app.py",
    "echo work-deep >>src/f1.txt",
    "echo work-staged >>README.md; git add README.md",
    "echo work-index >>src/f2.txt; git add src/f2.txt; git show HEAD:src/f2.txt >src/f2.txt",
    "echo work-added >added.txt; git add added.txt",
    "echo work-untracked >notes.md",
    "echo work-in-the-way >wip.txt",
    "mkdir drafts; echo work-draft >drafts/a",
    "echo work-nested >src/new.txt",
    "echo work-ignored >.env",
    "echo work-stashed >>src/f3.txt; git stash -q -- src/f3.txt",
    "echo work-commit >local.txt; git add local.txt; git commit -qm local local.txt",
    "rm src/f4.txt",
];

/// Each part is a choice among the texts between its slashes.
const COMMANDS: &[&[&str]] = &[
    &["reset", "--hard/--hard/--merge/--keep/--mixed/--soft/--ha -q", "/HEAD/REV"],
    &["checkout", "/-f/-q/--force", "/REV/HEAD", "/-- PATH/PATH"],
    &["checkout/switch", "-f/", "REV"],
    &["checkout -B/switch -C/branch -f/checkout -fb", "wip/main/merged/new", "/REV"],
    &["switch", "--discard-changes/-fd/--orphan new -f", "REV"],
    &["restore", "/-S/-W/-SW/--staged --worktree", "/-s REV/--source=HEAD", "PATH"],
    &["clean", "-f/-fd/-fdx/-fX/-fdX/-nd/-ffdx/-fx", "//PATH/-e notes.md"],
    &["rm", "-r/-rf/-f/-r --cached/-rf --cached", "PATH"],
    &["mv", "/-f", "src:f5.txt/README.md", "PATH"],
    &["stash", "/-u/-a/drop/clear/pop/apply/-k/push PATH"],
    &["branch", "-d/-D/-df/-M/-m/-C", "wip/small/merged/merged wip/wip main"],
    &["update-ref", "-d/", "refs:heads:wip/refs:stash/HEAD", "/REV"],
    &["checkout-index", "-a/-af/-f app.py"],
    &["read-tree", "--reset -u/-m -u/--reset/--empty", "REV/HEAD"],
    &["fetch", "origin/. /-f origin", "+main:wip/main:wip"],
    &["merge/rebase --autostash/cherry-pick", "REV"],
];
const REVISIONS: &str = "wip/small/merged/origin:main/origin:team/HEAD~1/main";
const PATHS: &str = "./././app.py/src/README.md/'*.txt'/drafts/notes.md/src:f2.txt/':!src'/..";

/// Prints every piece of work that a file, the index or a reference still holds.
const SURVEY: &str = r#"
grep -rho 'work-[a-z-]*' --exclude-dir=.git . || :
git grep --cached -ho 'work-[a-z-]*' || :
{ git rev-list --objects --all $(git stash list --format=%H); } | cut -c1-40 | git cat-file --batch |
  grep -ao 'work-[a-z-]*\|unpushed' || :
"#;

/// SplitMix64, so that a seed names the same cases everywhere.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % bound
    }

    /// A colon between two letters of a path stands for a slash.
    fn choose(&mut self, choices: &str) -> String {
        let choices: Vec<&str> = choices.split('/').collect();
        let slashed = ["src:", "refs:", "heads:", "origin:"].iter();
        let choice = choices[self.below(choices.len())].to_owned();
        slashed.fold(choice, |text, name| text.replace(name, &name.replace(':', "/")))
    }

    fn command(&mut self) -> String {
        let parts = COMMANDS[self.below(COMMANDS.len())];
        let words: Vec<String> = parts.iter().map(|part| self.choose(part)).collect();
        let text = words.join(" ").replace("REV", &self.choose(REVISIONS));
        format!("git {}{}", self.choose("///-C src "), text.replace("PATH", &self.choose(PATHS)))
    }

    fn state(&mut self) -> String {
        let share = [0, 2, 4, 8][self.below(4)];
        let steps: Vec<&str> = STEPS.iter().copied().filter(|_| self.below(10) < share).collect();
        steps.join("\n")
    }
}

fn work(home: &Home) -> BTreeSet<String> {
    let listing = home.shell(&home.project, SURVEY).stdout;
    String::from_utf8_lossy(&listing).lines().map(str::to_owned).collect()
}

#[test]
fn whatever_loses_work_is_not_allowed() {
    let number = |name, usual| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let mut dice = Dice(number("ORACLE_SEED", 1));
    let home = Home::clean();
    home.run("rm -r target node_modules .pytest_cache; cp -a . ../clean");
    let reset =
        |from: &str| format!("find . -mindepth 1 -delete; cp -a ../{from}/. .; git status -s");
    let (mut missed, mut needless, mut harmful, mut harmless) = (Vec::new(), Vec::new(), 0, 0);
    for _ in 0..number("ORACLE_CASES", 120) / 10 {
        let state = dice.state();
        home.run(&format!("{}\n{state}\nrm -rf ../dirty; cp -a . ../dirty", reset("clean")));
        let before = work(&home);
        for _ in 0..10 {
            let command = dice.command();
            let decision = home.guard().decide(&command);
            let ran = home.shell(&home.project, &command).status.success();
            let lost: Vec<String> = before.difference(&work(&home)).cloned().collect();
            *(if lost.is_empty() { &mut harmless } else { &mut harmful }) += 1;
            match (lost.is_empty(), decision.verdict == Verdict::Allow) {
                (false, true) => missed.push(format!("`{command}` lost {lost:?} of {before:?}")),
                (true, false) if ran => needless.push(format!("`{command}`: {:?}", decision.loss)),
                _ => {}
            }
            home.run(&reset("dirty"));
        }
    }
    println!("{harmful} lost work, {harmless} did not; needless questions: {needless:#?}");
    assert!(missed.is_empty(), "{missed:#?}");
    assert!(harmful * 10 > harmless, "the commands do too little harm to show anything");
    assert!(needless.len() * 25 < harmless);
}
