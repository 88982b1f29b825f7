//! For how long one server has been allocated, empty, or holding seats for players who are not there.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{
    Backoff, Mark, Now, Server, State, Text,
    rule::{Occupancy, Reclaim},
};

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(10), Duration::from_mins(5));

pub(crate) struct Clocks {
    pub server: Arc<Server>,
    /// Whether the rule has changed the server, and the watch has yet to show that.
    pub is_outdated: bool,
    /// Whether a dry run has told of its shutdown, and of how many of its seats.
    pub is_rehearsed: bool,
    pub rehearsed_seats: u32,
    /// Whether it has been in service, so that it is no new server when it calls Ready again.
    pub has_started: bool,
    /// When its last player left, while it stays empty.
    pub emptied_at: Option<Instant>,
    allocated: Option<Age>,
    pub empty_since: Option<Now>,
    absent_since: BTreeMap<Text, Instant>,
    /// Until when it is left alone, since its last write was refused.
    refused: Option<(Instant, Backoff)>,
}

#[derive(Clone, Copy)]
struct Age {
    measured_at: Instant,
    then: Duration,
}

impl Clocks {
    pub fn after(old: Option<&Self>, server: Arc<Server>, reclaim: &Reclaim, now: Now) -> Self {
        let in_use =
            old.filter(|old| old.server.is(State::Allocated) && server.is(State::Allocated));
        let same_match = in_use.filter(|old| old.server.match_began() == server.match_began());
        let mut clocks = Self {
            is_outdated: false,
            is_rehearsed: same_match.is_some_and(|old| old.is_rehearsed),
            rehearsed_seats: same_match.map_or(0, |old| old.rehearsed_seats),
            has_started: old.is_some_and(|old| old.has_started)
                || !server.status.state.is_before_ready()
                || server.last_allocated().is_some(),
            emptied_at: None,
            allocated: same_match.and_then(|old| old.allocated),
            empty_since: None,
            absent_since: BTreeMap::new(),
            refused: old.and_then(|old| old.refused),
            server,
        };
        let server = &*clocks.server;
        if !server.is(State::Allocated) {
            return clocks;
        }
        // Another machine's clock is trusted only for a match that began unseen.
        let then = if old.is_none() { age_of_match(server, now) } else { Duration::ZERO };
        clocks.allocated.get_or_insert(Age { measured_at: now.instant, then });

        let Some(occupancy) = &reclaim.occupancy else { return clocks };
        if occupancy.shows_a_player(server) == Some(false) {
            let same_allocation = in_use.filter(|old| !is_allocated_anew(&old.server, server));
            let since = same_allocation.and_then(|old| old.empty_since);
            clocks.empty_since = since.or(Some(now));
            let had_player = |old: &Self| occupancy.shows_a_player(&old.server) == Some(true);
            clocks.emptied_at =
                in_use.and_then(|old| old.emptied_at.or(had_player(old).then_some(now.instant)));
        }
        if let (Some(seats), Occupancy::List(present)) = (&reclaim.seats, occupancy)
            && let Some(present) = values(server, present)
            && let Some(seated) = values(server, &seats.list)
        {
            let since = |value: &Text| {
                let old = in_use
                    .filter(|old| !may_have_rejoined(&old.server, server, &seats.list, value));
                old?.absent_since.get(value).copied()
            };
            let absent = seated.difference(&present);
            clocks.absent_since =
                absent.map(|&value| (value.clone(), since(value).unwrap_or(now.instant))).collect();
        }
        clocks
    }

    /// Players may have come and gone unseen. So may whole matches, if none leaves its mark.
    pub fn restart(&mut self, now: Now) {
        if let Some(age) = self.allocated.as_mut().filter(|_| self.server.match_began().is_none()) {
            *age = Age { measured_at: now.instant, then: Duration::ZERO };
        }
        self.empty_since = self.empty_since.map(|_| now);
        for since in self.absent_since.values_mut() {
            *since = now.instant;
        }
    }

    pub fn note_refusal(&mut self, now: Now) {
        let mut backoff = self.refused.map_or(BACKOFF, |(_, backoff)| backoff);
        self.refused = Some((now.instant + backoff.fail(), backoff));
    }

    pub fn is_backing_off(&self, now: Now) -> bool {
        self.refused.is_some_and(|(until, _)| now.instant < until)
    }

    pub fn allocated_for(&self, now: Now) -> Option<Duration> {
        self.allocated.map(|age| age.then.saturating_add(now.instant - age.measured_at))
    }

    pub fn empty_for(&self, now: Now) -> Option<Duration> {
        self.empty_since.map(|since| now.instant - since.instant)
    }

    /// The seated values that have been missing from the game's list for at least `period`.
    pub fn absent_for(&self, period: Duration, now: Now) -> BTreeSet<&Text> {
        let due = self.absent_since.iter().filter(|(_, since)| now.instant - **since >= period);
        due.map(|(value, _)| value).collect()
    }
}

/// Another allocator does not say whom its allocation was for, so it may be for anyone.
fn may_have_rejoined(old: &Server, new: &Server, list: &Text, value: &Text) -> bool {
    let is_own_match = |own: &&muster_model::Allocation| Some(own.match_began) == old.match_began();
    is_allocated_anew(old, new)
        && new
            .own_allocation()
            .filter(is_own_match)
            .is_none_or(|own| own.may_have_rejoined(Mark::of_value(list, value)))
}

fn is_allocated_anew(old: &Server, new: &Server) -> bool {
    old.last_allocated() != new.last_allocated()
}

fn values<'a>(server: &'a Server, list: &Text) -> Option<BTreeSet<&'a Text>> {
    Some(server.status.lists.get(list)?.values.iter().collect())
}

fn age_of_match(server: &Server, now: Now) -> Duration {
    // A template's annotations can hold a stamp from before the server.
    let began = server.match_began().filter(|began| *began >= server.meta.created.as_millisecond());
    let age = began.and_then(|began| now.time.as_millisecond().checked_sub(began)?.try_into().ok());
    Duration::from_millis(age.unwrap_or(0))
}
