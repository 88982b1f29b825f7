//! The one way in. It routes each event, and each ticket, to the part whose job it is.

use std::{mem, sync::Arc, time::Instant};

use muster_model::{KeyHash, KeyReceipt, Name, Now, Server, State, Uid};
use muster_selection::{Budget, Index, Request};

use crate::{
    Config, Effect, Event, IoId, KeyNews, Order, Refusal, Reply, TicketId,
    acknowledgements::Acknowledgements,
    keys::Keys,
    lanes::{Lanes, Unplaced},
    limits::SWEEP_EVERY,
    lookups::Lookups,
    ticket::{Purpose, Ticket},
    waiters::Waiters,
    work::{News, Owner, Work},
};

/// Placing a ticket costs about as much of a [`Budget`] as this.
const COST_OF_A_TURN: usize = 64;

pub struct Desk {
    keys: Keys,
    lanes: Lanes,
    waiters: Waiters,
    acknowledgements: Acknowledgements,
    lookups: Lookups,
    work: Work,
    sweep_at: Instant,
}

impl Desk {
    pub fn new(config: Config, now: Now) -> Self {
        Self {
            keys: Keys::default(),
            lanes: Lanes::new(&config),
            waiters: Waiters::default(),
            acknowledgements: Acknowledgements::default(),
            lookups: Lookups::default(),
            work: Work::new(config, now),
            sweep_at: now.instant,
        }
    }

    /// Takes in an event, then places every ticket that it displaced or woke. So no later request
    /// can take a server from one that was waiting for it.
    pub fn step(&mut self, event: Event, now: Now) -> Vec<Effect> {
        (self.work.now, self.work.budget) = (now, Budget::slice());
        self.take_in(event);
        loop {
            let Self { keys, lanes, waiters, lookups, work, .. } = self;
            if let Some(news) = work.news.pop_front() {
                self.pass_on(news);
            } else if let Some(key) = keys.take_changed() {
                keys.changed(key, work);
                lookups.changed(key, keys, lanes, work);
            } else if let Some(ticket) = work.unplaced.pop_front() {
                self.place(ticket, None);
            } else if let Some(uid) = work.changed.pop() {
                self.offer(&uid);
            } else if lanes.take_reopened() {
                waiters.wake_shut_out(work);
            } else if !lanes.start_next_write(&|ticket| keys.is_free(ticket, now.instant), work) {
                return mem::take(&mut work.effects);
            }
        }
    }

    fn take_in(&mut self, event: Event) {
        let Self { keys, lanes, waiters, acknowledgements, lookups, work, .. } = self;
        let now = work.now.instant;
        match event {
            Event::Order(id, order) => self.admit(id, Purpose::Allocate, order),
            Event::Release(id, request, key) => {
                let order = Order { request, key: Some(key), ..Order::default() };
                self.admit(id, Purpose::Release, order);
            }
            Event::RuleWrite(id, write) => self.admit(id, Purpose::Rule(write), Order::default()),
            Event::Lookup(id, lookup) => lookups.admit(id, lookup, keys, lanes, work),
            Event::WaitingElsewhere(waiting) => waiters.hear(waiting, now),
            Event::Heard(KeyNews::Waiting(key)) => {
                lookups.waits_elsewhere(key.hash, keys, lanes, work)
            }
            Event::Heard(news) => keys.hear(news, |id| waiters.key_of(id), lanes, work),
            Event::Listing(namespace) => keys.begin_list(&namespace),
            Event::Listed(namespace, at) => keys.end_list(&namespace, at, now),
            Event::Rules(rulebook) => lanes.set_rules(rulebook, work),
            Event::Left(id) if lookups.withdraw(id, keys, work) => {}
            Event::Left(id) => {
                waiters.withdraw(id, work);
                acknowledgements.review(id, keys, lanes, work);
            }
            Event::Seen(server) => {
                let was = lanes.confirmed(&server.meta.uid).map(|old| old.status.state);
                let server = lanes.see(server, work);
                keys.see(&server, was.is_some(), lanes.acknowledged_until(&server), now);
                acknowledgements.watch_showed(&server);
                if server.is(State::Ready)
                    && was != Some(State::Ready)
                    && waiters.is_outranked(&server, now)
                {
                    lanes.leave_to_others(&server.meta.uid, work);
                }
            }
            Event::Gone(uid) => {
                lanes.forget(&uid, work);
                keys.forget(&uid, now);
            }
            Event::Reply(call, reply) => self.take_reply(call, reply),
            Event::Tick => self.tick(),
            Event::Close => {
                waiters.close(work);
                acknowledgements.close(work);
                lookups.close(keys, lanes, work);
            }
        }
    }

