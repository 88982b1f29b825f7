//! The requests that have picked one server, and how the server will look once they are written.

use muster_selection::Request;
use std::{
    collections::VecDeque,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{Server, Uid};
use tokio::sync::oneshot;

use super::{Desk, Ticket, ticket::Seated};

/// A lane has exactly one writer, and lasts until that writer closes it.
#[derive(Default)]
pub(super) struct Lane {
    /// The latest committed state; `None` once the server is gone.
    pub base: Option<Arc<Server>>,
    pub queue: VecDeque<Queued>,
    pub in_flight: bool,
    pub hold: Option<Hold>,
    /// From when its pending writes count as going nowhere, unless one is committed first.
    pub stalls_at: Option<Instant>,
}

/// A healthy API server commits well within this.
pub(super) const STALL: Duration = Duration::from_secs(2);

pub(super) struct Queued {
    pub ticket: Ticket,
    /// The position of the selector that picked this server.
    pub selector: usize,
}

/// Someone else has changed the server, or is about to, and the result has not been seen yet.
pub(super) struct Hold {
    /// Requests that have nowhere better to go.
    pub parked: Vec<Ticket>,
    /// Dropping this wakes the writer.
    pub _wake: oneshot::Sender<()>,
}

impl Lane {
    pub fn is_held(&self) -> bool {
        self.hold.is_some()
    }

    pub fn release(&mut self) -> Vec<Ticket> {
        self.hold.take().map(|hold| hold.parked).unwrap_or_default()
    }
}

impl Desk {
    /// `server` is as the index shows it.
    pub(super) fn join_lane(&mut self, server: &Arc<Server>, selector: usize, ticket: Ticket) {
        let after = match ticket.seat(server) {
            Ok(seated) => seated.after,
            Err(problem) => return ticket.fail(problem.into()),
        };
        let lane = self.lanes.entry(server.meta.uid.clone()).or_insert_with_key(|uid| {
            self.effects.opened.push(uid.clone());
            Lane {
                base: Some(server.clone()),
                stalls_at: Some(self.now + STALL),
                ..Lane::default()
            }
        });
        lane.queue.push_back(Queued { ticket, selector });
        self.show(Arc::new(after));
    }

    pub(super) fn park(&mut self, uid: &Uid, mut ticket: Ticket) {
        ticket.losses += 1;
        match self.lanes.get_mut(uid).and_then(|lane| lane.hold.as_mut()) {
            Some(hold) => hold.parked.push(ticket),
            None => self.unplaced.push_back(ticket),
        }
    }

    /// Whether a server would match but for pending writes that may well fail.
    pub fn is_stalled_for(&self, request: &Request) -> bool {
        let stalled =
            self.lanes.values().filter(|lane| lane.stalls_at.is_some_and(|at| at <= self.now));
        stalled
            .filter_map(|lane| lane.base.as_ref())
            .any(|base| base.meta.namespace == request.namespace && request.matches(base))
    }

    /// Judges a waiting lane again. Returns whether it still has anything to write.
    pub fn review(&mut self, uid: &Uid) -> bool {
        self.project(uid);
        self.lanes.get(uid).is_some_and(|lane| !lane.queue.is_empty())
    }

    /// Closes a lane that has nothing left to write. Returns whether it is still open.
    pub fn keep_open(&mut self, uid: &Uid) -> bool {
        let busy = self.lanes.get(uid).is_some_and(|lane| !lane.queue.is_empty());
        if !busy {
            self.lanes.remove(uid);
        }
        busy
    }

    /// Judges the queue again on the committed state, and shows the result. While a write is in
    /// flight this waits for its outcome, which decides what the queue stands on.
    pub(super) fn project(&mut self, uid: &Uid) {
        let lane = self.lanes.get(uid).filter(|lane| !lane.in_flight);
        if let Some(base) = lane.and_then(|lane| lane.base.clone()) {
            let seats = self.judge(uid, &base);
            self.show(seats.into_iter().last().map_or(base, |seated| Arc::new(seated.after)));
        }
    }

    /// Seats each queued request in turn, starting from `base`. Those that no longer fit leave.
    pub(super) fn judge(&mut self, uid: &Uid, base: &Server) -> Vec<Seated> {
        let queue = self.lanes.get_mut(uid).map(|lane| mem::take(&mut lane.queue));
        let (mut kept, mut seats) = (VecDeque::new(), Vec::<Seated>::new());
        for Queued { ticket, selector } in queue.into_iter().flatten() {
            let Some(ticket) = self.still_open(ticket) else { continue };
            let (request, server) = (&ticket.request, seats.last().map_or(base, |s| &s.after));
            let matches = request.selectors.get(selector).is_some_and(|s| s.matches(server));
            if !matches || !request.fits(server) {
                self.unplaced.push_back(ticket);
                continue;
            }
            match ticket.seat(server) {
                Ok(seated) => {
                    seats.push(seated);
                    kept.push_back(Queued { ticket, selector });
                }
                Err(problem) => ticket.fail(problem.into()),
            }
        }
        if let Some(lane) = self.lanes.get_mut(uid) {
            lane.queue = kept;
        }
        seats
    }
}
