//! Programs that move, copy or synchronise over other files.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use rustc_hash::FxHashSet;

use super::deletes::is_disk;
use super::estimate::LossEstimate;
use super::{Loss, LossKind};
use crate::bytes::{among, as_path, base_name, file_name, normalize, read_start, wildcard};
use crate::checks::RuleInput;
use crate::repo::blob_ids;
use crate::walk::Walk;
use crate::workspace::Area;
use crate::{Command, Step};

/// Larger files are not compared.
const LARGEST_COMPARED: u64 = 16 << 20;

/// Each source with the path that it would get.
fn pairs(
    input: &RuleInput,
    estimate: &mut LossEstimate,
    follow: bool,
) -> Vec<(Option<PathBuf>, PathBuf)> {
    let mut sources = input.operands();
    let named = input.arguments.value("target-directory");
    let Some(target) = named.or_else(|| sources.pop()) else { return Vec::new() };
    let Some(followed) = estimate.locate(target, true, false) else { return Vec::new() };
    let into_folder = followed.is_dir() && !input.arguments.has("no-target-directory");
    let pair = |source: &[u8]| {
        let name = base_name(source.trim_end_with(|last| last == '/'));
        let word = if into_folder { [target, b"/", name].concat() } else { target.to_vec() };
        Some((estimate.locate(source, follow, false), estimate.locate(&word, follow, false)?))
    };
    sources.into_iter().filter_map(pair).collect()
}

/// Whether replacing `target` with `source` only edits it, as in `sed … a >b; mv b a`.
fn is_edit(input: &RuleInput, source: &Path, target: &Path) -> bool {
    let read = |path: &Path| read_start(path, LARGEST_COMPARED).ok();
    let small = target.metadata().is_ok_and(|metadata| metadata.len() < LARGEST_COMPARED);
    let Some((new, old)) = small.then(|| read(source).zip(read(target))).flatten() else {
        return false;
    };
    let workspace = input.workspace;
    let is_agents = || {
        workspace.map().area(source) == Area::Disposable
            || workspace.was_made(source)
                && source.metadata().is_ok_and(|now| input.ledger.owns(source, &now))
    };
    let is_committed = || {
        let (mut repos, ids) =
            (workspace.repos(), source.metadata().map(|now| blob_ids(source, &now)));
        let versions =
            repos.around(target).and_then(|repo| Some(repo.kept_versions(repo.name(target)?)));
        versions.into_iter().flatten().any(|id| ids.as_ref().is_ok_and(|ids| ids.contains(&id)))
    };
    new.starts_with(&old) || is_agents() && keeps_most_words(&old, &new) && !is_committed()
}

fn keeps_most_words(old: &[u8], new: &[u8]) -> bool {
    fn words(text: &[u8]) -> FxHashSet<&[u8]> {
        let parts = text.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
        parts.filter(|word| !word.is_empty()).collect()
    }
    let old = words(old);
    old.intersection(&words(new)).count() * 2 > old.len()
}

/// Whether an earlier step of the text has tested for the target or set it aside, or has made the
/// source from it. The files as they are now then say nothing.
fn is_prepared(input: &RuleInput, source: Option<&Path>, target: &Path) -> bool {
    let is_derived = source.is_some_and(|source| !source.exists());
    let prepares = |step: &Step| {
        let Command { argv, cwd, .. } = &step.command;
        let operands = match &argv[..] {
            [program, sources @ .., _] if among(program, "mv cp") => sources,
            [program, rest @ ..] if is_derived && program != ">" || among(program, "[ test") => {
                rest
            }
            _ => &[],
        };
        let named = operands.iter().filter(|word| base_name(word) == file_name(target));
        named
            .filter_map(|word| input.context.caller.resolve(&cwd.join(as_path(word)), true))
            .any(|real| real == target)
    };
    matches!(input.workspace.map().area(target), Area::Project(_))
        && input.forecast.borrow().recent().iter().any(prepares)
}

fn is_excluded(input: &RuleInput, path: &Path) -> bool {
    let mut patterns =
        input.arguments.values("exclude").map(|pattern| pattern.trim_with(|end| end == '/'));
    patterns.any(|pattern| wildcard(pattern, file_name(path)))
}

fn replace(input: &RuleInput, estimate: &mut LossEstimate, source: Option<&Path>, target: &Path) {
    if !target.exists() {
        estimate.reach(target);
    } else if is_prepared(input, source, target) {
        return;
    }
    let mut left = vec![(source.map(Path::to_owned), target.to_owned())];
    while let Some((source, target)) = left.pop() {
        if target.symlink_metadata().is_err()
            || is_excluded(input, &target)
            || !estimate.visit(&target)
        {
            continue;
        }
        match source {
            Some(folder) if folder.is_dir() && target.is_dir() => {
                let entries =
                    (!estimate.is_free(&target)).then(|| folder.read_dir().ok()).flatten();
                let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
                left.extend(names.map(|name| (Some(folder.join(&name)), target.join(name))));
            }
            Some(file) if is_edit(input, &file, &target) => {}
            _ => estimate.overwrite(&target),
        }
    }
}

fn keeps_targets(input: &RuleInput) -> bool {
    ["no-clobber", "backup", "b"].iter().any(|name| input.arguments.has(name))
        || input.arguments.flags.iter().any(|flag| flag.is("update") && flag.value == Some(b"none"))
}

pub fn moves(input: &RuleInput) -> Vec<Loss> {
    let mut estimate = LossEstimate::new(input);
    for (source, target) in pairs(input, &mut estimate, false) {
        if let Some(source) = source.as_ref().filter(|source| source.symlink_metadata().is_ok()) {
            // This notes the loss. The target is examined whatever the answer is.
            estimate.is_fixed(source);
            if target == Path::new("/dev/null") {
                estimate.remove(source);
            }
        }
        if !keeps_targets(input) {
            replace(input, &mut estimate, source.as_deref(), &target);
        }
    }
    estimate.finish()
}

