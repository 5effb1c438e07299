//! The ring buffers through which the kernel programs report.

use std::os::fd::{AsFd, OwnedFd};

use aya::maps::{Map, MapData, RingBuf};
use aya_log::EbpfLogger;

use crate::Error;
use crate::events::KernelEvent;
use crate::tables::OpenMap;

/// More than a ring holds, so a turn sees all that came before it, and still ends under a storm.
const MOST_IN_A_TURN: usize = 16_384;

/// The reading end of one controller's rings.
pub struct Rings {
    routine: RingBuf<MapData>,
    urgent: RingBuf<MapData>,
    diagnostics: Option<EbpfLogger<&'static dyn log::Log>>,
}

impl Rings {
    pub(crate) fn open(
        open: OpenMap,
        diagnostics: Option<EbpfLogger<&'static dyn log::Log>>,
    ) -> Result<Self, Error> {
        let ring = |name| Ok::<_, Error>(Map::from_map_data(open(name)?)?.try_into()?);
        Ok(Self { routine: ring("ROUTINE")?, urgent: ring("URGENT")?, diagnostics })
    }

    /// Descriptors that wake an epoll when the programs want to be heard.
    pub fn descriptors(&self) -> std::io::Result<[OwnedFd; 2]> {
        Ok([self.routine.as_fd().try_clone_to_owned()?, self.urgent.as_fd().try_clone_to_owned()?])
    }

    /// Hands over every event that has been sent so far. Returns whether any was routine.
    pub fn drain(&mut self, mut deliver: impl FnMut(KernelEvent)) -> bool {
        // An urgent event can speak of a command that a routine one introduces, so those that are
        // here now wait for the routine ones.
        let mut urgent = Vec::new();
        drain_ring(&mut self.urgent, |event| urgent.push(event));
        let had_routine = drain_ring(&mut self.routine, &mut deliver);
        for event in urgent {
            deliver(event);
        }
        had_routine
    }

    /// Logs what the programs have said about themselves.
    pub fn log_diagnostics(&mut self) {
        if let Some(diagnostics) = &mut self.diagnostics {
            diagnostics.flush();
        }
    }
}

/// Returns whether there was anything.
fn drain_ring(ring: &mut RingBuf<MapData>, mut deliver: impl FnMut(KernelEvent)) -> bool {
    for count in 0..MOST_IN_A_TURN {
        let Some(bytes) = ring.next() else { return count > 0 };
        if let Some(event) = KernelEvent::parse(&bytes) {
            deliver(event);
        }
    }
    true
}
