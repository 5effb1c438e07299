//! Why a policy or a shell text cannot be used.

use std::fmt::Display;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The person's account cannot be looked up.
    #[error(transparent)]
    System(#[from] guard_sys::Error),
    #[error("{}: {message}", file.display())]
    File { file: PathBuf, message: String },
    #[error("{}:{line}: {message}", file.display())]
    Line { file: PathBuf, line: usize, message: String },
    #[error("{} cannot be a project, since the agent could then change your whole home folder: go to the project's folder, or name it with --project", .0.display())]
    NotAProject(PathBuf),
    #[error("cannot read the shell text: {0}")]
    Shell(String),
}

impl Error {
    pub(crate) fn file(file: &Path, message: impl Display) -> Self {
        Self::File { file: file.to_owned(), message: message.to_string() }
    }
}
