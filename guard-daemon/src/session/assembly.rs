//! Makes the parts of a session, and joins them.

use std::sync::Arc;

use guard_policy::program::InstalledGit;
use parking_lot::Mutex;

use super::Session;
use super::commands::Commands;
use super::connections::Connections;
use super::core::Core;
use super::coverage::CoverageMarks;
use super::deletes::DeleteCounter;
use super::exec::Execs;
use super::fence::SessionFence;
use super::files::FileTracker;
use super::hook_watch::HookWatch;
use super::housekeeping::Housekeeping;
use super::kernel_questions::KernelQuestions;
use super::kernel_refusals::KernelRefusals;
use super::ledger::LedgerKeeper;
use super::network::SessionNetwork;
use super::phases::Phases;
use super::policy_changes::PolicyChanges;
use super::refusals::Refusals;
use super::relay::SessionRelay;
use super::secrets::SecretWatch;
use super::statements::Statements;
use crate::Error;

/// Each part holds only parts that come before it.
pub fn assemble(core: Arc<Core>) -> Result<Session, Error> {
    let commands = Arc::new(Commands::default());
    let fence = Arc::new(SessionFence::new(core.clone()));
    let network = Arc::new(SessionNetwork::new(core.clone()));
    let secrets = Arc::new(SecretWatch::new(core.clone(), commands.clone(), fence.clone()));
    let deletes = Arc::new(DeleteCounter::new(core.clone()));
    let ledger = Arc::new(LedgerKeeper::new(core.clone()));
    let refusals = Arc::new(Refusals::new(core.clone()));
    let coverage = Arc::new(CoverageMarks::new(core.clone(), fence.clone()));
    let hook_watch = Arc::new(HookWatch::new(core.clone(), commands.clone()));
    let phases = Phases::new(core.clone(), commands.clone(), fence.clone(), network.clone())?;
    let policy = Arc::new(PolicyChanges::new(
        core.clone(),
        fence.clone(),
        network.clone(),
        secrets.clone(),
        hook_watch.clone(),
        Arc::new(SessionRelay::new(core.clone())?),
    ));
    let statements =
        Statements { core: core.clone(), commands: commands.clone(), refusals: refusals.clone() };
    let questions = Arc::new(KernelQuestions {
        core: core.clone(),
        deletes: deletes.clone(),
        coverage: coverage.clone(),
        policy: policy.clone(),
        network: network.clone(),
        secrets: secrets.clone(),
        asking: Mutex::default(),
    });
    let kernel_refusals = KernelRefusals::new(
        core.clone(),
        commands.clone(),
        refusals.clone(),
        questions.clone(),
        phases.clone(),
    );
    let files = Arc::new(FileTracker {
        core: core.clone(),
        fence: fence.clone(),
        ledger: ledger.clone(),
        hook_watch: hook_watch.clone(),
        refusals: kernel_refusals.clone(),
        phases: phases.clone(),
        secrets: secrets.clone(),
        visited: Mutex::default(),
    });
    let connections = Arc::new(Connections {
        core: core.clone(),
        commands: commands.clone(),
        network,
        refusals: kernel_refusals.clone(),
        questions: questions.clone(),
        folds: Mutex::default(),
    });
    let execs = Arc::new(Execs {
        core: core.clone(),
        commands,
        questions: questions.clone(),
        refusals: refusals.clone(),
        phases: phases.clone(),
        fence,
        deletes: deletes.clone(),
        hook_watch: hook_watch.clone(),
        installed_git: InstalledGit::new(core.info.account.uid, core.info.started),
    });
    let housekeeping = Housekeeping {
        core: core.clone(),
        kernel_refusals,
        phases,
        coverage,
        hook_watch,
        deletes,
        ledger,
        refusals: refusals.clone(),
        connections,
        secrets,
    };
    let (housekeeping, serving) = (Arc::new(housekeeping), Mutex::default());
    Ok(Session {
        core,
        refusals,
        policy,
        questions,
        execs,
        files,
        statements,
        housekeeping,
        serving,
    })
}
