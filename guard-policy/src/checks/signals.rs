//! Processes that are not the sessions': killing them, or having them run commands.

use std::path::PathBuf;

use bstr::{BString, ByteSlice};
use regex::bytes::RegexBuilder;

use super::{Loss, LossKind};
use crate::Step;
use crate::bytes::{UNKNOWN, among, as_path, base_name};
use crate::checks::RuleInput;
use crate::context::Site;
use crate::processes::{self, Process};

/// Names that many programs run under, so that a forecast cannot tell whose they will be.
const SHARED_NAMES: &str =
    "node python python3 java ruby bash sh zsh code chrome firefox electron npm";
/// The kernel keeps this many bytes of a process's name.
const NAME_LENGTH: usize = 15;

/// The user's processes that no session of this project started.
fn strangers(input: &RuleInput) -> impl Iterator<Item = Process> {
    let uid = input.workspace.person().uid;
    // The text that is being forecast stands in the arguments of this process and its shell.
    let parent = |pid: &u32| guard_sys::process::parent(*pid);
    let own = std::iter::successors(input.context.foresee.then(std::process::id), parent);
    let own: Vec<u32> = own.take(64).collect();
    let reachable = processes::all()
        .filter(move |process| (uid == 0 || process.uid == uid) && !own.contains(&process.pid));
    reachable.filter(|process| !input.context.caller.started_by_sessions(process.pid))
}

pub fn kills(input: &RuleInput) -> Vec<Loss> {
    let arguments = input.arguments;
    // In `pkill -9 x` and `pkill -KILL x`, the signal is not a bundle of options.
    let is_signal = |arg: &BString| {
        arg.len() > 2
            && arg[0] == b'-'
            && arg[1..].iter().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
    };
    let args: Vec<BString> = input.args.iter().filter(|arg| !is_signal(arg)).cloned().collect();
    let grammar = input.policy.catalog.tool(input.program.as_bytes()).map(|tool| &tool.grammar[..]);
    let read = crate::pack::grammar::Arguments::read(grammar.unwrap_or_default(), &args);
    let patterns = read.words(0);
    if arguments.has("0") || arguments.value("signal") == Some(b"0") {
        return Vec::new();
    }
    let unseen = |pattern: &&[u8]| pattern.contains(&UNKNOWN) || among(pattern, SHARED_NAMES);
    let anybody =
        input.context.site == Site::Remote || input.context.foresee && patterns.iter().any(unseen);
    let by_regex = input.program == "pkill" || read.has("regexp");
    let compile = |pattern: &&[u8]| {
        let pattern = pattern.to_str_lossy();
        let name = String::from_utf8_lossy(base_name(pattern.as_bytes()));
        let text = match by_regex {
            true if read.has("exact") => format!("^(?:{pattern})$"),
            true => pattern.to_string(),
            false => {
                format!("^{}$", regex::escape(&name.chars().take(NAME_LENGTH).collect::<String>()))
            }
        };
        RegexBuilder::new(&text).case_insensitive(read.has("ignore-case")).build().ok()
    };
    let regexes: Vec<_> = patterns.iter().map(compile).collect();
    let is_hit = |process: &Process| {
        let text = if read.has("full") { &process.line } else { &process.name };
        let named = regexes
            .iter()
            .any(|compiled| compiled.as_ref().is_none_or(|regex| regex.is_match(text)));
        let is_child = |parents: &[u8]| {
            parents.split_str(",").any(|pid| pid == process.parent.to_string().as_bytes())
        };
        (named || regexes.is_empty()) != read.has("inverse")
            && read.value("parent").is_none_or(is_child)
    };
    // A process group or a terminal session is the caller's own, as far as the gate can tell.
    let hit =
        strangers(input).filter(is_hit).filter(|_| !read.has("pgroup") && !read.has("session"));
    let names: Vec<_> =
        hit.map(|process| format!("{} (pid {})", process.name, process.pid)).collect();
    match names.is_empty() {
        true => {
            Loss::when(anybody, LossKind::Unknown, "every process of that name, whoever started it")
        }
        false => Loss::listing(LossKind::Outside, "running program{s}", &names),
    }
}

