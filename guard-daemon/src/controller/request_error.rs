//! Why the controller does not do what it is asked. Only the message reaches the client.

use std::path::PathBuf;

use guard_protocol::Stranded;
use guard_sys::text::inert_path;

use crate::Error;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("no request came")]
    NoRequest,
    #[error("only a person outside the guarded session can do this")]
    PersonOnly,
    #[error("a person approves or rejects")]
    NotAnAnswer,
    #[error("the service is running already")]
    ServiceIsRunning,
    #[error("no session is running")]
    NoSessions,
    #[error("no session {0} is running: see `guard-ebpf status`")]
    NoSuchSession(String),
    #[error("{} is not guarded: see `guard-ebpf status`", .0.display())]
    NotGuarded(PathBuf),
    #[error("several projects have sessions: run this in one of them, or add --session")]
    SeveralProjects,
    #[error("several sessions have phases: add --session")]
    SeveralPhases,
    #[error("the controller has not taken this session over")]
    NotTakenOver,
    #[error("only the command that `run` starts can enter its session")]
    NotTheAgent,
    #[error("`join` moves the shell that calls it, which must be your own")]
    NotOwnShell,
    #[error("the config file guards {}: only root can detach it", inert_path(.0))]
    Configured(PathBuf),
    #[error("only the config file starts such a session")]
    ConfigOnly,
    #[error("only root can start a session for another user")]
    OtherUser,
    #[error("no cgroup is named")]
    NoCgroup,
    #[error("{} is not yours: use sudo", .0.display())]
    OthersCgroup(PathBuf),
    #[error("this command runs inside {}: attach from another terminal", .0.display())]
    CallerInside(PathBuf),
    #[error("the controller itself runs inside {}", .0.display())]
    ControllerInside(PathBuf),
    #[error("{} is already guarded, and sessions cannot nest: see `guard-ebpf status`", .0.display())]
    Nested(PathBuf),
    #[error("a {0} can have at most {1} sessions")]
    TooManySessions(&'static str, usize),
    #[error("guarded cgroups can lie at no more than 8 different depths")]
    TooManyDepths,
    #[error("the cgroup lies more than 255 levels deep")]
    TooDeep,
    #[error("{0}")]
    Stranded(Stranded),
    #[error("{}\nThe last good version stays in force.", .0.join("\n"))]
    NotReloaded(Vec<String>),
    #[error(transparent)]
    Failed(Error),
}

impl<E: Into<Error>> From<E> for RequestError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
