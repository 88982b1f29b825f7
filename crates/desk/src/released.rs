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
    keys: HashMap<KeyHash, ReleasedKey>,
    oldest_first: VecDeque<Check>,
}

pub(crate) struct ReleasedKey {
    pub receipt: KeyReceipt,
    /// Its name and state, and no more of it.
    pub server: Arc<Server>,
}

/// The last look at whether a key's server lists it.
struct Check {
    key: KeyHash,
    at: Instant,
    was_listed: bool,
}

impl Released {
    pub fn get(&self, hash: KeyHash) -> Option<&ReleasedKey> {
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
            let is_due = |check: &mut Check| is_full || now - check.at > RELEASE_LIFE;
            let Some(check) = self.oldest_first.pop_front_if(is_due) else { break };
            let old = self.keys.get(&check.key);
            let is_listed = old.is_some_and(|old| is_listed(&old.server.meta.uid, &old.receipt));
            // Its server may have ended only just now.
            if is_listed || (check.was_listed && !is_full) {
                self.oldest_first.push_back(Check { at: now, was_listed: is_listed, ..check });
            } else {
                self.keys.remove(&check.key);
            }
        }
        let outline = Server {
            meta: Meta { name: meta.name.clone(), uid: meta.uid.clone(), ..Meta::default() },
            status: Status { state: status.state, ..Status::default() },
            ..Server::default()
        };
        self.keys.insert(key.hash, ReleasedKey { receipt: key, server: Arc::new(outline) });
        self.oldest_first.push_back(Check { key: key.hash, at: now, was_listed: true });
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_key_is_remembered_for_a_whole_life_after_its_server_is_found_gone() {
        let (mut released, start) = (Released::default(), Instant::now());
        let remembered = [0, 16, 30, 32].map(|minute: u64| {
            let key = KeyReceipt { hash: minute.into(), fingerprint: 0 };
            released.insert(
                key,
                &Server::default(),
                start + Duration::from_mins(minute),
                |_, _| false,
            );
            released.get(0).is_some()
        });
        assert_eq!(remembered, [true, true, true, false]);
    }
}
