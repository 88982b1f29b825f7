//! For how long one server has been allocated, empty, or holding seats for players who are not there.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use muster_model::{
    Mark, Now, Server, State, Text,
    rule::{Occupancy, Reclaim},
};

pub(super) struct Clocks {
    pub server: Arc<Server>,
    /// Whether a chore has changed the server, and the watch has yet to show that.
    pub is_outdated: bool,
    /// Whether a dry run has told of its shutdown, and of how many of its seats.
    pub is_rehearsed: bool,
    pub rehearsed_seats: u32,
    allocated: Option<Age>,
    empty_since: Option<Instant>,
    absent_since: BTreeMap<Text, Instant>,
}

#[derive(Clone, Copy)]
struct Age {
    at: Instant,
    was: Duration,
}

impl Clocks {
    pub fn after(old: Option<Self>, server: Arc<Server>, reclaim: &Reclaim, now: Now) -> Self {
        let mut clocks = Self {
            server,
            is_outdated: false,
            is_rehearsed: false,
            rehearsed_seats: 0,
            allocated: None,
            empty_since: None,
            absent_since: BTreeMap::new(),
        };
        let server = &*clocks.server;
        if !server.is(State::Allocated) {
            return clocks;
        }
        // The last allocation is all that is known of a match that began unseen.
        let was = if old.is_none() { since_last_allocated(server, now) } else { Duration::ZERO };
        let old = old.filter(|old| old.server.is(State::Allocated));
        let old = old.as_ref();
        clocks.allocated = old.and_then(|old| old.allocated).or(Some(Age { at: now.instant, was }));
        clocks.is_rehearsed = old.is_some_and(|old| old.is_rehearsed);
        clocks.rehearsed_seats = old.map_or(0, |old| old.rehearsed_seats);

        let unallocated_since =
            old.filter(|o| o.server.last_allocated() == server.last_allocated());
        let Some(occupancy) = &reclaim.occupancy else { return clocks };
        if occupancy.shows_a_player(server) == Some(false) {
            let since = unallocated_since.and_then(|old| old.empty_since);
            clocks.empty_since = since.or(Some(now.instant));
        }
        if let (Some(seats), Occupancy::List(present)) = (&reclaim.seats, occupancy)
            && let Some(present) = values(server, present)
            && let Some(seated) = values(server, &seats.list)
        {
            // An allocation that adds nobody may be for any of those who are seated already.
            let adds_someone = |old: &&Self| {
                values(&old.server, &seats.list).is_some_and(|before| !seated.is_subset(&before))
            };
            let kept = unallocated_since.or(old.filter(adds_someone));
            let renewed = kept.map(|old| newly_granted(&old.server, server)).unwrap_or_default();
            let since = |value: &Text| {
                let is_renewed = renewed.contains(&Mark::of_value(&seats.list, value));
                kept.filter(|_| !is_renewed)?.absent_since.get(value).copied()
            };
            let absent = seated.difference(&present);
            clocks.absent_since =
                absent.map(|&value| (value.clone(), since(value).unwrap_or(now.instant))).collect();
        }
        clocks
    }

    /// Players, and whole matches, may have come and gone unseen.
    pub fn restart(&mut self, now: Now) {
        if let Some(age) = &mut self.allocated {
            *age = Age { at: now.instant, was: since_last_allocated(&self.server, now) };
        }
        for since in self.empty_since.iter_mut().chain(self.absent_since.values_mut()) {
            *since = now.instant;
        }
    }

    pub fn allocated_for(&self, now: Now) -> Option<Duration> {
        self.allocated.map(|Age { at, was }| was.saturating_add(now.instant - at))
    }

    pub fn empty_for(&self, now: Now) -> Option<Duration> {
        self.empty_since.map(|since| now.instant - since)
    }

    /// The seated values that have been missing from the game's list for at least `period`.
    pub fn absent_for(&self, period: Duration, now: Now) -> BTreeSet<&Text> {
        let due = self.absent_since.iter().filter(|(_, since)| now.instant - **since >= period);
        due.map(|(value, _)| value).collect()
    }
}

/// What the keyed grants between two states of a server asked for.
fn newly_granted(old: &Server, new: &Server) -> BTreeSet<Mark> {
    let is_known = |key| old.receipts.key(key).is_some();
    let grants = new.receipts.ledger.iter().flat_map(|ledger| &ledger.grants);
    grants.filter(|(key, _)| !is_known(*key)).flat_map(|(_, added)| added.marks.clone()).collect()
}

fn values<'a>(server: &'a Server, list: &Text) -> Option<BTreeSet<&'a Text>> {
    Some(server.status.lists.get(list)?.values.iter().collect())
}

fn since_last_allocated(server: &Server, now: Now) -> Duration {
    let time = server.last_allocated().and_then(|stamp| stamp.parse::<Timestamp>().ok());
    // A template's annotations can hold a stamp from before the server.
    let time = time.filter(|time| *time >= server.meta.created);
    time.and_then(|time| now.time.duration_since(time).try_into().ok()).unwrap_or_default()
}
