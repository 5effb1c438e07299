//! What the controller keeps in `Process::trust`, which the kernel hands on to children: the
//! inherited trust in the lowest byte, and the role in the phase above it.

use guard_common::session::Process;
use guard_policy::InheritedTrust;
use guard_policy::phase::Role;

const RANKS: [InheritedTrust; 4] = [
    InheritedTrust::None,
    InheritedTrust::Agent,
    InheritedTrust::Covered,
    InheritedTrust::Approved,
];
const ROLE_SHIFT: u32 = 8;
const RANK_BITS: u32 = (1 << ROLE_SHIFT) - 1;

pub fn trust_of(process: &Process) -> InheritedTrust {
    RANKS.get((process.trust & RANK_BITS) as usize).copied().unwrap_or(InheritedTrust::None)
}

/// A process never loses the trust that it has inherited.
pub fn raise_trust(process: &mut Process, to: InheritedTrust) {
    let rank = RANKS.iter().position(|known| *known == to).unwrap_or(0) as u32;
    process.trust = process.trust.max(process.trust & !RANK_BITS | rank);
}

pub fn role_of(process: &Process) -> Role {
    Role(process.trust >> ROLE_SHIFT)
}

pub fn set_role(process: &mut Process, role: Role) {
    process.trust = process.trust & RANK_BITS | role.0 << ROLE_SHIFT;
}
