//! `guard-ebpf trust`

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use guard_policy::PolicyRights;
use guard_policy::{KeptPolicy, Options, Person, Policy, Repair, Sources, TrustStore, Untrusted};
use guard_protocol::{Client, Request};
use guard_sys::account::Account;
use guard_sys::text::count;
use guard_sys::text::{inert, inert_path, say};

use super::policy_args::PolicyArgs;

/// Pin the project's policy file and workflows as they are now, so that they may loosen the rules
#[derive(clap::Args)]
pub struct Args {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Drop the project's pins, standing approvals and lasting grants instead
    #[arg(long, conflicts_with = "yes")]
    forget: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    guard_sys::state::refuse_if_guarded("trust a file")?;
    let account = Account::invoking()?;
    let person = guard_policy::Person::of(&account);
    let options = args.policy.options(&std::env::current_dir()?, &person)?;
    account.act(|| repair_store(&person))??;
    let status = if args.forget {
        account.act(|| forget(&options, &person))??
    } else {
        let sources = Sources::read_present(&options, &person, &PolicyRights::own(&account))?;
        account.act(|| args.pin(&sources))??
    };
    if let Some(Err(error)) = Client::find().map(|mut client| client.call(&Request::Reload)) {
        say(&format!("running sessions keep their earlier policy: {error:#}"));
    }
    Ok(status)
}

fn repair_store(person: &Person) -> Result<()> {
    if let Some(Repair { why, aside, pins }) = TrustStore::repair(person)? {
        say(&format!(
            "the trust store was damaged ({}), and is kept as {}. The new one has {} from it, and no standing approvals.",
            inert(why),
            inert_path(&aside),
            count(pins as u64, "pin")
        ));
    }
    Ok(())
}

fn forget(options: &Options, person: &Person) -> Result<ExitCode> {
    for project in &options.projects {
        TrustStore::update(person, |store| store.forget(project))?;
        writeln!(io::stdout(), "Nothing in {} is trusted any more.", inert_path(project))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn pin(&self, sources: &Sources) -> Result<ExitCode> {
        // A broken file is reported now, and not when a session starts.
        Policy::new(sources)?;
        let (person, out) = (sources.person(), &mut io::stdout().lock());
        let mut waiting = sources.untrusted();
        waiting.extend(super::trust_workflows::waiting(sources)?);
        let mut answers = Vec::new();
        for project in &sources.options().projects {
            answers.extend(self.release_earlier_rules(sources, project, out)?);
        }
        for file in waiting {
            show(&file, out)?;
            let is_trusted = self.yes || super::confirm("Trust this?")?;
            if is_trusted {
                TrustStore::update(person, |store| store.pin(&file.path, &file.digest))?;
                writeln!(out, "Trusted {} until it changes.", inert_path(&file.path))?;
            } else {
                writeln!(out, "Not trusted.")?;
            }
            answers.push(is_trusted);
        }
        if answers.is_empty() {
            writeln!(out, "Nothing in this project waits to be trusted.")?;
        }
        Ok(if answers.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    /// Offers to drop the versions of a project's policy that stay in force since they were changed
    /// during a session. Returns the answer, if there was anything to ask.
    fn release_earlier_rules(
        &self,
        sources: &Sources,
        project: &Path,
        out: &mut impl Write,
    ) -> Result<Option<bool>> {
        match KeptPolicy::read(sources.person(), project) {
            Ok(kept) => {
                let earlier = kept.map(|kept| sources.differing_from(&kept)).unwrap_or_default();
                if earlier.is_empty() {
                    return Ok(None);
                }
                writeln!(
                    out,
                    "These rules were changed or removed during a session, and are still in force."
                )?;
                for version in &earlier {
                    show(version, out)?;
                }
            }
            Err(error) => {
                writeln!(out, "The earlier rules cannot be read: {}", inert(error.to_string()))?
            }
        }
        let is_released = self.yes || super::confirm("Drop the earlier rules?")?;
        if is_released {
            KeptPolicy::release(sources.person(), project)?;
        }
        writeln!(out, "The earlier rules {}.", if is_released { "are dropped" } else { "stay" })?;
        Ok(Some(is_released))
    }
}

fn show(file: &Untrusted, out: &mut impl Write) -> io::Result<()> {
    for (path, content) in &file.files {
        writeln!(out, "{}:", inert_path(path))?;
        for line in content.lines() {
            writeln!(out, "  | {}", inert(line))?;
        }
    }
    Ok(())
}
