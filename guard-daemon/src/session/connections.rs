//! Logs the connections that the kernel reports, folds their repeats, and follows up those that it has refused.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use guard_common::network::Endpoint;
use guard_kernel::events::{SocketAccess, SocketTarget, Subject};
use guard_policy::network::servers::{Server, bus_calls};
use guard_policy::network::{Remote, ip_of, text_of};
use guard_policy::{Decision, Verdict};
use guard_protocol::event::{CommandId, ConnectEvent, Ruling, What};
use guard_sys::rights::UserRights;
use guard_sys::text::inert;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::commands::{Commands, actor};
use super::core::Core;
use super::kernel_questions::{KernelQuestions, RefusedChange, retry_line};
use super::kernel_refusals::KernelRefusals;
use super::network::SessionNetwork;

/// A command's repeats of a connection become one record for this long, or until the command ends.
const FOLD: Duration = Duration::from_mins(1);
/// Past this many different connections, the folds end early.
const MOST_FOLDS: usize = 4096;

pub struct Connections {
    pub core: Arc<Core>,
    pub commands: Arc<Commands>,
    pub network: Arc<SessionNetwork>,
    pub refusals: Arc<KernelRefusals>,
    pub questions: Arc<KernelQuestions>,
    pub folds: Mutex<HashMap<Likeness, Fold>>,
}

/// What makes two connections alike.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Likeness {
    command: CommandId,
    target: Alike,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Alike {
    /// The kernel counts its repeats under this key.
    Counted(u64),
    /// A client tries each address of a name, which is one refusal.
    Named { remote: String, is_refused: bool },
}

pub struct Fold {
    began: Instant,
    repeats: u64,
    /// It is set once the first connection has been logged.
    event: Option<ConnectEvent>,
}

/// A connection that is yet to be logged.
struct Attempt {
    subject: Subject,
    time: Timestamp,
    cwd: PathBuf,
    access: SocketAccess,
    likeness: Likeness,
    stderr: Option<OwnedFd>,
}

impl Connections {
    /// Takes the kernel's report. It does no I/O.
    pub fn receive(
        self: &Arc<Self>,
        subject: Subject,
        time: Timestamp,
        cwd: PathBuf,
        access: SocketAccess,
    ) {
        let Some(remote) = remote_of(&access.target) else { return };
        let is_stopped = access.is_refused && !self.core.info.audit;
        let target = match access.target {
            SocketTarget::Host { key, .. } if !is_stopped => Alike::Counted(key),
            _ => Alike::Named { remote: remote.to_string(), is_refused: access.is_refused },
        };
        let likeness = Likeness { command: subject.process.command, target };
        if !self.is_news(&likeness) {
            return;
        }
        let stderr = is_stopped.then(|| self.refusals.stderr_of(&subject)).flatten();
        let (this, attempt) =
            (self.clone(), Attempt { subject, time, cwd, access, likeness, stderr });
        self.core.post_in_order(move |rights| this.report(attempt, remote, rights));
    }

    fn is_news(&self, likeness: &Likeness) -> bool {
        let mut folds = self.folds.lock();
        if let Some(fold) = folds.get_mut(likeness) {
            fold.repeats += 1;
            return false;
        }
        if folds.len() < MOST_FOLDS {
            folds.insert(likeness.clone(), Fold { began: Instant::now(), repeats: 0, event: None });
        }
        true
    }

    fn report(self: &Arc<Self>, attempt: Attempt, mut remote: Remote, rights: &UserRights) {
        let Attempt { subject, time, cwd, access, likeness, stderr } = attempt;
        if access.is_refused {
            // The machine may have changed while the session was idle.
            self.network.tend(rights);
        }
        if let Remote::Host { address, name: name @ None, .. } = &mut remote {
            *name = self.network.listed_name(*address);
        }
        let ruling = match access.is_refused.then(|| self.explain(&access.target)).flatten() {
            Some(decision) => self.follow_up(&subject, stderr, &remote, decision),
            None => Ruling::of(Decision::plain(Verdict::Allow), true),
        };
        let event = ConnectEvent { actor: actor(&subject, cwd), remote, ruling, repeats: 0 };
        if let Some(fold) = self.folds.lock().get_mut(&likeness) {
            fold.event = Some(event.clone());
        }
        self.core.emit_at(time, What::Connect(event));
    }

