//! A store that was written before frames had sums, and before boots and attributes were recorded.

use std::fs;
use std::path::Path;

use crate::report;
use crate::store::Store;
use crate::timeline::Timeline;
use crate::tracker::Tracker;
use crate::zones::Zones;

#[test]
fn an_early_store_opens_whole() {
    let scratch = tempfile::tempdir().unwrap();
    let store = Store::at(scratch.path().join("store"));
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/early_format");
    for found in walkdir::WalkDir::new(&sample) {
        let source = found.unwrap().into_path();
        let copy = store.folder.join(source.strip_prefix(&sample).unwrap());
        if source.is_dir() {
            fs::create_dir(copy).unwrap();
        } else {
            fs::write(copy, fs::read(source).unwrap()).unwrap();
        }
    }
    let session = store.sessions().unwrap().remove(0);
    let mut tracker = Tracker::open(store, session.clone()).unwrap();
    let turn = tracker.take_turn().unwrap();
    tracker.write(&turn, Vec::new()).unwrap();
    let known = &tracker.known;
    assert!(known.ended && !known.is_damaged && !known.lacks_baseline);
    assert!(known.tree.len() > 20);
    for hash in known.tree.values().filter_map(|state| state.content()) {
        assert!(tracker.objects.contains(hash));
    }

    let timeline = Timeline::new(session.entries().unwrap());
    let summary = report::summary::text(
        &Zones::new(known, &timeline, &tracker.objects),
        Path::new("/home/dev/project"),
    )
    .unwrap();
    assert!(summary.contains("deleted 1: README.md\n  changed 2: app.py, notes.md (emptied)"));
    let notes = &timeline.paths[Path::new("/home/dev/project/notes.md")][0];
    let hash = notes.before.as_ref().unwrap().content().unwrap();
    assert_eq!(tracker.objects.read(hash).unwrap(), b"notes\n");
}
