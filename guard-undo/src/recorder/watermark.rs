//! Tells up to when the kernel's records have all reached the recorder.
//!
//! A scan can see a change before its record arrives. If the controller dies then, the record is
//! lost, so the journal says which scans are past that danger.

use crate::path_state::{Nanos, SECOND};

/// How long a record takes to arrive when none are queued before it.
pub const LONGEST_TRIP: Nanos = SECOND;

/// Tracks how far the delivery of events has come.
#[derive(Default)]
pub struct DeliveryWatermark {
    /// The time of the newest touch, and when it arrived.
    newest: Option<(Nanos, Nanos)>,
    until: Nanos,
}

impl DeliveryWatermark {
    /// Notes that the inbox was emptied at `now`, with the time of the newest touch in it.
    pub fn collected(&mut self, newest: Option<Nanos>, now: Nanos) {
        if let Some(time) = newest {
            self.newest = Some((time, now));
        }
        // While touches keep coming, any number of later ones may be queued behind them.
        let flowing = self.newest.filter(|(_, arrived)| now - arrived < LONGEST_TRIP);
        let caught_up = now - LONGEST_TRIP;
        self.until = flowing.map_or(caught_up, |(time, _)| time.min(caught_up));
    }

    /// Every touch before this time has been collected, or is covered by a gap.
    pub fn until(&self) -> Nanos {
        self.until
    }
}
