//! What the end of a write means for its tickets and its lane.

use std::{sync::Arc, time::Duration};

use muster_model::{ReplicaId, Server, Uid, Version};

use super::{
    Lanes,
    cache::note_released,
    lane::{Batch, LaneState, Member, Queued},
};
use crate::{
    Answer, Effect, Grant, Refusal, Release, StageKind, WriteOutcome, WriteReport,
    limits::{BUSY_LIMIT, CLAIM_GRACE, LAST_BACKOFF, LONGEST_TURN, STALL, WATCH_GRACE},
    ticket::{Purpose, Refusals, Ticket},
    work::{News, Work},
};

pub(super) enum Ending {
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
    /// Nothing was sent, because another replica has claimed this version.
    Claimed(Option<ReplicaId>),
    /// Nothing was sent, because a caller left or the server went.
    Withdrawn,
}

impl Lanes {
    pub(super) fn finish(&mut self, mut batch: Batch, ending: Ending, work: &mut Work) {
        let (uid, now) = (batch.before.meta.uid.clone(), work.now.instant);
        self.report(&batch, &ending, work);
        let is_unwritten = matches!(
            ending,
            Ending::Withdrawn | Ending::Busy { .. } | Ending::Refused(_) | Ending::InDoubt(_)
        );
        if work.config.claims && is_unwritten {
            work.effects.push(Effect::Unclaim(batch.before.clone()));
        }
        if !matches!(ending, Ending::Busy { .. }) {
            self.free_slots += 1;
        }
        if matches!(ending, Ending::Committed(_) | Ending::Conflict) {
            self.rests.time_write(now - batch.started);
        }
        match ending {
            Ending::Committed(version) => {
                let mut stored = Arc::unwrap_or_clone(std::mem::take(&mut batch.after));
                stored.meta.version = version;
                return self.grant(batch, Arc::new(stored), true, work);
            }
            Ending::Found(stored) => return self.grant(batch, stored, false, work),
            Ending::Busy { why, retry_after } => {
                return self.back_off(batch, &why, retry_after, work);
            }
            Ending::Conflict => {
                self.replicas.note_collision(None, now);
                return self.give_way(batch, WATCH_GRACE, work);
            }
            Ending::Claimed(holder) => {
                self.replicas.note_collision(holder, now);
                return self.give_way(batch, CLAIM_GRACE, work);
            }
            Ending::Refused(_) if batch.members.len() > 1 => {
                batch.tickets_mut().for_each(|ticket| ticket.refusals = Refusals::Shared);
                self.requeue(batch, work);
            }
            // The fault may be the server's, and Packed would go on picking it for everyone.
            Ending::Refused(_)
                if batch.tickets().all(|ticket| ticket.refusals != Refusals::Own) =>
            {
                batch.tickets_mut().for_each(|ticket| ticket.refusals = Refusals::Own);
                return self.give_way(batch, WATCH_GRACE, work);
            }
            Ending::Refused(why) => self.refuse_all(batch, &Refusal::Refused(why), work),
            Ending::InDoubt(why) => self.refuse_all(batch, &Refusal::InDoubt(why), work),
            Ending::Withdrawn => self.requeue(batch, work),
            Ending::Gone => {
                if !batch.is_orphaned {
                    self.note_deleted(&uid, work);
                }
                work.unplaced.extend(batch.into_tickets());
            }
        }
        self.project_soon(&uid, work);
        self.get_in_line(&uid, work);
    }

    /// `is_as_sent` says that `stored` is exactly what the write made of the server.
    fn grant(&mut self, batch: Batch, stored: Arc<Server>, is_as_sent: bool, work: &mut Work) {
        let (uid, now) = (batch.before.meta.uid.clone(), work.now.instant);
        let is_shared = self.replicas.is_shared(&stored, now);
        let is_latest = !batch.is_orphaned && self.adopt(&stored, is_as_sent, work);
        let must_undo = self.undo_abandoned(&batch, &stored, work);
        let fleet = batch.before.fleet();
        let by = stored.meta.version;
        let after =
            if is_as_sent { Version(by.0.saturating_sub(1)) } else { batch.before.meta.version };
        for Member { queued: Queued { ticket, .. }, seated } in batch.members {
            let (server, counters_left) = (Arc::new(seated.after), seated.counters_left);
            let answer = match ticket.purpose {
                Purpose::Allocate => Answer::Granted(Grant {
                    server,
                    fleet: fleet.cloned(),
                    writes: ticket.writes,
                    unacknowledged: None,
                }),
                Purpose::Release => Answer::Released(Release::Done { server, counters_left }),
                _ => Answer::Written,
            };
            let between = Some((after, by)).filter(|_| !batch.is_orphaned);
            match answer {
                _ if ticket.key.is_some() => {
                    work.news.push_back(News::Committed(Box::new(ticket), answer, between))
                }
                Answer::Granted(grant) => work.grant(ticket, grant),
                answer => work.conclude(ticket, Ok(answer)),
            }
        }
        let Some(lane) = self.lanes.get_mut(&uid) else { return };
        lane.stalls_at = now + STALL;
        if must_undo || !(is_as_sent && is_latest) {
            self.project_soon(&uid, work);
        }
        if is_shared && !must_undo {
            let until = now + (now - batch.started).min(LONGEST_TURN);
            self.set_state(&uid, LaneState::GivingTurn { until }, work);
        } else {
            self.get_in_line(&uid, work);
        }
    }

