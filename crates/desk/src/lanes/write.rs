//! One write: which tickets share it, and its reply.

use std::{cmp::Reverse, sync::Arc, time::Instant};

use muster_model::{KeyReceipt, Meta, Server, Text, Uid, Version, WriteReceipt, rule::FleetTerms};
use muster_selection::{Actions, Stamp};

use super::{
    Lanes, Nexts, Record,
    finish::Written,
    lane::{Batch, LaneState, Member, Queued},
    queue::Judged,
};
use crate::{
    Reply, WriteError,
    moment::Moment,
    next::Next,
    ticket::{Refusals, Ticket},
};

/// The most requests in one write.
pub(super) const MOST_SHARING: usize = 256;

impl Lanes {
    /// Gives the first lane in line its turn, if there is one and a slot is free. `is_free` says
    /// whether a ticket's key still needs a server.
    pub fn start_next_write(
        &mut self,
        is_free: &dyn Fn(&Ticket) -> bool,
        record_of: &dyn Fn(&Server, &FleetTerms) -> Option<Record>,
        at: Moment,
    ) -> Option<Nexts<'_>> {
        let is_in_line = |uid: &Uid| {
            self.lanes.get(uid).is_some_and(|lane| matches!(lane.state, LaneState::InLine))
        };
        while self.line.peek().is_some_and(|Reverse((_, uid))| !is_in_line(uid)) {
            self.line.pop();
        }
        let Reverse((_, uid)) = (self.free_slots > 0).then(|| self.line.pop())??;
        // A rule decides from the latest state, which stays so only during a rest.
        let is_rule = |queued: &Queued| queued.ticket.is_rule();
        let is_for_rule =
            self.lanes.get(&uid).is_some_and(|lane| lane.queue.front().is_some_and(is_rule));
        if let Some(until) = self.rests.until(&uid, at.instant()).filter(|_| !is_for_rule) {
            self.rest(&uid, until, at);
        } else if let Some(mut batch) = self.gather(&uid, is_free, record_of, at) {
            self.free_slots -= 1;
            batch.tickets_mut().for_each(Ticket::note_write);
            self.call(&uid, batch.write());
            self.set_state(&uid, LaneState::Writing(batch));
        } else {
            self.get_in_line(&uid);
        }
        Some(self.next.drain(..))
    }

    /// Whether the ticket would share its write with those before it on this server.
    pub(super) fn would_share(&self, ticket: &Ticket, server: &Server, ahead: &Ticket) -> bool {
        self.shares_writes(server)
            && can_share(ticket)
            && can_share(ahead)
            && !ticket.request().actions.clash(&ahead.request().actions)
    }

    fn shares_writes(&self, server: &Server) -> bool {
        let by_rule = self.index.terms_for(server).and_then(|terms| terms.shared_writes);
        by_rule.unwrap_or(self.config.share_writes)
    }

    /// Those in the lane pick again, and come back if nothing else is as good. A grant that is being
    /// taken back keeps the line as it is, since the order decides whether the server stays.
    fn rest(&mut self, uid: &Uid, until: Instant, at: Moment) {
        self.set_state(uid, LaneState::Resting { until });
        let Some(lane) = self.lanes.get_mut(uid) else { return };
        if lane.queue.iter().all(|queued| queued.ticket.allocates()) {
            self.next.extend(lane.queue.drain(..).map(|queued| Next::Pick(queued.ticket)));
            self.project_soon(uid, at);
        }
    }

    /// Takes from the head of a lane as many tickets as can share a write.
    fn gather(
        &mut self,
        uid: &Uid,
        is_free: &dyn Fn(&Ticket) -> bool,
        record_of: &dyn Fn(&Server, &FleetTerms) -> Option<Record>,
        at: Moment,
    ) -> Option<Batch> {
        let before = self.lanes.get(uid)?.base.clone()?;
        let mut sharing = Sharing::new(self.shares_writes(&before));
        let record = self.index.terms_for(&before).and_then(|terms| record_of(&before, terms));
        let mut stamp = match record {
            Some(_) => Stamp::to_acknowledge(&before, at.now.time),
            None => Stamp::after(&before, at.now.time),
        };
        stamp.needs_acknowledgement = record == Some(Record::Acknowledges);
        let mut members = Vec::<Member>::new();
        let mut any_ended = false;
        let mut any_displaced = false;
        while let Some(mut queued) =
            self.lanes.get_mut(uid)?.queue.pop_front_if(|q| sharing.admits(&q.ticket))
        {
            if queued.ticket.allocates() && !is_free(&queued.ticket) {
                self.next.push(Next::Pick(queued.ticket));
                any_displaced = true;
                continue;
            }
            let will_wait =
                queued.ticket.allocates() && record.is_some_and(|record| record != Record::Mute);
            let stand_in = || KeyReceipt { hash: self.rng.u128(..) >> 32, fingerprint: 0 };
            let stand_in = (will_wait && queued.ticket.key().is_none()).then(stand_in);
            queued.ticket.set_stand_in_key(stand_in);
            match self.judge(
                queued,
                members.last().map_or(&before, |last| &last.seated.after),
                &stamp,
                at,
            ) {
                Judged::Fits(queued, mut seated) => {
                    sharing.add(&queued.ticket);
                    for (annotation, note) in queued.ticket.notes() {
                        add_note(&mut seated.after, annotation, format!("{} {note}", stamp.text));
                    }
                    members.push(Member { queued, seated });
                }
                Judged::Ended => any_ended = true,
                Judged::Displaced => any_displaced = true,
            }
        }
        self.sequence += 1;
        let receipt = WriteReceipt { replica: self.config.replica, sequence: self.sequence };
        let after = members.last().map_or(before.clone(), |last| {
            let mut after = last.seated.after.clone();
            after.receipts.add_write(receipt);
            Arc::new(after)
        });
        // A displaced ticket would pick this server again, if the index still showed it as fitting.
        if any_displaced {
            self.project_from(uid, after.clone(), at);
        } else if any_ended || self.lanes.get(uid)?.outdated_since.is_some() {
            self.project_soon_from(uid, after.clone(), at);
        }
        let started = at.instant();
        (!members.is_empty()).then_some(Batch {
            before,
            after,
            receipt,
            members,
            started,
            is_orphaned: false,
        })
    }

    pub fn take_reply(&mut self, call: u64, reply: Reply, at: Moment) -> Nexts<'_> {
        if let Some(uid) = self.calls.remove(&call)
            && let Some(lane) = self.lanes.get_mut(&uid)
        {
            match (lane.take_state(), reply) {
                (LaneState::Writing(batch), Reply::Written(written)) => {
                    self.written(batch, written, at)
                }
                (LaneState::Settling(batch, settling), reply) => {
                    self.settle_reply(batch, settling, reply, at)
                }
                (state, reply) => {
                    lane.state = state;
                    self.take_in_read(&uid, reply, at);
                    self.end_hold(&uid);
                }
            }
        }
        self.next.drain(..)
    }

    fn written(&mut self, batch: Batch, written: Result<Version, WriteError>, at: Moment) {
        let result = match written {
            Ok(version) => Written::Committed(version),
            Err(WriteError::Conflict) => Written::Conflict,
            Err(WriteError::Gone) => Written::Gone,
            Err(WriteError::Busy { why, retry_after }) => Written::Busy { why, retry_after },
            Err(WriteError::Refused(why)) => Written::Refused(why),
            Err(WriteError::Unknown(why)) => return self.begin_settling(batch, why, at),
        };
        self.finish(batch, result, at);
    }
}

