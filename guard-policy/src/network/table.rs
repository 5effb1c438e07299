//! A policy file's `[network]` table, and what the tables of all layers add up to.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::hosts::HostEntry;
use crate::text::Text;
use crate::{Error, Verdict};

/// A policy can list this many hosts.
const MOST_ENTRIES: usize = 4096;

/// These say where a session may connect. An entry is a host name with one `*` at most, an address or
/// a range, each with an optional `:PORT` or `:FIRST-LAST`. It can also be @models, @registries or @remotes.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub struct NetworkTable {
    /// This is the verdict for a connection to another machine that nothing names.
    pub default: Option<Verdict>,
    /// A connection to one of these is refused.
    #[schemars(with = "Vec<String>")]
    pub deny: Vec<Spanned<String>>,
    /// A connection to one of these is refused, and leaves a question.
    #[schemars(with = "Vec<String>")]
    pub ask: Vec<Spanned<String>>,
    /// A connection to one of these is allowed.
    #[schemars(with = "Vec<String>")]
    pub allow: Vec<Spanned<String>>,
}

pub struct ListedHost {
    pub verdict: Verdict,
    pub entry: HostEntry,
    /// The file and the line.
    pub source: String,
}

#[derive(Default)]
pub struct NetworkLists {
    pub listed: Vec<ListedHost>,
    default: Option<Verdict>,
    /// The default is at least this, as a file that is not trusted can demand.
    floor: Option<Verdict>,
}

impl NetworkLists {
    /// Returns whether all of it counts.
    pub fn add(
        &mut self,
        table: &NetworkTable,
        text: &Text,
        tightens_only: bool,
    ) -> Result<bool, Error> {
        for (verdict, list) in [
            (Verdict::Deny, &table.deny),
            (Verdict::Ask, &table.ask),
            (Verdict::Allow, &table.allow),
        ] {
            for written in list {
                let at = written.span().start;
                let entry = written.get_ref().parse().map_err(|why| text.error(at, why))?;
                if self.listed.len() == MOST_ENTRIES {
                    return Err(
                        text.error(at, format!("a policy can list {MOST_ENTRIES} hosts at most"))
                    );
                }
                if verdict != Verdict::Allow || !tightens_only {
                    self.listed.push(ListedHost { verdict, entry, source: text.place(at) });
                }
            }
        }
        if tightens_only {
            self.floor = self.floor.max(table.default);
        } else if table.default.is_some() {
            (self.default, self.floor) = (table.default, None);
        }
        Ok(!tightens_only || table.allow.is_empty() && table.default != Some(Verdict::Allow))
    }

    pub fn default_verdict(&self, of_profile: Verdict) -> Verdict {
        self.default.unwrap_or(of_profile).max(self.floor.unwrap_or(Verdict::Allow))
    }
}
