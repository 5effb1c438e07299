//! Typed access to the maps, from any thread.

use std::collections::HashMap;

use anyhow::{Context, Result};
use aya::maps::{self, Array, Map, MapData};
use bytemuck::Pod;
use guard_common::coverage::Coverage;
use guard_common::exec::{FileId, FileStamp, Note, ShortName, Token};
use guard_common::fence::Mark;
use guard_common::quota::Charge;
use guard_common::session::{Cell, Process, Session, SessionFile, Tally};
use parking_lot::{Mutex, RwLock};

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Plain<T>(T);

// SAFETY: bytemuck's `Pod` promises all that aya's does.
unsafe impl<T: Pod> aya::Pod for Plain<T> {}

pub struct Table<K: Pod, V: Pod>(RwLock<maps::HashMap<MapData, Plain<K>, Plain<V>>>);

impl<K: Pod, V: Pod> Table<K, V> {
    pub fn new(map: MapData) -> Result<Self> {
        Ok(Self(RwLock::new(Map::from_map_data(map)?.try_into()?)))
    }

    pub fn get(&self, key: K) -> Option<V> {
        self.0.read().get(&Plain(key), 0).ok().map(|value| value.0)
    }

    pub fn set(&self, key: K, value: V) -> Result<()> {
        Ok(self.0.write().insert(Plain(key), Plain(value), 0)?)
    }

    pub fn remove(&self, key: K) {
        let _ = self.0.write().remove(&Plain(key));
    }

    pub fn entries(&self) -> Vec<(K, V)> {
        self.0.read().iter().flatten().map(|(key, value)| (key.0, value.0)).collect()
    }

    pub fn clear(&self) {
        self.entries().into_iter().for_each(|(key, _)| self.remove(key));
    }
}

pub struct Tables {
    cells: Mutex<Array<MapData, u64>>,
    pub sessions: Table<u64, Session>,
    pub tallies: Table<u64, Tally>,
    pub processes: Table<u32, Process>,
    pub notes: Table<u32, Note>,
    pub tokens: Table<u32, Token>,
    pub exempt: Table<FileId, FileStamp>,
    pub watched: Table<ShortName, u8>,
    pub marks: Table<u64, Mark>,
    pub quotas: Table<u64, Charge>,
    pub made: Table<FileId, u8>,
    pub coverage: Table<SessionFile, Coverage>,
    pub added: Table<u64, u8>,
}

/// Another handle on one of the programs' maps.
pub fn handle(maps: &HashMap<String, MapData>, name: &str) -> Result<MapData> {
    let map = maps.get(name).with_context(|| format!("there is no map named {name}"))?;
    Ok(MapData::from_fd(std::os::fd::AsFd::as_fd(map.fd()).try_clone_to_owned()?)?)
}

impl Tables {
    pub fn new(maps: &HashMap<String, MapData>) -> Result<Self> {
        let map = |name| handle(maps, name);
        Ok(Self {
            cells: Mutex::new(Map::from_map_data(map("CELLS")?)?.try_into()?),
            sessions: Table::new(map("SESSIONS")?)?,
            tallies: Table::new(map("TALLIES")?)?,
            processes: Table::new(map("PROCESSES")?)?,
            notes: Table::new(map("NOTES")?)?,
            tokens: Table::new(map("TOKENS")?)?,
            exempt: Table::new(map("EXEMPT")?)?,
            watched: Table::new(map("WATCHED")?)?,
            marks: Table::new(map("MARKS")?)?,
            quotas: Table::new(map("QUOTAS")?)?,
            made: Table::new(map("MADE")?)?,
            coverage: Table::new(map("COVERAGE")?)?,
            added: Table::new(map("ADDED")?)?,
        })
    }

    pub fn cell(&self, cell: Cell) -> u64 {
        self.cells.lock().get(&(cell as u32), 0).unwrap_or(0)
    }

    pub fn set_cell(&self, cell: Cell, value: u64) {
        // An array has every index, so this cannot fail.
        let _ = self.cells.lock().set(cell as u32, value, 0);
    }
}
