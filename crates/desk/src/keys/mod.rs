//! `Idempotency-Key`: one key is told of one server.
//!
//! When two replicas decide at once, each can commit a grant of one key. But the watch shows commits in their order, so a
//! grant is told only once the watch has reached it. The earliest stands, and a later one is a
//! *duplicate*, which is taken back.

mod endings;
mod entry;
mod holdings;
mod progress;
mod releases;
mod shown;
mod tickets;
mod turns;

use std::{
    borrow::Cow,
    collections::{BTreeSet, VecDeque, hash_map},
    time::Instant,
};

use entry::{Holding, KeyEntry};
use foldhash::HashMap;
use muster_model::{KeyHash, Text, Uid, Version};
use progress::Watches;
use shown::Shown;

use crate::{alarms::Alarms, ticket::GrantId};

#[derive(Default)]
pub(crate) struct Keys {
    shown: Shown,
    /// Only for the keys of which more is known than that.
    entries: HashMap<KeyHash, KeyEntry>,
    watches: Watches,
    /// The keys that have a ticket.
    busy: BTreeSet<KeyHash>,
    /// The keys that were released, oldest first.
    releases: VecDeque<(Instant, KeyHash)>,
    /// The keys whose match has ended, oldest first.
    endings: VecDeque<(Instant, KeyHash)>,
    changed: Vec<KeyHash>,
    alarms: Alarms<KeyHash>,
    /// The reads under way, each of the server that holds a key.
    reads: HashMap<u64, (KeyHash, Uid)>,
    last_read: u64,
    is_dry_run: bool,
}

enum KeyState {
    /// It has no grant.
    Free,
    /// Nor has it one in sight, but the watch is too far behind to confirm a new one.
    Unconfirmable,
    /// The watch has yet to show all that bears on it.
    Unsettled,
    Held(GrantId),
    /// It has only duplicates, or several grants in an order that was not seen.
    Disputed,
}

impl Keys {
    pub fn new(is_dry_run: bool) -> Self {
        Self { is_dry_run, ..Self::default() }
    }

    pub fn is_listing(&self, namespace: &Text) -> bool {
        self.watches.of(namespace).is_listing()
    }

    pub fn is_watch_behind(&self, now: Instant) -> bool {
        self.watches.all().any(|watch| watch.is_behind(now))
    }

    fn state(&self, namespace: &Text, key: KeyHash, now: Instant) -> KeyState {
        let (watch, holdings) = (self.watches.of(namespace), self.holdings(key));
        let is_settled = |holding: &Holding| holding.by <= watch.reached();
        let mut candidates = holdings.iter().filter(|holding| holding.take_back_at.is_none());
        match (candidates.next(), candidates.next()) {
            (Some(only), None) if is_settled(only) => KeyState::Held(only.id.clone()),
            _ if watch.is_listing() || !holdings.iter().all(is_settled) => KeyState::Unsettled,
            _ if !holdings.is_empty() => KeyState::Disputed,
            _ if watch.is_behind(now) => KeyState::Unconfirmable,
            _ => KeyState::Free,
        }
    }

    /// A key whose state may have changed.
    pub fn take_changed(&mut self) -> Option<KeyHash> {
        self.changed.pop()
    }

    fn holdings(&self, key: KeyHash) -> Cow<'_, [Holding]> {
        if let Some(entry) = self.entries.get(&key).filter(|entry| !entry.holdings.is_empty()) {
            return Cow::Borrowed(&entry.holdings);
        }
        let shown = self.shown.grants(key).map(|(server, grant, by)| Holding {
            id: GrantId::of(server, grant),
            after: Version::default(),
            by,
            is_own: false,
            take_back_at: None,
        });
        shown.collect()
    }

    /// Follows every change to an entry.
    fn touch(&mut self, key: KeyHash) {
        self.changed.push(key);
        let hash_map::Entry::Occupied(mut entry) = self.entries.entry(key) else { return };
        let KeyEntry { holdings, released, ended, turn } = entry.get_mut();
        if turn.is_some() || holdings.iter().any(|holding| holding.take_back_at.is_some()) {
            return;
        }
        if matches!(&holdings[..], [only] if holdings::seen(&self.shown, &only.id).is_some()) {
            *holdings = Vec::new();
        }
        if holdings.is_empty() && released.is_none() && ended.is_none() {
            entry.remove();
        }
    }
}
