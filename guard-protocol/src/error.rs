//! What can go wrong between a client and the controller.

use std::io;

/// A failure, whose message includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing listens on the control socket.
    #[error("no guard is running")]
    NotRunning,
    /// The caller is in a session, and nothing listens on the control socket.
    #[error("the session's controller is not running")]
    SessionWithoutController,
    /// Only root can start a controller, or do its work.
    #[error("the guard's service is not running, so this needs root: use sudo")]
    NeedsRoot,
    /// The controller ended, so another may take the request.
    #[error("the controller ended without an answer")]
    Gone,
    /// The controller has refused the request, for this reason.
    #[error("{0}")]
    Refused(String),
    /// The reply does not fit the request.
    #[error("the controller is from another release")]
    UnexpectedReply,
    /// A controller holds the lock, and does not listen.
    #[error("a controller is running but does not answer")]
    Silent,
    /// Several controllers in a row ended during one request.
    #[error("the controller keeps ending before the session has started")]
    KeepsEnding,
    /// The controller's program could not be started.
    #[error("cannot start the controller: {0}")]
    Launch(io::Error),
    /// The controller ended at its start, with these last words.
    #[error("{0}")]
    FailedToStart(String),
    /// A message is longer than this many bytes.
    #[error("a control message may have at most {0} bytes")]
    TooLong(u64),
    /// A message is not what this release writes.
    #[error("malformed control message: {0}")]
    Malformed(serde_json::Error),
    /// A message holds something that JSON cannot, such as a project's path that is not UTF-8.
    #[error("cannot send the request: {0}")]
    Unwritable(serde_json::Error),
    /// Another process than the one that connected has answered the challenge.
    #[error("malformed control message")]
    WrongEcho,
    /// The process that connected is gone.
    #[error("the caller has ended")]
    CallerEnded,
    /// The socket failed.
    #[error("the control socket failed: {0}")]
    Socket(io::Error),
    /// One of the guard's own files cannot be used.
    #[error(transparent)]
    System(#[from] guard_sys::Error),
}
