//! Finds the commands in shell text that could change a file in which an agent keeps its hooks.

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

use crate::Step;
use crate::bytes::{among, as_path, base_name, path_bytes, read_start, real_path, unversioned};

/// Programs that change none of the files that they name.
const READERS: &str = "cat head tail less more bat nl wc grep egrep fgrep rg ugrep jq diff cmp ls tree \
    stat file du test [ [[ echo printf realpath readlink dirname basename md5sum sha1sum sha256sum \
    mkdir touch cd pushd guard-ebpf gh";
/// Programs whose last operand is where the others go.
const COPIERS: &str = "cp install rsync ln mv";
const REMOVERS: &str = "rm mv trash trash-put";
/// Programs that take a program from a here-document.
const INTERPRETERS: &str = "python node perl ruby php deno bun ed ex patch";
const LARGEST_FILE: u64 = 1 << 20;

/// These files can switch an agent's hooks on or off.
pub struct HookFiles {
    /// A relative path stands for that name below any folder.
    pub paths: Vec<PathBuf>,
}

impl HookFiles {
    /// Returns whether a path is one of them, by its name or by where it leads.
    pub fn has(&self, path: &Path) -> bool {
        let real = real_path(path, true);
        self.paths.iter().any(|known| path.ends_with(known) || real.ends_with(known))
    }

    /// Whether the path is, or is the agent's folder around, a file that sets this guard's hook up.
    pub(crate) fn holds_guard(&self, path: &Path) -> bool {
        let sets_hook = |file: &Path| {
            self.has(file)
                && read_start(file, LARGEST_FILE).is_ok_and(|text| text.contains_str("guard-ebpf"))
        };
        let below = self.paths.iter().filter_map(|known| {
            let folder = known
                .ancestors()
                .skip(1)
                .find(|folder| folder.file_name().is_some() && path.ends_with(folder))?;
            Some(path.join(known.strip_prefix(folder).ok()?))
        });
        below.chain([path.to_owned()]).any(|file| sets_hook(&file))
    }

    /// Whether a step of the shell text `text` could change one of them.
    pub(crate) fn is_changed_by(&self, step: &Step, text: &str) -> bool {
        if let Some(file) = &step.writes {
            return self.has(file);
        }
        let Some((program, args)) = step.command.argv.split_first().filter(|_| !step.wrapper)
        else {
            return false;
        };
        let program = unversioned(base_name(program));
        if program == b"<" || only_reads(program, args) {
            return false;
        }
        let operands = args.iter().filter(|word| !word.starts_with(b"-"));
        let paths: Vec<PathBuf> =
            operands.map(|word| step.command.cwd.join(as_path(word))).collect();
        let (copies, removes) =
            (among(program, COPIERS), among(program, REMOVERS) || program == b"git");
        if copies && self.is_destination(&paths)
            || removes && paths.iter().any(|path| self.holds_guard(path))
        {
            return true;
        }
        if among(program, COPIERS) || among(program, REMOVERS) {
            return false;
        }
        let code = among(program, INTERPRETERS)
            .then_some(text.as_bytes())
            .filter(|text| text.contains_str("<<"));
        paths.iter().any(|path| self.has(path))
            || args
                .iter()
                .map(|word| word.as_slice())
                .chain(code)
                .any(|word| self.is_named_in(word))
    }

    /// Whether copying the other paths to the last would put one of the files there.
    fn is_destination(&self, paths: &[PathBuf]) -> bool {
        let Some((last, sources)) = paths.split_last() else { return false };
        let lands = |source: &PathBuf| {
            let inside = last.join(source.file_name().unwrap_or_default());
            let names = self.paths.iter().filter_map(|known| known.file_name());
            let mut brought = names.filter(|name| source.join(name).exists());
            self.has(&inside)
                || brought.any(|name| self.has(&last.join(name)) || self.has(&inside.join(name)))
        };
        self.has(last) || sources.iter().any(lands)
    }

    /// As in a one-line program, or in `of=FILE`.
    fn is_named_in(&self, text: &[u8]) -> bool {
        self.paths.iter().any(|known| text.contains_str(path_bytes(known)))
    }
}

fn only_reads(program: &[u8], args: &[BString]) -> bool {
    let has = |words: &str| args.iter().any(|word| among(word, words));
    let edits_in_place = |word: &BString| match word.strip_prefix(b"-") {
        Some(long) if long.starts_with(b"-") => long.starts_with(b"-in-place"),
        Some(letters) => letters.contains(&b'i'),
        None => word == "inplace",
    };
    match program {
        b"git" => {
            !has("rm mv restore checkout clean") || has("--cached --staged") && !has("--worktree")
        }
        b"find" => !has("-delete -exec -execdir -fprint -fprintf"),
        b"sed" | b"awk" | b"yq" => !args.iter().any(edits_in_place),
        _ => among(program, READERS) || has("json.tool --check"),
    }
}
