//! Answers requests about the phase, and moves from one to the next.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use guard_policy::phase::{Move, Run, ToolUse};
use guard_policy::{Decision, Verdict};
use procfs::process::{FDPermissions, FDTarget, Process};
use serde_json::{Map, Value};

use super::Session;
use super::judging::ruling;
use super::phases::Phases;
use crate::event::{Answer, What};
use crate::phase::{Reply, Request};
use crate::process::Handle;
use crate::process::rights::as_user;
use crate::questions::{Outcome, Question, Waiter};
use crate::text::{inert, inert_path, shorten};

const RULE: &str = "phase.transition";
const MOST_OPEN_FILES_NAMED: usize = 10;

pub struct Asker<'a> {
    /// The uid of a person outside every session.
    pub person: Option<u32>,
    pub pid: u32,
    pub notice: &'a dyn Fn(String),
}

/// A move, or why there is none.
type Proposal = Result<Move, String>;

impl Session {
    pub fn has_phases(&self) -> bool {
        self.phases.is_some()
    }

    /// Runs on a connection's thread, with root's rights. It can wait for a person.
    pub fn serve_phase(self: &Arc<Self>, request: Request, asker: &Asker) -> Result<Reply> {
        let phases = self.phases.as_ref().context("this session has no phases")?;
        let person = || asker.person.context("only a person outside the session can do that");
        match request {
            Request::State => Ok(Reply::State(self.current_run(phases)?.view().into())),
            Request::Graph => {
                let run = phases.run.lock();
                let current = run.in_force().map(Into::into);
                Ok(Reply::Graph { graph: run.definition().graph(), current })
            }
            Request::Send { event, data, for_agent } => {
                let person = asker.person.filter(|_| !for_agent);
                let reply = self.send_event(phases, &event, &data, &Asker { person, ..*asker })?;
                if let (Reply::Refused(why), None) = (&reply, person) {
                    self.note_refused_event(&event, why);
                }
                Ok(reply)
            }
            Request::Set(name) => {
                self.change_phase(phases, Some(person()?), &|run| run.jump(&name))
            }
            Request::Off => self.change_phase(phases, Some(person()?), &|run| run.switch_off()),
            Request::Use(tool) => {
                let tool = self.within_projects(tool)?;
                phases.is_unsaved.store(true, Ordering::Relaxed);
                Ok(phases.run.lock().use_tool(&tool).into())
            }
            Request::Foresee(tool) => {
                let tool = self.within_projects(tool)?;
                Ok(phases.run.lock().foresee(&tool).into())
            }
        }
    }

    /// Also brings the count of changed files up to date.
    fn within_projects(&self, mut tool: ToolUse) -> Result<ToolUse> {
        self.controller.reports.collect(self.controller);
        let keep = || tool.keep_edits(|path| self.workspace.is_source(path));
        as_user(&self.info.account, keep)?;
        Ok(tool)
    }

    /// A copy that knows all that the session has done so far.
    fn current_run(&self, phases: &Phases) -> Result<Run> {
        self.catch_up();
        let mut run = phases.run.lock().clone();
        as_user(&self.info.account, || {
            run.find_tests();
            run.drop_stale_results();
        })?;
        phases.run.lock().learn_from(&run);
        Ok(run)
    }

    fn send_event(
        self: &Arc<Self>,
        phases: &Phases,
        event: &str,
        data: &Map<String, Value>,
        asker: &Asker,
    ) -> Result<Reply> {
        let first = match self.current_run(phases)?.propose(event, data) {
            Ok(step) => step,
            Err(why) => return Ok(Reply::Refused(why)),
        };
        let mut by = asker.person;
        if let (Some(question), None) = (&first.question, by) {
            match self.await_approval(&first, question, asker) {
                Ok(approver) => by = approver,
                Err(why) => return Ok(Reply::Refused(why)),
            }
        }
        self.change_phase(phases, by, &|run| {
            let step = run.propose(event, data)?;
            let is_covered = step.question.is_none()
                || asker.person.is_some()
                || first.question.is_some() && step.fingerprint() == first.fingerprint();
            match is_covered && step.leads_like(&first) {
                true => Ok(step),
                false => {
                    Err("the files or the phase changed meanwhile: send the event again".into())
                }
            }
        })
    }