    fn admit(&mut self, id: TicketId, purpose: Purpose, mut order: Order) {
        order.key.take_if(|_| order.is_dry_run);
        let ticket = self.work.ticket(id, purpose, order);
        self.keys.admit(ticket, &mut self.work);
    }

    fn take_reply(&mut self, call: IoId, reply: Reply) {
        let Self { keys, lanes, work, .. } = self;
        match work.end_call(call) {
            Some(Owner::Lane(uid)) => lanes.take_reply(&uid, reply, work),
            Some(Owner::KeyRead(key, server)) => {
                lanes.learn_from(&server, reply, work);
                keys.resume(key, |_| true, work);
            }
            _ => {}
        }
    }

    fn pass_on(&mut self, news: News) {
        let Self { keys, lanes, waiters, acknowledgements, work, .. } = self;
        match news {
            News::Ended(key, ticket) => keys.pass_turn(key, ticket, work),
            News::Foreseen(server) => keys.foresee(&server, work.now.instant),
            News::Released(key, from) => keys.release(key, Some(&from), work.now.instant),
            News::Committed(ticket, answer, between) => {
                keys.committed(*ticket, answer, between, work)
            }
            News::Granted(ticket, grant) => {
                acknowledgements.check(*ticket, grant, keys, lanes, work)
            }
            News::Changed(uid) => acknowledgements.changed(&uid, keys, lanes, work),
            News::Wake(id) => {
                waiters.wake(id, work);
                acknowledgements.review(id, keys, lanes, work);
            }
        }
    }

    /// `offered` is a server that has just come to fit a ticket which was waiting.
    fn place(&mut self, mut ticket: Ticket, offered: Option<&Uid>) {
        let Self { keys, lanes, waiters, work, .. } = self;
        if !ticket.allocates() {
            let found = match work.unless_expired(ticket) {
                Some(ticket) if ticket.key.is_some() => keys.check_release(ticket, lanes, work),
                ticket => ticket.and_then(|ticket| Some((ticket.server()?.clone(), ticket))),
            };
            return found.into_iter().for_each(|(uid, ticket)| lanes.take_back(&uid, ticket, work));
        }
        // A ticket that its key holds up is offered nothing meanwhile, so it must search anew.
        let searched = mem::take(&mut ticket.searched);
        let ticket = keys.check(ticket, lanes, work).and_then(|ticket| work.unless_expired(ticket));
        match ticket.and_then(|ticket| lanes.place(Ticket { searched, ..ticket }, offered, work)) {
            Some((ticket, Unplaced::Searching { has_begun_view })) => {
                waiters.search_later(ticket, has_begun_view)
            }
            Some((ticket, Unplaced::Lacking(lack))) if ticket.may_wait(work.now.instant) => {
                if let Some(ticket) = keys.unless_release_waits(ticket, work) {
                    waiters.wait(ticket, lack, work);
                }
            }
            Some((ticket, Unplaced::Lacking(_))) => work.refuse(ticket, Refusal::NoServer),
            None => {}
        }
    }

    /// Wakes the tickets that a server fits, in their order, until it fits no more. One ticket is
    /// enough to have a held server read; the rest hear of it when it is let go.
    fn offer(&mut self, uid: &Uid) {
        let mut after = None;
        while !self.waiters.is_empty()
            && !self.lanes.has_parked(uid)
            && let Some(ticket) =
                self.waiters.take_next_for(uid, after, self.lanes.index(), &mut self.work)
        {
            after = Some(ticket.place);
            self.place(ticket, Some(uid));
        }
    }

