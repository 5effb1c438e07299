//! Looks for settings on a FUSE or network mount within a project. Its server can stall, and commands
//! wait for a look, so each such mount has a thread that nobody waits for long.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use super::settings_search::SettingsSearch;
use super::values::read_settings;
use crate::real_path;

const FIRST_PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_millis(300);

/// All that is needed of a settings file, so that nobody else touches it.
pub(super) struct ServedFile {
    pub path: PathBuf,
    pub real_path: PathBuf,
    /// It is the link's own, if the file is one.
    pub metadata: Metadata,
    pub content: Vec<u8>,
}

#[derive(Default)]
pub(super) struct ServedMount {
    /// It is here between two looks.
    search: Option<SettingsSearch>,
    running: Option<Receiver<(SettingsSearch, Vec<ServedFile>)>>,
    /// The latest look that has ended found these.
    pub files: Vec<ServedFile>,
}

impl ServedMount {
    /// Begins a look and waits a little for it. It does not wait again for a look that is late.
    pub fn look(&mut self, point: &Path) {
        self.collect(Duration::ZERO);
        if self.running.is_some() {
            return;
        }
        let patience = if self.search.is_none() { FIRST_PATIENCE } else { PATIENCE };
        let ((sender, results), mut search, point) =
            (channel(), self.search.take().unwrap_or_default(), point.to_owned());
        let look = move || {
            let files =
                search.files_in([point.as_path()], &[]).into_iter().filter_map(read).collect();
            // The session may be over.
            let _ = sender.send((search, files));
        };
        // A new thread opens files with the ids of the one that starts it.
        self.running =
            std::thread::Builder::new().name("served".into()).spawn(look).ok().map(|_| results);
        self.collect(patience);
    }

    fn collect(&mut self, patience: Duration) {
        let Some(results) = self.running.take() else { return };
        match results.recv_timeout(patience) {
            Ok((search, files)) => (self.search, self.files) = (Some(search), files),
            Err(RecvTimeoutError::Timeout) => self.running = Some(results),
            Err(RecvTimeoutError::Disconnected) => {}
        }
    }
}

fn read(path: PathBuf) -> Option<ServedFile> {
    Some(ServedFile {
        real_path: real_path(&path, true),
        metadata: path.symlink_metadata().ok()?,
        content: read_settings(&path)?,
        path,
    })
}
