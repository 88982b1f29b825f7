//! Callers: they ask, give up, ask two replicas at once, retry with their keys, and cancel.

use muster_desk::{Answer, Event, Grant, Lookup, Order, Refusal, Release, TicketId};
use muster_model::ReplicaId;

use super::{Happening, STORM, World};
use crate::{
    audit::{Checked, Violation, ensure},
    callers::{Party, PartyId, party_of},
    store::players,
    weather::{MILLI, SECOND, Time},
};

/// Beyond its wait, a request has this long for its key, its queue, its write's settling and its games.
const LONGEST_ANSWER: Time = 100 * SECOND;

pub(super) struct Attempt {
    pub party: PartyId,
    sent: Time,
    errand: Errand,
}

enum Errand {
    Allocate,
    Release,
    LookUp,
}

impl World {
    pub(super) fn new_party(&mut self) {
        let id = self.parties.len();
        self.parties.push(Party::new(id, self.now, &mut self.rng));
        self.at(self.now, Happening::Attempt(id));
        if self.rng.u8(..4) == 0 {
            self.after(3 * MILLI, Happening::Attempt(id));
        }
        if self.rng.u8(..6) == 0 {
            self.after(30 * MILLI, Happening::Release(id));
        }
        if self.rng.u8(..3) == 0 {
            self.after(200 * MILLI, Happening::LookUp(id));
        }
        if self.now < STORM {
            self.after(self.weather.party_gap, Happening::NewParty);
        }
    }

    pub(super) fn attempt(&mut self, id: PartyId) -> Checked {
        let Some(left) = self.parties[id].attempts_left.checked_sub(1) else { return Ok(()) };
        self.parties[id].attempts_left = left;
        let (ticket, replica) =
            (TicketId(self.next_number()), *self.rng.choice(self.replicas.keys()).unwrap());
        let Party { request, key, wait, .. } = &self.parties[id];
        let wait_until = wait.map(|wait| self.moment(self.now + wait).instant);
        let deadline = (self.rng.u8(..4) == 0).then(|| self.rng.u64(..3 * SECOND));
        let deadline =
            deadline.map(|left| self.moment(self.now + wait.unwrap_or(0) + left).instant);
        let order =
            Order { request: request.clone(), key: *key, wait_until, deadline, ..Order::default() };
        let attempt = Attempt { party: id, sent: self.now, errand: Errand::Allocate };
        self.replicas.get_mut(&replica).unwrap().attempts.insert(ticket, attempt);
        if self.rng.u8(..10) == 0 {
            self.after(6 * MILLI, Happening::Leave(replica, ticket));
        }
        self.step(replica, Event::Order(ticket, order))
    }

    pub(super) fn release(&mut self, id: PartyId) -> Checked {
        let Some(key) = self.parties[id].key else { return Ok(()) };
        self.parties[id].has_cancelled = true;
        let (ticket, replica) =
            (TicketId(self.next_number()), *self.rng.choice(self.replicas.keys()).unwrap());
        let attempt = Attempt { party: id, sent: self.now, errand: Errand::Release };
        self.replicas.get_mut(&replica).unwrap().attempts.insert(ticket, attempt);
        self.step(replica, Event::Release(ticket, self.parties[id].request.clone(), key))
    }

    pub(super) fn look_up(&mut self, id: PartyId) -> Checked {
        let Some(key) = self.parties[id].key else { return Ok(()) };
        let (ticket, replica) =
            (TicketId(self.next_number()), *self.rng.choice(self.replicas.keys()).unwrap());
        let attempt = Attempt { party: id, sent: self.now, errand: Errand::LookUp };
        self.replicas.get_mut(&replica).unwrap().attempts.insert(ticket, attempt);
        let wait_until = self.rng.bool().then(|| self.moment(self.now + 3 * SECOND).instant);
        self.step(
            replica,
            Event::Lookup(ticket, Lookup { namespace: "".into(), key, wait_until, seen: None }),
        )
    }

    fn released(&mut self, id: PartyId, answer: &Result<Answer, Refusal>) -> Checked {
        if self.rng.u8(..4) == 0 && self.now < STORM {
            self.after(20 * MILLI, Happening::Release(id));
        }
        let Ok(Answer::Released(Release::Done { server, .. })) = answer else { return Ok(()) };
        self.audit.tally.count("releases");
        self.parties[id].released.get_or_insert((self.now, server.meta.name.clone()));
        self.retry(id);
        ensure(!players(server).iter().any(|player| party_of(player) == id), || {
            format!("party {id} was released, and kept its seat")
        })
    }

    pub(super) fn leave(&mut self, replica: ReplicaId, ticket: TicketId) -> Checked {
        let attempt =
            self.replicas.get_mut(&replica).and_then(|replica| replica.attempts.remove(&ticket));
        let Some(attempt) = attempt else { return Ok(()) };
        self.audit.tally.count("callers who left");
        let party = &mut self.parties[attempt.party];
        party.has_cancelled |= party.key.is_none();
        self.retry(attempt.party);
        self.step(replica, Event::Left(ticket))
    }

    pub(super) fn retry(&mut self, party: PartyId) {
        self.after(20 * MILLI, Happening::Attempt(party));
    }

    pub(super) fn answered(
        &mut self,
        replica: ReplicaId,
        ticket: TicketId,
        answer: &Result<Answer, Refusal>,
    ) -> Checked {
        if self.finish_rule_write(replica, ticket, answer) {
            return Ok(());
        }
        let attempt = self.replicas.get_mut(&replica).unwrap().attempts.remove(&ticket);
        let Attempt { party: id, sent, errand } =
            attempt.ok_or_else(|| Violation(format!("{ticket:?} was answered, and had ended")))?;
        let (party, took) = (&self.parties[id], self.now - sent);
        ensure(took <= party.wait.unwrap_or(0) + LONGEST_ANSWER, || {
            format!("party {id} was answered after {took} µs")
        })?;
        match (errand, answer) {
            (Errand::Release, _) => return self.released(id, answer),
            (Errand::LookUp, Ok(Answer::LookedUp(status))) => {
                return self.audit.looked_up(&self.store, id, party, status);
            }
            (Errand::LookUp, _) => return Ok(()),
            (Errand::Allocate, _) => {}
        }
        // The documented limit is a read that failed or was slow.
        if let (Ok(Answer::Granted(Grant { server, writes: 0, .. })), Some((at, released))) =
            (answer, &party.released)
            && self.weather.is_calm()
            && took < 400 * MILLI
        {
            let stored = self.store.servers.get(&server.meta.uid);
            let is_released = stored
                .and_then(|s| s.ledger.as_ref())
                .is_some_and(|l| l.released.iter().any(|key| Some(*key) == party.key));
            ensure(sent < *at || server.meta.name != *released || !is_released, || {
                format!("party {id} was told of {released} after its release")
            })?;
        }
        self.audit.answer(&self.store, id, party, answer)?;
        if answer.is_ok() && party.wait.is_some() && took > 200 * MILLI {
            self.audit.tally.count("waiters served");
        }
        let is_final = matches!(answer, Ok(_) | Err(Refusal::NoServer | Refusal::Released));
        if !is_final || self.rng.u8(..8) == 0 {
            self.retry(id);
        }
        Ok(())
    }
}
