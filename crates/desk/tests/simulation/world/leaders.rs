//! Which replica decides, as `replicas` in the allocator arranges it, and what is then exact.

use muster_desk::Event;
use muster_model::{ReplicaId, Server, State};

use super::{Happening, World, parties::Attempt};
use crate::{
    audit::{Checked, ensure},
    callers::party_of,
    store::players,
    weather::{MILLI, Sabotage, Time},
};

/// The old leader's last writes, and then the new one's wait for the line.
const DRAIN_FOR: Time = 400 * MILLI;
const GATHER_FOR: Time = 150 * MILLI;
/// From a leader's death to the next one's taking the Lease.
const FAILOVER: Time = 1700 * MILLI;

impl World {
    /// Who decides a request that reaches this replica. `None` during a hand-over.
    pub(super) fn decider_for(&self, front: ReplicaId) -> Option<ReplicaId> {
        match self.replicas.get(&front) {
            Some(replica) if !self.weather.has_leader || replica.alone_until > self.now => {
                Some(front)
            }
            _ => self.leader,
        }
    }

    pub(super) fn hand_over(&mut self) -> Checked {
        let Some(old) = self.leader.take() else { return Ok(()) };
        self.audit.tally.count("hand-overs");
        self.at(self.now + DRAIN_FOR, Happening::Elect(Some(old)));
        self.step(old, Event::PassOn)
    }

    pub(super) fn cut_off(&mut self, id: ReplicaId, until: Time) -> Checked {
        let replica = self.replicas.get_mut(&id).unwrap();
        replica.alone_until = replica.alone_until.max(until);
        self.at(until, Happening::Rejoin(id));
        self.step(id, Event::Decide { from: self.moment(self.now).instant })
    }

    pub(super) fn rejoin(&mut self, id: ReplicaId) -> Checked {
        if self.decider_for(id) == Some(id) {
            return Ok(());
        }
        if let Some(leader) = self.leader {
            self.share_endings(leader, id)?;
        }
        self.step(id, Event::PassOn)
    }

    pub(super) fn lose_leader(&mut self) -> Checked {
        self.leader = None;
        self.at(self.now + FAILOVER, Happening::Elect(None));
        let all = Vec::from_iter(self.replicas.keys().copied());
        all.into_iter().try_for_each(|id| self.cut_off(id, self.now + FAILOVER + 250 * MILLI))
    }

    pub(super) fn elect(&mut self, old: Option<ReplicaId>) -> Checked {
        let new = *self.rng.choice(self.replicas.keys()).unwrap();
        self.leader = Some(new);
        if let Some(old) = old {
            self.share_endings(old, new)?;
        }
        let gathers = old.is_some() && !self.is_sabotaged(Sabotage::NewLeadersDoNotGather);
        let from = self.moment(self.now + if gathers { GATHER_FOR } else { 0 }).instant;
        self.step(new, Event::Decide { from })
    }

    fn share_endings(&mut self, from: ReplicaId, to: ReplicaId) -> Checked {
        let endings = self.replicas.get(&from).map(|from| from.desk.endings(self.moment(self.now)));
        self.step(to, Event::Endings(endings.unwrap_or_default()))
    }

    /// A write is being sent. No request with a higher priority may be waiting for its server, at any
    /// replica or on its way to a new leader.
    pub(super) fn check_order(&mut self, before: &Server, after: &Server) -> Checked {
        let Some(party) = self.new_match(before, after) else { return Ok(()) };
        self.audit.tally.count("writes checked for order");
        let is_moved = |attempt: &&Attempt| {
            attempt.was_waiting && attempt.order.wait_until > Some(self.moment(self.now).instant)
        };
        let moving = self
            .on_their_way
            .values()
            .filter(is_moved)
            .map(|attempt| attempt.order.request.clone());
        let mut waiting =
            self.replicas.values().flat_map(|one| one.desk.waiting_requests()).chain(moving);
        let priority = self.parties[party].request.priority;
        let is_overtaken = waiting.any(|other| other.priority > priority && other.matches(before));
        ensure(!is_overtaken || !self.parties[party].wants_whole_server, || {
            format!("party {party} overtook a higher priority")
        })
    }

    /// The same for the servers that a rule holds back. Those with a write on its way count as taken.
    pub(super) fn check_hold_back(&mut self, stored: &Server, after: &Server) -> Checked {
        let Some(party) = self.new_match(stored, after) else { return Ok(()) };
        let Some(rule) = self.rulebook.terms_for(stored).and_then(|terms| terms.hold_back) else {
            return Ok(());
        };
        let may_take_any = self.parties[party].request.priority >= rule.for_priority;
        // Writes leave by priority, so one that may take any server can have picked after those beside it.
        self.spoken_for.insert(stored.meta.version, self.now + Time::from(may_take_any));
        let is_left = |server: &&Server| {
            let is_spoken_for =
                self.spoken_for.get(&server.meta.version).is_some_and(|since| *since <= self.now);
            server.is(State::Ready) && server.fleet() == stored.fleet() && !is_spoken_for
        };
        let left = self.store.servers.values().map(|server| &**server).filter(is_left).count();
        ensure(may_take_any || left >= rule.servers.into(), || {
            format!("party {party} took a server that was held back")
        })
    }

    /// In an orderly run, the party that a write takes a Ready server for.
    fn new_match(&self, before: &Server, after: &Server) -> Option<usize> {
        let is_new = self.weather.is_orderly && before.is(State::Ready);
        players(after).first().filter(|_| is_new).map(party_of)
    }
}
