//! The format of a policy file.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::settings::SettingTree;
use crate::pack::{ProgramEntry, RuleEntry};
use crate::phase::CommandPattern;
use crate::{Profile, Response, Verdict};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LayerFile {
    pub version: Option<Spanned<u32>>,
    pub profile: Option<Profile>,
    pub default: Option<Verdict>,
    pub on_deny: Option<Response>,
    pub ask_timeout: Option<u64>,
    pub bulk_delete: Option<u32>,
    pub on_guard_loss: Option<GuardLoss>,
    pub notify: Option<Vec<String>>,
    pub freeze_after_repeats: Option<u32>,
    /// A template's name, or a file.
    pub phases: Option<Spanned<String>>,
    pub test_command: Option<CommandPattern>,
    /// TOML and YAML packs, and agents' JSON permission lists.
    pub include: Vec<Spanned<String>>,
    /// Commands, word for word, that count as approved for good.
    pub approved: Vec<Vec<String>>,
    pub lists: ListsTable,
    pub files: FilesTable,
    pub rules: BTreeMap<Spanned<String>, SettingTree>,
    pub program: Vec<Spanned<ProgramEntry>>,
    pub rule: Vec<Spanned<RuleEntry>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuardLoss {
    Closed,
    Open,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListsTable {
    pub deny: Vec<Spanned<String>>,
    pub ask: Vec<Spanned<String>>,
    pub allow: Vec<Spanned<String>>,
    pub deny_files: Vec<Spanned<String>>,
    pub ask_files: Vec<Spanned<String>>,
    pub allow_files: Vec<Spanned<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FilesTable {
    pub writable: Vec<Spanned<String>>,
    pub disposable: Vec<Spanned<String>>,
    pub protected: Vec<Spanned<String>>,
    pub hidden: Vec<Spanned<String>>,
    pub readable: Vec<Spanned<String>>,
}
