//! Lookups, which ask where a key stands and take nothing. One that waits is filed under its key,
//! and costs nothing until that changes.

use std::{collections::BTreeSet, time::Instant};

use foldhash::HashMap;
use muster_model::{KeyHash, KeyPhase, KeyReceipt, Now, Text};

use crate::{
    Answer, Effect, KeyStatus, Order, Refusal, TicketId,
    alarms::Alarms,
    keys::Keys,
    lanes::Lanes,
    limits::{LOOKUP_GRACE, WATCH_LIMIT},
    next::Next,
};

#[derive(Default)]
pub(crate) struct Lookups {
    open: HashMap<TicketId, Lookup>,
    by_key: BTreeSet<(KeyHash, TicketId)>,
    alarms: Alarms<TicketId>,
    /// Whether another replica is to be asked.
    is_shut: bool,
}

struct Lookup {
    namespace: Text,
    key: KeyReceipt,
    wait_until: Option<Instant>,
    known: Known,
    /// When it stops waiting for the watch to show more.
    watch_has_until: Option<Instant>,
    alarm: Option<Instant>,
}

/// What a lookup waits for a change from.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    NotYet,
    NoSuchKey,
    Phase(KeyPhase),
}

enum Judged {
    Answer(Result<KeyStatus, Refusal>),
    Until(Instant),
}

impl Lookups {
    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn admit(
        &mut self,
        id: TicketId,
        order: Order,
        keys: &Keys,
        lanes: &Lanes,
        now: Now,
    ) -> Option<Next> {
        let Order { request, key, wait_until, seen, .. } = order;
        let Some(key) = key else {
            return Some(Next::Effect(Effect::Answer(
                id,
                Ok(Answer::LookedUp(KeyStatus::Unknown)),
            )));
        };
        let (namespace, known) =
            (request.namespace.clone(), seen.map_or(Known::NotYet, Known::Phase));
        self.by_key.insert((key.hash, id));
        self.open.insert(
            id,
            Lookup { namespace, key, wait_until, known, watch_has_until: None, alarm: None },
        );
        self.review(id, keys, lanes, now)
    }

    pub fn changed(&mut self, key: KeyHash, keys: &Keys, lanes: &Lanes, now: Now) -> Vec<Next> {
        let of_key = self.by_key.range((key, TicketId(0))..=(key, TicketId(u64::MAX)));
        let of_key = Vec::from_iter(of_key.map(|(_, id)| *id));
        of_key.into_iter().filter_map(|id| self.review(id, keys, lanes, now)).collect()
    }

    pub fn review_all(&mut self, keys: &Keys, lanes: &Lanes, now: Now) -> Vec<Next> {
        self.by_key
            .clone()
            .into_iter()
            .filter_map(|(_, id)| self.review(id, keys, lanes, now))
            .collect()
    }

    pub fn send_away(&mut self, keys: &Keys, lanes: &Lanes, now: Now) -> Vec<Next> {
        self.is_shut = true;
        self.review_all(keys, lanes, now)
    }

    pub fn open(&mut self) {
        self.is_shut = false;
    }

    pub fn next_tick(&self) -> Option<Instant> {
        self.alarms.first()
    }

    pub fn tick(&mut self, keys: &Keys, lanes: &Lanes, now: Now) -> Vec<Next> {
        let due = Vec::from_iter(std::iter::from_fn(|| self.alarms.take_due(now.instant)));
        due.into_iter().filter_map(|id| self.review(id, keys, lanes, now)).collect()
    }

    /// Returns whether it was here.
    pub fn withdraw(&mut self, id: TicketId) -> bool {
        let Some(Lookup { key, alarm, .. }) = self.open.remove(&id) else { return false };
        if let Some(at) = alarm {
            self.alarms.clear(at, id);
        }
        self.by_key.remove(&(key.hash, id))
    }

    fn review(&mut self, id: TicketId, keys: &Keys, lanes: &Lanes, now: Now) -> Option<Next> {
        let lookup = self.open.get_mut(&id)?;
        let judged = match self.is_shut {
            true => Judged::Answer(Err(Refusal::Elsewhere)),
            false => {
                lookup.judge(keys.status(&lookup.namespace, lookup.key, lanes, now), now.instant)
            }
        };
        match judged {
            Judged::Answer(answer) => {
                self.withdraw(id);
                Some(Next::Effect(Effect::Answer(id, answer.map(Answer::LookedUp))))
            }
            Judged::Until(at) => {
                if let Some(old) = lookup.alarm.replace(at) {
                    self.alarms.clear(old, id);
                }
                self.alarms.set(at, id);
                None
            }
        }
    }
}

impl Lookup {
    fn judge(&mut self, status: Option<Result<KeyStatus, Refusal>>, now: Instant) -> Judged {
        let waits_until = self.wait_until.filter(|until| *until > now);
        let status = match status {
            Some(Ok(status)) => status,
            Some(Err(refusal)) => return Judged::Answer(Err(refusal)),
            None => {
                let why = "this allocator's watch is too far behind to say where the key stands";
                return match *self.watch_has_until.get_or_insert(now + WATCH_LIMIT) {
                    until if until > now => Judged::Until(until),
                    _ => Judged::Answer(Err(Refusal::Unavailable(why.into()))),
                };
            }
        };
        let found = status.phase().map_or(Known::NoSuchKey, Known::Phase);
        let is_hurried =
            self.known == Known::NotYet && self.wait_until.is_some() && waits_until.is_none();
        if found == Known::NoSuchKey && self.known != found && !is_hurried {
            let until = *self.watch_has_until.get_or_insert(now + LOOKUP_GRACE);
            if until > now {
                return Judged::Until(until);
            }
        }
        self.watch_has_until = None;
        if self.known == Known::NotYet {
            self.known = found;
        }
        match waits_until {
            Some(until) if found == self.known && found != Known::Phase(KeyPhase::Ended) => {
                Judged::Until(until)
            }
            _ => Judged::Answer(Ok(status)),
        }
    }
}
