//! A lane's queue, and how its server will look once the queue is written.
//!
//! That look, the *projection*, only guides picks: each ticket is judged again when its write is
//! formed. So a long queue is projected anew only now and then, and its length costs nothing.

use std::{cmp::Reverse, collections::VecDeque, mem, sync::Arc};

use muster_model::{Server, Uid};
use muster_selection::{Seated, Stamp};

use super::{
    Lanes,
    lane::{Lane, LaneState, Queued},
};
use crate::{
    Refusal,
    limits::SWEEP_EVERY,
    ticket::Ticket,
    work::{Owner, Work},
};

/// A queue of up to this length is projected anew at every change.
const SHORT_QUEUE: usize = 128;

#[expect(clippy::large_enum_variant, reason = "it is only returned, and nearly always fits")]
pub(super) enum Judged {
    Fits(Queued, Seated),
    /// It has been concluded.
    Ended,
    /// It has gone to be placed again.
    Displaced,
}

impl Lanes {
    /// `server` is as the index shows it.
    pub(super) fn join_lane(
        &mut self,
        server: &Arc<Server>,
        selector: usize,
        ticket: Ticket,
        work: &mut Work,
    ) {
        let after = match ticket.seat(server, &Stamp::pending(work.now.time)) {
            Ok(seated) => seated.after,
            Err(problem) => return work.refuse(ticket, Refusal::Invalid(problem)),
        };
        self.enqueue(server, Queued { ticket, selector: Some(selector) }, work);
        self.show(Arc::new(after), work);
    }

    pub(super) fn enqueue(&mut self, server: &Arc<Server>, queued: Queued, work: &mut Work) {
        let uid = &server.meta.uid;
        let lane = self
            .lanes
            .entry(uid.clone())
            .or_insert_with(|| Lane::new(server.clone(), work.now.instant));
        let (place, position) = (queued.ticket.place, lane.position_for(&queued));
        lane.queue.insert(position, queued);
        if position == 0 && matches!(lane.state, LaneState::InLine) {
            self.line.push(Reverse((place, uid.clone())));
        }
    }

    pub(super) fn set_state(&mut self, uid: &Uid, state: LaneState, work: &mut Work) {
        let Some(lane) = self.lanes.get_mut(uid) else { return };
        lane.state = state;
        if let Some(due) = lane.due() {
            work.set_alarm(due, Owner::Lane(uid.clone()));
        }
    }

    /// Asks for the lane's next write, or closes it if it has nothing left to write.
    pub(super) fn get_in_line(&mut self, uid: &Uid, work: &mut Work) {
        if let Some(first) = self.lanes.get(uid).and_then(|lane| lane.queue.front()) {
            self.line.push(Reverse((first.ticket.place, uid.clone())));
            self.set_state(uid, LaneState::InLine, work);
        } else if let Some(base) = self.lanes.remove(uid).and_then(|lane| lane.base)
            && self.index.get(uid).is_none_or(|shown| !Arc::ptr_eq(shown, &base))
        {
            self.show(base, work);
        }
    }

    /// Seats a queued ticket on `server`, unless it has no place there any more.
    pub(super) fn judge(
        &mut self,
        Queued { ticket, selector }: Queued,
        server: &Server,
        stamp: &Stamp,
        work: &mut Work,
    ) -> Judged {
        if !ticket.allocates() {
            return self.judge_taking_back(ticket, server, work);
        }
        let Some(ticket) = work.unless_expired(ticket) else { return Judged::Ended };
        let picked_by = selector.and_then(|position| ticket.request.selectors.get(position));
        let matches = picked_by.is_some_and(|selector| selector.matches(server));
        if !matches || !ticket.request.fits(server) || !self.has_room_for(&ticket, server, work.now)
        {
            work.unplaced.push_back(ticket);
            return Judged::Displaced;
        }
        match ticket.seat(server, stamp) {
            Ok(seated) => Judged::Fits(Queued { ticket, selector }, seated),
            Err(problem) => {
                work.refuse(ticket, Refusal::Invalid(problem));
                Judged::Ended
            }
        }
    }

    fn judge_taking_back(&mut self, ticket: Ticket, server: &Server, work: &mut Work) -> Judged {
        if let Some(refusal) = work.expiry(&ticket) {
            work.refuse(ticket, refusal);
        } else if let Some(seated) = self.taken_back(&ticket, server, work.now) {
            return Judged::Fits(Queued::taking_back(ticket), seated);
        } else if ticket.key.is_some() {
            work.unplaced.push_back(ticket);
        } else {
            work.refuse(ticket, Refusal::NoServer);
        }
        Judged::Ended
    }

