//! From one phase to the next.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::condition::FACTS;
use super::definition::Transition;
use super::detour::{Arrival, Frame};
use super::jumps;
use super::run::Run;

const LARGEST_CONTEXT: usize = 64 << 10;

/// This is a change of phase that may be made, once a person has approved it if it needs that.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    /// The move leaves this phase.
    pub from: String,
    /// The move enters this phase.
    pub to: String,
    /// This event causes the move. It is `None` for a person's jump.
    pub event: Option<String>,
    /// If there is a question, a person must approve the move.
    pub question: Option<String>,
    context: Map<String, Value>,
    /// The stay, and the count of edits, at which it was proposed.
    moment: (u32, u64),
    switches_off: bool,
    arrival: Arrival,
    /// The move follows the interrupt with this name.
    interrupt: Option<String>,
}

impl Move {
    /// Returns text that differs once anything that a person would have approved has changed.
    pub fn fingerprint(&self) -> String {
        json!([self.from, self.to, self.event, self.context, self.moment]).to_string()
    }

    /// Returns whether both lead from one stay to the same phase.
    pub fn leads_like(&self, other: &Self) -> bool {
        (self.moment.0, &self.to) == (other.moment.0, &other.to)
    }
}

impl Run {
    /// Returns where `event` leads now, or why it leads nowhere. `data` is what the agent adds to
    /// the context.
    pub fn propose(&self, event: &str, data: &Map<String, Value>) -> Result<Move, String> {
        let from = self.phase_name();
        if self.progress.off {
            return Err("a person has switched phases off".to_owned());
        }
        if let Some(fact) = FACTS.iter().find(|fact| data.contains_key(**fact)) {
            return Err(format!("`{fact}` cannot be claimed: the guard sets it from what it sees"));
        }
        let mut context = self.progress.context.clone();
        context.extend(data.clone());
        if json!(context).to_string().len() > LARGEST_CONTEXT {
            return Err("the context would be larger than 64 KiB".to_owned());
        }
        let Some(known) = self.event_like(event) else {
            return Err(format!("phase `{from}` has no such event. {}", self.ways_on()));
        };
        let (transitions, mut unmet) = (self.phase().transitions.iter().enumerate(), Vec::new());
        for (index, transition) in transitions.filter(|(_, one)| one.event == known) {
            let missing = self.unmet(transition, &context);
            if missing.is_empty() {
                let arrival = self.definition.follow(from, index, &self.progress.frames)?;
                let question = transition.approval.as_ref().map(|question| match &**question {
                    "" => format!("Go on from `{from}` to `{}`?", arrival.phase),
                    question => question.to_owned(),
                });
                context.extend(transition.detour.iter().flat_map(|detour| detour.input.clone()));
                let event = Some(known.to_owned());
                return Ok(Move { event, question, context, ..self.move_to(arrival) });
            }
            unmet.extend(missing);
        }
        unmet.dedup();
        let unmet = unmet.join("; ");
        Err(format!("{known} is refused in phase `{from}`: {unmet}. {}", self.ways_on()))
    }

    /// The phase's own event that this one is taken for. A failure never takes `safe_next`.
    fn event_like(&self, event: &str) -> Option<&str> {
        let find = |is_meant: &dyn Fn(&str) -> bool| {
            self.phase().transitions.iter().map(|one| &*one.event).find(|known| is_meant(known))
        };
        find(&|known| known == event)
            .or_else(|| find(&|known| known.eq_ignore_ascii_case(event)))
            .or_else(|| {
                find(&|known| known == Transition::ANY_OTHER && !event.eq_ignore_ascii_case("FAIL"))
            })
    }

    fn move_to(&self, arrival: Arrival) -> Move {
        Move {
            from: self.phase_name().to_owned(),
            to: arrival.phase.clone(),
            event: None,
            question: None,
            context: self.progress.context.clone(),
            moment: (self.stay_number(), self.progress.evidence.edits),
            switches_off: false,
            arrival,
            interrupt: None,
        }
    }

    /// Proposes a move to any phase, whatever the transitions say. Only for a person.
    pub fn jump(&self, to: &str) -> Result<Move, String> {
        let ways = self.definition.ways();
        if !self.definition.phases.contains_key(to) {
            let phases = ways.all_from(&self.definition.start).join(", ");
            return Err(format!("there is no such phase, only {phases}"));
        }
        let frames = self.progress.frames.clone();
        if jumps::ends_branch(&self.definition, to, &frames) {
            return Ok(self.move_to(self.definition.arrive(to, frames)?));
        }
        let frames = jumps::frames_at(&self.definition, to, frames);
        Ok(self.move_to(Arrival { phase: to.to_owned(), frames, resumed: None }))
    }

    /// Proposes a move out of all phases, until the next jump. Only for a person.
    pub fn switch_off(&self) -> Move {
        Move { switches_off: true, ..self.move_to(Arrival::default()) }
    }

    /// Notes the interrupts that an edit of this file raises. A handler's own edits raise none.
    pub(super) fn raise_interrupts(&mut self, path: &Path) {
        let Some(relative) = self.relative(path) else { return };
        if self.progress.off || self.is_interrupted() {
            return;
        }
        for interrupt in &self.definition.interrupts {
            if self.progress.phase.starts_with(&interrupt.within)
                && interrupt.is_raised_by(relative)
            {
                self.progress.raised.insert(interrupt.name.clone());
            }
        }
    }

    fn is_interrupted(&self) -> bool {
        self.progress.frames.iter().any(|frame| matches!(frame, Frame::Interrupted { .. }))
    }

    /// Returns the move to the handler of an interrupt that is due. They are handled one at a time.
    pub fn interruption(&self) -> Option<Move> {
        let name = self
            .progress
            .raised
            .first()
            .filter(|_| !self.progress.off && !self.is_interrupted())?;
        let interrupt = self.definition.interrupts.iter().find(|known| known.name == *name)?;
        let mut frames = self.progress.frames.clone();
        let (phase, stay) = (self.progress.phase.clone(), self.progress.stay.clone());
        frames.push(Frame::Interrupted { phase, stay });
        let arrival = Arrival { phase: interrupt.handler.clone(), frames, resumed: None };
        let (event, interrupt) = (Some(format!("interrupt {name}")), Some(name.clone()));
        Some(Move { event, interrupt, ..self.move_to(arrival) })
    }

    /// Takes a move that this run gave.
    pub fn enter(&mut self, step: &Move) {
        let progress = &mut self.progress;
        progress.off = step.switches_off;
        if step.switches_off || !self.definition.phases.contains_key(&step.to) {
            return;
        }
        match step.arrival.resumed {
            Some(_) => progress.resumptions += 1,
            None => *progress.visits.entry(step.to.clone()).or_default() += 1,
        }
        progress.phase.clone_from(&step.to);
        progress.context.clone_from(&step.context);
        progress.frames.clone_from(&step.arrival.frames);
        // The agent may have gone on editing since the interrupt was proposed.
        if let (Some(_), Some(Frame::Interrupted { stay, .. })) =
            (&step.interrupt, progress.frames.last_mut())
        {
            stay.clone_from(&progress.stay);
        }
        progress.stay = step.arrival.resumed.clone().unwrap_or_default();
        progress.raised.retain(|name| Some(name) != step.interrupt.as_ref());
    }
}
