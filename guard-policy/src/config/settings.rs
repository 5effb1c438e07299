//! The single values of a policy, and its overrides of rules by id.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::layer::{GuardLoss, LayerFile};
use crate::phase::CommandPattern;
use crate::{Profile, Response, Verdict, databases};

/// Deleting no more than this many files is never a bulk delete, unless a policy says so.
pub const FEW_DELETES: u32 = 20;

/// These are the single values of a policy, with every layer applied.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The profile chooses the built-in packs and the default verdict.
    pub profile: Profile,
    /// This is the verdict for what matches nothing, if not the profile's.
    pub default: Option<Verdict>,
    /// This says what a refusal does, unless its rule says so.
    pub on_deny: Option<Response>,
    /// An unanswered question becomes a refusal after this many seconds.
    pub ask_timeout: Option<u64>,
    /// This many project files may be deleted within a minute unasked, if a file says so.
    pub bulk_delete: Option<u32>,
    /// The session may have this many processes and threads. Zero means any number.
    pub max_processes: u32,
    /// The session is frozen when it leaves fewer megabytes free on a disk. Zero means never.
    pub min_free_mb: u32,
    /// If this is set, commands run unjudged when the controller has died.
    pub open_on_guard_loss: bool,
    /// This program is run for each question. It never comes from a project's file, because it is
    /// run outside the session.
    pub notify: Option<Vec<String>>,
    /// The session is frozen after this many refusals by one rule. Zero means never.
    pub freeze_after_repeats: Option<u32>,
    /// Phases take this command's result as that of the tests.
    pub test_command: Option<CommandPattern>,
    /// Anything may happen in the databases whose names match these wildcards.
    pub test_databases: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            profile: Profile::Standard,
            default: None,
            on_deny: None,
            ask_timeout: None,
            bulk_delete: None,
            max_processes: 16_384,
            min_free_mb: 1024,
            open_on_guard_loss: false,
            notify: None,
            freeze_after_repeats: None,
            test_command: None,
            test_databases: databases::DEFAULTS
                .tests
                .split_whitespace()
                .map(str::to_owned)
                .collect(),
        }
    }
}

impl Settings {
    /// Returns the verdict for a command that no rule and no list matches.
    pub fn default_verdict(&self) -> Verdict {
        self.default.unwrap_or(match self.profile {
            Profile::Standard => Verdict::Allow,
            Profile::Strict => Verdict::Ask,
        })
    }

    /// Returns how many project files may be deleted within a minute unasked.
    pub(crate) fn bulk_limit(&self, tracked_files: impl FnOnce() -> usize) -> u32 {
        self.bulk_delete.unwrap_or_else(|| match self.profile {
            Profile::Standard => FEW_DELETES.max((tracked_files() / 2) as u32),
            Profile::Strict => FEW_DELETES,
        })
    }

    pub(crate) fn replace(&mut self, layer: &LayerFile) {
        self.profile = layer.profile.unwrap_or(self.profile);
        self.default = layer.default.or(self.default);
        self.on_deny = layer.on_deny.or(self.on_deny);
        self.ask_timeout = layer.ask_timeout.or(self.ask_timeout);
        self.bulk_delete = layer.bulk_delete.or(self.bulk_delete);
        self.max_processes = layer.max_processes.unwrap_or(self.max_processes);
        self.min_free_mb = layer.min_free_mb.unwrap_or(self.min_free_mb);
        self.freeze_after_repeats = layer.freeze_after_repeats.or(self.freeze_after_repeats);
        self.notify = layer.notify.clone().or(self.notify.take());
        self.test_command = layer.test_command.clone().or(self.test_command.take());
        if let Some(patterns) = &layer.test_databases {
            self.test_databases.clone_from(patterns);
        }
        if let Some(choice) = layer.on_guard_loss {
            self.open_on_guard_loss = choice == GuardLoss::Open;
        }
    }

