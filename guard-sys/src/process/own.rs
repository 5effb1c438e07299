//! Settings of this process that the controller and the gate share.
//!
//! None of them is needed for a right result, so a machine that forbids one goes without it.

use std::cell::Cell;
use std::panic::UnwindSafe;

use rustix::process::{Resource, Rlimit, getrlimit, setpriority_process, setrlimit};

/// Each waiting exec takes a descriptor, and with none left the kernel refuses execs.
const DESCRIPTORS: u64 = 1 << 19;

thread_local! {
    static EXPECTS_PANIC: Cell<bool> = const { Cell::new(false) };
}

/// Calls a library that is known to panic on some input, and returns `None` if it does. Any other
/// panic ends a process that has called [`prepare_to_serve`].
pub fn survive_panic<T>(work: impl FnOnce() -> T + UnwindSafe) -> Option<T> {
    let was_expected = EXPECTS_PANIC.replace(true);
    let outcome = std::panic::catch_unwind(work);
    EXPECTS_PANIC.set(was_expected);
    outcome.ok()
}

/// Prepares a process on which commands wait. Returns how many descriptors it may have.
pub fn prepare_to_serve() -> u64 {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !EXPECTS_PANIC.get() {
            report(panic);
            // A process that has lost a thread would look alive, and not be restarted.
            std::process::abort();
        }
    }));
    if !set_limit(Resource::Nofile, Some(DESCRIPTORS)) {
        set_limit(Resource::Nofile, getrlimit(Resource::Nofile).maximum);
    }
    // A crash would start the machine's dump helper, whose exec can wait for the very process that
    // is being dumped. Only a limit of exactly 1 keeps the kernel from starting one.
    set_limit(Resource::Core, Some(1));
    // The kernel would grow each thread's stack and heap to a huge page, one after another.
    let _ = nix::sys::prctl::set_thp_disable(true);
    getrlimit(Resource::Nofile).current.unwrap_or(DESCRIPTORS)
}

fn set_limit(resource: Resource, most: Option<u64>) -> bool {
    setrlimit(resource, Rlimit { current: most, maximum: most }).is_ok()
}

/// How urgently a thread gets a CPU.
#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    /// As any program's.
    Normal,
    /// Before other programs, in proportion.
    High,
    /// Before any number of other programs. It is for threads that do next to nothing.
    Realtime,
}

/// Applies to the calling thread alone. Threads that it starts inherit `High`.
pub fn set_priority(priority: Priority) {
    let _ = setpriority_process(None, if priority == Priority::Normal { 0 } else { -20 });
    if priority == Priority::Realtime {
        let policy = libc::SCHED_RR | libc::SCHED_RESET_ON_FORK;
        // SAFETY: the one address is that of a live `sched_param`.
        unsafe { libc::sched_setscheduler(0, policy, &libc::sched_param { sched_priority: 1 }) };
    }
}
