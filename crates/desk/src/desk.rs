//! The one way in. It routes each event, and each ticket, to the part whose job it is.

use std::{
    collections::BTreeMap,
    mem,
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
    time::Instant,
};

use foldhash::HashSet;
use muster_model::{Name, Now, Server, Uid};
use muster_selection::{Budget, Index, Request};

use crate::{
    Answer, Config, Effect, Ending, Event, IoId, Order, Refusal, TicketId, acknowledged,
    acknowledgements::{Acknowledgements, View},
    keys::Keys,
    lanes::{Lanes, Search, Unplaced},
    limits::SWEEP_EVERY,
    lookups::Lookups,
    moment::Moment,
    next::{Agenda, News, Next},
    ticket::{Place, Purpose, Ticket},
    waiters::Waiters,
};

pub struct Desk {
    keys: Keys,
    lanes: Lanes,
    waiters: Waiters,
    acknowledgements: Acknowledgements,
    lookups: Lookups,
    agenda: Agenda,
    left: HashSet<TicketId>,
    /// After a hand-over, tickets gather until then, so that they keep the order which they had.
    gathering: Option<(Instant, BTreeMap<Place, Ticket>)>,
    /// Another replica decides, so no ticket may pick here.
    is_passing_on: bool,
    rng: fastrand::Rng,
    now: Now,
    sweep_at: Instant,
}

impl Desk {
    pub fn new(config: Config, now: Now) -> Self {
        let mut rng = fastrand::Rng::with_seed(config.replica);
        Self {
            keys: Keys::new(config.is_dry_run),
            lanes: Lanes::new(config, rng.fork()),
            waiters: Waiters::new(config.max_waiters),
            acknowledgements: Acknowledgements::default(),
            lookups: Lookups::default(),
            agenda: Agenda::default(),
            left: HashSet::default(),
            gathering: None,
            is_passing_on: false,
            rng,
            now,
            sweep_at: now.instant,
        }
    }

    /// Takes in an event, then places every ticket that it displaced or woke. So no later request
    /// can take a server from one that was waiting for it.
    pub fn step(&mut self, event: Event, now: Now) -> Vec<Effect> {
        self.now = now;
        self.lanes.renew_budget();
        self.take_in(event);
        loop {
            let Self { keys, lanes, waiters, acknowledgements, lookups, agenda, left, .. } = self;
            if let Some(news) = agenda.take_news() {
                self.pass_on(news);
            } else if let Some(key) = keys.take_changed() {
                agenda.add_all(keys.changed(key, now.instant));
                agenda.add_all(lookups.changed(key, keys, lanes, now));
            } else if let Some(ticket) = agenda.take_pick() {
                self.place(ticket, None, Search::Freely);
            } else if let Some(uid) = agenda.take_offer() {
                self.offer(&uid);
            } else if lanes.take_reopened() {
                agenda.add_all(waiters.wake_shut_out(now.instant));
            } else if let Some(next) = lanes.start_next_write(
                &|ticket| keys.is_free(ticket, now.instant),
                &|server, terms| acknowledgements.record_of(server, terms),
                Moment::new(now, left),
            ) {
                agenda.add_all(next);
            } else {
                return agenda.take_effects();
            }
        }
    }

    fn take_in(&mut self, event: Event) {
        let Self { keys, lanes, waiters, acknowledgements, lookups, agenda, left, .. } = self;
        let (at, now) = (Moment::new(self.now, left), self.now.instant);
        match event {
            Event::Order(id, order) => self.admit(id, Purpose::Allocate, order),
            Event::Release(id, order) => self.admit(id, Purpose::Release, order),
            Event::RuleWrite(id, write) => self.admit(id, Purpose::Rule(write), Order::default()),
            Event::Lookup(id, order) => {
                agenda.add_all(lookups.admit(id, order, keys, lanes, at.now))
            }
            Event::Left(id) if lookups.withdraw(id) => {}
            Event::Left(id) => {
                left.insert(id);
                agenda.add(Next::News(News::Wake(id)));
                agenda.add_all(waiters.refuse(id, Refusal::NoServer, now));
            }
            Event::Rules(rulebook) => agenda.add_all(lanes.set_rules(rulebook)),
            Event::Listing(namespace) => keys.begin_list(&namespace),
            Event::Listed(namespace, version) => {
                keys.end_list(&namespace, version, now);
                agenda.add_all(acknowledgements.review_all(View { keys, lanes, at }));
                agenda.add_all(lookups.review_all(keys, lanes, at.now));
            }
            Event::Seen(server) => {
                let was_known = lanes.confirmed(&server.meta.uid).is_some();
                let (server, next) = lanes.see(server, at);
                agenda.add_all(next);
                let until = acknowledged::until(lanes.acknowledge_for(&server), &server);
                keys.see(&server, was_known, until, now);
                acknowledgements.watch_showed(&server);
            }
            Event::Gone(uid) => {
                agenda.add_all(lanes.forget(&uid));
                keys.forget(&uid, now);
            }
            Event::Reply(IoId::OfLane(call), reply) => {
                agenda.add_all(lanes.take_reply(call, reply, at))
            }
            Event::Reply(IoId::OfKey(call), reply) => {
                if let Some((server, ticket)) = keys.take_read(call) {
                    agenda.add_all(lanes.learn_from(&server, reply, at));
                    agenda.add(Next::Pick(ticket));
                }
            }
            Event::Tick => self.tick(),
            Event::Endings(endings) => endings.into_iter().for_each(|one| keys.hear_of(one, now)),
            Event::Decide { .. } if waiters.is_closed() => self.is_passing_on = false,
            Event::Decide { from } => {
                self.is_passing_on = false;
                waiters.open();
                lookups.open();
                self.gathering.get_or_insert_with(|| (from, BTreeMap::new())).0 = from;
            }
            Event::PassOn => {
                self.is_passing_on = true;
                let gathered =
                    self.gathering.take().into_iter().flat_map(|(_, all)| all.into_values());
                agenda.add_all(gathered.map(|ticket| Next::refuse(ticket, Refusal::Elsewhere)));
                agenda.add_all(waiters.send_away(now));
                agenda.add_all(lookups.send_away(keys, lanes, at.now));
            }
            Event::Close => {
                agenda.add_all(waiters.close(now));
                agenda.add_all(lookups.send_away(keys, lanes, at.now));
                acknowledgements.close(now);
                lanes.close();
            }
        }
    }

