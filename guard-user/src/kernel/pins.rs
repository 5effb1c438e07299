//! Pins keep the programs refusing after the controller has died, until another takes over.

use std::collections::HashMap;
use std::fs;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use aya::maps::MapData;
use bytemuck::Pod;
use guard_common::PINNED_FORMAT;
use guard_common::session::{Process, Session};
use rustix::mount::{MountFlags, mount};

use super::bpf;
use super::hooks::Hooks;
use super::tables::Table;

const BPF_FILESYSTEM: &str = "/sys/fs/bpf";
const FOLDER: &str = "/sys/fs/bpf/guard-ebpf";
const BPF_FS_MAGIC: i64 = 0xcafe_4a11;

/// One controller's pins.
#[derive(PartialEq)]
pub struct Pins(PathBuf);

impl Pins {
    pub fn create(hooks: &Hooks, maps: &HashMap<String, MapData>) -> Result<Self> {
        if rustix::fs::statfs(BPF_FILESYSTEM)?.f_type != BPF_FS_MAGIC {
            mount("bpf", BPF_FILESYSTEM, "bpf", MountFlags::empty(), c"mode=700")
                .with_context(|| format!("cannot mount {BPF_FILESYSTEM}"))?;
        }
        let pins =
            Self(Path::new(FOLDER).join(format!("v{PINNED_FORMAT}-{:x}", crate::random::random())));
        fs::create_dir_all(&pins.0).context(FOLDER)?;
        for name in ["SESSIONS", "PROCESSES", "TALLIES", "MADE", "ADDED"] {
            maps[name].pin(pins.0.join(name))?;
        }
        for (number, hook) in hooks.all.iter().enumerate() {
            bpf::pin(hook.link.as_fd(), &pins.0.join(format!("link{number}")))?;
        }
        Ok(pins)
    }

    pub fn all() -> Vec<Self> {
        fs::read_dir(FOLDER).into_iter().flatten().flatten().map(|it| Self(it.path())).collect()
    }

    /// `None` if a release with other formats pinned it.
    pub fn table<K: Pod, V: Pod>(&self, name: &str) -> Option<Table<K, V>> {
        self.0.file_name()?.to_str()?.strip_prefix(&format!("v{PINNED_FORMAT}-"))?;
        Table::new(MapData::from_pin(self.0.join(name)).ok()?).ok()
    }

    /// Stops guarding one cgroup. Returns the processes that were held in it.
    pub fn release(&self, cgroup: u64) -> Vec<u32> {
        if let Some(sessions) = self.table::<u64, Session>("SESSIONS") {
            sessions.remove(cgroup);
        }
        let processes = self.table::<u32, Process>("PROCESSES").map(|it| it.entries());
        let held = processes.into_iter().flatten().map(|(_, process)| process);
        held.filter(|it| it.cgroup == cgroup && it.flags & Process::HELD != 0)
            .map(|it| it.held_pid)
            .collect()
    }

    pub fn remove(&self) {
        // The kernel detaches a moment later; with no sessions the programs do nothing meanwhile.
        if let Some(sessions) = self.table::<u64, Session>("SESSIONS") {
            sessions.clear();
        }
        let _ = fs::remove_dir_all(&self.0);
        let _ = fs::remove_dir(FOLDER);
    }
}
