//! The daemon's own record, which leads to those of its sessions.

use serde::{Deserialize, Serialize};

use crate::saved::v1;
pub use crate::saved::v1::{
    Address, CallKey, Claim, EndedSession, Paths, Peer, Registry, Slot, Upgrade,
};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Root<'a> {
    pub paths: Paths<'a>,
    pub lineage: u64,
    pub claim: Claim<'a>,
    pub upgrade: Upgrade<'a>,
    pub registry: Registry<'a>,
    /// Whether the keeper is known to hold the daemon's descriptors under their right numbers.
    pub is_keeper_current: bool,
}

impl<'a> From<v1::Root<'a>> for Root<'a> {
    fn from(v1::Root { paths, lineage, claim, upgrade, registry }: v1::Root<'a>) -> Self {
        // The release could leave its keeper with descriptors under the wrong numbers.
        Self { paths, lineage, claim, upgrade, registry, is_keeper_current: false }
    }
}
