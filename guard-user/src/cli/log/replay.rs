//! `guard-ebpf log replay`.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use guard_log::replay::{Replay, VerdictChange};
use guard_log::{SessionChoice, json};
use guard_sys::text::{command_line, count, inert, say, shorten};

use super::select::ScopeArgs;
use crate::cli::policy_args::PolicyArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Print one JSON object for each command that would be decided differently
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let selection = args.scope.select(SessionChoice::OfProject)?;
    let replay = Replay::run(selection, args.policy.given_options(&std::env::current_dir()?)?)?;
    for warning in &replay.warnings {
        say(warning);
    }

    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        for difference in &replay.differences {
            json::write_line(&mut out, &object(difference))?;
        }
    } else {
        write_table(&replay, &mut out)?;
    }
    Ok(out.flush()?)
}

fn object(difference: &VerdictChange) -> json::Object {
    let VerdictChange { exec, before, after, unknown, times } = difference;
    let mut object = json::Object::default();
    object.add("id", exec.id);
    object.add("session", &exec.session);
    object.add_list("argv", &exec.parts());
    object.add_bytes("cwd", exec.detail.cwd.as_ref());
    object.add("count", times);
    object.add("recorded_verdict", before);
    object.add("recorded_rule", &exec.rule);
    object.add("verdict", after.verdict);
    object.add("rule", &after.rule);
    object.add("source", &after.source);
    object.add("reason", &after.reason);
    object.add("depends_on", unknown);
    object
}

fn write_table(replay: &Replay, out: &mut impl Write) -> io::Result<()> {
    let (sure, unsure): (Vec<_>, Vec<_>) =
        replay.differences.iter().partition(|difference| difference.unknown.is_none());
    let total = |group: &[&VerdictChange]| group.iter().map(|change| change.times).sum::<u64>();
    let commands = count(replay.commands, "command");
    writeln!(out, "Of {commands}, {} would be decided differently.", total(&sure))?;
    for difference in sure {
        write_row(difference, out)?;
    }
    if !unsure.is_empty() {
        writeln!(out, "{} might be, depending on state that is no longer known.", total(&unsure))?;
        for difference in unsure {
            write_row(difference, out)?;
        }
    }
    if replay.same_but_unsure > 0 {
        let same = count(replay.same_but_unsure, "unchanged verdict");
        writeln!(out, "State that is no longer known also had a part in {same}.")?;
    }
    Ok(())
}

fn write_row(difference: &VerdictChange, out: &mut impl Write) -> io::Result<()> {
    let VerdictChange { exec, before, after, unknown, times } = difference;
    let change = format!("{} -> {}", before.name(), after.verdict.name());
    let rule = after.rule.clone().or_else(|| Some(format!("was {}", exec.rule.as_ref()?)));
    let unknown = unknown.map(|unknown| format!("depends on {}", unknown.words()));
    let notes: Vec<String> = rule.into_iter().chain(unknown).map(inert).collect();
    let command = shorten(&command_line(&exec.parts()), 200);
    writeln!(out, "{times:>5}x  {change:13}  {command}  ({})", notes.join("; "))
}
