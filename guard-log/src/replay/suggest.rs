//! Proposes the narrowest policy that would have spared a person their repeated approvals.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BString, ByteSlice};
use guard_policy::{Options, Profile, Terminal, Verdict};

use super::{ReplayContext, ReplayContexts, command_of, hosts, is_redacted};
use crate::error::Result;
use crate::record::{Answer, Kind, LogRecord};
use crate::selection::Selection;

/// The rule of a question that only the default verdict raised.
const DEFAULT_RULE: &str = "default";
/// In bytes. A longer command is a script that will not come again.
const LONGEST: usize = 1000;

/// Holds an addition to a policy that lets commands run unasked.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permit {
    /// This pattern is for `[lists] allow`, which lifts only the default verdict.
    Pattern(String),
    /// These words are for `approved`, which lifts a rule's question for exactly these arguments.
    Command(Vec<String>),
    /// This host and port are for `[network] allow`.
    Host(String),
}

/// Proposes one addition to a policy.
pub struct Suggestion {
    /// This is what to add.
    pub permit: Permit,
    /// It would have spared this many approvals. For a host, this counts the connections.
    pub approvals: u64,
    /// These rules asked.
    pub rules: BTreeSet<String>,
}

/// Proposes what to allow, from the selected commands that a person approved at least `least` times
/// and never rejected. The most frequent comes first. The hosts that the sessions have reached
/// follow. `options` give the policy of today.
pub fn suggest(mut selection: Selection, options: Options, least: u64) -> Result<Vec<Suggestion>> {
    selection.filter.kinds = vec![Kind::Exec];
    selection.filter.verdicts = vec![Verdict::Ask];
    let mut contexts = ReplayContexts::new(options.clone());
    let mut answers = Answers::default();
    selection.visit(0, |entry, session| answers.add(&entry.record, contexts.of(session)?))?;
    let strict = ReplayContexts::new(Options { profile: Some(Profile::Strict), ..options });
    let host = |(host, approvals)| Suggestion {
        permit: Permit::Host(host),
        approvals,
        rules: BTreeSet::new(),
    };
    let hosts = hosts::reached(&mut selection, strict)?.into_iter().map(host);
    Ok(answers.suggestions(least).into_iter().chain(hosts).collect())
}

#[derive(Default)]
struct Answers {
    /// Approvals of what only the default verdict asked about, by the text that lists see.
    unlisted: BTreeMap<String, u64>,
    ruled: BTreeMap<Vec<String>, (u64, BTreeSet<String>)>,
    rejected_texts: BTreeSet<String>,
    rejected_commands: BTreeSet<Vec<String>>,
}

impl Answers {
    /// Takes an exec whose verdict was `ask`.
    fn add(&mut self, exec: &LogRecord, context: &ReplayContext) -> Result<()> {
        let command = command_of(exec);
        let text = context.policy.text_for_lists(&command, &context.workspace);
        let words = plain_words(&command.argv);
        if exec.detail.answer == Some(Answer::Rejected) {
            self.rejected_texts.insert(text);
            self.rejected_commands.extend(words);
            return Ok(());
        }
        let fit = !exec.objected_to() && !is_redacted(exec) && exec.subject.len() <= LONGEST;
        let (Some(words), Some(rule), true) = (words, &exec.rule, fit) else { return Ok(()) };
        let today = context
            .account
            .act(|| context.policy.judge(&command, &Terminal, &context.workspace))?;
        let is_settled = match today.verdict {
            Verdict::Allow => today.covers_children,
            verdict => verdict == Verdict::Deny,
        };
        if is_settled {
            // The policy allows it already, or nothing that could be proposed would.
        } else if rule == DEFAULT_RULE {
            *self.unlisted.entry(text).or_default() += 1;
        } else {
            let (approvals, rules) = self.ruled.entry(words).or_default();
            *approvals += 1;
            rules.insert(rule.clone());
        }
        Ok(())
    }

