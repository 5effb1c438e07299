//! The one judge: the gate, `check`, the hooks and MCP all come here.
//!
//! `decide` takes each name of a program through the packs' rules, follows launchers to what they
//! run, matches people's lists, and falls back on the default verdict.

mod approved;

mod doubt;
mod exception;
mod fallback;
mod forecast;
mod git;
mod launch;
mod listed;
mod replay;

mod trusted;

use std::cell::{Cell, RefCell};

use bstr::{BString, ByteSlice};

use crate::bytes::base_name;
use crate::checks::{self, Loss, RuleInput};
use crate::context::{ExecContext, Nobody, Site};
use crate::pack::Rule;
use crate::pack::catalog::Tool;
use crate::pack::grammar::Arguments;
use crate::shell::Budget;
use crate::workspace::LedgerView;
use crate::{
    ApprovedParent, Caller, Command, Decision, Effect, Forecast, InheritedTrust, Policy, Scope,
    Verdict, Workspace,
};

/// Launchers, aliases and shells may nest this deeply.
const DEEPEST: u8 = 16;
/// One question may examine this many programs.
const MOST_EXAMINED: usize = 20_000;

struct Judge<'a> {
    policy: &'a Policy,
    workspace: &'a Workspace,
    ledger: LedgerView<'a>,
    /// If set, no state is read, and the rules whose words match are collected here.
    probe: Option<RefCell<Vec<String>>>,
    forecast: RefCell<Forecast>,
    budget: Budget,
    examined: Cell<usize>,
    read_state: Cell<bool>,
    approved_parents: Option<Vec<ApprovedParent>>,
    /// The questions about launched commands that their launcher has yet to take up.
    launched_questions: RefCell<Vec<Decision>>,
}

/// What has been found out about one command so far.
#[derive(Default)]
struct Findings {
    /// The weightiest ask or deny.
    objection: Option<Decision>,
    /// A rule or a list that allows it, so that the default verdict does not apply.
    consent: Option<Decision>,
    /// A match that is only worth a line in the log.
    remark: Option<Decision>,
    /// It does nothing but start other commands, which are judged by themselves.
    is_wrapper: bool,
    effects: RefCell<Vec<Effect>>,
}

impl Findings {
    fn add(&mut self, decision: Decision) {
        match (&mut self.objection, decision.verdict) {
            (_, Verdict::Allow) => {
                if self.consent.is_none() {
                    self.consent = Some(decision);
                }
            }
            (Some(known), Verdict::Ask) if known.verdict == Verdict::Ask => {
                known.join(with_scope(decision));
            }
            (Some(known), verdict) if known.verdict >= verdict => {}
            _ => self.objection = Some(with_scope(decision)),
        }
    }

    /// Takes the decision about a command that this one runs.
    fn add_inner(&mut self, decision: Decision) {
        // A script that an interpreter runs has no exec of its own.
        if decision.effects.contains(&Effect::DestroysData) {
            self.effects.get_mut().push(Effect::DestroysData);
        }
        if decision.verdict != Verdict::Allow {
            self.add(decision);
        }
    }
}

/// A question that no pack's rule has raised is told from others by its reason, which names the pattern.
fn with_scope(mut decision: Decision) -> Decision {
    if decision.scope == Scope::default() {
        let reason = decision.reason.as_deref().unwrap_or_default();
        decision.scope.add_rule(decision.rule.as_deref().unwrap_or_default(), &[reason]);
    }
    decision
}

impl Policy {
    /// Decides whether a command may run. This changes nothing: if the command is then let run,
    /// the effects of the decision go to [`Workspace::before_run`].
    pub fn judge(&self, command: &Command, caller: &dyn Caller, workspace: &Workspace) -> Decision {
        let judge =
            Judge { approved_parents: caller.approved_parents(), ..Judge::new(self, workspace) };
        judge.rule_on_exec(command, caller)
    }
}

impl<'a> Judge<'a> {
    fn new(policy: &'a Policy, workspace: &'a Workspace) -> Self {
        Self {
            policy,
            workspace,
            ledger: LedgerView::new(workspace),
            probe: None,
            forecast: RefCell::default(),
            budget: Budget::default(),
            examined: Cell::new(0),
            read_state: Cell::new(false),
            approved_parents: None,
            launched_questions: RefCell::default(),
        }
    }

    fn probing(policy: &'a Policy, workspace: &'a Workspace) -> Self {
        Self { probe: Some(RefCell::default()), ..Self::new(policy, workspace) }
    }

    /// Decides on a command that is about to start, and adds what the ledger would need.
    fn rule_on_exec(self, command: &Command, caller: &dyn Caller) -> Decision {
        let mut decision = self.decide(command, &ExecContext::new(caller, &command.cwd, false));
        decision.effects.extend(self.ledger.into_effects());
        decision
    }

    fn decide(&self, command: &Command, context: &ExecContext) -> Decision {
        self.weigh(command, context).0
    }

