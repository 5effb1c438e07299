//! The controller's connection to the gate.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use guard_common::digest::{BLOCK_BYTES, absorb};
use guard_common::exec::{Note, Token};
use guard_common::session::Process;
use guard_policy::program::{Format, Invocation};
use guard_sys::mounts::Mounts;
use guard_sys::process::launch::start_helper;
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::net::{Shutdown, SocketAddrUnix};

use super::channel::{self, Channel, Received, SMALL};
use super::message::{Answer, Notice, Request, Settings};
use super::{MACHINE, SOCKET};
use crate::Error;
use crate::marks::block;

/// A gate turns a controller away until it has noticed the end of the one before.
const TRIES: u32 = 100;
const PAUSE: Duration = Duration::from_millis(50);
/// Nothing on these filesystems can be run.
const WITHOUT_PROGRAMS: &str = "proc sysfs cgroup cgroup2 devpts bpf securityfs debugfs tracefs \
    configfs mqueue pstore efivarfs binfmt_misc nsfs selinuxfs";

/// A connection to the gate. Each call returns when the gate has carried it out.
pub struct Gate {
    control: Channel,
    /// Held from a request until its reply.
    turn: Mutex<()>,
}

impl Gate {
    /// The gate ends a controller that misses ten pulses at this interval.
    pub const PULSE: Duration = Duration::from_secs(1);

    /// Whether this release's gate is running.
    pub fn is_running() -> bool {
        dial().is_some()
    }

    /// Connects, and starts the gate first if none is running.
    pub fn connect(settings: &Settings) -> Result<Self, Error> {
        for _ in 0..TRIES {
            let Some(control) = dial() else {
                let said = start_helper(&["gate"]).map_err(Error::of_call("start the gate"))?;
                if !said.is_empty() {
                    return Err(Error::GateFailed(said.trim().replace("guard-ebpf: ", "")));
                }
                continue;
            };
            let gate = Self { control, turn: Mutex::default() };
            if gate.configure(settings).is_ok() {
                return Ok(gate);
            }
            std::thread::sleep(PAUSE);
        }
        Err(Error::GateFailed("it takes no controller".into()))
    }

    /// Replaces the settings, and has the gate look at the pinned programs again.
    pub fn configure(&self, settings: &Settings) -> Result<(), Error> {
        self.call(&Request::Configure(settings.clone()), None).map(drop)
    }

    /// Says that the controller is alive. It takes no lock.
    pub fn pulse(&self) -> Result<(), Error> {
        self.control.send(&Request::Pulse, None).map_err(|_| Error::GateGone)
    }

    /// The lane for the execs of the guarded cgroup with this id. It replaces any earlier one.
    pub fn open_lane(&self, cgroup: u64) -> Result<Lane, Error> {
        let (own, theirs) = Channel::pair().map_err(Error::of_call("open a lane"))?;
        if !self.call(&Request::OpenLane(cgroup), Some(theirs.as_fd()))? {
            return Err(Error::GateGone);
        }
        Ok(Lane(Arc::new(own)))
    }

    /// The lane for all that concerns no guarded cgroup.
    pub fn open_machine_lane(&self) -> Result<Lane, Error> {
        self.open_lane(MACHINE)
    }

    /// Holds the execs on all of these mounts. A program on one that takes no mark is judged late.
    pub fn cover(&self, mounts: &Mounts) -> Result<(), Error> {
        let mut is_proven = false;
        for mount in &mounts.0 {
            let is_visible = mounts.holding(&mount.point).is_some_and(|top| !top.is_foreign());
            if !is_visible || WITHOUT_PROGRAMS.split(' ').any(|kind| kind == mount.kind) {
                continue;
            }
            // The gate looks up no path, because the way to a mount can lead through a stalled one.
            let flags = OFlags::PATH | OFlags::CLOEXEC;
            if let Ok(point) = rustix::fs::open(&mount.point, flags, Mode::empty()) {
                is_proven |= self.call(&Request::Cover, Some(point.as_fd()))?;
            }
        }
        if is_proven { Ok(()) } else { Err(Error::NoPermissionEvents) }
    }

    /// Holds no more execs.
    pub fn uncover(&self) -> Result<(), Error> {
        self.call(&Request::UncoverAll, None).map(drop)
    }

