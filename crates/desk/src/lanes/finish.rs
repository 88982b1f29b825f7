//! What the end of a write means for its tickets and its lane.

use std::{sync::Arc, time::Duration};

use muster_model::{Server, Uid, Version};

use super::{
    Lanes,
    lane::{Batch, LaneState, Member, Queued},
};
use crate::{
    Answer, Effect, Grant, Refusal, Release, StageKind, WriteOutcome, WriteReport,
    limits::{BUSY_LIMIT, LAST_BACKOFF, STALL},
    moment::Moment,
    next::{News, Next},
    ticket::{Purpose, Refusals, Ticket},
};

pub(super) enum Written {
    Committed(Version),
    /// The reply was lost, but this later state of the server has the receipt.
    Found(Arc<Server>),
    Conflict,
    Gone,
    Busy {
        why: String,
        retry_after: Option<Duration>,
    },
    Refused(String),
    InDoubt(String),
}

impl Lanes {
    pub(super) fn finish(&mut self, mut batch: Batch, result: Written, at: Moment) {
        let (uid, now) = (batch.before.meta.uid.clone(), at.instant());
        self.report(&batch, &result, at);
        if !matches!(result, Written::Busy { .. }) {
            self.free_slots += 1;
        }
        if matches!(result, Written::Committed(_) | Written::Conflict) {
            self.rests.time_write(now - batch.started);
        }
        match result {
            Written::Committed(version) => {
                let mut stored = Arc::unwrap_or_clone(std::mem::take(&mut batch.after));
                stored.meta.version = version;
                return self.grant(batch, Arc::new(stored), true, at);
            }
            Written::Found(stored) => return self.grant(batch, stored, false, at),
            Written::Busy { why, retry_after } => {
                return self.back_off(batch, &why, retry_after, at);
            }
            Written::Conflict => return self.give_way(batch, at),
            Written::Refused(_) if batch.members.len() > 1 => {
                batch.tickets_mut().for_each(|ticket| ticket.note_refusal(Refusals::Shared));
                self.requeue(batch);
            }
            // The fault may be the server's, and Packed would go on picking it for everyone.
            Written::Refused(_)
                if batch.tickets().all(|ticket| ticket.refusals() != Refusals::Own) =>
            {
                batch.tickets_mut().for_each(|ticket| ticket.note_refusal(Refusals::Own));
                return self.give_way(batch, at);
            }
            Written::Refused(why) => self.refuse_all(batch, &Refusal::Refused(why)),
            Written::InDoubt(why) => self.refuse_all(batch, &Refusal::InDoubt(why)),
            Written::Gone => {
                if !batch.is_orphaned {
                    self.note_deleted(&uid);
                }
                self.pick_again(batch.into_tickets());
            }
        }
        self.project_soon(&uid, at);
        self.get_in_line(&uid);
    }

    /// `is_as_sent` says that `stored` is exactly what the write made of the server.
    fn grant(&mut self, batch: Batch, stored: Arc<Server>, is_as_sent: bool, at: Moment) {
        let (uid, now) = (batch.before.meta.uid.clone(), at.instant());
        let is_latest = !batch.is_orphaned && self.adopt(&stored, is_as_sent, at);
        let must_undo = self.undo_abandoned(&batch, &stored, at);
        let fleet = batch.before.fleet();
        let by = stored.meta.version;
        let after =
            if is_as_sent { Version(by.0.saturating_sub(1)) } else { batch.before.meta.version };
        for Member { queued: Queued { ticket, .. }, seated } in batch.members {
            let (server, counters_left) = (Arc::new(seated.after), seated.counters_left);
            let answer = match ticket.purpose() {
                Purpose::Allocate => Answer::Granted(Grant {
                    server,
                    fleet: fleet.cloned(),
                    writes: ticket.writes(),
                    unacknowledged: None,
                }),
                Purpose::Release => Answer::Released(Release::Done { server, counters_left }),
                _ => Answer::Written,
            };
            let between = (!batch.is_orphaned).then_some((after, by));
            self.next.push(match answer {
                _ if ticket.key().is_some() => Next::News(News::Committed(ticket, answer, between)),
                Answer::Granted(grant) => Next::grant(ticket, grant),
                answer => Next::answer(ticket, answer),
            });
        }
        let Some(lane) = self.lanes.get_mut(&uid) else { return };
        lane.stalls_at = now + STALL;
        if must_undo || !(is_as_sent && is_latest) {
            self.project_soon(&uid, at);
        }
        self.shorten(&uid, at);
        self.get_in_line(&uid);
    }

