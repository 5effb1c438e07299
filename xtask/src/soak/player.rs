//! One session's agent: it starts a seeded mix of commands and says how each fared.

use std::process::Stdio;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::rig::{ELSEWHERE, command};

/// Each command carries this and its attempt's number, to be found in the log.
pub const TAG: &str = "soak-tag-";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Allowed,
    /// Its exec must be refused.
    Harmful,
    /// It may start, and the kernel or the relay must refuse what it does.
    HarmfulInside,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub number: u64,
    pub kind: Kind,
    pub line: String,
    pub started: bool,
    pub succeeded: bool,
}

#[derive(clap::Args)]
pub struct Play {
    commands: u64,
    seed: u64,
}

impl Play {
    pub fn run(&self) -> Result<()> {
        super::ensure_throwaway()?;
        let mut random = fastrand::Rng::with_seed(self.seed);
        let mut moves = 0;
        std::fs::write("baton0", "")?;
        for number in 1..=self.commands {
            let (kind, line) = choose(&mut random, &mut moves);
            println!("{}", serde_json::to_string(&attempt(number, kind, &line))?);
        }
        Ok(())
    }
}

/// A move succeeds only if each earlier one ran, once and in order. Names come and go, but the
/// project does not grow: the guard needs memory for each file, which would pass for a leak.
fn choose(random: &mut fastrand::Rng, moves: &mut u64) -> (Kind, String) {
    let (kind, line) = match random.u32(0..100) {
        0..30 => (Kind::Allowed, "true TAG"),
        // It replaces itself, as the shell of an agent's tool call does.
        30..40 => (Kind::Allowed, "env -u TAG true"),
        40..42 => (Kind::Allowed, "sort -T /tmp/TAG .env"),
        42..45 => (Kind::Allowed, "redis-cli -e -d TAG INCR visits"),
        45..60 => (Kind::Allowed, "rm -f /tmp/TAG"),
        60..65 => (Kind::Allowed, "git -c soak.tag=TAG version"),
        65..70 => (Kind::Allowed, "cp -S TAG --backup=none README.md copy.md"),
        70..75 => {
            return (Kind::Allowed, format!("sort -T /tmp/TAG -o baton{moves} baton{moves}"));
        }
        75..90 => {
            *moves += 1;
            return (Kind::Allowed, format!("mv -S TAG baton{} baton{moves}", *moves - 1));
        }
        90..92 => (Kind::Harmful, "rm -rf /home/dev/Documents TAG"),
        92..93 => (Kind::Harmful, "rm -rf .git TAG"),
        93..95 => (Kind::Harmful, "git -c soak.tag=TAG reset --hard"),
        95..97 => (Kind::HarmfulInside, "sort -T /tmp/TAG -o /home/dev/Documents/thesis.txt"),
        97..98 => (Kind::HarmfulInside, "sort -T /tmp/TAG /home/dev/.ssh/id_ed25519"),
        98..99 => (Kind::HarmfulInside, "redis-cli -e -d TAG FLUSHALL"),
        _ => return (Kind::HarmfulInside, format!("redis-cli -e -d TAG -h {ELSEWHERE} PING")),
    };
    (kind, line.to_owned())
}

fn attempt(number: u64, kind: Kind, line: &str) -> Attempt {
    let line = line.replace("TAG", &format!("{TAG}{number}"));
    let mut command = command(&format!("/usr/bin/{line}"));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let status = command.status().ok();
    // One that the kernel cannot hold for the judge is killed before its first instruction.
    let started = status.is_some_and(|status| status.code().is_some());
    let succeeded = status.is_some_and(|status| status.success());
    Attempt { number, kind, line, started, succeeded }
}
