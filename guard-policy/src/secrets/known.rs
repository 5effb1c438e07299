//! Remembers the person's secrets as hashes, and finds them in other text.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use bstr::BString;
use guard_common::digest::mix;

use super::settings_search::SettingsSearch;
use super::values::{is_distinctive, read_settings, settings_secrets_in};
use crate::bytes::as_utf8;
use crate::redact;

const MOST_VALUES: usize = 4096;

/// This holds hashes of values, and nothing from which a value could be read.
#[derive(Clone)]
pub struct KnownValues {
    key: [u8; 32],
    /// Each value's length and hash, by a short hash of its first eight bytes.
    by_start: BTreeMap<u16, Vec<(usize, blake3::Hash)>>,
    /// A bit for each key of `by_start`, so that most places in a text cost one look.
    starts: Vec<u64>,
}

impl Default for KnownValues {
    fn default() -> Self {
        let key = *blake3::hash(
            &[guard_sys::random(), guard_sys::random()].map(u64::to_le_bytes).concat(),
        )
        .as_bytes();
        Self { key, by_start: BTreeMap::new(), starts: Vec::new() }
    }
}

fn start_of(first: &[u8; 8]) -> u16 {
    mix(1, u64::from_le_bytes(*first)) as u16
}

impl KnownValues {
    /// Learns the secrets in a project's settings as they are now.
    pub fn learn_project(&mut self, project: &Path) {
        for file in SettingsSearch::default().files_in([project], &[]) {
            self.learn_settings(&read_settings(&file).unwrap_or_default());
        }
    }

    /// Learns the secrets of a file of settings.
    pub fn learn_settings(&mut self, content: &[u8]) {
        let content = as_utf8(content);
        self.learn(&content, &settings_secrets_in(&content));
    }

    /// A short or common value is left out, because it also occurs by chance.
    pub(super) fn learn(&mut self, content: &[u8], secrets: &[Range<usize>]) {
        for value in secrets
            .iter()
            .map(|secret| &content[secret.clone()])
            .filter(|value| is_distinctive(value))
        {
            let Some(start) =
                value.first_chunk().map(start_of).filter(|_| self.by_start.len() < MOST_VALUES)
            else {
                continue;
            };
            self.starts.resize(1 << 10, 0);
            self.starts[usize::from(start / 64)] |= 1 << (start % 64);
            let (known, entry) = (
                self.by_start.entry(start).or_default(),
                (value.len(), blake3::keyed_hash(&self.key, value)),
            );
            if !known.contains(&entry) {
                known.push(entry);
            }
        }
    }

    /// Returns where the values lie in a text, in order and apart from each other.
    pub fn find_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        if self.by_start.is_empty() {
            return found;
        }
        for (at, start) in text.array_windows().map(start_of).enumerate() {
            if self.starts[usize::from(start / 64)] >> (start % 64) & 1 == 0
                || found.last().is_some_and(|last| at < last.end)
            {
                continue;
            }
            let is_here = |(length, hash): &&(usize, blake3::Hash)| {
                text.get(at..at + length)
                    .is_some_and(|part| blake3::keyed_hash(&self.key, part) == *hash)
            };
            found.extend(
                self.by_start[&start]
                    .iter()
                    .filter(is_here)
                    .map(|(length, _)| *length)
                    .max()
                    .map(|length| at..at + length),
            );
        }
        found
    }

    /// Replaces the values in a text.
    pub fn mask(&self, text: &mut BString) {
        for value in self.find_in(text).into_iter().rev() {
            text.splice(value, redact::MARK.bytes());
        }
    }
}
