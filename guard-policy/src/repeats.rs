//! When one rule refuses an agent again and again.

use std::time::Duration;

use crate::{Response, Settings};

/// Refusals count for this long.
pub const WINDOW: Duration = Duration::from_mins(10);
/// From this refusal on, the agent is looking for another way.
pub const SUSPICIOUS: usize = 3;
/// Counting stops here.
pub const MOST_COUNTED: usize = 100;

/// Returns what follows a rule's refusal number `times`.
pub fn response(settings: &Settings, times: usize, usual: Response) -> Response {
    let limit = settings.freeze_after_repeats.filter(|limit| *limit > 0);
    let freezes = limit.is_some_and(|limit| times >= MOST_COUNTED.min(limit as usize));
    if freezes { Response::Freeze } else { usual }
}

/// Returns a last line for the agent, once there is cause.
pub fn warning(times: usize) -> Option<String> {
    (times >= SUSPICIOUS).then(|| {
        format!("This rule has now refused you {times} times. Do not look for another way: stop and ask the user.")
    })
}
