//! A lane's queue, and how its server will look once the queue is written.
//!
//! That look, the *projection*, only guides picks: each ticket is judged again when its write is
//! formed. So a long queue is projected anew only now and then, and its length costs nothing.

use std::{cmp::Reverse, collections::VecDeque, mem, sync::Arc};

use muster_model::{Server, Uid};
use muster_selection::{Seated, Stamp};

use super::{
    Lanes, Nexts,
    lane::{Lane, LaneState, Queued},
};
use crate::{
    Refusal,
    limits::{LONGEST_QUEUE, SWEEP_EVERY},
    moment::Moment,
    next::Next,
    ticket::Ticket,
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
        at: Moment,
    ) {
        let after = match ticket.seat(server, &Stamp::pending(at.now.time)) {
            Ok(seated) => seated.after,
            Err(problem) => return self.refuse(ticket, Refusal::Invalid(problem)),
        };
        self.enqueue(server, Queued { ticket, selector: Some(selector) }, at);
        self.show(Arc::new(after));
    }

    pub(super) fn enqueue(&mut self, server: &Arc<Server>, queued: Queued, at: Moment) {
        let uid = &server.meta.uid;
        let lane = self
            .lanes
            .entry(uid.clone())
            .or_insert_with(|| Lane::new(server.clone(), self.rests.write_time(), at.instant()));
        let (place, position) = (queued.ticket.place(), lane.position_for(&queued));
        lane.queue.insert(position, queued);
        if position == 0 && matches!(lane.state, LaneState::InLine) {
            self.line.push(Reverse((place, uid.clone())));
        }
    }

    pub(super) fn set_state(&mut self, uid: &Uid, state: LaneState) {
        let Some(lane) = self.lanes.get_mut(uid) else { return };
        lane.state = state;
        if let Some(due) = lane.due() {
            self.alarms.set(due, uid.clone());
        }
    }

    /// Asks for the lane's next write, or closes it if it has nothing left to write.
    pub(super) fn get_in_line(&mut self, uid: &Uid) {
        if let Some(first) = self.lanes.get(uid).and_then(|lane| lane.queue.front()) {
            self.line.push(Reverse((first.ticket.place(), uid.clone())));
            self.set_state(uid, LaneState::InLine);
        } else if let Some(base) = self.lanes.remove(uid).and_then(|lane| lane.base)
            && self.index.get(uid).is_none_or(|shown| !Arc::ptr_eq(shown, &base))
        {
            self.show(base);
        }
    }

    /// Seats a queued ticket on `server`, unless it has no place there any more.
    pub(super) fn judge(
        &mut self,
        Queued { ticket, selector }: Queued,
        server: &Server,
        stamp: &Stamp,
        at: Moment,
    ) -> Judged {
        if !ticket.allocates() {
            return self.judge_taking_back(ticket, server, at);
        }
        if let Some(refusal) = at.expiry(&ticket) {
            self.refuse(ticket, refusal);
            return Judged::Ended;
        }
        let picked_by = selector.and_then(|position| ticket.request().selectors.get(position));
        let matches = picked_by.is_some_and(|selector| selector.matches(server));
        if !matches || !ticket.request().fits(server) || !self.has_room_for(&ticket, server, at.now)
        {
            self.next.push(Next::Pick(ticket));
            return Judged::Displaced;
        }
        match ticket.seat(server, stamp) {
            Ok(seated) => Judged::Fits(Queued { ticket, selector }, seated),
            Err(problem) => {
                self.refuse(ticket, Refusal::Invalid(problem));
                Judged::Ended
            }
        }
    }

    fn judge_taking_back(&mut self, ticket: Ticket, server: &Server, at: Moment) -> Judged {
        if let Some(refusal) = at.expiry(&ticket) {
            self.refuse(ticket, refusal);
        } else if let Some(seated) = self.taken_back(&ticket, server, at.now) {
            return Judged::Fits(Queued::taking_back(ticket), seated);
        } else if ticket.key().is_some() {
            self.next.push(Next::Pick(ticket));
        } else {
            self.refuse(ticket, Refusal::NoServer);
        }
        Judged::Ended
    }

    /// If writes take far longer than was thought when the lane's tickets joined, those at the back
    /// pick again.
    pub(super) fn shorten(&mut self, uid: &Uid, at: Moment) {
        let write_time = self.rests.write_time();
        let is_misled = |lane: &&mut Lane| write_time > 2 * lane.expected_write_time;
        let Some(lane) = self.lanes.get_mut(uid).filter(is_misled) else { return };
        lane.expected_write_time = write_time;
        let kept = 1 + LONGEST_QUEUE.div_duration_f64(write_time) as usize;
        if lane.queue.len() > kept && lane.queue.iter().all(|queued| queued.ticket.allocates()) {
            self.next.extend(lane.queue.drain(kept..).map(|queued| Next::Pick(queued.ticket)));
            self.project_soon(uid, at);
        }
    }

    /// The committed state has changed, and no write is in flight.
    pub(super) fn project_soon(&mut self, uid: &Uid, at: Moment) {
        if let Some(base) = self.confirmed(uid).cloned() {
            self.project_soon_from(uid, base, at);
        }
    }

    /// Projects the queue from `start`: at once if it is short, or has been outdated for long.
    pub(super) fn project_soon_from(&mut self, uid: &Uid, start: Arc<Server>, at: Moment) {
        let now = at.instant();
        let Some(lane) = self.lanes.get_mut(uid) else { return };
        let is_overdue = now - *lane.outdated_since.get_or_insert(now) >= SWEEP_EVERY;
        if is_overdue || lane.queue.len() <= SHORT_QUEUE || !start.is_allocatable() {
            self.project_from(uid, start, at);
        }
    }

    /// Seats each queued ticket in turn, and shows the result. Those that no longer fit leave.
    pub(super) fn project_from(&mut self, uid: &Uid, mut server: Arc<Server>, at: Moment) {
        let Some(lane) = self.lanes.get_mut(uid) else { return };
        lane.outdated_since = None;
        let (mut kept, stamp) = (Vec::new(), Stamp::pending(at.now.time));
        for queued in mem::take(&mut lane.queue) {
            // Whether it shuts the server down depends on who is still there when its turn comes.
            if queued.ticket.is_undo() && at.expiry(&queued.ticket).is_none() {
                server = self
                    .taken_back(&queued.ticket, &server, at.now)
                    .map_or(server, |seated| Arc::new(seated.after));
                kept.push(queued);
            } else if let Judged::Fits(queued, seated) = self.judge(queued, &server, &stamp, at) {
                kept.push(queued);
                server = Arc::new(seated.after);
            }
        }
        if let Some(lane) = self.lanes.get_mut(uid) {
            lane.queue = kept.into();
        }
        self.show(server);
    }

    pub fn tick(&mut self, at: Moment) -> Nexts<'_> {
        while let Some(uid) = self.alarms.take_due(at.instant()) {
            self.alarm(&uid, at);
        }
        self.next.drain(..)
    }

    fn alarm(&mut self, uid: &Uid, at: Moment) {
        let is_due = |lane: &&mut Lane| lane.due().is_some_and(|due| due <= at.instant());
        let Some(lane) = self.lanes.get_mut(uid).filter(is_due) else { return };
        match lane.take_state() {
            LaneState::Settling(batch, settling) => self.settle_alarm(batch, settling, at),
            LaneState::Held(hold) => self.check_hold(uid, hold, at),
            LaneState::BackingOff { .. } => {
                self.free_slots += 1;
                self.get_in_line(uid);
            }
            _ => self.get_in_line(uid),
        }
    }

    /// A request whose caller has gone is charged to no budget, so even a busy lane lets go of it.
    fn drop_those_who_left(&mut self, at: Moment) {
        let has_left = |queued: &Queued| at.has_left(&queued.ticket);
        let mut gone = Vec::new();
        for lane in self.lanes.values_mut().filter(|lane| lane.queue.iter().any(has_left)) {
            let (left, stayed): (VecDeque<_>, _) = lane.queue.drain(..).partition(has_left);
            lane.queue = stayed;
            lane.outdated_since.get_or_insert(at.instant());
            gone.extend(left);
        }
        gone.into_iter().for_each(|queued| self.refuse(queued.ticket, Refusal::NoServer));
    }

    /// Lets go of the tickets that have expired while their lane could not write.
    pub fn sweep(&mut self, at: Moment) -> Nexts<'_> {
        self.reopened.retain(|uid, _| self.lanes.contains_key(uid));
        self.drop_those_who_left(at);
        let needs_sweep = |lane: &Lane| {
            let is_resting = matches!(lane.state, LaneState::InLine | LaneState::BackingOff { .. });
            let has_expired = |queued: &Queued| at.expiry(&queued.ticket).is_some();
            is_resting && (lane.outdated_since.is_some() || lane.queue.iter().any(has_expired))
        };
        let swept = self.lanes.iter().filter(|(_, lane)| needs_sweep(lane));
        for base in Vec::from_iter(swept.filter_map(|(_, lane)| lane.base.clone())) {
            let uid = base.meta.uid.clone();
            self.project_from(&uid, base, at);
            let is_done =
                |lane: &Lane| lane.queue.is_empty() && matches!(lane.state, LaneState::InLine);
            if self.lanes.get(&uid).is_some_and(is_done) {
                self.get_in_line(&uid);
            }
        }
        self.next.drain(..)
    }
}
