//! Packs, lists and places: a command and facts go in, a verdict comes out.
//!
//! [`Sources`] reads the files, [`Policy`] compiles them, and [`Policy::judge`] answers. The rules
//! are in `packs/*.toml`; what they can ask about files, repositories and processes is in `checks`.
#![forbid(unsafe_code)]

pub mod approval;
mod bytes;
mod checks;
mod command;
mod config;
mod error;
mod fence;
mod file_refusal;
mod hook_files;
pub mod hook_settings;
mod judge;
mod pack;
pub mod phase;
mod policy;
pub mod process_refusal;
mod processes;
pub mod program;
pub mod redact;
pub mod repeats;
pub mod repo;
mod scope;
mod shell;
pub mod tool_call;
mod verdict;
mod workflow;
mod workspace;

pub use bytes::{as_path, base_name, read_start, real_path};
pub use checks::{LARGEST_SCRIPT, LossKind, all as checks};
pub use command::{ApprovedParent, Caller, Command, Decision, Effect, InheritedTrust, Terminal};
pub use config::account_rights::PolicyRights;
pub use config::kept::KeptPolicy;
pub use config::local::{load, projects_around, read_sources};
pub use config::options::{Options, Person, Profile, find_project};
pub use config::rights::{Reader, Rights};
pub use config::settings::Settings;
pub use config::sources::{PROJECT_FILE, Sources};
pub use config::trust::{Repair, TrustStore, Untrusted, remember_approval};
pub use error::Error;
pub use fence::{Fence, GIT_ATTACHMENTS, PathRights, class_of};
pub use file_refusal::FileRefusal;
pub use judge::{Access, Forecast, Step};
pub use pack::reference::{PackInfo, RuleInfo};
pub use policy::Policy;
pub use scope::Scope;
pub use verdict::{Class, Response, Stamp, Verdict};
pub use workflow::{Template, Workflow, WorkflowFile, workflow_paths};
pub use workspace::output::{folder_proven_by, runs_later};
pub use workspace::{Change, Place, PlaceKind, Protection, Workspace, tools};

/// The JSON Schema of policy files and packs.
pub const SCHEMA: &str = include_str!("../policy.schema.json");
