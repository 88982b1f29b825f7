//! The servers, and the tickets that have picked them.
//!
//! A ticket that picks a server (`choose`) joins that server's *lane* (`queue`), which writes its
//! tickets in batches, one `write` at a time. `finish` acts on the outcome; when that is a lost reply
//! or a conflict, `settle` and `hold` take over. `take_back` is for the writes that undo a grant, and
//! `cache` takes in the watch.
//!
//! One write can move many tickets, so these files note what happens next as they go. Each way in
//! returns all of it.

mod cache;
mod choose;
mod finish;
mod hold;
mod lane;
mod queue;
mod rests;
mod settle;
mod take_back;
mod write;

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
    sync::Arc,
    time::{Duration, Instant},
    vec,
};

use foldhash::{HashMap, HashSet, fast::FixedState};
use lane::Lane;
use muster_model::{
    Name, Server, Text, Uid, Version,
    rule::{Acknowledge, FleetTerms, Rulebook},
};
use muster_selection::{Budget, Index};
use rests::Rests;

use crate::{
    Config, Effect, Io, IoId, Refusal,
    alarms::Alarms,
    next::{News, Next},
    ticket::{Lack, Place, Ticket},
};

/// Placing a ticket costs about as much of a [`Budget`] as this.
const COST_OF_A_TURN: usize = 64;

pub(crate) struct Lanes {
    config: Config,
    /// Every server, as it will be once its pending writes land.
    index: Index,
    /// How much searching this step may still do.
    budget: Budget,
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
    rests: Rests,
    calls: HashMap<u64, Uid>,
    /// Counts calls and receipts.
    sequence: u64,
    alarms: Alarms<Uid>,
    rng: fastrand::Rng,
    has_acknowledgements: bool,
    is_closed: bool,
    next: Vec<Next>,
}

pub(crate) type Nexts<'a> = vec::Drain<'a, Next>;

/// Why a ticket is in no lane.
pub(crate) enum Unplaced {
    Searching { has_begun_view: bool },
    Lacking(Lack),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Search {
    Freely,
    /// Neither a scan nor a new view.
    OnlyViews,
}

/// What a Fleet has shown of acknowledgements.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Record {
    Untried,
    Acknowledges,
    /// It has let its time pass, and has never acknowledged.
    Mute,
}

impl Lanes {
    pub fn new(config: Config, rng: fastrand::Rng) -> Self {
        Self {
            config,
            index: Index::default(),
            budget: Budget::none(),
            lanes: Default::default(),
            deleted: HashSet::default(),
            reopened: HashMap::default(),
            line: BinaryHeap::new(),
            free_slots: config.max_writes,
            rests: Rests::default(),
            calls: HashMap::default(),
            sequence: 0,
            alarms: Alarms::default(),
            rng,
            has_acknowledgements: false,
            is_closed: false,
            next: Vec::new(),
        }
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    /// For a search, which changes no server.
    pub fn index_mut(&mut self) -> &mut Index {
        &mut self.index
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.is_empty()
    }

    pub fn is_writing(&self) -> bool {
        self.free_slots < self.config.max_writes
            || self.lanes.values().any(|lane| !lane.queue.is_empty())
    }

    pub fn is_held(&self, server: &Uid) -> bool {
        self.lanes.get(server).is_some_and(Lane::is_held)
    }

    pub fn has_parked(&self, server: &Uid) -> bool {
        self.lanes.get(server).is_some_and(Lane::has_parked)
    }

    pub fn acknowledge_for(&self, server: &Server) -> Option<&Acknowledge> {
        self.index.terms_for(server)?.acknowledge.as_ref()
    }

    /// The servers whose pending writes are getting nowhere, as they are committed.
    pub fn stalled(&self, now: Instant) -> impl Iterator<Item = &Arc<Server>> {
        self.lanes.values().filter(move |lane| lane.stalls_at <= now).flat_map(|lane| &lane.base)
    }

    pub fn set_rules(&mut self, rulebook: Arc<Rulebook>) -> Vec<Next> {
        let asking = rulebook.fleets.iter().filter(|(_, terms)| terms.acknowledge.is_some());
        self.has_acknowledgements = asking.clone().next().is_some();
        let is_new = |(fleet, terms): &(&Name, &FleetTerms)| {
            let old = self.index.rulebook().fleets.get(fleet);
            old.is_none_or(|old| old.acknowledge != terms.acknowledge)
        };
        let unread = asking.filter(is_new).flat_map(|(fleet, _)| self.index.servers_of(fleet));
        let next =
            unread.map(|server| Next::News(News::Changed(server.meta.uid.clone(), None))).collect();
        self.index.set_rulebook(rulebook);
        self.index.regroup(&mut self.budget);
        next
    }

    pub fn set_silent_nodes(&mut self, nodes: BTreeSet<Text>) {
        self.index.set_silent_nodes(nodes);
        self.index.regroup(&mut self.budget);
    }

    /// Whether closed servers may have opened since the last call.
    pub fn take_reopened(&mut self) -> bool {
        self.index.take_reopened()
    }

    pub fn renew_budget(&mut self) {
        self.budget = Budget::slice();
    }

    /// Does one step's share of the index's long jobs. Returns whether searches can go on.
    pub fn index_on(&mut self) -> bool {
        self.index.regroup(&mut self.budget);
        self.index.build(&mut self.budget);
        !self.index.is_building()
    }

    /// After one ticket's search, whether another's fits in this step.
    pub fn may_search_on(&mut self) -> bool {
        self.budget.spend(COST_OF_A_TURN) && !self.index.is_building()
    }

    pub fn next_tick(&self, now: Instant) -> Option<Instant> {
        let has_work = self.index.is_building() || self.index.is_regrouping();
        has_work.then_some(now).or(self.alarms.first())
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    fn pick_again(&mut self, tickets: impl IntoIterator<Item = Ticket>) {
        self.next.extend(tickets.into_iter().map(Next::Pick));
    }

    fn refuse(&mut self, ticket: Ticket, refusal: Refusal) {
        self.next.push(Next::refuse(ticket, refusal));
    }

    fn call(&mut self, lane: &Uid, call: Io) -> u64 {
        self.sequence += 1;
        self.calls.insert(self.sequence, lane.clone());
        self.next.push(Next::Effect(Effect::Io(IoId::OfLane(self.sequence), call)));
        self.sequence
    }

    /// A little later than `pause`, so that those who failed together do not all try again at once.
    fn in_about(&mut self, pause: Duration, now: Instant) -> Instant {
        now + pause.mul_f64(1.0 + self.rng.f64() / 4.0)
    }
}
