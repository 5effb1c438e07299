//! Checks a log's hash chain, and compares it with the heads that the journal holds.

use std::collections::HashMap;
use std::io::BufRead;

use anyhow::{Context, Result};
use guard_sys::text::count;
use guard_sys::text::inert;
use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;
use serde_json::Value;

use super::block_bloom::{BLOCK, BlockBloom};
use super::journal;
use super::reader::Log;
use super::record::Kind;
use super::row::{Hash, Row, first_hash};
use super::session::{Session, Tally};
use super::store::{self, Head};

const MOST_PROBLEMS: usize = 20;

/// What the journal says about the log of each uid.
pub type Heads = HashMap<u32, Vec<Head>>;

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub uid: Option<u32>,
    pub records: u64,
    /// Records up to this one were pruned.
    pub pruned_through: u64,
    /// The newest record that a head in the journal confirms.
    pub confirmed_through: Option<u64>,
    pub last_record: u64,
    pub problems: Vec<String>,
}

impl Findings {
    pub fn of_missing_log(uid: u32) -> Self {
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

/// The heads of each uid's log, from the output of `journalctl --output json`.
pub fn read_heads(entries: impl BufRead) -> Result<Heads> {
    let mut heads: Heads = HashMap::new();
    for (index, line) in entries.lines().enumerate() {
        let line = line.with_context(|| format!("line {}", index + 1))?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            continue;
        }
        let entry: Value = serde_json::from_str(line).with_context(|| {
            format!("line {} is not from `journalctl --output json`", index + 1)
        })?;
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
        if field("MESSAGE_ID") == Some(journal::HEAD)
            && field("_UID") == Some("0")
            && let Some((uid, head)) = head()
        {
            heads.entry(uid).or_default().push(head);
        }
    }
    Ok(heads)
}

/// The heads must have been read before this is called, or they may be ahead of the log.
pub fn verify(log: &Log, heads: &Heads) -> Result<Findings> {
    let checked = log.read(|database| {
        let mut findings = Findings::default();
        let (id, uid): (String, u32) =
            database
                .query_row("SELECT id, uid FROM log", [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        findings.uid = Some(uid);
        let tallies = check_chain(database, &id, &mut findings)?;
        check_heads(database, &id, heads.get(&uid).map_or(&[], Vec::as_slice), &mut findings)?;
        if findings.problems.is_empty() {
            check_summaries(database, tallies, &mut findings)?;
        }
        let soundness: String =
            database.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        if soundness != "ok" {
            findings.add(format!("the database is damaged: {}", inert(soundness)));
        }
        Ok(findings)
    });
    match checked {
        Err(error) if store::is_damage(&error) => {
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
        let detail: super::record::Detail = serde_json::from_str(&detail).ok()?;
        Some((detail.through?, blake3::Hash::from_hex(detail.through_hash?).ok()?.into()))
    });
    Ok(pruned.unwrap_or_else(|| (0, first_hash(log))))
}

fn check_chain(
    database: &Connection,
    log: &str,
    findings: &mut Findings,
) -> Result<HashMap<String, Tally>> {
    let (mut last, mut previous) = anchor(database, log)?;
    findings.pruned_through = last;
    let mut tallies: HashMap<String, Tally> = HashMap::new();
    let mut sieve = BlockBloom::load(database, 0)?;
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
                if sieve.block != id / BLOCK {
                    sieve = BlockBloom::load(database, id / BLOCK)?;
                }
                if !sieve.covers(&row) {
                    findings.add(format!(
                        "record {id} is hidden from queries: the search index was edited"
                    ));
                }
                match row.decode() {
                    Ok(record) => tallies.entry(record.session.clone()).or_default().add(&record),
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
    Ok(tallies)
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
    mut tallies: HashMap<String, Tally>,
    findings: &mut Findings,
) -> Result<()> {
    tallies.remove("");
    let Ok(sessions) = Session::load_all(database) else {
        findings.add("the summaries of the sessions cannot be read".into());
        return Ok(());
    };
    for Session { id, tally, .. } in sessions {
        let counted = tallies.remove(&id);
        if tally.last_record > findings.last_record {
            findings.add(format!(
                "the tail was cut off: session {} reached record {}",
                inert(id),
                tally.last_record
            ));
        } else if tally.first_record > findings.pruned_through && counted != Some(tally) {
            findings.add(format!("the summary of session {} does not fit its records", inert(id)));
        }
    }
    for (id, _) in tallies
        .into_iter()
        .filter(|(_, tally)| tally.commands + tally.refusals + tally.file_changes > 0)
    {
        findings.add(format!("session {} was removed from the list of sessions", inert(id)));
    }
    Ok(())
}
