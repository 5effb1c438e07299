//! Tells the agent why it was refused, counts how often, and kills or freezes.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::BString;
use guard_kernel::events::Subject;
use guard_policy::program::Invocation;
use guard_policy::{Response, repeats};
use guard_protocol::event::What;
use guard_protocol::{Refusal, SessionOrigin};
use guard_sys::process::streams::write_stderr;
use guard_sys::rights::as_root;
use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::process::Signal;

use super::attempt::Attempt;
use super::core::Core;
use super::judged::JudgedExec;

const MOST_KEPT: usize = repeats::MOST_COUNTED;
/// Within this, a thread that tries another file with the same arguments is searching its PATH.
const SEARCH: Duration = Duration::from_secs(5);

pub struct Refusals {
    core: Arc<Core>,
    state: Mutex<State>,
    /// It is held while the session is being frozen or thawed.
    freezing: Mutex<()>,
}

#[derive(Default)]
struct State {
    kept: VecDeque<Refusal>,
    count: u64,
    /// The refusals that no hook has passed on.
    unseen: VecDeque<Refusal>,
    execs: VecDeque<RefusedExec>,
}

struct RefusedExec {
    /// A digest of the thread and the arguments.
    search_key: u64,
    called: Option<BString>,
    time: Instant,
}

fn search_key(attempt: &Attempt, invocation: &Invocation) -> u64 {
    let mut hasher = DefaultHasher::new();
    (attempt.thread, attempt.subject.process.command, &invocation.argv).hash(&mut hasher);
    hasher.finish()
}

fn keep_latest<T>(list: &mut VecDeque<T>, item: T) {
    if list.len() == MOST_KEPT {
        list.pop_front();
    }
    list.push_back(item);
}

impl Refusals {
    pub fn new(core: Arc<Core>) -> Self {
        Self { core, state: Mutex::default(), freezing: Mutex::default() }
    }

    /// Python and others go on to the next folder of PATH after EPERM. That is still one command.
    pub(super) fn is_search_after_refusal(
        &self,
        attempt: &Attempt,
        invocation: &Invocation,
    ) -> bool {
        let state = self.state.lock();
        if state.execs.back().is_none_or(|latest| latest.time.elapsed() >= SEARCH) {
            return false;
        }
        let key = search_key(attempt, invocation);
        let same = state.execs.iter().rfind(|refused| refused.search_key == key);
        same.is_some_and(|first| first.time.elapsed() < SEARCH && first.called != invocation.called)
    }

    /// Does all that goes with the refusal of an exec. Returns how it has responded.
    pub(super) fn refuse_exec(&self, exec: &JudgedExec, last_line: Option<String>) -> Response {
        let JudgedExec { attempt, invocation, decision, .. } = exec;
        let mut text = format!("refused {}", exec.explanation());
        if let Some(line) = last_line {
            text += &format!("\n  {line}");
        }
        let (message, response) = self.announce(decision.rule.as_deref(), text, decision.response);
        self.tell(self.stderr_of(&attempt.subject), &message);
        let (search_key, called) = (search_key(attempt, invocation), invocation.called.clone());
        keep_latest(
            &mut self.state.lock().execs,
            RefusedExec { search_key, called, time: Instant::now() },
        );
        self.respond(attempt.subject.pid, response);
        response
    }

