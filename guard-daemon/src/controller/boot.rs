//! Brings the controller up.

use std::convert::Infallible;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use guard_common::session::Cell;
use guard_kernel::Kernel;
use guard_log::Writer;
use guard_protocol::{Client, READY, Request, try_lock};
use guard_sys::mounts::Mounts;
use guard_sys::process::launch::leave_parent;
use guard_sys::process::own::{self, Priority};
use guard_sys::rights::spawn;
use guard_sys::text::say;
use guard_sys::{cgroup, heap, state};
use nix::sys::signal::{SigSet, Signal};
use parking_lot::RwLock;
use rustix::fs::{Mode, OFlags, fcntl_setfl};
use sd_notify::NotifyState;

use super::cgroup_watcher::CgroupWatcher;
use super::collector::Collector;
use super::gate_link::GateLink;
use super::lifecycle::{self, Busy};
use super::notifier::Notifier;
use super::state::Controller;
use super::{machine, requests, server, takeover};
use crate::config::Config;
use crate::host::Host;
use crate::questions::{QuestionBroker, QuestionStore};
use crate::{Error, Pause};

/// Runs the controller, as the service or on demand. It returns without an error only if another
/// controller is running already.
pub fn run(is_service: bool) -> Result<(), Error> {
    if !rustix::process::geteuid().is_root() {
        return Err(Error::NotRoot);
    }
    if !is_service {
        leave_parent()?;
    }
    rustix::process::umask(Mode::from_raw_mode(0o022));
    let signals: SigSet = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM].into_iter().collect();
    signals.thread_set_mask().map_err(std::io::Error::from)?;
    cgroup::root()?;
    let config = Config::read()?;
    let mut pause = None;
    let Some(_lock) = take_lock(is_service, &mut pause)? else {
        eprintln!("{READY}");
        return Ok(());
    };
    own::prepare_to_serve();
    heap::map_large_blocks_apart();
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("GUARD_EBPF_LOG", "warn"))
        .format_target(false)
        .init();

    // Both last as long as the process.
    let controller: &Controller = Box::leak(Box::new(assemble(is_service, config)?));
    let watcher: &CgroupWatcher = Box::leak(Box::new(CgroupWatcher::new(controller)?));
    heap::release_free_pages();
    machine::follow_gate(controller, watcher)?;
    spawn("questions", || controller.questions.serve())?;
    spawn("mounts", || stop_at_error(controller, machine::follow_mounts(controller)))?;
    spawn("control", move || {
        stop_at_error(controller, open_up(controller, watcher, signals, pause))
    })?;
    // The kernel programs take the end of this thread, which has loaded them, for the controller's.
    own::set_priority(Priority::High);
    match controller.collector.serve(&controller.registry, &controller.kernel.cells)? {}
}

/// The service has a controller that was started on demand make way, and `pause` is for that.
fn take_lock(is_service: bool, pause: &mut Option<Pause>) -> Result<Option<File>, Error> {
    loop {
        let lock = try_lock()?;
        if lock.is_some() || !is_service {
            return Ok(lock);
        }
        if let Some(mut other) = Client::find() {
            pause.get_or_insert_with(Pause::unless_gate_runs);
            other.call(&Request::Yield)?;
            other.await_close();
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn assemble(is_service: bool, config: Config) -> Result<Controller, Error> {
    guard_kernel::gate::probe()?;
    let store = QuestionStore::read()
        .inspect_err(|error| log::warn!("earlier questions are lost: {error}"));
    let questions = QuestionBroker::new(store.unwrap_or_default())?;
    questions.note_ids_in(guard_sys::state::runtime_file("last-question")?)?;
    let (mounts, notifier) = (Mounts::own()?, Notifier::start()?);
    let (kernel, rings) = Kernel::load().map_err(Error::Load)?;
    let gate = GateLink::connect(&kernel.pins, &config, is_service)
        .inspect_err(|_| kernel.pins.remove())?;
    let own_depth =
        cgroup::of_process(std::process::id()).map_or(0, |folder| cgroup::depth(&folder));
    Ok(Controller {
        unseen_levels: kernel.cells.get(Cell::CgroupLevel).saturating_sub(own_depth),
        kernel,
        gate,
        registry: Default::default(),
        collector: Collector::new(rings),
        exemptions: Default::default(),
        log: Writer::start(config.log.clone()),
        questions,
        watchers: Default::default(),
        notifier,
        config: RwLock::new(config),
        mounts: RwLock::new(Arc::new(mounts)),
        consoles: RwLock::default(),
        dropped: 0.into(),
        is_service,
        end_soon: lifecycle::end_soon,
    })
}

/// Takes over earlier sessions, and then serves requests.
fn open_up(
    controller: &'static Controller,
    watcher: &'static CgroupWatcher,
    signals: SigSet,
    pause: Option<Pause>,
) -> Result<Infallible, Error> {
    let busy = Busy::new(controller);
    controller.find_consoles();
    takeover::take_over(controller);
    drop(pause);
    watcher.start_over();
    spawn("cgroups", || watcher.serve())?;
    let listener = server::listen()?;
    // One that has begun meanwhile has found no controller to tell.
    controller.find_consoles();
    spawn("signals", move || obey(controller, watcher, signals))?;
    if controller.is_service {
        // A stalled journal must not hold up a thread that has something to say.
        if rustix::net::sockopt::socket_type(std::io::stderr()).is_ok() {
            fcntl_setfl(std::io::stderr(), OFlags::NONBLOCK).map_err(std::io::Error::from)?;
        }
        spawn("systemd", || tell_systemd(controller))?;
        say("ready");
    } else {
        let diagnostics = state::runtime_file("controller.log")?;
        eprintln!("{READY}");
        rustix::stdio::dup2_stderr(diagnostics).map_err(std::io::Error::from)?;
    }
    server::serve(controller, watcher, &listener, busy)
}

fn stop_at_error(controller: &Controller, Err(error): Result<Infallible, Error>) {
    say(&error.to_string());
    lifecycle::exit(controller, 2);
}

fn obey(controller: &Controller, watcher: &CgroupWatcher, signals: SigSet) {
    while signals.wait() == Ok(Signal::SIGHUP) {
        if let Err(error) = requests::reload(controller, watcher, 0) {
            log::error!("{error}");
        }
    }
    notify_systemd(NotifyState::Stopping);
    let _no_new_sessions = controller.registry.admissions();
    lifecycle::exit(controller, 0);
}

/// The gate notices a controller that has stopped altogether. This notices one that is stuck.
fn tell_systemd(controller: &Controller) {
    notify_systemd(NotifyState::Ready);
    let mut microseconds = 0;
    while sd_notify::watchdog_enabled(false, &mut microseconds) {
        drop(controller.registry.admissions());
        controller.collect_events();
        notify_systemd(NotifyState::Watchdog);
        std::thread::sleep(Duration::from_micros(microseconds / 3));
    }
}

fn notify_systemd(state: NotifyState) {
    if let Err(error) = sd_notify::notify(false, &[state]) {
        log::warn!("cannot reach systemd: {error}");
    }
}
