//! The rules in force, described for people.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{LossKind, Verdict};

#[derive(Debug, Serialize)]
pub struct PackInfo {
    pub id: String,
    pub description: String,
    pub rules: Vec<RuleInfo>,
}

#[derive(Debug, Serialize)]
pub struct RuleInfo {
    pub id: String,
    pub source: String,
    /// `None` when the rule is switched off, or belongs to another profile.
    pub action: Option<Verdict>,
    /// Where what would be lost gives another verdict.
    pub action_if: BTreeMap<LossKind, Verdict>,
    pub when: Vec<String>,
    pub unless: Vec<String>,
    /// What must also be true.
    pub only_if: Option<&'static str>,
    pub reason: String,
    pub instead: Option<String>,
    pub matches: Vec<String>,
    pub passes: Vec<String>,
}

impl RuleInfo {
    /// Such as "ask; deny if outside, protected".
    pub fn verdicts(&self) -> String {
        let mut text = self.action.map_or("off", Verdict::name).to_owned();
        for verdict in [Verdict::Allow, Verdict::Ask, Verdict::Deny] {
            let kinds = self.action_if.iter().filter(|(_, given)| **given == verdict);
            let kinds: Vec<&str> = kinds.map(|(kind, _)| kind.name()).collect();
            if !kinds.is_empty() {
                text += &format!("; {} if {}", verdict.name(), kinds.join(", "));
            }
        }
        text
    }
}
