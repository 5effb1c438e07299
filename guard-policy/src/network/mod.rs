//! What a session may connect to: other machines by [`Plan`], and local servers by [`servers`].

mod defaults;
mod hosts;
mod machine;
mod names;
mod plan;
mod remote;
pub mod servers;
mod table;
#[cfg(test)]
mod tests;

pub use self::hosts::{HostEntry, HostPattern};
pub use self::machine::{Machine, git_remotes};
pub use self::names::{address_of, destination, ip_of, text_of};
pub use self::plan::{Circumstances, PhaseHosts, Plan};
pub use self::remote::Remote;
pub(crate) use self::table::{NetworkLists, NetworkTable};

/// Returns whether `[rules]` can name this id.
pub(crate) fn knows(id: &str) -> bool {
    match id.split_once('.') {
        Some((plan::PACK, rule)) => {
            defaults::DEFAULTS.sensitive.iter().any(|known| known.id == rule)
        }
        Some((servers::PACK, rule)) => servers::Server::named(rule).is_some(),
        Some(_) => false,
        None => [plan::PACK, servers::PACK].contains(&id),
    }
}
