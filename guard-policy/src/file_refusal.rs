//! The rule, reason and advice behind each refusal of the file guard.

use std::path::Path;

use guard_sys::text::{command_line, inert_path, shorten};

use crate::bytes::path_bytes;
use crate::{Class, Decision, Verdict};

const TELL_THE_USER: &str = "Tell the user what you want to delete, and why.";

/// This says why the file guard refused an operation.
#[derive(Clone, Copy)]
pub enum FileRefusal {
    /// The path lies too deep to tell which place holds it.
    TooDeep {
        /// The guard climbs this many folders.
        deepest: u64,
    },
    /// Too many project files would be deleted within a minute.
    Bulk {
        /// This many may go.
        limit: u32,
    },
    /// Neither git nor undo holds the file, which lies in a place of this class.
    Uncovered(Class),
    /// A place of this class does not allow the operation.
    Place(Class),
}

impl FileRefusal {
    /// Returns the refusal of a command that would drop git objects which undo needs and could not
    /// pin.
    pub fn unpinned(why: &str) -> Decision {
        let reason =
            format!("This deletes commits that undo may need, and they could not be kept ({why}).");
        Decision::by("files.unpinned", Verdict::Deny, reason)
            .or_else("Go on without it: it only saves disk space.")
    }

    /// Puts the refusal into words. A grant of `to_grant` would open `path`.
    pub fn decision(self, path: &Path, to_grant: &Path) -> Decision {
        let (path, to_grant) =
            (inert_path(path), shorten(&command_line(&[path_bytes(to_grant)]), 400));
        let deny = |rule, why: &str, instead: &str| Decision {
            instead: Some(instead.into()),
            ..Decision::by(rule, Verdict::Deny, why)
        };
        match self {
            Self::TooDeep { deepest } => deny(
                "files.too-deep",
                &format!(
                    "The path is more than {deepest} folders deep, so the guard cannot tell whose it is."
                ),
                "Use a shallower folder.",
            ),
            Self::Bulk { limit } => {
                let why = format!(
                    "More than {limit} of the user's project files would be deleted within a minute (`bulk_delete` in the policy)."
                );
                Decision {
                    verdict: Verdict::Ask,
                    loss: Some(format!("more than {limit} files")),
                    ..deny("files.bulk-delete", &why, TELL_THE_USER)
                }
            }
            Self::Uncovered(class) => {
                let why = if class == Class::ToolState {
                    "Undo holds no copy of this. In a tool's folder, the keys, programs, large files and folders that were there before stay as they are."
                } else {
                    "Neither git nor undo holds a copy of this (`[undo]` in /etc/guard-ebpf/config.toml)."
                };
                let instead =
                    "Write to a new file, or tell the user what you want to change, and why.";
                Decision {
                    verdict: Verdict::Ask,
                    loss: Some(path),
                    ..deny("files.uncovered", why, instead)
                }
            }
            Self::Place(Class::Hidden) => deny(
                "files.hidden",
                "This path is hidden from the session.",
                "Work without it, or ask the user, who can add it to `readable` under `[files]` in the policy.",
            ),
            Self::Place(Class::Protected | Class::Project) => deny(
                "files.protected",
                "This path is protected: it is a project's root, a repository's history or a folder that holds one, a file of the guard, or under `protected` in the policy's `[files]`.",
                "Change a repository through git commands. For anything else, ask the user.",
            ),
            Self::Place(Class::ToolState) => deny(
                "files.tool-state",
                "A tool's folder or settings may be edited, but not removed or moved whole.",
                "Ask the user, who can add it to `disposable` under `[files]` in the policy.",
            ),
            Self::Place(_) => deny(
                "files.outside",
                &format!("{} is outside the project.", shorten(&path, 400)),
                &format!(
                    "Work in the project or in /tmp. The user can open it with `guard-ebpf grant {to_grant}`."
                ),
            ),
        }
    }
}