    /// Returns who approved, unless an approval for the whole session covers it.
    fn await_approval(
        self: &Arc<Self>,
        step: &Move,
        text: &str,
        asker: &Asker,
    ) -> Result<Option<u32>, String> {
        let event = step.event.as_deref().unwrap_or_default();
        let standing = format!("phase {:?}", (&step.from, event, &step.to));
        let digest = blake3::hash((step.fingerprint() + &self.info.id).as_bytes()).to_string();
        if self.record.lock().approved.contains(&standing) {
            return Ok(None);
        }
        let asked = guard_policy::Decision::by(RULE, guard_policy::Verdict::Ask, text);
        let kept = self.controller.desk.take_answer(self.info.account.uid, &digest, &asked);
        let Outcome { question: id, answer, by } = match kept {
            Some((question, answer, by)) => Outcome { question: question.id, answer, by: Some(by) },
            None => {
                let argv = ["guard-ebpf", "phase", "send", event].map(Into::into);
                let question = Question {
                    rule: Some(RULE.into()),
                    reason: Some(format!("{text} ({} -> {})", step.from, step.to)),
                    digest: Some(digest),
                    // No rule in a policy could stand for this approval.
                    exact: false,
                    ..Question::about(&self.info, &argv, &self.info.projects[0])
                };
                self.wait_for_answer(question, asker)
            }
        };
        match answer {
            Answer::Once => Ok(by),
            Answer::ForSession | Answer::Always => {
                self.amend(|record| _ = record.approved.insert(standing));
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

    fn wait_for_answer(self: &Arc<Self>, question: Question, asker: &Asker) -> Outcome {
        let unanswered = |question| Outcome { question, answer: Answer::TimedOut, by: None };
        let seconds = self.rules().ask_timeout;
        if seconds == 0 {
            return unanswered(self.put_question(question, None));
        }
        let (sender, answers) = mpsc::channel();
        let waiter = Waiter {
            process: Handle::open(asker.pid).map(Arc::new),
            deadline: Instant::now().checked_add(Duration::from_secs(seconds)),
            then: Box::new(move |outcome| _ = sender.send(outcome)),
        };
        let id = self.put_question(question, Some(waiter));
        (asker.notice)(format!(
            "waiting up to {seconds} s for a person to run `guard-ebpf approve {id}` outside this session"
        ));
        answers.recv().unwrap_or_else(|_| unanswered(id))
    }

    fn change_phase(
        &self,
        phases: &Phases,
        by: Option<u32>,
        propose: &dyn Fn(&Run) -> Proposal,
    ) -> Result<Reply> {
        let (account, _turn) = (&self.info.account, phases.turn.lock());
        let mut next = self.current_run(phases)?;
        let step = match propose(&next) {
            Ok(step) => step,
            Err(why) => return Ok(Reply::Refused(why)),
        };
        let from = next.in_force().map(Into::into);
        next.enter(&step);
        let locks = as_user(account, || self.locks_of(&mut next))?;
        // The walk takes time, in which the agent may have gone on editing.
        if let Err(why) = propose(&self.current_run(phases)?) {
            return Ok(Reply::Refused(why));
        }
        let swap = phases.swap.write();
        as_user(account, || self.swap_locks(locks, Some(&next)))??;
        let mut run = phases.run.lock();
        run.learn_from(&next);
        run.enter(&step);
        let (mut view, to) = (run.view(), run.in_force().map(Into::into));
        drop(run);
        self.emit(What::PhaseChanged { from, to, event: step.event, by, graph: None });
        drop(swap);
        self.save_phases();
        view.warnings.extend(self.still_open(&next)?);
        Ok(Reply::State(view.into()))
    }

    /// A warning for each file that the phase locks and a process can still write through a descriptor.
    fn still_open(&self, run: &Run) -> Result<Vec<String>> {
        let mut open = BTreeSet::new();
        for pid in self.cgroup.processes() {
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
        as_user(&self.info.account, || {
            open.retain(|(path, _)| self.workspace.is_source(path) && path.exists());
        })?;
        let named = open.iter().take(MOST_OPEN_FILES_NAMED).map(|(path, pid)| {
            format!("{} is still open for writing in process {pid}", inert_path(path))
        });
        Ok(named.collect())
    }

    fn note_refused_event(&self, event: &str, why: &str) {
        let (what, why) = (format!("event {}", shorten(&inert(event), 80)), shorten(why, 2000));
        let ruling = ruling(Decision::by(RULE, Verdict::Deny, why), false);
        self.emit(What::PhaseRefused { what, ruling });
    }
}
