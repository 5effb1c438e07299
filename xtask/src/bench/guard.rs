//! The guard's turn: the common work, and the figures that only it has.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::missed;
use super::work::{Bench, Cost, Work};
use crate::process::output;
use crate::rig::{Cgroup, Daemon, command, status};

/// About ten times as many as the built-in packs have.
const ADDED_RULES: usize = 1000;
const SESSIONS: usize = 10;
/// A ratio up to this is within the method's noise.
const NO_GROWTH: f64 = 1.01;
/// The gate feeds its watchdog four times a second.
const WATCHDOG_WAKES: f64 = 4.0;
/// A new session has finished the work of its start after this long.
const SETTLING: Duration = Duration::from_secs(20);

/// Returns the costs of `works`, and the other figures as rows of a table.
pub fn measure(bench: &Bench, works: &[Work]) -> Result<(Vec<Cost>, Vec<String>)> {
    let service = Daemon::guard(&bench.watcher)?;
    let _sessions = DetachOnDrop;
    let mut rows = vec![time_run(bench)?];
    bench.inside.guard(&bench.user, &bench.project, "")?;
    rows.extend(idle(&service)?);
    let costs = bench.measure_each("guard-ebpf", works, Some(&service))?;
    check_that_it_saw(works)?;

    let growth = |change: &str, work: Work| -> Result<String> {
        let before = works.iter().zip(&costs).find(|(it, _)| it.name == work.name);
        let after = bench.measure(change, &work, Some(&service))?;
        let ratio = before.map_or(f64::NAN, |(_, before)| after.div_duration_f64(*before));
        let (name, miss) = (work.name, missed(ratio > NO_GROWTH));
        Ok(format!("| {name}, with {change} | {ratio:.3} times the cost{miss} | no growth |"))
    };
    let others = (1..SESSIONS).map(|number| Cgroup::create(&format!("guard-bench-{number}")));
    let others = others.collect::<Result<Vec<_>>>()?;
    for other in &others {
        other.guard(&bench.user, &bench.folder.join("empty"), "")?;
    }
    std::thread::sleep(SETTLING);
    for work in [Work::UNWATCHED, Work::RM] {
        rows.push(growth(&format!("{SESSIONS} sessions"), work)?);
    }
    drop(DetachOnDrop);

    let policy = bench.folder.join("rules.toml");
    fs::write(&policy, (0..ADDED_RULES).map(rule).collect::<String>())?;
    bench.inside.guard(&bench.user, &bench.project, &format!("--policy {}", policy.display()))?;
    std::thread::sleep(SETTLING);
    for work in [Work::RM, Work::GIT] {
        rows.push(growth(&format!("{ADDED_RULES} more rules"), work)?);
    }
    Ok((costs, rows))
}

struct DetachOnDrop;

impl Drop for DetachOnDrop {
    fn drop(&mut self) {
        let _ = command("guard-ebpf detach --all").output();
    }
}

/// A fifth of the rules are about git, as in the packs.
fn rule(number: usize) -> String {
    let program =
        if number.is_multiple_of(5) { "git".into() } else { format!("tool{}", number / 5) };
    format!(
        "[[rule]]\nid = 'r{number}'\nwhen = ['{program} verb{number} --force']\naction = 'deny'\n\
         reason = 'It is made up.'\ninstead = 'Do without.'\nmatches = ['{program} verb{number} --force']\n"
    )
}

/// A guard that lost events, or guarded nothing, would look cheap.
fn check_that_it_saw(works: &[Work]) -> Result<()> {
    let status = status()?;
    let least: u32 = works.iter().map(Work::guarded_starts).sum();
    let saw_all = status["sessions"][0]["commands"].as_u64() >= Some(least.into());
    ensure!(
        saw_all && status["controller"]["lost_events"] == 0,
        "the guard missed events: {status}"
    );
    Ok(())
}

fn time_run(bench: &Bench) -> Result<String> {
    const RUNS: u32 = 10;
    let mut run = command(&format!("guard-ebpf run --user {} --project . -- true", bench.user));
    output(run.current_dir(bench.folder.join("empty")))?;
    let began = Instant::now();
    (0..RUNS).try_for_each(|_| output(&mut run).map(drop))?;
    let mean = began.elapsed() / RUNS;
    let miss = missed(mean >= Duration::from_millis(100));
    Ok(format!("| `run -- true` in an empty project | {mean:.0?}{miss} | under 100 ms |"))
}

fn idle(service: &Daemon) -> Result<[String; 2]> {
    const PERIOD: Duration = Duration::from_secs(20);
    let wakes = || Ok::<u64, anyhow::Error>(service.threads()?.iter().map(|thread| thread.2).sum());
    std::thread::sleep(SETTLING);
    let before = wakes()?;
    std::thread::sleep(PERIOD);
    let rate = wakes()?.saturating_sub(before) as f64 / PERIOD.as_secs_f64();
    let (resident, own) = (service.megabytes("VmRSS")?, service.megabytes("RssAnon")?);
    let (wakes_missed, memory_missed) =
        (missed(rate > WATCHDOG_WAKES + 0.1), missed(resident >= 25.0));
    Ok([
        format!(
            "| Wake-ups with one idle session | {rate:.1} a second{wakes_missed} | the watchdog's {WATCHDOG_WAKES} |"
        ),
        format!(
            "| Resident with one idle session | {resident:.1} MB{memory_missed}, {own:.1} MB of it anonymous | under 25 MB |"
        ),
    ])
}
