//! The facts about a waiting process that the judge may ask for.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::Seek;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use bstr::BString;
use guard_common::session::{Process, Tally};
use guard_policy::{ApprovedParent, Caller, Command, LARGEST_SCRIPT, Standing};

use super::Session;
use crate::gate::{Attempt, Origin};
use crate::kernel::since_boot;
use crate::process::streams::{peek_stdin, pipe_of};
use crate::process::view::View;
use crate::process::{self, Handle};

const STANDINGS: [Standing; 4] =
    [Standing::None, Standing::Agent, Standing::Covered, Standing::Approved];
/// The part of `Process::standing` that holds one of them.
const STANDING_BITS: u32 = 0xff;
const MOST_SIBLINGS: usize = 64;

pub fn standing_of(process: &Process) -> Standing {
    STANDINGS.get((process.standing & STANDING_BITS) as usize).copied().unwrap_or(Standing::None)
}

/// A process never loses the standing that it has inherited.
pub fn raise_standing(process: &mut Process, to: Standing) {
    let rank = STANDINGS.iter().position(|it| *it == to).unwrap_or(0) as u32;
    process.standing = process.standing.max(process.standing & !STANDING_BITS | rank);
}

pub struct Waiting<'a> {
    pub session: &'a Session,
    pub attempt: &'a Attempt,
    pub view: View<'a>,
    /// Replaces the standing that the process has.
    pub standing: Option<Standing>,
    environment: OnceCell<Vec<BString>>,
}

impl Session {
    pub fn view_of(&self, thread: u32) -> View<'_> {
        View::of(thread, self.controller.mounts(), &self.anchors)
    }

    /// The commands behind an exec, nearest first.
    pub(super) fn parents_of(&self, origin: &Origin) -> Vec<Command> {
        let chain = self.commands.lock().chain(origin.before.command);
        if !chain.is_empty() || self.is_agent(origin) {
            return chain.iter().map(|known| known.command.clone()).collect();
        }
        // The session began after they did, or has forgotten them.
        let pids = std::iter::successors(Some(origin.parent_pid), |pid| process::parent(*pid));
        let describe = |pid| {
            Some(Command::typed(process::read_words(pid, "cmdline")?, &self.view_of(pid).cwd()))
        };
        pids.take(MOST_SIBLINGS)
            .take_while(|pid| self.cgroup.holds(*pid))
            .filter_map(describe)
            .collect()
    }

    pub(super) fn is_agent(&self, origin: &Origin) -> bool {
        origin.before.command == 0 && origin.pid == self.agent.load(Ordering::Relaxed)
    }
}

impl<'a> Waiting<'a> {
    pub fn new(session: &'a Session, attempt: &'a Attempt) -> Self {
        let view = session.view_of(attempt.origin.thread);
        Self { session, attempt, view, standing: None, environment: OnceCell::new() }
    }

    /// Follows pipes from descriptor `end`, nearest command first.
    fn along_pipes(&self, end: usize) -> Vec<Command> {
        let origin = &self.attempt.origin;
        if origin.pipes[end] == 0 {
            return Vec::new();
        }
        let known = self.session.commands.lock().piped();
        // A link in the middle may not have made its exec yet.
        let children =
            process::folder(origin.parent_pid).join(format!("task/{}/children", origin.parent_pid));
        let children = std::fs::read_to_string(children).unwrap_or_default();
        let siblings = children.split_whitespace().rev().flat_map(str::parse).take(MOST_SIBLINGS);
        let unnamed = siblings.map(|pid| ([pipe_of(pid, 0), pipe_of(pid, 1)], None));
        let links: Vec<_> =
            known.iter().map(|it| (it.pipes, Some(&it.command))).chain(unnamed).collect();

        let (mut found, mut seen) = (Vec::new(), HashSet::from([0]));
        let mut pipes = vec![origin.pipes[end]];
        while let Some(pipe) = pipes.pop() {
            if seen.insert(pipe) {
                for (ends, command) in links.iter().filter(|(ends, _)| ends[1 - end] == pipe) {
                    found.extend(command.cloned());
                    pipes.push(ends[end]);
                }
            }
        }
        found
    }
}

/// The unread part of a file that is stdin, one byte longer than `LARGEST_SCRIPT` if there is more.
fn redirected_file(process: &Handle) -> Option<BString> {
    let mut stdin = File::from(process.descriptor(0)?);
    let size = stdin.metadata().ok().filter(|metadata| metadata.is_file())?.len();
    let position = stdin.stream_position().ok()?;
    let length = size.saturating_sub(position).min(LARGEST_SCRIPT as u64 + 1);
    let mut bytes = vec![0; length as usize];
    stdin.read_exact_at(&mut bytes, position).ok()?;
    Some(bytes.into())
}

impl Caller for Waiting<'_> {
    fn env(&self, name: &str) -> Option<BString> {
        let environment = self.environment.get_or_init(|| self.attempt.environment());
        environment
            .iter()
            .find_map(|it| it.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
            .map(BString::from)
    }

    fn resolve(&self, path: &Path, follow: bool) -> Option<PathBuf> {
        self.view.on_host(path, follow)
    }

    fn parents(&self) -> Vec<Command> {
        self.session.parents_of(&self.attempt.origin)
    }

    fn upstream(&self) -> Vec<Command> {
        self.along_pipes(0).into_iter().rev().collect()
    }

    fn downstream(&self) -> Vec<Command> {
        self.along_pipes(1)
    }

    fn input(&self) -> Option<BString> {
        let origin = &self.attempt.origin;
        let process = Handle::open(origin.pid)?;
        redirected_file(&process)
            .or_else(|| peek_stdin(&process, origin.pipes[0] != pipe_of(origin.parent_pid, 0)))
    }

    fn started_by_sessions(&self, pid: u32) -> bool {
        let holder = crate::cgroup::of_process(pid)
            .and_then(|it| self.session.controller.session_around(&it));
        holder.is_some_and(|holder| holder.kin == self.session.kin)
    }

    fn recent_deletes(&self) -> u32 {
        let now = since_boot();
        self.session
            .tally()
            .buckets
            .iter()
            .map(|bucket| Tally::if_recent(*bucket, now))
            .sum::<u64>() as u32
    }

    fn standing(&self) -> Standing {
        self.standing.unwrap_or_else(|| standing_of(&self.attempt.origin.before))
    }

    fn approved_parents(&self) -> Option<Vec<ApprovedParent>> {
        let before = &self.attempt.origin.before;
        if standing_of(before) != Standing::Approved {
            return Some(Vec::new());
        }
        let chain = self.session.commands.lock().chain(before.command);
        let approved = chain.iter().enumerate().filter_map(|(distance, known)| {
            let scope = known.approved.get()?.scope.clone();
            Some(ApprovedParent { scope, is_direct: distance == 0 })
        });
        Some(approved.collect())
    }

    fn is_agent(&self) -> bool {
        self.session.is_agent(&self.attempt.origin)
    }
}
