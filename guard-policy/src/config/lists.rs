//! Regular expressions over a command's text: people's lists, and what is imported as such.

use std::borrow::Cow;

use bstr::ByteSlice;
use fancy_regex::{Regex, RegexBuilder};
use unicode_normalization::UnicodeNormalization;

use super::settings::Overrides;
use crate::text::Text;
use crate::{Decision, Error, PackInfo, RuleInfo, Verdict};

/// Steps of backtracking that one pattern may take on one text.
const BACKTRACK_BUDGET: usize = 100_000;
/// A backtracking step can scan the whole text, so the budget alone does not bound the cost.
const LONGEST_BACKTRACKED_TEXT: usize = 16 << 10;

pub struct Expression {
    regex: Regex,
    backtracks: bool,
}

pub struct OutOfBudget;

impl Expression {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let pattern = &plain_form(pattern);
        let invalid = |error| format!("`{pattern}` is not a valid regular expression: {error}");
        let mut builder = RegexBuilder::new(pattern);
        builder.backtrack_limit(BACKTRACK_BUDGET).dot_matches_new_line(true);
        let regex = builder.build().map_err(invalid)?;
        // The syntax of the linear-time engine is exactly what needs no backtracking.
        let plain = regex_syntax::parse(pattern).ok();
        if plain.as_ref().is_some_and(|plain| !can_match(plain)) {
            return Err(format!("`{pattern}` can never match"));
        }
        Ok(Self { regex, backtracks: plain.is_none() })
    }

    fn is_match(&self, text: &str) -> Result<bool, OutOfBudget> {
        if self.backtracks && text.len() > LONGEST_BACKTRACKED_TEXT {
            return Err(OutOfBudget);
        }
        self.regex.is_match(text).map_err(|_| OutOfBudget)
    }

    fn as_str(&self) -> &str {
        self.regex.as_str()
    }

    fn has_any(&self, parts: &[&str]) -> bool {
        parts.iter().any(|part| self.as_str().contains(part))
    }
}

/// What looks the same matches the same: accents are composed, and a no-break space is a space.
fn plain_form(text: &str) -> Cow<'_, str> {
    match text.is_ascii() {
        true => text.into(),
        false => text.replace('\u{a0}', " ").nfc().collect::<String>().into(),
    }
}

/// False for an empty class, and for text that must come before `^` or after `$`.
fn can_match(hir: &regex_syntax::hir::Hir) -> bool {
    use regex_syntax::hir::{Hir, HirKind, Look};
    let consumes =
        |parts: &[Hir]| parts.iter().any(|part| part.properties().minimum_len() != Some(0));
    match hir.kind() {
        HirKind::Concat(parts) => parts.iter().enumerate().all(|(at, part)| match part.kind() {
            HirKind::Look(Look::Start) => !consumes(&parts[..at]),
            HirKind::Look(Look::End) => !consumes(&parts[at + 1..]),
            _ => can_match(part),
        }),
        HirKind::Alternation(choices) => choices.iter().any(can_match),
        HirKind::Capture(group) => can_match(&group.sub),
        _ => hir.properties().minimum_len().is_some(),
    }
}

pub struct TextRule {
    pub id: String,
    pub source: String,
    pub expression: Expression,
    pub verdict: Verdict,
    pub reason: String,
    pub instead: Option<String>,
    /// Its match is only worth a line in the log: it does not lift the default verdict.
    pub remark: bool,
}

impl TextRule {
    /// Whether it can match across a pipe. One that allows must name the pipe, or `^cat .*` would
    /// allow whatever follows `cat`.
    fn is_about_pipelines(&self) -> bool {
        self.expression.has_any(&[r"\|", "[|]"])
            || self.verdict != Verdict::Allow && self.expression.has_any(&[".*", ".+"])
    }

    pub fn listed(verdict: Verdict, pattern: &str, source: String) -> Result<Self, String> {
        if pattern.contains('\u{8}') {
            return Err(r"this can never match: between double quotes `\b` is a backspace, so use single quotes".into());
        }
        let list = verdict.name();
        Ok(Self {
            id: format!("lists.{list}"),
            source,
            expression: Expression::new(pattern)?,
            verdict,
            reason: format!("The command matches `{pattern}` in the {list} list."),
            instead: (verdict != Verdict::Allow)
                .then(|| "Do without this command, or ask the user to run it.".to_owned()),
            remark: false,
        })
    }
}

#[derive(Default)]
pub struct TextPack {
    pub id: String,
    pub description: String,
    /// If there are any, the text must contain one.
    pub keywords: Vec<String>,
    /// A match exempts from this pack only.
    pub safe: Vec<Expression>,
    pub rules: Vec<TextRule>,
}