    /// Takes the result of a write as its lane's committed state. Returns whether it is the latest.
    fn adopt(&mut self, stored: &Arc<Server>, is_as_sent: bool, at: Moment) -> bool {
        let uid = &stored.meta.uid;
        let Some(lane) = self.lanes.get_mut(uid) else { return false };
        let Some(old) = lane.base.take_if(|base| base.meta.version < stored.meta.version) else {
            return lane.base.as_ref().is_some_and(|base| base.meta.version == stored.meta.version);
        };
        lane.base = Some(stored.clone());
        self.note_change(Some(old), stored, at);
        self.next.extend((!is_as_sent).then(|| Next::News(News::Foreseen(stored.clone()))));
        true
    }

    fn back_off(&mut self, mut batch: Batch, why: &str, asked: Option<Duration>, at: Moment) {
        let (uid, now) = (batch.before.meta.uid.clone(), at.instant());
        let is_spent = |Member { queued: Queued { ticket, .. }, .. }: &mut Member| {
            // While the API server is out of reach, a game cannot show a player who has joined.
            ticket.is_rule() || (!ticket.is_undo() && ticket.age(now) > BUSY_LIMIT)
        };
        for member in batch.members.extract_if(.., is_spent) {
            self.refuse(member.queued.ticket, Refusal::Unavailable(why.to_owned()));
        }
        self.requeue(batch);
        self.project_soon(&uid, at);
        let Some(lane) = self.lanes.get_mut(&uid) else { return };
        lane.stalls_at = now;
        let pause = lane.backoff.fail().max(asked.unwrap_or_default()).min(LAST_BACKOFF);
        let until = self.in_about(pause, now);
        self.set_state(&uid, LaneState::BackingOff { until });
    }

    fn requeue(&mut self, batch: Batch) {
        let uid: &Uid = &batch.before.meta.uid;
        let members = batch.members.into_iter().map(|member| member.queued);
        match self.lanes.get_mut(uid).filter(|lane| lane.base.is_some()) {
            Some(lane) => members.rev().for_each(|queued| lane.queue.push_front(queued)),
            None => self.pick_again(members.map(|queued| queued.ticket)),
        }
    }

    fn refuse_all(&mut self, batch: Batch, refusal: &Refusal) {
        batch.into_tickets().for_each(|ticket| self.refuse(ticket, refusal.clone()));
    }

    fn report(&mut self, batch: &Batch, result: &Written, at: Moment) {
        let granting = || batch.tickets().filter(|ticket| ticket.allocates());
        let undone = |ticket: &Ticket| match ticket.purpose() {
            Purpose::Undo(undo) => undo.grants.len(),
            Purpose::Unclaimed(_) => 1,
            _ => 0,
        };
        let outcome = match result {
            Written::Committed(_) | Written::Found(_) => WriteOutcome::Committed {
                abandoned: granting().filter(|ticket| at.has_left(ticket)).count(),
                undone: batch.tickets().map(undone).sum(),
                duplicates: batch
                    .tickets()
                    .filter(|t| matches!(t.purpose(), Purpose::Duplicate(_)))
                    .count(),
                expired_keys: batch.members.iter().map(|member| member.seated.expired_keys).sum(),
            },
            Written::Conflict => WriteOutcome::Conflict,
            Written::Gone => WriteOutcome::Gone,
            Written::Busy { .. } => WriteOutcome::Busy,
            Written::Refused(why) => WriteOutcome::Refused(why.clone()),
            Written::InDoubt(why) => WriteOutcome::InDoubt(why.clone()),
        };
        let kind = || StageKind::Write {
            server: batch.before.meta.name.clone(),
            outcome: outcome.clone(),
            callers: batch.members.len(),
        };
        let took = at.instant() - batch.started;
        self.next.extend(batch.tickets().filter_map(|ticket| ticket.stage(took, kind)));
        self.next.push(Next::Effect(Effect::Wrote(WriteReport {
            before: batch.before.clone(),
            requests: granting().map(|ticket| ticket.request().clone()).collect(),
            outcome,
            took,
        })));
    }
}
