//! What can go wrong while a set-up is worked out.

use std::io;
use std::path::PathBuf;

use bstr::Utf8Error;

pub type Result<T, E = InitError> = std::result::Result<T, E>;

/// A failure to work out a set-up, whose message includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum InitError {
    /// One file cannot be edited.
    #[error("{}: {cause}", path.display())]
    InFile {
        /// The file lies here.
        path: PathBuf,
        /// This went wrong.
        cause: Box<InitError>,
    },
    /// Writing this file would change one outside the project.
    #[error("{} is a link that leads out of the project", .0.display())]
    LinkOutOfProject(PathBuf),
    /// A folder, a FIFO or a device has the file's name.
    #[error("it is not a regular file")]
    NotRegular,
    /// The file is too large to be settings or instructions.
    #[error("it is larger than 64 MiB")]
    TooLarge,
    /// The file holds NUL bytes, as UTF-16 text does.
    #[error("it is not UTF-8 text: save it as UTF-8")]
    NulByte,
    /// The file holds bytes that are not UTF-8.
    #[error("it is not UTF-8 text: save it as UTF-8: {0}")]
    NotUtf8(Utf8Error),
    /// The markers around the guard's instructions do not make one pair.
    #[error("line {line}: expected one {begin} and then one {end}")]
    UnpairedMarkers {
        /// The last marker is on this line.
        line: usize,
        /// This marker begins the block.
        begin: &'static str,
        /// This marker ends it.
        end: &'static str,
    },
    /// The settings are not TOML.
    #[error(transparent)]
    Toml(#[from] toml::de::Error),
    /// The settings define `mcp_servers` in a form to which no table can be added.
    #[error("cannot add a table to `mcp_servers`: {0}")]
    ServersNotExtensible(toml::de::Error),
    /// The settings are not JSON.
    #[error(transparent)]
    Json(#[from] jsonc_parser::errors::ParseError),
    /// The settings are JSON of another type than an object.
    #[error("the settings are not a JSON object")]
    SettingsNotAnObject,
    /// The setting with this key holds another type than an object.
    #[error("`{0}` is not an object")]
    NotAnObject(&'static str),
    /// The setting under these two keys holds another type than a list.
    #[error("`{0}.{1}` is not a list")]
    NotAList(&'static str, &'static str),
    /// The program's path cannot be written as shell text.
    #[error(transparent)]
    Unquotable(#[from] shlex::QuoteError),
    /// The file cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}