    /// When the next [`Event::Tick`] is due. It may be at once.
    pub fn next_tick(&self) -> Option<Instant> {
        let (now, needs_sweep) =
            (self.work.now.instant, !(self.lanes.is_idle() && self.keys.is_idle()));
        let sweep_at = needs_sweep.then_some(self.sweep_at);
        let times = [
            self.work.next_alarm(),
            self.lanes.next_tick(now),
            self.waiters.next_tick(now),
            sweep_at,
        ];
        times.into_iter().flatten().min()
    }

    fn tick(&mut self) {
        let Self { keys, lanes, waiters, acknowledgements, lookups, work, sweep_at } = self;
        while let Some(owner) = work.take_due_alarm() {
            match owner {
                Owner::Lane(uid) => lanes.alarm(&uid, work),
                Owner::Key(key) | Owner::KeyRead(key, _) => keys.alarm(key, work),
                Owner::Acknowledgement(id) => acknowledgements.review(id, keys, lanes, work),
                Owner::Lookup(id) => lookups.review(id, keys, lanes, work),
            }
        }
        waiters.tick(work);
        if *sweep_at <= work.now.instant {
            *sweep_at = work.now.instant + SWEEP_EVERY;
            lanes.sweep(work);
            keys.sweep(work);
        }
        if lanes.index_on(work) {
            self.search_on();
        }
    }

    /// Does one step's share of the searches that were put off. Tickets take turns.
    fn search_on(&mut self) {
        // The next view may replace the one just built, so the ticket that began it looks first.
        // It may not begin another at once, or no other ticket would ever get a view.
        if let Some(ticket) = self.waiters.take_builder() {
            let budget = mem::replace(&mut self.work.budget, Budget::none());
            self.place(ticket, None);
            self.work.budget = budget;
        }
        while let Some(ticket) = self.waiters.take_searcher() {
            self.place(ticket, None);
            if !self.work.budget.spend(COST_OF_A_TURN) || self.index().is_building() {
                return;
            }
        }
    }
}

/// What others may ask of it.
impl Desk {
    /// Every server, as it will be once its pending writes land.
    pub fn index(&self) -> &Index {
        self.lanes.index()
    }

    /// A Fleet's servers as they are committed.
    pub fn servers_of(&self, fleet: &Name) -> Vec<Arc<Server>> {
        let shown = self.index().servers_of(fleet);
        shown.filter_map(|server| self.lanes.confirmed(&server.meta.uid).cloned()).collect()
    }

    pub fn waiting(&self) -> usize {
        self.waiters.tickets().len()
    }

    pub fn lookups(&self) -> usize {
        self.lookups.len()
    }

    /// Those that are demand, in the order in which they are served.
    pub fn waiting_requests(&self) -> Vec<Arc<Request>> {
        self.waiters
            .tickets()
            .filter(|ticket| !ticket.is_dry_run)
            .map(|ticket| ticket.request.clone())
            .collect()
    }

    /// Whether a server would match but for pending writes that may well fail.
    pub fn is_stalled_for(&self, request: &Request, now: Now) -> bool {
        let mut stalled = self.lanes.stalled(now.instant);
        stalled.any(|server| server.meta.namespace == request.namespace && request.matches(server))
    }

    /// Whether someone else is changing the server, so that it is passed over for now.
    pub fn is_held(&self, server: &Uid) -> bool {
        self.lanes.is_held(server)
    }

    /// A server that holds the key, as it is committed.
    pub fn holder_of(&self, key: KeyHash) -> Option<&Arc<Server>> {
        self.keys.holder_of(key, &self.lanes)
    }

    pub fn has_released(&self, key: KeyReceipt) -> bool {
        self.keys.has_released(key)
    }

    /// Whether it has no ticket, and nothing under way.
    pub fn is_idle(&self) -> bool {
        self.waiters.is_empty()
            && self.lanes.is_idle()
            && self.keys.is_idle()
            && self.acknowledgements.is_idle()
            && self.lookups() == 0
            && self.work.is_idle()
    }
}
