//! Why a policy or a shell text cannot be used.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// An error says why a policy or a shell text cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The person's account cannot be looked up.
    #[error(transparent)]
    System(#[from] guard_sys::Error),
    /// A file cannot be used as a whole.
    #[error("{}: {message}", file.display())]
    File {
        /// This is the file.
        file: PathBuf,
        /// This says what is wrong with it.
        message: String,
    },
    /// A file has a mistake on one line.
    #[error("{}:{line}: {message}", file.display())]
    Line {
        /// This is the file.
        file: PathBuf,
        /// Lines are counted from 1.
        line: usize,
        /// This says what is wrong there.
        message: String,
    },
    /// This folder is, or holds, a home folder.
    #[error("{} cannot be a project, since the agent could then change your whole home folder: go to the project's folder, or name it with --project", .0.display())]
    NotAProject(PathBuf),
    /// Shell text cannot be parsed, or is past a limit.
    #[error("cannot read the shell text: {0}")]
    Shell(String),
}

impl Error {
    pub(crate) fn file(file: &Path, message: impl Display) -> Self {
        Self::File { file: file.to_owned(), message: message.to_string() }
    }
}