/// Which tickets may join a write that is being formed.
struct Sharing {
    is_allowed: bool,
    members: usize,
    /// The labels and annotations that its members set.
    set: Actions,
}

impl Sharing {
    fn new(is_allowed: bool) -> Self {
        Self { is_allowed, members: 0, set: Actions::default() }
    }

    fn admits(&self, ticket: &Ticket) -> bool {
        let has_room = self.is_allowed && self.members < MOST_SHARING;
        self.members == 0
            || (has_room && can_share(ticket) && !ticket.request().actions.clash(&self.set))
    }

    fn add(&mut self, ticket: &Ticket) {
        self.members += 1;
        self.is_allowed &= can_share(ticket);
        self.set.labels.merge(&ticket.request().actions.labels);
        self.set.annotations.merge(&ticket.request().actions.annotations);
    }
}

fn can_share(ticket: &Ticket) -> bool {
    ticket.allocates()
        && ticket.refusals() == Refusals::None
        && ticket.request().actions.change_tallies()
}

/// It is left out where there is no room for it, since no grant should fail for its sake.
pub(super) fn add_note(server: &mut Server, annotation: &Text, note: String) {
    if server.annotation_bytes() + annotation.len() + note.len() <= Meta::MAX_ANNOTATION_BYTES {
        server.meta.annotations.insert(annotation.clone(), note.into());
    }
}
