//! Taking a grant back: at its caller's word, or because its caller left with no key to ask again.
//!
//! Either is a ticket in the server's lane, with a write to itself. So it is judged by the server's
//! latest state, and a lost reply is settled like any other.

use std::sync::Arc;

use foldhash::HashSet;
use muster_model::{Added, KeyReceipt, Mark, Server, State, Uid};

use super::Desk;
use crate::{
    Grant, Order, Refusal, TicketId,
    lane::{Batch, Member, Queued},
    ticket::{Errand, Ticket, Undo},
};

impl Desk {
    pub(super) fn place_release(&mut self, ticket: Ticket) {
        let Some(key) = ticket.key.as_ref() else { return };
        let (receipt, has_checked) = (key.receipt, key.has_checked);
        if let Some(refusal) = self.expiry(&ticket) {
            self.refuse(ticket, refusal);
        } else if let Some(server) = self.holder_of_key(&ticket).cloned() {
            match obstacle(receipt, &server) {
                Some(refusal) => self.refuse(ticket, refusal),
                None => self.join_lane_of(&server.meta.uid, ticket),
            }
        } else if let Some((released, server)) = self.keys.released.get(receipt.hash) {
            let repeat = Grant { server: server.clone(), fleet: None, writes: 0 };
            let answer = if *released == receipt { Ok(repeat) } else { Err(Refusal::key_reused()) };
            self.conclude(ticket, answer);
        } else if has_checked {
            self.miss(ticket);
        } else {
            self.await_key(ticket);
        }
    }

    pub(super) fn place_undo(&mut self, uid: &Uid, ticket: Ticket) {
        if self.expiry(&ticket).is_none() {
            self.join_lane_of(uid, ticket);
        }
    }

    fn join_lane_of(&mut self, uid: &Uid, ticket: Ticket) {
        // A server that came back while a write to it was in flight is not in the index yet.
        let Some(shown) = self.index.get(uid).or(self.confirmed(uid)).cloned() else {
            return self.refuse(ticket, Refusal::NoServer);
        };
        if self.lanes.get(uid).is_some_and(|lane| lane.is_held()) {
            return self.park(uid, ticket);
        }
        let after = self.taken_back(&ticket, &shown);
        self.enqueue(&shown, Queued { ticket, selector: 0 });
        if let Some(after) = after {
            self.show(Arc::new(after));
        }
    }

    /// The server as a release or an undo leaves it; `None` if there is nothing to take back.
    pub(super) fn taken_back(&self, ticket: &Ticket, server: &Server) -> Option<Server> {
        let mut after = server.is(State::Allocated).then(|| server.clone())?;
        let is_unused = match &ticket.errand {
            Errand::Undo(undo) => {
                if self.reopened.get(&undo.server).is_some_and(|at| *at > undo.version) {
                    return None;
                }
                let is_latest = server.last_allocated() == undo.stamp.as_ref();
                for (request, added) in &undo.grants {
                    // A grant that came since may have asked for the same values.
                    let marks = if is_latest { added.marks.clone() } else { Vec::new() };
                    let added = Added { changes: added.changes.clone(), marks };
                    request.actions.take_back(&added, &mut after);
                }
                undo.shuts_down && is_latest
            }
            _ => {
                let key = ticket.key.as_ref()?.receipt;
                let ledger =
                    server.receipts.ledger.as_ref().filter(|_| obstacle(key, server).is_none())?;
                after.receipts.release_key(key);
                ticket.request.actions.take_back(ledger.added_by(key.hash)?, &mut after);
                let stamp = server.last_allocated().map(|stamp| Mark::of(&[stamp]));
                stamp.is_some_and(|stamp| ledger.opened == Some((key.hash, stamp)))
            }
        };
        if is_unused && !self.shows_a_player(server) {
            after.status.state = State::Shutdown;
        }
        (after != *server).then_some(after)
    }

    fn shows_a_player(&self, server: &Server) -> bool {
        let occupancy = self.index.terms_for(server).and_then(|terms| terms.occupancy.as_ref());
        occupancy.is_some_and(|occupancy| occupancy.shows_a_player(server) == Some(true))
    }

    /// Queues the undoing of a committed write's grants to callers who left and have no key. It goes
    /// first, since a retry of the same request may be next. Returns whether there were any.
    pub(super) fn undo_untold(&mut self, batch: &Batch, stored: &Server) -> bool {
        let is_untold = |Member { queued: Queued { ticket, .. }, .. }: &&Member| {
            ticket.allocates() && ticket.key.is_none() && self.left.contains(&ticket.id)
        };
        if batch.is_orphaned || !batch.members.iter().any(|member| is_untold(&member)) {
            return false;
        }
        let told = Vec::from_iter(batch.members.iter().filter(|member| !is_untold(member)));
        let kept: HashSet<Mark> =
            told.iter().flat_map(|member| member.queued.ticket.request.actions.marks()).collect();
        let (mut grants, mut before) = (Vec::new(), &*batch.before);
        for member in &batch.members {
            if is_untold(&member) {
                let request = member.queued.ticket.request.clone();
                let mut added = request.actions.added(before, &member.server);
                added.marks.retain(|mark| !kept.contains(mark));
                grants.push((request, added));
            }
            before = &member.server;
        }
        let (uid, stamp) = (&stored.meta.uid, before.last_allocated().cloned());
        let Some(lane) = self.lanes.get_mut(uid) else { return false };
        let was_unused = batch.before.is(State::Ready)
            || lane.untold_stamp.as_ref().is_some_and(|s| Some(s) == batch.before.last_allocated());
        let is_unused = was_unused && told.is_empty();
        lane.untold_stamp = stamp.clone().filter(|_| is_unused);
        let mut undo = |grants, shuts_down| {
            self.sequence += 1;
            let ticket = Ticket::new(
                TicketId(u64::MAX - self.sequence),
                Order::default(),
                0,
                self.now.instant,
            );
            let (server, version) = (uid.clone(), batch.before.meta.version);
            let undo = Undo { server, version, stamp: stamp.clone(), grants, shuts_down };
            Queued {
                ticket: Ticket { errand: Errand::Undo(Box::new(undo)), ..ticket },
                selector: 0,
            }
        };
        // Those who are in line for seats on it should have them, and then it stays.
        let has_followers = !lane.queue.is_empty();
        lane.queue.push_front(undo(grants, is_unused && !has_followers));
        if is_unused && has_followers {
            lane.queue.push_back(undo(Vec::new(), true));
        }
        true
    }

    pub(super) fn note_released(&mut self, old: Option<&Server>, new: &Server) {
        let released = new.receipts.released();
        if old.is_none_or(|old| old.receipts.released() != released) {
            released.iter().for_each(|key| self.remember_release(*key, new));
        }
    }

    pub(super) fn remember_release(&mut self, key: KeyReceipt, server: &Server) {
        let is_listed = |uid: &Uid, key: &KeyReceipt| {
            self.index.get(uid).is_some_and(|server| server.receipts.released().contains(key))
        };
        self.keys.released.insert(key, server, self.now.instant, is_listed);
    }
}

/// Why a key cannot be released from a server.
fn obstacle(key: KeyReceipt, server: &Server) -> Option<Refusal> {
    let added = server.receipts.ledger.as_ref().and_then(|ledger| ledger.added_by(key.hash));
    if server.receipts.key(key.hash) != Some(key) {
        Some(Refusal::key_reused())
    } else {
        added.is_none().then_some(Refusal::Unrecorded)
    }
}
