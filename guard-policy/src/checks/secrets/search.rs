//! What `grep` and its kin would print of a file.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

use crate::bytes::{among, file_name};
use crate::checks::RuleInput;
use crate::wildcard;

const QUIET: [&str; 6] =
    ["files-with-matches", "files-without-match", "count", "quiet", "files", "count-matches"];

pub struct Search<'a>(&'a RuleInput<'a>);

impl<'a> Search<'a> {
    pub fn of(input: &'a RuleInput<'a>) -> Option<Self> {
        among(input.program.as_bytes(), "grep rg ag").then_some(Self(input))
    }

    fn has(&self, option: &str) -> bool {
        self.0.arguments.has(option)
    }

    fn is_grep(&self) -> bool {
        self.0.program == "grep"
    }

    /// The person's settings files that it would come across below the `named` paths.
    pub fn reached(&self, named: &[PathBuf]) -> Vec<PathBuf> {
        let (input, workspace) = (self.0, self.0.workspace);
        if self.is_grep()
            && !self.has("recursive")
            && input.arguments.value("directories") != Some(b"recurse")
        {
            return Vec::new();
        }
        let here = input.context.target(b".", true).real();
        let folders: Vec<&PathBuf> =
            if named.is_empty() { here.iter().collect() } else { named.iter().collect() };
        let is_reached = |file: &&PathBuf| {
            let inside = folders.iter().find_map(|folder| file.strip_prefix(folder).ok());
            inside.is_some_and(|inside| !inside.as_os_str().is_empty() && !self.skips(file, inside))
        };
        workspace.secrets.settings(workspace).iter().filter(is_reached).cloned().collect()
    }

    fn skips(&self, file: &Path, inside: &Path) -> bool {
        let arguments = self.0.arguments;
        let names = || inside.iter().map(|name| name.as_encoded_bytes());
        let is_file = |pattern: &[u8]| {
            wildcard(pattern.strip_prefix(b"**/").unwrap_or(pattern), file_name(file))
        };
        let (excluded, wanted): (Vec<&[u8]>, Vec<&[u8]>) =
            arguments.values("glob").partition(|glob| glob.starts_with(b"!"));
        let wanted: Vec<&[u8]> = wanted.into_iter().chain(arguments.values("include")).collect();
        let is_left_out = arguments.values("exclude").any(is_file)
            || excluded
                .iter()
                .map(|glob| &glob[1..])
                .chain(arguments.values("exclude-dir"))
                .any(|glob| is_file(glob) || names().any(|name| wildcard(glob, name)))
            || self.has("type");
        if is_left_out || !wanted.is_empty() {
            return is_left_out || !wanted.into_iter().any(is_file);
        }
        let unrestricted = arguments.flags.iter().filter(|flag| flag.is("unrestricted")).count();
        let (follows_git, skips_hidden) = match self.is_grep() {
            true => (self.has("ignore-files"), false),
            false => (
                unrestricted == 0 && !self.has("no-ignore"),
                unrestricted < 2 && !self.has("hidden"),
            ),
        };
        skips_hidden && names().any(|name| name.starts_with(b"."))
            || follows_git
                && self
                    .0
                    .workspace
                    .repos()
                    .around(file)
                    .is_some_and(|repo| repo.ignores(file, false))
    }

    /// Whether it would print one of the `secrets`, or a part of one.
    pub fn prints(&self, content: &[u8], secrets: &[Range<usize>]) -> bool {
        if QUIET.iter().any(|option| self.has(option)) {
            return false;
        }
        let Some(pattern) = self.pattern() else { return true };
        let shows_neighbours = ["after-context", "before-context", "context", "passthru"]
            .iter()
            .any(|option| self.has(option))
            || self.0.args.iter().any(|word| {
                word.starts_with(b"-") && word.len() > 1 && word[1..].iter().all(u8::is_ascii_digit)
            });
        let overlaps = |printed: Range<usize>| {
            secrets.iter().any(|secret| secret.start < printed.end && printed.start < secret.end)
        };
        let mut start = 0;
        content.lines_with_terminator().any(|whole| {
            let (line, at) = (whole.trim_end_with(|last| last == '\n'), start);
            start += whole.len();
            if self.has("only-matching") {
                return pattern
                    .find_iter(line)
                    .any(|found| overlaps(at + found.start()..at + found.end()));
            }
            pattern.is_match(line) != self.has("invert-match")
                && (shows_neighbours || overlaps(at..start))
        })
    }

    /// `None` if it cannot be told what the patterns match.
    fn pattern(&self) -> Option<Regex> {
        let arguments = self.0.arguments;
        let mut written: Vec<&[u8]> = arguments.values("regexp").collect();
        if written.is_empty() {
            written.push(arguments.word(0).filter(|_| !self.has("file"))?);
        }
        let is_basic = self.is_grep() && !self.has("extended-regexp") && !self.has("perl-regexp");
        let translate = |pattern: &str| match self.has("fixed-strings") {
            true => regex::escape(pattern),
            false if is_basic => from_basic(pattern),
            false => pattern.to_owned(),
        };
        let written: Vec<_> = written.iter().map(|pattern| pattern.to_str_lossy()).collect();
        let all: Vec<String> =
            written.iter().flat_map(|pattern| pattern.split('\n')).map(translate).collect();
        let edge = if self.has("word-regexp") { r"\b" } else { "" };
        let ignores_case =
            self.has("ignore-case") || self.has("smart-case") || self.0.program == "ag";
        RegexBuilder::new(&format!("{edge}(?:{}){edge}", all.join("|")))
            .case_insensitive(ignores_case)
            .build()
            .ok()
    }
}

/// In a basic regular expression these signs are plain, and a backslash gives them their meaning.
fn from_basic(pattern: &str) -> String {
    let (mut extended, mut letters) = (String::new(), pattern.chars());
    let is_swapped = |letter: char| "|+?(){}".contains(letter);
    while let Some(letter) = letters.next() {
        match (letter, (letter == '\\').then(|| letters.next()).flatten()) {
            (_, Some(escaped)) if is_swapped(escaped) => extended.push(escaped),
            (_, Some(escaped)) => extended.extend(['\\', escaped]),
            _ if is_swapped(letter) => extended.extend(['\\', letter]),
            _ => extended.push(letter),
        }
    }
    extended
}