    fn explain(&self, target: &SocketTarget) -> Option<Decision> {
        let policy = &self.core.rules().policy;
        Some(match target {
            SocketTarget::Server { bit, .. } => Server::with_bit(*bit)?.refusal(policy),
            SocketTarget::BusCall(_) => Server::of_bus().refusal_of_call(policy),
            SocketTarget::Host { destination, .. } => match self.network.judge(destination) {
                now if now.verdict != Verdict::Allow => now,
                _ => Decision::by(
                    "network.changed",
                    Verdict::Deny,
                    "The rules have changed since, so try it again.",
                ),
            },
        })
    }

    /// Leaves a question if a person could allow it, and tells the process.
    fn follow_up(
        &self,
        subject: &Subject,
        stderr: Option<OwnedFd>,
        remote: &Remote,
        decision: Decision,
    ) -> Ruling {
        let mut last_line = String::new();
        if decision.verdict == Verdict::Ask && !self.core.info.audit {
            let chain = self.commands.parents_of(&self.core, subject);
            let refused = RefusedChange { decision: &decision, chain: &chain, is_pressing: true };
            if let Some(question) = self.questions.ask_about_grant(remote.grant(), &refused) {
                last_line = format!("\n  {}", retry_line(question));
            }
        }
        self.refusals.follow_up(
            subject.pid,
            stderr,
            &format!("to connect to {remote}"),
            decision,
            &last_line,
        )
    }

    /// Logs the repeats of the folds that are over, or of all when the session has ended.
    pub fn end_folds(&self) {
        let has_ended = self.core.has_ended();
        let is_running = |command: CommandId| {
            self.commands.get(command).is_none_or(|known| known.status.get().is_none())
        };
        let over: Vec<(Likeness, Fold)> = {
            let mut folds = self.folds.lock();
            let is_full = folds.len() >= MOST_FOLDS;
            let is_over = |likeness: &Likeness, fold: &mut Fold| {
                has_ended
                    || is_full
                    || fold.began.elapsed() > FOLD
                    || fold.event.is_some() && !is_running(likeness.command)
            };
            folds.extract_if(is_over).collect()
        };
        let counts = &self.core.host.tables().repeats;
        for (likeness, Fold { mut repeats, event, .. }) in over {
            if let Alike::Counted(key) = likeness.target {
                repeats += counts.get(key).map_or(0, |known| known.count);
                counts.remove(key);
            }
            // Datagrams are no connections, so their number would only mislead.
            let event = event
                .filter(|event| !matches!(event.remote, Remote::Host { is_datagram: true, .. }));
            if let Some((event, more)) = event.zip(repeats.checked_sub(1)) {
                self.core.emit(What::Connect(ConnectEvent {
                    repeats: more.try_into().unwrap_or(u32::MAX),
                    ..event
                }));
            }
        }
    }

    /// Whether repeats may be waiting to be logged.
    pub fn has_folds(&self) -> bool {
        !self.folds.lock().is_empty()
    }
}

fn remote_of(target: &SocketTarget) -> Option<Remote> {
    Some(match target {
        SocketTarget::Host { destination, .. } => Remote::Host {
            address: ip_of(destination.endpoint.address),
            port: destination.endpoint.port as u16,
            name: text_of(&destination.name),
            is_datagram: destination.endpoint.traits & Endpoint::DATAGRAM != 0,
        },
        SocketTarget::Server { bit, socket } => {
            let server = Server::with_bit(*bit)?.id().to_owned();
            Remote::Server {
                socket: if socket.is_empty() { server.clone() } else { inert(socket) },
                server,
            }
        }
        SocketTarget::BusCall(key) => Remote::BusCall {
            server: Server::of_bus().id().to_owned(),
            method: bus_calls().find(|(known, _)| known == key)?.1.to_owned(),
        },
    })
}