    /// Takes the result of a write as its lane's committed state. Returns whether it is the latest.
    fn adopt(&mut self, stored: &Arc<Server>, is_as_sent: bool, work: &mut Work) -> bool {
        let uid = &stored.meta.uid;
        let Some(lane) = self.lanes.get_mut(uid) else { return false };
        let Some(old) = lane.base.take_if(|base| base.meta.version < stored.meta.version) else {
            return lane.base.as_ref().is_some_and(|base| base.meta.version == stored.meta.version);
        };
        lane.base = Some(stored.clone());
        self.note_change(&old, stored, work);
        note_released(Some(&old), stored, work);
        self.note_acknowledgement(Some(&old), stored, work);
        work.note_change(uid);
        if !is_as_sent {
            work.news.push_back(News::Foreseen(stored.clone()));
        }
        true
    }

    fn back_off(&mut self, mut batch: Batch, why: &str, asked: Option<Duration>, work: &mut Work) {
        let (uid, now) = (batch.before.meta.uid.clone(), work.now.instant);
        let is_spent = |Member { queued: Queued { ticket, .. }, .. }: &mut Member| {
            // While the API server is out of reach, a game cannot show a player who has joined.
            ticket.is_rule() || (!ticket.is_undo() && ticket.age(now) > BUSY_LIMIT)
        };
        for member in batch.members.extract_if(.., is_spent) {
            work.refuse(member.queued.ticket, Refusal::Unavailable(why.to_owned()));
        }
        self.requeue(batch, work);
        self.project_soon(&uid, work);
        let Some(lane) = self.lanes.get_mut(&uid) else { return };
        lane.stalls_at = now;
        let until =
            work.in_about(lane.backoff.fail().max(asked.unwrap_or_default()).min(LAST_BACKOFF));
        self.set_state(&uid, LaneState::BackingOff { until }, work);
    }

    fn requeue(&mut self, batch: Batch, work: &mut Work) {
        let uid: &Uid = &batch.before.meta.uid;
        let members = batch.members.into_iter().map(|member| member.queued);
        match self.lanes.get_mut(uid).filter(|lane| lane.base.is_some()) {
            Some(lane) => members.rev().for_each(|queued| lane.queue.push_front(queued)),
            None => work.unplaced.extend(members.map(|queued| queued.ticket)),
        }
    }

    fn refuse_all(&mut self, batch: Batch, refusal: &Refusal, work: &mut Work) {
        batch.into_tickets().for_each(|ticket| work.refuse(ticket, refusal.clone()));
    }

    fn report(&mut self, batch: &Batch, ending: &Ending, work: &mut Work) {
        let granting = || batch.tickets().filter(|ticket| ticket.allocates());
        let undone = |ticket: &Ticket| match &ticket.purpose {
            Purpose::Undo(undo) => undo.grants.len(),
            Purpose::Untold(_) => 1,
            _ => 0,
        };
        let outcome = match ending {
            Ending::Committed(_) | Ending::Found(_) => WriteOutcome::Committed {
                abandoned: granting().filter(|ticket| work.has_left(ticket)).count(),
                undone: batch.tickets().map(undone).sum(),
                duplicates: batch
                    .tickets()
                    .filter(|t| matches!(t.purpose, Purpose::Duplicate(_)))
                    .count(),
                expired_keys: batch.members.iter().map(|member| member.seated.expired_keys).sum(),
            },
            Ending::Conflict => WriteOutcome::Conflict,
            Ending::Gone => WriteOutcome::Gone,
            Ending::Busy { .. } => WriteOutcome::Busy,
            Ending::Refused(why) => WriteOutcome::Refused(why.clone()),
            Ending::InDoubt(why) => WriteOutcome::InDoubt(why.clone()),
            Ending::Claimed(_) | Ending::Withdrawn => return,
        };
        let kind = || StageKind::Write {
            server: batch.before.meta.name.clone(),
            outcome: outcome.clone(),
            callers: batch.members.len(),
        };
        let took = work.now.instant - batch.started;
        work.effects.extend(batch.tickets().filter_map(|ticket| ticket.stage(took, kind)));
        work.effects.push(Effect::Wrote(WriteReport {
            before: batch.before.clone(),
            requests: granting().map(|ticket| ticket.request.clone()).collect(),
            outcome,
            took,
        }));
    }
}
