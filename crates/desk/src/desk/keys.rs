//! `Idempotency-Key`: one key, one server, its actions applied once.
//!
//! The receipt on the server is the truth. Before it exists, the tickets with one key take turns
//! within this desk, and a shared record names the one write that may be carrying the key. That
//! write is settled, in `fence`, before another is tried.

use std::{
    collections::{VecDeque, hash_map::Entry},
    sync::Arc,
    time::Instant,
};

use foldhash::HashMap;
use muster_model::{KeyHash, KeyReceipt, Server, State, Uid};

use super::{Desk, inquiry::Inquiry};
use crate::{
    Grant, Intent, Refusal, SteadyMap, TicketId, lane::Batch, limits::DOUBT_LIFE,
    released::Released, ticket::Ticket,
};

pub(super) const CROWDED: Refusal =
    Refusal::Contention("another call with this Idempotency-Key is in progress");

#[derive(Default)]
pub(super) struct Keys {
    /// The server that holds each live key, by committed receipts alone. Replicas that lacked the
    /// shared record may have given a key a second one.
    holders: HashMap<KeyHash, Vec<Uid>>,
    /// Keyed writes that were given up on, and may yet land.
    pub doubts: HashMap<KeyHash, Doubt>,
    turns: SteadyMap<KeyHash, Turn>,
    /// Tickets that are finding out about another attempt with their key.
    pub inquiries: HashMap<KeyHash, Inquiry>,
    pub released: Released,
}

pub(super) struct Doubt {
    intent: Intent,
    since: Instant,
}

struct Turn {
    /// It keeps the turn until its write has ended, even if its caller leaves first.
    ticket: TicketId,
    next: VecDeque<Ticket>,
}

impl Keys {
    pub fn is_idle(&self) -> bool {
        self.turns.is_empty()
    }
}

impl Desk {
    /// Takes in a new ticket.
    pub(super) fn admit(&mut self, mut ticket: Ticket) {
        if ticket.is_dry_run {
            ticket.key = None;
            ticket.wait_until = None;
        }
        let Some(key) = &ticket.key else { return self.unplaced.push_back(ticket) };
        match self.keys.turns.entry(key.receipt.hash) {
            Entry::Occupied(mut turn) => {
                // A release ends the wait of the request that it is for.
                let waiter = (!ticket.allocates()).then_some(turn.get().ticket);
                turn.get_mut().next.push_back(ticket);
                if let Some(waiter) = waiter {
                    self.wake(waiter);
                }
            }
            Entry::Vacant(free) => {
                free.insert(Turn { ticket: ticket.id, next: VecDeque::new() });
                self.take_turn(ticket);
            }
        }
    }

    fn take_turn(&mut self, mut ticket: Ticket) {
        ticket.start_afresh(self.now.instant);
        let doubt = ticket.key.as_ref().and_then(|key| self.keys.doubts.get(&key.receipt.hash));
        match doubt {
            Some(doubt) => self.settle_key(ticket, doubt.intent.clone()),
            None => self.unplaced.push_back(ticket),
        }
    }

    /// A ticket with this key has ended.
    pub(super) fn pass_key_on(&mut self, hash: KeyHash, ended: TicketId) {
        let Some(turn) = self.keys.turns.get_mut(&hash).filter(|turn| turn.ticket == ended) else {
            return;
        };
        match turn.next.pop_front() {
            Some(next) => {
                turn.ticket = next.id;
                self.take_turn(next);
            }
            None => _ = self.keys.turns.remove(&hash),
        }
    }

    /// Lets go of the tickets that have waited for another's turn for too long, or have left.
    pub(super) fn sweep_keys(&mut self) {
        let is_over = |ticket: &Ticket| {
            self.left.contains(&ticket.id)
                || ticket.key.as_ref().is_some_and(|key| key.deadline <= self.now.instant)
        };
        let mut over = Vec::new();
        for turn in self.keys.turns.values_mut().filter(|turn| turn.next.iter().any(is_over)) {
            let (gone, kept): (VecDeque<_>, _) = turn.next.drain(..).partition(is_over);
            turn.next = kept;
            over.extend(gone);
        }
        over.into_iter().for_each(|ticket| self.refuse(ticket, CROWDED));
    }

