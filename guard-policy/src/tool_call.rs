//! Judges a call of one of an agent's tools, before the agent makes it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::BString;

pub use crate::hook_files::HookFiles;
use crate::{
    Access, Caller, Command, Decision, PROJECT_FILE, Policy, Verdict, Workspace, real_path,
};

/// An action is one thing that a call of a tool would do.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// It runs this shell text.
    Shell(String),
    /// It reads this file.
    Read(PathBuf),
    /// It creates or changes a file.
    Write {
        /// The path is as the tool was given it.
        path: PathBuf,
        /// This many lines change.
        lines: usize,
    },
    /// It deletes this file or folder.
    Delete(PathBuf),
}

/// A finding is the answer to a call of a tool.
pub enum Finding {
    /// Nothing speaks against the call.
    Clear,
    /// The call holds nothing but steps of trusted workflows.
    Trusted,
    /// The call raises a question or is refused, and this is the weightiest reason.
    Objection(Box<Objection>),
}

/// An objection is a verdict other than allow, with what it is about.
pub struct Objection {
    /// This is the command, or the tool's name and its file.
    pub argv: Vec<BString>,
    /// The decision asks or refuses.
    pub decision: Decision,
}

/// This holds all that is needed to judge a call of a tool.
pub struct ToolJudge<'a> {
    /// The policy gives the verdicts.
    pub policy: &'a Policy,
    /// The workspace knows the places, and the sessions' work.
    pub workspace: &'a Workspace,
    /// The caller supplies the environment that the tool would run in.
    pub caller: &'a dyn Caller,
    /// The gate will see each command start, with its real arguments, and asks the questions itself.
    pub gated: bool,
    /// Agents keep their hook settings in these files.
    pub hook_files: &'a HookFiles,
    /// This says whether the tool's edit of one of those files could keep a hook of the guard from
    /// running.
    pub weakens_hooks: &'a dyn Fn(&Path) -> bool,
}

