//! Simple commands: their words, assignments, redirections and builtins.

use std::path::Path;

use brush_parser::ast::{
    Assignment, AssignmentName, AssignmentValue, CommandPrefixOrSuffixItem as Item,
    IoFileRedirectKind as Kind, IoFileRedirectTarget, IoRedirect, SimpleCommand,
};
use bstr::{BString, ByteSlice};

use super::words::unknown;
use super::{Flow, MOST_WRITERS, Shell, output};
use crate::bytes::{
    DOWNLOADED, UNKNOWN, among, as_path, base_name, file_name, normalize, path_bytes,
};
use crate::context::{Altered, ExecContext};
use crate::{Access, Command, Error, Step};

/// They change nothing outside the shell.
const BUILTINS: &str = ": true false echo printf pwd test [ set shopt shift exit return break continue wait \
    read mapfile readarray getopts let type hash umask ulimit alias unalias jobs fg bg disown popd dirs times";
const DECLARERS: &str = "export local declare typeset readonly";

/// A simple command with its words expanded.
#[derive(Default)]
struct Expanded {
    argv: Vec<BString>,
    assignments: Vec<(String, Vec<BString>)>,
    /// Files that take stdout, and whether it is appended.
    sinks: Vec<(BString, bool)>,
    /// The commands of substitutions that give it words or files.
    sources: Vec<Command>,
}

