//! The waiting execs of one cgroup, and the lanes that lead to its judges.

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use guard_common::exec::Note;
use rustix::io::Errno;

use super::channel::{Channel, Received, SMALL};
use super::fanotify::Access;
use super::message::{Answer, Notice};

/// An exec that waits.
pub struct Held {
    pub access: Access,
    /// An exec in a cgroup that is only awaited has none.
    pub note: Option<Note>,
    /// How many lanes have taken it and closed without an answer.
    pub lost_judges: u32,
}

struct Lane {
    channel: Channel,
    /// The execs that it has taken, by their ids.
    sent: BTreeMap<u64, Held>,
    last_id: u64,
    /// Its reader wants no more execs, and may still answer.
    is_stopped: bool,
}

#[derive(Default)]
pub struct Route {
    /// The latest is last.
    lanes: Vec<Lane>,
    unsent: VecDeque<Held>,
    unserved_since: Option<Instant>,
}

impl Route {
    pub fn add_lane(&mut self, channel: Channel) {
        self.lanes.push(Lane { channel, sent: BTreeMap::new(), last_id: 0, is_stopped: false });
        self.unserved_since = None;
        self.send();
    }

    pub fn hold(&mut self, held: Held) {
        self.unsent.push_back(held);
        self.send();
    }

    /// Sends as many execs as the latest lane has room for.
    pub fn send(&mut self) {
        while let Some(lane) = self.lanes.iter_mut().rfind(|lane| !lane.is_stopped)
            && let Some(held) = self.unsent.pop_front()
        {
            let (id, thread) = (lane.last_id + 1, held.access.thread);
            let sent = match held.note {
                Some(note) => {
                    let notice = Notice::Guarded { id, thread, note };
                    lane.channel.send(&notice, Some(held.access.file.as_fd()))
                }
                None => lane.channel.send(&Notice::Awaited { id }, None),
            };
            if sent.is_ok() {
                lane.last_id = id;
                lane.sent.insert(id, held);
                continue;
            }
            self.unsent.push_front(held);
            match sent {
                Err(Errno::PIPE | Errno::CONNRESET) => lane.is_stopped = true,
                _ => return,
            }
        }
    }

    /// Sends a notice that needs no answer. Returns whether there was room for it.
    pub fn announce(&self, notice: &Notice, access: Option<&Access>) -> bool {
        let file = access.map(|access| access.file.as_fd());
        self.lanes.last().is_some_and(|lane| lane.channel.send(notice, file).is_ok())
    }

    /// Reads one message from each lane. Returns the execs that are answered.
    pub fn receive(&mut self) -> Vec<(Held, Answer)> {
        let mut answered = Vec::new();
        for index in (0..self.lanes.len()).rev() {
            let lane = &mut self.lanes[index];
            match lane.channel.receive::<(u64, Answer)>(&mut [0; SMALL]) {
                Received::Message((id, answer), _) => {
                    answered.extend(lane.sent.remove(&id).map(|held| (held, answer)));
                }
                Received::Nothing => {}
                Received::Closed => self.close_lane(index),
            }
        }
        answered
    }

    pub fn close_lanes(&mut self) {
        for index in (0..self.lanes.len()).rev() {
            self.close_lane(index);
        }
    }

    fn close_lane(&mut self, index: usize) {
        for mut held in self.lanes.remove(index).sent.into_values().rev() {
            held.lost_judges += 1;
            self.unsent.push_front(held);
        }
    }

    /// For how long no lane has been taking execs. It is `None` while one does.
    pub fn unserved_for(&mut self) -> Option<Duration> {
        if self.lanes.iter().any(|lane| !lane.is_stopped) {
            return None;
        }
        Some(self.unserved_since.get_or_insert_with(Instant::now).elapsed())
    }

    /// Takes out those execs that no lane has, and that are `wanted`.
    pub fn take_unsent(&mut self, wanted: impl Fn(&Held) -> bool) -> Vec<Held> {
        let (taken, kept): (Vec<Held>, Vec<Held>) = self.unsent.drain(..).partition(wanted);
        self.unsent = kept.into();
        taken
    }

    /// Takes out every exec. Answers that still come for them are passed over.
    pub fn take_all(&mut self) -> Vec<Held> {
        let sent = self.lanes.iter_mut().flat_map(|lane| std::mem::take(&mut lane.sent));
        sent.map(|(_, held)| held).chain(self.unsent.drain(..)).collect()
    }

    pub fn held_count(&self) -> usize {
        self.unsent.len() + self.lanes.iter().map(|lane| lane.sent.len()).sum::<usize>()
    }

    pub fn is_unused(&self) -> bool {
        self.lanes.is_empty() && self.unsent.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use nix::sys::fanotify::MaskFlags;

    use super::*;
    use crate::gate::{self, Delivery, Ticket};

    fn exec(thread: u32) -> Held {
        let file = std::fs::File::open("/dev/null").unwrap().into();
        let access = Access { file, thread, mask: MaskFlags::FAN_OPEN_EXEC_PERM };
        Held { access, note: Some(Note::default()), lost_judges: 0 }
    }

    fn open_lane(route: &mut Route) -> gate::Lane {
        let (own, theirs) = Channel::pair().unwrap();
        route.add_lane(Channel::non_blocking(theirs.0).unwrap());
        gate::Lane(Arc::new(own))
    }

    fn next(lane: &gate::Lane) -> (u32, Ticket) {
        match lane.next() {
            Some(Delivery::Guarded { thread, ticket, .. }) => (thread, ticket),
            _ => panic!("no exec came"),
        }
    }

    fn answers(route: &mut Route) -> Vec<(u32, bool)> {
        let all = (0..4).flat_map(|_| route.receive());
        all.map(|(held, answer)| (held.access.thread, matches!(answer, Answer::Refuse))).collect()
    }

    #[test]
    fn execs_without_an_answer_go_to_the_next_lane_in_their_order() {
        let mut route = Route::default();
        let first = open_lane(&mut route);
        for thread in 1..=3 {
            route.hold(exec(thread));
        }
        next(&first).1.answer(Answer::PassOn);
        drop(first);
        assert_eq!(answers(&mut route), [(1, false)]);
        assert!(route.unserved_for().is_some());
        route.hold(exec(4));

        let second = open_lane(&mut route);
        assert_eq!([(); 3].map(|()| next(&second).0), [2, 3, 4]);
        assert_eq!(answers(&mut route), [(2, true), (3, true), (4, true)]);
        assert_eq!((route.unserved_for(), route.held_count()), (None, 0));
    }

    #[test]
    fn a_lane_that_has_stopped_still_answers_and_gets_no_more() {
        let mut route = Route::default();
        let lane = open_lane(&mut route);
        route.hold(exec(1));
        lane.stop();
        route.hold(exec(2));
        next(&lane).1.answer(Answer::PassOn);
        assert!(lane.next().is_none() && route.unserved_for().is_some());
        assert_eq!(answers(&mut route), [(1, false)]);
        assert_eq!(route.take_unsent(|held| held.lost_judges == 0).len(), 1);
    }

    #[test]
    fn a_full_lane_loses_no_exec() {
        let mut route = Route::default();
        let lane = open_lane(&mut route);
        for thread in 0..400 {
            route.hold(exec(thread));
        }
        assert!(!route.unsent.is_empty());
        for thread in 0..400 {
            assert_eq!(next(&lane).0, thread);
            assert_eq!(route.receive().len(), 1);
            route.send();
        }
    }
}
