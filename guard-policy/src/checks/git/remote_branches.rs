//! Pushes that replace or delete a remote's branches, and whether anybody could miss those.

use bstr::{BString, ByteSlice};
use gix::ObjectId;

use super::push::{is_main, short};
use super::{Git, locate, setting};
use crate::bytes::{among, as_path, read_start};
use crate::checks::{Loss, LossKind, RuleInput};
use crate::repo::{Repo, folders};

const LARGEST_REFLOG: u64 = 1 << 20;
/// With these, a push reaches more than the branches that it names.
const SWEEPING: [&str; 6] = ["all", "mirror", "prune", "tags", "follow-tags", "repo"];

pub fn forces(input: &RuleInput) -> Vec<Loss> {
    at_risk(input, |remote, branch| remote.is_sessions_own(branch))
}

pub fn deletes(input: &RuleInput) -> Vec<Loss> {
    at_risk(input, |remote, branch| remote.is_sessions_own(branch) || remote.is_merged(branch))
}

fn at_risk(input: &RuleInput, is_free: impl Fn(&Remote, &[u8]) -> bool) -> Vec<Loss> {
    let git = Git::open(input).ok();
    let Some((remote, mut branches)) = git.as_ref().and_then(destination) else {
        return Loss::one(LossKind::History, "commits that only the remote has");
    };
    branches.retain(|branch| is_main(branch) || !is_free(&remote, branch));
    Loss::listing(LossKind::History, "remote branch tip{s}", &branches)
}

/// The remote and the branches that a push goes to, unless it could be more or others.
fn destination<'a>(git: &'a Git<'a>) -> Option<(Remote<'a>, Vec<BString>)> {
    let (input, arguments) = (git.input, git.input.arguments);
    if arguments.word(0)? != b"push" || SWEEPING.iter().any(|option| arguments.has(option)) {
        return None;
    }
    let current = git.earlier.branch.clone().or_else(|| git.repo.branch()).unwrap_or_default();
    let current = short(&current).as_bstr();
    let of_branch = |key: &str| setting(input, &format!("branch.{current}.{key}"));
    let configured = || {
        of_branch("pushRemote")
            .or_else(|| setting(input, "remote.pushDefault"))
            .or_else(|| of_branch("remote"))
    };
    let name = arguments.word(1).map(BString::from).or_else(configured).unwrap_or("origin".into());
    let is_redirected = ["push", "pushurl", "mirror"]
        .iter()
        .any(|key| setting(input, &format!("remote.{name}.{key}")).is_some());
    let mode = setting(input, "push.default").unwrap_or("simple".into());
    if is_redirected || mode == "matching" {
        return None;
    }
    let mut refspecs = arguments.words(2);
    if refspecs.is_empty() {
        refspecs.push(b"HEAD");
    }
    let target = |refspec: &[u8]| {
        let refspec = refspec.strip_prefix(b"+").unwrap_or(refspec);
        if let Some((_, to)) = refspec.split_once_str(":") {
            return BString::from(short(to));
        }
        let from = if among(refspec, "HEAD @") { current } else { short(refspec).as_bstr() };
        let follows_upstream = among(&mode, "upstream tracking") && !arguments.has("delete");
        let upstream = follows_upstream.then(|| setting(input, &format!("branch.{from}.merge")));
        short(&upstream.flatten().unwrap_or(from.into())).into()
    };
    let branches = refspecs.into_iter().map(target).collect();
    Some((Remote { git, name }, branches))
}

struct Remote<'a> {
    git: &'a Git<'a>,
    name: BString,
}

impl Remote<'_> {
    fn tracking_name(&self, branch: &[u8]) -> BString {
        [b"refs/remotes/", self.name.as_slice(), b"/", branch].concat().into()
    }

    /// The branch's commit as last seen, unless the remote is on this machine and has another by now.
    fn tip(&self, branch: &[u8]) -> Option<ObjectId> {
        let input = self.git.input;
        let seen = self.git.repo.commit_of(&self.tracking_name(branch))?;
        let url = setting(input, &format!("remote.{}.url", self.name))?;
        let folder = locate(input, url.strip_prefix(b"file://").unwrap_or(&url)).ok();
        let Some(local) =
            folder.filter(|folder| folder.is_dir()).and_then(|folder| folders::above(&folder))
        else {
            return Some(seen);
        };
        let repo = Repo::open(local, &input.workspace.person().home).ok()?;
        (repo.commit_of(&[b"refs/heads/", branch].concat()) == Some(seen)).then_some(seen)
    }

    /// Whether a session's push made the branch, and no fetch has found anything else on it.
    fn is_sessions_own(&self, branch: &[u8]) -> bool {
        let logs = folders::common(&self.git.repo.folders.git).join("logs");
        let log = logs.join(as_path(&self.tracking_name(branch)));
        let is_own = log.metadata().is_ok_and(|now| self.git.input.ledger.owns(&log, &now));
        let has_only_pushes = |text: Vec<u8>| {
            !text.is_empty() && text.lines().all(|line| line.ends_with(b"\tupdate by push"))
        };
        is_own
            && self.git.input.workspace.was_made(&log)
            && read_start(&log, LARGEST_REFLOG).is_ok_and(has_only_pushes)
            && self.tip(branch).is_some()
    }

    /// Whether one of the remote's main branches holds all of its commits.
    fn is_merged(&self, branch: &[u8]) -> bool {
        let (repo, folder) = (&self.git.repo, self.tracking_name(b""));
        let references = repo.references().unwrap_or_default().into_iter();
        let mains = references
            .filter(|(name, _)| name.strip_prefix(folder.as_slice()).is_some_and(is_main));
        let mains: Vec<ObjectId> = mains.map(|(_, commit)| commit).collect();
        self.tip(branch)
            .is_some_and(|tip| repo.only_in(tip, &mains, 1).is_ok_and(|rest| rest.is_empty()))
    }
}
