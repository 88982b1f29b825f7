//! Tickets that have no server yet: those that wait for one, and those whose search goes on in later
//! steps.

mod line;

use std::{
    collections::{BTreeSet, VecDeque},
    mem,
    time::Instant,
};

use foldhash::HashSet;
use line::Line;
use muster_model::Uid;
use muster_selection::Index;

use crate::{
    Effect, Refusal, StageKind, TicketId,
    limits::{KEY_ROOM_CHECK, QUEUE_LIMIT},
    next::Next,
    ticket::{Lack, Place, Ticket},
};

#[derive(Default)]
pub(crate) struct Waiters {
    most: usize,
    door: Door,
    waiting: Line,
    /// Those of them that fit a server which they may not have for now.
    shut_out: BTreeSet<TicketId>,
    wake_shut_out_at: Option<Instant>,
    searching: Line,
    /// A searcher keeps its turn while it is away, so some of these may have ended.
    turns: VecDeque<TicketId>,
    has_turn: HashSet<TicketId>,
    /// The searcher that the index is building a view for.
    builder: Option<TicketId>,
}

/// Who may wait here.
#[derive(Clone, Copy, Default, PartialEq)]
enum Door {
    #[default]
    Open,
    /// Only dry runs, which take no server. Another replica decides.
    Shut,
    Locked,
}

impl Door {
    fn admits(self, ticket: &Ticket) -> bool {
        self == Self::Open || (self == Self::Shut && ticket.is_dry_run())
    }
}

