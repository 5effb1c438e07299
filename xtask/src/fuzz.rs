//! Runs the parsers' property tests for minutes, with a new seed in each round.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::Value;

use crate::process::{cargo, output, target};

const CASES_IN_A_ROUND: u64 = 5000;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Parser {
    Arguments,
    Shell,
    Records,
    Messages,
    Workflows,
    Databases,
}

impl Parser {
    /// Parts of the names of its tests.
    fn tests(self) -> &'static [&'static str] {
        match self {
            Self::Arguments => &["spelling_and_order", "operands_point_at", "no_arguments_panic"],
            Self::Shell => &["no_text_panics", "no_repeated_text", "no_here_document"],
            Self::Databases => &[
                "a_string_hides",
                "no_order_of_sql",
                "postgres_replies",
                "a_mysql_response",
                "no_value_in_redis",
            ],
            Self::Records => &["any_bytes_give", "a_path_comes_back", "a_damaged_line_spares"],
            Self::Messages => &["a_damaged_request"],
            Self::Workflows => &["any_markdown", "a_placeholder_never", "a_damaged_definition"],
        }
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// All of them by default
    parsers: Vec<Parser>,
    /// For each parser
    #[arg(long, default_value_t = 10)]
    minutes: u64,
}

pub fn run(args: &Args) -> Result<()> {
    let programs = test_programs()?;
    let parsers = if args.parsers.is_empty() { Parser::value_variants() } else { &args.parsers };
    for parser in parsers {
        let (began, mut cases) = (Instant::now(), 0);
        while began.elapsed() < Duration::from_mins(args.minutes) {
            let seed = fastrand::u64(..);
            let ran = programs
                .iter()
                .map(|program| round(program, *parser, seed))
                .sum::<Result<usize>>()?;
            ensure!(ran == parser.tests().len(), "a test of {parser:?} has another name now");
            cases += ran as u64 * CASES_IN_A_ROUND;
        }
        println!("{parser:?}: {cases} cases in {:.0?}, and no failure", began.elapsed());
    }
    Ok(())
}

/// Copies, so that a build meanwhile cannot disturb the run.
fn test_programs() -> Result<Vec<PathBuf>> {
    let messages = output(&mut cargo("test --locked --workspace --no-run --message-format json"))?;
    let built = messages.lines().flat_map(serde_json::from_str::<Value>);
    let tests = built.filter(|message| message["profile"]["test"] == true);
    let folder = target().join("fuzz");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir(&folder)?;
    let copy = |(number, program): (usize, PathBuf)| {
        let copy = folder.join(number.to_string());
        Ok(fs::copy(program, &copy).map(|_| copy)?)
    };
    tests
        .filter_map(|test| Some(test["executable"].as_str()?.into()))
        .enumerate()
        .map(copy)
        .collect()
}

/// Returns how many tests passed.
fn round(program: &Path, parser: Parser, seed: u64) -> Result<usize> {
    // An endless allocation must fail the test, and not starve the machine.
    let mut tests = Command::new("prlimit");
    tests.arg("--as=4000000000").arg(program);
    tests.args(parser.tests()).arg("--test-threads=1").env("PROPTEST_RNG_SEED", seed.to_string());
    tests.env("PROPTEST_CASES", CASES_IN_A_ROUND.to_string());
    let result = tests.output().context("cannot start prlimit")?;
    let said = String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into_owned();
    ensure!(result.status.success(), "with PROPTEST_RNG_SEED={seed}: {}\n{said}", result.status);
    Ok(said.matches(" ... ok\n").count())
}
