//! Resumes the sessions of a controller that has ended. Its pinned programs go on guarding each
//! until this controller's do, and the gate holds their commands meanwhile.

use std::collections::HashMap;

use guard_common::session::{Cell, Process, Session as KernelSession};
use guard_kernel::events::{EventKind, Fate, KernelEvent, Start};
use guard_kernel::gate::Delivery;
use guard_kernel::{Kernel, Pins, Rings};
use guard_policy::Sources;
use guard_policy::process_refusal::ProcessRefusal;
use guard_protocol::Stranded;
use guard_protocol::event::{Event, Observer, What};
use guard_sys::clock::since_boot;
use guard_sys::process::Handle;
use guard_sys::process::streams::write_stderr;
use guard_sys::rights::spawn;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::lifecycle;
use super::request_error::RequestError;
use super::state::Controller;
use crate::saved::SavedSession;
use crate::session::{ONLY_BUILT_IN, Rules, Session};
use crate::{Error, stranded};

/// The programs of earlier controllers.
struct Earlier {
    pins: Vec<Pins>,
    unheard: Mutex<Unheard>,
}

/// What they have reported since their controller ended.
struct Unheard {
    rings: Vec<Rings>,
    by_cgroup: HashMap<u64, Vec<KernelEvent>>,
}

pub fn take_over(controller: &'static Controller) {
    let earlier = Earlier::open(lifecycle::earlier_pins(controller));
    earlier.pass_on(controller);
    std::thread::scope(|scope| {
        for saved in SavedSession::all() {
            let (earlier, id) = (&earlier, saved.id.clone());
            scope.spawn(move || {
                if let Err(error) = resume(controller, saved, earlier) {
                    log::error!("session {id} stays closed until `guard-ebpf detach`: {error}");
                }
            });
        }
    });
    earlier.pass_on(controller);
    if let Err(error) = stranded::forget_ended() {
        log::warn!("{error}");
    }
    let stranded = lifecycle::stranded(controller);
    if stranded.is_empty() {
        lifecycle::remove_earlier_pins(controller);
    }
    for stranded in stranded {
        log::error!("{stranded}");
        if !earlier.runs_unjudged(stranded.cgroup.id)
            && let Err(error) = refuse_execs(controller, stranded)
        {
            log::error!("{error}");
        }
    }
    lifecycle::follow_sessions(controller);
}

fn resume(
    controller: &'static Controller,
    mut saved: SavedSession,
    earlier: &Earlier,
) -> Result<(), RequestError> {
    if !saved.cgroup.exists() && earlier.strays(saved.cgroup.id).is_empty() {
        let what = What::Ended { status: saved.status };
        controller.log.observe(&Event {
            time: Timestamp::now(),
            session: saved.info().into(),
            what,
        });
        saved.clear_up();
        return Ok(());
    }
    // Another release may read the stored policy differently.
    let broken = Rules::new(&saved.plan).err();
    if broken.is_some() {
        let sources = &saved.plan.sources;
        saved.plan.sources = Sources::built_in(sources.options(), sources.person());
    }
    let hand_over = |session: &Session| earlier.hand_over(controller, session);
    let session = lifecycle::start(controller, saved, Some(&hand_over))?;
    if let Some(error) = &broken {
        session.policy.report_broken(ONLY_BUILT_IN, error);
    }
    Ok(())
}

/// No judge will come for a stranded cgroup, so its commands need not wait for one.
fn refuse_execs(controller: &Controller, stranded: Stranded) -> Result<(), Error> {
    let Some(lane) = controller.gate.open_lane(stranded.cgroup.id)? else { return Ok(()) };
    Ok(spawn("stranded", move || {
        while let Some(Delivery::Guarded { ticket, note, .. }) = lane.next() {
            if let Some(stderr) = Handle::open(note.pid).and_then(|process| process.descriptor(2)) {
                write_stderr(stderr, &format!("guard-ebpf: {stranded}\n"));
            }
            drop(ticket);
        }
    })?)
}

