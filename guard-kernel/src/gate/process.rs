//! The start and the end of the gate's process, and its watchdog.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use guard_sys::cgroup::{self, Cgroup};
use guard_sys::process::own::{self, Priority};
use guard_sys::process::{Handle, launch};
use nix::sys::signal::{SigEvent, SigSet, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use rustix::fs::Mode;
use rustix::mm::{MlockAllFlags, mlockall};
use rustix::net::SocketAddrUnix;

use super::server::Server;
use super::teller::{Teller, close_stderr};
use super::{SOCKET, channel};
use crate::Error;

/// The gate leaves the controller's cgroup, in which systemd would kill it at each restart.
const CGROUP: &str = "guard-ebpf-gate";
/// A gate that makes no progress for this long is killed, which lets every waiting exec go.
const STALL: Duration = Duration::from_millis(1750);
/// The clock runs on while the machine goes to sleep and wakes, and the gate does not.
const STALL_NEAR_SLEEP: Duration = Duration::from_secs(120);

/// Runs the gate in the background, until there is no controller and nothing is guarded.
pub fn serve() -> Result<(), Error> {
    launch::leave_parent().map_err(Error::of_call("leave the controller"))?;
    rustix::thread::set_name(c"guard-gate").map_err(Error::of_call("name the gate"))?;
    SigSet::empty().thread_set_mask().map_err(Error::of_call("unblock signals"))?;
    let descriptors = own::prepare_to_serve();
    let teller = Teller::start().map_err(Error::of_call("start a thread"))?;
    let cgroup = enter_own_cgroup()?;
    let listener = listen().map_err(guard_sys::Error::of_file("listen on", SOCKET.as_ref()))?;
    // The teller outlives the server: a thread that is ending cannot be moved out of the cgroup.
    let mut server = Server::new(listener, teller.clone(), descriptors)?;
    let mut watchdog = Watchdog::new().map_err(Error::of_call("make a timer"))?;
    // A page that had left memory would have to come from a disk. A low limit forbids this.
    let _ = mlockall(MlockAllFlags::CURRENT | MlockAllFlags::ONFAULT);
    own::set_priority(Priority::Realtime);
    close_stderr().map_err(Error::of_call("close stderr"))?;

    server.run(|is_near_sleep| watchdog.feed(if is_near_sleep { STALL_NEAR_SLEEP } else { STALL }));
    drop(server);
    // The root of a cgroup namespace may take no process, and then the empty cgroup stays.
    if std::fs::write(cgroup::root()?.join("cgroup.procs"), "0").is_ok() {
        cgroup.remove();
    }
    Ok(())
}

fn enter_own_cgroup() -> Result<Cgroup, guard_sys::Error> {
    let (folder, own_pid) = (cgroup::root()?.join(CGROUP), std::process::id());
    let enter = || {
        let cgroup = Cgroup::create(&folder)?;
        cgroup.admit(own_pid).map(|()| cgroup)
    };
    // A gate that is ending can remove the cgroup between the two steps.
    let cgroup = enter().or_else(|_| enter())?;
    for other in cgroup.processes().into_iter().filter_map(Handle::open) {
        if other.pid != own_pid && cgroup.holds(other.pid) {
            other.signal(rustix::process::Signal::KILL);
        }
    }
    Ok(cgroup)
}

fn listen() -> io::Result<OwnedFd> {
    let listener = channel::socket()?;
    guard_sys::files::remove_if_present(SOCKET.as_ref())?;
    rustix::process::umask(Mode::from_raw_mode(0o077));
    rustix::net::bind(&listener, &SocketAddrUnix::new(SOCKET)?)?;
    rustix::net::listen(&listener, 8)?;
    rustix::io::ioctl_fionbio(&listener, true)?;
    Ok(listener)
}

/// The timer is the kernel's, so it also fires when the whole process is stopped.
struct Watchdog(Timer);

impl Watchdog {
    fn new() -> nix::Result<Self> {
        let kill = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGKILL, si_value: 0 });
        Timer::new(ClockId::CLOCK_MONOTONIC, kill).map(Self)
    }

    fn feed(&mut self, patience: Duration) {
        let expiry = Expiration::OneShot(patience.into());
        self.0.set(expiry, TimerSetTimeFlags::empty()).expect("the timer and the time are valid");
    }
}
