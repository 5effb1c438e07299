//! Requests and replies.
//!
//! A `run` or a controller can outlast an upgrade, so a variant keeps its name on the wire.

use std::path::PathBuf;

use guard_sys::cgroup::Cgroup;
use serde::{Deserialize, Serialize};

use crate::event::{Answer, Event};
use crate::{HookCall, Question, Refusal, SessionContext, SessionPlan, Status, phase, relay};

/// What a client can ask of the controller.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Starts a session. After `Started` the connection goes on as a `Watch` of it.
    Start(Box<SessionPlan>),
    /// Moves the caller into the session that its parent started.
    Enter {
        /// The session's id.
        session: String,
    },
    /// Moves the caller's parent into a session. `Done` says that there is none to join.
    Join(Choice),
    /// Says that the command of `run` has ended.
    End {
        /// The session's id.
        session: String,
        /// The command's exit status.
        status: Option<i32>,
    },
    /// Stops guarding.
    Detach {
        /// The folder of one cgroup, or `None` for all of the caller's sessions.
        cgroup: Option<PathBuf>,
    },
    /// After `Done` come events and notices, and another `Done` when the session has ended.
    Watch {
        /// One session's id, or `None` for all of the caller's sessions.
        session: Option<String>,
        /// Whether to send events too, and not only notices.
        events: bool,
    },
    /// Asks for a [`Status`].
    Status,
    /// Asks for the open questions.
    Pending,
    /// Answers a question.
    Answer {
        /// The question's id.
        question: u32,
        /// An approval or a rejection.
        answer: Answer,
    },
    /// Opens a path for the rest of a session.
    Grant {
        /// The sessions.
        choice: Choice,
        /// A file, or a folder with all below it.
        path: PathBuf,
    },
    /// Stops all processes of a session until it is thawed.
    Freeze {
        /// The session's id.
        session: String,
    },
    /// Says that a web console has begun or ceased to listen, which no session may reach.
    FindConsoles,
    /// Lets frozen sessions run again.
    Thaw(Choice),
    /// Has the caller's policies read again, and for root the config too.
    Reload,
    /// Asks a controller that was started on demand to make way for the service.
    Yield,
    /// Comes from an agent's hook.
    Hook(Box<HookCall>),
    /// Is about the phases of the caller's own session, or from outside those of the chosen one.
    Phase(Choice, phase::Request),
    /// Comes from the relay of the session that guards the cgroup with this id.
    Relay(u64, relay::Request),
    /// Asks about the session that the caller is in.
    #[serde(rename = "Whereabouts")]
    SessionContext,
    /// Asks for the latest refusals in the caller's session.
    Refusals,
}

/// What the controller says to a client.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// Text for the person. More follows.
    Notice(String),
    /// Something has happened in a watched session. More follows.
    Event {
        /// The controller's [`crate::event::VERSION`].
        version: u32,
        /// What has happened.
        event: Box<Event>,
    },
    /// The request has been carried out.
    Done,
    /// The request has been refused, for this reason.
    Failed(String),
    /// The session is guarded.
    Started {
        /// Its id.
        session: String,
        /// Its cgroup.
        cgroup: Cgroup,
    },
    /// Answers [`Request::Status`].
    Status(Status),
    /// The open questions, or the one that has just been answered.
    Questions(Vec<Question>),
    /// The caller's session, if it is in one.
    #[serde(rename = "Whereabouts")]
    SessionContext(Option<Box<SessionContext>>),
    /// Refusals, oldest first.
    Refusals(Vec<Refusal>),
    /// The message for the agent about what its hook has refused.
    Told(String),
    /// Answers [`Request::Phase`].
    Phase(phase::Reply),
    /// Answers [`Request::Relay`].
    Relay(relay::Reply),
}

/// Picks sessions: by id or cgroup, else those of the project around `cwd`, else all.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Choice {
    /// A session's id.
    pub session: Option<String>,
    /// The folder of a guarded cgroup.
    pub cgroup: Option<PathBuf>,
    /// The caller's working folder.
    pub cwd: PathBuf,
}
