//! Every way from one phase to another, with those that detours and interrupts add.

use super::definition::{Definition, Transition};
use super::detour::{Detour, Join, RETURN};
use super::graph::Edge;

/// Holds the edges between a definition's phases. [`RETURN`] stands for the phase that is interrupted.
pub struct Ways(pub Vec<Edge>);

impl Definition {
    pub(super) fn ways(&self) -> Ways {
        let mut ways = Ways(Vec::new());
        for (from, phase) in &self.phases {
            for transition in &phase.transitions {
                let approval = transition.approval.iter().map(|_| "approval".to_owned());
                ways.0.push(Edge {
                    from: from.clone(),
                    to: transition.first_phase().to_owned(),
                    event: transition.event.clone(),
                    needs: transition.conditions.iter().cloned().chain(approval).collect(),
                });
            }
        }
        for transition in self.phases.values().flat_map(|phase| &phase.transitions) {
            if let Some(detour) = &transition.detour {
                self.add_joins(transition, detour, &mut ways);
            }
        }
        for interrupt in &self.interrupts {
            ways.add(RETURN, &interrupt.handler, format!("edit of {}", interrupt.files.join(", ")));
        }
        ways
    }

    /// Adds the ways on from where each branch ends or fails.
    fn add_joins(&self, transition: &Transition, detour: &Detour, ways: &mut Ways) {
        for (index, branch) in detour.branches.iter().enumerate() {
            let next = |join| {
                let next = detour.branches.get(index + 1).filter(|_| detour.join == join);
                next.map(|next| &next.start)
            };
            let is_over = |phase: &str| {
                branch.ends.iter().any(|end| end == phase) || self.is_failure(detour, phase)
            };
            let inside = ways.reached(&[&branch.start], is_over).into_iter();
            let failures: Vec<String> =
                inside.filter(|phase| self.is_failure(detour, phase)).map(Into::into).collect();
            for end in &branch.ends {
                let to = next(Join::All).unwrap_or(&transition.target);
                ways.add(end, to, format!("{} is done", branch.name));
            }
            if let Some(to) = next(Join::Any).or(detour.on_fail.as_ref()) {
                for failure in failures.iter().filter(|failure| *failure != to) {
                    ways.add(failure, to, format!("{} has failed", branch.name));
                }
            }
        }
    }
}

impl Ways {
    fn add(&mut self, from: &str, to: &str, event: String) {
        let edge = Edge { from: from.to_owned(), to: to.to_owned(), event, needs: Vec::new() };
        if !self.0.contains(&edge) {
            self.0.push(edge);
        }
    }

    /// The phases that transitions lead to from `first`, nearest first.
    pub fn reached_from<'a>(&'a self, first: &'a str) -> Vec<&'a str> {
        self.reached(&[first], |phase| phase == RETURN)
    }

    /// The phases that a run from `start` can come to, also by an interrupt, nearest first.
    pub fn all_from<'a>(&'a self, start: &'a str) -> Vec<&'a str> {
        let mut reached = self.reached(&[start, RETURN], |_| false);
        reached.retain(|phase| *phase != RETURN);
        reached
    }

    /// The phases that edges lead to from `firsts`, going no further than those that are last.
    pub fn reached<'a>(
        &'a self,
        firsts: &[&'a str],
        is_last: impl Fn(&str) -> bool,
    ) -> Vec<&'a str> {
        let (mut reached, mut next) = (firsts.to_vec(), 0);
        while let Some(&name) = reached.get(next) {
            for edge in self.0.iter().filter(|edge| edge.from == name && !is_last(name)) {
                if !reached.contains(&edge.to.as_str()) {
                    reached.push(&edge.to);
                }
            }
            next += 1;
        }
        reached
    }
}
