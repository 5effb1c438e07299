//! Answers requests. A process in a session may only ask about that session.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::Controller;
use super::watchers::Feed;
use crate::control::{
    Choice, HookCall, HookQuery, Mode, Origin, Peer, Plan, Reply, Request, Status, Whereabouts,
    Wire,
};
use crate::event::{Answer, What};
use crate::log::describe::count;
use crate::phase;
use crate::process::{self, Handle};
use crate::session::{Asker, Session};
use crate::text::inert_path;

/// How long the last processes of `run` get to follow its command.
const STRAGGLERS: Duration = Duration::from_millis(200);

pub struct Call<'a> {
    pub controller: &'static Controller,
    pub peer: &'a Peer,
    pub wire: &'a Wire,
    /// Set to go on as a stream after the reply.
    pub feed: &'a mut Option<Feed>,
}

impl Call<'_> {
    pub fn answer(mut self, request: Request) -> Result<Reply> {
        let inside = self.controller.session_around(&self.peer.cgroup);
        match request {
            Request::Status => Ok(self.status(inside)),
            Request::Whereabouts => {
                Ok(Reply::Whereabouts(inside.map(|it| whereabouts(&it).into())))
            }
            Request::Refusals => {
                Ok(Reply::Refusals(inside.map(|it| it.recent_refusals()).unwrap_or_default()))
            }
            Request::Hook(call) => Ok(self.hook(inside, *call)),
            Request::Phase(choice, request) => {
                self.phase(inside, &choice, request).map(Reply::Phase)
            }
            _ if inside.is_some() || crate::state::is_guarded(&self.peer.cgroup) => {
                bail!("only a person outside the guarded session can do this")
            }
            Request::Start(plan) => self.start(*plan),
            Request::Enter { session } => self
                .started_by_parent(&session)?
                .admit_agent(self.peer.process.pid)
                .map(|()| Reply::Done),
            Request::Join(choice) => self.join(&choice),
            Request::End { session, status } => self.end(&session, status),
            Request::Detach { cgroup } => self.detach(cgroup.as_deref()),
            Request::Watch { session, events } => {
                session.as_deref().map(|id| self.named(id)).transpose()?;
                *self.feed =
                    Some(self.controller.watchers.subscribe(self.peer.uid, session, events)?);
                Ok(Reply::Done)
            }
            Request::Pending => {
                let open = self.controller.desk.open().into_iter();
                Ok(Reply::Questions(open.filter(|it| self.peer.acts_for(it.uid)).collect()))
            }
            Request::Answer { question, answer } => self.pass_answer(question, answer),
            Request::Grant { choice, path } => self.grant(&choice, &path),
            Request::Thaw(choice) => self.thaw(&choice),
            Request::Reload => self.controller.reload(self.peer.uid).map(|()| Reply::Done),
            Request::Yield => {
                ensure!(
                    self.peer.is_root() && !self.controller.is_service,
                    "the service is running already"
                );
                let _no_new_sessions = self.controller.roster.lock();
                let _ = self.wire.send(&Reply::Done);
                self.controller.exit(0)
            }
        }
    }

    fn notice(&self, text: String) {
        let _ = self.wire.send(&Reply::Notice(text));
    }

    fn status(&self, inside: Option<Arc<Session>>) -> Reply {
        let stranded = if inside.is_some() { Vec::new() } else { self.controller.stranded() };
        let sessions = inside.map_or_else(|| self.own_sessions(), |it| vec![it]);
        let sessions = sessions.iter().map(|it| it.status()).collect();
        Reply::Status(Status {
            version: Status::VERSION,
            controller: Some(self.controller.status()),
            sessions,
            stranded,
        })
    }

    /// Passes notices on while the session is prepared.
    fn start(&mut self, plan: Plan) -> Result<Reply> {
        let (controller, peer, id, origin) =
            (self.controller, self.peer, super::starting::new_id(), plan.origin);
        let feed =
            controller.watchers.subscribe(peer.uid, Some(id.clone()), origin == Origin::Attach)?;
        let (started, was_heard) = std::thread::scope(|scope| {
            let starting = std::thread::Builder::new().spawn_scoped(scope, || {
                let _wake = feed.interrupt_on_drop();
                controller.start_for(peer, id, plan)
            })?;
            let was_heard = feed.pump(self.wire).is_some();
            anyhow::Ok((
                starting.join().ok().context("an internal error stopped the start")??,
                was_heard,
            ))
        })?;
        if !was_heard {
            controller.end(&started);
        }
        *self.feed = Some(feed);
        Ok(reply_for(&started))
    }

    /// `Done` says that the project has no session.
    fn join(&self, choice: &Choice) -> Result<Reply> {
        let joinable = |it: &Arc<Session>| it.origin != Origin::Canary;
        let Some(session) = self.chosen(choice)?.into_iter().rfind(joinable) else {
            return Ok(Reply::Done);
        };
        let own = process::stat(self.peer.process.pid).context("the caller has ended")?;
        let shell = Handle::open(own.ppid as u32).context("the calling shell has ended")?;
        // An orphan's parent is whoever adopted it, and must stay where it is.
        let is_caller =
            process::stat(shell.pid).is_some_and(|it| it.session == own.session) && shell.pid != 1;
        let is_same_user = process::uid(shell.pid).is_some_and(|uid| self.peer.acts_for(uid));
        let is_unchanged = process::parent(self.peer.process.pid) == Some(shell.pid)
            && self.peer.process.is_alive();
        ensure!(
            is_caller && is_same_user && is_unchanged,
            "`join` moves the shell that calls it, which must be your own"
        );
        session.cgroup.admit(shell.pid)?;
        Ok(reply_for(&session))
    }

    fn hook(
        &self,
        inside: Option<Arc<Session>>,
        HookCall { marker, folders, query }: HookCall,
    ) -> Reply {
        let joined = || {
            let marker = marker.filter(|_| !crate::state::is_guarded(&self.peer.cgroup))?;
            let around =
                |cwd| self.chosen(&Choice { cwd, ..Choice::default() }).unwrap_or_default();
            folders
                .into_iter()
                .find_map(|it| around(it).into_iter().rfind(|it| it.holds_terminal(&marker)))
        };
        let Some(session) = inside.or_else(joined) else { return Reply::Done };
        match query {
            HookQuery::Whereabouts => Reply::Whereabouts(Some(whereabouts(&session).into())),
            HookQuery::Unseen => Reply::Refusals(session.take_unseen_refusals()),
            HookQuery::Refused(refusal) => {
                Reply::Told(session.note_hook_refusal(self.peer, refusal))
            }
        }
    }

    fn end(&self, id: &str, status: Option<i32>) -> Result<Reply> {
        let (session, deadline) = (self.named(id)?, Instant::now() + STRAGGLERS);
        session.set_exit_status(status);
        if session.info.audit {
            self.notice("audit mode refused nothing; `guard-ebpf log --verdict deny,ask` shows what it would have stopped".into());
        }
        while session.cgroup.is_populated() && Instant::now() < deadline {
            std::thread::sleep(STRAGGLERS / 40);
        }
        match session.cgroup.processes().len() as u64 {
            0 => self.controller.end(&session).into_iter().for_each(|summary| self.notice(summary)),
            left => {
                session.catch_up();
                session.flush().into_iter().for_each(|summary| self.notice(summary));
                let (jobs, cgroup) =
                    (count(left, "background job"), inert_path(&session.cgroup.folder));
                self.notice(format!("the session stays guarded for {jobs}; `guard-ebpf detach --cgroup {cgroup}` ends that"));
            }
        }
        Ok(Reply::Done)
    }

    fn detach(&self, cgroup: Option<&Path>) -> Result<Reply> {
        let sessions = cgroup
            .map_or_else(|| Ok(self.own_sessions()), |it| self.guarding(it).map(|it| vec![it]));
        if self.peer.is_root() {
            let freed = self.controller.release_stranded(cgroup)?;
            for folder in &freed {
                self.notice(format!("{} is no longer guarded", inert_path(folder)));
            }
            if !freed.is_empty() && sessions.is_err() {
                return Ok(Reply::Done);
            }
        } else if let Some(stranded) =
            self.controller.stranded().iter().find(|other| Some(&*other.cgroup.folder) == cgroup)
        {
            bail!("{stranded}");
        }
        for session in sessions? {
            let name = inert_path(&session.cgroup.folder);
            ensure!(
                self.peer.is_root() || session.origin != Origin::Configured,
                "the config file guards {name}: only root can detach it"
            );
            self.controller.end(&session).into_iter().for_each(|summary| self.notice(summary));
            self.notice(format!("{name} is no longer guarded"));
        }
        Ok(Reply::Done)
    }

    fn pass_answer(&self, id: u32, answer: Answer) -> Result<Reply> {
        ensure!(
            !matches!(answer, Answer::TimedOut | Answer::Withdrawn),
            "a person approves or rejects"
        );
        let by = self.peer.uid;
        let question =
            self.controller.desk.answer(id, answer.clone(), by, |uid| self.peer.acts_for(uid))?;
        for session in self.own_sessions().iter().filter(|it| it.info.account.uid == question.uid) {
            if !question.waiting && session.info.id == question.session {
                session.emit(What::Answered {
                    question: id,
                    argv: question.words(),
                    answer: answer.clone(),
                    by: Some(by),
                });
            }
            if answer == Answer::Always && session.info.projects.contains(&question.project) {
                session.reload(Some(by)).unwrap_or_else(|error| self.notice(format!("{error:#}")));
            }
        }
        Ok(Reply::Questions(vec![question]))
    }

    fn grant(&self, choice: &Choice, path: &Path) -> Result<Reply> {
        let sessions = self.chosen_or_all(choice)?;
        let first: &PathBuf = sessions
            .first()
            .and_then(|it| it.info.projects.first())
            .context("no session is running")?;
        let is_one_project = sessions.iter().all(|it| it.info.projects.first() == Some(first));
        ensure!(
            is_one_project,
            "several projects have sessions: run this in one of them, or add --session"
        );
        for session in &sessions {
            let opened = session.grant(path, self.peer.uid)?;
            self.notice(format!(
                "session {} may now change {}",
                session.info.id,
                inert_path(&opened)
            ));
        }
        Ok(Reply::Done)
    }

    fn phase(
        &self,
        inside: Option<Arc<Session>>,
        choice: &Choice,
        request: phase::Request,
    ) -> Result<phase::Reply> {
        let is_orphaned = inside.is_none() && crate::state::is_guarded(&self.peer.cgroup);
        ensure!(!is_orphaned, "the controller has not taken this session over");
        let person = inside.is_none().then_some(self.peer.uid);
        let mut sessions = match inside {
            Some(session) => vec![session],
            None if request.is_an_agents() => self.chosen(choice)?,
            None => self.chosen_or_all(choice)?,
        };
        let none = if sessions.is_empty() {
            "no session is running here"
        } else {
            "this session has no phases"
        };
        sessions.retain(|session| session.has_phases());
        ensure!(sessions.len() < 2, "several sessions have phases: add --session");
        let asker = Asker { person, pid: self.peer.process.pid, notice: &|text| self.notice(text) };
        sessions
            .pop()
            .map_or(Ok(phase::Reply::None(none.into())), |it| it.serve_phase(request, &asker))
    }

    fn thaw(&self, choice: &Choice) -> Result<Reply> {
        let mut sessions = self.chosen_or_all(choice)?;
        sessions.retain(|session| session.thaw(self.peer.uid));
        sessions
            .iter()
            .for_each(|session| self.notice(format!("session {} runs again", session.info.id)));
        if sessions.is_empty() {
            self.notice("nothing is frozen".into());
        }
        Ok(Reply::Done)
    }
}

fn reply_for(session: &Session) -> Reply {
    Reply::Started { session: session.info.id.clone(), cgroup: session.cgroup.clone() }
}

fn whereabouts(session: &Session) -> Whereabouts {
    session.catch_up();
    let Plan { mode, sources, .. } = session.snapshot().plan;
    let ledger = String::from_utf8_lossy(&session.workspace.ledger()).into_owned();
    Whereabouts {
        id: session.info.id.clone(),
        audit: mode == Mode::Audit,
        has_phases: session.has_phases(),
        sources,
        ledger,
        added: session.workspace.added_places(),
    }
}