impl Earlier {
    fn open(pins: Vec<Pins>) -> Self {
        let rings = pins.iter().filter_map(Pins::rings).collect();
        Self { pins, unheard: Mutex::new(Unheard { rings, by_cgroup: HashMap::new() }) }
    }

    fn pass_on(&self, controller: &Controller) {
        for pins in &self.pins {
            pins.pass_on(&controller.kernel.tables);
        }
    }

    fn runs_unjudged(&self, cgroup: u64) -> bool {
        let mut sessions = self.pins.iter().filter_map(|pins| pins.session(cgroup));
        sessions.any(|session| {
            session.flags & (KernelSession::AUDIT | KernelSession::OPEN_ON_LOSS) != 0
        })
    }

    /// Arms the session, and then makes the earlier programs let go of it. Processes fork and
    /// change files all the while, so what those programs know is copied both before and after.
    fn hand_over(&self, controller: &Controller, session: &Session) -> Result<(), Error> {
        let (cgroup, table) = (session.core.cgroup.id, &controller.kernel.tables.processes);
        self.replay(session, u64::MAX);
        let before = self.processes(cgroup);
        for (key, process) in &before {
            table.set(*key, *process)?;
        }
        self.pass_on_strays_and_sockets(controller, cgroup)?;
        let armed = session.arm()?;
        self.pass_on_strays_and_sockets(controller, cgroup)?;
        let after = self.processes(cgroup);
        for pins in &self.pins {
            pins.release(cgroup);
        }
        // From then on, this controller's own programs have reported the same.
        self.replay(session, armed);
        for key in before.keys().filter(|key| !after.contains_key(key)) {
            table.remove(*key);
        }
        for (key, process) in after {
            if table.get(key).is_none_or(|now| now.command == 0) {
                table.set(key, process)?;
            }
            if process.flags & Process::HELD != 0 {
                session.judge_left_stopped(key, process);
            }
        }
        Ok(())
    }

    fn pass_on_strays_and_sockets(
        &self,
        controller: &Controller,
        cgroup: u64,
    ) -> Result<(), Error> {
        let Kernel { tables, cells, .. } = &controller.kernel;
        let strays = self.strays(cgroup);
        if !strays.is_empty() {
            cells.set(Cell::HasStrays, 1);
        }
        for pid in &strays {
            tables.strays.set(*pid, cgroup)?;
        }
        for pins in &self.pins {
            pins.pass_on_sockets(tables);
        }
        Ok(())
    }

    fn strays(&self, cgroup: u64) -> Vec<u32> {
        let guarding = self.pins.iter().filter(|pins| pins.session(cgroup).is_some());
        let all = guarding.filter_map(Pins::strays).flat_map(|strays| strays.entries());
        all.filter(|(_, left)| *left == cgroup).map(|(pid, _)| pid).collect()
    }

    fn processes(&self, cgroup: u64) -> HashMap<u32, Process> {
        let guarding = self.pins.iter().filter(|pins| pins.session(cgroup).is_some());
        guarding.flat_map(|pins| pins.processes(cgroup)).collect()
    }

    /// Gives the session what has been reported about it before this time since boot.
    fn replay(&self, session: &Session, until: u64) {
        let events = {
            let Unheard { rings, by_cgroup } = &mut *self.unheard.lock();
            for rings in rings {
                rings.drain(|event| {
                    by_cgroup.entry(event.subject.process.cgroup).or_default().push(event)
                });
            }
            by_cgroup.remove(&session.core.cgroup.id).unwrap_or_default()
        };
        for mut event in events.into_iter().filter(|event| event.time < until) {
            match &mut event.kind {
                // The table of processes says which are still stopped.
                EventKind::Started(Start { fate: Fate::Held(_), .. }) => continue,
                // The pid may be another process's by now, which must not be killed.
                EventKind::Process(ProcessRefusal::Escape, pid)
                    if event.time + 1_000_000_000 < since_boot() =>
                {
                    *pid = 0
                }
                _ => {}
            }
            session.receive(event);
        }
    }
}
