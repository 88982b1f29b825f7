//! The tickets with one key take turns, so that one replica never writes two grants at once.

use std::{collections::VecDeque, time::Instant};

use muster_model::{KeyHash, KeyReceipt, Uid};

use super::{
    Keys,
    entry::{Paused, Turn},
};
use crate::{
    TicketId,
    moment::Moment,
    next::{News, Next},
    ticket::Ticket,
};

impl Keys {
    pub fn is_idle(&self) -> bool {
        self.busy.is_empty()
    }

    /// Takes in a new ticket, which is placed once it is its turn.
    pub fn admit(&mut self, ticket: Ticket) -> Option<Next> {
        let Some(key) = ticket.key_hash() else { return Some(Next::Pick(ticket)) };
        let (id, allocates) = (ticket.id(), ticket.allocates());
        if let Some(turn) = self.turn_mut(key) {
            turn.next.push_back(ticket);
            // A release ends the wait of the request that it is for.
            return (turn.allocates && !allocates).then_some(Next::News(News::Wake(turn.ticket)));
        }
        let turn = Turn {
            ticket: id,
            allocates,
            paused: None,
            next: VecDeque::new(),
            line_lasts_until: None,
        };
        self.entries.entry(key).or_default().turn = Some(Box::new(turn));
        self.busy.insert(key);
        self.changed.push(key);
        Some(Next::Pick(ticket))
    }

    /// A ticket has ended. If it was its turn, the next has it.
    pub fn pass_turn(&mut self, ended: &Ticket, now: Instant) -> Option<Next> {
        let key = ended.key_hash()?;
        let turn = self.turn_mut(key).filter(|turn| turn.ticket == ended.id())?;
        if let Some(mut next) = turn.next.pop_front() {
            (turn.ticket, turn.allocates) = (next.id(), next.allocates());
            next.start_afresh(now);
            return Some(Next::Pick(next));
        }
        self.entries.entry(key).and_modify(|entry| entry.turn = None);
        self.busy.remove(&key);
        self.touch(key);
        None
    }

    /// The ticket whose turn it is, if it asks for a server.
    pub(super) fn asking(&self, key: KeyHash) -> Option<TicketId> {
        self.turn(key).filter(|turn| turn.allocates).map(|turn| turn.ticket)
    }

    /// Whether a release of this very request is waiting for its turn.
    pub fn has_release_in_line(&self, key: KeyReceipt) -> bool {
        let is_release = |next: &Ticket| !next.allocates() && next.key() == Some(key);
        self.turn(key.hash).is_some_and(|turn| turn.next.iter().any(is_release))
    }

    pub fn keep_line_until(&mut self, key: KeyHash, until: Instant) {
        if let Some(turn) = self.turn_mut(key) {
            turn.line_lasts_until = Some(until);
        }
    }

    /// It must be the ticket's turn.
    pub(super) fn pause(&mut self, key: KeyHash, paused: Paused) {
        self.alarms.set(paused.until, key);
        if let Some(turn) = self.turn_mut(key) {
            turn.paused = Some(paused);
        }
    }

    /// Takes out the key's paused ticket, if its pause `is_over`.
    pub(super) fn resume(
        &mut self,
        key: KeyHash,
        is_over: impl FnOnce(&mut Paused) -> bool,
    ) -> Option<Ticket> {
        let Paused { ticket, read, .. } = self.turn_mut(key)?.paused.take_if(is_over)?;
        read.and_then(|read| self.reads.remove(&read));
        Some(ticket)
    }

    /// The server that was read, and the ticket that waited for that, unless it has gone on.
    pub fn take_read(&mut self, read: u64) -> Option<(Uid, Ticket)> {
        let (key, server) = self.reads.remove(&read)?;
        Some((server, self.resume(key, |_| true)?))
    }

    pub(super) fn paused_keys(&self, is_wanted: impl Fn(&Paused) -> bool) -> Vec<KeyHash> {
        let paused = |key: &KeyHash| self.turn(*key)?.paused.as_ref();
        self.busy.iter().copied().filter(|key| paused(key).is_some_and(&is_wanted)).collect()
    }

    /// Takes out of line the tickets that have left, or have waited for too long.
    pub(super) fn take_from_line(&mut self, at: Moment) -> Vec<Ticket> {
        let (mut over, now) = (Vec::new(), at.instant());
        for key in &self.busy {
            let turn = self.entries.get_mut(key).and_then(|entry| entry.turn.as_mut());
            let Some(turn) = turn else { continue };
            let is_kept = turn.line_lasts_until > Some(now);
            let is_late = |ticket: &Ticket| ticket.other_attempts_have_until() <= now;
            let is_over = |ticket: &Ticket| at.has_left(ticket) || (!is_kept && is_late(ticket));
            if turn.next.iter().any(is_over) {
                let (gone, kept): (VecDeque<_>, _) = turn.next.drain(..).partition(is_over);
                turn.next = kept;
                over.extend(gone);
            }
        }
        over
    }

    fn turn(&self, key: KeyHash) -> Option<&Turn> {
        self.entries.get(&key)?.turn.as_deref()
    }

    fn turn_mut(&mut self, key: KeyHash) -> Option<&mut Turn> {
        self.entries.get_mut(&key)?.turn.as_deref_mut()
    }
}
