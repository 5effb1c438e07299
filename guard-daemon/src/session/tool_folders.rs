//! Remembers the folders that tools have made for themselves in the home folder, so that those
//! tools go on working in later sessions, of any project.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use guard_policy::{Place, PlaceKind};
use guard_protocol::event::{SessionInfo, What};
use guard_sys::rights::{UserRights, as_root};
use guard_sys::state;
use guard_sys::text::inert_path;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::core::Core;
use super::fence::SessionFence;

/// A session's further folders work, but the judge and later sessions do not know them.
const MOST_IN_A_SESSION: usize = 64;
/// It is held while the list of any user is rewritten.
static STORING: Mutex<()> = Mutex::new(());

#[derive(Serialize, Deserialize)]
struct ToolFolder {
    path: PathBuf,
    /// Its inode and time of birth, which tell it from a later folder of the person's.
    identity: (u64, Option<SystemTime>),
    /// The session that made it.
    session: String,
}

fn identity(path: &Path) -> Option<(u64, Option<SystemTime>)> {
    let folder = path.symlink_metadata().ok().filter(|now| now.is_dir())?;
    Some((folder.ino(), folder.created().ok()))
}

fn file(uid: u32) -> PathBuf {
    state::user_folder(uid).join("ledgers/tool-folders.json")
}

/// Those that are still there. Without the list, tools' folders count as the person's.
fn stored(uid: u32, _: &UserRights) -> Vec<ToolFolder> {
    let json = as_root(|| std::fs::read(file(uid))).unwrap_or_default();
    let mut folders: Vec<ToolFolder> = serde_json::from_slice(&json).unwrap_or_default();
    folders.retain(|folder| identity(&folder.path) == Some(folder.identity));
    folders
}

/// The places that a session starts with. A folder that the person sees may have become theirs, so
/// it serves only the session that made it.
pub fn places(info: &SessionInfo, rights: &UserRights) -> Vec<Place> {
    let place = |ToolFolder { path, session, .. }: ToolFolder| {
        let is_hidden = path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        let is_project =
            info.projects.iter().any(|root| root.starts_with(&path) || path.starts_with(root));
        let kind = if session == info.id { PlaceKind::NewToolState } else { PlaceKind::ToolState };
        (!is_project && (is_hidden || session == info.id)).then(|| Place::new(path, kind))
    };
    stored(info.account.uid, rights).into_iter().filter_map(place).collect()
}

/// Takes a folder that the kernel has let the session make. It does no I/O.
pub fn receive(core: &Arc<Core>, fence: &Arc<SessionFence>, path: PathBuf) {
    let mut known = core.workspace.added_places();
    known.retain(|place| place.kind == PlaceKind::NewToolState && place.path != path);
    if known.len() >= MOST_IN_A_SESSION || path.to_str().is_none() {
        return;
    }
    core.workspace.add_place(Place::new(path.clone(), PlaceKind::NewToolState));
    let description = format!("{} is the folder of a new tool", inert_path(&path));
    core.emit(What::PolicyChanged { description, by: None });
    let (info, fence) = (core.info.clone(), fence.clone());
    core.post_in_order(move |rights| {
        fence.refresh(rights);
        if let Err(error) = remember(path, &info, rights) {
            log::warn!("later sessions will take a tool's new folder for the person's: {error}");
        }
    });
}

fn remember(path: PathBuf, info: &SessionInfo, rights: &UserRights) -> Result<(), crate::Error> {
    let Some(identity) = identity(&path) else { return Ok(()) };
    let _turn = STORING.lock();
    let mut folders = stored(info.account.uid, rights);
    folders.push(ToolFolder { path, identity, session: info.id.clone() });
    let json = serde_json::to_vec(&folders).map_err(std::io::Error::from)?;
    Ok(state::store(&file(info.account.uid), &json)?)
}
