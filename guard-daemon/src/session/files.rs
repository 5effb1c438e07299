//! Takes the kernel's reports about files to the ledger, the phase, the log and undo.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use guard_common::fence::rights::{COUNTED, NEW_FOLDER, REPORT_CHANGES, REPORT_DELETES};
use guard_common::secret::STORE;
use guard_kernel::events::{FileAccess, FileCall, Subject, wall_time};
use guard_policy::{Class, class_of, folder_proven_by};
use guard_protocol::event::{Actor, FileEvent, FileOperation, What};
use guard_sys::rights::UserRights;
use parking_lot::Mutex;

use super::commands::actor;
use super::core::Core;
use super::fence::SessionFence;
use super::hook_watch::HookWatch;
use super::kernel_refusals::KernelRefusals;
use super::ledger::LedgerKeeper;
use super::phases::Phases;
use super::secrets::SecretWatch;
use super::tool_folders;

const MOST_REPOSITORIES: usize = 1024;

pub struct FileTracker {
    pub core: Arc<Core>,
    pub fence: Arc<SessionFence>,
    pub ledger: Arc<LedgerKeeper>,
    pub hook_watch: Arc<HookWatch>,
    pub refusals: Arc<KernelRefusals>,
    pub secrets: Arc<SecretWatch>,
    pub phases: Option<Arc<Phases>>,
    /// The other repositories in which the session has read.
    pub visited: Mutex<HashSet<PathBuf>>,
}

impl FileTracker {
    /// `time` counts from the boot. It waits for no disk.
    pub fn receive(
        self: &Arc<Self>,
        subject: Subject,
        time: u64,
        cwd: PathBuf,
        access: FileAccess,
    ) {
        let core = &self.core;
        let event = FileEvent {
            actor: actor(&subject, cwd),
            operation: operation_of(access.call),
            path: core.path_of(access.path.clone()),
            to: access.target.clone().map(|target| core.path_of(target)),
            class: class_of(access.rights),
            before: access.before,
            refusal: None,
            repeats: 0,
        };
        if access.is_cut {
            core.emit(What::Gap { lost: 0, cause: "a path was too long to record whole".into() });
        }
        if (access.refusal.is_none() || core.info.audit)
            && access.rights & COUNTED != 0
            && let Some(phases) = &self.phases
        {
            phases.note_change(&subject, time, access.call, &event);
        }
        if access.refusal.is_some() {
            return self.refusals.receive_file(subject, wall_time(time), access, event);
        }
        if access.call == FileCall::Read && access.rights & STORE != 0 {
            return self.secrets.note_use(&subject, event.actor, event.path, access.rights);
        }
        if access.rights & STORE != 0 {
            let secrets = self.secrets.clone();
            core.post_in_order(move |rights| secrets.tend(rights));
        }
        if access.call == FileCall::Read {
            let tracker = self.clone();
            return core
                .post_in_order(move |rights| tracker.note_read(event.actor, &event.path, rights));
        }
        self.hook_watch.note_change(&event);
        self.ledger.note(&event, access.replaced, time);
        self.look_for_output(access.call, &event);
        if access.call == FileCall::Mkdir && access.rights & NEW_FOLDER != 0 {
            tool_folders::receive(core, &self.fence, event.path.clone());
        }

        let is_delete = matches!(access.call, FileCall::Unlink | FileCall::Rmdir);
        let reported = if is_delete { REPORT_DELETES } else { REPORT_CHANGES };
        if access.rights & reported != 0 {
            core.emit_at(wall_time(time), What::File(event));
        } else {
            core.emit_to_history(wall_time(time), What::File(event));
        }
    }

    /// A new folder may be build output, and a new file may prove that its folder is.
    fn look_for_output(&self, call: FileCall, event: &FileEvent) {
        let folder = match call {
            FileCall::Mkdir => Some(event.path.as_path()),
            _ => folder_proven_by(event.to.as_ref().unwrap_or(&event.path)),
        };
        if let Some(folder) = folder.filter(|_| event.class == Class::Project) {
            let (fence, folder) = (self.fence.clone(), folder.to_owned());
            self.core.post_in_order(move |rights| fence.add_if_output(&folder, rights));
        }
    }

    fn note_read(&self, actor: Actor, file: &Path, _: &UserRights) {
        let person = self.core.saved(|saved| saved.plan.sources.person().clone());
        let mut folders =
            file.ancestors().skip(1).take_while(|folder| person.may_be_project(folder));
        let Some(repository) = folders.find(|folder| folder.join(".git").exists()) else { return };
        let is_own = self.core.info.projects.iter().any(|project| project.starts_with(repository));
        let mut visited = self.visited.lock();
        if !is_own && visited.len() < MOST_REPOSITORIES && visited.insert(repository.to_owned()) {
            self.core.emit(What::ReadElsewhere { actor, repository: repository.to_owned() });
        }
    }
}

fn operation_of(call: FileCall) -> FileOperation {
    match call {
        FileCall::Read => FileOperation::Read,
        FileCall::Create | FileCall::Mkdir => FileOperation::Create,
        FileCall::Write => FileOperation::Write,
        FileCall::Attributes => FileOperation::Attributes,
        FileCall::Unlink => FileOperation::Unlink,
        FileCall::Rmdir => FileOperation::Rmdir,
        FileCall::Rename => FileOperation::Rename,
        FileCall::Link => FileOperation::Link,
    }
}
