//! Finds the default places in one person's home folder, wherever variables and symlinks have
//! moved them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::defaults::{DEFAULTS, undotted};
use crate::bytes::{file_name, is_in_temp, real_path};
use crate::options::expand;
use crate::{Person, Place, PlaceKind, Profile};

pub fn default_places(person: &Person, projects: &[PathBuf], profile: Profile) -> Vec<Place> {
    let person = Person { home: real_path(&person.home, true), ..person.clone() };
    let mut usual = Vec::new();
    for (names, kind) in DEFAULTS.groups(profile) {
        for name in names.iter() {
            let stem = name.strip_suffix('*').unwrap_or(name);
            let path = expand(stem, Path::new("/"), &person);
            usual.push(Place { path, kind, prefix: stem.len() < name.len() });
        }
    }
    let mut resolver = Resolver { home: &person.home, projects, folders: HashMap::new() };
    let mut places = Vec::new();
    // Where both name one path, the usual meaning wins.
    for place in moved_by_variables(&usual, &person) {
        let real = Place { path: resolver.real_path(&place.path, follows_link(&place)), ..place };
        if resolver.may_move_to(&real) {
            places.push(real);
        }
    }
    for place in &usual {
        places.extend(resolver.through_links(place));
        if place.prefix && place.path.is_symlink() {
            let target = resolver.through_links(&Place { prefix: false, ..place.clone() });
            places.extend(target.map(|target| Place { prefix: true, ..target }));
        }
    }
    places
}

/// Each moved folder takes along the places in it, and the kind of the place around it.
fn moved_by_variables(usual: &[Place], person: &Person) -> Vec<Place> {
    let mut places = Vec::new();
    for (from, to) in person.moved_folders().filter(|(from, to)| from != to) {
        // What is put into a temp folder stays disposable.
        if is_in_temp(to) && !to.starts_with(&person.home) {
            continue;
        }
        let is_around = |place: &&Place| {
            place.path != from && place.kind != PlaceKind::ToolParent && place.holds(&from)
        };
        let nearest = usual.iter().filter(|place| place.holds(&from));
        let around = nearest.max_by_key(|place| place.path.as_os_str().len()).filter(is_around);
        places.extend(around.map(|place| Place::new(to.to_owned(), place.kind)));
        for place in usual {
            if let Ok(inside) = place.path.strip_prefix(&from) {
                places.push(Place { path: to.iter().chain(inside).collect(), ..place.clone() });
            }
        }
    }
    places
}

fn follows_link(place: &Place) -> bool {
    !place.prefix && place.kind != PlaceKind::RunsAtLogin
}

fn opens(kind: PlaceKind) -> bool {
    !matches!(kind, PlaceKind::Protected | PlaceKind::Hidden | PlaceKind::RunsAtLogin)
}

struct Resolver<'a> {
    home: &'a Path,
    projects: &'a [PathBuf],
    /// The real paths of the folders seen so far. Every hook call resolves all the defaults.
    folders: HashMap<PathBuf, PathBuf>,
}

impl Resolver<'_> {
    fn real_path(&mut self, path: &Path, follow: bool) -> PathBuf {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else {
            return real_path(path, follow);
        };
        let real_folder = self.folders.get(folder).cloned().unwrap_or_else(|| {
            let real = self.real_path(folder, true);
            self.folders.insert(folder.to_owned(), real.clone());
            real
        });
        let path = real_folder.join(name);
        if follow && path.is_symlink() { real_path(&path, true) } else { path }
    }

    /// A place that has moved must not take over the home folder, or a part of a project.
    fn may_move_to(&self, place: &Place) -> bool {
        let is_in_project = self.projects.iter().any(|root| place.path.starts_with(root));
        !opens(place.kind) || !is_in_project && !self.home.starts_with(&place.path)
    }

    fn through_links(&mut self, written: &Place) -> Option<Place> {
        let path = self.real_path(&written.path, follows_link(written));
        let real = Place { path, ..written.clone() };
        if real.path == written.path {
            return Some(real);
        }
        // An agent may create a missing cache. As a symlink, that must not open the person's folders.
        let is_visible = |inside: &Path| !inside.as_os_str().as_encoded_bytes().starts_with(b".");
        let name = undotted(file_name(&written.path)).to_ascii_lowercase();
        let is_suspect = written.kind == PlaceKind::Disposable
            && real.path.strip_prefix(self.home).is_ok_and(is_visible)
            && !file_name(&real.path).to_ascii_lowercase().contains_str(name);
        (!is_suspect && self.may_move_to(&real)).then_some(real)
    }
}
