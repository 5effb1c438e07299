//! Says which tool an exec is, and so which stores of secrets it may read until its next exec.

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

use super::{Format, Invocation, Provenance};
use crate::bytes::{among, file_name, unversioned};
use crate::secrets::{DEFAULTS, tool_tag};
use crate::{Caller, Command, as_path, base_name, is_shell, read_start, wildcard};

/// For a script, the identity is the script's.
const INTERPRETERS: &str = "python node nodejs ruby php perl";
/// With any other option, an interpreter may run more than its script.
const PLAIN_OPTIONS: [&str; 12] = [
    "-[IEsSuBOP]",
    "-[IEsSuBOP][IEsSuBOP]",
    "--no-warnings*",
    "--no-deprecation",
    "--disable-warning=*",
    "--max-*",
    "--enable-source-maps",
    "--experimental-[a-km-z]*",
    "--use-*-ca",
    "--dns-result-order=*",
    "--expose-gc",
    "--",
];
/// All that the lines of pip's own launcher begin with.
const PIP_LAUNCHER: [&str; 8] = [
    "#",
    "import re",
    "import sys",
    "from pip._internal.cli.main import main",
    "if __name__ == ",
    "sys.argv[0] = ",
    "if sys.argv[0].endswith(",
    "sys.exit(main())",
];

