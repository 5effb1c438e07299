//! Writes the reports of some made-up sessions into a folder, for the tests in a browser.

#[path = "../tests/log/script.rs"]
mod script;
#[path = "../tests/log/story.rs"]
mod story;

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::Duration;

use guard_console::HtmlReport;
use guard_log::{Locations, Retention, Scope, Selection, Writer};
use guard_policy::Verdict;
use guard_policy::phase::Definition;
use guard_protocol::event::{FileOperation, What};
use jiff::{SignedDuration, Timestamp};
use script::{Script, ruling};

/// `play` tells the session. It is given a way to wait for the log's writer.
fn write(file: &Path, play: impl FnOnce(&Script, &dyn Fn())) {
    let folder = tempfile::tempdir().unwrap();
    let locations = Locations::below(folder.path());
    let writer = Writer::start_at(locations.clone(), Retention::default());
    let flush = || writer.flush(Duration::from_secs(60));
    let started = Timestamp::now() - SignedDuration::from_hours(1);
    play(&Script::start(&writer, "5e0c71ab", 4242, "/home/dev/shop".into(), started), &flush);
    flush();
    let scope = Scope { copies: vec![locations.folder(4242)], ..Scope::default() };
    let report = HtmlReport::read(Selection::new(scope).unwrap()).unwrap();
    report.write(&mut BufWriter::new(File::create(file).unwrap())).unwrap();
}

fn phases(script: &Script, _: &dyn Fn()) {
    let graph = Definition::load(Path::new("bugfix")).unwrap().graph();
    let mut before = (None, Some(Box::new(graph)));
    for (event, phase) in [(None, "plan"), (Some("READY"), "implement"), (Some("REPLAN"), "plan")] {
        let (to, event) = (Some(phase.to_owned()), event.map(str::to_owned));
        let (from, graph) = std::mem::replace(&mut before, (to.clone(), None));
        script.tell(What::PhaseChanged { from, to, event, by: None, graph });
        script.wait(59_000);
        script.deny(None, "make '<b>test'", "phase.command");
        script.wait(1000);
    }
    script.end();
}

fn hostile(script: &Script, _: &dyn Fn()) {
    let markup = "</script><img src=x onerror=\"document.title='run'\"><!--";
    let argv = vec![markup.into(), b"\x1b[2J\n\xff\xe2\x80\xae"[..].into()];
    let command = script.exec(None, argv, ruling(Verdict::Deny, false, markup, markup));
    script.file(command, FileOperation::Unlink, markup);
}

fn main() {
    let folder = PathBuf::from(std::env::args_os().nth(1).expect("a folder"));
    write(&folder.join("small.html"), |script, flush| story::session(script, 1, 60, flush));
    write(&folder.join("large.html"), |script, flush| story::session(script, 100, 830, flush));
    write(&folder.join("phases.html"), phases);
    write(&folder.join("hostile.html"), hostile);
}
