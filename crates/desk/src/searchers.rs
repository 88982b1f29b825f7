//! Tickets whose search goes on in later steps. They take turns.

use std::collections::VecDeque;

use foldhash::HashSet;

use crate::{TicketId, limits::QUEUE_LIMIT, ticket::Ticket, waiters::Waiters};

#[derive(Default)]
pub(crate) struct Searchers {
    pub tickets: Waiters,
    /// A ticket keeps its place while it is away, so some of these may have ended.
    line: VecDeque<TicketId>,
    in_line: HashSet<TicketId>,
}

impl Searchers {
    /// A server is offered to it only for the selectors that it will not search again.
    pub fn insert(&mut self, ticket: Ticket) {
        if self.in_line.insert(ticket.id) {
            self.line.push_back(ticket.id);
        }
        let (until, searched) = (ticket.since + QUEUE_LIMIT, ticket.searched);
        self.tickets.insert(ticket, until, searched);
    }

    pub fn has_line(&self) -> bool {
        !self.line.is_empty()
    }

    /// Takes out the ticket whose turn it is.
    pub fn take_next(&mut self) -> Option<Ticket> {
        loop {
            let id = self.line.pop_front()?;
            self.in_line.remove(&id);
            if let Some(ticket) = self.tickets.remove(id) {
                return Some(ticket);
            }
        }
    }
}