impl Shell<'_> {
    pub(super) fn simple(
        &mut self,
        command: &SimpleCommand,
        mut flow: Flow,
    ) -> Result<Flow, Error> {
        let mut expanded = Expanded::default();
        let outer_sources = std::mem::take(&mut self.sources);
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            self.item(item, &mut expanded, &mut flow)?;
        }
        if let Some(word) = &command.word_or_name {
            expanded.argv.extend(self.expand(&word.value)?);
        }
        for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
            self.item(item, &mut expanded, &mut flow)?;
        }
        expanded.sources = std::mem::replace(&mut self.sources, outer_sources);
        let sinks = std::mem::take(&mut expanded.sinks);
        let mut flow = self.run(expanded, flow)?;
        for (word, appends) in sinks {
            let file = self.state.cwd.join(as_path(&word));
            let mut forecast = self.judge.forecast().borrow_mut();
            let earlier = forecast.written(&file).filter(|_| appends).unwrap_or_default();
            if let Some(content) = flow.content.replace(BString::default()) {
                forecast.write(&file, [earlier, content].concat().into());
            }
        }
        Ok(flow)
    }

    fn item(&mut self, item: &Item, expanded: &mut Expanded, flow: &mut Flow) -> Result<(), Error> {
        match item {
            Item::AssignmentWord(assignment, _)
                if expanded.argv.first().is_none_or(|first| among(first, DECLARERS)) =>
            {
                expanded.assignments.extend(self.assignment(assignment)?);
            }
            // Bash expands the tilde in `of=~/disk` too.
            Item::AssignmentWord(_, word) => {
                expanded.argv.extend(self.expand(&word.value.replacen("=~/", "=$HOME/", 1))?)
            }
            Item::Word(word) => expanded.argv.extend(self.expand(&word.value)?),
            Item::IoRedirect(redirect) => expanded.sinks.extend(self.redirect(redirect, flow)?),
            Item::ProcessSubstitution(_, inner) => {
                let wanted = std::mem::replace(&mut self.wants_output, true);
                let inner = self.subshell(|shell| shell.list(&inner.list, Flow::default()))?;
                self.wants_output = wanted;
                self.sources.extend(inner.writers);
                let content = inner.content.unwrap_or_else(unknown);
                self.judge.forecast().borrow_mut().write(Path::new("/dev/fd/63"), content);
                expanded.argv.push("/dev/fd/63".into());
            }
        }
        Ok(())
    }

    fn assignment(
        &mut self,
        assignment: &Assignment,
    ) -> Result<Option<(String, Vec<BString>)>, Error> {
        let mut values = Vec::new();
        match &assignment.value {
            AssignmentValue::Scalar(word) => values.push(self.expand_whole(&word.value, false)?),
            AssignmentValue::Array(words) => {
                for (index, word) in words {
                    if let Some(index) = index {
                        self.look_inside(&index.value)?;
                    }
                    values.extend(self.expand(&word.value)?);
                }
            }
        }
        if let AssignmentName::ArrayElementName(_, index) = &assignment.name {
            self.look_inside(index)?;
        }
        Ok(match &assignment.name {
            AssignmentName::VariableName(name) if !assignment.append => {
                Some((name.clone(), values))
            }
            AssignmentName::VariableName(name) | AssignmentName::ArrayElementName(name, _) => {
                Some((name.clone(), vec![unknown()]))
            }
        })
    }

    /// Returns the file that takes stdout, and whether it is appended to.
    pub(super) fn redirect(
        &mut self,
        redirect: &IoRedirect,
        flow: &mut Flow,
    ) -> Result<Option<(BString, bool)>, Error> {
        if matches!(redirect, IoRedirect::HereDocument(..) | IoRedirect::HereString(..)) {
            flow.writers.clear();
        }
        let (word, access, appends, is_stdout) = match redirect {
            IoRedirect::HereDocument(_, document) if document.requires_expansion => {
                // A document that cannot be expanded is still only text.
                let text = self.expand_whole(&document.doc.value, true);
                flow.content = Some(text.unwrap_or_else(|_| document.doc.value.as_str().into()));
                return Ok(None);
            }
            IoRedirect::HereDocument(_, document) => {
                flow.content = Some(document.doc.value.as_str().into());
                return Ok(None);
            }
            IoRedirect::HereString(_, word) => {
                flow.content = Some(self.expand_whole(&word.value, false)?);
                return Ok(None);
            }
            IoRedirect::File(_, kind, IoFileRedirectTarget::ProcessSubstitution(_, inner)) => {
                let inner = self.subshell(|shell| shell.list(&inner.list, Flow::default()))?;
                if matches!(kind, Kind::Read) {
                    *flow = inner;
                }
                return Ok(None);
            }
            IoRedirect::File(fd, kind, IoFileRedirectTarget::Filename(word)) => {
                let access = if matches!(kind, Kind::Read) { Access::Read } else { Access::Write };
                (word, access, matches!(kind, Kind::Append), fd.is_none_or(|fd| fd == 1))
            }
            IoRedirect::OutputAndError(word, appends) => (word, Access::Write, *appends, true),
            // `>&FILE` is an older spelling of `&>FILE`.
            IoRedirect::File(
                None | Some(1),
                Kind::DuplicateOutput,
                IoFileRedirectTarget::Duplicate(word),
            ) => (word, Access::Write, false, true),
            IoRedirect::File(..) => return Ok(None),
        };
        let Some(file) = self.expand(&word.value)?.pop() else { return Ok(None) };
        let may_be_descriptor =
            file.iter().all(|byte| matches!(*byte, b'0'..=b'9' | b'-' | UNKNOWN));
        if may_be_descriptor && matches!(redirect, IoRedirect::File(_, Kind::DuplicateOutput, _)) {
            return Ok(None);
        }
        let decision = self.judge.redirection(access, &file, &self.context());
        self.note(decision);
        if access == Access::Read {
            *flow = Flow {
                content: output::file(self.judge, &file, &self.context()),
                writers: Vec::new(),
            };
        }
        Ok((access == Access::Write && is_stdout).then_some((file, appends)))
    }

    fn run(&mut self, expanded: Expanded, flow: Flow) -> Result<Flow, Error> {
        let Expanded { mut argv, assignments, sources, .. } = expanded;
        let mut called = None;
        loop {
            let skipped = match &argv[..] {
                [first, option, name]
                    if first == "command" && among(option, "-v -V") || first == "type" =>
                {
                    return Ok(Flow {
                        content: Some([b"/usr/bin/", base_name(name)].concat().into()),
                        ..flow
                    });
                }
                [first, option, name, ..] if first == "exec" && option == "-a" => {
                    called = Some(name.clone());
                    3
                }
                [first, option, ..] if among(first, "exec command") && option.starts_with(b"-") => {
                    2
                }
                [first, ..] if among(first, "exec command builtin") => 1,
                _ => break,
            };
            argv.drain(..skipped);
        }
        if argv.first().is_none_or(|first| among(first, DECLARERS)) {
            self.state.variables.extend(assignments);
            return Ok(Flow::default());
        }
        // `sh -c "$(curl …)"` and `source <(curl …)` run a download as a pipe does.
        let runs_source = among(base_name(&argv[0]), "eval source . sh bash zsh dash")
            && argv[1..]
                .iter()
                .find(|arg| !arg.starts_with(b"-"))
                .is_some_and(|source| *source == unknown() || source == "/dev/fd/63");
        let reads_stdin =
            among(&argv[0], "source .") && argv.get(1).is_some_and(|arg| arg == "/dev/stdin");
        if runs_source && !sources.is_empty() || reads_stdin || argv[0].starts_with(DOWNLOADED) {
            let caller = Altered {
                upstream: if reads_stdin { flow.writers.clone() } else { sources },
                input: argv[0].starts_with(DOWNLOADED).then(|| DOWNLOADED.into()),
                ..Altered::new(self.context.caller)
            };
            let context = ExecContext { caller: &caller, ..self.context() };
            let decision =
                self.judge.step(Command::typed(vec!["sh".into()], context.cwd), &context);
            self.note(decision);
        }
        let script = self.state.cwd.join(as_path(&argv[0]));
        let text =
            self.judge.forecast().borrow().written(&script).filter(|_| argv[0].contains(&b'/'));
        if text.is_some_and(|text| {
            !text.starts_with(b"#!")
                || text.lines().next().is_some_and(|line| line.ends_with(b"sh"))
        }) {
            argv.insert(0, "sh".into());
        }
        if let Some(flow) = self.run_inside(&argv, &flow)? {
            return Ok(flow);
        }
        let variables = self
            .state
            .variables
            .iter()
            .chain(assignments.iter().map(|(name, values)| (name, values)));
        let caller = Altered {
            env: variables
                .map(|(name, values)| (name.as_str().into(), values.first().cloned()))
                .collect(),
            input: flow.content,
            upstream: flow.writers.clone(),
            ..Altered::new(self.context.caller)
        };
        let context = ExecContext { caller: &caller, ..self.context() };
        let content = self.wants_output.then(|| output::of(self.judge, &argv, &context)).flatten();
        let mut command = Command::typed(argv, context.cwd);
        command.argv[0] = called.unwrap_or_else(|| command.argv[0].clone());
        if among(&command.argv[0], BUILTINS) && command.names[0] == command.argv[0] {
            self.judge.builtin(command.argv.clone(), &context);
        } else {
            let decision = self.judge.step(command.clone(), &context);
            self.note(decision);
        }
        let mut writers = flow.writers;
        // The first stay, because a download comes first.
        writers.truncate(MOST_WRITERS - 1);
        writers.push(command);
        Ok(Flow { content, writers })
    }

    /// Whether `cd` would fail and the text go on: no earlier step makes the folder or is `set -e`.
    /// `XXX` is what stays of the name that `mktemp` would print.
    fn is_missing(&self, folder: &Path) -> bool {
        let accounts_for_it = |step: &Step| {
            let argv = &step.command.argv;
            argv.iter().any(|word| word.contains_str(file_name(folder)))
                || argv[0] == "set"
                    && argv.iter().any(|arg| arg.starts_with(b"-") && arg.contains(&b'e'))
        };
        let real = self.context().target(path_bytes(folder), true).real();
        !self.context.launched
            && real.is_some_and(|real| !real.exists() && !path_bytes(&real).contains_str("XXX"))
            && !self.judge.forecast().borrow().recent().iter().any(accounts_for_it)
    }

    /// Functions, and the builtins that change what later commands mean.
    fn run_inside(&mut self, argv: &[BString], flow: &Flow) -> Result<Option<Flow>, Error> {
        let operands: Vec<&BString> =
            argv[1..].iter().filter(|arg| *arg == "-" || !arg.starts_with(b"-")).collect();
        if let Some(body) = self.state.functions.get(argv[0].as_bstr()).cloned() {
            let outer = std::mem::replace(&mut self.state.positional, argv.to_vec());
            let result = self.nested(|shell| shell.compound(&body, flow.clone()));
            self.state.positional = outer;
            return result.map(Some);
        }
        match (argv[0].as_slice(), &operands[..]) {
            (b"cd" | b"pushd", _) => {
                let target = match operands.first() {
                    Some(word) if *word == "-" => self.variable("OLDPWD"),
                    Some(word) => Some((*word).clone()),
                    None => self.variable("HOME"),
                };
                self.state
                    .variables
                    .insert("OLDPWD".into(), vec![path_bytes(&self.state.cwd).to_owned()]);
                let next =
                    normalize(&self.state.cwd.join(as_path(&target.unwrap_or_else(unknown))));
                let fails = self.is_missing(&next);
                let left = std::mem::replace(&mut self.state.cwd, next);
                self.state.stays_in = self.state.stays_in.take().or(fails.then_some(left));
            }
            (b"popd", _) => {
                self.state.cwd = as_path(&self.variable("OLDPWD").unwrap_or("/\0".into())).into()
            }
            (b"unset", names) => self
                .state
                .variables
                .extend(names.iter().map(|name| (name.to_string(), vec![BString::default()]))),
            (b"read", names) => {
                self.state
                    .variables
                    .extend(names.iter().map(|name| (name.to_string(), vec![unknown()])));
            }
            (b"eval", _) => return self.text(&bstr::join(" ", &argv[1..]), flow.clone()).map(Some),
            (b"trap", [action, _, ..]) => {
                self.subshell(|shell| shell.text(action, Flow::default()))?;
            }
            (b"source" | b".", [file, ..]) => {
                let written =
                    self.judge.forecast().borrow().written(&self.state.cwd.join(as_path(file)));
                self.text(&written.unwrap_or_default(), Flow::default())?;
                if let Some(environment) = file.strip_suffix(b"/bin/activate") {
                    self.state.variables.insert("VIRTUAL_ENV".into(), vec![environment.into()]);
                }
            }
            _ => return Ok(None),
        }
        self.judge.builtin(argv.to_vec(), &self.context());
        Ok(Some(Flow::default()))
    }
}
