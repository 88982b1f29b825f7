//! One write: which tickets share it, its claim, and its reply.

use std::{cmp::Reverse, sync::Arc, time::Instant};

use muster_model::{KeyReceipt, Meta, Server, Text, Uid, WriteReceipt};
use muster_selection::{Actions, Stamp};

use super::{
    Habit, Lanes,
    finish::Ending,
    lane::{Batch, LaneState, Member, Queued},
    queue::Judged,
};
use crate::{
    Claimed, Effect, Io, Reply, StageKind, WriteError,
    ticket::{Refusals, Ticket},
    work::{Owner, Work},
};

/// The most requests in one write.
const MOST_SHARING: usize = 256;

impl Lanes {
    /// Gives the first lane in line its turn, if a slot is free. Returns whether it did.
    /// `is_free` says whether a ticket's key still needs a server.
    pub fn start_next_write(&mut self, is_free: &dyn Fn(&Ticket) -> bool, work: &mut Work) -> bool {
        let is_in_line = |uid: &Uid| {
            self.lanes.get(uid).is_some_and(|lane| matches!(lane.state, LaneState::InLine))
        };
        while self.line.peek().is_some_and(|Reverse((_, uid))| !is_in_line(uid)) {
            self.line.pop();
        }
        let now = work.now.instant;
        let is_open = self.free_slots > 0;
        let Some(Reverse((_, uid))) = is_open.then(|| self.line.pop()).flatten() else {
            return false;
        };
        // A rule decides from the latest state, which stays so only during a rest.
        let is_rule = |queued: &Queued| queued.ticket.is_rule();
        let is_for_rule =
            self.lanes.get(&uid).is_some_and(|lane| lane.queue.front().is_some_and(is_rule));
        if let Some(until) = self.rests.until(&uid, now).filter(|_| !is_for_rule) {
            self.rest(&uid, until, work);
            return true;
        }
        match self.gather(&uid, is_free, work) {
            Some(batch) => {
                self.free_slots -= 1;
                if work.config.claims { self.claim(batch, work) } else { self.send(batch, work) }
            }
            None => self.get_in_line(&uid, work),
        }
        true
    }

    /// Those in the lane pick again, and come back if nothing else is as good. A grant that is being
    /// taken back keeps the line as it is, since the order decides whether the server stays.
    fn rest(&mut self, uid: &Uid, until: Instant, work: &mut Work) {
        self.set_state(uid, LaneState::GivingTurn { until }, work);
        let Some(lane) = self.lanes.get_mut(uid) else { return };
        if lane.queue.iter().all(|queued| queued.ticket.allocates()) {
            work.unplaced.extend(lane.queue.drain(..).map(|queued| queued.ticket));
            self.project_soon(uid, work);
        }
    }

    /// Takes from the head of a lane as many tickets as can share a write.
    fn gather(
        &mut self,
        uid: &Uid,
        is_free: &dyn Fn(&Ticket) -> bool,
        work: &mut Work,
    ) -> Option<Batch> {
        let before = self.lanes.get(uid)?.base.clone()?;
        let by_rule = self.index.terms_for(&before).and_then(|terms| terms.shared_writes);
        let mut sharing = Sharing::new(by_rule.unwrap_or(work.config.share_writes));
        let habit = self.acknowledge_for(&before).map(|_| self.habit_of(&before));
        let mut stamp = match habit {
            Some(_) => Stamp::to_acknowledge(&before, work.now.time),
            None => Stamp::after(&before, work.now.time),
        };
        stamp.needs_acknowledgement = habit == Some(Habit::Acknowledges);
        let mut members = Vec::<Member>::new();
        let mut any_ended = false;
        let mut any_displaced = false;
        while let Some(mut queued) =
            self.lanes.get_mut(uid)?.queue.pop_front_if(|q| sharing.admits(&q.ticket))
        {
            if queued.ticket.allocates() && !is_free(&queued.ticket) {
                work.unplaced.push_back(queued.ticket);
                any_displaced = true;
                continue;
            }
            let will_wait =
                queued.ticket.allocates() && habit.is_some_and(|habit| habit != Habit::Mute);
            queued.ticket.stand_in_key = (will_wait && queued.ticket.key.is_none())
                .then(|| KeyReceipt { hash: work.rng.u128(..) >> 32, fingerprint: 0 });
            match self.judge(
                queued,
                members.last().map_or(&before, |last| &last.seated.after),
                &stamp,
                work,
            ) {
                Judged::Fits(queued, mut seated) => {
                    sharing.add(&queued.ticket);
                    for (annotation, note) in &queued.ticket.notes {
                        add_note(&mut seated.after, annotation, format!("{} {note}", stamp.text));
                    }
                    members.push(Member { queued, seated });
                }
                Judged::Ended => any_ended = true,
                Judged::Displaced => any_displaced = true,
            }
        }
        let receipt = WriteReceipt { replica: work.config.replica, sequence: work.next_number() };
        let after = members.last().map_or(before.clone(), |last| {
            let mut after = last.seated.after.clone();
            after.receipts.add_write(receipt);
            Arc::new(after)
        });
        // A displaced ticket would pick this server again, if the index still showed it as fitting.
        if any_displaced {
            self.project_from(uid, after.clone(), work);
        } else if any_ended || self.lanes.get(uid)?.outdated_since.is_some() {
            self.project_soon_from(uid, after.clone(), work);
        }
        let started = work.now.instant;
        (!members.is_empty()).then_some(Batch {
            before,
            after,
            receipt,
            members,
            started,
            is_orphaned: false,
        })
    }

