//! The misses that the autoscaler has not been told of yet, and which of them are retries.

use std::{
    hash::BuildHasher,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::{HashSet, fast::RandomState};
use muster_model::KeyReceipt;
use muster_selection::Request;

/// A caller that has missed is known again for at least this long, unless so many others have missed since.
const KNOWN_FOR: Duration = Duration::from_secs(120);
const MOST_KNOWN: usize = 100_000;
/// Retries are no new demand. But one in this time is told, in case the word of its first miss was lost.
const RETRY_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Misses {
    first: Missed,
    other: Missed,
    /// The newer half, since `turned`, and the older.
    known: [HashSet<u64>; 2],
    turned: Option<Instant>,
    last_retry: Option<Instant>,
    hasher: RandomState,
}

/// Of many, a sample stands for all.
#[derive(Default)]
pub(crate) struct Missed {
    pub sample: Vec<Arc<Request>>,
    pub count: u32,
}

impl Missed {
    const SAMPLE: usize = 32;

    fn add(&mut self, request: &Arc<Request>) -> bool {
        self.count = self.count.saturating_add(1);
        if self.sample.len() < Self::SAMPLE {
            self.sample.push(request.clone());
        }
        self.count == 1
    }
}

impl Misses {
    /// A caller is known by the players that it adds, or else by its own key. Returns whether a report is now due.
    pub fn add(&mut self, request: &Arc<Request>, key: Option<KeyReceipt>, now: Instant) -> bool {
        let players = Vec::from_iter(request.actions.lists.values().flat_map(|list| &list.add));
        let by_players =
            (!players.is_empty()).then(|| self.hasher.hash_one((&request.namespace, players)));
        let Some(caller) = by_players.or(key.map(|key| key.hash as u64)) else {
            return self.other.add(request);
        };
        if now - *self.turned.get_or_insert(now) > KNOWN_FOR || self.known[0].len() >= MOST_KNOWN {
            (self.known, self.turned) =
                ([HashSet::default(), mem::take(&mut self.known[0])], Some(now));
        }
        if self.known[0].insert(caller) && !self.known[1].contains(&caller) {
            self.last_retry = Some(now);
            return self.first.add(request);
        }
        let is_due = self.last_retry.is_none_or(|at| now - at >= RETRY_EVERY);
        self.last_retry = if is_due { Some(now) } else { self.last_retry };
        is_due && self.other.add(request)
    }

    pub fn take(&mut self) -> [Missed; 2] {
        [mem::take(&mut self.first), mem::take(&mut self.other)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_that_is_known_by_its_key_or_its_players_is_new_demand_once() {
        let request = |body: &str| {
            let message = muster_wire::parse_request(body.as_bytes()).unwrap();
            Arc::new(muster_wire::validate(&message).unwrap())
        };
        let (plain, ann) = (request("{}"), request(r#"{"lists": {"p": {"addValues": ["ann"]}}}"#));
        let (mut misses, start) = (Misses::default(), Instant::now());
        let mut round = |seconds, last_key| {
            let now = start + Duration::from_secs(seconds);
            for hash in [1, 1, last_key] {
                misses.add(&plain, Some(KeyReceipt { hash, fingerprint: 0 }), now);
                misses.add(&ann, Some(KeyReceipt { hash: 100 + hash, fingerprint: 0 }), now);
                misses.add(&plain, None, now);
            }
            misses.take().map(|missed| missed.count)
        };
        assert_eq!(round(0, 2), [3, 3]);
        assert_eq!(round(130, 3), [1, 4]);
        assert_eq!(round(260, 2), [1, 4], "a caller that has stayed away is forgotten");
    }
}
