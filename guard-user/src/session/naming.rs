//! Finds every name that the program of an exec goes by.

use std::path::Path;

use bstr::BString;
use guard_policy::{Command, as_path, base_name};

use super::Rules;
use super::caller::Waiting;
use crate::gate::Subject;
use crate::gate::git::InstalledGit;
use crate::gate::program::{Format, Program, behind_loader, is_loader};

/// The folders whose programs are what their names say, if only root can change them.
const SYSTEM: [&str; 2] = ["/usr/bin", "/usr/sbin"];

/// The command that an exec amounts to, with every name that its program goes by.
pub fn identify(rules: &Rules, caller: &Waiting, subject: &Subject) -> Command {
    let cwd = caller.view.cwd();
    let names = names_of(rules, &subject.program, subject.called.as_ref());
    if names.iter().any(|name| is_loader(name))
        && let Some((path, argv)) = behind_loader(&subject.argv)
    {
        return Command { names: names_at(rules, caller, &cwd, &path), argv, cwd };
    }
    Command { names, argv: subject.argv.clone(), cwd }
}

/// Whether the code that an exec runs is the installed git's.
pub fn is_installed_git(git: &InstalledGit, caller: &Waiting, subject: &Subject) -> bool {
    let loaded = behind_loader(&subject.argv)
        .filter(|_| is_loader(subject.program.name()) && subject.program.is_fixed);
    let loaded = loaded.map(|(path, _)| program_at(caller, &caller.view.cwd(), &path));
    let program = loaded.as_ref().unwrap_or(&subject.program);
    git.is(program.version, || {
        let paths = [program.path.clone(), caller.view.reach(&program.path)];
        paths.iter().find_map(|path| program.reopen(path))
    })
}

fn program_at(caller: &Waiting, cwd: &Path, path: &BString) -> Program {
    let real = caller.view.real(&cwd.join(as_path(path)), true);
    Program::open(&caller.view.reach(&real)).unwrap_or_else(|| Program::named(real))
}

fn names_at(rules: &Rules, caller: &Waiting, cwd: &Path, path: &BString) -> Vec<BString> {
    names_of(rules, &program_at(caller, cwd, path), Some(path))
}

fn names_of(rules: &Rules, program: &Program, called: Option<&BString>) -> Vec<BString> {
    let mut names = vec![BString::from(program.name())];
    let is_installed = program.is_fixed
        && SYSTEM.iter().any(|it| program.path.starts_with(it))
        && rules.policy.has_rules_for(program.name());
    let may_be_copy = !is_installed && matches!(program.format, Format::Elf(_));
    let original = may_be_copy.then(|| rules.installed().original_of(program)).flatten();
    for name in
        called.map(|path| base_name(path)).into_iter().chain(original.map(|it| it.as_slice()))
    {
        // `fexecve` gives no name, or a descriptor's number.
        if !name.iter().all(u8::is_ascii_digit) && !names.iter().any(|known| known == name) {
            names.push(name.into());
        }
    }
    names
}

/// What the kernel starts for a script, if a rule could object to that.
pub fn interpreter_of(
    rules: &Rules,
    caller: &Waiting,
    subject: &Subject,
    script: &Command,
) -> Option<Command> {
    let Format::Script(line) = &subject.program.format else { return None };
    let names = names_at(rules, caller, &script.cwd, line.first()?);
    let argv =
        line.iter().chain(&subject.called).chain(subject.argv.iter().skip(1)).cloned().collect();
    names.iter().any(|name| rules.policy.has_rules_for(name)).then(|| Command {
        names,
        argv,
        cwd: script.cwd.clone(),
    })
}