    /// The decision, and whether the command is only a wrapper.
    fn weigh(&self, command: &Command, context: &ExecContext) -> (Decision, bool) {
        let context = &ExecContext {
            typed: if context.launched { context.typed } else { &command.argv },
            ..*context
        };
        let args = command.argv.get(1..).unwrap_or_default();
        let called = command
            .argv
            .first()
            .map(|program| base_name(program).trim_start_with(|first| first == '-'));
        let (mut found, mut is_wrapper) = (Findings::default(), None);
        let earlier_questions = self.launched_questions.borrow().len();
        // A multi-call program acts on argv[0], whatever its file is named.
        let by_argv = called.filter(|called| !command.names.iter().any(|name| name == called));
        for name in command.names.iter().map(|name| name.as_slice()).chain(by_argv) {
            let consent = found.consent.take();
            found.is_wrapper = false;
            self.examine(name, args, context, &mut found);
            self.match_lists(name, command, context, &mut found);
            let vouches = Some(name) != by_argv && !self.is_disguise(name, command);
            found.consent = consent.or(found.consent.take().filter(|_| vouches));
            is_wrapper = is_wrapper.max(vouches.then_some(found.is_wrapper));
        }
        // Shell text yields only its weightiest decision, but one answer lets all of it run.
        let questions = self.launched_questions.borrow_mut().split_off(earlier_questions);
        if found.objection.is_some() {
            for question in questions {
                found.add(question);
            }
        }
        found.is_wrapper = is_wrapper.unwrap_or(false);
        let mut effects = found.effects.take();
        effects.dedup();
        let is_wrapper = found.is_wrapper;
        let mut decision =
            self.unless_trusted(command, context, self.conclude(command, context, found));
        if context.launched && decision.verdict == Verdict::Ask {
            self.launched_questions.borrow_mut().push(decision.clone());
        }
        effects.append(&mut decision.effects);
        // Nobody is invited to open what an agent wants to delete.
        if decision.verdict == Verdict::Deny
            && !effects.iter().any(|effect| matches!(effect, Effect::DeletesJudged(_)))
        {
            decision.closed_path =
                decision.closed_path.or_else(|| effects.iter().find_map(Effect::opened_path));
        }
        let may_open = decision.verdict == Verdict::Ask || decision.covers_children;
        effects.retain(|effect| may_open || !effect.needs_approval());
        (Decision { effects, ..decision }, is_wrapper)
    }

    /// Whether the file is really another known program, as with a symlink from `ls` to `sed`.
    fn is_disguise(&self, name: &[u8], command: &Command) -> bool {
        let catalog = &self.policy.catalog;
        let others = command.names.iter().filter(|other| *other != name);
        others.filter_map(|other| catalog.tool(other)).any(|tool| {
            let is_same = catalog.tool(name).is_some_and(|own| own.name == tool.name);
            !is_same
                && tool.alias.is_none()
                && tool.grammar.iter().all(|syntax| syntax.runs.is_none())
        })
    }

    fn conclude(&self, command: &Command, context: &ExecContext, found: Findings) -> Decision {
        let decision = match (found.objection, found.consent) {
            (Some(objection), _) => objection,
            (None, Some(consent)) => return Decision { covers_children: true, ..consent },
            (None, None) if found.is_wrapper || context.launched => Decision::plain(Verdict::Allow),
            (None, None) => self.fall_back(command, context),
        };
        match decision.verdict {
            Verdict::Allow => found.remark.unwrap_or(decision),
            Verdict::Ask => self.unless_approved(command, context, with_scope(decision)),
            Verdict::Deny => decision,
        }
    }

    /// Takes one name of a program through the rules, and on to what it launches.
    fn examine(&self, name: &[u8], args: &[BString], context: &ExecContext, found: &mut Findings) {
        self.examined.set(self.examined.get() + 1);
        if context.depth > DEEPEST || self.examined.get() > MOST_EXAMINED {
            let why = format!(
                "It nests more than {DEEPEST} launchers, or runs more than {MOST_EXAMINED} commands."
            );
            return found.add(
                Decision::by("limits.nesting", Verdict::Ask, why)
                    .or_else("Run the commands directly."),
            );
        }
        let catalog = &self.policy.catalog;
        if let Some(subcommand) = name.strip_prefix(b"git-").filter(|_| !catalog.has_built_in(name))
        {
            self.examine(b"git", &[&[subcommand.into()], args].concat(), &context.deeper(), found);
        }
        for tool in catalog.tools(name) {
            self.examine_as(tool, args, context, found);
        }
    }

