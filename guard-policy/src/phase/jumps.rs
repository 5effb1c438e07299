//! Finds the detours that a phase lies on, for a person who sets it directly.

use super::definition::Definition;
use super::detour::Frame;

/// Returns the detours that the run is on in `phase`, keeping those of `frames` that hold it.
pub fn frames_at(definition: &Definition, phase: &str, mut frames: Vec<Frame>) -> Vec<Frame> {
    while let Some(frame) = frames.last() {
        let inner = match frame {
            Frame::Interrupted { phase: back, .. } => {
                definition.can_return(phase, back).then(Vec::new)
            }
            Frame::InBranch { .. } => Search::new(definition, phase).in_branch(frame),
        };
        if let Some(inner) = inner {
            return [frames, inner].concat();
        }
        frames.pop();
    }
    Search::new(definition, phase).starting_at(&definition.start, &|_| false).unwrap_or_default()
}

/// Returns whether coming to `phase` ends the innermost branch well.
pub fn ends_branch(definition: &Definition, phase: &str, frames: &[Frame]) -> bool {
    let Some(Frame::InBranch { from, transition, branch }) = frames.last() else { return false };
    let detour = definition.phases[from].transitions[*transition].detour.as_ref();
    detour.is_some_and(|detour| detour.branches[*branch].ends.iter().any(|end| end == phase))
}

/// Looks for the branches that must be entered to come to a phase.
struct Search<'a> {
    definition: &'a Definition,
    wanted: &'a str,
    /// Branches can lead into each other, and each is searched once.
    searched: Vec<Frame>,
}

impl<'a> Search<'a> {
    fn new(definition: &'a Definition, wanted: &'a str) -> Self {
        Self { definition, wanted, searched: Vec::new() }
    }

    fn in_branch(&mut self, frame: &Frame) -> Option<Vec<Frame>> {
        let Frame::InBranch { from, transition, branch } = frame else { return None };
        if self.searched.contains(frame) {
            return None;
        }
        self.searched.push(frame.clone());
        let definition = self.definition;
        let transition = &definition.phases[from].transitions[*transition];
        let detour = transition.detour.as_ref()?;
        let branch = &detour.branches[*branch];
        self.starting_at(&branch.start, &|phase| {
            [from, &transition.target].into_iter().chain(&branch.ends).any(|exit| exit == phase)
                || definition.is_failure(detour, phase)
        })
    }

    fn starting_at(&mut self, start: &str, is_exit: &dyn Fn(&str) -> bool) -> Option<Vec<Frame>> {
        let definition = self.definition;
        let (mut reached, mut entrances, mut next) = (vec![start], Vec::new(), 0);
        while let Some(&from) = reached.get(next) {
            next += 1;
            let Some(phase) = definition.phases.get(from) else { continue };
            for (transition, way) in phase.transitions.iter().enumerate() {
                let on_fail = way.detour.as_ref().and_then(|detour| detour.on_fail.as_ref());
                for to in on_fail.into_iter().chain([&way.target]) {
                    if !is_exit(to) && !reached.contains(&to.as_str()) {
                        reached.push(to);
                    }
                }
                let branches = way.detour.as_ref().map_or(0, |detour| detour.branches.len());
                let enter = |branch| Frame::InBranch { from: from.to_owned(), transition, branch };
                entrances.extend((0..branches).map(enter));
            }
        }
        if reached.contains(&self.wanted) {
            return Some(Vec::new());
        }
        entrances.into_iter().find_map(|frame| {
            let inner = self.in_branch(&frame)?;
            Some([vec![frame], inner].concat())
        })
    }
}
