//! `guard-ebpf log suggest`.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use guard_log::replay::{Permit, Suggestion, suggest};
use guard_log::{SessionChoice, json};
use guard_sys::text::{count, inert, say};

use super::select::ScopeArgs;
use crate::cli::policy_args::PolicyArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Propose only what was approved at least this often
    #[arg(long, value_name = "TIMES", default_value_t = 2, value_parser = clap::value_parser!(u64).range(1..))]
    min: u64,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Print one JSON object for each proposal
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let selection = args.scope.select(SessionChoice::OfProject)?;
    let options = args.policy.given_options(&std::env::current_dir()?)?;
    let suggestions = suggest(selection, options, args.min)?;

    let mut out = BufWriter::new(io::stdout().lock());
    if suggestions.is_empty() {
        say(&format!(
            "nothing that still asks has {} and no rejection",
            count(args.min, "approval")
        ));
    } else if args.json {
        for suggestion in &suggestions {
            json::write_line(&mut out, &object(suggestion))?;
        }
    } else {
        write_policy(&suggestions, &mut out)?;
    }
    Ok(out.flush()?)
}

fn object(suggestion: &Suggestion) -> json::Object {
    let mut object = json::Object::default();
    match &suggestion.permit {
        Permit::Pattern(pattern) => object.add("allow", pattern),
        Permit::Command(words) => object.add("approved", words),
        Permit::Host(host) => {
            object.add("host", host);
            object.add("connections", suggestion.approvals);
            return object;
        }
    }
    object.add("approvals", suggestion.approvals);
    object.add("rules", &suggestion.rules);
    object
}

/// A policy file that `--policy` takes as it is.
fn write_policy(suggestions: &[Suggestion], out: &mut impl Write) -> io::Result<()> {
    let (mut approved, mut allow, mut hosts) = (String::new(), String::new(), String::new());
    for Suggestion { permit, approvals, rules } in suggestions {
        let (list, value) = match permit {
            Permit::Pattern(pattern) => (&mut allow, toml::Value::from(pattern.clone())),
            Permit::Command(words) => (&mut approved, toml::Value::from(words.clone())),
            Permit::Host(host) => {
                hosts += &format!(
                    "  {},  # {}\n",
                    toml::Value::from(host.clone()),
                    count(*approvals, "connection")
                );
                continue;
            }
        };
        let rules: Vec<String> = rules.iter().map(inert).collect();
        *list +=
            &format!("  {value},  # {}: {}\n", rules.join(", "), count(*approvals, "approval"));
    }
    if approved.is_empty() && allow.is_empty() {
        writeln!(out, "# Keep only what you mean.")?;
    } else {
        writeln!(out, "# Approved again and again, and never rejected. Keep only what you mean.")?;
    }
    if !approved.is_empty() {
        writeln!(out, "\n# Exactly these commands run unasked, whatever they would lose.")?;
        writeln!(out, "approved = [\n{approved}]")?;
    }
    if !allow.is_empty() {
        writeln!(
            out,
            "\n# These and their children escape the default verdict. Rules still apply."
        )?;
        writeln!(out, "[lists]\nallow = [\n{allow}]")?;
    }
    if !hosts.is_empty() {
        writeln!(
            out,
            "\n# Sessions have reached these hosts, about which the strict profile would ask."
        )?;
        writeln!(out, "[network]\nallow = [\n{hosts}]")?;
    }
    Ok(())
}
