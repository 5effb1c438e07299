//! Pushes whose force does not show in a plain `--force`.

use bstr::{BString, ByteSlice};

use super::{Git, setting};
use crate::bytes::{among, wildcard};
use crate::checks::{Loss, LossKind, RuleInput};

const MAIN_BRANCHES: &str = "main master trunk develop development production prod stable release";

pub fn configured(input: &RuleInput) -> Vec<Loss> {
    if input.arguments.operands.len() > 2 {
        return Vec::new();
    }
    let remote = input.arguments.word(1).unwrap_or(b"origin").as_bstr();
    let (mirror, push) = (format!("remote.{remote}.mirror"), format!("remote.{remote}.push"));
    let mut refspecs = Git::open(input).map(|git| git.repo.settings(&push)).unwrap_or_default();
    refspecs.extend(setting(input, &push));
    let forces =
        refspecs.iter().any(|refspec| refspec.starts_with(b"+") || refspec.starts_with(b":"))
            || setting(input, &mirror).is_some_and(|value| among(&value, "true yes on 1"));
    Loss::when(forces, LossKind::History, format!("commits that only {remote} has"))
}

/// Whether others are likely to build on a branch of this name.
pub fn is_main(name: &[u8]) -> bool {
    among(name, MAIN_BRANCHES) || wildcard(b"release[-/]*", name) || name.contains(&b'*')
}

pub fn short(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"refs/heads/").unwrap_or(name)
}

/// A lease protects against pushes that were not fetched, but not against rewriting a shared branch.
pub fn lease(input: &RuleInput) -> Vec<Loss> {
    let git = Git::open(input).ok();
    let current =
        git.as_ref().and_then(|git| git.earlier.branch.clone().or_else(|| git.repo.branch()));
    let current = current.unwrap_or_default();
    let upstream =
        |branch: &[u8]| git.as_ref()?.repo.setting(&format!("branch.{}.merge", branch.as_bstr()));
    let mut refspecs = input.arguments.words(2);
    if refspecs.is_empty() {
        refspecs.push(if input.arguments.has("all") { b"main" } else { b"HEAD" });
    }
    let shared = |refspec: &[u8]| {
        let (from, to) = refspec.split_once_str(":").unwrap_or((refspec, refspec));
        let [from, to] =
            [from, to].map(|side| short(if among(side, "HEAD @") { &current } else { side }));
        let is_own = from == to || upstream(from).is_some_and(|merged| short(&merged) == to);
        let remote = input.arguments.word(1).unwrap_or(b"origin");
        let exists = |git: &Git| {
            git.repo.commit_of(&[b"refs/remotes/", remote, b"/", to].concat()).is_some()
        };
        (is_main(to) || !is_own && git.as_ref().is_none_or(exists)).then(|| BString::from(to))
    };
    let branches: Vec<BString> = refspecs.into_iter().filter_map(shared).collect();
    Loss::listing(LossKind::History, "shared branch tip{s}", &branches)
}
