//! What can be said about a time in which nobody recorded a session.

use serde::{Deserialize, Serialize};

use crate::path_state::Nanos;

/// Bounds the time in which nobody recorded. The session's processes went away at an unknown time,
/// and the person may have worked since, so files' change times are the only evidence. These limits
/// are in wall time, and each is absent if it is unknown or the wall clock was set meanwhile.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct UnrecordedTime {
    pub session_until: Option<Nanos>,
    /// When the oldest process that is now in the session's cgroup began.
    pub session_from: Option<Nanos>,
    pub rebooted: Option<Nanos>,
}

/// When a change was made, as far as an `UnrecordedTime` tells.
#[derive(Clone, Copy, PartialEq)]
pub enum Period {
    DuringSession,
    AfterReboot,
    Unknown,
}

impl UnrecordedTime {
    /// The period of a file's change time.
    pub fn period(&self, changed: Nanos) -> Period {
        if self.rebooted.is_some_and(|rebooted| changed >= rebooted) {
            Period::AfterReboot
        } else if self.session_until.is_some_and(|until| changed <= until)
            || self.session_from.is_some_and(|from| changed >= from)
        {
            Period::DuringSession
        } else {
            Period::Unknown
        }
    }
}