impl ToolJudge<'_> {
    /// Judges all that one call of a tool does. `cwd` is the tool's own folder.
    pub fn judge(&self, tool: &str, actions: &[Action], cwd: &Path) -> Finding {
        let mut objections = Vec::new();
        let mut trusted = false;
        for action in actions {
            match action {
                Action::Shell(text) => trusted = self.shell(text, cwd, &mut objections),
                Action::Read(path) | Action::Write { path, .. } => {
                    let path = self.locate(path, cwd);
                    let access = if matches!(action, Action::Read(_)) {
                        Access::Read
                    } else {
                        Access::Write
                    };
                    let argv = vec![tool.into(), path.as_os_str().as_bytes().into()];
                    objections.push(Objection {
                        argv,
                        decision: self.policy.judge_access(access, &path, self.workspace),
                    });
                    if access == Access::Write {
                        objections.extend(self.edits_settings(&path));
                        objections.extend(self.changes_policy(&path));
                    }
                }
                Action::Delete(path) => {
                    let path = self.locate(path, cwd);
                    objections.extend(self.delete(&path, cwd));
                    objections.extend(self.changes_policy(&path));
                    if self.hook_files.holds_guard(&path) {
                        let argv = vec![tool.into(), path.as_os_str().as_bytes().into()];
                        objections.push(switches_hooks_off(argv));
                    }
                }
            }
        }
        objections.retain(|objection| objection.decision.verdict != Verdict::Allow);
        match objections.into_iter().rev().max_by_key(|objection| objection.decision.verdict) {
            Some(objection) => Finding::Objection(objection.into()),
            None if trusted => Finding::Trusted,
            None => Finding::Clear,
        }
    }

    /// A delete loses what `rm` would, but it is no command, so the default verdict does not apply.
    fn delete(&self, path: &Path, cwd: &Path) -> Option<Objection> {
        let program: &[&str] = if path.is_dir() { &["rm", "-r"] } else { &["rm"] };
        let argv = program.iter().map(|word| word.as_bytes()).chain([path.as_os_str().as_bytes()]);
        let command = Command::typed(argv.map(BString::from).collect(), cwd);
        let decision = self.policy.judge(&command, self.caller, self.workspace);
        (!decision.is_default()).then_some(Objection { argv: command.argv, decision })
    }

    /// Returns whether the text is a trusted workflow's.
    fn shell(&self, text: &str, cwd: &Path, objections: &mut Vec<Objection>) -> bool {
        let forecast = match self.policy.forecast_for(self.caller, text, cwd, self.workspace) {
            Ok(forecast) => forecast,
            Err(_) if self.gated => return false,
            Err(error) => {
                let decision = Decision {
                    instead: Some(
                        "Check the quoting, or run simpler commands one at a time.".into(),
                    ),
                    ..Decision::by("shell.unreadable", Verdict::Ask, format!("The guard {error}."))
                };
                objections.push(Objection { argv: vec![text.into()], decision });
                return false;
            }
        };
        // A wrapper repeats the verdict of what it runs, which makes the better subject.
        let mut steps: Vec<_> = forecast.steps.iter().collect();
        steps.sort_by_key(|step| step.wrapper);
        for step in steps {
            if !self.gated || step.certain && step.decision.verdict == Verdict::Deny {
                objections.push(Objection {
                    argv: step.command.argv.clone(),
                    decision: step.decision.clone(),
                });
            }
            objections.extend(step.writes.as_deref().and_then(|file| self.changes_policy(file)));
            if self.hook_files.is_changed_by(step, text) {
                objections.push(switches_hooks_off(step.command.argv.clone()));
            }
        }
        let trusted = self.policy.is_trusted_text(text, &forecast);
        if let Some((step, decision)) =
            self.policy.doubt(&forecast).filter(|_| !self.gated && !trusted)
        {
            objections.push(Objection { argv: step.command.argv.clone(), decision });
        }
        trusted
    }

    /// Makes a tool's path absolute. Several agents expand a leading `~` in it.
    pub fn locate(&self, path: &Path, cwd: &Path) -> PathBuf {
        match path.strip_prefix("~") {
            Ok(rest) => self.policy.person().home.join(rest),
            Err(_) => cwd.join(path),
        }
    }

    /// An edit of a file that sets this hook up, or could switch it off.
    fn edits_settings(&self, path: &Path) -> Option<Objection> {
        if !self.hook_files.has(path) {
            None
        } else if (self.weakens_hooks)(path) {
            Some(switches_hooks_off(vec!["Edit".into(), path.as_os_str().as_bytes().into()]))
        } else {
            self.hook_files.holds_guard(path).then(|| changes_setup(path))
        }
    }

    /// A change to a policy that no session holds on to.
    fn changes_policy(&self, path: &Path) -> Option<Objection> {
        if self.gated {
            return None;
        }
        let real = real_path(path, true);
        let is_policy = path.ends_with(PROJECT_FILE) || real.ends_with(PROJECT_FILE);
        (is_policy && real.exists()).then(|| changes_setup(path))
    }
}

/// A refusal, because a hook's question is no obstacle to an agent that skips permissions.
fn switches_hooks_off(argv: Vec<BString>) -> Objection {
    let why = "This could switch the guard's hooks off, which only a person may do.";
    let instead = "Read the file with `cat`, and change other settings with your edit tool. \
        For anything about hooks, tell the user which change you need.";
    Objection { argv, decision: Decision::by("hook.settings", Verdict::Deny, why).or_else(instead) }
}

fn changes_setup(path: &Path) -> Objection {
    let why = "This file sets the guard up, and a change could switch it off.";
    let decision = Decision::by("hook.settings", Verdict::Ask, why);
    Objection {
        argv: vec!["Edit".into(), path.as_os_str().as_bytes().into()],
        decision: decision.or_else("Tell the user which change you need."),
    }
}
