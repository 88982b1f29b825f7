//! The keys that are known to have been released.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use foldhash::HashMap;
use muster_model::{KeyHash, KeyReceipt, Meta, Server, Status, Uid};

use crate::limits::RELEASE_LIFE;

/// Past this many, those that no server lists are forgotten early.
const MOST: usize = 16_384;
/// Each new key makes this many old ones be looked at, so that forgetting keeps up.
const SWEPT_PER_KEY: usize = 2;

#[derive(Default)]
pub(crate) struct Released {
    /// Each with its server's name and state, and no more of it.
    keys: HashMap<KeyHash, (KeyReceipt, Arc<Server>)>,
    oldest_first: VecDeque<(Instant, KeyHash)>,
}

impl Released {
    pub fn get(&self, hash: KeyHash) -> Option<&(KeyReceipt, Arc<Server>)> {
        self.keys.get(&hash)
    }

    /// `is_listed` says whether a server still has a key as released.
    pub fn insert(
        &mut self,
        key: KeyReceipt,
        Server { meta, status, .. }: &Server,
        now: Instant,
        is_listed: impl Fn(&Uid, &KeyReceipt) -> bool,
    ) {
        if self.keys.contains_key(&key.hash) {
            return;
        }
        for _ in 0..SWEPT_PER_KEY {
            let is_full = self.keys.len() > MOST;
            let is_due = |(since, _): &mut (Instant, _)| is_full || now - *since > RELEASE_LIFE;
            let Some((_, old)) = self.oldest_first.pop_front_if(is_due) else { break };
            if self.keys.get(&old).is_some_and(|(key, server)| is_listed(&server.meta.uid, key)) {
                self.oldest_first.push_back((now, old));
            } else {
                self.keys.remove(&old);
            }
        }
        let outline = Server {
            meta: Meta { name: meta.name.clone(), uid: meta.uid.clone(), ..Meta::default() },
            status: Status { state: status.state, ..Status::default() },
            ..Server::default()
        };
        self.keys.insert(key.hash, (key, Arc::new(outline)));
        self.oldest_first.push_back((now, key.hash));
    }
}
