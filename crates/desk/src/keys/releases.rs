//! The keys that are known to have been released: those that a server lists, and recent others.

use std::time::Instant;

use muster_model::{KeyHash, KeyReceipt, Server};

use super::{Keys, entry::Released};
use crate::limits::RELEASE_LIFE;

/// Past this many, those that no server lists are forgotten early.
const MOST: usize = 16_384;
/// Each new key makes this many old ones be looked at, so that forgetting keeps up.
const SWEPT_PER_KEY: usize = 2;

impl Released {
    fn from(receipt: KeyReceipt, server: Option<&Server>) -> Self {
        Self { receipt, server: server.map(|s| (s.meta.name.clone(), s.status.state)), at: None }
    }
}

impl Keys {
    pub(super) fn released(&self, key: KeyHash) -> Option<Released> {
        let recent = self.entries.get(&key).and_then(|entry| entry.released.as_deref()).cloned();
        recent.or_else(|| self.shown.release(key).map(|(key, by)| Released::from(key, Some(by))))
    }

    pub fn release(&mut self, key: KeyReceipt, from: Option<&Server>, now: Instant) {
        self.note_release(Released { at: Some(now), ..Released::from(key, from) }, now);
    }

    /// A key that is known keeps what it was released from, and is remembered for longer.
    pub(super) fn note_release(&mut self, new: Released, now: Instant) {
        for _ in 0..SWEPT_PER_KEY {
            let is_full = self.releases.len() > MOST;
            let is_due = |(at, _): &mut (Instant, _)| is_full || now - *at > RELEASE_LIFE;
            let Some((at, old)) = self.releases.pop_front_if(is_due) else { break };
            self.entries
                .entry(old)
                .and_modify(|entry| _ = entry.released.take_if(|r| r.at == Some(at)));
            self.touch(old);
        }
        let (key, at) = (new.receipt.hash, new.at.unwrap_or(now));
        self.entries.entry(key).or_default().released.get_or_insert_with(|| Box::new(new)).at =
            Some(at);
        self.releases.push_back((at, key));
        self.touch(key);
    }
}
