//! Reads the heads of the chains that the writer has sent to journald.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use jiff::Timestamp;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::journald;
use crate::store::Head;

/// What the journal says about the log of each uid.
pub type Heads = HashMap<u32, Vec<Head>>;

/// Reads the heads from saved output of `journalctl --output json`.
pub fn in_file(path: &Path) -> Result<Heads> {
    let file = File::open(path).map_err(|cause| Error::in_file(path, cause))?;
    parse(BufReader::new(file)).map_err(|cause| Error::in_file(path, cause))
}

/// Asks this machine's journal. There are no heads if it has none or the caller may not read it.
pub fn in_journal(since: Option<Timestamp>) -> Result<Heads> {
    let mut journalctl = Command::new("journalctl");
    journalctl.args(["--quiet", "--no-pager", "--output=json"]);
    journalctl.arg("--output-fields=MESSAGE_ID,_UID,GUARD_UID,GUARD_LOG,GUARD_RECORD,GUARD_HASH");
    if let Some(since) = since {
        journalctl.arg(format!("--since=@{}", since.as_second() + 1));
    }
    journalctl.args([&format!("MESSAGE_ID={}", journald::HEAD), "_UID=0"]);
    let Ok(mut child) = journalctl.stdout(Stdio::piped()).stderr(Stdio::null()).spawn() else {
        return Ok(Heads::new());
    };
    let output = child.stdout.take().expect("its output is piped");
    let heads = parse(BufReader::new(output));
    child.wait()?;
    heads.map_err(|cause| Error::Journalctl(Box::new(cause)))
}

/// The heads of each uid's log, from the output of `journalctl --output json`.
fn parse(entries: impl BufRead) -> Result<Heads> {
    let mut heads: Heads = HashMap::new();
    for (index, line) in entries.lines().enumerate() {
        let line = line.map_err(|cause| Error::UnreadableLine { line: index + 1, cause })?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            continue;
        }
        let entry: Value = serde_json::from_str(line)
            .map_err(|cause| Error::NotJournalOutput { line: index + 1, cause })?;
        let field = |name: &str| entry[name].as_str();
        let head = || {
            let hash = blake3::Hash::from_hex(field("GUARD_HASH")?).ok()?.into();
            let head = Head {
                log: field("GUARD_LOG")?.into(),
                id: field("GUARD_RECORD")?.parse().ok()?,
                hash,
            };
            Some((field("GUARD_UID")?.parse().ok()?, head))
        };
        // Anyone can write to the journal, but journald itself sets `_UID`.
        if field("MESSAGE_ID") == Some(journald::HEAD)
            && field("_UID") == Some("0")
            && let Some((uid, head)) = head()
        {
            heads.entry(uid).or_default().push(head);
        }
    }
    Ok(heads)
}
