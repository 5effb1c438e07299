//! Records as a tree: each under the command that caused it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use guard_log::record::Kind;
use guard_log::{LinkedRecord, describe};
use guard_policy::Verdict;
use guard_sys::text::inert;

use super::table::Style;

/// Deeper levels are numbered instead of being indented further.
const DEEPEST_INDENT: usize = 40;

pub struct Tree<'a> {
    style: Style<'a>,
    /// For each session in the order first seen, its nodes by record id.
    sessions: Vec<(String, BTreeMap<u64, Node>)>,
}

struct Node {
    parent: Option<u64>,
    line: String,
}

impl<'a> Tree<'a> {
    pub fn new(style: Style<'a>) -> Self {
        Self { style, sessions: Vec::new() }
    }

    /// Adds an entry and the commands that led to it. What no process did has no place here.
    pub fn add(&mut self, entry: &LinkedRecord) {
        let record = &entry.record;
        if record.detail.pid.is_none() && record.kind != Kind::Gap {
            return;
        }
        let known = self.sessions.iter().rposition(|(id, _)| *id == record.session);
        let index = known.unwrap_or_else(|| {
            self.sessions.push((record.session.clone(), BTreeMap::new()));
            self.sessions.len() - 1
        });
        let mut lineage =
            [entry].into_iter().chain(entry.chain.iter().map(|exec| &**exec)).peekable();
        while let Some(member) = lineage.next() {
            let nodes = &mut self.sessions[index].1;
            let node = nodes.entry(member.record.id);
            let node =
                node.or_insert_with(|| Node { parent: None, line: line(&self.style, member) });
            node.parent = node.parent.or(lineage.peek().map(|parent| parent.record.id));
        }
    }

    pub fn write(&self, out: &mut impl Write, name_sessions: bool) -> io::Result<()> {
        for (session, nodes) in &self.sessions {
            if name_sessions {
                writeln!(out, "session {}", inert(session))?;
            }
            let mut children: BTreeMap<Option<u64>, Vec<u64>> = BTreeMap::new();
            for (id, node) in nodes {
                children.entry(node.parent).or_default().push(*id);
            }
            let mut below = |id| children.remove(&id).unwrap_or_default().into_iter();
            // The siblings still to come at each level; a recursion could overflow the stack.
            let mut levels = vec![below(None)];
            while let Some(siblings) = levels.last_mut() {
                let Some(id) = siblings.next() else {
                    levels.pop();
                    continue;
                };
                writeln!(out, "{id:>7}  {}{}", branches(&levels[1..]), nodes[&id].line)?;
                levels.push(below(Some(id)));
            }
        }
        Ok(())
    }
}

fn branches(levels: &[impl ExactSizeIterator]) -> String {
    let Some((own, above)) = levels.split_last() else { return String::new() };
    let stems =
        above.iter().take(DEEPEST_INDENT).map(|level| if level.len() > 0 { "│  " } else { "   " });
    let depth =
        if above.len() > DEEPEST_INDENT { format!("[{}] ", levels.len()) } else { String::new() };
    stems.chain([if own.len() > 0 { "├─ " } else { "└─ " }, &depth]).collect()
}

fn line(style: &Style, entry: &LinkedRecord) -> String {
    let record = &entry.record;
    let kind = if record.kind == Kind::Exec {
        String::new()
    } else {
        format!("[{}] ", record.kind.name())
    };
    let mut notes = Vec::new();
    if record.verdict > Some(Verdict::Allow) {
        let rule = record.rule.as_ref().map(|rule| format!(": {}", inert(rule)));
        notes.push(format!("{}{}", describe::outcome(record), rule.unwrap_or_default()));
    }
    notes.extend(describe::result(entry));
    let notes = if notes.is_empty() { String::new() } else { format!("  ({})", notes.join("; ")) };
    style.painted(record, format!("{kind}{}{notes}", style.subject(record)))
}