    /// Keeps a refusal for the hooks, counts it as a repeat and tells the person if it is one.
    /// Returns the message for the agent, and the response for `respond`.
    pub(super) fn announce(
        &self,
        rule: Option<&str>,
        mut message: String,
        wanted: Option<Response>,
    ) -> (String, Response) {
        let (rules, time) = (self.core.rules(), Timestamp::now());
        let mut state = self.state.lock();
        let is_repeat = |earlier: &&Refusal| {
            earlier.rule.as_deref() == rule
                && time.duration_since(earlier.time).unsigned_abs() < repeats::WINDOW
        };
        let times = state.kept.iter().filter(is_repeat).count() + 1;
        let response =
            repeats::response(rules.policy.settings(), times, wanted.unwrap_or(rules.on_deny));
        if let Some(warning) = repeats::warning(times) {
            message += &format!("\n  {warning}");
        }
        if response == Response::Freeze {
            message += "\n  The session is frozen until a person runs `guard-ebpf thaw`.";
        }
        let refusal = Refusal {
            time,
            rule: rule.map(str::to_owned),
            message: format!("guard-ebpf: {message}"),
        };
        keep_latest(&mut state.kept, refusal.clone());
        keep_latest(&mut state.unseen, refusal);
        state.count += 1;
        drop(state);
        if response == Response::Freeze {
            self.core.notify("An agent is frozen", message.clone());
        } else if times == repeats::SUSPICIOUS {
            self.core.notify("An agent keeps trying what is refused", message.clone());
        }
        (message, response)
    }

    /// The process's stderr, or its parent's if it has ended. It never waits, so the collector can
    /// take it before a refused process ends. The copy keeps a pipe open until the reason is in it.
    pub(super) fn stderr_of(&self, subject: &Subject) -> Option<OwnedFd> {
        let pids = [subject.pid, subject.parent_pid];
        pids.into_iter().find_map(|pid| self.core.member(pid)?.descriptor(2))
    }

    /// Without a stderr, `run` prints it.
    pub(super) fn tell(&self, stderr: Option<OwnedFd>, message: &str) {
        if let Some(stderr) = stderr {
            write_stderr(stderr, &format!("guard-ebpf: {message}\n"));
        } else if self.core.origin == SessionOrigin::Run {
            self.core.notice(message.to_owned());
        }
    }

    /// Does what goes beyond blocking.
    pub(super) fn respond(&self, pid: u32, response: Response) {
        let core = &self.core;
        match response {
            Response::Kill if let Some(process) = core.member(pid) => process.signal(Signal::KILL),
            Response::Freeze => self.freeze("after a refusal", None),
            Response::Block | Response::Kill => {}
        }
    }

    /// `why` completes "frozen", and `by` is the uid of the person who asks for it.
    pub fn freeze(&self, why: &str, by: Option<u32>) {
        let core = &self.core;
        if !core.has_ended() {
            let _turn = self.freezing.lock();
            core.amend(|saved| saved.frozen = true);
            as_root(|| core.members().freeze());
            let description = format!("frozen {why}, until `guard-ebpf thaw`");
            core.notice(format!("session {} is {description}", core.info.id));
            core.emit(What::PolicyChanged { description, by });
        }
    }

    /// Freezes a process that systemd has moved out of the cgroup just as that was frozen.
    pub(super) fn keep_frozen(&self) {
        let _turn = self.freezing.lock();
        if self.core.saved(|saved| saved.frozen) && self.core.cgroup.is_frozen() {
            as_root(|| self.core.members().freeze());
        }
    }

    /// Returns whether the session was frozen.
    pub fn thaw(&self, by: u32) -> bool {
        let _turn = self.freezing.lock();
        let was_frozen = self.core.saved(|saved| saved.frozen) || self.core.cgroup.is_frozen();
        if was_frozen {
            self.core.emit(What::PolicyChanged { description: "thawed".into(), by: Some(by) });
            self.core.amend(|saved| saved.frozen = false);
            self.core.members().thaw();
        }
        was_frozen
    }

    /// The latest refusals, oldest first.
    pub fn recent(&self) -> Vec<Refusal> {
        self.core.catch_up();
        self.state.lock().kept.clone().into()
    }

    /// The refusals that no hook has passed on yet.
    pub fn take_unseen(&self) -> Vec<Refusal> {
        self.core.catch_up();
        std::mem::take(&mut self.state.lock().unseen).into()
    }

    /// Says that the model has read this message already.
    pub(super) fn mark_seen(&self, message: &str) {
        self.state.lock().unseen.retain(|refusal| refusal.message != message);
    }

    pub fn count(&self) -> u64 {
        self.state.lock().count
    }
}
