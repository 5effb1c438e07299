//! Answers one client's request about the phase, which may move the session to another.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};

use guard_policy::phase::{Move, Run, ToolUse};
use guard_policy::{Decision, Verdict};
use guard_protocol::Question;
use guard_protocol::event::{Answer, Ruling, What};
use guard_protocol::phase::{Reply, Request};
use guard_sys::process::Handle;
use guard_sys::rights::{UserRights, as_user};
use guard_sys::text::{inert, inert_path, shorten};
use procfs::process::{FDPermissions, FDTarget, Process};
use serde_json::{Map, Value};

use super::asking;
use super::core::Core;
use super::phases::Phases;
use crate::Error;
use crate::questions::Settlement;

const RULE: &str = "phase.transition";
const MOST_OPEN_FILES_NAMED: usize = 10;

/// The client.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    /// The uid of a person outside every session.
    pub person: Option<u32>,
    pub pid: u32,
    pub notice: &'a dyn Fn(String),
}

/// It runs on the connection's thread, and can wait for a person.
pub struct PhaseCall<'a> {
    pub core: &'a Arc<Core>,
    pub phases: &'a Phases,
    pub asker: Asker<'a>,
}

impl PhaseCall<'_> {
    pub fn answer(mut self, request: Request) -> Result<Reply, Error> {
        // A person who only looks, as the console does, may do so in the middle of an edit.
        if self.asker.person.is_none() || !matches!(request, Request::State) {
            self.follow_interrupts()?;
        }
        match request {
            Request::State => Ok(Reply::State(self.current_run()?.view().into())),
            Request::Graph => {
                let run = self.phases.run();
                Ok(Reply::Graph {
                    graph: run.definition().graph(),
                    current: run.in_force().map(Into::into),
                })
            }
            Request::Send { event, data, for_agent } => {
                self.asker.person.take_if(|_| for_agent);
                let reply = self.send_event(&event, &data)?;
                if let (Reply::Refused(why), None) = (&reply, self.asker.person) {
                    self.log_refused_event(&event, why);
                }
                Ok(reply)
            }
            Request::Set(_) | Request::Off if self.asker.person.is_none() => Err(Error::PersonOnly),
            Request::Set(name) => self.change_phase(self.asker.person, &|run| run.jump(&name)),
            Request::Off => self.change_phase(self.asker.person, &|run| Ok(run.switch_off())),
            Request::Use(tool) => {
                let tool = self.within_projects(tool)?;
                self.phases.mark_unsaved();
                Ok(self.phases.run().use_tool(&tool).into())
            }
            Request::Foresee(tool) => {
                let tool = self.within_projects(tool)?;
                Ok(self.phases.run().foresee(&tool).into())
            }
        }
    }

    fn follow_interrupts(&self) -> Result<(), Error> {
        self.core.host.collect_events();
        if self.phases.is_interrupt_due() {
            self.as_user(|rights| self.phases.follow_interrupt(rights))?;
        }
        Ok(())
    }

    fn as_user<T: Send>(&self, work: impl FnOnce(&UserRights) -> T + Send) -> Result<T, Error> {
        Ok(as_user(&self.core.info.account, work)?)
    }

    /// It also brings the count of changed files up to date.
    fn within_projects(&self, mut tool: ToolUse) -> Result<ToolUse, Error> {
        self.core.host.collect_events();
        let workspace = &self.core.workspace;
        self.as_user(|_| tool.keep_edits(|path| workspace.is_source(path)))?;
        Ok(tool)
    }

    /// A copy that knows all that the session has done so far.
    fn current_run(&self) -> Result<Run, Error> {
        self.core.catch_up();
        let mut run = self.phases.run().clone();
        self.as_user(|_| {
            run.find_tests();
            run.drop_stale_results();
        })?;
        self.phases.run().learn_from(&run);
        Ok(run)
    }

    fn send_event(&self, event: &str, data: &Map<String, Value>) -> Result<Reply, Error> {
        let first = match self.current_run()?.propose(event, data) {
            Ok(step) => step,
            Err(why) => return Ok(Reply::Refused(why)),
        };
        let mut by = self.asker.person;
        if let (Some(question), None) = (&first.question, by) {
            match self.await_approval(&first, question) {
                Ok(approver) => by = approver,
                Err(why) => return Ok(Reply::Refused(why)),
            }
        }
        self.change_phase(by, &|run| {
            let step = run.propose(event, data)?;
            let is_covered = step.question.is_none()
                || self.asker.person.is_some()
                || first.question.is_some() && step.fingerprint() == first.fingerprint();
            if is_covered && step.leads_like(&first) {
                Ok(step)
            } else {
                Err("the files or the phase changed meanwhile: send the event again".into())
            }
        })
    }

    /// Returns who approved, unless an approval for the whole session covers it.
    fn await_approval(&self, step: &Move, text: &str) -> Result<Option<u32>, String> {
        let (info, event) = (&self.core.info, step.event.as_deref().unwrap_or_default());
        let transition = format!("phase {:?}", (&step.from, event, &step.to));
        if self.core.saved(|saved| saved.approved.contains(&transition)) {
            return Ok(None);
        }
        let digest = blake3::hash((step.fingerprint() + &info.id).as_bytes()).to_string();
        let asked = Decision::by(RULE, Verdict::Ask, text);
        let kept = self.core.host.questions().take_answer(info.account.uid, &digest, &asked);
        let Settlement { question: id, answer, by } = match kept {
            Some((_, settlement)) => settlement,
            None => {
                let argv = ["guard-ebpf", "phase", "send", event].map(Into::into);
                self.wait_for_answer(Question {
                    rule: Some(RULE.into()),
                    reason: Some(format!("{text} ({} -> {})", step.from, step.to)),
                    digest: Some(digest),
                    // No rule in a policy could stand for this approval.
                    exact: false,
                    ..Question::about(info, &argv, &info.projects[0])
                })
            }
        };
        match answer {
            Answer::Once => Ok(by),
            Answer::ForSession | Answer::Always => {
                self.core.amend(|saved| saved.approved.extend([transition]));
                Ok(by)
            }
            Answer::Rejected { message: None } => Err("a person rejected it".into()),
            Answer::Rejected { message: Some(why) } => Err(format!("a person rejected it: {why}")),
            Answer::Withdrawn => Err("the question was withdrawn".into()),
            Answer::TimedOut => Err(format!(
                "{event} needs a person's approval. After the user runs `guard-ebpf approve {id}`, \
                 send it again, and change no file until then."
            )),
        }
    }

    fn wait_for_answer(&self, question: Question) -> Settlement {
        let unanswered = |question| Settlement { question, answer: Answer::TimedOut, by: None };
        let seconds = self.core.rules().ask_timeout;
        if seconds == 0 {
            return unanswered(asking::put(self.core, question, None));
        }
        let (sender, answers) = mpsc::channel();
        let then = move |settlement| sender.send(settlement).expect("this thread waits for it");
        let waiter = asking::waiter(Handle::open(self.asker.pid), seconds, then);
        let id = asking::put(self.core, question, Some(waiter));
        (self.asker.notice)(format!(
            "waiting up to {seconds} s for a person to run `guard-ebpf approve {id}` outside this session"
        ));
        answers.recv().unwrap_or_else(|_| unanswered(id))
    }

    /// `propose` returns a move, or why there is none.
    fn change_phase(
        &self,
        by: Option<u32>,
        propose: &dyn Fn(&Run) -> Result<Move, String>,
    ) -> Result<Reply, Error> {
        let (phases, turn) = (self.phases, self.phases.take_turn());
        let mut next = self.current_run()?;
        let step = match propose(&next) {
            Ok(step) => step,
            Err(why) => return Ok(Reply::Refused(why)),
        };
        next.enter(&step);
        let locks = self.as_user(|rights| phases.locks_of(&mut next, rights))?;
        // The walk takes time, in which the agent may have gone on editing.
        if let Err(why) = propose(&self.current_run()?) {
            return Ok(Reply::Refused(why));
        }
        self.as_user(|rights| phases.enter(&step, &next, locks, by, rights))??;
        drop(turn);
        // One edit can raise several.
        self.follow_interrupts()?;
        let mut view = phases.run().view();
        view.warnings.extend(self.still_open(&next)?);
        Ok(Reply::State(view.into()))
    }

    /// A warning for each file that the phase locks and a process can still write through a descriptor.
    fn still_open(&self, run: &Run) -> Result<Vec<String>, Error> {
        let mut open = BTreeSet::new();
        for pid in self.core.members().processes() {
            let descriptors = Process::new(pid as i32).and_then(|process| process.fd());
            for descriptor in descriptors.into_iter().flatten().flatten() {
                if let FDTarget::Path(path) = &descriptor.target
                    && descriptor.mode().contains(FDPermissions::WRITE)
                    && run.locks_file(path)
                {
                    open.insert((path.clone(), pid));
                }
            }
        }
        let workspace = &self.core.workspace;
        self.as_user(|_| open.retain(|(path, _)| workspace.is_source(path) && path.exists()))?;
        let named = open.iter().take(MOST_OPEN_FILES_NAMED).map(|(path, pid)| {
            format!("{} is still open for writing in process {pid}", inert_path(path))
        });
        Ok(named.collect())
    }

    fn log_refused_event(&self, event: &str, why: &str) {
        let (what, why) = (format!("event {}", shorten(&inert(event), 80)), shorten(why, 2000));
        let ruling = Ruling::of(Decision::by(RULE, Verdict::Deny, why), false);
        self.core.emit(What::PhaseRefused { what, ruling });
    }
}