pub fn copies(input: &RuleInput) -> Vec<Loss> {
    let mut estimate = LossEstimate::new(input);
    if let Some(disk) = input.operands().last().filter(|word| is_disk(word)) {
        estimate.add(LossKind::Protected, as_path(disk));
    }
    let links = input.program == "ln";
    for (source, target) in pairs(input, &mut estimate, !links) {
        if !keeps_targets(input) {
            replace(input, &mut estimate, source.as_deref().filter(|_| !links), &target);
        }
    }
    estimate.finish()
}

pub fn writes_of(input: &RuleInput) -> Vec<Loss> {
    let mut estimate = LossEstimate::new(input);
    let has = |key: &str, value: &str| {
        input.args.iter().any(|arg| arg.starts_with_str(key) && arg.contains_str(value))
    };
    let appends = has("oflag=", "append") && has("conv=", "notrunc");
    for target in input.args.iter().filter_map(|arg| arg.strip_prefix(b"of=")) {
        if is_disk(target) {
            estimate.add(LossKind::Protected, as_path(target));
        } else if let Some(path) = estimate.locate(target, true, false).filter(|_| !appends) {
            estimate.overwrite(&path);
        }
    }
    estimate.finish()
}

/// `tar --remove-files` and `zip --move`.
pub fn archives_away(input: &RuleInput) -> Vec<Loss> {
    let mut estimate = LossEstimate::new(input);
    let folder = input
        .arguments
        .value("directory")
        .map(|folder| [folder, b"/"].concat())
        .unwrap_or_default();
    // The first operand of zip is the archive.
    let skipped = if input.program == "zip" { 1 } else { 0 };
    for word in input.arguments.words(skipped) {
        let word = if word.starts_with(b"/") { word.to_vec() } else { [&folder, word].concat() };
        if let Some(path) = estimate.locate(&word, false, false) {
            estimate.remove(&path);
        }
    }
    estimate.finish_deleting()
}

fn is_remote(word: &[u8]) -> bool {
    word.split_str("/").next().is_some_and(|first| first.contains(&b':'))
}

/// rsync between two local paths, as a copy.
pub fn syncs_over(input: &RuleInput) -> Vec<Loss> {
    let mut sources = input.arguments.words(0);
    let Some(target) = sources.pop().filter(|word| !is_remote(word)) else { return Vec::new() };
    let mut estimate = LossEstimate::new(input);
    let Some(top) = estimate.locate(target, true, false) else { return Vec::new() };
    for word in sources.into_iter().filter(|word| !is_remote(word)) {
        let Some(source) = estimate.locate(word, true, false) else { continue };
        let into = top.is_dir() && !word.ends_with(b"/");
        let target = normalize(&top.join(as_path(if into { base_name(word) } else { b"." })));
        replace(input, &mut estimate, Some(&source), &target);
    }
    estimate.finish()
}

/// rsync's deleting options, and rclone's `sync`, `move`, `delete` and `purge`.
pub fn syncs(input: &RuleInput) -> Vec<Loss> {
    let is_rclone = input.program == "rclone";
    let mut sources = input.arguments.words(if is_rclone { 1 } else { 0 });
    let Some(target) = sources.pop() else { return Vec::new() };
    let verb = input.arguments.word(0).filter(|_| is_rclone).unwrap_or_default();
    let drains = input.arguments.has("remove-source-files") || verb.starts_with(b"move");
    let prunes = |arg: &bstr::BString| arg.starts_with(b"--del");
    let prunes = input.args.iter().any(prunes) || is_rclone && !drains;
    let emptied = sources.iter().filter(|_| drains).chain(prunes.then_some(&target));
    if let Some(remote) = emptied.into_iter().find(|word| is_remote(word)) {
        return Loss::one(LossKind::Unknown, format!("files in {}", remote.as_bstr()));
    }
    let mut estimate = LossEstimate::new(input);
    let top = (!is_remote(target)).then(|| estimate.locate(target, true, true)).flatten();
    if let (Some(top), true) = (&top, is_rclone && sources.is_empty()) {
        estimate.remove(top);
    }
    for word in sources {
        let source = (!is_remote(word)).then(|| estimate.locate(word, true, false)).flatten();
        if let Some(source) = source.as_ref().filter(|_| drains) {
            estimate.remove(source);
        }
        let contents = is_rclone || word.ends_with(b"/");
        let name = if contents { b"" } else { base_name(word) };
        if let Some(top) = top.as_ref().filter(|_| prunes) {
            let target = normalize(&top.join(as_path(name)));
            prune(input, &mut estimate, source.as_deref(), &target);
            replace(input, &mut estimate, source.as_deref(), &target);
        }
    }
    estimate.finish_deleting()
}

/// Removes what `target` has and `source` has not.
fn prune(input: &RuleInput, estimate: &mut LossEstimate, source: Option<&Path>, target: &Path) {
    if estimate.is_free(target) {
        return;
    }
    let keeps_excluded = !input.arguments.has("delete-excluded");
    let mut walk = Walk::below(target);
    while let Some(entry) = walk.next() {
        if !estimate.visit(target) {
            return;
        }
        let path = entry.path();
        let twin = source.zip(path.strip_prefix(target).ok()).map(|(top, rest)| top.join(rest));
        if keeps_excluded && is_excluded(input, path) {
            walk.skip_contents();
        } else if twin.is_none_or(|twin| twin.symlink_metadata().is_err()) {
            walk.skip_contents();
            estimate.remove(path);
        } else if entry.file_type().is_dir() && estimate.is_free(path) {
            walk.skip_contents();
        }
    }
}
