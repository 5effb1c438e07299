//! Proposes the hosts that a policy would have to allow for past sessions to have worked under it.

use std::collections::BTreeMap;

use guard_policy::Grant;
use guard_policy::network::{Circumstances, Machine, Plan, Remote, destination, git_remotes};

use super::ReplayContexts;
use crate::error::Result;
use crate::record::{Kind, LogRecord};
use crate::selection::Selection;

/// Returns each host and port that sessions have reached and that a list would have to name, with how
/// often they did. `contexts` give the policy of today, which is taken with the strict profile.
pub(super) fn reached(
    selection: &mut Selection,
    mut contexts: ReplayContexts,
) -> Result<BTreeMap<String, u64>> {
    selection.filter.kinds = vec![Kind::Connect];
    selection.filter.verdicts = Vec::new();
    let (mut plans, mut hosts) = (BTreeMap::new(), BTreeMap::new());
    let machine = Machine::read();
    selection.visit(0, |entry, session| {
        let record = &entry.record;
        let Some(remote @ Remote::Host { address, port, name, .. }) = &host_of(record) else {
            return Ok(());
        };
        let Grant::Connection(pattern) = remote.grant() else { return Ok(()) };
        if !plans.contains_key(&session.id) {
            let context = contexts.of(session)?;
            let remotes = context
                .account
                .act(|| git_remotes(context.policy.projects(), &context.account.home))?;
            let now =
                Circumstances { machine: machine.clone(), remotes, ..Circumstances::default() };
            plans.insert(session.id.clone(), Plan::new(&context.policy, &now));
        }
        let today = plans[&session.id].judge(&destination(*address, *port, name.as_deref()));
        if !record.refused() && today.is_default() {
            *hosts.entry(pattern).or_default() += record.times();
        }
        Ok(())
    })?;
    Ok(hosts)
}

fn host_of(LogRecord { detail, .. }: &LogRecord) -> Option<Remote> {
    Some(Remote::Host {
        address: detail.address?,
        port: detail.port?,
        name: detail.host.clone(),
        is_datagram: false,
    })
}
