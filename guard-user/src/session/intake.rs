//! Turns the kernel's records into events. It runs on the gate's thread, so it does no I/O.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use guard_common::record::{kind, part, refusal};
use guard_policy::{Command, Decision, Response, Verdict};
use rustix::process::Signal;

use super::Session;
use super::commands::Known;
use super::judging::{actor, ruling};
use crate::event::{Ruling, What};
use crate::gate::{Attempt, Origin};
use crate::kernel::records::Report;
use crate::process::{self, Handle};

const CATCH_UP: Duration = Duration::from_secs(2);

impl Session {
    pub fn receive(self: &Arc<Self>, report: &Report) {
        let record = &report.record;
        match record.kind {
            kind::ARGUMENTS => self.commands.lock().add_piece(record.number, report.body),
            kind::EXEC => {
                self.started_unjudged(report, ruling(Decision::plain(Verdict::Allow), true))
            }
            kind::LATE if record.refusal != refusal::NONE => {
                let why = "It could not be held for the judge.";
                let ruling = ruling(Decision::by("gate.unjudged", Verdict::Deny, why), false);
                self.started_unjudged(report, Ruling { response: Some(Response::Kill), ..ruling });
            }
            kind::LATE if record.other_pid == 0 => {
                let why = "Audit mode does not stop a program that the gate cannot hold, so it was not judged.";
                self.started_unjudged(
                    report,
                    ruling(Decision::by("gate.unjudged", Verdict::Allow, why), true),
                );
            }
            kind::LATE => {
                let attempt =
                    Attempt::stopped(self.controller, Origin::of(record), record.other_pid);
                attempt.into_iter().for_each(|attempt| self.submit(attempt));
            }
            kind::EXIT => {
                self.note_exit_in_phase(report);
                self.emit_at(
                    report.time(),
                    What::Exit { id: record.process.command, status: record.number as i32 },
                );
            }
            kind::SIGNAL => self.receive_signal(report),
            kind::ESCAPE => {
                if !self.info.audit {
                    Handle::open(record.other_pid)
                        .iter()
                        .for_each(|child| child.signal(Signal::KILL));
                }
                self.receive_signal(report);
            }
            _ => self.receive_file(report),
        }
    }

    /// Returns when what the kernel has reported so far is handled. Not for the session's workers.
    pub fn catch_up(&self) {
        self.controller.reports.collect(self.controller);
        self.workers.await_idle(CATCH_UP);
        self.clerk.await_idle(CATCH_UP);
    }

    /// One of a record's paths. A filesystem that the host has not mounted shows from its own root.
    pub(super) fn path_in(&self, report: &Report, part: usize) -> Option<PathBuf> {
        let location = report.location(part)?;
        Some(self.controller.mounts().show(&location, &self.anchors).unwrap_or(location.path))
    }

    fn started_unjudged(&self, report: &Report, ruling: Ruling) {
        let origin = Origin::of(&report.record);
        let [cwd, program] =
            [part::CWD, part::PATH].map(|part| self.path_in(report, part).unwrap_or_default());
        let mut commands = self.commands.lock();
        let pieces = commands.take_pieces(origin.command);
        let argv = process::words(pieces.as_deref().unwrap_or(report.arguments()));
        let command = Command::typed(argv.clone(), &cwd);
        commands.add(
            origin.command,
            Arc::new(Known::new(command, origin.before.command, origin.pipes)),
        );
        drop(commands);
        self.command_count.fetch_add(1, Ordering::Relaxed);
        self.emit_at(
            report.time(),
            What::Exec { actor: actor(&origin, cwd), id: origin.command, program, argv, ruling },
        );
    }
}
