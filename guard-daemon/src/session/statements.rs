//! Rules on the statements that the relay holds, and takes them to a person.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use guard_policy::approval::{SessionApproval, digest};
use guard_policy::databases::Destruction;
use guard_policy::{Command, Decision, Scope, Verdict, redact};
use guard_protocol::Question;
use guard_protocol::event::{Answer, Ruling, What};
use guard_protocol::relay::{DatabaseClient, Reply};
use guard_sys::process::{self, Handle};
use guard_sys::text::inert;

use super::asking;
use super::commands::{Commands, KnownCommand, actor};
use super::core::Core;
use super::databases::subject_of;
use super::refusals::Refusals;

/// Each waiting statement takes one of its user's connections to the control socket. Past this many
/// waiting questions, a session's further statements are refused at once and kept.
const MOST_WAITING: usize = 32;
const TURN: Duration = Duration::from_millis(200);

pub struct Statements {
    pub core: Arc<Core>,
    pub commands: Arc<Commands>,
    pub refusals: Arc<Refusals>,
}

/// Statements that wait for their verdict.
struct Held<'a> {
    client: DatabaseClient,
    destruction: &'a Destruction,
    /// A person is asked about this command. Where one has left its question to the relay, it is that one.
    asked: Arc<KnownCommand>,
    parents: Vec<Command>,
    decision: Decision,
}

impl Statements {
    /// It can wait for a person, until the relay `has_left`.
    pub fn rule_on(
        &self,
        client: DatabaseClient,
        destruction: &Destruction,
        has_left: &dyn Fn() -> bool,
    ) -> Reply {
        let held = self.judge(client, destruction);
        let last_line = match held.decision.verdict {
            Verdict::Deny if !self.core.info.audit => String::new(),
            Verdict::Ask if !self.core.info.audit && !self.is_approved(&held) => {
                let kept =
                    asking::take_kept_answer(&self.core, &held.asked.command, &held.decision);
                let (question, answer) = kept.map_or_else(
                    || self.ask(&held, has_left),
                    |(question, answer)| (question.id, answer),
                );
                if answer.approves() {
                    self.keep_approval(&held, &answer);
                    return self.let_run(held);
                }
                let Some(line) = asking::last_line(question, &answer) else {
                    self.log(&held, Ruling::of(held.decision.clone(), false));
                    return Reply::Refuse(
                        "guard-ebpf: the statement no longer waits for a person".into(),
                    );
                };
                format!("\n  {line}")
            }
            _ => return self.let_run(held),
        };
        let text = format!("refused {}{last_line}", held.explanation());
        let (message, response) =
            self.refusals.announce(held.decision.rule.as_deref(), text, held.decision.response);
        self.log(
            &held,
            Ruling { response: Some(response), ..Ruling::of(held.decision.clone(), false) },
        );
        // Some programs put words of their own in place of the database's error.
        self.refusals.tell(self.refusals.stderr_of(&subject_of(client)), &message);
        self.refusals.respond(client.pid, response);
        Reply::Refuse(format!("guard-ebpf: {message}"))
    }

    fn judge<'a>(&self, client: DatabaseClient, destruction: &'a Destruction) -> Held<'a> {
        // The command that has connected must be known first.
        self.core.host.collect_events();
        let mut chain = self.commands.chain(client.command);
        if chain.is_empty() {
            let argv = process::read_words(client.pid, "cmdline").unwrap_or_default();
            let command = Command::typed(argv, &self.core.view_of(client.pid).cwd());
            chain.push(KnownCommand::new(command, 0, [0, 0]).into());
        }
        let is_settled = chain.iter().any(|known| known.destroys_data.get().is_some());
        let position = chain.iter().rposition(|known| known.unasked.get().is_some()).unwrap_or(0);
        let asked = chain[position].clone();
        let decision = if is_settled && !destruction.lost.is_empty() {
            Decision::by("approved", Verdict::Allow, "This was settled at the command line.")
        } else {
            self.core.rules().policy.judge_statement(
                destruction,
                &asked.command,
                asked.unasked.get().map(Box::as_ref),
            )
        };
        let parents = chain[position + 1..].iter().map(|known| known.command.clone()).collect();
        Held { client, destruction, asked, parents, decision }
    }

    fn is_approved(&self, Held { asked, decision, .. }: &Held) -> bool {
        let covers = |approved: &Scope| match asked.unasked.get() {
            Some(_) => approved.covers_rules(&decision.scope),
            None => approved.covers(&decision.scope),
        };
        let digest = digest(&asked.command);
        asked.approved_statements.lock().iter().any(covers)
            || self.core.saved(|saved| {
                saved
                    .approvals
                    .iter()
                    .any(|approval| approval.digest == digest && covers(&approval.scope))
            })
    }

    fn ask(&self, held: &Held, has_left: &dyn Fn() -> bool) -> (u32, Answer) {
        let (core, decision) = (&self.core, &held.decision);
        let question = Question {
            rule: decision.rule.clone(),
            reason: decision.reason.clone(),
            loss: decision.loss.as_deref().map(redact::text),
            no_undo: Some("the guard keeps no copy of a database".into()),
            digest: Some(digest(&held.asked.command)),
            scope: Some(decision.scope.clone()),
            ..asking::about(core, &held.asked.command, &held.parents)
        };
        let Some(seconds) = asking::time_to_wait(core, MOST_WAITING) else {
            return (asking::put(core, question, None), Answer::TimedOut);
        };
        let (sender, answers) = mpsc::channel();
        let waiter = asking::waiter(Handle::open(held.client.pid), seconds, move |settlement| {
            _ = sender.send(settlement.answer)
        });
        let id = asking::put(core, question, Some(waiter));
        let stderr = self.refusals.stderr_of(&subject_of(held.client));
        self.refusals.tell(stderr, &asking::waiting_text(id, seconds, &held.explanation()));
        loop {
            match answers.recv_timeout(TURN) {
                Ok(answer) => return (id, answer),
                // A driver that gives up after a time of its own will try again, so the question stays.
                Err(mpsc::RecvTimeoutError::Timeout) if has_left() => {
                    core.host.questions().stop_waiting(id)
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return (id, Answer::Withdrawn),
            }
        }
    }

    fn keep_approval(&self, Held { asked, decision, .. }: &Held, answer: &Answer) {
        asked.approved_statements.lock().push(decision.scope.clone());
        if *answer != Answer::Once {
            let approval =
                SessionApproval { digest: digest(&asked.command), scope: decision.scope.clone() };
            self.core.amend(|saved| saved.approvals.push(approval));
        }
    }

    fn let_run(&self, held: Held) -> Reply {
        self.log(&held, Ruling::of(held.decision.clone(), true));
        Reply::Pass
    }

    fn log(&self, Held { client, destruction, asked, .. }: &Held, ruling: Ruling) {
        self.core.emit(What::Statement {
            actor: actor(&subject_of(*client), asked.command.cwd.clone()),
            database: destruction.database.clone(),
            statement: destruction.statement.clone(),
            loss: (!destruction.lost.is_empty()).then(|| destruction.loss()),
            ruling,
        });
    }
}

impl Held<'_> {
    fn explanation(&self) -> String {
        let what = format!("a statement in {}", inert(self.destruction.place()));
        Ruling::of(self.decision.clone(), false).explain(&what, self.decision.loss.as_deref())
    }
}
