//! `guard-ebpf log` without a subcommand: prints the matching records, and may follow the log.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::os::fd::AsFd;

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use guard_log::describe::{self, Wording};
use guard_log::record::{Bytes, Kind};
use guard_log::{
    Criteria, Cursor, CursorFile, LONGEST_CHAIN, LinkedRecord, LogFollower, LoggedSession,
    Selection, SessionChoice, WaitEnd, is_helpers_work, json,
};
use guard_sys::text::{count, say};

use super::Args;
use super::table::{Style, Table};
use super::tree::Tree;

/// On a terminal, a command is cut after this many characters.
const LONGEST_SHOWN: usize = 300;
/// The cursor is also saved after this many records, so that a crash repeats few of them.
const RECORDS_PER_SAVE: u64 = 10_000;

pub fn show(args: &Args) -> Result<()> {
    if args.is_a_feed() {
        print(args, args.scope.select(SessionChoice::All)?)?;
        return Ok(());
    }
    let selection = args.scope.select(SessionChoice::Latest)?;
    if selection.is_empty() {
        say("no session has been recorded yet");
        return Ok(());
    }
    if print(args, selection)? > 0 {
        return Ok(());
    }
    if args.scope.session.is_some() {
        say("nothing matches");
    } else if args.filters.path.is_some() {
        // People ask about a file when they miss it, which is often some sessions later.
        say("the latest session did not touch that path; looking in all sessions");
        if print(args, args.scope.select(SessionChoice::All)?)? == 0 {
            say("nothing matches");
        }
    } else {
        say("nothing in the latest session matches; --session all looks in the others too");
    }
    Ok(())
}

/// Returns how many records matched.
fn print(args: &Args, mut selection: Selection) -> Result<u64> {
    let with_exits = (args.json || args.ecs) && args.is_a_feed();
    selection.narrow(&Criteria { with_exits, ..args.filters.criteria() })?;
    let mut printer = Printer::new(args, selection.only_session());
    let depth = if printer.with_chain || printer.folds || args.tree { LONGEST_CHAIN } else { 1 };
    let start = match &printer.cursor_file {
        Some(file) => file.read()?,
        None => start(args, &selection)?,
    };
    let mut stream = selection.stream(start, depth);
    let mut follower = args.follow.then(|| LogFollower::new(&selection));
    loop {
        while let Some(entry) = stream.take()? {
            printer.add(&entry, stream.cursor())?;
        }
        printer.finish(stream.cursor())?;
        let Some(follower) = &mut follower else { break };
        if follower.wait(&mut stream, io::stdout().as_fd())? == WaitEnd::OutputClosed {
            break;
        }
    }
    if printer.folded > 0 {
        let records = count(printer.folded, "record");
        say(&format!(
            "{records} of the agent's own helpers and hooks are folded; --full shows them"
        ));
    }
    Ok(printer.matched)
}

fn start(args: &Args, selection: &Selection) -> Result<Cursor> {
    let is_bounded = args.scope.session.is_some() || args.scope.since.is_some();
    Ok(match &args.cursor {
        Some(cursor) => cursor.clone(),
        None if args.follow && !is_bounded => selection.start_of_latest_session()?,
        None => Cursor::default(),
    })
}

/// Writes records to stdout in the form that the flags ask for.
struct Printer<'a> {
    args: &'a Args,
    /// It is set if all records are of one session.
    session: Option<&'a LoggedSession>,
    with_chain: bool,
    host: String,
    table: Table<'a>,
    tree: Tree<'a>,
    cursor_file: Option<CursorFile>,
    out: BufWriter<StdoutLock<'static>>,
    matched: u64,
    /// Whether the work of an agent's helpers is only counted.
    folds: bool,
    folded: u64,
}

impl<'a> Printer<'a> {
    fn new(args: &'a Args, session: Option<&'a LoggedSession>) -> Self {
        let stdout = io::stdout();
        let with_chain = args.chain || args.filters.path.is_some();
        let project = session.and_then(|session| session.projects.first()).map(Bytes::as_path);
        let is_for_a_person = stdout.is_terminal() && !args.full;
        let style = Style {
            wording: Wording { project, user_name: describe::user_name },
            longest: if is_for_a_person { LONGEST_SHOWN } else { usize::MAX },
            colour: AutoStream::choice(&stdout) != ColorChoice::Never,
        };
        Self {
            args,
            session,
            with_chain,
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            table: Table::new(style, session.is_none(), with_chain),
            tree: Tree::new(style),
            cursor_file: args.cursor_file.clone().map(CursorFile::new),
            out: BufWriter::with_capacity(1 << 16, stdout.lock()),
            matched: 0,
            folds: is_for_a_person && args.filters.is_empty(),
            folded: 0,
        }
    }

    fn add(&mut self, entry: &LinkedRecord, cursor: &Cursor) -> Result<()> {
        let (args, out) = (self.args, &mut self.out);
        self.matched += 1;
        if self.matched == 1
            && !args.json
            && !args.ecs
            && let Some(session) = self.session
        {
            writeln!(out, "session {}", describe::session_summary(session))?;
        }
        if args.ecs {
            json::write_line(out, &json::ecs(entry, self.with_chain, cursor, &self.host))?;
        } else if args.json {
            let mut object = json::native(entry, self.with_chain);
            object.add("cursor", cursor.to_string());
            json::write_line(out, &object)?;
        } else if self.folds && is_helpers_work(entry) {
            self.folded += 1;
        } else if args.tree {
            self.tree.add(entry);
        } else if entry.record.kind != Kind::Churn || !args.filters.kind.is_empty() {
            self.table.write(out, entry)?;
        }
        if self.matched.is_multiple_of(RECORDS_PER_SAVE) {
            self.save(cursor)?;
        }
        Ok(())
    }

    /// Writes what was held back until the end of the log.
    fn finish(&mut self, cursor: &Cursor) -> Result<()> {
        self.tree.write(&mut self.out, self.session.is_none())?;
        self.save(cursor)
    }

    /// The output goes first, so that after a crash a record may come twice but is never missed.
    fn save(&mut self, cursor: &Cursor) -> Result<()> {
        self.out.flush()?;
        if let Some(file) = &mut self.cursor_file {
            file.save(cursor)?;
        }
        Ok(())
    }
}
