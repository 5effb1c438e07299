//! Tells an installed program from one that is only called so. Rights go by what a program is.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;

use super::{Identifier, Invocation, Program};
use crate::bytes::file_name;
use crate::network::servers::served_by;
use crate::{Class, Command, Workspace, as_path};

/// This says where the programs of one process come from.
pub struct Provenance<'a> {
    /// The identifier shows the files as the process sees them.
    pub identifier: Identifier<'a>,
    /// The workspace knows what sessions can write.
    pub workspace: &'a Workspace,
    /// A file of the user's that has changed since then is not installed.
    pub session_started: Timestamp,
}

impl Provenance<'_> {
    /// Returns the bits of the local servers whose client an exec is.
    pub fn client_rights(&self, exec: &Invocation, command: &Command) -> u32 {
        let clients = command
            .names
            .iter()
            .filter(|name| served_by(name) != 0 && self.is_program(&exec.program, name));
        clients.fold(0, |bits, name| bits | served_by(name))
    }

    /// Whether the file that the kernel has opened is the installed program of this name.
    pub(super) fn is_program(&self, program: &Program, name: &[u8]) -> bool {
        // A bind mount can give any program the name of another.
        let real = self.identifier.view.real(&program.path, true);
        self.is_out_of_reach(&real, program.owner, program.version.changed)
            && self.goes_by(&real, name)
    }

    /// Whether a file has this name, or is what an installed link of that name on the PATH leads to.
    pub(super) fn goes_by(&self, real: &Path, name: &[u8]) -> bool {
        let mut links =
            self.identifier.installed.folders().map(|folder| folder.join(as_path(name)));
        file_name(real) == name
            || links.any(|link| {
                link.canonicalize().is_ok_and(|target| target == real) && self.is_installed(&link)
            })
    }

    /// Whether no session could have made this very name.
    pub(super) fn is_installed(&self, path: &Path) -> bool {
        let metadata = path
            .symlink_metadata()
            .or_else(|_| self.identifier.view.reach(path).symlink_metadata());
        metadata
            .is_ok_and(|own| self.is_out_of_reach(path, own.uid(), (own.ctime(), own.ctime_nsec())))
    }

    fn is_out_of_reach(&self, path: &Path, owner: u32, (seconds, nanoseconds): (i64, i64)) -> bool {
        let is_older = Timestamp::new(seconds, nanoseconds as i32)
            .is_ok_and(|changed| changed < self.session_started);
        (owner != self.workspace.person().uid || is_older)
            && !self.is_writable(path)
            && !self.workspace.was_made(path)
    }

    /// Whether sessions put their own files there.
    pub(super) fn is_writable(&self, path: &Path) -> bool {
        matches!(self.workspace.class(path), Class::Project | Class::Disposable)
    }
}
