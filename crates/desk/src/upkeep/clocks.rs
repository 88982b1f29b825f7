//! For how long one server has been allocated, empty, or holding seats for players who are not there.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use muster_model::{
    Added, KeyHash, Mark, Now, Server, State, Text,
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
    measured_at: Instant,
    then: Duration,
}

impl Clocks {
    pub fn after(old: Option<Self>, server: Arc<Server>, reclaim: &Reclaim, now: Now) -> Self {
        let is_first_seen = old.is_none();
        let same_match = old
            .as_ref()
            .filter(|old| old.server.is(State::Allocated) && server.is(State::Allocated));
        let mut clocks = Self {
            server,
            is_outdated: false,
            is_rehearsed: same_match.is_some_and(|old| old.is_rehearsed),
            rehearsed_seats: same_match.map_or(0, |old| old.rehearsed_seats),
            allocated: same_match.and_then(|old| old.allocated),
            empty_since: None,
            absent_since: BTreeMap::new(),
        };
        let server = &*clocks.server;
        if !server.is(State::Allocated) {
            return clocks;
        }
        // The last allocation is all that is known of a match that began unseen.
        let then = if is_first_seen { since_last_allocated(server, now) } else { Duration::ZERO };
        clocks.allocated.get_or_insert(Age { measured_at: now.instant, then });

        let Some(occupancy) = &reclaim.occupancy else { return clocks };
        if occupancy.shows_a_player(server) == Some(false) {
            let same_allocation = same_match.filter(|old| !is_allocated_anew(&old.server, server));
            let since = same_allocation.and_then(|old| old.empty_since);
            clocks.empty_since = since.or(Some(now.instant));
        }
        if let (Some(seats), Occupancy::List(present)) = (&reclaim.seats, occupancy)
            && let Some(present) = values(server, present)
            && let Some(seated) = values(server, &seats.list)
        {
            let kept = same_match.map(|old| old.absences_kept_by(server, &seats.list));
            let since = |value| kept.as_ref()?.get(value).copied();
            let absent = seated.difference(&present);
            clocks.absent_since =
                absent.map(|&value| (value.clone(), since(value).unwrap_or(now.instant))).collect();
        }
        clocks
    }

    /// The absences that go on in the server's next state, since no grant can have been for them.
    fn absences_kept_by(&self, next: &Server, list: &Text) -> BTreeMap<&Text, Instant> {
        let adds_someone = || match (values(&self.server, list), values(next, list)) {
            (Some(before), Some(after)) => !after.is_subset(&before),
            _ => false,
        };
        // An allocation that adds nobody may be for any of those who are seated already.
        if is_allocated_anew(&self.server, next) && !adds_someone() {
            return BTreeMap::new();
        }
        let grants = Vec::from_iter(next.receipts.ledger.iter().flat_map(|ledger| &ledger.grants));
        let (earlier, new): (Vec<_>, Vec<_>) =
            grants.into_iter().partition(|(key, _)| self.server.receipts.key(*key).is_some());
        let is_renewed = |value: &Text| {
            let mark = Mark::of_value(list, value);
            let is_in = |grants: &[&(KeyHash, Arc<Added>)]| {
                grants.iter().any(|(_, added)| added.marks.contains(&mark))
            };
            // No grant's record names a player who was seated without a key.
            !new.is_empty() && (is_in(&new) || !is_in(&earlier))
        };
        let kept = self.absent_since.iter().filter(|(value, _)| !is_renewed(value));
        kept.map(|(value, since)| (value, *since)).collect()
    }

    /// Players, and whole matches, may have come and gone unseen.
    pub fn restart(&mut self, now: Now) {
        if let Some(age) = &mut self.allocated {
            *age = Age { measured_at: now.instant, then: since_last_allocated(&self.server, now) };
        }
        for since in self.empty_since.iter_mut().chain(self.absent_since.values_mut()) {
            *since = now.instant;
        }
    }

    pub fn allocated_for(&self, now: Now) -> Option<Duration> {
        self.allocated.map(|age| age.then.saturating_add(now.instant - age.measured_at))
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

fn is_allocated_anew(old: &Server, new: &Server) -> bool {
    old.last_allocated() != new.last_allocated()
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