    /// The ticket's key, if a release of it is waiting for its turn.
    pub(super) fn release_behind(&self, ticket: &Ticket) -> Option<KeyReceipt> {
        let key = ticket.key.as_ref()?.receipt;
        let is_release = |next: &Ticket| {
            !next.allocates() && next.key.as_ref().is_some_and(|next| next.receipt == key)
        };
        self.keys.turns.get(&key.hash)?.next.iter().any(is_release).then_some(key)
    }

    pub(super) fn holder_of_key(&self, ticket: &Ticket) -> Option<&Arc<Server>> {
        self.holder_of(ticket.key.as_ref()?.receipt.hash)
    }

    /// The server that holds a key, as it is committed.
    pub fn holder_of(&self, key: KeyHash) -> Option<&Arc<Server>> {
        self.confirmed(self.keys.holders.get(&key)?.last()?)
    }

    pub fn has_released(&self, key: KeyReceipt) -> bool {
        self.keys.released.get(key.hash).is_some_and(|released| released.receipt == key)
    }

    /// Answers a ticket whose key `server` holds.
    pub(super) fn replay(&mut self, ticket: Ticket, server: Arc<Server>) {
        let own = ticket.key.as_ref().map(|key| key.receipt);
        if own.and_then(|own| server.receipts.key(own.hash)) != own {
            return self.refuse(ticket, Refusal::key_reused());
        }
        self.conclude(ticket, Ok(Grant { fleet: server.fleet().cloned(), server, writes: 0 }));
    }

    pub(super) fn note_doubts(&mut self, batch: &Batch) {
        let now = self.now.instant;
        self.keys.doubts.retain(|_, doubt| now - doubt.since < DOUBT_LIFE);
        for key in batch.tickets().filter_map(Ticket::granted_key) {
            self.keys
                .doubts
                .insert(key.receipt.hash, Doubt { intent: Intent::on(&batch.before), since: now });
        }
    }

    /// A server's committed state has changed. A waiter whose key it now holds has been served.
    pub(super) fn note_keys(&mut self, uid: &Uid, old: Option<&Server>, new: Option<&Server>) {
        if let Some(new) = new {
            self.note_released(old, new);
        }
        let (old, new) = (live_keys(old), live_keys(new));
        let shared = old.iter().zip(new).take_while(|(old, new)| old == new).count();
        for key in &old[shared..] {
            if let Entry::Occupied(mut holders) = self.keys.holders.entry(key.hash) {
                holders.get_mut().retain(|holder| holder != uid);
                if holders.get().is_empty() {
                    holders.remove();
                }
            }
        }
        for key in &new[shared..] {
            self.keys
                .holders
                .entry(key.hash)
                .or_insert_with(|| Vec::with_capacity(1))
                .push(uid.clone());
            if let Some(turn) = self.keys.turns.get(&key.hash) {
                self.wake(turn.ticket);
                self.stop_awaiting(key.hash);
            }
        }
    }
}

/// A game that calls Ready again keeps its receipts, and may then be allocated by itself or by
/// Agones. So the keys of a match that has ended are left out of the cache, and stay out until
/// a write of muster's says otherwise. `known` is the server's state in the cache.
pub(super) fn without_ended_keys(mut server: Arc<Server>, known: Option<&Server>) -> Arc<Server> {
    let had_ended = |known: &Server| {
        known.receipts.keys().is_empty() && known.receipts.writes() == server.receipts.writes()
    };
    let has_keys = !server.receipts.keys().is_empty();
    if has_keys && (!server.is(State::Allocated) || known.is_some_and(had_ended)) {
        Arc::make_mut(&mut server).receipts.end_keys();
    }
    server
}

/// A key ends when its server stops being Allocated.
pub(super) fn live_keys(server: Option<&Server>) -> &[KeyReceipt] {
    server.filter(|server| server.is(State::Allocated)).map_or(&[], |server| server.receipts.keys())
}
