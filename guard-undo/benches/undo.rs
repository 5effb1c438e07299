//! What the undo history costs at a session's start: `cargo bench -p guard-undo --bench undo [-- FILESxBYTES… | tools]`.
//!
//! Each figure comes from a process of its own, so that its CPU time and memory are its alone.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use guard_policy::{Options, Person, Policy, Sources, Workspace};
use guard_protocol::event::SessionInfo;
use guard_sys::account::Account;
use guard_undo::{History, Limits};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

const SHAPES: [&str; 3] = ["50000x10000", "50000x1000", "500000x1000"];
const ROUNDS: usize = 3;

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    match &words[..] {
        [job, base] if job == "copy" => copy(base.as_ref()),
        [job, base] if job == "start" => start(base.as_ref()),
        [tools] if tools == "tools" => compare_homes(),
        [] => SHAPES.into_iter().try_for_each(compare).and_then(|()| compare_homes()),
        shapes => shapes.iter().try_for_each(|shape| compare(shape)),
    }
}

fn compare(shape: &str) -> Result<()> {
    let (files, bytes) = shape.split_once('x').context("expected a shape such as 50000x10000")?;
    let base = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    fill(&base.path().join("project"), files.parse()?, bytes.parse()?)?;
    println!("{files} files of {bytes} bytes");
    for _ in 0..ROUNDS {
        for (name, job) in [("cp -a", "copy"), ("first start", "start"), ("later start", "start")] {
            measure(name, job, base.path())?;
        }
        fs::remove_dir_all(base.path().join("copy"))?;
        fs::remove_dir_all(base.path().join("store"))?;
    }
    Ok(())
}

/// The same project in a bare home folder, and in one with a 2 GB `~/.claude` and a 10 GB `~/.rustup`.
fn compare_homes() -> Result<()> {
    let base = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    fill(&base.path().join("project"), 5_000, 1_000)?;
    let claude = [
        (".claude/projects", 4_000, 350_000),
        (".claude/long", 30, 15_000_000),
        (".claude/file-history", 15_000, 10_000),
    ];
    let rustup = [
        (".rustup/toolchains/stable/share/doc", 300_000, 14_000),
        (".rustup/toolchains/stable/lib", 60, 97_000_000),
    ];
    for (name, folders) in [("without", Vec::new()), ("with", [&claude[..], &rustup].concat())] {
        for (folder, files, bytes) in folders {
            fill(&base.path().join(folder), files, bytes)?;
        }
        println!("{name} the tools' folders");
        measure("first start", "start", base.path())?;
        (0..ROUNDS).try_for_each(|_| measure("later start", "start", base.path()))?;
        fs::remove_dir_all(base.path().join("store"))?;
    }
    Ok(())
}

fn measure(name: &str, job: &str, base: &Path) -> Result<()> {
    // Otherwise one job would pay for writing back another's data.
    rustix::fs::syncfs(fs::File::open(base)?)?;
    let output = Command::new(std::env::current_exe()?).arg(job).arg(base).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    print!("  {name:11}  {}", String::from_utf8_lossy(&output.stdout));
    Ok(())
}

/// Twenty files to a folder, and no two alike.
fn fill(project: &Path, files: usize, bytes: usize) -> Result<()> {
    let mut noise =
        blake3::Hasher::new().update(project.as_os_str().as_encoded_bytes()).finalize_xof();
    let mut content = vec![0; bytes];
    for number in 0..files {
        let folder = project.join(format!("package{}/module{}", number / 1000, number / 20));
        if number % 20 == 0 {
            fs::create_dir_all(&folder)?;
        }
        noise.fill(&mut content);
        fs::write(folder.join(format!("file{number}.rs")), &content)?;
    }
    Ok(())
}

fn copy(base: &Path) -> Result<()> {
    let began = Instant::now();
    let status = Command::new("cp").args(["-a", "project", "copy"]).current_dir(base).status()?;
    ensure!(status.success(), "cp failed");
    report(began.elapsed(), UsageWho::RUSAGE_CHILDREN)
}

fn start(base: &Path) -> Result<()> {
    let session = SessionInfo {
        id: format!("{:08x}", std::process::id()),
        started: jiff::Timestamp::now(),
        account: Account::invoking()?,
        projects: vec![base.join("project")],
        cgroup: PathBuf::new(),
        command: Vec::new(),
        audit: false,
    };
    let (store, limits) = (base.join("store"), Limits::default());
    let options = Options { projects: session.projects.clone(), ..Options::default() };
    let person = Person::new(session.account.uid, base.to_owned());
    let places = Workspace::new(&Policy::new(&Sources::built_in(&options, &person))?).places();
    let began = Instant::now();
    let history = History::start_in(
        store,
        session.into(),
        &places,
        limits,
        Arc::new(|_| false),
        Arc::new(|_| ()),
    )?;
    report(began.elapsed(), UsageWho::RUSAGE_SELF)?;
    ensure!(history.uncovered().is_empty(), "the baseline is incomplete");
    history.finish();
    Ok(())
}

fn report(wall: Duration, who: UsageWho) -> Result<()> {
    let usage = getrusage(who)?;
    let cpu = (usage.user_time() + usage.system_time()).num_milliseconds() as f64 / 1000.0;
    let (wall, peak) = (wall.as_secs_f64(), usage.max_rss() / 1024);
    println!("{wall:6.2} s  {cpu:6.2} s of CPU  {peak:4} MiB");
    Ok(())
}
