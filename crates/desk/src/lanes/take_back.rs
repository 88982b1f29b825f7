//! Writes that take something back: a release, a duplicate, a grant whose caller left with no key to
//! ask again, one that its game did not acknowledge, and what a rule asks for.
//!
//! Each is a ticket in the server's lane, with a write to itself. So it is judged by the server's
//! latest state, and a lost reply is settled like any other.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;
use muster_model::{Added, Mark, Now, SILENT, Server, State, Uid, WriteReceipt};
use muster_selection::{Actions, Request, Seated, TakenBack};

use super::{
    Lanes, Nexts,
    lane::{Abandoned, Batch, LaneState, Member, Queued},
    write::add_note,
};
use crate::{
    Refusal, acknowledged,
    moment::Moment,
    ticket::{Purpose, Ticket, Undo},
};

impl Lanes {
    pub fn take_back(&mut self, uid: &Uid, ticket: Ticket, at: Moment) -> Nexts<'_> {
        self.queue_taking_back(uid, ticket, at);
        self.next.drain(..)
    }

    fn queue_taking_back(&mut self, uid: &Uid, ticket: Ticket, at: Moment) {
        // A server that came back while a write to it was in flight is not in the index yet.
        let Some(shown) = self.index.get(uid).or(self.confirmed(uid)).cloned() else {
            return self.refuse(ticket, Refusal::NoServer);
        };
        if self.is_held(uid) {
            return self.park(uid, ticket);
        }
        // A rule's write goes first in line, so it is not made of the server as it is shown.
        let is_rule = ticket.is_rule();
        let seated = self.taken_back(&ticket, &shown, at.now).filter(|_| !is_rule);
        let abandoned = match ticket.purpose() {
            Purpose::Undo(undo) => {
                undo.ready.clone().map(|ready| Abandoned { ready, stamp: undo.stamp.clone() })
            }
            _ => None,
        };
        self.enqueue(&shown, Queued::taking_back(ticket), at);
        let Some(lane) = self.lanes.get_mut(uid) else { return };
        // A conflict closed the lane that knew of this, and those ahead may yet be abandoned too.
        lane.abandoned = abandoned.or(lane.abandoned.take());
        if let Some(seated) = seated {
            self.show(Arc::new(seated.after));
        } else if is_rule {
            lane.outdated_since.get_or_insert(at.instant());
            if matches!(lane.state, LaneState::Resting { .. }) {
                self.get_in_line(uid);
            }
        }
    }

    /// The server as such a ticket leaves it; `None` if there is nothing to take back.
    pub(super) fn taken_back(&self, ticket: &Ticket, server: &Server, now: Now) -> Option<Seated> {
        if let Purpose::Rule(write) = ticket.purpose() {
            return write.applied_to(server).map(|after| Seated { after, ..Seated::default() });
        }
        let mut after = server.is(State::Allocated).then(|| server.clone())?;
        let TakenBack { is_unused, counters_left } = match ticket.purpose() {
            Purpose::Undo(undo) if self.still_stands(undo, server) => {
                take_back_abandoned(undo, &mut after)
            }
            Purpose::Release => {
                let key = ticket.key()?;
                server.grant_of(key.hash).filter(|grant| grant.key == key)?;
                ticket.request().actions.take_back_key(key.hash, true, &mut after)?
            }
            Purpose::Silent(grant)
                if !acknowledged::is_still_silent(
                    self.acknowledge_for(server),
                    server,
                    grant,
                    now,
                ) =>
            {
                return None;
            }
            Purpose::Duplicate(grant) | Purpose::Silent(grant) | Purpose::Unclaimed(grant)
                if grant.is_on(server) =>
            {
                // Its request is not at hand, so its labels and annotations go whatever their values.
                let (labels, annotations) =
                    (server.meta.labels.clone(), server.meta.annotations.clone());
                let actions = Actions { labels, annotations, ..Actions::default() };
                actions.take_back_key(grant.key, false, &mut after)?
            }
            _ => return None,
        };
        if let Purpose::Silent(grant) = ticket.purpose()
            && let Ok(time) = Timestamp::from_millisecond(
                server.silent_at().map_or(grant.time, |at| at.max(grant.time)),
            )
        {
            add_note(&mut after, &SILENT.into(), time.to_string());
        }
        if is_unused && !self.shows_a_player(server) {
            after.status.state = State::Shutdown;
        }
        (after != *server).then_some(Seated { after, expired_keys: 0, counters_left })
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
    pub(super) fn undo_abandoned(&mut self, batch: &Batch, stored: &Server, at: Moment) -> bool {
        let is_abandoned = |ticket: &Ticket| {
            ticket.allocates() && ticket.recorded_key().is_none() && at.has_left(ticket)
        };
        if batch.is_orphaned || !batch.tickets().any(is_abandoned) {
            return false;
        }
        let grants = abandoned_grants(batch, is_abandoned);
        let (uid, stamp) = (&stored.meta.uid, batch.last_allocated().cloned());
        let Some(lane) = self.lanes.get_mut(uid) else { return false };
        let earlier =
            lane.abandoned.take().filter(|u| u.stamp.as_ref() == batch.before.last_allocated());
        let ready = batch.before.is(State::Ready).then(|| batch.before.clone());
        let ready = ready
            .or(earlier.map(|abandoned| abandoned.ready))
            .filter(|_| grants.len() == batch.members.len());
        lane.abandoned = ready.clone().map(|ready| Abandoned { ready, stamp: stamp.clone() });
        // Those who are in line for seats on it should have them, and then it stays.
        let has_followers = !lane.queue.is_empty();
        let left = batch.members.last().map(|last| last.seated.after.status.counters.clone());
        let undo = |grants, ready| {
            let undo = Undo {
                server: uid.clone(),
                version: batch.before.meta.version,
                receipt: batch.receipt,
                stamp: stamp.clone(),
                grants,
                counters: left.clone().unwrap_or_default(),
                ready,
            };
            Queued::taking_back(Ticket::own(Purpose::Undo(Box::new(undo)), at.instant()))
        };
        let first = undo(grants, ready.clone().filter(|_| !has_followers));
        let last = ready.filter(|_| has_followers).map(|ready| undo(Vec::new(), Some(ready)));
        if let Some(lane) = self.lanes.get_mut(uid) {
            lane.queue.push_front(first);
            lane.queue.extend(last);
        }
        true
    }
}

