//! `guard-ebpf log verify`.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};
use guard_log::verify::{self, Findings, Heads};
use guard_log::{journal, json, table};
use guard_sys::text::count;
use guard_sys::text::{inert_path, say};
use jiff::Timestamp;

use super::log_select::{self, Source};

#[derive(clap::Args)]
pub struct Args {
    /// Take the heads from this output of `journalctl --output json`, not from this machine's journal
    #[arg(long, value_name = "FILE")]
    heads: Option<PathBuf>,
    /// Ignore the journal's heads from before this time, as after removing a log on purpose
    #[arg(long, value_name = "TIME", value_parser = log_select::time, conflicts_with = "heads")]
    since: Option<Timestamp>,
    /// Print one JSON object for each log
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let of_this_machine = args.source.from.is_empty();
    let heads = match &args.heads {
        Some(path) => {
            let read = || verify::read_heads(BufReader::new(File::open(path)?));
            read().with_context(|| inert_path(path))?
        }
        None if of_this_machine => heads_in_journal(args.since)?,
        None => Heads::new(),
    };
    let logs = args.source.logs()?;
    let mut all = logs.iter().map(|log| verify::verify(log, &heads)).collect::<Result<Vec<_>>>()?;
    let own = rustix::process::geteuid();
    for uid in
        heads.keys().filter(|uid| of_this_machine && (own.is_root() || own.as_raw() == **uid))
    {
        if all.iter().all(|findings| findings.uid.is_some_and(|found| found != *uid)) {
            all.push(Findings::of_missing_log(*uid));
        }
    }
    if all.is_empty() {
        say("no session has been recorded yet");
    }
    let mut out = Vec::new();
    for findings in &all {
        match args.json {
            true => json::write_line(&mut out, findings)?,
            false => tell(&mut out, findings)?,
        }
    }
    // A reader that has gone must not turn a problem into success.
    let _ = io::stdout().write_all(&out);
    Ok(ExitCode::from(u8::from(all.iter().any(|findings| !findings.problems.is_empty()))))
}

/// None where there is no journal or the caller may not read it, which the result then says.
fn heads_in_journal(since: Option<Timestamp>) -> Result<Heads> {
    let mut journalctl = Command::new("journalctl");
    journalctl.args(["--quiet", "--no-pager", "--output=json"]);
    journalctl.arg("--output-fields=MESSAGE_ID,_UID,GUARD_UID,GUARD_LOG,GUARD_RECORD,GUARD_HASH");
    journalctl.args(since.map(|since| format!("--since=@{}", since.as_second() + 1)));
    journalctl.args([&format!("MESSAGE_ID={}", journal::HEAD), "_UID=0"]);
    let Ok(mut child) = journalctl.stdout(Stdio::piped()).stderr(Stdio::null()).spawn() else {
        return Ok(Heads::new());
    };
    let heads = verify::read_heads(BufReader::new(
        child.stdout.take().context("journalctl has no output")?,
    ));
    child.wait()?;
    heads.context("journalctl")
}

fn tell(out: &mut impl Write, findings: &Findings) -> io::Result<()> {
    let name = findings
        .uid
        .map_or_else(|| "a log".into(), |uid| format!("the log of {}", table::user_name(uid)));
    if !findings.problems.is_empty() {
        writeln!(out, "FAILED: {name}")?;
        return findings.problems.iter().try_for_each(|problem| writeln!(out, "  {problem}"));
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
