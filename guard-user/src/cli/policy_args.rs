//! The flags that choose a policy, shared by every command that judges.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use guard_policy::{Options, Person, Profile, Verdict, find_project, projects_around};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArgs {
    /// A folder that the agent works in; repeatable [default: the repository, else the nearest with AGENTS.md]
    #[arg(long, value_name = "DIR")]
    project: Vec<PathBuf>,
    /// A policy file, a TOML or YAML pack, or an agent's JSON permissions; repeatable
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,
    /// Under `strict`, reading runs, the sharpest tools are refused, and the rest asks
    #[arg(long, value_parser = one_of([("standard", Profile::Standard), ("strict", Profile::Strict)]))]
    profile: Option<Profile>,
    /// Regular expressions, one a line, for commands to refuse; repeatable
    #[arg(long, value_name = "FILE")]
    deny_list: Vec<PathBuf>,
    /// Regular expressions, one a line, for commands that the default does not apply to; repeatable
    #[arg(long, value_name = "FILE")]
    allow_list: Vec<PathBuf>,
    /// The verdict for a command that matches nothing
    #[arg(long, value_name = "VERDICT")]
    #[arg(value_parser = one_of([Verdict::Allow, Verdict::Ask, Verdict::Deny].map(|verdict| (verdict.name(), verdict))))]
    default: Option<Verdict>,
}

pub fn one_of<T, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync + 'static,
{
    PossibleValuesParser::new(choices.map(|(name, _)| name)).try_map(move |given| {
        let chosen = choices.iter().find(|(name, _)| *name == given);
        chosen.map(|(_, value)| *value).ok_or("no such choice")
    })
}

impl PolicyArgs {
    /// Only what the flags say, so perhaps without a project. Relative paths start at `base`.
    pub fn given_options(&self, base: &Path) -> Result<Options> {
        let absolute = |paths: &[PathBuf]| paths.iter().map(|path| base.join(path)).collect();
        let project = |given: &PathBuf| {
            let folder = base.join(given).canonicalize();
            let folder = folder.with_context(|| format!("--project {}", given.display()))?;
            ensure!(folder.is_dir(), "--project {} is not a folder", given.display());
            Ok(folder)
        };
        Ok(Options {
            projects: self.project.iter().map(project).collect::<Result<_>>()?,
            policy_files: absolute(&self.policy),
            profile: self.profile,
            deny_lists: absolute(&self.deny_list),
            allow_lists: absolute(&self.allow_list),
            default: self.default,
            phases: None,
        })
    }

    /// With the project around `cwd`, unless a flag names one.
    pub fn options(&self, cwd: &Path, person: &Person) -> Result<Options> {
        let mut options = self.given_options(cwd)?;
        if options.projects.is_empty() {
            options.projects.push(find_project(cwd, person)?);
        }
        Ok(options)
    }

    /// For commands that also make sense in a home folder, where there is no project.
    pub fn options_anywhere(&self, cwd: &Path, person: &Person) -> Result<Options> {
        let mut options = self.given_options(&std::env::current_dir()?)?;
        if options.projects.is_empty() {
            options.projects = projects_around(cwd, person)?;
        }
        Ok(options)
    }
}
