//! The HTML report in headless Chromium. `cargo xtask browser` runs this; `cargo test` does not,
//! so that it needs no browser.

#[path = "../log/script.rs"]
mod script;
mod story;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use guard_log::{Locations, Retention, Writer};
use guard_policy::Verdict;
use guard_policy::phase::Definition;
use guard_protocol::event::{FileOperation, What};
use jiff::{SignedDuration, Timestamp};
use script::{Script, ruling};
use tempfile::TempDir;

struct Page {
    folder: TempDir,
    file: PathBuf,
}

impl Page {
    /// The report of the session that `play` tells. It is given a way to wait for the writer.
    fn of(play: impl FnOnce(&Script, &dyn Fn())) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let locations = Locations::below(folder.path());
        let writer = Writer::start_at(locations.clone(), Retention::default());
        let flush = || writer.flush(Duration::from_secs(60));
        let started = Timestamp::now() - SignedDuration::from_hours(1);
        play(&Script::start(&writer, "5e0c71ab", 4242, "/home/dev/shop".into(), started), &flush);
        flush();
        let file = folder.path().join("report.html");
        let mut report = Command::new(env!("CARGO_BIN_EXE_guard-ebpf"));
        report.args(["report", "--html"]).arg(&file).arg("--from").arg(locations.folder(4242));
        assert!(report.env_remove("SUDO_UID").status().unwrap().success());
        Self { folder, file }
    }

    fn open(&self, flag: &str) -> String {
        let mut chromium = Command::new("chromium-headless-shell");
        // Chromium's sandbox refuses to run as root, and the page is our own.
        chromium.args(["--no-sandbox", "--disable-gpu", "--disable-background-networking"]);
        chromium.args(["--window-size=1200,740", flag]).env("HOME", self.folder.path());
        let output = chromium.arg(format!("file://{}", self.file.display())).output();
        let output = output.expect("Debian's chromium-headless-shell must be installed");
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs one function of checks.js after the page's own script, and prints its notes.
    fn check(&self, name: &str) {
        let page = fs::read_to_string(&self.file).unwrap();
        let nonce = page.split('"').skip_while(|part| !part.ends_with("nonce=")).nth(1).unwrap();
        let checks = include_str!("checks.js");
        let checks = format!("<script type=module nonce={nonce}>{checks}\nrun({name})</script>");
        fs::write(&self.file, format!("{page}{checks}")).unwrap();
        let shown = self.open("--dump-dom");
        let outcome =
            shown.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>"));
        let (outcome, _) = outcome.expect("the checks did not run");
        assert!(outcome.starts_with("passed"), "{outcome}");
        println!("{name} ({} kB) {outcome}", page.len() / 1000);
    }
}

#[test]
fn a_small_session_can_be_explored() {
    let page = Page::of(|script, flush| story::session(script, 1, 60, flush));
    let picture = Path::new(env!("CARGO_TARGET_TMPDIR")).join("report.png");
    page.open(&format!("--screenshot={}", picture.display()));
    page.check("small");
}

#[test]
fn over_a_hundred_thousand_events_can_be_explored() {
    Page::of(|script, flush| story::session(script, 100, 830, flush)).check("large");
}

#[test]
fn phases_are_drawn_with_their_times_and_refusals() {
    let page = Page::of(|script, _| {
        let graph = Definition::load(Path::new("bugfix")).unwrap().graph();
        let mut before = (None, Some(Box::new(graph)));
        for (event, phase) in
            [(None, "plan"), (Some("READY"), "implement"), (Some("REPLAN"), "plan")]
        {
            let (to, event) = (Some(phase.to_owned()), event.map(str::to_owned));
            let (from, graph) = std::mem::replace(&mut before, (to.clone(), None));
            script.tell(What::PhaseChanged { from, to, event, by: None, graph });
            script.wait(60_000);
            script.deny(None, "make '<b>test'", "phase.command");
        }
    });
    page.check("phases");
}

#[test]
fn hostile_text_stays_text() {
    let markup = "</script><img src=x onerror=\"document.title='run'\"><!--";
    let page = Page::of(|script, _| {
        let argv = vec![markup.into(), b"\x1b[2J\n\xff\xe2\x80\xae"[..].into()];
        let command = script.exec(None, argv, ruling(Verdict::Deny, false, markup, markup));
        script.file(command, FileOperation::Unlink, markup);
    });
    page.check("hostile");
}
