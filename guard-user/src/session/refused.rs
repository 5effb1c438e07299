//! File operations that the kernel has refused.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use guard_common::fence::MAX_DEPTH;
use guard_common::record::{Record, kind, refusal};
use guard_policy::{Class, Decision, FileRefusal};
use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::io::Errno;

use super::Session;
use super::asking::Deletion;
use crate::event::{FileEvent, FileOperation, What};
use crate::gate::Origin;
use crate::kernel::records::Report;
use crate::questions::RefusedFile;
use crate::text::{inert_path, shorten};

impl Session {
    pub(super) fn receive_file_refusal(self: &Arc<Self>, report: &Report, mut event: FileEvent) {
        let (record, time) = (report.record, report.time());
        if self.is_incidental_to_phase(&record, &event.path) {
            return;
        }
        let key = (record.kind, event.path.clone());
        if !self.is_news(key.clone(), record.pid) {
            return;
        }
        let stderr = self.stderr_of(&Origin::of(&record));
        self.post_in_order(move |session| {
            let at_fault = event
                .to
                .as_ref()
                .filter(|_| record.refusal & refusal::OF_TARGET != 0)
                .unwrap_or(&event.path);
            // `O_CREAT` is refused before the kernel knows that the file is there, to no effect.
            let was_there = || record.kind == kind::CREATE && at_fault.symlink_metadata().is_ok();
            if would_fail_anyway(&event, at_fault) && record.uid == session.info.account.uid
                || !session.info.audit && was_there()
            {
                return;
            }
            let (origin, decision) =
                (Origin::of(&record), session.file_decision(&record, event.class, at_fault));
            let deletion = match record.refusal & !refusal::OF_TARGET {
                _ if session.info.audit => None,
                refusal::BULK => Some(Deletion::Bulk),
                refusal::UNCOVERED => session
                    .id_of(at_fault)
                    .map(|file| Deletion::Uncovered { file, is_folder: at_fault.is_dir() }),
                _ => None,
            };
            let file = matches!(deletion, Some(Deletion::Uncovered { .. }))
                .then(|| refused_file(at_fault))
                .flatten();
            let question =
                deletion.and_then(|deletion| session.ask_about(deletion, &origin, &decision, file));
            let last_line = question.map_or_else(String::new, |id| {
                format!("\n  After the user runs `guard-ebpf approve {id}`, try it again.")
            });
            event.refusal =
                Some(session.follow_up((&origin, stderr), &describe(&event), decision, &last_line));
            session.keep_for_repeats(key, &event);
            session.emit_at(time, What::File(event));
        });
    }

    fn file_decision(&self, record: &Record, class: Class, path: &Path) -> Decision {
        if let Some(decision) = self.phase_decision(record, path) {
            return decision;
        }
        let cause = match record.refusal & !refusal::OF_TARGET {
            refusal::TOO_DEEP => FileRefusal::TooDeep { deepest: MAX_DEPTH },
            refusal::BULK => {
                FileRefusal::Bulk { limit: self.rules().policy.settings().bulk_delete }
            }
            refusal::UNCOVERED => FileRefusal::Uncovered(self.workspace.class(path)),
            _ => FileRefusal::Place(class),
        };
        let is_grantable =
            |folder: &&Path| !path.is_dir() && !self.info.account.home.starts_with(folder);
        let to_grant =
            shorten(&inert_path(path.parent().filter(is_grantable).unwrap_or(path)), 200);
        cause.decision(&inert_path(path), &to_grant)
    }
}

fn refused_file(path: &Path) -> Option<RefusedFile> {
    let now = path.symlink_metadata().ok()?;
    Some(RefusedFile {
        path: path.as_os_str().as_encoded_bytes().into(),
        inode: now.ino(),
        size: now.len(),
    })
}

fn describe(event: &FileEvent) -> String {
    let verb = match event.operation {
        FileOperation::Create => "create",
        FileOperation::Write => "write",
        FileOperation::Unlink | FileOperation::Rmdir => "delete",
        FileOperation::Rename => "move",
        FileOperation::Link => "link",
        FileOperation::Attributes => "change the mode or owner of",
        FileOperation::Read => "read",
    };
    let show = |path: &Path| shorten(&inert_path(path), 400);
    let to = event.to.as_deref().map(|to| format!(" to {}", show(to))).unwrap_or_default();
    format!("to {verb} {}{to}", show(&event.path))
}

/// The hooks run before the kernel's own checks. Tools try system folders all the time, such as
/// Python for its caches, and being turned away there is no news.
fn would_fail_anyway(event: &FileEvent, path: &Path) -> bool {
    let may_create =
        || accessat(CWD, path.parent().unwrap_or(path), Access::WRITE_OK, AtFlags::EACCESS);
    event.operation == FileOperation::Create
        && matches!(may_create(), Err(Errno::ACCESS | Errno::ROFS))
}
