//! `guard-ebpf log verify`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use guard_log::{Findings, VerifyOptions, describe, json, verify};
use guard_sys::text::{count, say};
use jiff::Timestamp;

use super::select::{self, SourceArgs};

#[derive(clap::Args)]
pub struct Args {
    /// Take the heads from this output of `journalctl --output json`, not from this machine's journal
    #[arg(long, value_name = "FILE")]
    heads: Option<PathBuf>,
    /// Ignore the journal's heads from before this time, as after removing a log on purpose
    #[arg(long, value_name = "TIME", value_parser = select::time, conflicts_with = "heads")]
    since: Option<Timestamp>,
    /// Print one JSON object for each log
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let options =
        VerifyOptions { copies: args.source.from, heads_file: args.heads, since: args.since };
    let all = verify(&options)?;
    if all.is_empty() {
        say("no session has been recorded yet");
    }
    let mut out = Vec::new();
    for findings in &all {
        if args.json {
            json::write_line(&mut out, findings)?;
        } else {
            tell(&mut out, findings)?;
        }
    }
    // A reader that has gone must not turn a problem into success.
    let _ = io::stdout().write_all(&out);
    let is_sound = all.iter().all(|findings| findings.problems.is_empty());
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn tell(out: &mut impl Write, findings: &Findings) -> io::Result<()> {
    let name = findings
        .uid
        .map_or_else(|| "a log".into(), |uid| format!("the log of {}", describe::user_name(uid)));
    if !findings.problems.is_empty() {
        writeln!(out, "FAILED: {name}")?;
        for problem in &findings.problems {
            writeln!(out, "  {problem}")?;
        }
        return Ok(());
    }
    writeln!(out, "ok: {name} is an unbroken chain of {}", count(findings.records, "record"))?;
    if findings.pruned_through > 0 {
        writeln!(out, "  records up to {} were pruned", findings.pruned_through)?;
    }
    match findings.confirmed_through {
        Some(id) if id == findings.last_record => writeln!(out, "  the journal confirms all of it"),
        Some(id) => {
            writeln!(out, "  the journal confirms it up to record {id} of {}", findings.last_record)
        }
        None if rustix::process::geteuid().is_root() => {
            writeln!(
                out,
                "  no heads were found in the journal, so a cut-off tail or a rewrite could go unseen"
            )
        }
        None => writeln!(
            out,
            "  the journal's heads were not compared; run this with sudo to find a cut-off tail"
        ),
    }
}
