//! What a grant added to a server, and taking that back.
//!
//! A list's value, a label or an annotation goes only with the last grant that asked for it. One that
//! was there before any grant, or that a grant with no key asked for, never goes.

use std::sync::Arc;

use foldhash::HashSet;
use muster_model::{Added, KeyHash, Ledger, Map, Mark, Server, Text};

use crate::Actions;

impl Actions {
    /// All that these actions ask to have on a server, each with whether `server` has it.
    fn asked_of(&self, server: &Server) -> Vec<(Mark, bool)> {
        let mut asked = Vec::new();
        for (list, action) in self.lists.iter() {
            let values = server.status.lists.get(list).into_iter().flat_map(|list| &list.values);
            let present: HashSet<&Text> = values.collect();
            asked.extend(action.add.iter().map(|v| (Mark::of_value(list, v), present.contains(v))));
        }
        for (kind, wanted, present) in [
            ("label", &self.labels, &server.meta.labels),
            ("annotation", &self.annotations, &server.meta.annotations),
        ] {
            asked.extend(wanted.keys().map(|k| (Mark::of(&[kind, k]), present.contains_key(k))));
        }
        asked
    }

    /// What these actions added in making `after` of `before`.
    pub fn added(&self, before: &Server, after: &Server) -> Added {
        let count = |server: &Server, key| server.status.counters.get(key).map_or(0, |c| c.count);
        let changes = self.counters.iter().map(|(key, action)| {
            // A lower capacity may have cut the count first, which is not taken back.
            let start = count(before, key).min(action.capacity.unwrap_or(i64::MAX));
            count(after, key).saturating_sub(start)
        });
        let both = self.asked_of(before).into_iter().zip(self.asked_of(after));
        let new = both.filter(|((_, was_there), (_, is_there))| !was_there && *is_there);
        Added { changes: changes.collect(), marks: new.map(|((mark, _), _)| mark).collect() }
    }

    /// Enters in the ledger of `after` that these actions made it of `before`.
    pub fn record(&self, key: Option<KeyHash>, before: &Server, after: &mut Server) {
        if key.is_none() && after.receipts.ledger.is_none() {
            return;
        }
        let mut added = self.added(before, after);
        let asked: HashSet<Mark> = self.marks().collect();
        let new: HashSet<Mark> = added.marks.iter().copied().collect();
        let ledger = after.receipts.ledger_mut();
        let mut shared: HashSet<Mark> = HashSet::default();
        for (_, earlier) in &mut ledger.grants {
            if earlier.marks.iter().any(|mark| asked.contains(mark)) {
                // A grant with no key cannot be released, so what it asks for must stay.
                let is_lost = |m: &Mark| new.contains(m) || (key.is_none() && asked.contains(m));
                Arc::make_mut(earlier).marks.retain(|mark| !is_lost(mark));
                shared.extend(earlier.marks.iter().filter(|mark| asked.contains(mark)));
            }
        }
        if let Some(key) = key {
            added.marks.extend(shared);
            added.marks.sort_unstable();
            added.marks.dedup();
            ledger.add_grant(key, added);
        }
    }

    /// The marks of all that these actions ask to have on a server.
    pub fn marks(&self) -> impl Iterator<Item = Mark> + use<> {
        self.asked_of(&Server::default()).into_iter().map(|(mark, _)| mark)
    }

    /// Takes from `server` what these actions added, but for what a grant in its ledger still has.
    pub fn take_back(&self, added: &Added, server: &mut Server) {
        for (key, change) in self.counters.keys().zip(&added.changes) {
            if let Some(counter) = server.status.counters.get_mut(key) {
                counter.count = counter.count.saturating_sub(*change).min(counter.capacity).max(0);
            }
        }
        let mut doomed: HashSet<Mark> = added.marks.iter().copied().collect();
        let others = server.receipts.ledger.iter().flat_map(|ledger: &Arc<Ledger>| &ledger.grants);
        others.flat_map(|(_, other)| &other.marks).for_each(|mark| _ = doomed.remove(mark));
        for name in self.lists.keys() {
            if let Some(list) = server.status.lists.get_mut(name) {
                list.values.retain(|value| !doomed.contains(&Mark::of_value(name, value)));
            }
        }
        let remove = |kind: &str, set: &Map, stored: &mut Map| {
            for (key, value) in set.iter() {
                if doomed.contains(&Mark::of(&[kind, key])) && stored.get(key) == Some(value) {
                    stored.remove(key);
                }
            }
        };
        remove("label", &self.labels, &mut server.meta.labels);
        remove("annotation", &self.annotations, &mut server.meta.annotations);
    }
}
