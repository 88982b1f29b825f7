//! Taking a grant back: at its caller's word, or because its caller left with no key to ask again.
//!
//! Either is a ticket in the server's lane, with a write to itself. So it is judged by the server's
//! latest state, and a lost reply is settled like any other.

use std::sync::Arc;

use foldhash::HashSet;
use muster_model::{Added, KeyReceipt, Mark, Server, State, Uid, WriteReceipt};
use muster_selection::Request;

use super::Desk;
use crate::{
    Grant, Refusal, TicketId,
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
        } else if let Some(released) = self.keys.released.get(receipt.hash) {
            let repeat = Grant { server: released.server.clone(), fleet: None, writes: 0 };
            let answer =
                if released.receipt == receipt { Ok(repeat) } else { Err(Refusal::key_reused()) };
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
        if self.is_held(uid) {
            return self.park(uid, ticket);
        }
        let after = self.taken_back(&ticket, &shown);
        let untold_stamp = match &ticket.errand {
            Errand::Undo(undo) if undo.shuts_down && after.is_some() => undo.stamp.clone(),
            _ => None,
        };
        self.enqueue(&shown, Queued::taking_back(ticket));
        // A conflict closed the lane that knew of this, and those ahead may yet go untold too.
        if let Some(lane) = self.lanes.get_mut(uid).filter(|_| untold_stamp.is_some()) {
            lane.untold_stamp = untold_stamp;
        }
        if let Some(after) = after {
            self.show(Arc::new(after));
        }
    }

    /// The server as a release or an undo leaves it; `None` if there is nothing to take back.
    pub(super) fn taken_back(&self, ticket: &Ticket, server: &Server) -> Option<Server> {
        let mut after = server.is(State::Allocated).then(|| server.clone())?;
        let is_unused = match &ticket.errand {
            Errand::Undo(undo) if !self.still_stands(undo, server) => return None,
            Errand::Undo(undo) => take_back_untold(undo, &mut after),
            _ => take_back_keyed(ticket, &mut after)?,
        };
        if is_unused && !self.shows_a_player(server) {
            after.status.state = State::Shutdown;
        }
        (after != *server).then_some(after)
    }

    /// The grants are gone if their match has ended, or a restore of the cluster undid their write.
    fn still_stands(&self, undo: &Undo, server: &Server) -> bool {
        let has_reopened = self.reopened.get(&undo.server).is_some_and(|at| *at > undo.version);
        let is_since = |write: &WriteReceipt| {
            write.replica == undo.receipt.replica && write.sequence >= undo.receipt.sequence
        };
        !has_reopened && server.receipts.writes().iter().any(is_since)
    }

    fn shows_a_player(&self, server: &Server) -> bool {
        let occupancy = self.index.terms_for(server).and_then(|terms| terms.occupancy.as_ref());
        occupancy.is_some_and(|occupancy| occupancy.shows_a_player(server) == Some(true))
    }

    /// Queues the undoing of a committed write's grants to callers who left and have no key. It goes
    /// first, since a retry of the same request may be next. Returns whether there were any.
    pub(super) fn undo_untold(&mut self, batch: &Batch, stored: &Server) -> bool {
        let is_untold = |ticket: &Ticket| {
            ticket.allocates() && ticket.key.is_none() && self.left.contains(&ticket.id)
        };
        if batch.is_orphaned || !batch.tickets().any(is_untold) {
            return false;
        }
        let grants = untold_grants(batch, is_untold);
        let (uid, stamp) = (&stored.meta.uid, batch.last_allocated().cloned());
        let Some(lane) = self.lanes.get_mut(uid) else { return false };
        let was_unused = batch.before.is(State::Ready)
            || lane.untold_stamp.as_ref().is_some_and(|s| Some(s) == batch.before.last_allocated());
        let is_unused = was_unused && grants.len() == batch.members.len();
        lane.untold_stamp = stamp.clone().filter(|_| is_unused);
        let mut undo = |grants, shuts_down| {
            self.sequence += 1;
            let undo = Undo {
                server: uid.clone(),
                version: batch.before.meta.version,
                receipt: batch.receipt,
                stamp: stamp.clone(),
                grants,
                shuts_down,
            };
            let id = TicketId(u64::MAX - self.sequence);
            Queued::taking_back(Ticket::undo(id, undo, self.now.instant))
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

/// What each untold member of a write added, but for what a member who is told asked for too.
fn untold_grants(batch: &Batch, is_untold: impl Fn(&Ticket) -> bool) -> Vec<(Arc<Request>, Added)> {
    let told = batch.tickets().filter(|ticket| !is_untold(ticket));
    let kept: HashSet<Mark> = told.flat_map(|ticket| ticket.request.actions.marks()).collect();
    let mut grants = Vec::new();
    let mut previous = &*batch.before;
    for Member { queued: Queued { ticket, .. }, server } in &batch.members {
        if is_untold(ticket) {
            let mut added = ticket.request.actions.added(previous, server);
            added.marks.retain(|mark| !kept.contains(mark));
            grants.push((ticket.request.clone(), added));
        }
        previous = server;
    }
    grants
}

/// Returns whether nobody else has been granted the server since it was Ready.
fn take_back_untold(undo: &Undo, server: &mut Server) -> bool {
    let is_latest = server.last_allocated() == undo.stamp.as_ref();
    for (request, added) in &undo.grants {
        // A grant that came since may have asked for the same values.
        let marks = if is_latest { added.marks.clone() } else { Vec::new() };
        request.actions.take_back(&Added { changes: added.changes.clone(), marks }, server);
    }
    undo.shuts_down && is_latest
}

/// The same for a release. `None` if the server has no grant of the ticket's key.
fn take_back_keyed(ticket: &Ticket, server: &mut Server) -> Option<bool> {
    let key = ticket.key.as_ref()?.receipt;
    let ledger = server.receipts.ledger.clone().filter(|_| obstacle(key, server).is_none())?;
    let stamp = server.last_allocated().map(|stamp| Mark::of(&[stamp]));
    server.receipts.release_key(key);
    ticket.request.actions.take_back(ledger.added_by(key.hash)?, server);
    Some(stamp.is_some_and(|stamp| ledger.opened == Some((key.hash, stamp))))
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
