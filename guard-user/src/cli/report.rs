//! `guard-ebpf report`.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use guard_log::PhaseHistory;
use guard_log::query::LONGEST_CHAIN;
use guard_log::report::Report;
use guard_log::stream::{Cursor, Stream};
use guard_sys::account::Account;
use guard_sys::text::inert_path;

use super::log_select::{Scope, Unless};

#[derive(clap::Args)]
pub struct Args {
    /// Write the page to this file, or with - to standard output
    #[arg(long, value_name = "FILE")]
    html: PathBuf,
    #[command(flatten)]
    scope: Scope,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let selection = args.scope.select(Unless::Latest)?;
    let sessions = selection.sessions.iter().map(|(_, session)| session);
    let sessions: Vec<_> = sessions.filter(|session| args.scope.overlaps(session)).collect();
    ensure!(!selection.sessions.is_empty(), "no session has been recorded yet");
    let mut report = Report::new(sessions);
    let filter = selection.filter.clone();
    let mut stream = Stream::new(&selection.logs, filter, Cursor::default(), LONGEST_CHAIN);
    while let Some(entry) = stream.take()? {
        report.add(&entry)?;
    }
    let phases = PhaseHistory::all(&selection.sessions, |session| args.scope.overlaps(session))?;
    let mut out = BufWriter::new(create(&args.html)?);
    report.write(&mut out, &phases)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// Under sudo it uses the person's rights, since an agent may have left a symlink by that name.
fn create(path: &Path) -> Result<Box<dyn Write>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdout().lock()));
    }
    let account = Account::invoking()?;
    let open = || File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    let refused = || format!("{} cannot write {}", account.name, inert_path(path));
    Ok(Box::new(account.act(open)?.with_context(refused)?))
}
