//! The flags that pick logs, sessions and records, shared by `log`, its subcommands and `report`.

use std::path::PathBuf;

use guard_log::record::Kind;
use guard_log::{Criteria, Scope, Selection, SessionChoice, parse_time};
use guard_policy::Verdict;
use jiff::{Timestamp, Zoned};

use crate::cli::policy_args::one_of;

#[derive(Default, clap::Args)]
pub struct SourceArgs {
    /// Read a copy of a log's folder instead of this machine's logs (repeatable)
    #[arg(long, value_name = "FOLDER")]
    pub from: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct ScopeArgs {
    /// A session's id or its beginning, `latest` or `all`
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Only from this time on: 2h, yesterday, 14:30, 2025-03-01T14:30
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    pub since: Option<Timestamp>,
    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    pub until: Option<Timestamp>,
    #[command(flatten)]
    pub source: SourceArgs,
}

pub fn time(text: &str) -> Result<Timestamp, guard_log::Error> {
    parse_time(text, &Zoned::now())
}

impl ScopeArgs {
    /// Finds the sessions that the flags name. Without `--session`, `default` says which are meant.
    pub fn select(&self, default: SessionChoice) -> Result<Selection, guard_log::Error> {
        let sessions = match self.session.as_deref() {
            None => default,
            Some("all") => SessionChoice::All,
            Some("latest") => SessionChoice::Latest,
            Some(beginning) => SessionChoice::Named(beginning.to_owned()),
        };
        Selection::new(Scope {
            copies: self.source.from.clone(),
            sessions,
            since: self.since,
            until: self.until,
            // The agent may have deleted the folder that the person's shell is in.
            cwd: std::env::current_dir().unwrap_or_default(),
        })
    }
}

#[derive(clap::Args)]
pub struct FilterArgs {
    /// Only what got one of these verdicts
    #[arg(long, value_delimiter = ',')]
    #[arg(value_parser = one_of([Verdict::Allow, Verdict::Ask, Verdict::Deny].map(|verdict| (verdict.name(), verdict))))]
    verdict: Vec<Verdict>,
    /// Only what was refused, questions that got no approval included
    #[arg(long)]
    refused: bool,
    /// Only what this rule or group of rules decided
    #[arg(long, value_name = "ID")]
    rule: Option<String>,
    /// Only changes to this file or folder, each with the commands that led to it
    #[arg(long)]
    pub path: Option<PathBuf>,
    /// Only commands and paths that match; case counts if the pattern has capitals
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Only records of these kinds
    #[arg(long, value_delimiter = ',')]
    #[arg(value_parser = one_of(Kind::ALL.map(|kind| (kind.name(), kind))))]
    pub kind: Vec<Kind>,
}

impl FilterArgs {
    /// Whether every record matches.
    pub fn is_empty(&self) -> bool {
        let Self { verdict, refused, rule, path, grep, kind } = self;
        let has_text = rule.is_some() || path.is_some() || grep.is_some();
        verdict.is_empty() && kind.is_empty() && !refused && !has_text
    }

    pub fn criteria(&self) -> Criteria {
        Criteria {
            kinds: self.kind.clone(),
            verdicts: self.verdict.clone(),
            refused: self.refused,
            rule: self.rule.clone(),
            path: self.path.clone(),
            pattern: self.grep.clone(),
            with_exits: false,
        }
    }
}
