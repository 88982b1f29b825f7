//! What requests cost at the desk, from order to answer, over a store that commits at once.
//!
//! One thread does nothing else, so the time that passes is processor time.

#![allow(clippy::print_stdout)]

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use muster_desk::{Order, *};
use muster_model::*;
use muster_selection::{CounterAction, ListAction, ListTerm, Request, Selector, Wanted};

const SIZES: [usize; 2] = [10_000, 100_000];
const SEATS: usize = 10;
const REQUESTS: usize = 2000;

fn main() {
    for size in SIZES {
        println!("a player rejoins, {size} servers: {:.1?}", rejoin(size));
    }
    for size in SIZES {
        println!("a list add, {size} servers, 90% full: {:.1?}", list_add(size, false));
        println!("  with a value that every server has: {:.1?}", list_add(size, true));
    }
    for _ in 0..5 {
        let [alone, beside] = [0, 10_000].map(beside_waiters);
        println!("a grant: {alone:.2?} alone, {beside:.2?} while 10000 wait for another Fleet");
        println!("  and {:.2?} while 10000 lookups wait", beside_lookups(10_000));
    }
    for callers in [1000, 5000] {
        let (each, granted) = own_annotations(callers);
        println!(
            "{callers} callers on one server, writes of 5 ms: {each:.1?} each, {granted} granted"
        );
    }
    let (longest, in_all) = hundred_scans(100_000);
    println!(
        "100 selectors that scan 100000 servers: longest step {longest:.1?}, {in_all:.0?} in all"
    );
}

struct Rig {
    desk: Desk,
    now: Now,
    number: u64,
    writes: VecDeque<IoId>,
    answered: usize,
    granted: usize,
}

impl Rig {
    fn new(servers: impl IntoIterator<Item = Server>) -> Self {
        let config = Config {
            replica: 1,
            max_waiters: 10_000,
            max_writes: 64,

            share_writes: true,
            rests: false,
            is_dry_run: false,
        };
        let now = Now { instant: Instant::now(), time: Timestamp::UNIX_EPOCH };
        let mut rig = Self {
            desk: Desk::new(config, now),
            now,
            number: 1,
            writes: VecDeque::new(),
            answered: 0,
            granted: 0,
        };
        servers.into_iter().for_each(|server| rig.step(Event::Seen(Arc::new(server))));
        rig
    }

    fn step(&mut self, event: Event) {
        for effect in self.desk.step(event, self.now) {
            match effect {
                Effect::Io(id, _) => self.writes.push_back(id),
                Effect::Answer(_, answer) => {
                    self.answered += 1;
                    self.granted += usize::from(answer.is_ok());
                }
                _ => {}
            }
        }
    }

    fn order(&mut self, request: Request, wait_until: Option<Instant>) {
        self.number += 1;
        self.step(Event::Order(
            TicketId(self.number),
            Order { request: Arc::new(request), wait_until, ..Order::default() },
        ));
    }

    fn is_due(&self) -> bool {
        self.desk.next_tick().is_some_and(|at| at <= self.now.instant)
    }

    /// Does all that is due, with each write taking `write_time` on the desk's clock.
    fn finish(&mut self, write_time: Duration) {
        loop {
            if self.is_due() {
                self.step(Event::Tick);
            } else if let Some(write) = self.writes.pop_front() {
                self.now = self.now.after(write_time);
                self.number += 1;
                self.step(Event::Reply(write, Reply::Written(Ok(Version(self.number)))));
            } else {
                return;
            }
        }
    }

    /// The median time of a request. All must be granted.
    fn median(&mut self, request: impl Fn(usize) -> Request) -> Duration {
        let mut times = Vec::from_iter((0..REQUESTS).map(request).map(|request| {
            let started = Instant::now();
            self.order(request, None);
            self.finish(Duration::ZERO);
            started.elapsed()
        }));
        assert_eq!(self.granted, REQUESTS);
        times.sort();
        times[REQUESTS / 2]
    }
}

fn server(n: usize, players: usize) -> Server {
    let mut server = Server::default();
    server.meta.name = format!("arena-{n:06}").into();
    server.meta.uid = format!("{n:036}").into();
    server.meta.labels = Map::from_iter([(FLEET_LABEL, "arena")]);
    server.status.node_name = format!("node-{}", n / 50).into();
    server.status.state = if players > 0 { State::Allocated } else { State::Ready };
    let values = (0..players).map(|seat| format!("player-{}", n * SEATS + seat).into()).collect();
    server.status.lists = Map::from_iter([("players", List { capacity: SEATS as i64, values })]);
    server
}

