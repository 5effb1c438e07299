//! One program's rules, looked up by the first word that they need, so that rules about other
//! subcommands cost a verdict nothing.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Rule;
use super::grammar::Arguments;
use super::pattern::first_operands;

#[derive(Debug, Default)]
pub struct RuleIndex {
    rules: Vec<Arc<Rule>>,
    /// Positions in `rules`, by the word in lower case.
    by_first_word: FxHashMap<Vec<u8>, Vec<usize>>,
    /// Positions of the rules that need no particular first word.
    general: Vec<usize>,
}

impl RuleIndex {
    /// Passes over a rule that is not about `program`.
    pub fn add(&mut self, program: &str, rule: &Arc<Rule>) {
        let mut patterns = rule.when.iter().filter(|pattern| pattern.is_about(program)).peekable();
        if patterns.peek().is_none() {
            return;
        }
        let position = self.rules.len();
        self.rules.push(rule.clone());
        for pattern in patterns {
            let Some(words) = pattern.first_words() else {
                self.general.push(position);
                continue;
            };
            for word in words {
                self.by_first_word.entry(word.to_ascii_lowercase()).or_default().push(position);
            }
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(Arc::as_ref)
    }

    /// In the order in which they were added, since the first of equal verdicts is the one told.
    pub fn matching(&self, program: &str, arguments: &Arguments) -> impl Iterator<Item = &Rule> {
        let mut words: Vec<Vec<u8>> = first_operands(&arguments.operands, true)
            .map(|word| word.to_ascii_lowercase())
            .collect();
        words.sort_unstable();
        words.dedup();
        let named = words.iter().filter_map(|word| self.by_first_word.get(word)).flatten();
        let mut positions: Vec<usize> = named.chain(&self.general).copied().collect();
        positions.sort_unstable();
        positions.dedup();
        let rules = positions.into_iter().map(|position| self.rules[position].as_ref());
        rules.filter(move |rule| rule.matches(program, arguments))
    }
}

#[cfg(test)]
mod tests {
    use bstr::BString;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::pack::Pack;
    use crate::text::Text;

    const PATTERNS: [&str; 10] = [
        "'tool drop'",
        "'tool Drop|wipe all'",
        "'tool dr*'",
        "'tool wipe|a?l'",
        "'tool ... all'",
        "'tool -f'",
        "'tool $'",
        "'tool|other -f wipe $'",
        "'other drop', 'tool all'",
        "'tool drop', 'tool drop all', 'tool -x'",
    ];

    fn index() -> RuleIndex {
        let rule = |(number, (when, action))| {
            format!(
                "[[rule]]\nid = 'r{number}'\nwhen = [{when}]\naction = '{action}'\n\
                 reason = 'Why.'\nmatches = ['unchecked']\n"
            )
        };
        let rules = PATTERNS.iter().flat_map(|when| [(when, "deny"), (when, "allow")]);
        let text = format!("id = 'test'\n{}", rules.enumerate().map(rule).collect::<String>());
        let mut index = RuleIndex::default();
        for rule in Pack::parse(&Text::built_in("test", text.leak()), false).unwrap().rules {
            index.add("tool", &rule);
        }
        index
    }

    #[test]
    fn looking_up_finds_what_trying_every_rule_finds() {
        let index = index();
        assert_eq!(index.all().count(), 2 * PATTERNS.len());
        let word = prop::sample::select(vec!["drop", "DROP", "wipe", "all", "-f", "-x", "--", "é"]);
        let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() };
        proptest!(config, |(args in prop::collection::vec(word.prop_map(BString::from), 0..7))| {
            let arguments = Arguments::read(&[], &args);
            let tried = index.all().filter(|rule| rule.matches("tool", &arguments));
            prop_assert_eq!(
                index.matching("tool", &arguments).map(|rule| &rule.id).collect::<Vec<_>>(),
                tried.map(|rule| &rule.id).collect::<Vec<_>>()
            );
        });
    }
}
