//! Callers: they ask, give up, ask two replicas at once, retry with their keys, and cancel.

use muster_desk::{Answer, Event, Grant, Order, Refusal, Release, TicketId};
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
    front: ReplicaId,
    pub order: Order,
    pub was_waiting: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Errand {
    Allocate,
    Release,
    LookUp,
}

impl World {
    pub(super) fn new_party(&mut self) {
        let id = self.parties.len();
        self.parties.push(Party::new(id, &mut self.rng));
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
        let wait = self.parties[id].wait;
        let deadline =
            (self.rng.u8(..4) == 0).then(|| wait.unwrap_or(0) + self.rng.u64(..3 * SECOND));
        self.begin(id, Errand::Allocate, wait, deadline)
    }

    pub(super) fn release(&mut self, id: PartyId) -> Checked {
        self.parties[id].has_cancelled |= self.parties[id].key.is_some();
        self.begin(id, Errand::Release, None, None)
    }

    pub(super) fn look_up(&mut self, id: PartyId) -> Checked {
        let wait = self.rng.bool().then_some(3 * SECOND);
        self.begin(id, Errand::LookUp, wait, None)
    }

    fn begin(
        &mut self,
        party: PartyId,
        errand: Errand,
        wait: Option<Time>,
        deadline: Option<Time>,
    ) -> Checked {
        let Party { request, key, .. } = &self.parties[party];
        if key.is_none() && errand != Errand::Allocate {
            return Ok(());
        }
        let [arrived, wait_until, deadline] =
            [Some(0), wait, deadline].map(|after| Some(self.moment(self.now + after?).instant));
        let order = Order {
            request: request.clone(),
            key: *key,
            arrived,
            wait_until,
            deadline,
            ..Order::default()
        };
        let front = *self.rng.choice(self.replicas.keys()).unwrap();
        self.submit(Attempt { party, sent: self.now, errand, front, order, was_waiting: false })
    }

    fn submit(&mut self, mut attempt: Attempt) -> Checked {
        if !self.replicas.contains_key(&attempt.front) {
            attempt.front = *self.rng.choice(self.replicas.keys()).unwrap();
        }
        let Some(replica) = self.decider_for(attempt.front) else {
            self.hold(attempt);
            return Ok(());
        };
        let (ticket, order) = (TicketId(self.next_number()), attempt.order.clone());
        let event = match attempt.errand {
            Errand::Allocate => Event::Order(ticket, order),
            Errand::Release => Event::Release(ticket, order),
            Errand::LookUp => Event::Lookup(ticket, order),
        };
        if attempt.errand == Errand::Allocate && self.rng.u8(..10) == 0 {
            self.after(6 * MILLI, Happening::Leave(replica, ticket));
        }
        self.replicas.get_mut(&replica).unwrap().attempts.insert(ticket, attempt);
        self.step(replica, event)
    }

    fn hold(&mut self, attempt: Attempt) {
        let (ticket, pause) = (TicketId(self.next_number()), self.rng.u64(MILLI..40 * MILLI));
        self.on_their_way.insert(ticket, attempt);
        self.at(self.now + pause, Happening::Resend(ticket));
    }

    pub(super) fn resend(&mut self, ticket: TicketId) -> Checked {
        self.on_their_way.remove(&ticket).map_or(Ok(()), |attempt| self.submit(attempt))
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
        let attempt =
            attempt.ok_or_else(|| Violation(format!("{ticket:?} was answered, and had ended")))?;
        if let Err(Refusal::Elsewhere) = answer {
            self.audit.tally.count("waits moved");
            self.hold(Attempt { was_waiting: attempt.errand == Errand::Allocate, ..attempt });
            return Ok(());
        }
        let Attempt { party: id, sent, errand, .. } = attempt;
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