impl TextPack {
    pub fn of_lists(rules: Vec<TextRule>, file: &Text) -> Self {
        let description = format!("Patterns from {}", file.path.display());
        Self { id: "lists".to_owned(), description, rules, ..Self::default() }
    }

    /// One pattern a line, with `#` comments.
    pub fn read_list(verdict: Verdict, text: &Text) -> Result<Self, Error> {
        let mut rules = Vec::new();
        for (number, line) in (1..).zip(text.content.lines()) {
            // Files that were joined together have a byte order mark in the middle.
            let line = line.trim_start_matches('\u{feff}').trim_start();
            let escaped_space = line.trim_end().ends_with('\\') && line.ends_with(' ');
            let pattern = if escaped_space { line } else { line.trim_end() };
            if !pattern.is_empty() && !pattern.starts_with('#') {
                let source = format!("{}:{number}", text.path.display());
                let rule = TextRule::listed(verdict, pattern, source);
                rules.push(rule.map_err(|why| text.error_on_line(number, why))?);
            }
        }
        Ok(Self::of_lists(rules, text))
    }

    fn looks_at(&self, text: &str) -> bool {
        let has = |keyword: &String| text.as_bytes().contains_str(keyword);
        (self.keywords.is_empty() || self.keywords.iter().any(has))
            && !self.safe.iter().any(|safe| safe.is_match(text).unwrap_or(false))
    }
}

/// Which of a command's texts is being matched.
#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Command,
    Pipeline,
}

#[derive(Default)]
pub struct Lists(pub Vec<TextPack>);

impl Lists {
    fn rules(&self) -> impl Iterator<Item = &TextRule> {
        self.0.iter().flat_map(|pack| &pack.rules)
    }

    pub fn is_empty(&self) -> bool {
        self.rules().next().is_none()
    }

    pub fn knows(&self, id: &str) -> bool {
        self.0.iter().any(|pack| pack.id == id) || self.rules().any(|rule| rule.id == id)
    }

    /// Whether a pattern that asks or refuses mentions the program.
    pub fn object_to(&self, program: &[u8]) -> bool {
        let mentions = |rule: &TextRule| {
            let text = rule.expression.as_str().replace(r"\b", " ");
            text.split(|character: char| !character.is_alphanumeric() && !"-_".contains(character))
                .any(|word| word.as_bytes() == program)
        };
        self.rules().any(|rule| rule.verdict != Verdict::Allow && mentions(rule))
    }

    pub fn see_pipelines(&self) -> bool {
        self.rules().any(|rule| rule.is_about_pipelines())
    }

    /// A decision for each rule that matches, and whether it is only a remark.
    pub fn matches(&self, text: &str, view: View, overrides: &Overrides) -> Vec<(Decision, bool)> {
        let (text, mut found) = (&*plain_form(text), Vec::new());
        for pack in self.0.iter().filter(|pack| pack.looks_at(text)) {
            let in_view = |rule: &&TextRule| view == View::Command || rule.is_about_pipelines();
            for rule in pack.rules.iter().filter(in_view) {
                let Some(verdict) = overrides.apply(&pack.id, &rule.id, rule.verdict) else {
                    continue;
                };
                let (verdict, reason) = match rule.expression.is_match(text) {
                    Ok(false) => continue,
                    Ok(true) => (verdict, rule.reason.clone()),
                    Err(OutOfBudget) => {
                        let pattern = rule.expression.as_str();
                        (Verdict::Ask, format!("`{pattern}` ran out of budget on this command."))
                    }
                };
                let decision = Decision {
                    source: Some(rule.source.clone()),
                    instead: rule.instead.clone(),
                    response: overrides.response(&pack.id, &rule.id),
                    ..Decision::by(&rule.id, verdict, reason)
                };
                found.push((decision, rule.remark));
            }
        }
        found
    }

    pub fn describe(&self, overrides: &Overrides) -> impl Iterator<Item = PackInfo> {
        let describe = |pack: &TextPack, rule: &TextRule| RuleInfo {
            id: rule.id.clone(),
            source: rule.source.clone(),
            action: overrides.apply(&pack.id, &rule.id, rule.verdict),
            action_if: Default::default(),
            when: vec![rule.expression.as_str().to_owned()],
            unless: pack.safe.iter().map(|safe| safe.as_str().to_owned()).collect(),
            only_if: None,
            reason: rule.reason.clone(),
            instead: rule.instead.clone(),
            matches: Vec::new(),
            passes: Vec::new(),
        };
        self.0.iter().filter(|pack| !pack.rules.is_empty()).map(move |pack| PackInfo {
            id: pack.id.clone(),
            description: pack.description.clone(),
            rules: pack.rules.iter().map(|rule| describe(pack, rule)).collect(),
        })
    }
}
