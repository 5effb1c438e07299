//! The format of a policy file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::exceptions::ExceptionTree;
use super::settings::SettingTree;
use crate::network::NetworkTable;
use crate::pack::{ProgramEntry, RuleEntry};
use crate::phase::CommandPattern;
use crate::secrets::SecretsTable;
use crate::{Profile, Response, Verdict};

/// A policy file holds settings, lists, places and rules.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "policy")]
pub struct LayerFile {
    /// The version of the format.
    #[schemars(with = "u32", extend("const" = 1))]
    pub version: Option<Spanned<u32>>,
    /// Under strict, reading runs and the rest asks.
    pub profile: Option<Profile>,
    /// This is the verdict for a command that matches nothing.
    pub default: Option<Verdict>,
    /// This says what a refusal does.
    pub on_deny: Option<Response>,
    /// An unanswered question becomes a refusal after this many seconds.
    pub ask_timeout: Option<u64>,
    /// This many project files may be deleted within a minute unasked.
    pub bulk_delete: Option<u32>,
    /// A session may have this many processes and threads. Zero means any number.
    pub max_processes: Option<u32>,
    /// A session is frozen when it leaves fewer megabytes free on a disk. Zero means never.
    pub min_free_mb: Option<u32>,
    /// This says what happens in the session when the controller dies.
    pub on_guard_loss: Option<GuardLoss>,
    /// This program, with its arguments, is run for each question. A project's file cannot set it.
    pub notify: Option<Vec<String>>,
    /// The session is frozen after this many refusals of the same thing.
    pub freeze_after_repeats: Option<u32>,
    /// This names a phase template, or a file.
    #[schemars(with = "String")]
    pub phases: Option<Spanned<String>>,
    /// Phases take this command's result as that of the tests.
    #[schemars(with = "String")]
    pub test_command: Option<CommandPattern>,
    /// Anything may happen in the databases whose names match these wildcards.
    pub test_databases: Option<Vec<String>>,
    /// These files are TOML and YAML packs, and agents' JSON permissions.
    #[schemars(with = "Vec<String>")]
    pub include: Vec<Spanned<String>>,
    /// These commands, word for word, run without a question.
    pub approved: Vec<Vec<String>>,
    pub lists: ListsTable,
    pub files: FilesTable,
    pub network: NetworkTable,
    pub secrets: SecretsTable,
    /// These override verdicts, by the id of a pack or a rule.
    #[schemars(with = "BTreeMap<String, SettingTree>")]
    pub rules: BTreeMap<Spanned<String>, SettingTree>,
    /// These lift a rule, by its id, for the commands that match. A lone `*` stands for any words.
    #[schemars(with = "BTreeMap<String, ExceptionTree>")]
    pub exceptions: BTreeMap<Spanned<String>, ExceptionTree>,
    /// Each entry says how a program reads its arguments.
    #[schemars(with = "Vec<ProgramEntry>")]
    pub program: Vec<Spanned<ProgramEntry>>,
    /// Each entry is a rule.
    #[schemars(with = "Vec<RuleEntry>")]
    pub rule: Vec<Spanned<RuleEntry>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum GuardLoss {
    /// No command of the session runs unjudged.
    Closed,
    /// Files stay fenced, and commands run unjudged.
    Open,
}

/// Lists hold regular expressions over a command's text.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub struct ListsTable {
    /// A command that matches one of these patterns is refused.
    #[schemars(with = "Vec<String>")]
    pub deny: Vec<Spanned<String>>,
    /// A command that matches one of these patterns raises a question.
    #[schemars(with = "Vec<String>")]
    pub ask: Vec<Spanned<String>>,
    /// A command that matches one of these patterns is allowed.
    #[schemars(with = "Vec<String>")]
    pub allow: Vec<Spanned<String>>,
    /// These files hold patterns to deny, one a line.
    #[schemars(with = "Vec<String>")]
    pub deny_files: Vec<Spanned<String>>,
    /// These files hold patterns to ask about, one a line.
    #[schemars(with = "Vec<String>")]
    pub ask_files: Vec<Spanned<String>>,
    /// These files hold patterns to allow, one a line.
    #[schemars(with = "Vec<String>")]
    pub allow_files: Vec<Spanned<String>>,
}

/// These are further places. A path may begin with ~.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub struct FilesTable {
    /// These may be changed.
    #[schemars(with = "Vec<String>")]
    pub writable: Vec<Spanned<String>>,
    /// Anything may happen in these.
    #[schemars(with = "Vec<String>")]
    pub disposable: Vec<Spanned<String>>,
    /// These cannot be removed, moved or edited.
    #[schemars(with = "Vec<String>")]
    pub protected: Vec<Spanned<String>>,
    /// These cannot be opened.
    #[schemars(with = "Vec<String>")]
    pub hidden: Vec<Spanned<String>>,
    /// These are exceptions below a hidden path.
    #[schemars(with = "Vec<String>")]
    pub readable: Vec<Spanned<String>>,
}
