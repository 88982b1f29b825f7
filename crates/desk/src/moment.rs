//! What every part may know of the present, and none can change.

use std::time::Instant;

use foldhash::HashSet;
use muster_model::Now;

use crate::{Refusal, TicketId, ticket::Ticket};

#[derive(Clone, Copy)]
pub(crate) struct Moment<'a> {
    pub now: Now,
    /// Tickets whose callers have gone, and that could not be withdrawn at once.
    left: &'a HashSet<TicketId>,
}

impl<'a> Moment<'a> {
    pub fn new(now: Now, left: &'a HashSet<TicketId>) -> Self {
        Self { now, left }
    }

    pub fn instant(self) -> Instant {
        self.now.instant
    }

    pub fn has_left(self, ticket: &Ticket) -> bool {
        self.left.contains(&ticket.id())
    }

    /// Why a ticket is not worth another try, if it is not.
    pub fn expiry(self, ticket: &Ticket) -> Option<Refusal> {
        if self.has_left(ticket) { Some(Refusal::NoServer) } else { ticket.expiry(self.instant()) }
    }
}