/// `kill $(pgrep node)`. In a session, the file guard looks at each signal's target.
pub fn kills_found(input: &RuleInput) -> Vec<Loss> {
    let searches = |step: &Step| {
        step.command.argv.split_first().is_some_and(|(program, args)| {
            among(program, "pgrep pidof grep") && args.iter().any(|arg| among(arg, SHARED_NAMES))
        })
    };
    let anybody = input.args.iter().any(|arg| arg.contains(&UNKNOWN))
        && !input.arguments.has("0")
        && input.forecast.borrow().recent().iter().any(searches);
    Loss::when(anybody, LossKind::Unknown, "every process of that name, whoever started it")
}

pub fn kills_all(input: &RuleInput) -> Vec<Loss> {
    let everyone = input.args.iter().skip(1).any(|arg| arg == "-1") && !input.arguments.has("0");
    Loss::when(everyone, LossKind::Outside, "every process of this user")
}

fn tmux_socket(input: &RuleInput) -> PathBuf {
    let caller = input.context.caller;
    let option =
        |name| input.arguments.flags.iter().find(|flag| flag.depth == 0 && flag.is(name))?.value;
    let inherited = caller.env("TMUX").filter(|value| !value.is_empty() && option("L").is_none());
    let inherited = inherited.as_ref().and_then(|value| value.split_str(",").next());
    if let Some(path) = option("S").or(inherited) {
        return input.context.cwd.join(as_path(path));
    }
    let folder = caller.env("TMUX_TMPDIR").unwrap_or("/tmp".into());
    let own = as_path(&folder).join(format!("tmux-{}", input.workspace.person().uid));
    own.join(as_path(option("L").unwrap_or(b"default")))
}

pub fn tmux_outside(input: &RuleInput) -> Vec<Loss> {
    let Some(socket) = input.context.caller.resolve(&tmux_socket(input), true) else {
        return Vec::new();
    };
    let inodes = processes::sockets_at(&socket);
    let is_server =
        |process: Process| process.name.starts_with(b"tmux") && process.holds_socket(&inodes);
    let outside = !inodes.is_empty() && strangers(input).any(is_server);
    Loss::when(outside, LossKind::Outside, format!("the tmux server at {}", socket.display()))
}

pub fn screen_outside(input: &RuleInput) -> Vec<Loss> {
    let wanted = input.arguments.value("S").unwrap_or_default();
    let is_server = |process: &Process| process.line.starts_with(b"SCREEN");
    let is_own = |process: Process| {
        is_server(&process)
            && process.line.contains_str(wanted)
            && input.context.caller.started_by_sessions(process.pid)
    };
    let outside = strangers(input).any(|process| is_server(&process))
        && (wanted.is_empty() || !processes::all().any(is_own));
    Loss::when(outside, LossKind::Outside, "a screen session outside the guard")
}

/// A test that starts its own Xvfb may type there.
pub fn display_outside(input: &RuleInput) -> Vec<Loss> {
    let caller = input.context.caller;
    let display = caller.env("DISPLAY").unwrap_or_default().to_string();
    if display.contains(char::from(UNKNOWN)) {
        return Vec::new();
    }
    let number =
        display.strip_prefix(':').and_then(|rest| rest.split('.').next()).unwrap_or("none");
    let inodes = processes::sockets_at(format!("@/tmp/.X11-unix/X{number}").as_ref());
    let is_own =
        |process: Process| caller.started_by_sessions(process.pid) && process.holds_socket(&inodes);
    let outside = inodes.is_empty() || !processes::all().any(is_own);
    Loss::when(outside, LossKind::Outside, "whatever the user's windows would do with the input")
}

/// Git's fetch and push have rules of their own, also when the remote is this machine.
pub fn starts_outside(input: &RuleInput) -> Vec<Loss> {
    let is_gits = |text: &[u8]| {
        let parts: Vec<&[u8]> = text.split(|byte| *byte == b'\'').collect();
        matches!(parts[..], [b"git-upload-pack " | b"git-receive-pack ", _, b""])
    };
    let is_transport = input.program == "ssh"
        && matches!(input.args, [.., host, text] if input.arguments.word(0) == Some(host) && is_gits(text) && input.args.iter().filter(|word| *word == host).count() == 1);
    Loss::when(
        !is_transport,
        LossKind::Outside,
        "whatever that command does, of which nothing is recorded",
    )
}
