//! What the file guard let through: it goes to the ledger, the log and undo.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use guard_common::exec::FileStamp;
use guard_common::fence::rights::{COUNTED, REPORT_CHANGES, REPORT_DELETES};
use guard_common::record::{kind, part, refusal};
use guard_policy::{Change, Class, Stamp, class_of};

use super::Session;
use super::judging::actor;
use crate::event::{Actor, FileEvent, FileOperation, What};
use crate::gate::Origin;
use crate::kernel::records::Report;

const MOST_REPOSITORIES: usize = 1024;

/// The other repositories in which the session has read.
pub type Visited = HashSet<PathBuf>;

impl Session {
    pub(super) fn receive_file(self: &Arc<Self>, report: &Report) {
        let record = &report.record;
        let operation = match record.kind {
            kind::READ => FileOperation::Read,
            kind::CREATE | kind::MKDIR => FileOperation::Create,
            kind::WRITE => FileOperation::Write,
            kind::ATTRIBUTES => FileOperation::Attributes,
            kind::UNLINK => FileOperation::Unlink,
            kind::RMDIR => FileOperation::Rmdir,
            kind::RENAME => FileOperation::Rename,
            kind::LINK => FileOperation::Link,
            _ => return,
        };
        let Some(path) = self.path_in(report, part::PATH) else { return };
        let event = FileEvent {
            actor: actor(&Origin::of(record), self.path_in(report, part::CWD).unwrap_or_default()),
            operation,
            path,
            to: self.path_in(report, part::TARGET),
            class: class_of(record.rights),
            before: (record.existed != 0 && record.kind != kind::CREATE)
                .then_some(stamp(record.stamp)),
            refusal: None,
            repeats: 0,
        };
        if record.cut != 0 {
            let cause = "a path was too long to record whole".into();
            self.emit(What::Gap { lost: 0, cause });
        }
        if (record.refusal == refusal::NONE || self.info.audit) && record.rights & COUNTED != 0 {
            self.note_change_in_phase(record, &event);
        }
        if record.refusal != refusal::NONE {
            return self.receive_file_refusal(report, event);
        }
        if operation == FileOperation::Read {
            return self.post_in_order(move |session| session.note_read(event.actor, &event.path));
        }
        self.note_change_of_settings(&event);
        self.note_change(
            &event,
            Some(record.replaced).filter(|it| *it != FileStamp::default()).map(stamp),
        );
        let proven = guard_policy::folder_proven_by(event.to.as_ref().unwrap_or(&event.path));
        let folder = if record.kind == kind::MKDIR { Some(event.path.as_path()) } else { proven };
        if let Some(folder) = folder.filter(|_| event.class == Class::Project).map(Path::to_owned) {
            self.post_in_order(move |session| session.add_if_output(&folder));
        }
        let is_delete = matches!(record.kind, kind::UNLINK | kind::RMDIR);
        if record.rights & if is_delete { REPORT_DELETES } else { REPORT_CHANGES } != 0 {
            self.emit_at(report.time(), What::File(event));
        } else {
            self.emit_to_history(report.time(), What::File(event));
        }
    }

    fn note_change(&self, event: &FileEvent, replaced: Option<Stamp>) {
        let (path, before) = (event.path.clone(), event.before);
        let note = |change| self.workspace.note(change);
        match (event.operation, event.to.clone()) {
            (FileOperation::Create, _) => note(Change::Created(path)),
            (FileOperation::Write, _) => note(Change::Wrote { path, before }),
            (FileOperation::Unlink | FileOperation::Rmdir, _)
                if event.class != Class::Disposable =>
            {
                note(Change::Wrote { path: path.clone(), before });
                note(Change::Removed(path));
            }
            (FileOperation::Rename, Some(to)) => {
                // Editors save by moving the old file aside, or a new one onto it.
                if path.parent() == to.parent() {
                    note(Change::Wrote { path: path.clone(), before });
                }
                if replaced.is_some() {
                    note(Change::Wrote { path: to.clone(), before: replaced });
                }
                note(Change::Renamed { from: path, to });
            }
            (FileOperation::Link, Some(to)) => note(Change::Created(to)),
            _ => return,
        }
        self.ledger_is_stale.store(true, Ordering::Relaxed);
    }

    fn note_read(&self, actor: Actor, file: &Path) {
        let person = self.record.lock().plan.sources.person().clone();
        let mut folders =
            file.ancestors().skip(1).take_while(|folder| person.may_be_project(folder));
        let Some(repository) = folders.find(|folder| folder.join(".git").exists()) else { return };
        let mut visited = self.visited.lock();
        let is_ours = self.info.projects.iter().any(|project| project.starts_with(repository));
        if !is_ours && visited.len() < MOST_REPOSITORIES && visited.insert(repository.to_owned()) {
            self.emit(What::ReadElsewhere { actor, repository: repository.to_owned() });
        }
    }
}

fn stamp(FileStamp { size, mtime_ns }: FileStamp) -> Stamp {
    Stamp { size, mtime_ns }
}
