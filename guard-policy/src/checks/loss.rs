//! What a command would destroy.

use std::fmt::Display;

use crate::LossKind;
use crate::scope::Extent;

#[derive(Clone, Debug)]
pub struct Loss {
    pub kind: LossKind,
    pub text: String,
    /// What an approval is measured against.
    pub extent: Extent,
    /// Fingerprints of what causes it, where that is not among the command's words.
    pub inputs: Vec<String>,
    /// A way to avoid it that works for these very things. It follows the rule's own advice.
    pub advice: Option<&'static str>,
}

/// A check stops counting here: the verdict is certain by then.
pub const ENOUGH: usize = 100;
const SHOWN: usize = 3;
const LONGEST_NAME: usize = 200;

impl Loss {
    /// Makes the loss of one thing, which the text names.
    pub fn one(kind: LossKind, text: impl Display) -> Vec<Self> {
        let text = text.to_string();
        vec![Self::new(kind, &text, Extent::named([&text]))]
    }

    /// Makes the loss of this many things, whichever they are.
    pub fn counted(kind: LossKind, count: usize, text: &str) -> Self {
        Self::new(kind, text, Extent::counted(count))
    }

    fn new(kind: LossKind, text: &str, extent: Extent) -> Self {
        let text = text.chars().take(4 * LONGEST_NAME).collect();
        Self { kind, text, extent, inputs: Vec::new(), advice: None }
    }

    pub fn when(lost: bool, kind: LossKind, text: impl Display) -> Vec<Self> {
        if lost { Self::one(kind, text) } else { Vec::new() }
    }

    /// Such as "4 edited files: a, b, c, …". `noun` has a `{s}` where its plural differs.
    pub fn listing(kind: LossKind, noun: &str, names: &[impl Display]) -> Vec<Self> {
        if names.is_empty() {
            return Vec::new();
        }
        let noun = noun.replace("{s}", if names.len() == 1 { "" } else { "s" });
        let short = |name: &dyn Display| name.to_string().chars().take(LONGEST_NAME).collect();
        let mut shown: Vec<String> = names.iter().take(SHOWN).map(|name| short(name)).collect();
        if names.len() > SHOWN {
            shown.push("…".to_owned());
        }
        let more = if names.len() >= ENOUGH { " or more" } else { "" };
        let text = format!("{}{more} {noun}: {}", names.len(), shown.join(", "));
        // Which names a check met before it stopped counting says nothing about the others.
        let extent = match names.len() >= ENOUGH && kind.is_project_work() {
            true => Extent::counted(names.len()),
            false => Extent::named(names.iter().map(ToString::to_string)),
        };
        vec![Self::new(kind, &text, extent)]
    }
}

impl LossKind {
    /// What lost paths of this kind are called in a [`Loss::listing`].
    pub(crate) fn noun_for_paths(self) -> &'static str {
        match self {
            Self::Protected => "protected path{s}",
            Self::Outside => "path{s} outside the project",
            Self::ToolState => "folder{s} of a tool's state",
            Self::Unknown => "path{s} that cannot be examined",
            Self::History => "git folder{s} with its history",
            Self::Work | Self::Bulk => "file{s} with work that git does not hold",
        }
    }
}