    /// Drops the layer's values that would loosen these settings, and names them.
    pub(crate) fn drop_looser(&self, layer: &mut LayerFile) -> Vec<&'static str> {
        let severity = |response: Response| response as u8;
        let (on_deny, repeats) = (self.on_deny.map_or(0, severity), self.freeze_after_repeats);
        let dropped = [
            ("profile", layer.profile.take_if(|profile| *profile < self.profile).is_some()),
            (
                "default",
                layer.default.take_if(|verdict| *verdict < self.default_verdict()).is_some(),
            ),
            ("test_command", layer.test_command.take_if(|_| self.test_command.is_some()).is_some()),
            (
                "test_databases",
                layer
                    .test_databases
                    .take_if(|patterns| {
                        patterns.iter().any(|one| !self.test_databases.contains(one))
                    })
                    .is_some(),
            ),
            ("on_deny", layer.on_deny.take_if(|response| severity(*response) < on_deny).is_some()),
            ("approved", layer.approved.drain(..).count() > 0),
            (
                "bulk_delete",
                layer.bulk_delete.take_if(|limit| *limit > self.bulk_limit(|| 0)).is_some(),
            ),
            (
                "max_processes",
                layer
                    .max_processes
                    .take_if(|limit| {
                        self.max_processes != 0 && !(1..=self.max_processes).contains(limit)
                    })
                    .is_some(),
            ),
            ("min_free_mb", layer.min_free_mb.take_if(|limit| *limit < self.min_free_mb).is_some()),
            (
                "on_guard_loss",
                layer.on_guard_loss.take_if(|choice| *choice == GuardLoss::Open).is_some(),
            ),
            (
                "freeze_after_repeats",
                (layer.freeze_after_repeats)
                    .take_if(|limit| repeats.is_some_and(|now| *limit == 0 || *limit > now))
                    .is_some(),
            ),
        ];
        dropped.into_iter().filter_map(|(key, dropped)| dropped.then_some(key)).collect()
    }
}

/// This is what a policy's `[rules]` table says of a rule or a pack.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Setting {
    /// The rule does not apply.
    Off,
    /// The command runs.
    Allow,
    /// The command waits for a person's answer.
    Ask,
    /// The command is refused.
    Deny,
    /// The command is refused, and the process is killed.
    Kill,
    /// The command is refused, and the session is frozen.
    Freeze,
}

impl Setting {
    fn verdict(self) -> Option<Verdict> {
        match self {
            Self::Off => None,
            Self::Allow => Some(Verdict::Allow),
            Self::Ask => Some(Verdict::Ask),
            Self::Deny | Self::Kill | Self::Freeze => Some(Verdict::Deny),
        }
    }

    pub fn can_tighten(self) -> bool {
        self.verdict() > Some(Verdict::Allow)
    }
}

/// TOML reads `git.clean = "deny"` as a table in a table.
#[derive(JsonSchema)]
#[schemars(untagged, rename = "override")]
pub enum SettingTree {
    One(Setting),
    Many(
        #[schemars(with = "BTreeMap<String, SettingTree>")] BTreeMap<Spanned<String>, SettingTree>,
    ),
}

impl SettingTree {
    /// Each id with its offset in the file. Sorted, so that a pack comes before its rules.
    pub fn flatten(table: BTreeMap<Spanned<String>, Self>) -> Vec<(String, usize, Setting)> {
        let mut all = Vec::new();
        for (key, value) in table {
            match value {
                Self::One(setting) => all.push((key.get_ref().clone(), key.span().start, setting)),
                Self::Many(inner) => {
                    let prefixed =
                        |(id, at, setting)| (format!("{}.{id}", key.get_ref()), at, setting);
                    all.extend(Self::flatten(inner).into_iter().map(prefixed));
                }
            }
        }
        all
    }
}

impl<'de> Deserialize<'de> for SettingTree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = SettingTree;

            fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.write_str(r#""off", "allow", "ask", "deny", "kill" or "freeze""#)
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Setting::deserialize(StrDeserializer::new(text)).map(SettingTree::One)
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
                BTreeMap::deserialize(MapAccessDeserializer::new(table)).map(SettingTree::Many)
            }
        }
        deserializer.deserialize_any(Either)
    }
}

pub struct Override {
    pub id: String,
    pub setting: Setting,
    pub tightens_only: bool,
}

/// In the order in which they apply: by layer, and within one, packs before rules.
#[derive(Default)]
pub struct Overrides(pub Vec<Override>);

impl Overrides {
    fn about<'a>(&'a self, pack: &'a str, rule: &'a str) -> impl Iterator<Item = &'a Override> {
        self.0.iter().filter(move |entry| entry.id == pack || entry.id == rule)
    }

    /// The verdict of a rule whose own is `action`. `None` when it is off.
    pub fn apply(&self, pack: &str, rule: &str, action: Verdict) -> Option<Verdict> {
        let mut verdict = Some(action);
        for entry in self.about(pack, rule) {
            let given = entry.setting.verdict();
            verdict = if entry.tightens_only { verdict.max(given) } else { given };
        }
        verdict
    }

    pub fn response(&self, pack: &str, rule: &str) -> Option<Response> {
        let responses = self.about(pack, rule).filter_map(|entry| match entry.setting {
            Setting::Kill => Some(Response::Kill),
            Setting::Freeze => Some(Response::Freeze),
            _ => None,
        });
        responses.last()
    }
}
