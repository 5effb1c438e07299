//! Resumes the sessions of a controller that has died. Its pinned programs go on refusing for a
//! session until this controller guards that session, so there is no unguarded moment.

use anyhow::Result;
use bytemuck::Pod;
use guard_common::session::Process;
use guard_policy::Sources;
use jiff::Timestamp;

use super::Controller;
use crate::event::{Event, Observer, What};
use crate::gate::{Attempt, Origin};
use crate::kernel::pins::Pins;
use crate::kernel::tables::Table;
use crate::session::{ONLY_BUILT_IN, Record, Rules, Stranded};

impl Controller {
    pub(super) fn take_over(&'static self) {
        let earlier = self.earlier_pins();
        copy(&earlier, "TALLIES", &self.kernel.tables.tallies);
        copy(&earlier, "MADE", &self.kernel.tables.made);
        copy(&earlier, "ADDED", &self.kernel.tables.added);
        let failures = std::thread::scope(|scope| {
            let earlier = &earlier;
            let resume = |record: Record| {
                scope.spawn(move || {
                    let id = record.id.clone();
                    self.resume(record, earlier).inspect_err(|error| {
                        log::error!(
                            "session {id} stays closed until `guard-ebpf detach`: {error:#}"
                        )
                    })
                })
            };
            let threads: Vec<_> = Record::all().into_iter().map(resume).collect();
            threads
                .into_iter()
                .map(|thread| thread.join())
                .filter(|it| !matches!(it, Ok(Ok(()))))
                .count()
        });
        if let Err(error) = Stranded::forget_ended() {
            log::warn!("{error:#}");
        }
        let unreadable = Stranded::unreadable();
        for stranded in &unreadable {
            log::error!("{stranded}");
        }
        if failures == 0 && unreadable.is_empty() {
            self.remove_earlier_pins();
        }
    }

    fn earlier_pins(&self) -> Vec<Pins> {
        Pins::all().into_iter().filter(|pins| *pins != self.kernel.pins).collect()
    }

    /// Unloads the programs of earlier controllers, which frees whatever they still guard.
    pub(super) fn remove_earlier_pins(&self) {
        for pins in self.earlier_pins() {
            pins.remove();
        }
    }

    fn resume(&'static self, mut record: Record, earlier: &[Pins]) -> Result<()> {
        if !record.cgroup.exists() {
            let what = What::Ended { status: record.status };
            self.log.observe(&Event {
                time: Timestamp::now(),
                session: record.info().into(),
                what,
            });
            record.clear_up();
            return Ok(());
        }
        // Another release may read the stored policy differently.
        let broken = Rules::new(&record.plan).err();
        if broken.is_some() {
            record.plan.sources =
                Sources::built_in(record.plan.sources.options(), record.plan.sources.person());
        }
        let session = self.start(record, true)?;
        if let Some(error) = &broken {
            session.report_broken_policy(ONLY_BUILT_IN, error);
        }
        let (cgroup, processes) = (session.cgroup.id, &self.kernel.tables.processes);
        for pins in earlier {
            let known =
                pins.table::<u32, Process>("PROCESSES").map(|it| it.entries()).unwrap_or_default();
            for (key, process) in known.into_iter().filter(|(_, it)| it.cgroup == cgroup) {
                if processes.get(key).is_none_or(|now| now.command == 0) {
                    processes.set(key, process)?;
                }
                if process.flags & Process::HELD != 0 {
                    let attempt =
                        Origin::of_held(process).and_then(|it| Attempt::stopped(self, it, key));
                    attempt.into_iter().for_each(|attempt| session.submit(attempt));
                }
            }
            pins.release(cgroup);
        }
        Ok(())
    }
}

fn copy<K: Pod, V: Pod>(earlier: &[Pins], name: &str, to: &Table<K, V>) {
    for (key, value) in
        earlier.iter().filter_map(|pins| pins.table(name)).flat_map(|it| it.entries())
    {
        let _ = to.set(key, value);
    }
}