    fn admit(&mut self, id: TicketId, purpose: Purpose, order: Order) {
        let now = self.now.instant;
        let ticket = Ticket::new(id, purpose, order, self.rng.u64(..), now);
        self.open_if_due();
        match &mut self.gathering {
            Some((_, gathered)) => _ = gathered.insert(ticket.place(), ticket),
            None => self.agenda.add_all(self.keys.admit(ticket)),
        }
    }

    fn open_if_due(&mut self) {
        if let Some((_, gathered)) = self.gathering.take_if(|(until, _)| *until <= self.now.instant)
        {
            gathered.into_values().for_each(|ticket| self.agenda.add_all(self.keys.admit(ticket)));
        }
    }

    fn pass_on(&mut self, news: News) {
        let Self { keys, lanes, waiters, acknowledgements, agenda, left, .. } = self;
        let (at, now) = (Moment::new(self.now, left), self.now.instant);
        match news {
            News::Ended(ticket, answer) => self.end(&ticket, answer),
            News::Committed(ticket, answer, between) => {
                agenda.add(keys.committed(ticket, answer, between, now))
            }
            News::Granted(ticket, grant) => {
                let key = ticket.key_hash();
                let (next, waits_until) =
                    acknowledgements.check(ticket, grant, View { keys, lanes, at });
                agenda.add_all(next);
                if let Some((key, until)) = key.zip(waits_until) {
                    keys.keep_line_until(key, until);
                }
            }
            News::Foreseen(server) => keys.foresee(&server, now),
            News::Released(key, from) => keys.release(key, Some(&from), now),
            News::Changed(uid, old) => agenda.add_all(acknowledgements.changed(
                &uid,
                old.as_deref(),
                View { keys, lanes, at },
            )),
            News::SilentNodes(nodes) => lanes.set_silent_nodes(nodes),
            News::Wake(id) => {
                agenda.add_all(waiters.wake(id, now));
                agenda.add_all(acknowledgements.review(id, View { keys, lanes, at }));
            }
        }
    }

    fn end(&mut self, ticket: &Ticket, answer: Result<Answer, Refusal>) {
        if !self.left.remove(&ticket.id()) && ticket.has_caller() {
            self.agenda.add(Next::Effect(Effect::Answer(ticket.id(), answer)));
        }
        self.agenda.add_all(self.keys.pass_turn(ticket, self.now.instant));
    }

    /// `offered` is a server that has just come to fit a ticket which was waiting.
    fn place(&mut self, mut ticket: Ticket, offered: Option<&Uid>, search: Search) {
        let Self { keys, lanes, waiters, agenda, left, .. } = self;
        let (at, now) = (Moment::new(self.now, left), self.now.instant);
        if !ticket.allocates() {
            return self.take_back(ticket);
        }
        // A ticket that its key holds up is offered nothing meanwhile, so it must search anew.
        let searched = mem::take(ticket.searched_mut());
        let mut ticket = match keys.check(ticket, lanes, at) {
            Continue(ticket) => ticket,
            Break(next) => return agenda.add_all(next),
        };
        if let Some(refusal) = at.expiry(&ticket) {
            return agenda.add(Next::refuse(ticket, refusal));
        } else if self.is_passing_on && !ticket.is_dry_run() {
            return agenda.add(Next::refuse(ticket, Refusal::Elsewhere));
        }
        *ticket.searched_mut() = searched;
        let (unplaced, next) = lanes.place(ticket, offered, search, at);
        agenda.add_all(next);
        match unplaced {
            None => {}
            Some((ticket, Unplaced::Searching { has_begun_view })) => {
                waiters.search_later(ticket, has_begun_view)
            }
            Some((ticket, Unplaced::Lacking(_))) if !ticket.may_wait(now) => {
                agenda.add(Next::refuse(ticket, Refusal::NoServer))
            }
            Some((ticket, Unplaced::Lacking(lack))) => match keys.unless_release_waits(ticket, now)
            {
                Continue(ticket) => agenda.add_all(waiters.wait(ticket, lack, now)),
                Break(next) => agenda.add(next),
            },
        }
    }

