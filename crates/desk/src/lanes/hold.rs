//! A server that cannot be written as it is known. It is passed over until there is news of it.

use muster_model::Uid;

use super::{
    Lanes,
    lane::{Batch, Hold, LaneState},
};
use crate::{
    Io,
    limits::{LONGEST_HOLD, READ_LIMIT, WATCH_GRACE},
    moment::Moment,
    next::Next,
    ticket::{Refusals, Ticket},
};

impl Lanes {
    /// Everyone in the lane picks again. If no news comes soon, and a ticket needs this
    /// very server, it is read.
    pub(super) fn give_way(&mut self, batch: Batch, at: Moment) {
        let (uid, version, now) =
            (batch.before.meta.uid.clone(), batch.before.meta.version, at.instant());
        let Some(lane) = self.lanes.get_mut(&uid) else { return };
        let has_news =
            batch.is_orphaned || lane.base.as_ref().is_none_or(|base| base.meta.version > version);
        let mut parked = Vec::new();
        for mut ticket in
            batch.into_tickets().chain(lane.queue.drain(..).map(|queued| queued.ticket))
        {
            // The write that beat it may be of its own key, and a second grant would waste a server.
            let may_be_twin = ticket.note_loss() == 1
                && ticket.key().is_some()
                && ticket.refusals() == Refusals::None;
            if may_be_twin && !has_news {
                parked.push(ticket)
            } else {
                self.next.push(Next::Pick(ticket))
            }
        }
        if has_news {
            return self.get_in_line(&uid);
        }
        self.project_soon(&uid, at);
        let hold =
            Hold { parked, check_at: now + WATCH_GRACE, ends: now + LONGEST_HOLD, read: None };
        self.set_state(&uid, LaneState::Held(hold));
    }

    pub(super) fn park(&mut self, uid: &Uid, mut ticket: Ticket) {
        ticket.note_loss();
        match self.lanes.get_mut(uid).map(|lane| &mut lane.state) {
            Some(LaneState::Held(hold)) => hold.parked.push(ticket),
            _ => self.next.push(Next::Pick(ticket)),
        }
    }

    pub(super) fn check_hold(&mut self, uid: &Uid, mut hold: Hold, at: Moment) {
        let now = at.instant();
        let name = self.confirmed(uid).map(|server| server.meta.full_name());
        let Some(name) = name.filter(|_| hold.read.is_none()) else {
            return self.let_go(uid, hold);
        };
        if now >= hold.ends || !hold.parked.is_empty() || self.is_closed {
            hold.read = Some(self.call(uid, Io::Read(name)));
            hold.check_at = now + READ_LIMIT;
        } else {
            hold.check_at = now + WATCH_GRACE;
        }
        self.set_state(uid, LaneState::Held(hold));
    }

    /// Does nothing to a lane that is not held.
    pub(super) fn end_hold(&mut self, uid: &Uid) {
        let lane = self.lanes.get_mut(uid).filter(|lane| lane.is_held());
        if let Some(LaneState::Held(hold)) = lane.map(|lane| lane.take_state()) {
            self.let_go(uid, hold);
        }
    }

    fn let_go(&mut self, uid: &Uid, mut hold: Hold) {
        if let Some(read) = hold.read {
            self.calls.remove(&read);
        }
        hold.parked.sort_by_key(Ticket::place);
        self.pick_again(hold.parked);
        self.next.push(Next::Offer(uid.clone()));
        self.get_in_line(uid);
    }
}
