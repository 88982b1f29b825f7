//! One write: which requests share it, and what its outcome means for each.

use std::{sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use muster_model::{
    LAST_ALLOCATED, Name, Receipts, ReplicaId, Server, Text, Uid, Version, WriteReceipt,
};
use muster_selection::Actions;
use tokio::sync::oneshot;

use super::{
    Answer, Desk, Ticket,
    lane::{Hold, Queued, STALL},
};
use crate::{
    keys::Intent,
    outcome::{Failure, Grant},
};

/// How long a request bears an API server that turns it away.
const BUSY_LIMIT: Duration = Duration::from_secs(3);
/// How long the watch has to show what a write conflicted with, before the server is read.
const WATCH_GRACE: Duration = Duration::from_millis(100);
/// How long to wait for another replica's claimed write before claiming again.
const CLAIM_GRACE: Duration = Duration::from_millis(500);

/// Keyed writes in doubt are remembered this long, far past the API server's own time-out.
const DOUBT_LIFE: Duration = Duration::from_secs(600);

pub(crate) struct Batch {
    pub before: Arc<Server>,
    pub after: Server,
    pub receipt: WriteReceipt,
    /// Keys that this write pushes off the server.
    pub evicted: usize,
    members: Vec<(Queued, Server)>,
}

impl Batch {
    pub fn tickets(&self) -> impl ExactSizeIterator<Item = &Ticket> {
        self.members.iter().map(|(queued, _)| &queued.ticket)
    }

    pub fn tickets_mut(&mut self) -> impl Iterator<Item = &mut Ticket> {
        self.members.iter_mut().map(|(queued, _)| &mut queued.ticket)
    }
}

#[derive(Debug)]
pub(crate) enum Written {
    Committed(Version),
    /// The reply was lost, but this later state of the server has the receipt.
    Found(Arc<Server>),
    Conflict,
    /// Another replica has claimed this version, so nothing was sent.
    Claimed(Option<ReplicaId>),
    /// Nothing was sent, because the tickets at these positions have rival attempts to settle.
    KeysTaken(Vec<(usize, Intent)>),
    /// Nothing was sent, because a caller left.
    Withdrawn,
    Gone,
    Busy(String),
    Refused(String),
    InDoubt(String),
}

/// What a lane's writer does before its next write.
pub(crate) enum Next {
    Write,
    /// A writer hears of its own commit before its rivals do, and would always beat them to the
    /// next. Pausing also gathers more callers for each write.
    GiveTurn,
    BackOff,
    /// Waits for `news` of the server. If none comes, it reads it and calls [`Desk::end_hold`].
    Hold {
        news: oneshot::Receiver<()>,
        patience: Duration,
        server: Name,
    },
}

impl Desk {
    /// Takes from the head of a lane as many requests as can share a write.
    pub fn begin(&mut self, uid: &Uid, time: Timestamp) -> Option<Batch> {
        let before = self.lanes.get(uid)?.base.clone()?;
        let queued = self.lanes.get(uid)?.queue.len();
        let seats = self.judge(uid, &before);
        if seats.len() < queued {
            self.show(seats.last().map_or(before.clone(), |last| Arc::new(last.after.clone())));
        }
        let lane = self.lanes.get_mut(uid)?;
        let count = sharing(lane.queue.iter().map(|queued| &queued.ticket));
        let (stamp, mut evicted) = (stamp(&before, time), 0);
        let members = lane.queue.drain(..count).zip(seats).map(|(queued, mut seated)| {
            evicted += seated.evicted;
            seated.after.meta.annotations.insert(Text::new_static(LAST_ALLOCATED), stamp.clone());
            (queued, seated.after)
        });
        let members: Vec<_> = members.collect();
        let mut after = members.last()?.1.clone();
        self.sequence += 1;
        let receipt = WriteReceipt { replica: self.replica, sequence: self.sequence };
        after.receipts.add_write(receipt);
        lane.in_flight = true;
        Some(Batch { before, after, receipt, evicted, members })
    }

    pub fn finish(&mut self, mut batch: Batch, written: Written) -> Next {
        let uid = batch.before.meta.uid.clone();
        if !matches!(written, Written::Claimed(_) | Written::KeysTaken(_) | Written::Withdrawn) {
            batch.tickets_mut().for_each(|ticket| ticket.writes += 1);
        }
        let stalls_at = match written {
            Written::Committed(_) | Written::Found(_) => Some(self.now + STALL),
            Written::Busy(_) => Some(self.now),
            _ => None,
        };
        let mut next = Next::Write;
        match written {
            Written::Committed(version) => {
                let mut stored = std::mem::take(&mut batch.after);
                stored.meta.version = version;
                next = self.grant(batch, Arc::new(stored));
            }
            Written::Found(stored) => next = self.grant(batch, stored),
            Written::Conflict => {
                self.rivals.collide(None, self.now);
                next = self.give_way(batch, WATCH_GRACE);
            }
            Written::Claimed(holder) => {
                self.rivals.collide(holder, self.now);
                next = self.give_way(batch, CLAIM_GRACE);
            }
            Written::KeysTaken(taken) => {
                for (position, intent) in taken.into_iter().rev() {
                    batch.members.remove(position).0.ticket.answer(Answer::KeyTaken(intent));
                }
                self.requeue(batch);
            }
            Written::Withdrawn => self.requeue(batch),
            Written::Gone => {
                self.unplaced.extend(batch.members.into_iter().map(|(queued, _)| queued.ticket));
                self.bury(&uid);
            }
            Written::Busy(why) => {
                let spent =
                    |(queued, _): &mut (Queued, _)| queued.ticket.age(self.now) > BUSY_LIMIT;
                for (queued, _) in batch.members.extract_if(.., spent) {
                    queued.ticket.fail(Failure::Unavailable(why.clone()));
                }
                self.requeue(batch);
                next = Next::BackOff;
            }
            Written::Refused(_) if batch.members.len() > 1 => {
                batch.tickets_mut().for_each(|ticket| ticket.alone = true);
                self.requeue(batch);
            }
            // The fault may be the server's, and Packed would go on picking it for everyone.
            Written::Refused(_) if batch.tickets().all(|ticket| !ticket.refused) => {
                batch.tickets_mut().for_each(|ticket| ticket.refused = true);
                next = self.give_way(batch, WATCH_GRACE);
            }
            Written::Refused(why) => fail(batch, &Failure::Refused(why)),
            Written::InDoubt(why) => {
                self.doubts.retain(|_, (_, at)| self.now - *at < DOUBT_LIFE);
                for key in batch.tickets().filter_map(|ticket| ticket.key.as_ref()) {
                    self.doubts.insert(key.receipt.hash, (Intent::on(&batch.before), self.now));
                }
                fail(batch, &Failure::InDoubt(why));
            }
        }
        if let Some(lane) = self.lanes.get_mut(&uid) {
            (lane.in_flight, lane.stalls_at) = (false, stalls_at.or(lane.stalls_at));
        }
        self.project(&uid);
        next
    }

    /// Whether a held server has requests that can go nowhere else.
    pub fn is_awaited(&self, uid: &Uid) -> bool {
        let hold = self.lanes.get(uid).and_then(|lane| lane.hold.as_ref());
        self.closed || hold.is_none_or(|hold| !hold.parked.is_empty())
    }

    /// Ends a hold that no news ended. `read` is what reading the server found, if that worked.
    pub fn end_hold(&mut self, uid: &Uid, read: Option<Option<Server>>) {
        match read {
            Some(Some(server)) if server.meta.uid == *uid => self.refresh(Arc::new(server)),
            Some(_) => self.bury(uid),
            None => {}
        }
        if let Some(lane) = self.lanes.get_mut(uid) {
            self.unplaced.extend(lane.release());
        }
    }

    fn grant(&mut self, batch: Batch, stored: Arc<Server>) -> Next {
        let shared = self.rivals.share(&stored, self.now);
        self.refresh(stored);
        for (Queued { ticket, .. }, server) in batch.members {
            let fleet = batch.before.fleet().cloned();
            let grant = Grant { server: Arc::new(server), fleet, writes: ticket.writes };
            ticket.answer(Answer::Done(Ok(grant)));
        }
        if shared { Next::GiveTurn } else { Next::Write }
    }

    /// The server cannot be written as it is known, so everyone in the lane picks again.
    fn give_way(&mut self, batch: Batch, patience: Duration) -> Next {
        let Some(lane) = self.lanes.get_mut(&batch.before.meta.uid) else { return Next::Write };
        let members = batch.members.into_iter().map(|(queued, _)| queued);
        for Queued { mut ticket, .. } in members.chain(lane.queue.drain(..)) {
            ticket.losses += 1;
            self.unplaced.push_back(ticket);
        }
        if lane.base.as_ref().is_none_or(|base| base.meta.version > batch.before.meta.version) {
            return Next::Write;
        }
        let (_wake, news) = oneshot::channel();
        lane.hold = Some(Hold { parked: Vec::new(), _wake });
        Next::Hold { news, patience, server: batch.before.meta.full_name() }
    }

    fn requeue(&mut self, batch: Batch) {
        let members = batch.members.into_iter().map(|(queued, _)| queued);
        match self.lanes.get_mut(&batch.before.meta.uid).filter(|lane| lane.base.is_some()) {
            Some(lane) => members.rev().for_each(|queued| lane.queue.push_front(queued)),
            None => self.unplaced.extend(members.map(|queued| queued.ticket)),
        }
    }
}

fn fail(batch: Batch, failure: &Failure) {
    batch.members.into_iter().for_each(|(queued, _)| queued.ticket.fail(failure.clone()));
}

/// How many of the first tickets can share one write. They are never so many that one's key
/// would push out another's.
fn sharing<'a>(tickets: impl Iterator<Item = &'a Ticket>) -> usize {
    let (mut count, mut set) = (0, Actions::default());
    for ticket in tickets.take(Receipts::MAX_KEYS) {
        let actions = &ticket.request.actions;
        if count > 0 && (ticket.alone || actions.clash(&set)) {
            break;
        }
        count += 1;
        if ticket.alone {
            break;
        }
        set.labels.merge(&actions.labels);
        set.annotations.merge(&actions.annotations);
    }
    count
}

/// A game notices an allocation by a change in this, so it changes even if the clock has not.
fn stamp(before: &Server, time: Timestamp) -> Text {
    let text = |time: Timestamp| Text::from(format!("{time:.9}"));
    let stamp = text(time);
    if before.meta.annotations.get(LAST_ALLOCATED) != Some(&stamp) {
        return stamp;
    }
    text(time.saturating_add(SignedDuration::from_nanos(1)).unwrap_or(time))
}
