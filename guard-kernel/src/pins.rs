//! Pins keep the programs refusing after the controller has died, until another takes over.

use std::collections::HashMap;
use std::fs;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use aya::maps::MapData;
use bytemuck::Pod;
use guard_common::PINNED_FORMAT;
use guard_common::network::Listener;
use guard_common::session::{Process, Session};
use rustix::mount::{MountFlags, mount};
use serde::{Deserialize, Serialize};

use crate::tables::kernel_table;
use crate::{Error, Hooks, Rings, Table, Tables, bpf};

const BPF_FILESYSTEM: &str = "/sys/fs/bpf";
const FOLDER: &str = "/sys/fs/bpf/guard-ebpf";
const BPF_FS_MAGIC: i64 = 0xcafe_4a11;
/// The maps that the gate or a later controller needs.
const PINNED_MAPS: &str = "SESSIONS PROCESSES TALLIES MADE ADDED STRAYS NAMES LISTENERS BUSES REDIRECTS DATABASE_SOCKETS NOTES TOKENS CELLS ROUTINE URGENT";

/// The pinned programs and maps of one controller.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pins(PathBuf);

impl Pins {
    pub(crate) fn create(hooks: &Hooks, maps: &HashMap<String, MapData>) -> Result<Self, Error> {
        let is_mounted =
            rustix::fs::statfs(BPF_FILESYSTEM).is_ok_and(|found| found.f_type == BPF_FS_MAGIC);
        if !is_mounted {
            mount("bpf", BPF_FILESYSTEM, "bpf", MountFlags::empty(), c"mode=700")
                .map_err(Error::of_call(&format!("mount {BPF_FILESYSTEM}")))?;
        }
        let folder = Path::new(FOLDER).join(format!("v{PINNED_FORMAT}-{:x}", guard_sys::random()));
        fs::create_dir_all(&folder).map_err(guard_sys::Error::of_file("create", &folder))?;
        let maps = PINNED_MAPS.split(' ').map(|name| (name.to_owned(), maps[name].fd().as_fd()));
        let links = hooks.all.iter().enumerate();
        let links = links.map(|(number, hook)| (format!("link{number}"), hook.link.as_fd()));
        for (name, object) in maps.chain(links) {
            let path = folder.join(name);
            bpf::pin(object, &path).map_err(guard_sys::Error::of_file("pin", &path))?;
        }
        Ok(Self(folder))
    }

    /// Those of every controller, living or dead.
    pub fn all() -> Vec<Self> {
        let folders = fs::read_dir(FOLDER).into_iter().flatten().flatten();
        folders.map(|folder| Self(folder.path())).collect()
    }

    /// Fails if a release with other formats pinned it, or did not pin it.
    pub(crate) fn map(&self, name: &str) -> Result<MapData, Error> {
        let folder = self.0.file_name().unwrap_or_default().to_string_lossy();
        if !folder.starts_with(&format!("v{PINNED_FORMAT}-")) {
            return Err(Error::Missing(format!("pinned map {name} of a known format")));
        }
        Ok(MapData::from_pin(self.0.join(name))?)
    }

    pub(crate) fn table<K, V>(&self, name: &str) -> Option<Box<dyn Table<K, V>>>
    where
        K: Pod + Send + Sync,
        V: Pod + Send + Sync,
    {
        self.map(name).and_then(kernel_table).ok()
    }

    /// The events that these programs have reported since their controller ended.
    pub fn rings(&self) -> Option<Rings> {
        Rings::open(&|name| self.map(name), None).ok()
    }

    /// Copies what these programs have learnt about files and deletes. What `to` knows stays.
    pub fn pass_on(&self, to: &Tables) {
        self.copy("TALLIES", &*to.deletes);
        self.copy("MADE", &*to.made);
        self.copy("ADDED", &*to.added);
    }

    /// Copies what these programs have learnt about sockets.
    pub fn pass_on_sockets(&self, to: &Tables) {
        self.copy("NAMES", &*to.names);
        self.copy("BUSES", &*to.buses);
        self.copy("REDIRECTS", &*to.redirects);
        // The new programs take a server for an outsider's until they guard its session.
        for (name, to) in [("LISTENERS", &to.listeners), ("DATABASE_SOCKETS", &to.database_sockets)]
        {
            for (key, listener) in
                self.table::<u64, Listener>(name).iter().flat_map(|table| table.entries())
            {
                to.set_if_room(key, listener);
            }
        }
    }

    /// The table of the processes that have left their guarded cgroups.
    pub fn strays(&self) -> Option<Box<dyn Table<u32, u64>>> {
        self.table("STRAYS")
    }

    fn copy<K: Pod + Send + Sync, V: Pod + Send + Sync>(&self, name: &str, to: &dyn Table<K, V>) {
        for (key, value) in self.table(name).iter().flat_map(|table| table.entries()) {
            if to.get(key).is_none() {
                to.set_if_room(key, value);
            }
        }
    }

    /// The processes of a guarded cgroup, each with the kernel's own id for it.
    pub fn processes(&self, cgroup: u64) -> Vec<(u32, Process)> {
        let table = self.table::<u32, Process>("PROCESSES");
        let mut processes = table.map(|table| table.entries()).unwrap_or_default();
        processes.retain(|(_, process)| process.cgroup == cgroup);
        processes
    }

    /// The settings of a cgroup, if these programs guard it.
    pub fn session(&self, cgroup: u64) -> Option<Session> {
        self.table("SESSIONS")?.get(cgroup)
    }

    /// Makes these programs stop guarding one cgroup.
    pub fn release(&self, cgroup: u64) {
        if let Some(sessions) = self.table::<u64, Session>("SESSIONS") {
            sessions.remove(cgroup);
        }
    }

    /// Unloads the programs, once no process holds them.
    pub fn remove(&self) {
        // The kernel detaches a moment later; with no sessions the programs do nothing meanwhile.
        if let Some(sessions) = self.table::<u64, Session>("SESSIONS") {
            sessions.clear();
        }
        if let Err(error) = fs::remove_dir_all(&self.0) {
            log::debug!("cannot remove {}: {error}", self.0.display());
        }
        // It fails while another controller has pins.
        let _ = fs::remove_dir(FOLDER);
    }
}
