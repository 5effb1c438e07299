//! A download that an interpreter runs unseen. The gate catches whichever end starts second.

use std::sync::LazyLock;

use bstr::{BString, ByteSlice};
use regex::bytes::Regex;

use super::{Loss, LossKind};
use crate::Command;
use crate::bytes::{DOWNLOADED, among, as_path, read_start};
use crate::checks::RuleInput;
use crate::pack::grammar::{Arguments, Runs};

const DOWNLOADERS: &str = "curl wget wget2 http https xh fetch aria2c lwp-request nc ncat";
/// A parent's script is read this far.
const LARGEST_SCRIPT: u64 = 256 << 10;

/// Whether an interpreter with these arguments reads its program from a pipe.
fn reads_program(arguments: &Arguments) -> bool {
    let Some(launcher) = arguments.launcher() else { return false };
    let has_code = launcher.code.iter().chain(&launcher.module).any(|name| arguments.has(name));
    let is_pipe = |word: &[u8]| {
        among(word, "- /dev/stdin")
            || word.starts_with(b"/dev/fd/")
            || word.starts_with(b"/proc/self/fd/")
    };
    let from_stdin = arguments.launched.is_none_or(|(script, _)| is_pipe(script));
    match launcher.runs {
        Some(Runs::Shell) => !has_code && (from_stdin || arguments.has("s")),
        Some(Runs::Script) => !has_code && from_stdin,
        _ => false,
    }
}

/// Whether the command, or one that it wraps, passes the test.
fn is_or_wraps(input: &RuleInput, command: &Command, test: fn(&[u8], &Arguments) -> bool) -> bool {
    let mut candidates: Vec<(&[u8], &[BString])> = command
        .names
        .iter()
        .map(|name| (name.as_slice(), command.argv.get(1..).unwrap_or_default()))
        .collect();
    for _ in 0..16 {
        let Some((name, args)) = candidates.pop() else { break };
        let tool = input.policy.catalog.tool(name);
        let arguments = Arguments::read(tool.map_or(&[], |tool| &tool.grammar), args);
        if test(name, &arguments) {
            return true;
        }
        if let Some(alias) = tool.and_then(|tool| tool.alias.as_ref()?.first()) {
            candidates.push((alias.as_bytes(), args));
        }
        let runs = arguments.launcher().and_then(|launcher| launcher.runs);
        if let (Some(Runs::Wrapped | Runs::Tool | Runs::Script | Runs::Shell), Some((_, at))) =
            (runs, arguments.launched)
            && name != b"xargs"
            && !arguments.has("c")
        {
            let mut words =
                args[at - 1..].iter().enumerate().filter(|(_, word)| !word.contains(&b'='));
            let inner = words
                .next()
                .map(|(skip, word)| (crate::bytes::base_name(word), &args[at + skip..]));
            candidates.extend(inner);
        }
    }
    false
}

pub fn runs_download(input: &RuleInput) -> Vec<Loss> {
    let downloads =
        |command: &Command| is_or_wraps(input, command, |name, _| among(name, DOWNLOADERS));
    let piped =
        reads_program(input.arguments) && input.context.caller.upstream().iter().any(downloads);
    let runs = piped || input.context.foresee && is_given_download(input);
    Loss::when(runs, LossKind::Unknown, "whatever the downloaded program does")
}

/// As in `python -c "$(curl …)"`, and in `python <(curl …)`.
fn is_given_download(input: &RuleInput) -> bool {
    let arguments = input.arguments;
    let names = arguments.launcher().into_iter().flat_map(|launcher| &launcher.code);
    let mut texts: Vec<BString> =
        names.flat_map(|option| arguments.values(option)).map(Into::into).collect();
    if reads_program(arguments) {
        let script = arguments.launched.map(|(word, _)| as_path(word));
        texts.extend(script.and_then(|file| input.forecast.borrow().written(file)));
        texts.extend(input.context.caller.input());
    }
    texts.iter().any(|text| text.starts_with(DOWNLOADED))
}

pub fn feeds_interpreter(input: &RuleInput) -> Vec<Loss> {
    let interprets =
        |command: &Command| is_or_wraps(input, command, |_, arguments| reads_program(arguments));
    let piped = input.context.caller.downstream().iter().any(interprets) || is_substituted(input);
    Loss::when(piped, LossKind::Unknown, "whatever the downloaded program does")
}

/// In `sh -c "$(curl …)"` only the text of the parent shell shows where the output goes.
fn is_substituted(input: &RuleInput) -> bool {
    static FORM: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let interpreter = r"\b(?:(?:ba|z|da|k)?sh|python[0-9.]*|node|perl|ruby)";
        let as_text = format!(
            r#"(?:{interpreter}\s+(?:-\w+\s+)*(?:-\w*[ce]\s|<<<)|\beval\s)\s*"?(?:\$\(|`)"#
        );
        let as_file =
            format!(r"(?:{interpreter}|\bsource|(?:^|[\s;&|])\.)\s+(?:-\w*\s+)*(?:<\s*)?<\(");
        Regex::new(&format!(r"(?-u)(?:{as_text}|{as_file})\s*(?:curl|wget)\s([^)`]*)")).ok()
    });
    let Some(shell) = input.context.caller.parents().into_iter().next() else { return false };
    let script = |word: &BString| {
        let path = input.context.caller.resolve(&shell.cwd.join(as_path(word)), true)?;
        read_start(&path, LARGEST_SCRIPT).ok().filter(|text| !text.contains(&0))
    };
    let scripts: Vec<Vec<u8>> = shell.argv.iter().take(2).filter_map(script).collect();
    let texts =
        shell.argv.iter().map(|arg| arg.as_slice()).chain(scripts.iter().map(Vec::as_slice));
    // An address in a variable may be any.
    let is_this = |words: &[u8]| {
        words.contains(&b'$') || input.arguments.words(0).iter().any(|url| words.contains_str(url))
    };
    texts.filter(|text| text.find_byteset("(`").is_some()).any(|text| {
        FORM.iter().flat_map(|form| form.captures_iter(text)).any(|found| is_this(&found[1]))
    })
}

/// As in `yes | terraform apply`.
pub fn confirms(input: &RuleInput) -> Vec<Loss> {
    let answers = input.context.caller.input().is_some_and(|stdin| stdin.starts_with(b"y"));
    Loss::when(answers, LossKind::Unknown, "whatever it would have asked about")
}
