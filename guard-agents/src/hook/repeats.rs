//! Counts a rule's refusals where no session does. It only words a message, so a lost count is no error.

use std::path::Path;
use std::{fs, io};

use guard_policy::Person;
use guard_policy::repeats::WINDOW;
use guard_sys::state::project_key;
use jiff::Timestamp;

/// The number is the format's version.
const FILE: &str = ".cache/guard-ebpf/refusals-1.json";
const MOST_KEPT: usize = 100;

/// Notes a refusal, and returns how often the rule has refused in this project lately.
pub fn count(person: &Person, project: &Path, rule: &str) -> usize {
    let (file, now) = (person.home.join(FILE), Timestamp::now());
    let key = format!("{} {rule}", project_key(project));
    let stored = guard_policy::read_start(&file, 1 << 20).unwrap_or_default();
    let mut kept: Vec<(Timestamp, String)> = serde_json::from_slice(&stored).unwrap_or_default();
    kept.retain(|(time, _)| now.duration_since(*time).unsigned_abs() < WINDOW);
    kept.insert(0, (now, key.clone()));
    kept.truncate(MOST_KEPT);
    // Without the file, the next refusal only lacks its warning.
    let _ = store(&file, &kept);
    kept.iter().filter(|(_, other)| *other == key).count()
}

fn store(file: &Path, kept: &[(Timestamp, String)]) -> io::Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    guard_sys::files::replace(file, &serde_json::to_vec(kept)?, 0o600)
}