/// What each abandoned member of a write added, but for what a member who is told asked for too.
fn abandoned_grants(
    batch: &Batch,
    is_abandoned: impl Fn(&Ticket) -> bool,
) -> Vec<(Arc<Request>, Added)> {
    let told = batch.tickets().filter(|ticket| !is_abandoned(ticket));
    let kept: HashSet<Mark> = told.flat_map(|ticket| ticket.request().actions.marks()).collect();
    let mut grants = Vec::new();
    let mut previous = &*batch.before;
    for Member { queued: Queued { ticket, .. }, seated: Seated { after: server, .. } } in
        &batch.members
    {
        if is_abandoned(ticket) {
            let added = ticket
                .request()
                .actions
                .added(previous, server)
                .keeping(|mark| !kept.contains(mark));
            grants.push((ticket.request().clone(), added));
        }
        previous = server;
    }
    grants
}

fn take_back_abandoned(undo: &Undo, server: &mut Server) -> TakenBack {
    let is_latest = server.last_allocated() == undo.stamp.as_ref();
    // A grant that came since may hide that the game has lowered a count, and may have asked for
    // the same values.
    let counts = Vec::from_iter(server.status.counters.values().zip(undo.counters.values()));
    let may_have_fallen = Vec::from_iter(
        counts
            .iter()
            .map(|(now, then)| now.count < then.count || (now.count == then.count && !is_latest)),
    );
    for (request, added) in &undo.grants {
        let is_in_doubt = added.changes().zip(&may_have_fallen).any(|(by, may)| by > 0 && *may);
        request.actions.take_back(&added.keeping(|_| is_latest), is_in_doubt, server);
    }
    let is_unused =
        is_latest && undo.ready.as_ref().is_some_and(|ready| has_nothing_new(server, ready));
    TakenBack { is_unused, ..TakenBack::default() }
}

/// Whether its counts are as they were when it was `ready`, and its lists have no other values.
fn has_nothing_new(server: &Server, ready: &Server) -> bool {
    let counts = |server: &Server| Vec::from_iter(server.status.counters.values().map(|c| c.count));
    let mut lists = server.status.lists.values().zip(ready.status.lists.values());
    counts(server) == counts(ready)
        && lists.all(|(now, then)| {
            let known: HashSet<_> = then.values.iter().collect();
            now.values.iter().all(|value| known.contains(value))
        })
}
