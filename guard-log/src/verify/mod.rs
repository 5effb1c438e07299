//! Checks a log's hash chain, and compares it with the heads that the journal holds.

mod heads;

use std::collections::HashMap;
use std::path::PathBuf;

use guard_sys::text::{count, inert};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;

use self::heads::Heads;
use crate::block_bloom::{BLOCK, BlockBloom};
use crate::error::Result;
use crate::reader::Log;
use crate::record::{Detail, Kind};
use crate::row::{Hash, Row, first_hash};
use crate::session::{LoggedSession, SessionTotals};
use crate::store::Head;

const MOST_PROBLEMS: usize = 20;

/// Chooses the logs to check, and the heads to compare them with.
#[derive(Clone, Debug, Default)]
pub struct VerifyOptions {
    /// These folders hold copies of logs. Without any, this machine's logs are checked.
    pub copies: Vec<PathBuf>,
    /// This file holds output of `journalctl --output json`, to use in place of this machine's journal.
    pub heads_file: Option<PathBuf>,
    /// The journal's heads from before this time are ignored.
    pub since: Option<Timestamp>,
}

/// Says what the check of one log has found.
#[derive(Debug, Default, Serialize)]
pub struct Findings {
    /// The log is that of this user. It is `None` if the database is too damaged to tell.
    pub uid: Option<u32>,
    /// It holds this many records.
    pub records: u64,
    /// Records up to this one were pruned.
    pub pruned_through: u64,
    /// A head in the journal confirms the records up to this one.
    pub confirmed_through: Option<u64>,
    /// Its newest record has this id.
    pub last_record: u64,
    /// Each text describes something that is wrong. They are safe to show.
    pub problems: Vec<String>,
}

impl Findings {
    fn of_missing_log(uid: u32) -> Self {
        let problems = vec!["the journal has heads of this user's log, but the log is gone".into()];
        Self { uid: Some(uid), problems, ..Self::default() }
    }

    fn add(&mut self, problem: String) {
        match self.problems.len() {
            ..MOST_PROBLEMS => self.problems.push(problem),
            MOST_PROBLEMS => self.problems.push("and more".into()),
            _ => {}
        }
    }
}

/// Checks each log. A log that the journal knows but that is gone has findings too.
pub fn verify(options: &VerifyOptions) -> Result<Vec<Findings>> {
    let of_this_machine = options.copies.is_empty();
    // The heads are read first, or they could be ahead of the logs.
    let heads = match &options.heads_file {
        Some(path) => heads::in_file(path)?,
        None if of_this_machine => heads::in_journal(options.since)?,
        None => Heads::new(),
    };
    let mut all = Vec::new();
    for log in Log::open_all(&options.copies)? {
        all.push(verify_log(&log, &heads)?);
    }
    let caller = rustix::process::geteuid();
    for &uid in heads.keys() {
        let is_expected = of_this_machine && (caller.is_root() || caller.as_raw() == uid);
        let may_be_there = all.iter().any(|findings| findings.uid.is_none_or(|found| found == uid));
        if is_expected && !may_be_there {
            all.push(Findings::of_missing_log(uid));
        }
    }
    Ok(all)
}

