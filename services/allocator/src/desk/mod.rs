//! Where each request is given a server. The desk does no I/O and reads no clock.
//!
//! Its index shows every server as it will be once its pending writes land. A request that picks a
//! server joins that server's *lane*, and one writer per lane takes the requests out in batches.
//! The cluster's conditional write is the arbiter: when it says no, the requests are placed again.

mod batch;
mod cache;
mod choose;
mod lane;
mod rivals;
mod ticket;

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use batch::{Batch, Next, Written};
use choose::Choice;
use foldhash::{HashMap, HashSet};
use lane::Lane;
use muster_model::{KeyHash, ReplicaId, Server, Uid};
use muster_selection::{Index, Request};
use rivals::Rivals;
pub(crate) use ticket::{Answer, Keyed, Ticket, TicketId};

use crate::{
    keys::Intent,
    outcome::{Failure, Grant},
};

/// A request that has lost this many races gives up at this age, so that its 409 comes within 5 s.
/// The count keeps a slow API server from looking like contention.
const MOST_LOSSES: u32 = 4;
const CONTENTION_LIMIT: Duration = Duration::from_secs(4);
/// A request whose write has not started by this age is turned away.
const QUEUE_LIMIT: Duration = Duration::from_secs(10);

pub(crate) struct Desk {
    now: Instant,
    replica: ReplicaId,
    index: Index,
    lanes: HashMap<Uid, Lane>,
    /// The server that holds each live idempotency key, by committed receipts alone.
    keys: HashMap<KeyHash, Uid>,
    /// Keyed writes that were given up on, and may yet land.
    doubts: HashMap<KeyHash, (Intent, Instant)>,
    /// Servers that a call found deleted before the watch said so.
    buried: HashSet<Uid>,
    /// In order of arrival.
    waiters: BTreeMap<TicketId, Ticket>,
    max_waiters: usize,
    closed: bool,
    rivals: Rivals,
    rng: fastrand::Rng,
    /// Counts tickets and writes.
    sequence: u64,
    /// Work left for the end of this step: tickets to place, and servers to offer to waiters.
    unplaced: VecDeque<Ticket>,
    changed: HashSet<Uid>,
    effects: Effects,
}

/// What the desk needs done after a step.
#[derive(Default)]
pub(crate) struct Effects {
    /// Lanes that need a writer.
    pub opened: Vec<Uid>,
    pub waiters_changed: bool,
}

impl Desk {
    pub fn new(replica: ReplicaId, max_waiters: usize) -> Self {
        Self {
            now: Instant::now(),
            replica,
            index: Index::default(),
            lanes: HashMap::default(),
            keys: HashMap::default(),
            doubts: HashMap::default(),
            buried: HashSet::default(),
            waiters: BTreeMap::new(),
            max_waiters,
            closed: false,
            rivals: Rivals::new(replica),
            rng: fastrand::Rng::with_seed(replica),
            sequence: 0,
            unplaced: VecDeque::new(),
            changed: HashSet::default(),
            effects: Effects::default(),
        }
    }