    /// Lets a program start without waiting, until it is changed. Returns whether that worked.
    pub fn exempt(&self, program: BorrowedFd) -> Result<bool, Error> {
        self.call(&Request::Exempt, Some(program))
    }

    /// Makes every program wait again.
    pub fn withdraw_exemptions(&self) -> Result<(), Error> {
        self.call(&Request::WithdrawExemptions, None).map(drop)
    }

    fn call(&self, request: &Request, file: Option<BorrowedFd>) -> Result<bool, Error> {
        let _turn = self.turn.lock();
        self.control.send(request, file).map_err(|_| Error::GateGone)?;
        match self.control.receive(&mut [0; SMALL]) {
            Received::Message(worked, _) => Ok(worked),
            Received::Nothing | Received::Closed => Err(Error::GateGone),
        }
    }
}

fn dial() -> Option<Channel> {
    let socket = channel::socket().ok()?;
    rustix::net::connect(&socket, &SocketAddrUnix::new(SOCKET).ok()?).ok()?;
    Some(Channel(socket))
}

/// A socket down which the gate sends execs. Any number of threads can wait on it.
///
/// When it has closed, the gate keeps the execs that got no answer for the next lane.
#[derive(Clone)]
pub struct Lane(pub(super) Arc<Channel>);

/// What comes down a [`Lane`].
pub enum Delivery {
    /// An exec in a guarded cgroup.
    Guarded {
        /// Answers it.
        ticket: Ticket,
        /// The thread that waits.
        thread: u32,
        /// What the kernel noted at the start of the call.
        note: Note,
        /// The file that it would run.
        program: OwnedFd,
    },
    /// An exec in an awaited cgroup that is not guarded yet.
    Awaited(Ticket),
    /// A program of root's, which may deserve an exemption.
    Candidate(OwnedFd),
    /// The gate holds no execs until it is told again to cover the mounts.
    Uncovered,
}

impl Lane {
    /// Waits for the next delivery. Returns `None` after `stop`, or when the gate has ended.
    pub fn next(&self) -> Option<Delivery> {
        let ticket = |id| Ticket { lane: self.clone(), id, answer: Answer::Refuse };
        loop {
            let Received::Message(notice, file) = self.0.receive(&mut [0; SMALL]) else {
                return None;
            };
            // A file is missing when this process has no descriptor left.
            return Some(match (notice, file) {
                (Notice::Guarded { id, thread, note }, Some(program)) => {
                    Delivery::Guarded { ticket: ticket(id), thread, note, program }
                }
                (Notice::Guarded { id, .. }, None) => {
                    ticket(id).answer(Answer::Refuse);
                    continue;
                }
                (Notice::Awaited { id }, _) => Delivery::Awaited(ticket(id)),
                (Notice::Candidate, Some(program)) => Delivery::Candidate(program),
                (Notice::Candidate, None) => continue,
                (Notice::Uncovered, _) => Delivery::Uncovered,
            });
        }
    }

    /// Has the gate send no more. What is on its way still arrives, and can be answered.
    pub fn stop(&self) {
        // It fails only when the gate has ended.
        let _ = rustix::net::shutdown(&*self.0, Shutdown::Read);
    }
}

/// The right to answer one exec. Dropping it refuses the exec.
pub struct Ticket {
    lane: Lane,
    id: u64,
    answer: Answer,
}

impl Ticket {
    /// Ends the exec's wait.
    pub fn answer(mut self, answer: Answer) {
        self.answer = answer;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        // If the gate has ended, the kernel has stopped the program, and it is judged late.
        let _ = self.lane.0.send(&(self.id, self.answer), None);
    }
}

/// Lets one exec run as `after`, provided that it gets these arguments. `seed` is the kernel's.
pub fn token(exec: &Invocation, after: Process, seed: u64) -> Token {
    // An interpreter gets the script's path in place of argv[0].
    let is_script = !matches!(exec.program.format, Format::Elf(_));
    let mut bytes = Vec::new();
    for argument in exec.argv.iter().skip(is_script.into()) {
        bytes.extend_from_slice(argument);
        bytes.push(0);
    }
    let digest = bytes.chunks(BLOCK_BYTES).fold(seed, |state, chunk| absorb(state, &block(chunk)));
    Token { after, digest, length: bytes.len() as u32, is_script: is_script.into() }
}
