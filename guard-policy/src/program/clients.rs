//! Tells the client of a local server from a program that is only called so.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;

use super::{Identifier, Invocation, Program};
use crate::bytes::file_name;
use crate::network::servers::served_by;
use crate::{Class, Command, Workspace, as_path};

/// Returns the bits of the servers that an exec may use. A client was installed under its name,
/// or is what an installed link of that name on the PATH leads to.
pub fn client_rights(
    identifier: &Identifier,
    exec: &Invocation,
    command: &Command,
    workspace: &Workspace,
    session_started: Timestamp,
) -> u32 {
    let uid = workspace.person().uid;
    let is_installed = |path: &Path, owner: u32, (seconds, nanoseconds): (i64, i64)| {
        !matches!(workspace.class(path), Class::Project | Class::Disposable)
            && (owner != uid
                || Timestamp::new(seconds, nanoseconds as i32)
                    .is_ok_and(|changed| changed < session_started))
    };
    let Program { owner, version, path, .. } = &exec.program;
    // A bind mount can give any program the name of another.
    let real = identifier.view.real(path, true);
    if !is_installed(&real, *owner, version.changed) {
        return 0;
    }
    let is_linked_as = |name: &[u8]| {
        identifier.installed.folders().map(|folder| folder.join(as_path(name))).any(|link| {
            link.symlink_metadata()
                .is_ok_and(|own| is_installed(&link, own.uid(), (own.ctime(), own.ctime_nsec())))
                && link.canonicalize().is_ok_and(|target| target == real)
        })
    };
    let genuine = command
        .names
        .iter()
        .filter(|name| served_by(name) != 0 && (*name == file_name(&real) || is_linked_as(name)));
    genuine.fold(0, |bits, name| bits | served_by(name))
}

/// Returns whether one of the command's names is that of a client. It reads no file.
pub fn may_be_client(command: &Command) -> bool {
    command.names.iter().any(|name| served_by(name) != 0)
}