    /// What was approved at least `least` times and never rejected, the most frequent first.
    fn suggestions(mut self, least: u64) -> Vec<Suggestion> {
        let by_default = |(pattern, approvals)| Suggestion {
            permit: Permit::Pattern(pattern),
            approvals,
            rules: [DEFAULT_RULE.to_owned()].into(),
        };
        let mut all: Vec<_> = self.patterns().into_iter().map(by_default).collect();
        self.ruled.retain(|words, _| !self.rejected_commands.contains(words));
        all.extend(self.ruled.into_iter().map(|(words, (approvals, rules))| Suggestion {
            permit: Permit::Command(words),
            approvals,
            rules,
        }));
        all.retain(|suggestion| suggestion.approvals >= least);
        all.sort_by_key(|suggestion| std::cmp::Reverse(suggestion.approvals));
        all
    }

    /// Commands that differ only after a subcommand share a pattern, unless it would also let in
    /// one that was rejected.
    fn patterns(&self) -> Vec<(String, u64)> {
        let mut families: BTreeMap<&str, Vec<(&str, u64)>> = BTreeMap::new();
        for (text, approvals) in &self.unlisted {
            if !self.rejected_texts.contains(text) {
                families.entry(family(text)).or_default().push((text, *approvals));
            }
        }
        let mut patterns = Vec::new();
        for members in families.into_values() {
            let shared = members.iter().map(|(text, _)| *text).reduce(shared_words).unwrap_or("");
            let lets_in = |rejected: &String| shared_words(shared, rejected) == shared;
            if members.len() > 1 && !self.rejected_texts.iter().any(lets_in) {
                let approvals = members.iter().map(|(_, approvals)| approvals).sum();
                patterns.push((format!("^{}( |$)", regex::escape(shared)), approvals));
            } else {
                let exact = |(text, approvals)| (format!("^{}$", regex::escape(text)), approvals);
                patterns.extend(members.into_iter().map(exact));
            }
        }
        patterns
    }
}

/// The arguments with the program's base name, if a person could read them in a policy file.
fn plain_words(argv: &[BString]) -> Option<Vec<String>> {
    let plain = |word: &BString| {
        let word = word.to_str().ok()?;
        (!word.chars().any(guard_sys::text::acts_on_display)).then(|| word.to_owned())
    };
    let mut words: Vec<String> = argv.iter().map(plain).collect::<Option<_>>()?;
    let program = words.first_mut()?;
    program.drain(..program.rfind('/').map_or(0, |slash| slash + 1));
    Some(words)
}

/// The program and its subcommand, or the whole text if its second word is not like one.
fn family(text: &str) -> &str {
    let mut words = text.split(' ');
    let (program, second) = (words.next().unwrap_or(""), words.next().unwrap_or(""));
    let is_subcommand = second.starts_with(|first: char| first.is_ascii_lowercase())
        && second.chars().all(|letter| letter.is_ascii_lowercase() || letter == '-');
    if is_subcommand { &text[..program.len() + 1 + second.len()] } else { text }
}

/// The whole words with which both begin.
fn shared_words<'a>(one: &'a str, other: &str) -> &'a str {
    let same = one.split(' ').zip(other.split(' ')).take_while(|(own, others)| own == others);
    let length: usize = same.map(|(word, _)| word.len() + 1).sum();
    &one[..length.saturating_sub(1)]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn patterns_match_all_that_was_approved_and_nothing_that_was_rejected(
            answers in prop::collection::vec(("(git|c\\+\\+)( (add|a|é|\\.|-x|\\$|)){0,3}", any::<bool>()), 0..8)
        ) {
            let mut all = Answers::default();
            for (text, approved) in &answers {
                if *approved {
                    *all.unlisted.entry(text.clone()).or_default() += 1;
                } else {
                    all.rejected_texts.insert(text.clone());
                }
            }
            let patterns = regex::RegexSet::new(all.patterns().iter().map(|(pattern, _)| pattern)).unwrap();
            for (text, _) in &answers {
                prop_assert_eq!(patterns.is_match(text), !all.rejected_texts.contains(text), "{}", text);
            }
        }
    }
}
