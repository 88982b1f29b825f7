//! Hubs under a stream of joins, while a game writes as Agones' sidecar does: conditionally, from a
//! cache that is a little behind, with another try half a second after each loss.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use fastrand::Rng;
use jiff::Timestamp;
use muster_desk::{Config, Desk, Effect, Event, Io, IoId, Order, Reply, TicketId};
use muster_model::{Counter, Map, Now, Server, State};
use muster_selection::{CounterAction, Request, Selector, Wanted};

use crate::{
    store::{Change, Store},
    weather::{MILLI, SECOND, Time},
};

const RETRY: Time = 500 * MILLI;
const RUN: Time = 30 * SECOND;

#[derive(Clone, Copy, Debug)]
struct Load {
    replicas: usize,
    hubs: usize,
    /// The mean time between two joins, and for a message to reach the API server or come back.
    join_gap: Time,
    latency: Time,
    share_writes: bool,
    rests: bool,
    /// Those of each server, which is then Ready at first.
    seats: Option<i64>,
    /// Joins come evenly, and this many.
    joins: Option<u64>,
}

enum Happening {
    Join,
    Deliver(usize, Event),
    Arrive(usize, IoId, Io),
    SidecarSees(Arc<Server>),
    SidecarTries,
    SidecarArrives(Arc<Server>),
}

struct Hubs {
    load: Load,
    rng: Rng,
    origin: Now,
    now: Time,
    agenda: BTreeMap<(Time, u64), Happening>,
    sequence: u64,
    desks: Vec<Desk>,
    ticks: Vec<Time>,
    store: Store,
    /// The first hub, as its sidecar knows it, and since when its game has had something to write.
    cached: Arc<Server>,
    wanted_at: Time,
    asked_at: BTreeMap<TicketId, Time>,
    longest_write: Time,
    longest_grant: Time,
}

impl Hubs {
    fn run(load: Load, seed: u64) -> Self {
        let Load { share_writes, rests, .. } = load;
        let origin = Now { instant: Instant::now(), time: Timestamp::UNIX_EPOCH };
        let desk = |replica| {
            let (max_waiters, max_writes) = (0, 64);
            let config =
                Config { replica, max_waiters, max_writes, share_writes, rests, is_dry_run: false };
            Desk::new(config, origin)
        };
        let mut hubs = Self {
            load,
            rng: Rng::with_seed(seed),
            origin,
            now: 0,
            agenda: BTreeMap::new(),
            sequence: 0,
            desks: (1..=load.replicas as u64).map(desk).collect(),
            ticks: vec![0; load.replicas],
            store: Store::default(),
            cached: Arc::default(),
            wanted_at: SECOND,
            asked_at: BTreeMap::new(),
            longest_write: 0,
            longest_grant: 0,
        };
        (0..load.hubs).for_each(|number| hubs.commit(hub(number, load.seats)));
        hubs.at(SECOND, Happening::Join);
        hubs.at(SECOND, Happening::SidecarTries);
        while let Some(((at, _), happening)) = hubs.agenda.pop_first().filter(|e| e.0.0 < RUN) {
            hubs.now = at;
            hubs.happen(happening);
        }
        hubs.longest_write = hubs.longest_write.max(RUN.saturating_sub(hubs.wanted_at));
        hubs
    }

    fn at(&mut self, time: Time, happening: Happening) {
        self.sequence += 1;
        self.agenda.insert((time, self.sequence), happening);
    }

    fn send(&mut self, happening: Happening) {
        let delay = self.rng.u64(self.load.latency / 2..=self.load.latency * 3 / 2);
        self.at(self.now + delay, happening);
    }

