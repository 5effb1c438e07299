//! Storing, querying and memory of the log: `cargo bench --bench log [-- EVENTS…]`.

#[path = "../tests/log/script.rs"]
mod script;
#[path = "../tests/log/story.rs"]
mod story;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use guard_log::{EventTable, Locations, Retention, Scope, Selection, SessionChoice, Writer};
use jiff::{SignedDuration, Timestamp};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rusqlite::{Connection, OpenFlags};
use script::Script;

/// With these a round of the story is a little over 1,000 events, and a session 100,000.
const COMPILATIONS: u64 = 440;
const ROUNDS: u64 = 100;
const EVENTS_IN_SESSION: u64 = 100_000;
/// The story has no controller to pace it, so it waits for the disk after this many rounds.
const ROUNDS_IN_FLIGHT: u64 = 20;

const MOST_IN_CONSOLE: u64 = 3_000_000;

const QUERIES: &[&str] = &[
    "--path src/old_cart77.c",
    "--path gen/part3/unit10_5.h",
    "--grep 'unit123_45\\.c'",
    "--grep 'terraform|kubectl'",
    "--verdict deny --session 00000003",
    "--verdict deny",
    "--rule git.force-push",
    "--since 30h --until 1795m",
    "--grep '\\d{9}'",
];

fn main() {
    let mut sizes: Vec<u64> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    if sizes.is_empty() {
        sizes = vec![1_000_000, 10_000_000];
    }
    for events in sizes {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let locations = Locations::below(folder.path());
        store(&locations, events);
        for query in QUERIES {
            let all = if query.contains("--session") { "" } else { "--session all" };
            measure(&format!("log {query} {all}"), &locations.folder(1000), 5);
        }
        measure("log --session all", &locations.folder(1000), 1);
        measure("log verify", &locations.folder(1000), 1);
        if events <= MOST_IN_CONSOLE {
            measure_console(&locations.folder(1000));
        }
    }
}

fn cpu_time(who: UsageWho) -> Duration {
    let usage = getrusage(who).unwrap();
    Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64)
}

fn peak_megabytes(pid: u32) -> Option<u64> {
    Some(procfs::process::Process::new(pid as i32).ok()?.status().ok()?.vmhwm? / 1024)
}

fn store(locations: &Locations, events: u64) {
    let retention: Retention = toml::from_str("max_size_mb = 100000").unwrap();
    let writer = Writer::start_at(locations.clone(), retention);
    let flush = || writer.flush(Duration::from_secs(600));
    let (began, cpu_before) = (Instant::now(), cpu_time(UsageWho::RUSAGE_SELF));
    let sessions = events.div_ceil(EVENTS_IN_SESSION);
    for number in 1..=sessions {
        let age = SignedDuration::from_hours(30 * (sessions - number + 1) as i64 / 2);
        let (id, started) = (format!("{number:08}"), Timestamp::now() - age);
        let script = Script::start(&writer, &id, 1000, "/home/dev/shop".into(), started);
        let mut rounds = 0;
        story::session(&script, ROUNDS, COMPILATIONS, || {
            rounds += 1;
            if rounds % ROUNDS_IN_FLIGHT == 0 {
                flush();
            }
        });
    }
    flush();
    let (wall, cpu) = (began.elapsed(), cpu_time(UsageWho::RUSAGE_SELF) - cpu_before);
    assert_eq!(writer.lost(), 0);

    let folder = locations.folder(1000);
    let files = fs::read_dir(&folder).unwrap();
    let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    let database =
        Connection::open_with_flags(folder.join("log.db"), OpenFlags::SQLITE_OPEN_READ_ONLY);
    // An exec that holds its exit is two events.
    let count = "SELECT count(*) + count(detail ->> 'duration_ns') FROM records";
    let stored: u64 = database.unwrap().query_row(count, [], |row| row.get(0)).unwrap();
    println!(
        "\n{stored} events: {:.0} a second ({:.0} a CPU second), {} bytes each, peak {} MB",
        stored as f64 / wall.as_secs_f64(),
        stored as f64 / cpu.as_secs_f64(),
        bytes / stored,
        peak_megabytes(std::process::id()).unwrap(),
    );
    println!("{:>9} {:>9} {:>8} {:>10}  command", "wall ms", "CPU ms", "peak MB", "lines");
}

/// Prints the median of `runs` runs of the whole process, then one more that is watched.
fn measure(arguments: &str, log: &Path, runs: usize) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_guard-ebpf"));
    command.args(shlex::split(arguments).unwrap()).arg("--from").arg(log).stderr(Stdio::null());
    let mut time = || {
        let (began, cpu_before) = (Instant::now(), cpu_time(UsageWho::RUSAGE_CHILDREN));
        assert!(command.stdout(Stdio::null()).status().unwrap().success());
        (began.elapsed(), cpu_time(UsageWho::RUSAGE_CHILDREN) - cpu_before)
    };
    let mut times: Vec<_> = (0..runs).map(|_| time()).collect();
    times.sort();
    let (wall, cpu) = times[runs / 2];

    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let (pid, output) = (child.id(), std::io::BufReader::new(child.stdout.take().unwrap()));
    let counter = std::thread::spawn(|| std::io::BufRead::split(output, b'\n').count());
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        peak = peak.max(peak_megabytes(pid).unwrap_or(0));
        std::thread::sleep(Duration::from_millis(2));
    }
    let lines = counter.join().unwrap();
    println!("{:>9} {:>9} {peak:>8} {lines:>10}  {arguments}", wall.as_millis(), cpu.as_millis());
}

/// Times what the console's server does for its Log, with all sessions in one table.
fn measure_console(log: &Path) {
    let scope =
        Scope { copies: vec![log.into()], sessions: SessionChoice::All, ..Scope::default() };
    let mut table = EventTable::new(Selection::new(scope).unwrap(), usize::MAX);
    let mut time = |work: &str, run: fn(&mut EventTable)| {
        let (began, cpu_before) = (Instant::now(), cpu_time(UsageWho::RUSAGE_SELF));
        run(&mut table);
        let (wall, cpu) = (began.elapsed(), cpu_time(UsageWho::RUSAGE_SELF) - cpu_before);
        let peak = peak_megabytes(std::process::id()).unwrap();
        println!(
            "{:>9} {:>9} {peak:>8} {:>10}  console: {work}",
            wall.as_millis(),
            cpu.as_millis(),
            ""
        );
    };
    time("read the first 50,000 rows", |table| assert!(!table.read_up_to(50_000).unwrap()));
    time("read the rest", |table| assert!(table.read_up_to(usize::MAX).unwrap()));
    time("search", |table| assert!(!table.search("git push").unwrap().is_empty()));
}