fn request(fleet: &str, state: Wanted) -> Request {
    let mut selector = Selector { state, ..Selector::default() };
    selector.labels.match_labels = Map::from_iter([(FLEET_LABEL, fleet)]);
    Request { selectors: vec![selector], ..Request::default() }
}

fn rejoin(size: usize) -> Duration {
    Rig::new((0..size).map(|n| server(n, SEATS))).median(|n| {
        let mut request = request("arena", Wanted::Allocated);
        let contains = Some(format!("player-{}", n * 7919 % (size * SEATS)).into());
        request.selectors[0].lists =
            Map::from_iter([("players", ListTerm { contains, ..ListTerm::default() })]);
        request
    })
}

/// The full servers come first in Packed's order.
fn list_add(size: usize, with_host: bool) -> Duration {
    let hosted = |n| {
        let mut server = server(n, if n < size * 9 / 10 { SEATS } else { 1 });
        if let Some(list) = server.status.lists.get_mut(&Text::from("players")) {
            list.values[0] = "host".into();
        }
        server
    };
    Rig::new((0..size).map(hosted)).median(|n| {
        let mut request = request("arena", Wanted::Allocated);
        let mut add = vec![format!("new-{n}").into()];
        add.extend(with_host.then(|| "host".into()));
        request.actions.lists =
            Map::from_iter([("players", ListAction { add, ..ListAction::default() })]);
        request
    })
}

fn beside_waiters(waiters: usize) -> Duration {
    let mut rig = Rig::new((0..10_000).map(|n| server(n, 0)));
    for _ in 0..waiters {
        rig.order(
            request("other", Wanted::Ready),
            Some(rig.now.instant + Duration::from_secs(600)),
        );
    }
    rig.median(|_| request("arena", Wanted::Ready))
}

fn beside_lookups(lookups: u64) -> Duration {
    let mut rig = Rig::new((0..10_000).map(|n| server(n, 0)));
    let wait_until = Some(rig.now.instant + Duration::from_secs(600));
    for n in 0..lookups {
        let key = KeyReceipt { hash: n.into(), fingerprint: 1 };
        let waiter = Arc::new(request("other", Wanted::Ready));
        let order = Order { request: waiter, key: Some(key), wait_until, ..Order::default() };
        let lookup = Order { seen: Some(KeyPhase::Waiting), ..order.clone() };
        rig.step(Event::Order(TicketId(u64::MAX - 2 * n), order));
        rig.step(Event::Lookup(TicketId(u64::MAX - 2 * n - 1), lookup));
    }
    assert_eq!(rig.answered, 0);
    rig.median(|_| request("arena", Wanted::Ready))
}

fn own_annotations(callers: u32) -> (Duration, usize) {
    let mut roomy = server(0, 1);
    roomy.status.counters = Map::from_iter([("rooms", Counter { count: 0, capacity: 1_000_000 })]);
    let (mut rig, started) = (Rig::new([roomy]), Instant::now());
    for n in 0..callers {
        let mut request = request("arena", Wanted::Allocated);
        request.actions.annotations = Map::from_iter([("match", n.to_string())]);
        request.actions.counters =
            Map::from_iter([("rooms", CounterAction { capacity: None, change: Some(1) })]);
        rig.order(request, None);
    }
    rig.finish(Duration::from_millis(5));
    (started.elapsed() / callers, rig.granted)
}

/// Another caller waits for at most the step that is under way.
fn hundred_scans(size: usize) -> (Duration, Duration) {
    let mut rig = Rig::new((0..size).map(|n| server(n, 0)));
    let selector = |n: usize| {
        // Only the last matches anything.
        let operator = if n < 99 { Operator::Exists } else { Operator::DoesNotExist };
        let mut selector = request("arena", Wanted::Ready).selectors.remove(0);
        selector.labels.match_expressions =
            vec![LabelExpression { key: format!("k{n}").into(), operator, values: vec![] }];
        selector
    };
    let mut order =
        Some(Request { selectors: (0..100).map(selector).collect(), ..Request::default() });
    let mut steps = Vec::new();
    while order.is_some() || rig.is_due() {
        let started = Instant::now();
        match order.take() {
            Some(request) => rig.order(request, None),
            None => rig.step(Event::Tick),
        }
        steps.push(started.elapsed());
    }
    rig.finish(Duration::ZERO);
    assert_eq!(rig.granted, 1);
    (steps.iter().copied().max().unwrap_or_default(), steps.iter().sum())
}
