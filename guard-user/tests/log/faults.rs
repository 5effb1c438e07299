use std::fs::{self, File};
use std::sync::atomic::{AtomicBool, Ordering};

use guard_log::Log;
use guard_log::{Retention, Writer};
use jiff::Timestamp;
use rustix::fs::{FlockOperation, fcntl_lock};

use crate::rig::*;

fn lost_in_gaps(rig: &Rig) -> u64 {
    rig.json("log --session all --kind gap").iter().map(|gap| gap["count"].as_u64().unwrap()).sum()
}

#[test]
fn a_refusal_is_stored_without_a_flush() {
    let rig = Rig::new();
    rig.session("a1").deny(None, "rm -rf /", "fs.root");
    eventually("the refusal shows", || {
        !rig.command("log --verdict deny").output().unwrap().stdout.is_empty()
    });
}

#[test]
fn several_writers_keep_one_chain_while_it_is_read() {
    let rig = Rig::new();
    rig.session("first");
    rig.writer.flush(PATIENCE);
    let done = AtomicBool::new(false);
    let write = |id: &str| {
        let writer = Writer::start_at(rig.locations.clone(), Retention::default());
        let script = Script::start(&writer, id, UID, rig.project.clone(), Timestamp::now());
        for _ in 0..20 {
            for _ in 0..250 {
                script.run(None, "true");
            }
            writer.flush(PATIENCE);
        }
    };
    std::thread::scope(|scope| {
        let writers = ["a", "b", "c", "d"].map(|id| scope.spawn(move || write(id)));
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                rig.text("log verify");
            }
        });
        let ends = writers.map(|writer| writer.join());
        done.store(true, Ordering::Relaxed);
        assert!(ends.iter().all(Result::is_ok));
    });
    assert_eq!(rig.json("log --session all --kind exec").len(), 20_000);
    rig.text("log verify");
}

#[test]
fn no_lock_that_a_reader_can_take_stops_the_writer() {
    let rig = Rig::new();
    let script = rig.session("a1");
    rig.writer.flush(PATIENCE);
    let open =
        ["", "log.db", "log.db-wal"].map(|name| File::open(rig.folder().join(name)).unwrap());
    for file in &open {
        file.lock().unwrap();
        fcntl_lock(file, FlockOperation::LockShared).unwrap();
    }
    for _ in 0..10_000 {
        script.run(None, "true");
    }
    assert_eq!(rig.json("log sessions")[0]["commands"], 10_000);
    assert_eq!(
        fs::read_dir(rig.folder()).unwrap().count(),
        3,
        "only the writers' lock lies beside them"
    );
}

#[test]
fn a_read_that_a_checkpoint_overtakes_is_made_again() {
    let rig = Rig::new();
    let script = rig.session("a1");
    rig.writer.flush(PATIENCE);
    let mut tries = 0;
    let read = Log { folder: rig.folder() }.read(|database| {
        tries += 1;
        let count: u64 =
            database.query_row("SELECT count(*) FROM records", [], |row| row.get(0))?;
        for _ in 0..if tries == 1 { 66 } else { 0 } {
            script.exec(
                None,
                vec![vec![b' '; 1 << 20].into()],
                ruling(guard_policy::Verdict::Allow, true, "", ""),
            );
            rig.writer.flush(PATIENCE);
        }
        Ok(count)
    });
    assert_eq!((read.unwrap(), tries), (67, 2));
}

#[test]
fn while_the_writer_is_held_up_every_event_is_stored_or_counted() {
    let rig = Rig::new();
    let script = rig.session("a1");
    rig.writer.flush(PATIENCE);
    let other_writer = File::open(rig.folder().join("lock")).unwrap();
    other_writer.lock().unwrap();
    for _ in 0..80_000 {
        script.run(None, "true");
    }
    script.deny(None, "rm -rf /", "fs.root");
    drop(other_writer);
    let stored = rig.json("log sessions")[0]["commands"].as_u64().unwrap();
    assert!(rig.writer.lost() > 0);
    assert_eq!((stored + rig.writer.lost(), lost_in_gaps(&rig)), (80_001, rig.writer.lost()));
    assert_eq!(rig.json("log --verdict deny").len(), 1);
}