/// What a process would run.
enum Code<'a> {
    /// The file that the kernel has opened, under one of its names.
    Program(&'a [u8]),
    Script(&'a [u8]),
    Module(&'a [u8]),
}

impl Provenance<'_> {
    /// Returns the tool as the stores name it, if the exec is one that nothing has tampered with.
    pub fn tool(
        &self,
        exec: &Invocation,
        command: &Command,
        caller: &dyn Caller,
    ) -> Option<String> {
        let interpreter = match &exec.program.format {
            Format::Script(line) => line.first().map(|path| base_name(path)),
            _ => Some(exec.program.name()),
        };
        let interpreter = unversioned(interpreter?);
        let arguments = exec.argv.get(1..)?;
        let is_interpreter =
            matches!(exec.program.format, Format::Elf(_)) && among(interpreter, INTERPRETERS);
        let inner = is_interpreter.then(|| code_of(arguments)).flatten();
        let own = command.names.iter().map(|name| (Code::Program(name), arguments));
        let tool = inner.into_iter().chain(own).find_map(|(code, arguments)| {
            let (Code::Program(word) | Code::Script(word) | Code::Module(word)) = code;
            let mut tools = self.identifier.policy.stores().tools_called(base_name(word));
            let (tool, _) = tools.find(|(_, wanted)| {
                wanted.is_none_or(|wanted| has_subcommand(interpreter, arguments, wanted))
            })?;
            (self.is_genuine(&code, exec, command)
                && !self.is_shown_its_store(tool, arguments, caller, &command.cwd))
            .then_some(tool)
        })?;
        (!is_shell(interpreter) && !self.has_injected_code(interpreter, caller, &command.cwd))
            .then(|| tool.to_owned())
    }

    fn is_genuine(&self, code: &Code, exec: &Invocation, command: &Command) -> bool {
        let real = |word: &[u8]| self.identifier.view.real(&command.cwd.join(as_path(word)), true);
        let is_own_program = || self.is_program(&exec.program, exec.program.name());
        match *code {
            Code::Program(name) if self.is_program(&exec.program, name) => {
                // An agent's binary is also its grep, when it is called so.
                let called = exec.argv.first().map_or(name, |program| base_name(program));
                !DEFAULTS
                    .searches
                    .iter()
                    .any(|search| search.as_bytes() == called && !name.starts_with(called))
            }
            Code::Program(_) => match &exec.program.format {
                Format::Script(line) => {
                    self.is_installed(&real(&line[0])) && is_pips_launcher(&exec.program.path)
                }
                _ => false,
            },
            Code::Script(word) => {
                let script = real(word);
                is_own_program()
                    && (self.is_installed(&script) && self.goes_by(&script, base_name(word))
                        || is_pips_launcher(&script))
            }
            // Python looks in the working folder first.
            Code::Module(name) => {
                let top = name.split_str(".").next().unwrap_or_default();
                let is_shadowed = [&b""[..], b".py", b".pyc"]
                    .iter()
                    .any(|end| real(&[top, end].concat()).exists());
                let is_in_environment = exec.called.as_ref().is_some_and(|called| {
                    self.is_writable(
                        &self.identifier.view.real(&command.cwd.join(as_path(called)), false),
                    )
                });
                is_own_program() && !is_shadowed && (!is_in_environment || name == b"pip")
            }
        }
    }

    /// `aws s3 cp ~/.aws/credentials -` would make a tool print or send its own secret.
    fn is_shown_its_store(
        &self,
        tool: &str,
        arguments: &[BString],
        caller: &dyn Caller,
        cwd: &Path,
    ) -> bool {
        let files = self.workspace.secrets.files(self.identifier.policy);
        let names_store = |word: &[u8]| {
            let mut paths = word
                .split(|byte| b"=@,:".contains(byte))
                .filter(|path| !path.is_empty() && !path.starts_with(b"-"));
            paths.any(|path| {
                self.path_of(path, caller, cwd)
                    .is_some_and(|path| files.leads_to_secret_of(tool_tag(tool), &path))
            })
        };
        let before = [&b""[..]].into_iter().chain(arguments.iter().map(|word| word.as_slice()));
        arguments.iter().zip(before).take(MOST_ARGUMENTS).any(|(word, before)| {
            let option = if word.starts_with(b"--") {
                word.split_str("=").next().unwrap_or_default()
            } else {
                before
            };
            // ssh quotes the lines that it cannot read as settings.
            let is_settings = before == b"-F" || word.starts_with(b"-F");
            let usage = [tool.as_bytes(), b" ", option].concat();
            let is_expected = DEFAULTS.free_arguments.iter().any(|free| free == tool)
                || DEFAULTS.store_options.iter().any(|known| wildcard(known.as_bytes(), &usage));
            (is_settings || !is_expected) && names_store(word.strip_prefix(b"-F").unwrap_or(word))
        })
    }

    fn has_injected_code(&self, interpreter: &[u8], caller: &dyn Caller, cwd: &Path) -> bool {
        let kinds =
            DEFAULTS.injections.iter().filter(|(kind, _)| interpreter.starts_with(kind.as_bytes()));
        kinds.flat_map(|(_, variables)| variables).any(|variable| {
            let Some(value) = caller.env(variable).filter(|value| !value.is_empty()) else {
                return false;
            };
            let is_foreign = |word: &[u8]| {
                let Some(path) = self.path_of(word, caller, cwd).filter(|path| path.exists())
                else {
                    return word.starts_with(b"data") || word.starts_with(b"/proc");
                };
                // Many people's lists end with a colon, which stands for the working folder.
                let is_library =
                    |entry: std::fs::DirEntry| file_name(&entry.path()).contains_str(".so");
                let is_empty = variable == "LD_LIBRARY_PATH"
                    && !path.read_dir().into_iter().flatten().flatten().any(is_library);
                !is_empty && !self.is_installed(&path)
            };
            let mut words = value.split(|byte| b": =\"".contains(byte));
            words.any(|word| {
                if word.is_empty() {
                    variable.ends_with("PATH") && is_foreign(b".")
                } else {
                    is_foreign(word)
                }
            })
        })
    }

    fn path_of(&self, word: &[u8], caller: &dyn Caller, cwd: &Path) -> Option<PathBuf> {
        let home = &self.identifier.policy.person().home;
        caller.resolve(
            &word
                .strip_prefix(b"~/")
                .map_or_else(|| cwd.join(as_path(word)), |inside| home.join(as_path(inside))),
            true,
        )
    }
}

/// Of a longer command line, the rest is not looked at.
const MOST_ARGUMENTS: usize = 1000;

/// An interpreter's script or module, with that one's arguments.
fn code_of(arguments: &[BString]) -> Option<(Code<'_>, &[BString])> {
    let is_plain =
        |word: &BString| PLAIN_OPTIONS.iter().any(|option| wildcard(option.as_bytes(), word));
    match &arguments[arguments.iter().position(|word| !is_plain(word))?..] {
        [option, module, rest @ ..] if among(option, "-m -Im -sm") => {
            Some((Code::Module(module), rest))
        }
        [script, rest @ ..] if !script.starts_with(b"-") => Some((Code::Script(script), rest)),
        _ => None,
    }
}

/// What an interpreter runs comes after its own options, and a subcommand comes first.
fn has_subcommand(program: &[u8], arguments: &[BString], wanted: &str) -> bool {
    let candidates = if among(program, "java node") { arguments.len() } else { 1 };
    arguments.iter().take(candidates).any(|word| wildcard(wanted.as_bytes(), word))
}

/// Each virtual environment has a pip of its own, so that cannot be an installed one.
fn is_pips_launcher(script: &Path) -> bool {
    let is_launcher = |content: Vec<u8>| {
        let is_known = |line: &[u8]| {
            line.is_empty()
                || !line.contains(&b';')
                    && PIP_LAUNCHER.iter().any(|start| line.starts_with(start.as_bytes()))
        };
        content.len() < 1024 && content.lines().map(<[u8]>::trim_ascii).all(is_known)
    };
    unversioned(file_name(script)) == b"pip" && read_start(script, 1024).is_ok_and(is_launcher)
}
