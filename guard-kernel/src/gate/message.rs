//! What the controller and the gate say to each other.

use std::time::Duration;

use guard_common::exec::{Note, Token};
use guard_sys::cgroup::Name;
use serde::{Deserialize, Serialize};

use crate::Pins;

/// What the gate needs to know of its controller.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    /// The controller's own programs.
    pub pins: Pins,
    /// How long commands wait for a controller before they are refused.
    pub restart_wait: Duration,
    /// The cgroups that are to be guarded whenever they exist. Their execs wait for that.
    pub awaited: Vec<Name>,
}

/// From the controller. Each but `Pulse` is answered with whether it worked.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Configure(Settings),
    /// Comes with the gate's end of a lane for the cgroup with this id.
    OpenLane(u64),
    /// Comes with a mount point, whose filesystem's execs are to be held.
    Cover,
    UncoverAll,
    /// Comes with a program, which is to start without waiting.
    Exempt,
    WithdrawExemptions,
    /// Says that the controller is alive.
    Pulse,
}

/// From the gate, down a lane.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// Comes with the program. It is answered with its id and an [`Answer`].
    Guarded {
        id: u64,
        thread: u32,
        #[serde(with = "pod")]
        note: Note,
    },
    /// An exec in an awaited cgroup that is not guarded yet. It is answered likewise.
    Awaited { id: u64 },
    /// Comes with a program of root's that has just been let go.
    Candidate,
    /// The gate has taken its marks off all filesystems, and wants them back.
    Uncovered,
}

/// What becomes of a waiting exec.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Answer {
    /// It runs, provided that it gets the arguments of the token.
    Allow(#[serde(with = "pod")] Token),
    /// It goes on without a verdict. In a guarded cgroup the kernel then stops it, to be judged late.
    PassOn,
    /// It fails with `EPERM`.
    Refuse,
}

/// The kernel's structures travel as their bytes.
mod pod {
    use bytemuck::Pod;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<T: Pod, S: Serializer>(value: &T, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(bytemuck::bytes_of(value))
    }

    pub fn deserialize<'de, T: Pod, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
        bytemuck::try_pod_read_unaligned(<&[u8]>::deserialize(from)?).map_err(D::Error::custom)
    }
}
