//! Rules on a tool call under a session's policy.
//!
//! The judging happens in this process: root's controller does not parse an agent's shell text.

use std::path::{Path, PathBuf};

use guard_policy::hook_settings::hook_files;
use guard_policy::tool_call::{Finding, Objection, ToolJudge};
use guard_policy::{Caller, Decision, Policy, Verdict, Workspace};
use guard_protocol::{Client, HookCall, HookQuery, HookRefusal, Reply, Request, SessionContext};
use guard_sys::text::shorten;

use super::edits::weakens_hooks;
use super::error::{HookError, Result};
use super::phase::ask_phase;
use super::tools::Tool;
use super::wording::describe;
use super::{Agent, Answer};

/// The older ones are in the log.
const MOST_PASSED_ON: usize = 10;

/// The session that the hook runs in, or that its editor's terminals have joined.
pub struct GuardingSession<'a> {
    pub agent: Agent,
    /// The tool's folder, or after a tool the agent's.
    pub cwd: &'a Path,
    pub projects: &'a [PathBuf],
}

/// Only the session knows which processes it started, so signals are left to it.
struct Member;

impl Caller for Member {
    fn started_by_sessions(&self, _pid: u32) -> bool {
        true
    }
}

impl GuardingSession<'_> {
    /// `Done` says that no session is guarding.
    fn ask(&self, query: HookQuery) -> Result<Reply> {
        let marker = self.agent.terminal_marker().map(str::to_owned);
        let may_be_guarded = marker.is_some() || guard_sys::state::inside_session();
        let Some(mut client) = may_be_guarded.then(Client::find).flatten() else {
            return Ok(Reply::Done);
        };
        // A command that starts in a project without a session is not guarded by another's.
        let others = self.projects.iter().filter(|_| matches!(query, HookQuery::Unseen)).cloned();
        let folders = [guard_policy::real_path(self.cwd, true)].into_iter().chain(others).collect();
        Ok(client.call(&Request::Hook(Box::new(HookCall { marker, folders, query })))?)
    }

    /// `None` if no session is guarding.
    /// The phase sees a call only while it `is_new`, so that it counts once.
    pub fn rule_on(&self, tool: &Tool, is_new: bool) -> Result<Option<Answer>> {
        let Reply::SessionContext(Some(session)) = self.ask(HookQuery::SessionContext)? else {
            return Ok(None);
        };
        let (policy, workspace) = load(&session)?;
        let tools = ToolJudge {
            policy: &policy,
            workspace: &workspace,
            caller: &Member,
            gated: true,
            hook_files: &hook_files(policy.projects(), policy.person()),
            weakens_hooks: &|path| weakens_hooks(path, &tool.input),
        };
        let mut finding = tools.judge(&tool.name, &tool.actions, self.cwd);
        let is_denied = matches!(&finding, Finding::Objection(objection) if objection.decision.verdict == Verdict::Deny);
        if session.has_phases
            && is_new
            && !is_denied
            && let Some(objection) = ask_phase(&tools, tool, self.cwd, &session.id)?
        {
            finding = Finding::Objection(objection.into());
        }
        Ok(Some(match finding {
            Finding::Trusted => Answer::Trusted,
            Finding::Clear => Answer::NoObjection,
            Finding::Objection(_) if session.audit => Answer::NoObjection,
            // An answer in the agent would not open the path. The session keeps a question instead.
            Finding::Objection(objection)
                if objection.decision.verdict == Verdict::Ask
                    && objection.decision.closed_path.is_none() =>
            {
                Answer::Ask(describe(&objection))
            }
            Finding::Objection(objection) => Answer::Deny(self.report(*objection)?),
        }))
    }

    /// Has the session log and count the refusal. Returns the message for the agent.
    fn report(&self, Objection { argv, decision }: Objection) -> Result<String> {
        const MOST_WORDS: usize = 64;
        const LONGEST_WORD: usize = 1000;
        let argv = guard_policy::redact::argv(&argv);
        let argv = argv
            .iter()
            .take(MOST_WORDS)
            .map(|word| shorten(&word.to_string(), LONGEST_WORD).into());
        let Decision { rule, reason, loss, instead, closed_path, response, .. } = decision;
        // The request is JSON.
        let closed_path = closed_path.filter(|path| path.to_str().is_some());
        let (argv, cwd) = (argv.collect(), self.cwd.to_owned());
        match self.ask(HookQuery::Refused(HookRefusal {
            argv,
            cwd,
            rule,
            reason,
            loss,
            instead,
            closed_path,
            response,
        }))? {
            Reply::Told(message) => Ok(message),
            _ => Err(HookError::SessionEnded),
        }
    }

    /// What the kernel has refused since a hook last asked.
    pub fn news(&self) -> Result<Option<String>> {
        let Reply::Refusals(refusals) = self.ask(HookQuery::Unseen)? else { return Ok(None) };
        let older = refusals.len().saturating_sub(MOST_PASSED_ON);
        let more =
            (older > 0).then(|| format!("guard-ebpf: {older} earlier refusals are left out."));
        let lines: Vec<String> = more
            .into_iter()
            .chain(refusals.into_iter().skip(older).map(|refusal| refusal.message))
            .collect();
        Ok((!lines.is_empty()).then(|| lines.join("\n")))
    }
}

/// Builds the policy and the workspace that a session has.
pub fn load(session: &SessionContext) -> Result<(Policy, Workspace), guard_policy::Error> {
    let policy = Policy::new(&session.sources)?;
    let workspace = Workspace::new(&policy);
    workspace.load_ledger(session.ledger.as_bytes());
    for place in &session.added {
        workspace.add_place(place.clone());
    }
    Ok((policy, workspace))
}