    fn examine_as(
        &self,
        tool: &Tool,
        args: &[BString],
        context: &ExecContext,
        found: &mut Findings,
    ) {
        let (arguments, effects) = (Arguments::read(&tool.grammar, args), RefCell::default());
        let input = RuleInput {
            policy: self.policy,
            workspace: self.workspace,
            ledger: &self.ledger,
            forecast: &self.forecast,
            is_unfenced: &|context| self.is_unfenced(context),
            context,
            program: &tool.name,
            args,
            arguments: &arguments,
            effects: &effects,
        };
        if tool.name == "git" {
            self.prepare_git(&input, found);
        }
        let asks_for_help = arguments.has("help") && !matches!(input.program, "find" | "dd");
        for rule in tool.rules.matching(&tool.name, &arguments) {
            if (!asks_for_help || rule.entry.action == Verdict::Allow)
                && let Some(decision) = self.apply(rule, &input)
            {
                found.add(decision);
            }
        }
        let unfenced = context.unfenced || effects.borrow().contains(&Effect::OpensMachine);
        if context.site == Site::Here {
            found.effects.get_mut().extend(effects.take());
        }
        self.follow(&RuleInput { context: &ExecContext { unfenced, ..*context }, ..input }, found);
        if let Some((other, first)) = tool.alias.as_ref().and_then(|words| words.split_first()) {
            let first = first.iter().map(|word| word.as_str().into());
            let args: Vec<BString> = first.chain(args.iter().cloned()).collect();
            self.examine(other.as_bytes(), &args, &context.deeper(), found);
        }
    }

    fn apply(&self, rule: &Rule, input: &RuleInput) -> Option<Decision> {
        let (entry, overrides) = (&rule.entry, &self.policy.overrides);
        if entry.host_only
            && matches!(input.context.site, Site::NewContainer | Site::RunningContainer)
        {
            return None;
        }
        if let Some(matched) = &self.probe {
            if rule
                .check
                .is_none_or(|check| check.reads_state || !checks::run(check.kind, input).is_empty())
            {
                matched.borrow_mut().push(rule.id.clone());
            }
            return None;
        }
        let is_lifted = exception::lifts(rule, input);
        let in_force = |action| {
            let verdict = overrides.apply(&rule.pack, &rule.id, action)?;
            Some(if is_lifted { Verdict::Allow } else { verdict })
        };
        let may_be_relayed = entry.relayed.is_some() && !rule.tightens_only;
        let Some(usual) = in_force(entry.action) else {
            if may_be_relayed {
                input.effect(Effect::DestroysData);
            }
            return None;
        };
        if may_be_relayed && usual == Verdict::Ask && checks::drops_test_database(input) {
            return None;
        }
        let mut scope = Scope::default();
        let mut instead = entry.instead.clone();
        let (verdict, loss) = match rule.check {
            None => (usual, None),
            Some(check) => {
                let verdict = |loss: &Loss| {
                    entry
                        .action_if
                        .get(&loss.kind)
                        .and_then(|action| in_force(*action))
                        .unwrap_or(usual)
                };
                self.read_state.update(|read| read || check.reads_state);
                let mut losses = checks::run(check.kind, input);
                losses.sort_by_key(|loss| std::cmp::Reverse((verdict(loss), loss.kind)));
                for loss in &losses {
                    scope.add_loss(loss.kind, &loss.extent);
                    scope.add_inputs(&loss.inputs);
                }
                if let Some((usual, advice)) = instead.as_mut().zip(losses.first()?.advice) {
                    *usual = format!("{usual} {advice}");
                }
                let texts: Vec<&str> = losses.iter().map(|loss| loss.text.as_str()).collect();
                (verdict(losses.first()?), Some(texts.join("; ")))
            }
        };
        if verdict == Verdict::Allow && rule.tightens_only {
            return None;
        }
        if entry.opens_machine && !rule.tightens_only {
            input.effect(Effect::OpensMachine);
        }
        if may_be_relayed {
            input.effect(Effect::DestroysData);
        }
        // Where the default asks too, the command must not start unasked.
        let is_relayed = may_be_relayed
            && verdict == Verdict::Ask
            && self.policy.settings().default_verdict() == Verdict::Allow
            && entry.relayed.is_some_and(|relayed| checks::relayed::is_read(input, relayed));
        if verdict == Verdict::Ask {
            scope.add_rule(&rule.id, input.args);
        }
        let exception =
            (verdict != Verdict::Allow).then(|| exception::offer(rule, input, &scope)).flatten();
        Some(Decision {
            scope,
            is_relayed,
            exception: exception.map(Box::new),
            source: Some(rule.source.clone()),
            instead: instead.filter(|_| verdict != Verdict::Allow),
            loss: loss.filter(|_| verdict != Verdict::Allow),
            response: overrides.response(&rule.pack, &rule.id).or(entry.response),
            ..Decision::by(&rule.id, verdict, &entry.reason)
        })
    }

    /// Whether a person has let, or will be asked to let, this command change the machine.
    fn is_unfenced(&self, context: &ExecContext) -> bool {
        let opens = |parent: &Command| {
            let decision = Judge::new(self.policy, self.workspace)
                .decide(parent, &ExecContext::new(&Nobody, &parent.cwd, false));
            decision.effects.contains(&Effect::OpensMachine)
        };
        context.unfenced
            || context.caller.inherited_trust() == InheritedTrust::Approved
                && context.caller.parents().iter().any(opens)
    }
}