    fn claim(&mut self, batch: Batch, work: &mut Work) {
        let uid = batch.before.meta.uid.clone();
        // The two would race, and this claim renews the one that was to be given up.
        let is_same = |server: &Server| {
            server.meta.uid == uid && server.meta.version == batch.before.meta.version
        };
        work.effects.retain(|effect| !matches!(effect, Effect::Unclaim(server) if is_same(server)));
        work.call(Owner::Lane(uid.clone()), Io::Claim(batch.before.clone()));
        self.set_state(&uid, LaneState::Claiming(batch), work);
    }

    fn send(&mut self, mut batch: Batch, work: &mut Work) {
        let uid = batch.before.meta.uid.clone();
        batch.started = work.now.instant;
        batch.tickets_mut().for_each(|ticket| ticket.writes += 1);
        work.call(Owner::Lane(uid.clone()), batch.write());
        self.set_state(&uid, LaneState::Writing(batch), work);
    }

    pub fn take_reply(&mut self, uid: &Uid, reply: Reply, work: &mut Work) {
        let Some(lane) = self.lanes.get_mut(uid) else { return };
        match (lane.take_state(), reply) {
            (LaneState::Claiming(batch), Reply::Claimed(claimed)) => {
                self.claimed(batch, claimed, work)
            }
            (LaneState::Writing(batch), Reply::Written(written)) => match written {
                Ok(version) => self.finish(batch, Ending::Committed(version), work),
                Err(WriteError::Conflict) => self.finish(batch, Ending::Conflict, work),
                Err(WriteError::Gone) => self.finish(batch, Ending::Gone, work),
                Err(WriteError::Busy { why, retry_after }) => {
                    self.finish(batch, Ending::Busy { why, retry_after }, work)
                }
                Err(WriteError::Refused(why)) => self.finish(batch, Ending::Refused(why), work),
                Err(WriteError::Unknown(why)) => self.begin_settling(batch, why, work),
            },
            (LaneState::Settling(batch, settling), reply) => {
                self.settle_reply(batch, settling, reply, work)
            }
            (state, reply) => {
                lane.state = state;
                self.held_server_read(uid, reply, work);
            }
        }
    }

    fn claimed(&mut self, batch: Batch, claimed: Claimed, work: &mut Work) {
        let is_won = matches!(claimed, Claimed::Yes);
        let kind = || StageKind::Claim { server: batch.before.meta.name.clone(), is_won };
        let took = work.now.instant - batch.started;
        work.effects.extend(batch.tickets().filter_map(|ticket| ticket.stage(took, kind)));
        if let Claimed::ByAnother(holder) = claimed {
            self.finish(batch, Ending::Claimed(holder), work);
        } else if batch.is_orphaned || batch.tickets().any(|ticket| work.has_left(ticket)) {
            self.finish(batch, Ending::Withdrawn, work);
        } else {
            self.send(batch, work);
        }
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
            || (has_room && can_share(ticket) && !ticket.request.actions.clash(&self.set))
    }

    fn add(&mut self, ticket: &Ticket) {
        self.members += 1;
        self.is_allowed &= can_share(ticket);
        self.set.labels.merge(&ticket.request.actions.labels);
        self.set.annotations.merge(&ticket.request.actions.annotations);
    }
}

fn can_share(ticket: &Ticket) -> bool {
    ticket.allocates()
        && ticket.refusals == Refusals::None
        && ticket.request.actions.change_tallies()
}

/// It is left out where there is no room for it, since no grant should fail for its sake.
fn add_note(server: &mut Server, annotation: &'static str, note: String) {
    if server.annotation_bytes() + annotation.len() + note.len() <= Meta::MAX_ANNOTATION_BYTES {
        server.meta.annotations.insert(Text::new_static(annotation), note.into());
    }
}
