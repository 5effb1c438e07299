//! The files that an `apply_patch` call of Codex or opencode changes.

use std::collections::HashSet;

use guard_policy::tool_call::Action;

use super::error::{HookError, Result};

/// Returns what the patch does to each file.
pub fn actions(patch: &str) -> Result<Vec<Action>> {
    let mut actions = Vec::new();
    let (mut added, mut removed) = (0, 0);
    for line in patch.lines() {
        // Codex accepts space around a header.
        let header = line.trim().strip_prefix("*** ").and_then(|rest| rest.split_once(':'));
        match header.map(|(kind, path)| (kind, path.trim().into())) {
            Some(("Add File" | "Update File" | "Move to", path)) => {
                (added, removed) = (0, 0);
                actions.push(Action::Write { path, lines: 0 });
            }
            Some(("Delete File", path)) => actions.push(Action::Delete(path)),
            _ => {
                if line.starts_with('+') {
                    added += 1;
                } else if line.starts_with('-') {
                    removed += 1;
                }
                if let Some(Action::Write { lines, .. }) = actions.last_mut() {
                    *lines = added.max(removed);
                }
            }
        }
    }
    if actions.is_empty() {
        return Err(HookError::EmptyPatch);
    }
    // To delete a file and add it again is one way to edit it.
    let mut written = HashSet::new();
    for action in &actions {
        if let Action::Write { path, .. } = action {
            written.insert(path.clone());
        }
    }
    actions.retain(|action| !matches!(action, Action::Delete(path) if written.contains(path)));
    Ok(actions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_of_a_patch_is_found() {
        let patch = "*** Begin Patch\r\n*** Update File: a b\r\n*** Move to: c\n@@\n-x\n+y\n+z\n \
            *** Delete File: d\n*** Delete File: e\n*** Add File: e\n+*** Delete File: f\n*** End Patch";
        let write = |path: &str, lines| Action::Write { path: path.into(), lines };
        let expected = [write("a b", 0), write("c", 2), Action::Delete("d".into()), write("e", 1)];
        assert_eq!(actions(patch).unwrap(), expected);
    }
}
