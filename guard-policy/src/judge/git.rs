//! What the judge does for git besides applying rules: aliases, effects and the ledger.

use std::path::PathBuf;

use bstr::{BString, ByteSlice};

use super::{Findings, Judge};
use crate::bytes::among;
use crate::checks::RuleInput;
use crate::checks::git::edits::parent_verb;
use crate::checks::git::refs::{named_stash, persons_files};
use crate::checks::git::{Git, locate, setting};
use crate::context::{ExecContext, Site};
use crate::repo::folders;
use crate::workspace::Area;
use crate::{Effect, LedgerUpdate};

/// Git ignores an alias with one of these names, so no configuration need be read for them.
const BUILT_IN: &str = "status diff log show add commit rev-parse ls-files branch checkout switch restore \
    reset stash push pull fetch merge rebase clean config remote tag worktree grep blame cat-file rm mv \
    clone init apply am bisect cherry-pick revert describe for-each-ref rev-list merge-base ls-tree \
    symbolic-ref update-ref update-index read-tree gc reflog submodule check-ignore show-ref maintenance";

impl Judge<'_> {
    pub(super) fn prepare_git(&self, input: &RuleInput, found: &mut Findings) {
        input.effect(Effect::IsGit);
        let Some(verb) = input.arguments.word(0) else { return };
        // At the gate, git starts what an alias stands for as a command of its own.
        if input.context.foresee && !among(verb, BUILT_IN) {
            self.expand_alias(input, verb, found);
        }
        if input.context.foresee {
            self.follow_git(input, found);
        }
        if self.probe.is_some() || input.context.site != Site::Here {
            return;
        }
        match verb {
            _ if input.arguments.has("dry-run") || input.arguments.has("help") => {}
            b"push" => input.effect(Effect::Pushes),
            b"receive-pack" => self.receive_push(input),
            // `git gc` and `git maintenance` start these.
            b"repack" | b"prune" => input.effect(Effect::DropsObjects),
            _ => {}
        }
        self.ledger.plan(LedgerUpdate::SettleOrigins);
        if among(verb, "add stage commit stash") {
            self.ledger.plan(LedgerUpdate::RememberOwnContent);
        }
        match (verb, input.arguments.word(1), input.arguments.word(2)) {
            (b"worktree", Some(b"add"), Some(word)) => self.add_worktree(input, word),
            (b"worktree", Some(b"move"), _) => {
                if let Some(destination) = input.arguments.word(3) {
                    self.add_worktree(input, destination);
                }
            }
            (b"stash", Some(b"pop" | b"apply"), word) if !input.context.foresee => {
                self.expect_stash(input, word)
            }
            (b"stash", Some(b"store"), Some(word)) => self.remember_backup(input, word),
            (b"stash", Some(b"branch"), _) if !input.context.foresee => {
                self.expect_stash(input, input.arguments.word(3))
            }
            _ => {}
        }
    }

    /// A bare repository on this machine is a remote like any other. The push itself has been judged.
    fn receive_push(&self, input: &RuleInput) {
        let Some(word) = input.arguments.word(1) else { return };
        let named = [word.to_vec(), [word, b".git"].concat()].map(|word| locate(input, &word));
        let is_bare =
            |folder: &PathBuf| folders::is_git_folder(folder) && !folder.ends_with(".git");
        if let Some(folder) = named.into_iter().flatten().find(is_bare)
            && self.workspace.map().area(&folder) == Area::Outside
        {
            input.effect(Effect::ReceivesPush(folder));
        }
    }

    /// Git only accepts an empty or missing folder, so no other can become a project this way.
    fn add_worktree(&self, input: &RuleInput, word: &[u8]) {
        let (Ok(path), Ok(git)) = (locate(input, word), Git::open(input)) else { return };
        let map = self.workspace.map();
        let is_empty =
            path.read_dir().map_or(!path.exists(), |mut entries| entries.next().is_none());
        let is_git_folder = |place: &crate::Place| {
            place.kind == crate::PlaceKind::GitFolder
                && git.repo.folders.git.starts_with(&place.path)
        };
        let is_closed = matches!(map.area(&path), Area::Protected | Area::Hidden);
        if is_empty
            && !is_closed
            && map.places.iter().any(is_git_folder)
            && self.policy.person.may_be_project(&path)
        {
            input.effect(Effect::AddsProject(path));
        }
    }

    /// The session is about to write what the person stashed, which does not make it its own.
    fn expect_stash(&self, input: &RuleInput, word: Option<&[u8]>) {
        let Ok(git) = Git::open(input) else { return };
        let files = named_stash(&git, word).and_then(|stash| persons_files(&git, stash).ok());
        let paths = files.unwrap_or_default().iter().map(|(name, _)| git.repo.path(name)).collect();
        self.ledger.plan(LedgerUpdate::ExpectPersonsWork(paths));
    }

    /// lint-staged backs the working tree up so. Git itself stores work that it has taken away.
    fn remember_backup(&self, input: &RuleInput, word: &[u8]) {
        if parent_verb(input.policy, input.context).is_none()
            && let Some(stash) = Git::open(input).ok().and_then(|git| git.repo.commit_of(word))
        {
            self.ledger.plan(LedgerUpdate::RememberBackup(stash));
        }
    }

    /// The commands that `rebase --exec` and `bisect run` start.
    fn follow_git(&self, input: &RuleInput, found: &mut Findings) {
        let cwd = crate::checks::git::working_folder(input);
        let context = ExecContext {
            cwd: &cwd,
            launched: true,
            depth: input.context.depth + 1,
            ..*input.context
        };
        match input.arguments.operands[..] {
            [verb, ..] if verb.text == b"rebase" => {
                for text in input.arguments.values("exec") {
                    self.follow_text(text, &[], &context, found);
                }
            }
            [verb, run, ..] if verb.text == b"bisect" && run.text == b"run" => {
                self.follow_text(br#""$@""#, &input.args[run.index..], &context, found)
            }
            _ => {}
        }
    }

    fn expand_alias(&self, input: &RuleInput, verb: &[u8], found: &mut Findings) {
        let Some(alias) = setting(input, &format!("alias.{}", verb.as_bstr())) else { return };
        let at = input.arguments.operands.first().map_or(0, |operand| operand.index);
        let deeper = ExecContext { depth: input.context.depth + 1, ..*input.context };
        if let Some(text) = alias.strip_prefix(b"!") {
            let cwd = crate::checks::git::working_folder(input);
            let context = ExecContext { cwd: &cwd, launched: true, ..deeper };
            let args = [&["git".into()], &input.args[at + 1..]].concat();
            return self.follow_text(&[text, br#" "$@""#].concat(), &args, &context, found);
        }
        let words: Vec<BString> =
            shlex::bytes::split(&alias).into_iter().flatten().map(Into::into).collect();
        self.examine(
            b"git",
            &[&input.args[..at], &words, &input.args[at + 1..]].concat(),
            &deeper,
            found,
        );
    }
}
