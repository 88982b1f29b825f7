//! The servers, and the tickets that have picked them.
//!
//! A ticket that picks a server (`choose`) joins that server's *lane* (`queue`), which writes its
//! tickets in batches, one `write` at a time. `finish` acts on the outcome; when that is a lost reply
//! or a conflict, `settle` and `hold` take over. `take_back` is for the writes that undo a grant, and
//! `cache` takes in the watch, and `games` what it shows of acknowledgements.

mod cache;
mod choose;
mod finish;
mod games;
mod hold;
mod lane;
mod queue;
mod replicas;
mod rests;
mod settle;
mod take_back;
mod write;

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc, time::Instant};

use foldhash::{HashMap, HashSet, fast::FixedState};
use games::Games;
pub(crate) use games::Habit;
use lane::Lane;
use muster_model::{
    Name, Server, Uid, Version,
    rule::{FleetTerms, Rulebook},
};
use muster_selection::Index;
use replicas::Replicas;
use rests::Rests;

use crate::{
    Config,
    ticket::{Lack, Place},
    work::Work,
};

pub(crate) struct Lanes {
    /// Every server, as it will be once its pending writes land.
    index: Index,
    /// Their order depends on nothing but what was done to them, so a seed replays.
    lanes: std::collections::HashMap<Uid, Lane, FixedState>,
    /// Servers that a call found deleted before the watch said so.
    deleted: HashSet<Uid>,
    /// The last version at which each server with a lane was seen not to be Allocated.
    reopened: HashMap<Uid, Version>,
    /// The lanes that want to write, by their tickets' places. Some may have closed since, or be here twice.
    line: BinaryHeap<Reverse<(Place, Uid)>>,
    /// How many more writes may be in flight.
    free_slots: usize,
    replicas: Replicas,
    rests: Rests,
    games: Games,
}

/// Why a ticket is in no lane.
pub(crate) enum Unplaced {
    Searching { has_begun_view: bool },
    Lacking(Lack),
}

impl Lanes {
    pub fn new(config: &Config) -> Self {
        Self {
            index: Index::default(),
            lanes: Default::default(),
            deleted: HashSet::default(),
            reopened: HashMap::default(),
            line: BinaryHeap::new(),
            free_slots: config.max_writes,
            replicas: Replicas::new(config.replica),
            rests: Rests::default(),
            games: Games::default(),
        }
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.is_empty()
    }

    pub fn is_held(&self, server: &Uid) -> bool {
        self.lanes.get(server).is_some_and(Lane::is_held)
    }

    pub fn has_parked(&self, server: &Uid) -> bool {
        self.lanes.get(server).is_some_and(Lane::has_parked)
    }

    /// The servers whose pending writes are getting nowhere, as they are committed.
    pub fn stalled(&self, now: Instant) -> impl Iterator<Item = &Arc<Server>> {
        self.lanes.values().filter(move |lane| lane.stalls_at <= now).flat_map(|lane| &lane.base)
    }

    pub fn set_rules(&mut self, rulebook: Arc<Rulebook>, work: &mut Work) {
        let asking = rulebook.fleets.iter().filter(|(_, terms)| terms.acknowledge.is_some());
        work.has_acknowledgements = asking.clone().next().is_some();
        let is_new = |(fleet, terms): &(&Name, &FleetTerms)| {
            self.index
                .rulebook()
                .fleets
                .get(fleet)
                .is_none_or(|old| old.acknowledge != terms.acknowledge)
        };
        let unread = asking.filter(is_new).flat_map(|(fleet, _)| self.index.servers_of(fleet));
        let unread = Vec::from_iter(unread.cloned());
        self.index.set_rulebook(rulebook);
        self.index.regroup(&mut work.budget);
        unread.iter().for_each(|server| self.note_acknowledgement(None, server, work));
    }

    /// Whether closed servers may have opened since the last call.
    pub fn take_reopened(&mut self) -> bool {
        self.index.take_reopened()
    }

    /// Does one step's share of the index's long jobs. Returns whether searches can go on.
    pub fn index_on(&mut self, work: &mut Work) -> bool {
        let now = work.now.instant;
        self.keep_silent(|_, until| until > now, work);
        self.index.regroup(&mut work.budget);
        self.index.build(&mut work.budget);
        !self.index.is_building()
    }

    pub fn next_tick(&self, now: Instant) -> Option<Instant> {
        let has_work = self.index.is_building() || self.index.is_regrouping();
        has_work.then_some(now).or(self.next_pardon())
    }
}
