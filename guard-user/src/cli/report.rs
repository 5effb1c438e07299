//! `guard-ebpf report`.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use guard_console::HtmlReport;
use guard_log::SessionChoice;
use guard_sys::account::Account;
use guard_sys::text::inert_path;

use super::log::select::ScopeArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Write the page to this file, or with - to standard output
    #[arg(long, value_name = "FILE")]
    html: PathBuf,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let report = HtmlReport::read(args.scope.select(SessionChoice::Latest)?)?;
    let mut out = BufWriter::new(create(&args.html)?);
    report.write(&mut out)?;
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
