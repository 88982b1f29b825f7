//! The fake Redis, which does what the allocator's `claim.lua` does.

use std::collections::BTreeMap;

use muster_desk::{Claim, Claimed, Intent};
use muster_model::{KeyHash, ReplicaId, Server, Uid, Version};

use crate::weather::{SECOND, Time};

const CLAIM_LIFE: Time = 30 * SECOND;
const HEARTBEAT_LIFE: Time = 2 * SECOND;

#[derive(Default)]
pub struct Redis {
    claims: BTreeMap<(Uid, Version), (ReplicaId, Time)>,
    pub records: BTreeMap<KeyHash, Intent>,
    /// When each replica that has died sent its last heartbeat.
    pub deaths: BTreeMap<ReplicaId, Time>,
    pub down_until: Time,
}

impl Redis {
    pub fn claim(
        &mut self,
        replica: ReplicaId,
        Claim { server, keys }: &Claim,
        now: Time,
    ) -> Claimed {
        let changed = keys.iter().filter_map(|(key, expected)| {
            let record =
                self.records.get(key).filter(|record| Some(*record) != expected.as_ref())?;
            Some((*key, record.clone()))
        });
        let changed = Vec::from_iter(changed);
        if !changed.is_empty() {
            return Claimed::KeysTaken(changed);
        }
        let version = (server.meta.uid.clone(), server.meta.version);
        if let Some((holder, since)) = self.claims.get(&version)
            && *holder != replica
            && now < since + CLAIM_LIFE
            && self.deaths.get(holder).is_none_or(|died| now < died + HEARTBEAT_LIFE)
        {
            return Claimed::ByAnother(Some(*holder));
        }
        self.claims.insert(version, (replica, now));
        self.records.extend(keys.iter().map(|(key, _)| (*key, Intent::on(server))));
        Claimed::Yes
    }

    pub fn unclaim(&mut self, server: &Server) {
        self.claims.remove(&(server.meta.uid.clone(), server.meta.version));
    }

    pub fn empty(&mut self) {
        self.claims.clear();
        self.records.clear();
    }
}
