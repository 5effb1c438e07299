//! What a few commands print, so that substitutions, `xargs` and pipes can be followed.

use bstr::{BString, ByteSlice};

use super::StepJudge;
use super::words::unescape;
use crate::bytes::{DOWNLOADED, as_path, base_name, path_bytes, read_start};
use crate::context::{ExecContext, Target};
use crate::repo::folders;

const LARGEST_FILE: u64 = 1 << 20;

pub fn file(judge: &dyn StepJudge, word: &[u8], context: &ExecContext) -> Option<BString> {
    judge.budget().output(|| read(judge, word, context))
}

pub fn of(judge: &dyn StepJudge, argv: &[BString], context: &ExecContext) -> Option<BString> {
    judge.budget().output(|| printed(judge, argv, context))
}

fn read(judge: &dyn StepJudge, word: &[u8], context: &ExecContext) -> Option<BString> {
    let written = judge.forecast().borrow().written(&context.cwd.join(as_path(word)));
    written.or_else(|| {
        let Target::Real(path) = context.target(word, true) else { return None };
        // What is read can end up in a verdict, which must not show an agent a hidden file.
        let is_hidden = judge.workspace().map().area(&path) == crate::workspace::Area::Hidden;
        read_start(&path, LARGEST_FILE).ok().filter(|_| !is_hidden).map(Into::into)
    })
}

fn printed(judge: &dyn StepJudge, argv: &[BString], context: &ExecContext) -> Option<BString> {
    let (program, args) = argv.split_first()?;
    let operands: Vec<&[u8]> =
        args.iter().map(|arg| arg.as_slice()).filter(|arg| !arg.starts_with(b"-")).collect();
    let line = |text: &[u8]| Some([text, b"\n"].concat().into());
    match (base_name(program), &operands[..]) {
        (b"echo", _) => {
            let options =
                args.iter().take_while(|arg| crate::bytes::among(arg, "-n -e -ne -en -E")).count();
            let text = bstr::join(" ", &args[options..]);
            line(&if args[..options].iter().any(|option| option.contains(&b'e')) {
                unescape(&text)
            } else {
                text
            })
        }
        (b"printf", _) => args.split_first().map(|(format, values)| printf(format, values)),
        (b"true" | b":", _) => Some(BString::default()),
        (b"yes", []) => line(b"y"),
        (b"curl" | b"wget", _) => line(DOWNLOADED),
        (b"pwd", _) => line(path_bytes(context.cwd)),
        (b"mktemp", []) => line(b"/tmp/tmp.XXXXXXXXXX"),
        (b"mktemp", [template]) if template.contains(&b'/') => line(template),
        (b"mktemp", [template]) => line(&[b"/tmp/", *template].concat()),
        (b"which", [name]) => line(&[b"/usr/bin/", *name].concat()),
        (b"basename", [path]) => line(base_name(path)),
        (b"dirname", [path]) => line(path.rsplit_once_str("/").map_or(b".", |(folder, _)| folder)),
        (b"realpath" | b"readlink", [word]) => match context.target(word, true) {
            Target::Real(path) => line(path_bytes(&path)),
            _ => None,
        },
        (b"cat" | b"tee", []) | (b"tee", _) => context.caller.input(),
        (b"cat", files) => files
            .iter()
            .map(|word| file(judge, word, context))
            .collect::<Option<Vec<_>>>()
            .map(|contents| bstr::concat(contents).into()),
        (b"find", _) => {
            crate::checks::find::listing(args, context).map(|names| bstr::join("\n", names).into())
        }
        // The ids of any number of containers.
        (b"docker" | b"podman", [b"ps"] | [b"container", b"ls"])
            if !args.iter().any(|value| value.starts_with(b"--filter") || value == "-l") =>
        {
            line(&b"0123456789a\0\n".repeat(3))
        }
        (b"git", [b"rev-parse"]) if args.contains(&"--show-toplevel".into()) => {
            line(path_bytes(&folders::above(&context.caller.resolve(context.cwd, true)?)?.root?))
        }
        _ => None,
    }
}

fn printf(format: &[u8], values: &[BString]) -> BString {
    let format = unescape(format);
    let parts: Vec<&[u8]> = format.split_str("%s").collect();
    let slots = parts.len() - 1;
    if slots == 0 || values.len().saturating_mul(format.len()) as u64 > LARGEST_FILE {
        return format.into();
    }
    let fill = |values: &[BString]| {
        let value = |at: usize| values.get(at).map_or(&b""[..], |value| value).to_vec();
        bstr::concat(parts.iter().enumerate().map(|(at, part)| [part.to_vec(), value(at)].concat()))
    };
    let rounds = values.chunks(slots).chain(values.is_empty().then_some(values));
    bstr::concat(rounds.map(fill)).into()
}
