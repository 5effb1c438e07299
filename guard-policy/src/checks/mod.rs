//! What a rule can ask beyond a command's words. A rule names one in `check`, and applies only if
//! it finds a loss.

mod access;
mod client_input;
mod containers;
mod copies;
mod databases;
mod deletes;
pub mod find;
pub mod git;
mod installs;
mod loss;
mod pipes;
mod reading;
mod signals;
mod sql;
pub mod tally;

pub use self::client_input::LARGEST_SCRIPT;
pub use self::deletes::is_disk;
pub use self::loss::{Loss, LossKind};
use crate::judge::Case;

pub type Check = &'static Named;

#[derive(Debug)]
pub struct Named {
    name: &'static str,
    /// Completes "only if …".
    meaning: &'static str,
    pub run: fn(&Case) -> Vec<Loss>,
    /// It looks at files, repositories or processes, so a rule's examples cannot show it.
    pub reads_state: bool,
}

const fn state(name: &'static str, run: fn(&Case) -> Vec<Loss>, meaning: &'static str) -> Named {
    Named { name, meaning, run, reads_state: true }
}

const fn words(name: &'static str, run: fn(&Case) -> Vec<Loss>, meaning: &'static str) -> Named {
    Named { name, meaning, run, reads_state: false }
}

#[rustfmt::skip]
static CHECKS: &[Named] = &[
    state("removes", deletes::removes, "deleting the operands, with their contents after `-r`, loses something"),
    state("removes-trees", deletes::removes_trees, "deleting the operands with their contents loses something"),
    state("wipes", deletes::wipes, "destroying the content of the operands loses something"),
    state("find-deletes", find::deletes, "deleting what the expression selects loses something"),
    state("fd-deletes", deletes::fd, "deleting what the pattern selects loses something"),
    state("changes-rights", deletes::changes_rights, "it reaches a protected place or one outside the project"),
    state("moves", copies::moves, "it moves something out of its protected or outside place, or replaces the person's work"),
    state("copies", copies::copies, "it replaces the person's work or a file outside the project"),
    state("writes-of", copies::writes_of, "`of=` names a disk, the person's work or a file outside the project"),
    state("syncs", copies::syncs, "what it deletes is remote, outside the project or the person's work"),
    state("syncs-over", copies::syncs_over, "it replaces the person's work or a file outside the project"),
    state("archives-away", copies::archives_away, "deleting the archived files loses something"),
    state("writes", access::writes, "an operand is protected or outside the project"),
    state("reads-hidden", access::reads_hidden, "an operand is hidden"),
    state("disk", deletes::disk, "an operand is a device, or a file that is not the session's"),
    state("git-reset", git::edits::reset, "it discards the person's edits, or commits that no other reference holds"),
    state("git-checkout", git::edits::checkout, "it overwrites the person's edits"),
    state("git-restore", git::edits::restore, "it overwrites the person's edits"),
    state("git-unstages", git::edits::unstages, "only the index holds the person's edits of a file"),
    state("git-arrives", git::edits::arrives, "the other commit has a file where the person has an ignored one"),
    state("git-discards", git::edits::discards_all, "the working tree or the index holds the person's edits"),
    state("git-abandons", git::edits::abandons, "the person has edited files since the merge or rebase stopped"),
    words("git-by-itself", git::edits::by_itself, "it is not a step of `git stash`, `merge`, `pull` or `worktree`"),
    state("git-unapplies", git::edits::unapplies, "the patch names a file with the person's edits"),
    state("git-clean", git::files::clean, "it deletes untracked files of the person's"),
    state("git-rm", git::files::remove, "it deletes the person's edits, or more files than `bulk_delete`"),
    state("git-mv", git::files::replace, "it replaces the person's work"),
    state("git-worktree", git::files::worktree, "the worktree holds the person's work"),
    state("git-submodule", git::files::submodules, "a submodule holds the person's work"),
    state("git-stash", git::refs::stash, "the stash holds the person's work, and the working tree does not"),
    state("git-refs", git::refs::moves, "no other reference holds the person's commits"),
    state("git-history", git::refs::history, "the repository is not a disposable one"),
    state("git-elsewhere", git::refs::elsewhere, "the repository is outside the project"),
    state("git-push-config", git::push::configured, "the remote is configured to mirror or to force"),
    state("git-lease", git::push::lease, "the branch is a main branch or somebody else's"),
    words("sql", databases::statements, "a statement drops, truncates, or deletes or updates every row"),
    state("sqlite", databases::sqlite, "a statement destroys data in a file that the session did not make"),
    words("mongo", databases::mongo, "the script drops a database or collection, or deletes every document"),
    words("redis", databases::redis, "a command flushes or shuts down the server"),
    state("database", databases::not_own, "`DATABASE_URL` does not name a file that the session made"),
    state("mounts", containers::exposes, "a writable mount reaches outside the project, or is the engine's socket"),
    state("compose-file", containers::compose_exposes, "a session wrote the compose file, and a service in it is privileged or mounts such a path"),
    state("kills", signals::kills, "it matches a process that this project's sessions did not start"),
    words("kills-found", signals::kills_found, "the targets come from a search for a common name"),
    words("kills-all", signals::kills_all, "the target is -1"),
    state("tmux-outside", signals::tmux_outside, "the server runs outside the session"),
    state("screen-outside", signals::screen_outside, "a screen runs outside the session"),
    words("runs-download", pipes::runs_download, "its program comes from a pipe that a download feeds"),
    state("feeds-interpreter", pipes::feeds_interpreter, "an interpreter takes its output as a program"),
    words("confirms", pipes::confirms, "its input answers yes"),
    words("only-reads", reading::only_reads, "no option makes it write a file or run a program"),
    state("system-python", installs::system_python, "it does not run in a virtual environment"),
];

pub fn named(name: &str) -> Result<Check, String> {
    CHECKS.iter().find(|check| check.name == name).ok_or_else(|| {
        let names: Vec<_> = CHECKS.iter().map(|check| check.name).collect();
        format!("there is no check named `{name}`; there are {}", names.join(", "))
    })
}

pub fn meaning(name: &str) -> Option<&'static str> {
    named(name).ok().map(|check| check.meaning)
}

/// Each check's name, and what must be true for its rule to apply.
pub fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    CHECKS.iter().map(|check| (check.name, check.meaning))
}