impl Waiters {
    pub fn new(most: usize) -> Self {
        Self { most, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.searching.is_empty()
    }

    pub fn has_searchers(&self) -> bool {
        !self.searching.is_empty()
    }

    /// Those that wait.
    pub fn tickets(&self) -> impl ExactSizeIterator<Item = &Ticket> {
        self.waiting.tickets()
    }

    pub fn wait(&mut self, mut ticket: Ticket, lack: Lack, now: Instant) -> Vec<Next> {
        let mut next = Vec::new();
        if !self.door.admits(&ticket) {
            return vec![Next::refuse(ticket, Refusal::Elsewhere)];
        } else if self.tickets().len() >= self.most {
            let full = Refusal::Unavailable(format!(
                "overloaded: {} requests are already waiting",
                self.most
            ));
            match self
                .waiting
                .last()
                .filter(|last| last.request().priority < ticket.request().priority)
            {
                Some(last) => next = self.refuse(last.id(), full, now),
                None => return vec![Next::refuse(ticket, full)],
            }
        }
        if lack != Lack::Server {
            self.shut_out.insert(ticket.id());
        }
        if lack == Lack::RoomForKey {
            self.wake_shut_out_at.get_or_insert(now + KEY_ROOM_CHECK);
        }
        ticket.start_afresh(now);
        let (until, selectors) =
            (ticket.wait_until().unwrap_or(now), ticket.request().selectors.len());
        self.waiting.insert(ticket, until, selectors);
        next.push(Next::Effect(Effect::WaitersChanged));
        next
    }

    /// A server is offered to it only for the selectors that it will not search again.
    pub fn search_later(&mut self, ticket: Ticket, has_begun_view: bool) {
        if has_begun_view {
            self.builder = Some(ticket.id());
        }
        if self.has_turn.insert(ticket.id()) {
            self.turns.push_back(ticket.id());
        }
        let (until, searched) = (ticket.since() + QUEUE_LIMIT, ticket.searched().selectors);
        self.searching.insert(ticket, until, searched);
    }

    pub fn take_builder(&mut self) -> Option<Ticket> {
        self.searching.remove(self.builder.take()?)
    }

    /// Takes out the searcher whose turn it is.
    pub fn take_searcher(&mut self) -> Option<Ticket> {
        std::iter::from_fn(|| self.turns.pop_front()).find_map(|id| {
            self.has_turn.remove(&id);
            self.searching.remove(id)
        })
    }

    /// Takes out the first ticket `after` this place that the server fits.
    pub fn take_next_for(
        &mut self,
        uid: &Uid,
        mut after: Option<Place>,
        index: &Index,
        now: Instant,
    ) -> Option<(Ticket, Vec<Next>)> {
        let server = index.get(uid)?;
        let (id, was_shut_out) = loop {
            let firsts = [&self.waiting, &self.searching].map(|line| line.first_for(server, after));
            let first = firsts.into_iter().flatten().min_by_key(|ticket| ticket.place())?;
            let was_shut_out = self.shut_out.contains(&first.id());
            if !was_shut_out || !index.is_closed_to(uid, first.request()) {
                break (first.id(), was_shut_out);
            }
            after = Some(first.place());
        };
        let Some((mut waiter, next)) = self.take(id, now) else {
            return Some((self.searching.remove(id)?, Vec::new()));
        };
        // What shut it out is in no view, perhaps, and must be searched for again.
        waiter.searched_mut().selectors =
            if was_shut_out { 0 } else { waiter.request().selectors.len() };
        Some((waiter, next))
    }

    pub fn wake(&mut self, id: TicketId, now: Instant) -> Vec<Next> {
        let Some((waiter, mut next)) = self.take(id, now) else { return Vec::new() };
        next.push(Next::Pick(waiter));
        next
    }

    pub fn wake_shut_out(&mut self, now: Instant) -> Vec<Next> {
        let mut all = Vec::from_iter(mem::take(&mut self.shut_out));
        all.sort_by_cached_key(|id| self.waiting.get(*id).map(Ticket::place));
        all.into_iter().flat_map(|id| self.wake(id, now)).collect()
    }

    pub fn is_closed(&self) -> bool {
        self.door == Door::Locked
    }

    pub fn open(&mut self) {
        self.door = Door::Open;
    }

    pub fn send_away(&mut self, now: Instant) -> Vec<Next> {
        if self.door == Door::Open {
            self.door = Door::Shut;
        }
        let unwanted = self.tickets().filter(|ticket| !self.door.admits(ticket)).map(Ticket::id);
        Vec::from_iter(unwanted)
            .into_iter()
            .flat_map(|id| self.refuse(id, Refusal::Elsewhere, now))
            .collect()
    }

    pub fn close(&mut self, now: Instant) -> Vec<Next> {
        self.door = Door::Locked;
        self.send_away(now)
    }

    pub fn next_tick(&self, now: Instant) -> Option<Instant> {
        let turn = self.turns.front().map(|_| now);
        [turn, self.waiting.first_deadline(), self.wake_shut_out_at].into_iter().flatten().min()
    }

    pub fn tick(&mut self, now: Instant) -> Vec<Next> {
        let mut next = Vec::new();
        while let Some(id) = self.waiting.due_by(now) {
            next.extend(self.refuse(id, Refusal::NoServer, now));
        }
        while let Some(id) = self.searching.due_by(now) {
            let why = "overloaded: too many requests need a search of every server";
            next.extend(self.refuse(id, Refusal::Unavailable(why.into()), now));
        }
        if self.wake_shut_out_at.take_if(|at| *at <= now).is_some() {
            next.extend(self.wake_shut_out(now));
        }
        next
    }

    /// Does nothing to a ticket that is not here.
    pub fn refuse(&mut self, id: TicketId, refusal: Refusal, now: Instant) -> Vec<Next> {
        let taken = self.take(id, now).or_else(|| Some((self.searching.remove(id)?, Vec::new())));
        let Some((ticket, mut next)) = taken else { return Vec::new() };
        next.push(Next::refuse(ticket, refusal));
        next
    }

    fn take(&mut self, id: TicketId, now: Instant) -> Option<(Ticket, Vec<Next>)> {
        let mut ticket = self.waiting.remove(id)?;
        self.shut_out.remove(&id);
        let waited = ticket.stage(ticket.age(now), || StageKind::Wait);
        ticket.start_afresh(now);
        Some((ticket, waited.into_iter().chain([Next::Effect(Effect::WaitersChanged)]).collect()))
    }
}
