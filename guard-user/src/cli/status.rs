//! `status`: the controller and its sessions.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};
use guard_protocol::{Client, ControllerStatus, Mode, Reply, Request, SessionStatus, Status};
use guard_sys::text::count;
use guard_sys::text::{inert, inert_path};

const SHOWN_UNCOVERED: usize = 10;

/// Show what is guarded, and whether anything is wrong
#[derive(clap::Args)]
pub struct Args {
    /// As one JSON object
    #[arg(long)]
    json: bool,
}

pub fn fetch() -> Result<Status> {
    let Some(mut client) = Client::find() else { return Ok(guard_daemon::offline::status()) };
    let Reply::Status(status) = client.call(&Request::Status)? else {
        bail!("the controller is from another release")
    };
    Ok(status)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (status, mut out) = (fetch()?, std::io::stdout().lock());
    if args.json {
        guard_log::json::write_line(&mut out, &status)?;
        return Ok(ExitCode::SUCCESS);
    }
    let has_pinned = !guard_sys::state::guarded_cgroup_ids().is_empty();
    match &status.controller {
        Some(controller) => write_controller(&mut out, controller)?,
        None if has_pinned => writeln!(
            out,
            "No controller is running. Sessions keep their file guard, and their commands wait for one.\n\
             Start the service, attach again, or run `sudo guard-ebpf detach --all`."
        )?,
        None => writeln!(out, "No guard is running.")?,
    }
    for stranded in &status.stranded {
        writeln!(out, "Problem:      {stranded}")?;
    }
    for session in &status.sessions {
        write_session(&mut out, session)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn write_controller(out: &mut impl Write, controller: &ControllerStatus) -> std::io::Result<()> {
    let kind = if controller.service { "the service" } else { "started on demand" };
    writeln!(out, "Controller:   {kind}, pid {}", controller.pid)?;
    writeln!(
        out,
        "File guard:   {}, {}",
        controller.attach_method(),
        count(controller.missed_runs, "missed run")
    )?;
    writeln!(out, "Lost events:  {}", controller.lost_events)?;
    for problem in &controller.problems {
        writeln!(out, "Problem:      {}", inert(problem))?;
    }
    Ok(())
}

fn write_session(out: &mut impl Write, session: &SessionStatus) -> std::io::Result<()> {
    let state = match (session.frozen, session.mode) {
        (true, _) => "frozen until `guard-ebpf thaw`",
        (_, Mode::Audit) => "audit mode",
        (_, Mode::Enforce) => "enforcing",
    };
    let since = session.started.to_zoned(jiff::tz::TimeZone::system());
    writeln!(
        out,
        "\nSession {} of {}, since {}: {state}",
        session.id,
        inert(&session.user),
        since.strftime("%F %T")
    )?;
    writeln!(
        out,
        "  Cgroup:     {} (processes: {})",
        inert_path(&session.cgroup),
        session.processes
    )?;
    for project in &session.projects {
        writeln!(out, "  Project:    {}", inert_path(project))?;
    }
    let (commands, refusals) =
        (count(session.commands, "command"), count(session.refusals, "refusal"));
    writeln!(
        out,
        "  So far:     {commands}, {refusals}, {}",
        count(session.questions as u64, "open question")
    )?;
    for path in session.uncovered.iter().take(SHOWN_UNCOVERED) {
        writeln!(out, "  No undo:    {path}")?;
    }
    if session.uncovered.len() > SHOWN_UNCOVERED {
        writeln!(
            out,
            "  No undo:    {} more, listed by --json",
            session.uncovered.len() - SHOWN_UNCOVERED
        )?;
    }
    if let Some(error) = &session.policy_error {
        writeln!(out, "  Policy:     {}", inert(error))?;
    }
    Ok(())
}
