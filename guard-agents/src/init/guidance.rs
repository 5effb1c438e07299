//! The block for `AGENTS.md`. It is committed, so it names nothing of one machine.

use std::path::{Path, PathBuf};

use guard_policy::{PackInfo, Place, PlaceKind, Policy, Profile, RuleInfo, Verdict};
use guard_sys::text::{inert, shorten};

/// With the fixed lines and the markers, the block stays under 40 lines.
const MOST_OWN_RULES: usize = 6;
const MOST_NAMES: usize = 12;
const LONGEST_PART: usize = 160;

/// Lines about built-in rules. Each is shown while its rule is in force, with the verdict that it has.
const HABITS: [(&str, &str, &str); 6] = [
    (
        "git reset --hard",
        "Discarding the user's uncommitted edits (`git reset --hard`, `git restore`, `git clean`)",
        "Run `git stash` instead.",
    ),
    (
        "rm -rf x",
        "Deleting files that git does not hold and that you did not make",
        "Delete only your own files and build output.",
    ),
    (
        "git push --force",
        "A forced push, which can erase other people's commits,",
        "Use `--force-with-lease`.",
    ),
    (
        "terraform destroy",
        "Destroying cloud resources (`terraform destroy` and the like)",
        "Show the user the plan.",
    ),
    ("dropdb x", "Dropping a database", "Write the command down for the user."),
    ("sudo true", "`sudo`, which reaches past the project,", "Install into the project."),
];

pub fn guidance(policy: &Policy) -> String {
    let mut lines = vec![
        "## Safety rules (guard-ebpf)".to_owned(),
        String::new(),
        "guard-ebpf checks each command and file change before it happens, also inside scripts, so that the user's work is not lost. `guard-ebpf init` writes this block.".to_owned(),
        String::new(),
    ];
    lines
        .extend(places(policy).into_iter().chain(commands(policy)).map(|line| format!("- {line}")));
    lines.extend([
        "",
        "When something is refused, read the reason and do what it suggests. Do not try another spelling, a script or another tool. If you still need it, stop and ask the user.",
        "To find out beforehand, run `guard-ebpf check --shell 'COMMAND'`. Leave the guard's policy and hooks as they are.",
        "",
    ].map(str::to_owned));
    lines.join("\n")
}

fn places(policy: &Policy) -> Vec<String> {
    let named = |kinds: &[PlaceKind]| {
        // The guard's own policy files are no news, and `init --global` makes one of them.
        let is_news = |place: &&Place| !place.path.ends_with("guard-ebpf/policy.toml");
        let places = policy.configured_places().iter().filter(is_news);
        let places = places.filter(|place| kinds.contains(&place.kind));
        list(places.map(|place| {
            let star = if place.prefix { "*" } else { "" };
            format!("{}{star}", portable(&place.path, policy))
        }))
    };
    let more =
        named(&[PlaceKind::Writable, PlaceKind::Disposable]).map(|it| format!(", and in {it}"));
    let mut lines = vec![
        format!("You may write in this project, in temp folders and in caches{}.", more.unwrap_or_default()),
        "Changes anywhere else are refused: nothing could undo them. Change `.git` only through git.".to_owned(),
    ];
    lines.extend(named(&[PlaceKind::Protected]).map(|it| format!("Read-only: {it}.")));
    lines.extend(named(&[PlaceKind::Hidden]).map(|it| format!("Not to be read: {it}.")));
    if policy.settings().profile == Profile::Strict {
        lines.push("The rest of the home folder, credentials included, cannot be read.".to_owned());
    }
    lines
}

/// From the project's root where it lies in or beside the project, else from `~`.
fn portable(path: &Path, policy: &Policy) -> String {
    let (project, home) =
        (policy.projects().first().map(PathBuf::as_path), policy.person().home.as_path());
    let beside = project.and_then(Path::parent).filter(|it| *it != home && it.parent().is_some());
    let mut bases = [(project, ""), (beside, "../"), (Some(home), "~/")].into_iter();
    let short = bases.find_map(|(base, lead)| {
        Some(format!("{lead}{}", path.strip_prefix(base?).ok()?.display()))
    });
    short.unwrap_or_else(|| path.display().to_string())
}

fn commands(policy: &Policy) -> Vec<String> {
    let outcome = |verdict| match verdict {
        Verdict::Deny => Some("is refused"),
        Verdict::Ask => Some("needs the user's approval"),
        Verdict::Allow => None,
    };
    let packs = policy.packs();
    let rules = || packs.iter().flat_map(|pack: &PackInfo| &pack.rules);
    let is_own = |rule: &&RuleInfo| !rule.source.starts_with("built-in");
    let mut lines = Vec::new();
    for (example, what, instead) in HABITS {
        let ids = policy.rules_about(example).unwrap_or_default();
        let verdict = rules()
            .filter(|it| !is_own(it) && ids.contains(&it.id))
            .filter_map(|it| it.action)
            .max();
        lines.extend(
            verdict.and_then(outcome).map(|outcome| format!("{what} {outcome}. {instead}")),
        );
    }
    let is_listed = |rule: &&RuleInfo| rule.id.starts_with("lists.");
    for (verdict, lead) in [(Verdict::Deny, "Refused"), (Verdict::Ask, "The user is asked first")] {
        let listed = rules().filter(is_listed).filter(|it| it.action == Some(verdict));
        let patterns = list(listed.flat_map(|it| it.when.clone()));
        lines.extend(
            patterns.map(|it| format!("{lead}, by the user's list: commands that match {it}.")),
        );
    }
    let mut own = rules().filter(is_own).filter(|it| !is_listed(it)).filter_map(|rule| {
        let (what, outcome) = (code(rule.when.first()?), outcome(rule.action?)?);
        let advice =
            [Some(&rule.reason), rule.instead.as_ref()].into_iter().flatten().map(|it| plain(it));
        Some(format!("{what} {outcome}. {}", advice.collect::<Vec<_>>().join(" ")))
    });
    lines.extend(own.by_ref().take(MOST_OWN_RULES));
    if let left @ 1.. = own.count() {
        lines.push(format!("`guard-ebpf packs` shows {left} more rules of this kind."));
    }
    let default = outcome(policy.settings().default_verdict());
    lines.extend(default.map(|it| format!("A command that no allow list or rule names {it}.")));
    lines
}

fn list(names: impl Iterator<Item = String>) -> Option<String> {
    let names: Vec<String> = names.collect();
    let shown: Vec<String> = names.iter().take(MOST_NAMES).map(|it| code(it)).collect();
    match names.len() - shown.len() {
        0 => (!shown.is_empty()).then(|| shown.join(", ")),
        left => Some(format!("{} and {left} more", shown.join(", "))),
    }
}

/// A policy's text stays on its line, and cannot open a comment or a tag.
fn plain(text: &str) -> String {
    shorten(&inert(text), LONGEST_PART).replace('<', "\\<")
}

fn code(text: &str) -> String {
    let text = shorten(&inert(text), LONGEST_PART);
    match text.split(|it| it != '`').map(str::len).max().unwrap_or(0) {
        0 => format!("`{text}`"),
        longest => format!("{0} {text} {0}", "`".repeat(longest + 1)),
    }
}