fn verify_log(log: &Log, heads: &Heads) -> Result<Findings> {
    let checked = log.read(|database| {
        let mut findings = Findings::default();
        let (id, uid): (String, u32) =
            database
                .query_row("SELECT id, uid FROM log", [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        findings.uid = Some(uid);
        let all_totals = check_chain(database, &id, &mut findings)?;
        check_heads(database, &id, heads.get(&uid).map_or(&[], Vec::as_slice), &mut findings)?;
        if findings.problems.is_empty() {
            check_summaries(database, all_totals, &mut findings)?;
        }
        let soundness: String =
            database.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        if soundness != "ok" {
            findings.add(format!("the database is damaged: {}", inert(soundness)));
        }
        Ok(findings)
    });
    match checked {
        Err(error) if error.is_damage() => {
            let problems = vec![format!("the database is damaged: {}", error.root_cause())];
            Ok(Findings { problems, ..Findings::default() })
        }
        checked => checked,
    }
}

/// Where the chain begins: after what the latest prune removed. That record is itself checked.
fn anchor(database: &Connection, log: &str) -> Result<(u64, Hash)> {
    let first: Option<i64> =
        database.query_row("SELECT min(id) FROM records", [], |row| row.get(0))?;
    let select = "SELECT detail FROM records WHERE kind = ? ORDER BY id DESC LIMIT 1";
    let mut prune = None;
    if first > Some(1) {
        prune = database
            .query_row(select, [Kind::Prune.name()], |row| row.get::<_, String>(0))
            .optional()?;
    }
    let pruned = prune.and_then(|detail| {
        let detail: Detail = serde_json::from_str(&detail).ok()?;
        Some((detail.through?, blake3::Hash::from_hex(detail.through_hash?).ok()?.into()))
    });
    Ok(pruned.unwrap_or_else(|| (0, first_hash(log))))
}

fn check_chain(
    database: &Connection,
    log: &str,
    findings: &mut Findings,
) -> Result<HashMap<String, SessionTotals>> {
    let (mut last, mut previous) = anchor(database, log)?;
    findings.pruned_through = last;
    let mut all_totals: HashMap<String, SessionTotals> = HashMap::new();
    let mut bloom = BlockBloom::load(database, 0)?;
    let mut select =
        database.prepare(&format!("SELECT {}, hash FROM records ORDER BY id", Row::COLUMNS))?;
    let mut rows = select.query([])?;
    while let Some(columns) = rows.next()? {
        let (id, stored): (i64, Hash) = (columns.get(0)?, columns.get("hash").unwrap_or_default());
        findings.records += 1;
        let Some(id) = u64::try_from(id).ok().filter(|id| *id > last) else {
            findings.add(format!("record {id} was added before the start of the chain"));
            continue;
        };
        let sound = Row::read(columns).ok().filter(|row| row.hash(&previous) == stored);
        match (id - last - 1, sound) {
            (0, Some(row)) => {
                if bloom.block != id / BLOCK {
                    bloom = BlockBloom::load(database, id / BLOCK)?;
                }
                if !bloom.covers(&row) {
                    findings.add(format!(
                        "record {id} is hidden from queries: the search index was edited"
                    ));
                }
                match row.decode() {
                    Ok(record) => {
                        all_totals.entry(record.session.clone()).or_default().add(&record)
                    }
                    Err(_) => findings.add(format!("record {id} cannot be read")),
                }
            }
            (0, None) => findings.add(format!("record {id} was edited, or is out of order")),
            (1, _) => findings.add(format!("record {} was removed", id - 1)),
            _ => findings.add(format!("records {} to {} were removed", last + 1, id - 1)),
        }
        (last, previous) = (id, stored);
    }
    findings.last_record = last;
    Ok(all_totals)
}

fn check_heads(
    database: &Connection,
    log: &str,
    heads: &[Head],
    findings: &mut Findings,
) -> Result<()> {
    let (own, mut others): (Vec<&Head>, Vec<&Head>) =
        heads.iter().partition(|head| head.log == log);
    others.sort_by_key(|head| (&head.log, std::cmp::Reverse(head.id)));
    others.dedup_by_key(|head| &head.log);
    for head in others {
        findings.add(format!(
            "the journal knows another log of this user, with {}, which is gone",
            count(head.id, "record")
        ));
    }
    if let Some(newest) =
        own.iter().map(|head| head.id).max().filter(|newest| *newest > findings.last_record)
    {
        let last = findings.last_record;
        findings.add(format!("the tail was cut off: the log ends at record {last}, but the journal saw record {newest}"));
    }
    let mut select = database.prepare("SELECT hash FROM records WHERE id = ?")?;
    let mut first_changed = None;
    for head in own {
        let id = i64::try_from(head.id).unwrap_or(i64::MAX);
        match select.query_row([id], |row| Ok(row.get::<_, Hash>(0).ok())).optional()? {
            Some(hash) if hash == Some(head.hash) => {
                findings.confirmed_through = findings.confirmed_through.max(Some(head.id));
            }
            Some(_) => first_changed = Some(head.id.min(first_changed.unwrap_or(u64::MAX))),
            None => {}
        }
    }
    if let Some(id) = first_changed {
        findings.add(format!(
            "record {id} is not the one that the journal saw: the log was rewritten at or before it"
        ));
    }
    Ok(())
}

/// The summaries also show a tail that was cut carelessly, without the journal.
fn check_summaries(
    database: &Connection,
    mut all_totals: HashMap<String, SessionTotals>,
    findings: &mut Findings,
) -> Result<()> {
    all_totals.remove("");
    let Ok(sessions) = LoggedSession::load_all(database) else {
        findings.add("the summaries of the sessions cannot be read".into());
        return Ok(());
    };
    for LoggedSession { id, totals, .. } in sessions {
        let counted = all_totals.remove(&id);
        if totals.last_record > findings.last_record {
            findings.add(format!(
                "the tail was cut off: session {} reached record {}",
                inert(id),
                totals.last_record
            ));
        } else if totals.first_record > findings.pruned_through && counted != Some(totals) {
            findings.add(format!("the summary of session {} does not fit its records", inert(id)));
        }
    }
    for (id, _) in all_totals
        .into_iter()
        .filter(|(_, totals)| totals.commands + totals.refusals + totals.file_changes > 0)
    {
        findings.add(format!("session {} was removed from the list of sessions", inert(id)));
    }
    Ok(())
}
