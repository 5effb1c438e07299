use std::os::unix::net::UnixDatagram;

use guard_log::Retention;
use jiff::{SignedDuration, Timestamp};

use crate::rig::*;

/// A log of 12 records, the sixth of them a refusal.
fn small_log() -> (Rig, UnixDatagram) {
    let rig = Rig::new();
    let journal = rig.listen_as_journal();
    let script = rig.session("aaaa0001");
    for number in 2..12 {
        match number {
            6 => script.deny(None, "rm -rf /", "fs.root"),
            _ => script.run(None, &format!("echo {number}")),
        };
    }
    script.end();
    rig.writer.flush(PATIENCE);
    (rig, journal)
}

/// Saves the entries as `journalctl --output json` would print them, had `uid` sent them.
fn export_heads(rig: &Rig, journal: &UnixDatagram, uid: u32) {
    let lines = journal_entries(journal).into_iter().map(|mut entry| {
        entry.insert("_UID".into(), uid.to_string());
        serde_json::to_string(&entry).unwrap() + "\r\n\r\n"
    });
    std::fs::write(rig.project.join("heads"), format!("\u{feff}{}", lines.collect::<String>()))
        .unwrap();
}

fn assert_finds(rig: &Rig, flags: &str, wanted: &str) {
    let output = rig.output(&format!("log verify {flags}"));
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.code() == Some(1) && said.contains(wanted),
        "wanted `{wanted}`: {output:?}"
    );
}

#[test]
fn an_untouched_log_passes() {
    let (rig, journal) = small_log();
    export_heads(&rig, &journal, 0);
    let said = rig.text("log verify --heads heads");
    assert!(said.contains("12 records") && said.contains("confirms all of it"), "{said}");
    assert!(!rig.text("log verify").contains("confirms"));
}

#[test]
fn each_kind_of_tampering_is_named() {
    let edited = "record 6 was edited";
    for (sql, wanted) in [
        ("UPDATE records SET verdict = 'allow' WHERE id = 6", edited),
        ("UPDATE records SET rule = NULL WHERE id = 6", edited),
        ("UPDATE records SET time = time + 1 WHERE id = 6", edited),
        ("UPDATE records SET time = 'noon' WHERE id = 6", edited),
        ("UPDATE records SET session = 'b' WHERE id = 6", edited),
        ("UPDATE records SET kind = 'exit' WHERE id = 6", edited),
        ("UPDATE records SET command = 1 WHERE id = 6", edited),
        ("UPDATE records SET subject = 'ls' WHERE id = 6", edited),
        ("UPDATE records SET detail = '{}' WHERE id = 6", edited),
        ("UPDATE records SET hash = x'00' WHERE id = 6", edited),
        ("DELETE FROM records WHERE id = 6", "record 6 was removed"),
        ("DELETE FROM records WHERE id < 4", "records 1 to 3 were removed"),
        ("DELETE FROM records WHERE id > 5", "the tail was cut off"),
        ("DELETE FROM records", "the tail was cut off"),
        (
            "UPDATE records SET id = -id WHERE id IN (6, 7); UPDATE records SET id = 13 + id WHERE id < 0",
            "out of order",
        ),
        ("UPDATE sieves SET bits = zeroblob(2000)", "hidden from queries"),
        ("DELETE FROM sieves", "hidden from queries"),
        ("DELETE FROM sessions", "removed from the list"),
        ("UPDATE sessions SET summary = json_set(summary, '$.tally.refusals', 0)", "does not fit"),
    ] {
        let (rig, _journal) = small_log();
        rig.tamper(sql);
        assert_finds(&rig, "", wanted);
    }
}

#[test]
fn only_the_journal_shows_a_log_that_was_put_back_or_replaced() {
    let (rig, journal) = small_log();
    let files = ["log.db", "log.db-wal"].map(|name| rig.folder().join(name));
    let earlier = files.clone().map(|file| std::fs::read(file).unwrap());
    rig.session("aaaa0002").deny(None, "rm -rf ~", "fs.home");
    rig.writer.flush(PATIENCE);
    export_heads(&rig, &journal, 0);
    for (file, bytes) in files.iter().zip(earlier) {
        std::fs::write(file, bytes).unwrap();
    }
    rig.text("log verify");
    assert_finds(&rig, "--heads heads", "the log ends at record 12, but the journal saw record 14");

    rig.session("aaaa0003").run(None, "true");
    assert_finds(&rig, "--heads heads", "record 14 is not the one that the journal saw");

    std::fs::remove_dir_all(rig.folder()).unwrap();
    rig.session("aaaa0004");
    assert_finds(&rig, "--heads heads", "another log of this user, with 14 records");
}

#[test]
fn heads_that_root_did_not_send_are_ignored() {
    let (rig, journal) = small_log();
    export_heads(&rig, &journal, UID);
    assert!(!rig.text("log verify --heads heads").contains("confirms"));
}

#[test]
fn old_records_go_and_the_rest_verifies() {
    let rig = Rig::with(toml::from_str("max_age_days = 7").unwrap());
    for (id, days) in [("old1", 30), ("old2", 8), ("new", 6)] {
        let started = Timestamp::now() - SignedDuration::from_hours(24 * days);
        Script::start(&rig.writer, id, UID, rig.project.clone(), started).run(None, id);
        rig.writer.flush(PATIENCE);
    }
    let sessions = rig.json("log sessions");
    assert_eq!(sessions.iter().map(|session| &session["id"]).collect::<Vec<_>>(), ["new"]);
    assert!(rig.text("log verify").contains("were pruned"));
    rig.tamper("DELETE FROM records WHERE id = (SELECT min(id) FROM records)");
    assert_finds(&rig, "", "removed");
}

#[test]
fn a_log_stays_near_its_size_and_verifies() {
    let rig = Rig::with(toml::from_str("max_size_mb = 2").unwrap());
    let script = rig.session("aaaa0001");
    for round in 0..20 {
        for number in 0..1000 {
            script.run(None, &format!("echo {round} {number:0400}"));
        }
        rig.writer.flush(PATIENCE);
    }
    let bytes: u64 = std::fs::read_dir(rig.folder())
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum();
    assert!(bytes < 5 << 20, "{bytes} bytes");
    assert!(rig.text("log verify").contains("were pruned"));
    assert_eq!(rig.json("log --grep 'echo 19 '").len(), 1000);
    assert_eq!(rig.json("log sessions")[0]["commands"], 20_000);
}

#[test]
fn a_misspelt_or_zero_limit_is_an_error() {
    for table in ["max_age = 7", "max_size_mb = 0", "max_age_days = -1"] {
        assert!(toml::from_str::<Retention>(table).is_err(), "{table}");
    }
}
