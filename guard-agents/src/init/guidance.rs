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
        "A forced push to a branch that is not yours alone, which can erase other people's commits,",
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

/// Returns the instructions that tell an agent what this policy refuses.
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
    let more = named(&[PlaceKind::Writable, PlaceKind::Disposable])
        .map(|places| format!(", and in {places}"));
    let mut lines = vec![
        format!("You may write in this project, in temp folders, in caches and in tools' own folders{}.", more.unwrap_or_default()),
        "Changes anywhere else are refused: nothing could undo them. Change `.git` only through git.".to_owned(),
    ];
    lines.push("Do not read keys, logins or the values in `.env`: their own tools and the project's programs load them.".to_owned());
    if let Some(places) = named(&[PlaceKind::Protected]) {
        lines.push(format!("Read-only: {places}."));
    }
    if let Some(places) = named(&[PlaceKind::Hidden]) {
        lines.push(format!("Not to be read: {places}."));
    }
    if policy.settings().profile == Profile::Strict {
        lines.push("The rest of the home folder, credentials included, cannot be read.".to_owned());
    }
    lines
}

/// From the project's root where it lies in or beside the project, else from `~`.
fn portable(path: &Path, policy: &Policy) -> String {
    let (project, home) =
        (policy.projects().first().map(PathBuf::as_path), policy.person().home.as_path());
    let beside =
        project.and_then(Path::parent).filter(|above| *above != home && above.parent().is_some());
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
            .filter(|rule| !is_own(rule) && ids.contains(&rule.id))
            .filter_map(|rule| rule.action)
            .max();
        if let Some(outcome) = verdict.and_then(outcome) {
            lines.push(format!("{what} {outcome}. {instead}"));
        }
    }
    let is_listed = |rule: &&RuleInfo| rule.id.starts_with("lists.");
    for (verdict, lead) in [(Verdict::Deny, "Refused"), (Verdict::Ask, "The user is asked first")] {
        let listed = rules().filter(is_listed).filter(|rule| rule.action == Some(verdict));
        if let Some(patterns) = list(listed.flat_map(|rule| rule.when.clone())) {
            lines.push(format!("{lead}, by the user's list: commands that match {patterns}."));
        }
    }
    let mut own = rules().filter(is_own).filter(|rule| !is_listed(rule)).filter_map(|rule| {
        let (what, outcome) = (code(rule.when.first()?), outcome(rule.action?)?);
        let advice = [Some(&rule.reason), rule.instead.as_ref()]
            .into_iter()
            .flatten()
            .map(|text| plain(text));
        Some(format!("{what} {outcome}. {}", advice.collect::<Vec<_>>().join(" ")))
    });
    lines.extend(own.by_ref().take(MOST_OWN_RULES));
    if let left @ 1.. = own.count() {
        lines.push(format!("`guard-ebpf packs` shows {left} more rules of this kind."));
    }
    if let Some(outcome) = outcome(policy.settings().default_verdict()) {
        lines.push(format!("A command that no allow list or rule names {outcome}."));
    }
    lines
}

fn list(names: impl Iterator<Item = String>) -> Option<String> {
    let names: Vec<String> = names.collect();
    let shown: Vec<String> = names.iter().take(MOST_NAMES).map(|name| code(name)).collect();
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
    match text.split(|character| character != '`').map(str::len).max().unwrap_or(0) {
        0 => format!("`{text}`"),
        longest => format!("{0} {text} {0}", "`".repeat(longest + 1)),
    }
}
