//! Ways out of a phase that lead back: an interrupt, a fork, and another definition that is invoked.

use std::path::Path;

use bstr::ByteSlice;
use gix::glob::wildmatch::Mode;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::definition::{Definition, Transition};
use super::evidence::Stay;
use crate::bytes::{file_name, path_bytes};

/// As a transition's target, it leads back to the phase that was interrupted.
pub const RETURN: &str = "$return";

/// Takes the work to a phase of its own when a certain file is edited.
#[derive(Clone, Debug)]
pub struct Interrupt {
    pub name: String,
    /// Globs from a project's root. One without a slash matches a name in any folder.
    pub files: Vec<String>,
    pub handler: String,
    /// It applies in the phases whose names begin so, which are those of its own definition.
    pub within: String,
}

impl Interrupt {
    pub fn is_raised_by(&self, relative: &Path) -> bool {
        self.files.iter().any(|glob| {
            let stem = glob.trim_end_matches('/');
            let matches = |text: &[u8]| {
                let glob = stem.strip_prefix("./").unwrap_or(stem);
                gix::glob::wildmatch(glob.into(), text.as_bstr(), Mode::NO_MATCH_SLASH_LITERAL)
            };
            if glob.ends_with('/') {
                relative.ancestors().skip(1).any(|folder| matches(path_bytes(folder)))
            } else {
                matches(path_bytes(relative)) || !glob.contains('/') && matches(file_name(relative))
            }
        })
    }
}

/// Branches that are worked through in turn, before a transition reaches its target.
#[derive(Clone, Debug, Default)]
pub struct Detour {
    /// The definition whose phases become the one branch, once it has been read.
    pub invokes: Option<String>,
    pub branches: Vec<Branch>,
    pub join: Join,
    /// Without this phase, the work ends where it has failed.
    pub on_fail: Option<String>,
    /// Values that the context gets at the start.
    pub input: Map<String, Value>,
}

#[derive(Clone, Debug)]
pub struct Branch {
    pub name: String,
    pub start: String,
    /// It has succeeded when it comes to one of these phases, which is then not entered.
    pub ends: Vec<String>,
}

/// How many branches must succeed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Join {
    #[default]
    All,
    Any,
}

/// A detour that a run is on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Frame {
    /// The counts of the stay are kept, so that an interrupt renews no limit.
    Interrupted { phase: String, stay: Stay },
    /// The transition is the one with this index in the phase `from`.
    InBranch { from: String, transition: usize, branch: usize },
}

/// Where a move ends, and the detours that the run is then on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arrival {
    pub phase: String,
    pub frames: Vec<Frame>,
    /// An interrupted stay that goes on.
    pub resumed: Option<Stay>,
}

impl Definition {
    /// Returns where the transition with this index leads from the phase `from`.
    pub(super) fn follow(
        &self,
        from: &str,
        index: usize,
        frames: &[Frame],
    ) -> Result<Arrival, String> {
        let (transition, mut frames) = (&self.phases[from].transitions[index], frames.to_vec());
        if let Some(first) = transition.detour.as_ref().and_then(|detour| detour.branches.first()) {
            frames.push(Frame::InBranch { from: from.to_owned(), transition: index, branch: 0 });
            return Ok(Arrival { phase: first.start.clone(), frames, resumed: None });
        }
        self.arrive(&transition.target, frames)
    }

    /// Ends each branch that ends at `phase`, and goes on to what comes after it.
    pub(super) fn arrive(&self, phase: &str, mut frames: Vec<Frame>) -> Result<Arrival, String> {
        let mut phase = phase.to_owned();
        while let Some(frame) = frames.pop() {
            let next = match &frame {
                Frame::Interrupted { phase: back, stay } if phase == RETURN => {
                    return Ok(Arrival {
                        phase: back.clone(),
                        frames,
                        resumed: Some(stay.clone()),
                    });
                }
                Frame::Interrupted { phase: back, .. } if self.can_return(&phase, back) => {
                    Next::Stay
                }
                Frame::Interrupted { .. } => Next::Leave(phase.clone()),
                Frame::InBranch { from, transition, branch } => {
                    self.after(from, &self.phases[from].transitions[*transition], *branch, &phase)
                }
            };
            match (next, frame) {
                (Next::Leave(to), _) => phase = to,
                (Next::Branch(start), Frame::InBranch { from, transition, branch }) => {
                    frames.push(Frame::InBranch { from, transition, branch: branch + 1 });
                    return Ok(Arrival { phase: start, frames, resumed: None });
                }
                (_, frame) => {
                    frames.push(frame);
                    break;
                }
            }
        }
        if phase == RETURN {
            return Err("no interrupt has led here, so there is no phase to return to".to_owned());
        }
        Ok(Arrival { phase, frames, resumed: None })
    }

    fn after(&self, from: &str, transition: &Transition, branch: usize, phase: &str) -> Next {
        let Some(detour) = &transition.detour else { return Next::Leave(phase.to_owned()) };
        let has_succeeded = detour.branches[branch].ends.iter().any(|end| end == phase);
        if !has_succeeded && !self.is_failure(detour, phase) {
            let has_left = [from, &transition.target, RETURN].contains(&phase);
            return if has_left { Next::Leave(phase.to_owned()) } else { Next::Stay };
        }
        match detour.branches.get(branch + 1) {
            Some(next) if has_succeeded == (detour.join == Join::All) => {
                Next::Branch(next.start.clone())
            }
            _ if has_succeeded => Next::Leave(transition.target.clone()),
            _ => Next::Leave(detour.on_fail.as_deref().unwrap_or(phase).to_owned()),
        }
    }

    pub(super) fn is_failure(&self, detour: &Detour, phase: &str) -> bool {
        detour.on_fail.as_deref() == Some(phase) || self.is_failed_end(phase)
    }

    /// Whether it is a final phase with a name such as `failed`.
    pub(super) fn is_failed_end(&self, name: &str) -> bool {
        let own_name = name.rsplit('/').next().unwrap_or(name);
        own_name.to_ascii_lowercase().starts_with("fail")
            && self.phases.get(name).is_some_and(|phase| phase.is_final)
    }

    /// Whether `$return` can still come, before the work is `back` by a way of its own.
    pub(super) fn can_return(&self, from: &str, back: &str) -> bool {
        self.ways().reached(&[from], |phase| [RETURN, back].contains(&phase)).contains(&RETURN)
    }
}

/// What coming to a phase means for the innermost detour.
enum Next {
    Stay,
    /// The next branch begins in this phase.
    Branch(String),
    /// The detour is over, and the work goes to this phase.
    Leave(String),
}
