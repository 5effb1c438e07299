//! The threads that follow the gate and the machine's mounts.

use std::convert::Infallible;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use guard_kernel::gate::{Delivery, Gate, Lane};
use guard_sys::mounts::Mounts;
use guard_sys::process::own::{Priority, set_priority};
use guard_sys::rights::spawn;
use rustix::event::{PollFd, PollFlags, poll};

use super::cgroup_watcher::CgroupWatcher;
use super::state::Controller;
use crate::Error;
use crate::host::Host;

/// The gate offers a program again later, if there was no room for it.
const MOST_CANDIDATES: usize = 256;
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

/// Starts the threads that keep the gate informed, and take what it sends about the whole machine.
pub fn follow_gate(
    controller: &'static Controller,
    watcher: &'static CgroupWatcher,
) -> Result<(), Error> {
    spawn("pulse", || send_pulses(controller))?;
    let (candidates, queue) = sync_channel::<OwnedFd>(MOST_CANDIDATES);
    spawn("exemptions", move || {
        let Controller { exemptions, registry, gate, kernel, .. } = controller;
        for program in queue {
            exemptions.consider(
                program.as_fd(),
                registry,
                gate,
                &kernel.tables,
                &controller.mounts(),
            );
        }
    })?;
    let mut lane = controller.gate.gate().open_machine_lane()?;
    Ok(spawn("gate", move || {
        loop {
            read_machine_lane(&lane, controller, watcher, &candidates);
            log::warn!(
                "the gate has ended: commands are stopped and judged late until another runs"
            );
            lane = replace_gate(controller);
        }
    })?)
}

/// A controller that is only short of CPU must not be taken for one that has stalled.
fn send_pulses(controller: &Controller) {
    set_priority(Priority::Realtime);
    loop {
        // The thread that reads the machine's lane replaces a gate that has ended.
        let _ = controller.gate.gate().pulse();
        std::thread::sleep(Gate::PULSE);
    }
}

/// Returns when the gate has ended.
fn read_machine_lane(
    lane: &Lane,
    controller: &Controller,
    watcher: &CgroupWatcher,
    candidates: &SyncSender<OwnedFd>,
) {
    while let Some(delivery) = lane.next() {
        match delivery {
            Delivery::Candidate(program) => {
                if candidates.try_send(program).is_err() {
                    log::debug!("a program is offered for an exemption while many others wait");
                }
            }
            Delivery::Awaited(ticket) => watcher.pass_on_when_guarded(ticket),
            Delivery::Uncovered => controller.gate.cover_again(&controller.mounts()),
            Delivery::Guarded { .. } => {}
        }
    }
}

/// Starts another gate, and returns its machine lane.
fn replace_gate(controller: &Controller) -> Lane {
    let connect = || -> Result<Lane, Error> {
        controller.gate.reconnect(&controller.mounts())?;
        for session in controller.registry.all() {
            session.serve_again(|| controller.gate.open_lane(session.core.cgroup.id))?;
        }
        Ok(controller.gate.gate().open_machine_lane()?)
    };
    loop {
        match connect() {
            Ok(lane) => return lane,
            Err(error) => log::error!("{error}"),
        }
        std::thread::sleep(RECONNECT_PAUSE);
    }
}

/// Keeps the gate and the fences up to date with the mount table.
pub fn follow_mounts(controller: &Controller) -> Result<Infallible, Error> {
    let table = File::open("/proc/self/mountinfo")?;
    loop {
        let mounts = Arc::new(Mounts::own()?);
        if mounts != controller.mounts() {
            *controller.mounts.write() = mounts.clone();
            controller.gate.cover_again(&mounts);
            for session in controller.registry.all() {
                session.refresh_fence();
            }
        }
        // After an interruption the table is only read once too often.
        let _ = poll(&mut [PollFd::new(&table, PollFlags::PRI)], None);
    }
}
