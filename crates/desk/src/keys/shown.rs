//! The keys on servers, as the watch last showed them. The cache can be ahead of this.
//!
//! There may be millions, so the servers' own ledgers are the only copy, and the index has 8 bytes for each.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use muster_model::{KeyHash, KeyReceipt, KeyedGrant, Server, Uid, Version};
use slab::Slab;

#[derive(Default)]
pub(super) struct Shown {
    servers: Slab<Listed>,
    slots: HashMap<Uid, usize>,
    /// Some bits of each key that is granted or released, with the slot of a server that has it.
    index: BTreeSet<(u32, u32)>,
}

pub(super) struct Listed {
    pub server: Arc<Server>,
    pub acknowledged_until: i64,
    /// For each of its grants, the version that first showed it.
    since: Vec<Version>,
}

/// How a server differs from what was last shown of it.
#[derive(Default)]
pub(super) struct Difference {
    pub old: Option<Listed>,
    /// The positions of the old grants that are gone.
    pub ended: Vec<usize>,
    /// So many of the new grants, from the first, were there before.
    pub kept: usize,
}

fn keys_of(server: &Server) -> impl Iterator<Item = KeyHash> {
    let granted = server.keyed_grants().iter().map(|grant| grant.key);
    granted.chain(server.released_keys().iter().copied()).map(|key| key.hash)
}

impl Shown {
    pub fn get(&self, server: &Uid) -> Option<&Listed> {
        self.servers.get(*self.slots.get(server)?)
    }

    /// Each with its server, and the version that first showed it.
    pub fn grants(&self, key: KeyHash) -> impl Iterator<Item = (&Server, &KeyedGrant, Version)> {
        self.with(key).filter_map(move |Listed { server, since, .. }| {
            let (grant, since) =
                server.keyed_grants().iter().zip(since).rfind(|(g, _)| g.is_of(key))?;
            Some((&**server, grant, *since))
        })
    }

    pub fn release(&self, key: KeyHash) -> Option<(KeyReceipt, &Server)> {
        self.with(key).find_map(|Listed { server, .. }| {
            let receipt =
                server.released_keys().iter().find(|released| key == { released.hash })?;
            Some((*receipt, &**server))
        })
    }

    fn with(&self, key: KeyHash) -> impl Iterator<Item = &Listed> {
        let near = self.index.range((key as u32, 0)..=(key as u32, u32::MAX));
        near.filter_map(|(_, slot)| self.servers.get(*slot as usize))
    }

    /// `new` is the server with its latest acknowledgement, unless it is gone.
    pub fn replace(&mut self, uid: &Uid, new: Option<(&Arc<Server>, i64)>) -> Difference {
        let new = new.filter(|(server, _)| keys_of(server).next().is_some());
        if new.is_none() && !self.slots.contains_key(uid) {
            return Difference::default();
        }
        let slot = *self.slots.entry(uid.clone()).or_insert_with(|| {
            self.servers.insert(Listed {
                server: Arc::default(),
                acknowledged_until: 0,
                since: Vec::new(),
            })
        });
        let grants = new.map_or(&[][..], |(server, _)| server.keyed_grants());
        let (mut since, mut ended) = (Vec::with_capacity(grants.len()), Vec::new());
        let old = &self.servers[slot];
        for (position, (was, shown_at)) in
            old.server.keyed_grants().iter().zip(&old.since).enumerate()
        {
            match grants.get(since.len()) {
                Some(same) if (same.key, same.time) == (was.key, was.time) => since.push(*shown_at),
                _ => ended.push(position),
            }
        }
        let kept = since.len();
        let entry = |key: KeyReceipt| (key.hash as u32, slot as u32);
        let released = new.map_or(&[][..], |(server, _)| server.released_keys());
        let old_released = Some(old.server.released_keys()).filter(|old| *old != released);
        let gone = ended.iter().map(|position| old.server.keyed_grants()[*position].key);
        let mut gone =
            BTreeSet::from_iter(gone.chain(old_released.into_iter().flatten().copied()).map(entry));
        if let Some((server, _)) = new.filter(|_| !gone.is_empty()) {
            keys_of(server).for_each(|key| _ = gone.remove(&(key as u32, slot as u32)));
        }
        gone.iter().for_each(|entry| _ = self.index.remove(entry));
        let added = grants[kept..].iter().map(|grant| grant.key);
        self.index.extend(
            added.chain(old_released.map_or(&[][..], |_| released).iter().copied()).map(entry),
        );
        let old = match new {
            Some((server, acknowledged_until)) => {
                since.resize(grants.len(), server.meta.version);
                let new = Listed { server: server.clone(), acknowledged_until, since };
                std::mem::replace(&mut self.servers[slot], new)
            }
            None => {
                self.slots.remove(uid);
                self.servers.remove(slot)
            }
        };
        Difference { old: Some(old), ended, kept }
    }
}
