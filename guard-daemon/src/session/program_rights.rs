//! Gives a program the rights that go with what it is: to use a local server, and to read its own secrets.

use std::fs::File;

use guard_common::session::Process;
use guard_policy::program::{Identifier, Invocation, Program, Provenance};
use guard_policy::secrets::tool_tag;
use guard_policy::{Caller, Command};
use guard_sys::process;
use guard_sys::rights::{UserRights, as_root};

use super::core::Core;

/// Returns the tool that it is, if any.
pub fn give(
    core: &Core,
    identifier: Identifier,
    exec: (&Invocation, &Command),
    caller: &dyn Caller,
    to: &mut Process,
) -> Option<String> {
    let provenance =
        Provenance { identifier, workspace: &core.workspace, session_started: core.info.started };
    to.flags |= provenance.client_rights(exec.0, exec.1);
    let tool = provenance.tool(exec.0, exec.1, caller);
    to.tool = tool.as_deref().map_or(0, tool_tag);
    tool
}

/// Does the same for the processes that were there before the session, such as an agent that must renew its login.
pub fn give_to_present(core: &Core, rights: &UserRights) {
    let (rules, table) = (core.rules(), &core.host.tables().processes);
    for pid in core.members().processes() {
        let Some(invocation) = running(pid) else { continue };
        let (view, mut entry) = (
            core.view_of(pid),
            table.get(pid).unwrap_or(Process { cgroup: core.cgroup.id, ..Process::default() }),
        );
        let identifier =
            Identifier { policy: &rules.policy, installed: &rules.installed, view: &view, rights };
        let (command, before) = (identifier.command(&invocation), entry.flags);
        if entry.cgroup == core.cgroup.id && entry.flags & Process::HELD == 0 {
            let is_tool =
                give(core, identifier, (&invocation, &command), &Running(pid), &mut entry)
                    .is_some();
            if is_tool || entry.flags != before {
                table.set_if_room(pid, entry);
            }
        }
    }
}

fn running(pid: u32) -> Option<Invocation> {
    let program = as_root(|| Program::read(File::open(process::folder(pid).join("exe")).ok()?))?;
    let argv = process::read_words(pid, "cmdline")?;
    Some(Invocation { program, called: argv.first().cloned(), argv })
}

struct Running(u32);

impl Caller for Running {
    fn env(&self, name: &str) -> Option<bstr::BString> {
        let variables = process::read_words(self.0, "environ")?;
        variables
            .iter()
            .find_map(|word| Some(word.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.into()))
    }
}
