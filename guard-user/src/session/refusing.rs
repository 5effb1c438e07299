//! Carries out a refusal, and tells the agent why.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use bstr::BString;
use guard_policy::{Response, repeats};
use jiff::Timestamp;

use super::Session;
use super::judging::{Case, ruling};
use crate::control::Refusal;
use crate::event::Ruling;
use crate::gate::{Origin, Subject};
use crate::process::Handle;
use crate::process::streams::write_stderr;
use crate::text::{command_line, inert, shorten};

const MOST_KEPT: usize = repeats::MOST_COUNTED;
/// Within this, a thread that tries another file with the same arguments is searching its PATH.
const SEARCH: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Refusals {
    kept: VecDeque<Refusal>,
    count: u64,
    /// Those that no hook has passed on.
    unseen: VecDeque<Refusal>,
    /// The latest refused execs: a digest of thread and arguments, the path, and when.
    execs: VecDeque<(u64, Option<BString>, Instant)>,
}

/// The lines that tell an agent what was stopped and why.
pub fn explain(what: &str, ruling: &Ruling, loss: Option<&str>) -> String {
    let rule = ruling.rule.as_ref().map(|rule| format!(" ({})", inert(rule))).unwrap_or_default();
    let lines = [
        ("Why", ruling.reason.as_deref()),
        ("Would lose", loss),
        ("Instead", ruling.instead.as_deref()),
    ];
    let lines = lines
        .into_iter()
        .filter_map(|(label, text)| Some(format!("\n  {label}: {}", shorten(&inert(text?), 600))));
    format!("{what}{rule}{}", lines.collect::<String>())
}

impl Case {
    pub fn explanation(&self) -> String {
        let shown = shorten(&command_line(&crate::redact::argv(&self.known.command.argv)), 200);
        explain(
            &format!("`{shown}`"),
            &ruling(self.decision.clone(), false),
            self.decision.loss.as_deref(),
        )
    }
}

fn search_key(origin: &Origin, subject: &Subject) -> u64 {
    let mut hasher = DefaultHasher::new();
    (origin.thread, origin.before.command, &subject.argv).hash(&mut hasher);
    hasher.finish()
}

impl Session {
    /// Python and others go on to the next folder of PATH after EPERM. That is still one command.
    pub(super) fn is_search_after_refusal(&self, origin: &Origin, subject: &Subject) -> bool {
        let refusals = self.refusals.lock();
        let mut recent = refusals.execs.iter().filter(|it| it.2.elapsed() < SEARCH).peekable();
        let key = recent.peek().map(|_| search_key(origin, subject));
        recent.rfind(|it| Some(it.0) == key).is_some_and(|first| first.1 != subject.called)
    }

    pub(super) fn refuse(&self, case: Case, last_line: Option<String>) {
        let origin = case.attempt.origin;
        let text = [Some(format!("refused {}", case.explanation())), last_line]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n  ");
        let (message, response) =
            self.announce(case.decision.rule.as_deref(), text, case.decision.response);
        self.tell(&origin, &message);
        let mut refusals = self.refusals.lock();
        if refusals.execs.len() == MOST_KEPT {
            refusals.execs.pop_front();
        }
        refusals.execs.push_back((
            search_key(&origin, &case.subject),
            case.subject.called.clone(),
            Instant::now(),
        ));
        drop(refusals);
        self.respond(origin.pid, response);
        self.record_refusal(case, Some(response));
    }

    /// Logs it. The exec fails when this returns.
    pub(super) fn record_refusal(&self, case: Case, response: Option<Response>) {
        let ruling = Ruling { response, ..ruling(case.decision, false) };
        self.record_exec(&case.attempt.origin, &case.subject, &case.known.command.cwd, ruling);
    }

    /// Keeps a refusal for the hooks, counts it as a repeat and tells the person if it is one.
    /// Returns the message for the agent, and the response for `respond`.
    pub fn announce(
        &self,
        rule: Option<&str>,
        mut message: String,
        wanted: Option<Response>,
    ) -> (String, Response) {
        let (rules, time) = (self.rules(), Timestamp::now());
        let mut refusals = self.refusals.lock();
        let is_repeat = |it: &&Refusal| {
            it.rule.as_deref() == rule
                && time.duration_since(it.time).unsigned_abs() < repeats::WINDOW
        };
        let times = refusals.kept.iter().filter(is_repeat).count() + 1;
        let response =
            repeats::response(rules.policy.settings(), times, wanted.unwrap_or(rules.on_deny));
        message.extend(repeats::warning(times).map(|line| format!("\n  {line}")));
        if response == Response::Freeze {
            message += "\n  The session is frozen until a person runs `guard-ebpf thaw`.";
        }
        let refusal = Refusal {
            time,
            rule: rule.map(str::to_owned),
            message: format!("guard-ebpf: {message}"),
        };
        let Refusals { kept, unseen, count, .. } = &mut *refusals;
        for list in [kept, unseen] {
            if list.len() == MOST_KEPT {
                list.pop_front();
            }
            list.push_back(refusal.clone());
        }
        *count += 1;
        drop(refusals);
        if times == repeats::SUSPICIOUS || response == Response::Freeze {
            let title = if response == Response::Freeze {
                "An agent is frozen"
            } else {
                "An agent keeps trying what is refused"
            };
            self.notify(title.to_owned(), message.clone());
        }
        (message, response)
    }

    pub(super) fn member(&self, pid: u32) -> Option<Handle> {
        Handle::open(pid).filter(|_| self.cgroup.holds(pid))
    }

    /// The process's stderr, or its parent's if it has ended. It never waits, so the gate can take
    /// it before a refused process ends. The copy keeps a pipe open until the reason is in it.
    pub(super) fn stderr_of(&self, origin: &Origin) -> Option<OwnedFd> {
        [origin.pid, origin.parent_pid].into_iter().find_map(|pid| self.member(pid)?.descriptor(2))
    }

    pub(super) fn tell(&self, origin: &Origin, message: &str) {
        self.tell_through(self.stderr_of(origin), message);
    }

    /// Without a stderr, `run` prints it.
    pub(super) fn tell_through(&self, stderr: Option<OwnedFd>, message: &str) {
        match stderr {
            Some(stderr) => _ = write_stderr(stderr, &format!("guard-ebpf: {message}\n")),
            None if self.origin == crate::control::Origin::Run => {
                self.controller.watchers.notice(&self.info.id, message.to_owned())
            }
            None => {}
        }
    }

    pub(super) fn notify(&self, title: String, body: String) {
        let configured = || self.controller.config.read().notify.clone();
        let command = self.rules().policy.settings().notify.clone().or_else(configured);
        if self.history.is_some() {
            self.controller.notifier.send(&self.info.account, command, title, body);
        }
    }

    /// Oldest first.
    pub fn recent_refusals(&self) -> Vec<Refusal> {
        self.catch_up();
        self.refusals.lock().kept.clone().into()
    }

    pub fn take_unseen_refusals(&self) -> Vec<Refusal> {
        self.catch_up();
        std::mem::take(&mut self.refusals.lock().unseen).into()
    }

    /// The model has read it already.
    pub(super) fn mark_seen(&self, message: &str) {
        self.refusals.lock().unseen.retain(|it| it.message != message);
    }

    pub(super) fn refusal_count(&self) -> u64 {
        self.refusals.lock().count
    }
}
