//! The checks and the baseline that come before a session's parts are put together.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use guard_policy::{Protection, Workspace};
use guard_protocol::event::SessionInfo;
use guard_sys::mounts::Mount;
use guard_sys::rights::as_user;
use guard_undo::{History, Limits};

use super::tool_folders;
use crate::Error;
use crate::host::Host;

/// Fails if the file guard could not protect these projects.
pub fn check_projects(host: &dyn Host, projects: &[PathBuf]) -> Result<(), Error> {
    // The marks on NFS give no right to change anything.
    let mounts = host.mounts();
    let is_on_nfs = |path: &&PathBuf| mounts.holding(path).is_some_and(Mount::is_nfs);
    match projects.iter().find(is_on_nfs) {
        Some(project) => Err(Error::ProjectOnNfs(project.clone())),
        None if projects.is_empty() => Err(Error::NoProject),
        None => Ok(()),
    }
}

/// Takes the baseline of the projects and of the tools' folders.
pub fn start_history(
    host: &'static dyn Host,
    info: Arc<SessionInfo>,
    workspace: &Arc<Workspace>,
    limits: Limits,
) -> Result<History, Error> {
    let (shared_workspace, id) = (workspace.clone(), info.id.clone());
    let places = as_user(&info.account, |rights| {
        for place in tool_folders::places(&info, rights) {
            workspace.add_place(place);
        }
        workspace.places()
    })?;
    let is_disposable =
        Arc::new(move |path: &Path| shared_workspace.protection(path) == Protection::Regenerable);
    let tell = Arc::new(move |text| host.notice(&id, text));
    let history = History::start(info, &places, limits, is_disposable, tell)?;
    workspace.set_lister(history.lister());
    Ok(history)
}
