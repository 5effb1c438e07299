//! Brings the controller up.

use std::convert::Infallible;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{SigSet, Signal};
use parking_lot::{Mutex, RwLock};
use rustix::fs::{Mode, OFlags, fcntl_setfl};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;

use super::{Adopter, Controller, Notifier, server};
use crate::config::Config;
use crate::control::{Client, READY, Request, try_lock};
use crate::gate::exempt::Exemptions;
use crate::gate::{self, Gate, Reports};
use crate::kernel::Kernel;
use crate::log::Writer;
use crate::mounts::Mounts;
use crate::process::rights::spawn;
use crate::questions::{Desk, Shelf};
use crate::state::runtime_file;
use crate::text::say;

/// How long a controller that was started on demand waits for its first request.
const GRACE: Duration = Duration::from_secs(5);
/// Each waiting exec takes a descriptor, and with none left the kernel refuses execs.
const DESCRIPTORS: u64 = 1 << 19;

/// Returns only if another controller is running already.
pub fn run(is_service: bool) -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "the controller needs root");
    if !is_service {
        crate::process::launch::leave_parent()?;
    }
    rustix::process::umask(Mode::from_raw_mode(0o022));
    let signals: SigSet = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM].into_iter().collect();
    signals.thread_set_mask()?;
    let notifier = Notifier::start()?;
    crate::cgroup::root()?;
    let config = Config::read()?;
    let Some(_lock) = take_lock(is_service)? else {
        eprintln!("{READY}");
        return Ok(());
    };
    set_limits();
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("GUARD_EBPF_LOG", "warn"))
        .format_target(false)
        .init();
    let (controller, candidates) = assemble(is_service, config, notifier)?;
    crate::heap::release_free_pages();
    spawn("exemptions", move || controller.exemptions.serve(controller, candidates))?;
    spawn("questions", || controller.desk.serve())?;
    spawn("mounts", || stop_at_error(controller, gate::filesystems::follow(controller)))?;
    spawn("control", move || stop_at_error(controller, open_up(controller, signals)))?;
    match gate::serve(controller)? {}
}

fn assemble(
    is_service: bool,
    config: Config,
    notifier: Notifier,
) -> Result<(&'static Controller, gate::exempt::Candidates)> {
    let (gate, adopter, mounts) = (Gate::open()?, Adopter::new()?, Mounts::own()?);
    let shelf =
        Shelf::read().inspect_err(|error| log::warn!("earlier questions are lost: {error:#}"));
    let desk = Desk::new(shelf.unwrap_or_default())?;
    let (kernel, rings) = Kernel::load()
        .context("cannot load the kernel programs (`guard-ebpf doctor` says more)")?;
    let (exemptions, candidates) = Exemptions::new();
    let controller = Controller {
        kernel,
        gate,
        reports: Reports::new(rings)?,
        exemptions,
        adopter,
        log: Writer::start(config.log.clone()),
        desk,
        watchers: Default::default(),
        notifier,
        config: RwLock::new(config),
        dropped: 0.into(),
        is_service,
        config_error: Mutex::default(),
        sessions: RwLock::default(),
        roster: Mutex::default(),
        mounts: RwLock::new(Arc::new(mounts)),
    };
    Ok((Box::leak(Box::new(controller)), candidates))
}

/// The service waits for a controller that was started on demand to make way.
fn take_lock(is_service: bool) -> Result<Option<File>> {
    loop {
        let lock = try_lock()?;
        if lock.is_some() || !is_service {
            return Ok(lock);
        }
        if let Some(mut other) = Client::find() {
            other.call(&Request::Yield)?;
            other.await_close();
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn set_limits() {
    let limit = |most| setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let _ = limit(Some(DESCRIPTORS)).or_else(|_| limit(getrlimit(Resource::Nofile).maximum));
    // The kernel would grow each thread's stack and heap to a huge page, one after another.
    let _ = nix::sys::prctl::set_thp_disable(true);
    crate::heap::map_large_blocks_apart();
    // A crash would start the machine's dump helper, whose exec would wait for the dead gate, and
    // every other exec behind it. Only a limit of exactly 1 keeps the kernel from starting one.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(1), maximum: Some(1) });
}

/// Takes over earlier sessions, and then serves requests.
fn open_up(controller: &'static Controller, signals: SigSet) -> Result<Infallible> {
    let busy = controller.busy();
    controller.take_over();
    if controller.is_service {
        controller.adopter.start(controller)?;
    }
    let listener = server::listen()?;
    spawn("signals", move || obey(controller, signals))?;
    if controller.is_service {
        // A stalled journal must not hold up a thread that has something to say.
        if rustix::net::sockopt::socket_type(std::io::stderr()).is_ok() {
            fcntl_setfl(std::io::stderr(), OFlags::NONBLOCK)?;
        }
        spawn("systemd", || tell_systemd(controller))?;
        say("ready");
    } else {
        let diary = runtime_file("controller.log")?;
        eprintln!("{READY}");
        nix::unistd::dup2_stderr(diary)?;
    }
    server::serve(controller, &listener, busy, GRACE)
}

fn stop_at_error<T>(controller: &Controller, outcome: Result<T>) {
    if let Err(error) = outcome {
        say(&format!("{error:#}"));
        controller.exit(2);
    }
}

fn obey(controller: &'static Controller, signals: SigSet) {
    while signals.wait() == Ok(Signal::SIGHUP) {
        if let Err(error) = controller.reload(0) {
            log::error!("{error:#}");
        }
    }
    let _ = sd_notify::notify(false, &[NotifyState::Stopping]);
    let _no_new_sessions = controller.roster.lock();
    controller.exit(0);
}

/// The gate has a faster watchdog of its own. This one notices a stuck list of sessions.
fn tell_systemd(controller: &Controller) {
    let _ = sd_notify::notify(false, &[NotifyState::Ready]);
    let mut microseconds = 0;
    while sd_notify::watchdog_enabled(false, &mut microseconds) {
        drop(controller.roster.lock());
        let _ = sd_notify::notify(false, &[NotifyState::Watchdog]);
        std::thread::sleep(Duration::from_micros(microseconds / 3));
    }
}