    fn commit(&mut self, server: Server) {
        let Change::Seen(server) = self.store.put(server) else { return };
        let seen_at = self.now + 2 * self.load.latency;
        for desk in 0..self.desks.len() {
            self.at(seen_at, Happening::Deliver(desk, Event::Seen(server.clone())));
        }
        if server.meta.name == "hub00" {
            self.at(seen_at, Happening::SidecarSees(server));
        }
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Join => {
                let Load { join_gap, joins, .. } = self.load;
                let next = self.now
                    + if joins.is_some() { join_gap } else { self.rng.u64(..=2 * join_gap) };
                self.sequence += 1;
                if joins.is_none_or(|joins| next < SECOND + joins * join_gap) {
                    self.at(next, Happening::Join);
                }
                let (ticket, desk) = (TicketId(self.sequence), self.rng.usize(..self.desks.len()));
                self.asked_at.insert(ticket, self.now);
                self.step(desk, Event::Order(ticket, join()));
            }
            Happening::Deliver(desk, event) => self.step(desk, event),
            Happening::Arrive(desk, id, call) => {
                let reply = self.answer(call);
                self.send(Happening::Deliver(desk, Event::Reply(id, reply)));
            }
            Happening::SidecarSees(server) => self.cached = server,
            Happening::SidecarTries => self.send(Happening::SidecarArrives(self.cached.clone())),
            Happening::SidecarArrives(known) if self.store.check(&known, true).is_ok() => {
                self.commit(Server::clone(&known));
                self.longest_write = self.longest_write.max(self.now - self.wanted_at);
                self.wanted_at = self.now + self.rng.u64(..2 * SECOND);
                self.at(self.wanted_at, Happening::SidecarTries);
            }
            Happening::SidecarArrives(_) => {
                self.at(self.now + self.load.latency + RETRY, Happening::SidecarTries);
            }
        }
    }

    fn answer(&mut self, call: Io) -> Reply {
        match call {
            Io::Read(name) => Reply::Read(self.store.read(&name)),
            Io::Write { before, after } => {
                Reply::Written(self.store.check(&before, true).map(|_| {
                    self.commit(Server::clone(&after));
                    self.store.version
                }))
            }
        }
    }

    fn step(&mut self, desk: usize, event: Event) {
        let now = self.origin.after(Duration::from_micros(self.now));
        for effect in self.desks[desk].step(event, now) {
            match effect {
                Effect::Io(id, call) => self.send(Happening::Arrive(desk, id, call)),
                Effect::Answer(ticket, answer) => {
                    let took = self.now - self.asked_at.remove(&ticket).unwrap();
                    let took = if answer.is_ok() { took } else { Time::MAX };
                    self.longest_grant = self.longest_grant.max(took);
                }
                _ => {}
            }
        }
        let Some(due) = self.desks[desk].next_tick() else { return };
        let due = self.now + due.saturating_duration_since(now.instant).as_micros() as Time + 1;
        if self.ticks[desk] <= self.now || due < self.ticks[desk] {
            self.ticks[desk] = due;
            self.at(due, Happening::Deliver(desk, Event::Tick));
        }
    }
}

fn hub(number: usize, seats: Option<i64>) -> Server {
    let mut server = Server::default();
    server.meta.name = format!("hub{number:02}").into();
    server.meta.uid = server.meta.name.as_str().into();
    server.status.state = if seats.is_some() { State::Ready } else { State::Allocated };
    server.status.counters =
        Map::from_iter([("rooms", Counter { count: 0, capacity: seats.unwrap_or(i64::MAX) })]);
    server
}

fn join() -> Order {
    let selectors = [Wanted::Allocated, Wanted::Ready]
        .map(|state| Selector { state, ..Selector::default() })
        .into();
    let mut request = Request { selectors, ..Request::default() };
    let one_more = CounterAction { capacity: None, change: Some(1) };
    request.actions.counters = Map::from_iter([("rooms", one_more)]);
    Order { request: Arc::new(request), ..Order::default() }
}

const BUSY: Load = Load {
    replicas: 1,
    hubs: 1,
    join_gap: 2 * MILLI,
    latency: 2 * MILLI,
    share_writes: true,
    rests: true,
    seats: None,
    joins: None,
};

#[test]
fn whatever_the_load_a_games_write_lands_within_two_and_a_half_seconds() {
    let mut rng = Rng::with_seed(1);
    for seed in 0..25 {
        let load = Load {
            replicas: rng.usize(1..=3),
            hubs: rng.usize(1..=2),
            join_gap: rng.choice([3, 10, 30, 60, 200]).unwrap() * MILLI,
            latency: rng.choice([1, 3, 10, 40]).unwrap() * MILLI,
            share_writes: rng.bool(),
            ..BUSY
        };
        let took = Hubs::run(load, seed).longest_write;
        assert!(took <= 2500 * MILLI, "{took} µs with seed {seed} and {load:?}");
    }
}

#[test]
fn without_rests_the_game_is_shut_out() {
    assert!(Hubs::run(Load { rests: false, ..BUSY }, 0).longest_write > 5 * SECOND);
}

#[test]
fn a_rest_refuses_nobody_and_delays_only_those_who_have_no_other_server() {
    assert!((500 * MILLI..1500 * MILLI).contains(&Hubs::run(BUSY, 0).longest_grant));
    for load in [Load { hubs: 3, ..BUSY }, Load { join_gap: 150 * MILLI, ..BUSY }] {
        let took = Hubs::run(load, 0).longest_grant;
        assert!(took < 300 * MILLI, "{took} µs with {load:?}");
    }
}

#[test]
fn with_slow_writes_joins_are_quick_and_few_servers_open() {
    for (join_gap, joins, most_open) in [(50 * MILLI, 500, 5), (400 * MILLI, 60, 1)] {
        let (latency, seats) = (38 * MILLI, Some(1000));
        let load = Load {
            hubs: 20,
            join_gap,
            latency,
            share_writes: false,
            seats,
            joins: Some(joins),
            ..BUSY
        };
        for seed in 0..10 {
            let Hubs { store, longest_grant, longest_write, .. } = Hubs::run(load, seed);
            let counts =
                store.servers.values().map(|hub| hub.status.counters[&"rooms".into()].count);
            let open = Vec::from_iter(counts.filter(|count| *count > 0));
            let seen = format!("seed {seed}: {open:?}, {longest_grant} µs, {longest_write} µs");
            assert_eq!(open.iter().sum::<i64>(), joins as i64, "{seen}");
            assert!(open.len() <= most_open && longest_grant < SECOND, "{seen}");
            assert!(longest_write <= 2500 * MILLI, "{seen}");
        }
    }
}