    /// The committed state has changed, and no write is in flight.
    pub(super) fn project_soon(&mut self, uid: &Uid, work: &mut Work) {
        if let Some(base) = self.confirmed(uid).cloned() {
            self.project_soon_from(uid, base, work);
        }
    }

    /// Projects the queue from `start`: at once if it is short, or has been outdated for long.
    pub(super) fn project_soon_from(&mut self, uid: &Uid, start: Arc<Server>, work: &mut Work) {
        let now = work.now.instant;
        let Some(lane) = self.lanes.get_mut(uid) else { return };
        let is_overdue = now - *lane.outdated_since.get_or_insert(now) >= SWEEP_EVERY;
        if is_overdue || lane.queue.len() <= SHORT_QUEUE || !start.is_allocatable() {
            self.project_from(uid, start, work);
        }
    }

    /// Seats each queued ticket in turn, and shows the result. Those that no longer fit leave.
    pub(super) fn project_from(&mut self, uid: &Uid, mut server: Arc<Server>, work: &mut Work) {
        let Some(lane) = self.lanes.get_mut(uid) else { return };
        lane.outdated_since = None;
        let (mut kept, stamp) = (Vec::new(), Stamp::pending(work.now.time));
        for queued in mem::take(&mut lane.queue) {
            // Whether it shuts the server down depends on who is still there when its turn comes.
            if queued.ticket.is_undo() && work.expiry(&queued.ticket).is_none() {
                server = self
                    .taken_back(&queued.ticket, &server, work.now)
                    .map_or(server, |seated| Arc::new(seated.after));
                kept.push(queued);
            } else if let Judged::Fits(queued, seated) = self.judge(queued, &server, &stamp, work) {
                kept.push(queued);
                server = Arc::new(seated.after);
            }
        }
        if let Some(lane) = self.lanes.get_mut(uid) {
            lane.queue = kept.into();
        }
        self.show(server, work);
    }

    pub fn alarm(&mut self, uid: &Uid, work: &mut Work) {
        let is_due = |lane: &&mut Lane| lane.due().is_some_and(|at| at <= work.now.instant);
        let Some(lane) = self.lanes.get_mut(uid).filter(is_due) else { return };
        match lane.take_state() {
            LaneState::Settling(batch, settling) => self.settle_alarm(batch, settling, work),
            LaneState::Held(hold) => self.check_hold(uid, hold, work),
            LaneState::BackingOff { .. } => {
                self.free_slots += 1;
                self.get_in_line(uid, work);
            }
            _ => self.get_in_line(uid, work),
        }
    }

    /// A request whose caller has gone is charged to no budget, so even a busy lane lets go of it.
    fn drop_those_who_left(&mut self, work: &mut Work) {
        let has_left = |queued: &Queued| work.has_left(&queued.ticket);
        let mut gone = Vec::new();
        for lane in self.lanes.values_mut().filter(|lane| lane.queue.iter().any(has_left)) {
            let (left, stayed): (VecDeque<_>, _) = lane.queue.drain(..).partition(has_left);
            lane.queue = stayed;
            lane.outdated_since.get_or_insert(work.now.instant);
            gone.extend(left);
        }
        gone.into_iter().for_each(|queued| work.refuse(queued.ticket, Refusal::NoServer));
    }

    /// Lets go of the tickets that have expired while their lane could not write.
    pub fn sweep(&mut self, work: &mut Work) {
        self.reopened.retain(|uid, _| self.lanes.contains_key(uid));
        self.drop_those_who_left(work);
        let needs_sweep = |lane: &Lane| {
            let is_resting = matches!(lane.state, LaneState::InLine | LaneState::BackingOff { .. });
            let has_expired = |queued: &Queued| work.expiry(&queued.ticket).is_some();
            is_resting && (lane.outdated_since.is_some() || lane.queue.iter().any(has_expired))
        };
        let swept = self.lanes.iter().filter(|(_, lane)| needs_sweep(lane));
        for base in Vec::from_iter(swept.filter_map(|(_, lane)| lane.base.clone())) {
            let uid = base.meta.uid.clone();
            self.project_from(&uid, base, work);
            let is_done =
                |lane: &Lane| lane.queue.is_empty() && matches!(lane.state, LaneState::InLine);
            if self.lanes.get(&uid).is_some_and(is_done) {
                self.get_in_line(&uid, work);
            }
        }
    }
}
