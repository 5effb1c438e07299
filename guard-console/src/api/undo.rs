//! Plans an undo, and carries out no more than the plan that the person has seen.

use guard_log::record::Bytes;
use guard_undo::{Catalog, Undo, UndoOptions, UndoPreview, step_id};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::unguessable;

/// The plan that was shown last, with its id.
#[derive(Default)]
pub struct Plans(Mutex<Option<(String, UndoOptions, UndoPreview)>>);

#[derive(Deserialize)]
pub struct UndoWanted {
    session: String,
    #[serde(default)]
    paths: Vec<Bytes>,
    #[serde(default)]
    steps: Vec<String>,
    to: Option<String>,
    #[serde(default)]
    all: bool,
}

impl Plans {
    pub fn make(&self, UndoWanted { session, paths, steps, to, all }: UndoWanted) -> Result<Value> {
        let paths = paths.iter().map(|path| path.as_path().to_owned()).collect();
        let options =
            UndoOptions { session: Some(session), paths, steps, to, all, files_only: false };
        let (id, preview) = (unguessable(), Undo::open(&Catalog::read()?, &options)?.preview()?);
        let plan = json!({
            "id": id,
            "actions": preview.actions_in_words(),
            "left": preview.left_in_words(),
            "is_empty": preview.is_empty(),
            "is_running": preview.is_running,
        });
        *self.0.lock() = Some((id, options, preview));
        Ok(plan)
    }

    pub fn carry_out(&self, id: String) -> Result<Value> {
        let Some((_, options, preview)) = self.0.lock().take_if(|(known, ..)| *known == id) else {
            return Err(Error::Refused(
                "another plan has been made since; look at this one again".to_owned(),
            ));
        };
        let result = Undo::open(&Catalog::read()?, &options)?.carry_out(Some(&preview))?;
        Ok(json!({
            "restored": result.restored,
            "is_complete": result.is_complete,
            "remarks": result.remarks(),
            "way_back": result.way_back.map(step_id),
        }))
    }
}
