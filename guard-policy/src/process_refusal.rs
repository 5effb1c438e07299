//! The rule, reason and advice behind each refusal that concerns a process.

use rustix::process::Signal;

use crate::{Decision, Verdict};

const NOT_ITS_OWN: &str = "This project's sessions did not start that process.";
const JOB_CONTROL: [Signal; 5] =
    [Signal::CONT, Signal::STOP, Signal::TSTP, Signal::TTIN, Signal::TTOU];

/// This says what a session tried to do to a process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProcessRefusal {
    /// It sent this signal to a process that is not its own.
    Signal(u32),
    /// It traced a process that is not its own.
    Trace,
    /// It traced a tool that may hold a secret.
    TraceTool,
    /// One of its processes has left the cgroup, and too many others have for it to be followed.
    Escape,
}

/// This says how the process that was aimed at is related to the `run` that started the session.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    /// It is that `run`.
    Owner,
    /// It is in the process group of that `run`, as sudo is.
    InOwnersGroup,
    /// It is neither of those.
    Other,
}

impl ProcessRefusal {
    /// Returns whether nobody meant it. A signal to the agent's own process group also goes to
    /// `run`, and to sudo.
    pub fn is_incidental(self, target: Target) -> bool {
        let Self::Signal(signal) = self else { return false };
        let is_job_control = JOB_CONTROL.iter().any(|known| known.as_raw() as u32 == signal);
        target == Target::Owner || target == Target::InOwnersGroup && is_job_control
    }

    /// Completes "refused".
    pub fn describe(self, pid: u32) -> String {
        match self {
            Self::Signal(signal) => format!("to send signal {signal} to process {pid}"),
            Self::Trace | Self::TraceTool => format!("to trace process {pid}"),
            Self::Escape => format!("to let process {pid} leave the cgroup"),
        }
    }

    /// Returns the verdict, in words.
    pub fn decision(self) -> Decision {
        let own_only = "Stop only what you started, or ask the user.";
        let (rule, why, instead) = match self {
            Self::Signal(_) => ("processes.signal", NOT_ITS_OWN, own_only),
            Self::Trace => ("processes.ptrace", NOT_ITS_OWN, own_only),
            Self::TraceTool => (
                "secrets.memory",
                "That tool may hold the user's secrets in its memory.",
                "Use its own options for debugging, or start it under the debugger, where it gets no secrets.",
            ),
            Self::Escape => (
                "processes.escape",
                "Too many processes have left the cgroup, so this one would run unguarded.",
                "Start it in this cgroup or in one below it, or ask the user.",
            ),
        };
        Decision::by(rule, Verdict::Deny, why).or_else(instead)
    }
}

/// Returns the verdict that is logged for a program that started without being judged, and that no
/// rule exempts. It `was_killed` unless the session audits, or runs on without a controller.
pub fn unjudged(was_killed: bool) -> Decision {
    if was_killed {
        return Decision::by("gate.unjudged", Verdict::Deny, "It could not be held for the judge.");
    }
    let why = "Audit mode does not stop a program that the gate cannot hold, so it was not judged.";
    Decision::by("gate.unjudged", Verdict::Allow, why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_signals_that_reach_run_by_accident_are_incidental() {
        let (stop, kill) = (ProcessRefusal::Signal(19), ProcessRefusal::Signal(9));
        assert!(kill.is_incidental(Target::Owner) && stop.is_incidental(Target::InOwnersGroup));
        assert!(!kill.is_incidental(Target::InOwnersGroup) && !stop.is_incidental(Target::Other));
        assert!(!ProcessRefusal::Trace.is_incidental(Target::Owner));
    }
}
