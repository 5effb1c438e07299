//! The shape of a definition, for diagrams.

use serde::{Deserialize, Serialize};

use super::Definition;
use super::detour::RETURN;

/// A graph holds the phases of a definition and the transitions between them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    /// This is the definition's name.
    pub name: String,
    /// The first phase leads the list, and the others follow by their distance from it.
    pub phases: Vec<String>,
    /// The work may end in these phases.
    pub finals: Vec<String>,
    /// Each edge is one transition. `$return` at one end stands for the phase that is interrupted.
    pub edges: Vec<Edge>,
}

/// An edge is a transition from one phase to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// It leaves this phase.
    pub from: String,
    /// It enters this phase.
    pub to: String,
    /// This event takes it.
    pub event: String,
    /// These are the names of its conditions, and `approval` if a person must agree.
    pub needs: Vec<String>,
}

impl Definition {
    /// Returns the phases that can be reached, with their transitions.
    pub fn graph(&self) -> Graph {
        let mut graph = Graph { name: self.name.clone(), ..Graph::default() };
        let ways = self.ways();
        graph.phases = ways.all_from(&self.start).into_iter().map(Into::into).collect();
        for name in graph.phases.iter().map(String::as_str).chain([RETURN]) {
            let edges = ways.0.iter().filter(|edge| edge.from == name);
            graph.edges.extend(edges.cloned());
        }
        // The end of a branch is not that of the work.
        let transitions = self.phases.values().flat_map(|phase| &phase.transitions);
        let branches = transitions.flat_map(|way| &way.detour).flat_map(|detour| &detour.branches);
        let ends: Vec<&String> = branches.flat_map(|branch| &branch.ends).collect();
        let is_final = |name: &&String| self.phases[*name].is_final && !ends.contains(name);
        graph.finals = graph.phases.iter().filter(is_final).cloned().collect();
        graph
    }
}

impl Graph {
    /// Returns the source of a Mermaid diagram, in which the `current` phase stands out.
    pub fn mermaid(&self, current: Option<&str>) -> String {
        let mut text = String::from("stateDiagram-v2\n");
        let mut line = |line: String| text.push_str(&format!("    {line}\n"));
        for name in self.phases.iter().filter(|name| self.id(name) != **name) {
            line(format!("state \"{}\" as {}", label(name), self.id(name)));
        }
        if self.edges.iter().any(|edge| edge.from == RETURN) {
            line(format!("state \"any phase\" as {}", self.id(RETURN)));
        }
        if let Some(first) = self.phases.first() {
            line(format!("[*] --> {}", self.id(first)));
        }
        for Edge { from, to, event, needs } in &self.edges {
            let needs: Vec<String> = needs.iter().map(|need| label(need)).collect();
            let needs =
                if needs.is_empty() { String::new() } else { format!(" [{}]", needs.join(", ")) };
            line(format!("{} --> {}: {}{needs}", self.id(from), self.id(to), label(event)));
        }
        for name in &self.finals {
            line(format!("{} --> [*]", self.id(name)));
        }
        if let Some(current) = current {
            line("classDef current font-weight:bold,stroke-width:3px".to_owned());
            line(format!("class {} current", self.id(current)));
        }
        text
    }

    /// The name itself, unless Mermaid would read it as syntax.
    fn id(&self, name: &str) -> String {
        const KEYWORDS: &str =
            "state note class classdef style direction default end as click href scale hide";
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
            && !KEYWORDS.split(' ').any(|keyword| name.eq_ignore_ascii_case(keyword));
        match self.phases.iter().position(|phase| phase == name) {
            Some(index) if !is_plain => format!("_{index}"),
            None if name == RETURN => "_any".to_owned(),
            _ => name.to_owned(),
        }
    }
}

fn label(text: &str) -> String {
    let shown = |character: char| match character.is_alphanumeric() || " _-.".contains(character) {
        true => character.to_string(),
        false => format!("#{};", u32::from(character)),
    };
    text.chars().map(shown).collect()
}
