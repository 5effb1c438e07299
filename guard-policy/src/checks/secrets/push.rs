//! Finds the secrets in the commits that a push would send.

use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};
use gix::ObjectId;
use rustc_hash::FxHashSet;

use super::{known_values, secrets_to_keep};
use crate::bytes::as_utf8;
use crate::checks::git::{Git, setting};
use crate::checks::{Loss, LossKind, RuleInput};
use crate::repo::{Reading, Repo};
use crate::secrets::KnownValues;

/// Of a longer history, the newest commits are looked at.
const MOST_COMMITS: usize = 20_000;
const LARGEST_FILE: u64 = 16 << 20;

pub fn sends(input: &RuleInput) -> Vec<Loss> {
    let Ok(git) = Git::open(input) else { return Vec::new() };
    let Ok(places) = secrets_in_push(&git, &known_values(input)) else {
        return Loss::one(LossKind::Unknown, "whatever the commits hold, which cannot be examined");
    };
    Loss::listing(LossKind::Protected, "secret{s}, in", &Vec::from_iter(places))
}

fn secrets_in_push(git: &Git, known: &KnownValues) -> Reading<BTreeSet<String>> {
    let (repo, references) = (&git.repo, git.repo.references()?);
    let published: Vec<ObjectId> = references
        .iter()
        .filter(|(name, _)| name.starts_with(b"refs/remotes/"))
        .map(|(_, commit)| *commit)
        .collect();
    let (mut places, mut seen) = (BTreeSet::new(), FxHashSet::default());
    for commit in repo.only_in_any(&tips(git, &references), &published, MOST_COMMITS)? {
        let short = commit.to_hex_with_len(7);
        if !secrets_to_keep(&repo.content(commit, LARGEST_FILE).unwrap_or_default(), known)
            .is_empty()
        {
            places.insert(format!("the message of {short}"));
        }
        for (name, blob) in repo.introduced(commit)? {
            if seen.insert(blob) && brings_secret(repo, commit, &name, blob, known) {
                places.insert(format!("{name} of {short}"));
            }
        }
    }
    Ok(places)
}

/// A secret that the file had before has been sent already, or comes with an earlier commit.
fn brings_secret(
    repo: &Repo,
    commit: ObjectId,
    name: &BString,
    blob: ObjectId,
    known: &KnownValues,
) -> bool {
    let content = as_utf8(&repo.content(blob, LARGEST_FILE).unwrap_or_default());
    let secrets = secrets_to_keep(&content, known);
    if secrets.is_empty() {
        return false;
    }
    let version_in = |parent: ObjectId| {
        repo.content(repo.blob_at(repo.tree_in(parent)?, name.as_bstr())?, LARGEST_FILE)
    };
    let earlier: Vec<Vec<u8>> = repo
        .parents(commit)
        .into_iter()
        .filter_map(version_in)
        .map(|version| as_utf8(&version))
        .collect();
    secrets
        .into_iter()
        .any(|secret| !earlier.iter().any(|version| version.contains_str(&content[secret.clone()])))
}

/// The commits that the refspecs name.
fn tips(git: &Git, references: &[(BString, ObjectId)]) -> Vec<ObjectId> {
    let (input, arguments) = (git.input, git.input.arguments);
    let mut refspecs: Vec<BString> = arguments.words(2).into_iter().map(BString::from).collect();
    if arguments.has("delete") {
        return Vec::new();
    }
    let is_matching = refspecs.is_empty()
        && setting(input, "push.default").is_some_and(|mode| mode == "matching");
    if refspecs.is_empty() {
        refspecs = git
            .repo
            .settings(&format!("remote.{}.push", arguments.word(1).unwrap_or(b"origin").as_bstr()));
    }
    let sweeps = [("mirror", "refs/*"), ("all", "refs/heads/*"), ("tags", "refs/tags/*")];
    refspecs.extend(
        sweeps
            .iter()
            .filter(|(option, _)| arguments.has(option))
            .map(|(_, refspec)| (*refspec).into()),
    );
    if is_matching || refspecs.iter().any(|refspec| refspec == ":") {
        refspecs.push("refs/heads/*".into());
    }
    if refspecs.is_empty() {
        refspecs.push("HEAD".into());
    }
    let mut tips = Vec::new();
    for refspec in &refspecs {
        let source =
            refspec.strip_prefix(b"+").unwrap_or(refspec).split_str(":").next().unwrap_or_default();
        if source.contains(&b'*') {
            tips.extend(
                references
                    .iter()
                    .filter(|(name, _)| crate::wildcard(source, name))
                    .map(|(_, commit)| *commit),
            );
        } else if !source.is_empty() {
            tips.extend(git.repo.commit_of(source));
        }
    }
    tips
}
