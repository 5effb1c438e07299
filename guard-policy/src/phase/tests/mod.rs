mod commands;
mod detours;
mod files;
mod loading;
mod moving;
mod policies;

use std::path::{Path, PathBuf};

use serde_json::Map;
use tempfile::TempDir;

use super::{Definition, Role, Run, Start};
use crate::text::Text;
use crate::{Caller, Change, Command, Decision};

const SAMPLE: &str = include_str!("sample.json");

fn parse(text: &str) -> Result<Definition, String> {
    let text = Text { path: "phases".into(), content: text.to_owned().into() };
    Definition::parse_among(text, &[]).map_err(|error| error.to_string())
}

/// A definition with the one phase `only`.
fn single(phase: &str) -> String {
    format!("start = 'only'\n[phases.only]\nfinal = true\n{phase}")
}

/// A run in a project of its own, driven as the controller drives it.
struct Rig {
    run: Run,
    root: PathBuf,
    commands: u64,
    environment: MakeFlags,
    _temp: TempDir,
}

struct MakeFlags(&'static str);

impl Caller for MakeFlags {
    fn env(&self, name: &str) -> Option<bstr::BString> {
        (name == "MAKEFLAGS").then(|| self.0.into())
    }
}

impl Rig {
    /// `definition` is a template's name or a file's text.
    fn with(definition: &str, files: &[(&str, &str)]) -> Self {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        for (path, content) in files {
            std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            std::fs::write(root.join(path), content).unwrap();
        }
        let definition = match Definition::is_template(Path::new(definition)) {
            true => Definition::load(Path::new(definition)).unwrap(),
            false => parse(definition).unwrap(),
        };
        let run = Run::start(definition, std::slice::from_ref(&root), None);
        Self { run, root, commands: 0, environment: MakeFlags("-j8"), _temp: temp }
    }

    fn new(definition: &str) -> Self {
        Self::with(definition, &[("Makefile", "test:\n\t./check\n")])
    }

    fn at(mut self, phase: &str) -> Self {
        self.run.enter(&self.run.jump(phase).unwrap());
        self
    }

    fn command(&self, line: &str) -> (Command, PathBuf) {
        let words = shlex::split(line).unwrap();
        let program = Path::new("/usr/bin").join(&words[0]);
        (Command::typed(words.into_iter().map(Into::into).collect(), &self.root), program)
    }

    fn judge(&mut self, line: &str, parent: Role) -> Result<Role, Box<Decision>> {
        let (command, program) = self.command(line);
        let role = self.run.judge_command(&command, &program, parent)?;
        self.run.count_command(parent, role);
        Ok(role)
    }

    fn allows(&mut self, line: &str) -> bool {
        self.judge(line, Role::default()).is_ok()
    }

    /// Every command has the same pid, so one with a parent replaces it.
    fn start(&mut self, line: &str, parent: Option<u64>) -> u64 {
        self.commands += 1;
        let (command, program) = self.command(line);
        let id = self.commands;
        let (command, program, counts) =
            (&command, &program, Run::has_plain_environment(&self.environment));
        self.run.started(&Start { id, pid: 7, parent, command, program, time: id, counts });
        id
    }

    fn exits(&mut self, line: &str, code: i32) {
        let id = self.start(line, None);
        self.run.exited(id, code << 8, 0);
    }

    fn edit(&mut self, path: &str) {
        let change = Change::Wrote { path: self.root.join(path), before: None };
        self.run.changed(&change, Role::default(), self.commands);
    }

    fn send(&mut self, event: &str) -> Result<String, String> {
        let step = self.run.propose(event, &Map::new())?;
        self.run.enter(&step);
        Ok(step.to)
    }
}

#[track_caller]
fn fails_with<T>(result: Result<T, String>, part: &str) {
    let error = result.err().expect("an error");
    assert!(error.contains(part), "[{part}] is not in [{error}]");
}
