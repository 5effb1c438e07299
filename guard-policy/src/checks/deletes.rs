//! Programs that delete, wipe or lock files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::estimate::LossEstimate;
use super::{Loss, LossKind};
use crate::Step;
use crate::bytes::{UNKNOWN, among, as_path, base_name, file_name, path_bytes, wildcard};
use crate::checks::RuleInput;
use crate::walk::Walk;
use crate::workspace::Area;

pub fn removes(input: &RuleInput) -> Vec<Loss> {
    remove(input, input.arguments.has("recursive"))
}

pub fn removes_trees(input: &RuleInput) -> Vec<Loss> {
    remove(input, true)
}

fn remove(input: &RuleInput, recursive: bool) -> Vec<Loss> {
    let (mut estimate, mut removed) = (LossEstimate::new(input), BTreeSet::new());
    let lists_files = |step: &Step| match &step.command.argv[..] {
        [git, verb, ..] if git == "git" => among(verb, "ls-files diff status"),
        argv => argv.first().is_some_and(|program| among(program, "ls grep rg fd")),
    };
    let follows_list = input.forecast.borrow().recent().iter().any(lists_files);
    for word in input.operands() {
        let sweeping = recursive || follows_list && word == [UNKNOWN];
        let Some(path) = estimate.locate(word, word.ends_with(b"/"), sweeping) else { continue };
        if recursive || !path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            estimate.remove(&path);
        }
        removed.insert(path);
    }
    if let Some(folder) = recursive.then(|| emptied_tool_folder(input, &removed)).flatten() {
        estimate.add(LossKind::ToolState, folder);
    }
    estimate.finish_deleting()
}

/// `rm -r ~/.claude/*` is as bad as removing the folder. A single name is no such sweep.
fn emptied_tool_folder<'a>(input: &RuleInput, removed: &'a BTreeSet<PathBuf>) -> Option<&'a Path> {
    let folder = removed.last()?.parent()?;
    let map = input.workspace.map();
    if map.area(folder) != Area::ToolState(folder) || map.is_new_tool_folder(folder) {
        return None;
    }
    let entries = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
    let visible: Vec<_> = entries.filter(|path| !file_name(path).starts_with(b".")).collect();
    (visible.len() > 1 && visible.iter().all(|path| removed.contains(path))).then_some(folder)
}

pub fn wipes(input: &RuleInput) -> Vec<Loss> {
    let mut estimate = LossEstimate::new(input);
    for word in input.operands() {
        if let Some(path) = estimate.locate(word, true, false) {
            estimate.overwrite(&path);
        }
    }
    estimate.finish()
}

/// Formatting an image file that the session made is ordinary work.
pub fn disk(input: &RuleInput) -> Vec<Loss> {
    let mut estimate = LossEstimate::new(input);
    for word in input.arguments.words(0) {
        if is_disk(word) {
            estimate.add(LossKind::Protected, as_path(word));
        } else if let Some(path) = estimate.locate(word, true, false) {
            estimate.overwrite(&path);
        }
    }
    estimate.finish()
}

/// By name, so that the answer does not depend on which disks this machine has.
pub fn is_disk(path: &[u8]) -> bool {
    let harmless = [
        "null", "zero", "full", "std", "tty", "pts/", "fd/", "shm/", "random", "urandom", "tcp/",
        "udp/",
    ];
    let name = path.strip_prefix(b"/dev/");
    name.is_some_and(|name| !harmless.iter().any(|start| name.starts_with(start.as_bytes())))
}