    /// Makes a change, then places every ticket that it displaced or woke. So no later request
    /// can take a server from one that was waiting for it.
    pub fn step<R>(&mut self, now: Instant, change: impl FnOnce(&mut Self) -> R) -> (R, Effects) {
        self.now = now;
        let result = change(self);
        loop {
            if let Some(ticket) = self.unplaced.pop_front() {
                self.place(ticket);
            } else if self.changed.is_empty() {
                return (result, mem::take(&mut self.effects));
            } else {
                mem::take(&mut self.changed).iter().for_each(|uid| self.offer(uid));
            }
        }
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    pub fn waiting(&self) -> usize {
        self.waiters.len()
    }

    pub fn waiting_requests(&self) -> Vec<Arc<Request>> {
        self.waiters.values().map(|ticket| ticket.request.clone()).collect()
    }

    pub fn submit(&mut self, mut ticket: Ticket) -> TicketId {
        self.sequence += 1;
        (ticket.id, ticket.since) = (self.sequence, Some(self.now));
        self.place(ticket);
        self.sequence
    }

    /// What a request would be granted, leaving everything as it is.
    pub fn preview(&mut self, request: &Request) -> Result<Grant, Failure> {
        let Choice::Free(server, _) = self.choose(request, Duration::ZERO, 0) else {
            return Err(Failure::NoServer(Vec::new()));
        };
        let after = request.actions.apply(&server);
        request.actions.check_size(&after)?;
        Ok(Grant { server: Arc::new(after), fleet: server.fleet().cloned(), writes: 0 })
    }

    /// Ends a ticket's wait. One that has a server by now goes on.
    pub fn stop_waiting(&mut self, id: TicketId) {
        if let Some(ticket) = self.take_waiter(id) {
            ticket.fail(Failure::NoServer(Vec::new()));
        }
    }

    /// Releases the waiters, and lets no more wait.
    pub fn close(&mut self) {
        self.closed = true;
        self.effects.waiters_changed = true;
        mem::take(&mut self.waiters).into_values().for_each(|t| t.fail(Failure::shutting_down()));
    }

    /// The write with this key that this process gave up on, if there is one.
    pub fn doubt(&self, key: KeyHash) -> Option<Intent> {
        self.doubts.get(&key).map(|(intent, _)| intent.clone())
    }

    pub fn resolve_doubt(&mut self, key: KeyHash) {
        self.doubts.remove(&key);
    }

    fn place(&mut self, ticket: Ticket) {
        let Some(ticket) = self.still_open(ticket) else { return };
        match self.choose(&ticket.request, ticket.age(self.now), ticket.losses) {
            Choice::Free(server, selector) => self.join_lane(&server, selector, ticket),
            Choice::Held(uid) => self.park(&uid, ticket),
            Choice::Nothing => self.wait(ticket),
        }
    }

    /// Answers or drops a ticket that needs no server any more.
    fn still_open(&self, ticket: Ticket) -> Option<Ticket> {
        let age = ticket.age(self.now);
        if ticket.is_abandoned() {
        } else if let Some(server) = self.holder_of_key(&ticket) {
            ticket.replay(server.clone());
        } else if ticket.losses >= MOST_LOSSES && age > CONTENTION_LIMIT {
            ticket.fail(Failure::Contention("other writers kept changing the chosen servers"));
        } else if age > QUEUE_LIMIT {
            ticket
                .fail(Failure::Unavailable("overloaded: the API server is too far behind".into()));
        } else {
            return Some(ticket);
        }
        None
    }

    fn holder_of_key(&self, ticket: &Ticket) -> Option<&Arc<Server>> {
        self.confirmed(self.keys.get(&ticket.key.as_ref()?.receipt.hash)?)
    }

    fn wait(&mut self, ticket: Ticket) {
        if ticket.wait_until.is_none_or(|until| until <= self.now) {
            ticket.fail(Failure::NoServer(Vec::new()));
        } else if self.closed {
            ticket.fail(Failure::shutting_down());
        } else if self.waiters.len() >= self.max_waiters {
            let why = format!("overloaded: {} requests are already waiting", self.max_waiters);
            ticket.fail(Failure::Unavailable(why));
        } else {
            self.effects.waiters_changed = true;
            self.waiters.insert(ticket.id, ticket);
        }
    }

    fn take_waiter(&mut self, id: TicketId) -> Option<Ticket> {
        let ticket = self.waiters.remove(&id)?;
        self.effects.waiters_changed = true;
        Some(ticket)
    }

    /// Wakes the waiters that a server fits, oldest first, until it fits no more.
    fn offer(&mut self, uid: &Uid) {
        let mut from = 0;
        while let Some(server) = self.index.get(uid).filter(|server| server.is_allocatable()) {
            let fits = |ticket: &Ticket| {
                ticket.request.namespace == server.meta.namespace
                    && (ticket.request.matches(server) || self.holder_of_key(ticket).is_some())
            };
            let first = self.waiters.range(from..).find(|(_, t)| fits(t)).map(|(id, _)| *id);
            let Some(mut ticket) = first.and_then(|id| self.take_waiter(id)) else { return };
            from = ticket.id + 1;
            (ticket.since, ticket.losses) = (Some(self.now), 0);
            self.place(ticket);
        }
    }

    /// Puts a server's latest look in the index.
    fn show(&mut self, server: Arc<Server>) {
        if !self.waiters.is_empty() {
            self.changed.insert(server.meta.uid.clone());
        }
        self.index.insert(server);
    }
}

#[cfg(test)]
mod tests;