#[test]
fn refusals_and_the_gap_outlast_a_failing_disk_and_the_controller() {
    let rig = Rig::new();
    let journal = rig.listen_as_journal();
    fs::write(&rig.locations.users, "a file in the folder's way").unwrap();
    let outgoing = Writer::start_at(rig.locations.clone(), Retention::default());
    let script = Script::start(&outgoing, "a1", UID, rig.project.clone(), Timestamp::now());
    for _ in 0..5 {
        script.run(None, "true");
    }
    script.deny(None, "rm -rf /", "fs.root");
    outgoing.flush(PATIENCE);
    assert_eq!(outgoing.lost(), 5);

    fs::remove_file(&rig.locations.users).unwrap();
    rig.session("a2").run(None, "true");
    assert_eq!(lost_in_gaps(&rig), 5);
    assert_eq!(rig.json("log --session a1 --verdict deny").len(), 1);
    rig.text("log verify");
    let entries = journal_entries(&journal);
    assert_eq!(entries.iter().filter(|entry| entry.contains_key("GUARD_VERDICT")).count(), 1);
}

#[test]
fn writing_recovers_by_itself() {
    let rig = Rig::new();
    fs::write(&rig.locations.users, "a file in the folder's way").unwrap();
    rig.session("a1").run(None, "true");
    eventually("the loss is counted", || rig.writer.lost() == 1);
    fs::remove_file(&rig.locations.users).unwrap();
    eventually("the gap shows", || {
        !rig.command("log --kind gap").output().unwrap().stdout.is_empty()
    });
}

#[test]
fn a_stalled_journal_costs_only_journal_entries() {
    let rig = Rig::new();
    let journal = rig.listen_as_journal();
    let script = rig.session("a1");
    for _ in 0..3000 {
        script.deny(None, "rm -rf /", "fs.root");
    }
    assert_eq!(rig.json("log --verdict deny").len(), 3000);
    let refusals = || {
        journal_entries(&journal).iter().filter(|entry| entry.contains_key("GUARD_VERDICT")).count()
    };
    assert_eq!(
        (refusals() as u64 + rig.writer.lost(), lost_in_gaps(&rig)),
        (3000, rig.writer.lost())
    );
    script.deny(None, "rm -rf /", "fs.root");
    rig.writer.flush(PATIENCE);
    assert_eq!(refusals(), 1);
}

#[test]
fn a_write_cut_off_anywhere_leaves_a_log_that_opens_and_goes_on() {
    let rig = Rig::new();
    let script = rig.session("a1");
    for _ in 0..5 {
        for _ in 0..50 {
            script.run(None, "true");
        }
        rig.writer.flush(PATIENCE);
    }
    let whole = fs::read(rig.folder().join("log.db-wal")).unwrap();
    for length in (0..whole.len()).step_by(whole.len() / 13) {
        let copy = Rig::new();
        fs::create_dir_all(copy.folder()).unwrap();
        fs::copy(rig.folder().join("log.db"), copy.folder().join("log.db")).unwrap();
        fs::write(copy.folder().join("log.db-wal"), [&whole[..length], &[0x55; 5000]].concat())
            .unwrap();
        copy.text("log verify");
        copy.session("a2").run(None, "after");
        assert_eq!(copy.json("log --grep after").len(), 1);
        copy.text("log verify");
    }
}

#[test]
fn a_damaged_log_is_set_aside_and_a_later_format_is_left_alone() {
    let rig = Rig::new();
    let script = rig.session("a1");
    rig.tamper("PRAGMA user_version = 2");
    script.run(None, "true");
    assert!(String::from_utf8_lossy(&rig.output("log").stderr).contains("format 2"));
    assert_eq!(rig.writer.lost(), 1);

    fs::write(rig.folder().join("log.db"), [7; 8192]).unwrap();
    assert_eq!(rig.output("log verify").status.code(), Some(1));
    script.run(None, "after");
    assert!(rig.text("log --session all").contains("the log was damaged, and is kept as damaged-"));
    assert_eq!(rig.json("log --grep after").len(), 1);
}