    fn take_back(&mut self, ticket: Ticket) {
        let Self { keys, lanes, agenda, left, .. } = self;
        let at = Moment::new(self.now, left);
        let found = match (at.expiry(&ticket), ticket.server().cloned()) {
            (Some(refusal), _) => Break(Some(Next::refuse(ticket, refusal))),
            (None, Some(server)) => Continue((server, ticket)),
            (None, None) => keys.check_release(ticket, lanes, at),
        };
        match found {
            Continue((server, ticket)) => agenda.add_all(lanes.take_back(&server, ticket, at)),
            Break(next) => agenda.add_all(next),
        }
    }

    /// Wakes the tickets that a server fits, in their order, until it fits no more. One ticket is
    /// enough to have a held server read; the rest hear of it when it is let go.
    fn offer(&mut self, uid: &Uid) {
        let mut after = None;
        while !self.waiters.is_empty()
            && !self.lanes.has_parked(uid)
            && let Some((ticket, next)) =
                self.waiters.take_next_for(uid, after, self.lanes.index(), self.now.instant)
        {
            self.agenda.add_all(next);
            after = Some(ticket.place());
            self.place(ticket, Some(uid), Search::Freely);
        }
    }

    /// When the next [`Event::Tick`] is due. It may be at once.
    pub fn next_tick(&self) -> Option<Instant> {
        let (now, needs_sweep) = (self.now.instant, !(self.lanes.is_idle() && self.keys.is_idle()));
        let times = [
            self.lanes.next_tick(now),
            self.keys.next_tick(),
            self.waiters.next_tick(now),
            self.acknowledgements.next_tick(),
            self.lookups.next_tick(),
            self.gathering.as_ref().map(|(until, _)| *until),
            needs_sweep.then_some(self.sweep_at),
        ];
        times.into_iter().flatten().min()
    }

    fn tick(&mut self) {
        self.open_if_due();
        let Self { keys, lanes, waiters, acknowledgements, lookups, agenda, left, .. } = self;
        let (at, now) = (Moment::new(self.now, left), self.now.instant);
        agenda.add_all(lanes.tick(at));
        agenda.add_all(keys.tick(now));
        agenda.add_all(acknowledgements.tick(View { keys, lanes, at }));
        agenda.add_all(lookups.tick(keys, lanes, at.now));
        agenda.add_all(waiters.tick(now));
        if self.sweep_at <= now {
            self.sweep_at = now + SWEEP_EVERY;
            agenda.add_all(lanes.sweep(at));
            agenda.add_all(keys.sweep(at));
        }
        if lanes.index_on() {
            self.search_on();
        }
    }

    /// Does one step's share of the searches that were put off. Tickets take turns.
    fn search_on(&mut self) {
        // The next view may replace the one just built, so the ticket that began it looks first.
        // It may not begin another at once, or no other ticket would ever get a view.
        if let Some(ticket) = self.waiters.take_builder() {
            self.place(ticket, None, Search::OnlyViews);
        }
        while let Some(ticket) = self.waiters.take_searcher() {
            self.place(ticket, None, Search::Freely);
            if !self.lanes.may_search_on() {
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

    /// Lends the index to a caller that takes no server. It may begin no long job while a ticket needs one.
    /// If it begins one, a tick is due.
    pub fn browse<R>(&mut self, look: impl FnOnce(&mut Index, &mut Budget) -> R) -> R {
        let mut budget =
            if self.waiters.has_searchers() { Budget::none() } else { Budget::slice() };
        look(self.lanes.index_mut(), &mut budget)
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
        let real = self.waiters.tickets().filter(|ticket| !ticket.is_dry_run());
        real.map(|ticket| ticket.request().clone()).collect()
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

    /// Whether the watch is so late with a write that keys are refused.
    pub fn is_watch_behind(&self, now: Now) -> bool {
        self.keys.is_watch_behind(now.instant)
    }

    /// The recent ends that it knows of, for another replica's [`Event::Endings`].
    pub fn endings(&self, now: Now) -> Vec<Ending> {
        self.keys.endings(now.instant).collect()
    }

    pub fn is_writing(&self) -> bool {
        self.lanes.is_writing()
    }

    /// Whether it has no ticket, and nothing under way.
    pub fn is_idle(&self) -> bool {
        self.waiters.is_empty()
            && self.lanes.is_idle()
            && self.keys.is_idle()
            && self.acknowledgements.is_idle()
            && self.lookups() == 0
            && self.left.is_empty()
            && self.gathering.as_ref().is_none_or(|(_, gathered)| gathered.is_empty())
    }
}
