//! The connection to the gate, and all that a new gate must be told.

use std::sync::Arc;
use std::time::Duration;

use guard_kernel::Pins;
use guard_kernel::gate::{Gate, Lane, Settings};
use guard_sys::cgroup::Name;
use guard_sys::mounts::Mounts;
use parking_lot::{Mutex, RwLock};

use crate::Error;
use crate::config::Config;

pub struct GateLink {
    gate: RwLock<Arc<Gate>>,
    told: Mutex<Told>,
}

struct Told {
    settings: Settings,
    /// Whether it holds execs. That is unknown of a gate that an earlier controller has left.
    is_covering: Option<bool>,
}

/// The cgroups that the config names, as far as their names can be read.
fn awaited(config: &Config) -> Vec<Name> {
    config.guard.iter().flat_map(|guard| Name::parse(&guard.cgroup)).collect()
}

/// A gate that has ended needs nothing, because the next is told everything.
fn unless_gone(outcome: Result<(), guard_kernel::Error>) -> Result<(), Error> {
    match outcome {
        Err(guard_kernel::Error::GateGone) => Ok(()),
        outcome => Ok(outcome?),
    }
}

impl GateLink {
    /// Starts the gate first if none is running. Only the service awaits the config's cgroups.
    pub fn connect(pins: &Pins, config: &Config, is_service: bool) -> Result<Self, Error> {
        let awaited = if is_service { awaited(config) } else { Vec::new() };
        let settings =
            Settings { pins: pins.clone(), restart_wait: config.restart_wait(), awaited };
        let gate = Gate::connect(&settings)?;
        // The new kernel programs know of no exemption, and would stop whatever the gate let pass.
        gate.withdraw_exemptions()?;
        Ok(Self {
            gate: RwLock::new(Arc::new(gate)),
            told: Mutex::new(Told { settings, is_covering: None }),
        })
    }

    pub fn gate(&self) -> Arc<Gate> {
        self.gate.read().clone()
    }

    /// Replaces a gate that has ended. Lanes must be opened anew.
    pub fn reconnect(&self, mounts: &Mounts) -> Result<(), Error> {
        let told = self.told.lock();
        let gate = Arc::new(Gate::connect(&told.settings)?);
        *self.gate.write() = gate.clone();
        if told.is_covering == Some(true) {
            gate.cover(mounts)?;
        }
        Ok(())
    }

    /// The lane for one guarded cgroup. Returns `None` if the gate has ended.
    pub fn open_lane(&self, cgroup: u64) -> Result<Option<Lane>, Error> {
        match self.gate().open_lane(cgroup) {
            Err(guard_kernel::Error::GateGone) => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }

    /// Changes the settings, and has the gate look at the pinned programs again.
    pub fn configure(&self, change: impl FnOnce(&mut Vec<Name>, &mut Duration)) {
        let settings = &mut self.told.lock().settings;
        change(&mut settings.awaited, &mut settings.restart_wait);
        if let Err(error) = unless_gone(self.gate().configure(settings)) {
            log::error!("{error}");
        }
    }

    /// Holds execs only while `is_wanted`, or a cgroup is awaited. Returns whether it does.
    pub fn set_covering(&self, is_wanted: bool, mounts: &Mounts) -> Result<bool, Error> {
        let told = &mut *self.told.lock();
        let covers = is_wanted || !told.settings.awaited.is_empty();
        if told.is_covering != Some(covers) {
            unless_gone(if covers { self.gate().cover(mounts) } else { self.gate().uncover() })?;
            told.is_covering = Some(covers);
        }
        Ok(covers)
    }

    /// Covers the mounts that are new, or whose marks the gate has taken off.
    pub fn cover_again(&self, mounts: &Mounts) {
        let told = self.told.lock();
        if told.is_covering == Some(true)
            && let Err(error) = unless_gone(self.gate().cover(mounts))
        {
            log::error!("{error}");
        }
    }
}
