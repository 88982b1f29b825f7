//! Taking from a server what one grant added. In doubt a counter is left as it is: one that is too
//! high leaks a seat, and one that is too low gives a seat twice.

use foldhash::HashSet;
use muster_model::{Added, Format, KeyHash, Ledger, Map, Mark, Server, Text};

use crate::Actions;

#[derive(Default)]
pub struct TakenBack {
    /// Whether nobody else has used the server since it was Ready.
    pub is_unused: bool,
    /// The counters that were left as they are, since someone else has lowered one.
    pub counters_left: Vec<Text>,
}

impl Actions {
    /// Takes back the grant that these actions made with a key. `None` if the server has no record
    /// of what that added. A key that `is_released` gets no other server.
    pub fn take_back_key(
        &self,
        key: KeyHash,
        is_released: bool,
        server: &mut Server,
    ) -> Option<TakenBack> {
        server.grant_of(key).filter(|grant| grant.format != Format::KeyOnly)?;
        let mut ledger = server.open_ledger()?;
        let grant = ledger.grants.extract_if(.., |grant| grant.is_of(key)).next()?;
        let mut added = grant.added.clone();
        if grant.format == Format::V1 {
            let by_name: Map<i64> = self.counters.keys().cloned().zip(added.changes()).collect();
            let change = |key| by_name.get(key).copied().unwrap_or(0);
            added = Added::new(server.status.counters.keys().map(change), added.marks());
        }
        let counters_left = self.remove(&added, grant.is_count_in_doubt, &ledger, server);
        if is_released {
            ledger.add_release(grant.key);
        }
        let is_unused = ledger.is_unused();
        server.close_ledger(ledger);
        Some(TakenBack { is_unused, counters_left })
    }

    /// The same for a grant with no key.
    pub fn take_back(&self, added: &Added, is_count_in_doubt: bool, server: &mut Server) {
        let ledger = server.open_ledger().unwrap_or_default();
        self.remove(added, is_count_in_doubt, &ledger, server);
        server.close_ledger(ledger);
    }

    /// What a grant in the ledger still has stays. Returns the counters that it left.
    fn remove(
        &self,
        added: &Added,
        is_count_in_doubt: bool,
        ledger: &Ledger,
        server: &mut Server,
    ) -> Vec<Text> {
        let mut left = Vec::new();
        for ((key, counter), change) in server.status.counters.iter_mut().zip(added.changes()) {
            match change {
                0 => {}
                1.. if is_count_in_doubt => left.push(key.clone()),
                by => counter.count = counter.count.saturating_sub(by).min(counter.capacity).max(0),
            }
        }
        let mut doomed: HashSet<Mark> = added.marks().collect();
        let others = ledger.grants.iter().flat_map(|other| other.added.marks());
        others.for_each(|mark| _ = doomed.remove(&mark));
        for (name, list) in server.status.lists.iter_mut().filter(|_| !doomed.is_empty()) {
            list.values.retain(|value| !doomed.contains(&Mark::of_value(name, value)));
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
        left
    }
}