pub fn changes_rights(input: &RuleInput) -> Vec<Loss> {
    let (mut estimate, map) = (LossEstimate::new(input), input.workspace.map());
    let words = input.arguments.words(0);
    let first = words.first().copied().unwrap_or_default();
    // `chmod -R 000 .` locks the person out; `chmod -R u+w .` does no harm.
    let locks_out = input.arguments.has("recursive")
        && match input.program {
            "chmod" => is_drastic(first),
            "chown" => !is_the_person(input, first),
            _ => false,
        };
    let mut losses = Vec::new();
    for word in words {
        let Some(path) = estimate.locate(word, true, false).filter(|path| path.exists()) else {
            continue;
        };
        match map.area(&path) {
            Area::Outside if !path.starts_with("/dev") => estimate.add(LossKind::Outside, &path),
            Area::Protected if map.is_project_root(&path) => {
                losses =
                    Loss::when(locks_out, LossKind::Bulk, "the rights of every file in the project")
            }
            Area::Protected | Area::Hidden => estimate.add(LossKind::Protected, &path),
            _ => {}
        }
    }
    [losses, estimate.finish()].concat()
}

fn is_the_person(input: &RuleInput, owner: &[u8]) -> bool {
    let user = owner.split_str(":").next().unwrap_or_default();
    let person = input.workspace.person();
    user.contains(&UNKNOWN)
        || user == person.uid.to_string().as_bytes()
        || input.context.caller.env("USER").is_some_and(|own| own == user)
}

fn is_drastic(mode: &[u8]) -> bool {
    match mode {
        [.., owner @ b'0'..=b'7', b'0'..=b'7', others @ b'0'..=b'7'] => {
            *owner != b'7' || matches!(others, b'2' | b'3' | b'6' | b'7')
        }
        _ => ["a-r", "u-r", "a-x", "u-x", "a=", "a+rw"]
            .iter()
            .any(|drastic| mode.starts_with_str(drastic)),
    }
}

/// `fd PATTERN PATH… -x rm`.
pub fn fd(input: &RuleInput) -> Vec<Loss> {
    let arguments = input.arguments;
    let is_exec = |flag: &&crate::pack::grammar::Flag| flag.is("exec") || flag.is("exec-batch");
    let Some(exec) = arguments.flags.iter().find(is_exec) else { return Vec::new() };
    if !exec.value.is_some_and(|program| super::find::is_deleter(base_name(program))) {
        return Vec::new();
    }
    let words = &arguments.words(0)[..exec.depth];
    let pattern = words.first().copied().unwrap_or_default();
    let regex = regex::bytes::Regex::new(&format!("(?i){}", pattern.as_bstr())).ok();
    let extensions: Vec<&[u8]> = arguments.values("extension").collect();
    let selects = |path: &Path, is_folder: bool| {
        let text = if arguments.has("full-path") { path_bytes(path) } else { file_name(path) };
        let is_extension = |extension: &&[u8]| {
            text.ends_with(&[b".", extension.trim_start_with(|first| first == '.')].concat())
        };
        let kind = arguments.value("type").is_none_or(|kind| kind.starts_with(b"d") == is_folder);
        kind && (extensions.is_empty() || extensions.iter().any(is_extension))
            && match &regex {
                _ if arguments.has("glob") => wildcard(pattern, text),
                Some(regex) => regex.is_match(text),
                None => true,
            }
    };
    let sees_hidden = arguments.has("hidden") || arguments.has("unrestricted");
    let mut estimate = LossEstimate::new(input);
    let starts = words.get(1..).filter(|named| !named.is_empty()).unwrap_or(&[b"."]);
    let tops: Vec<_> =
        starts.iter().filter_map(|start| estimate.locate(start, true, true)).collect();
    for top in tops.iter().rev() {
        if estimate.is_free(top) {
            continue;
        }
        let mut walk = Walk::below(top);
        while let Some(entry) = walk.next() {
            let (path, is_folder) = (entry.path(), entry.file_type().is_dir());
            if !estimate.visit(path.parent().unwrap_or(top)) {
                return estimate.finish();
            } else if !sees_hidden && file_name(path).starts_with(b".") {
                walk.skip_contents();
            } else if selects(path, is_folder) {
                walk.skip_contents();
                estimate.remove(path);
            } else if is_folder && estimate.is_free(path) {
                walk.skip_contents();
            }
        }
    }
    estimate.finish()
}
