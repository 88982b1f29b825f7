//! A desk whose calls wait to be answered by hand.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use muster_desk::*;
use muster_model::*;
use muster_selection::{Bounds, CounterAction, CounterTerm, Request, Selector, Stamp, Wanted};

pub const CONFIG: Config = Config {
    replica: 5,
    max_waiters: 2,
    max_writes: 64,

    share_writes: true,
    rests: true,
    is_dry_run: false,
};

pub struct Bench {
    pub desk: Desk,
    pub now: Now,
    pub tickets: u64,
    /// The highest that it has seen.
    pub version: u64,
    pub answers: BTreeMap<TicketId, String>,
    /// The call that is in flight for each server.
    pub calls: BTreeMap<Text, (IoId, Io)>,
}

pub fn server(name: &str, state: State, version: u64) -> Server {
    let mut server = Server::default();
    server.meta.name = name.into();
    server.meta.uid = name.into();
    server.meta.version = Version(version);
    server.status.state = state;
    server.status.counters = Map::from_iter([("seats", Counter { count: 0, capacity: 3 })]);
    server
}

pub fn whole() -> Request {
    Request { selectors: vec![Selector::default()], ..Request::default() }
}

pub fn seat() -> Request {
    let free = CounterTerm { available: Bounds { min: 1, max: 0 }, ..CounterTerm::default() };
    let selector = |state| Selector {
        state,
        counters: Map::from_iter([("seats", free)]),
        ..Selector::default()
    };
    let mut request = Request {
        selectors: [Wanted::Allocated, Wanted::Ready].map(selector).into(),
        ..Request::default()
    };
    request.actions.counters =
        Map::from_iter([("seats", CounterAction { capacity: None, change: Some(1) })]);
    request
}

/// The server as another replica's grant leaves it.
pub fn granted(before: &Server, request: &Request, key: Option<u128>, version: u64) -> Server {
    let key = key.map(|hash| KeyReceipt { hash, fingerprint: 1 });
    let time = Timestamp::from_second(version as i64).unwrap();
    let mut after = request.seat(before, key, &Stamp::after(before, time)).after;
    after.receipts.add_write(WriteReceipt { replica: 9, sequence: version });
    after.meta.version = Version(version);
    after
}

pub fn refused() -> Result<Version, WriteError> {
    Err(WriteError::Refused("no".into()))
}

impl Bench {
    pub fn new(config: Config, names: &[&str]) -> Self {
        let now = Now { instant: Instant::now(), time: Timestamp::UNIX_EPOCH };
        let mut bench = Self {
            desk: Desk::new(config, now),
            now,
            tickets: 0,
            version: 0,
            answers: BTreeMap::new(),
            calls: BTreeMap::new(),
        };
        names.iter().for_each(|name| bench.see(server(name, State::Ready, 1)));
        bench
    }

    pub fn with(names: &[&str]) -> Self {
        Self::new(CONFIG, names)
    }

    pub fn step(&mut self, event: Event) {
        for effect in self.desk.step(event, self.now) {
            match effect {
                Effect::Answer(id, Ok(answer)) => {
                    let (server, counters_left) = match answer {
                        Answer::Released(Release::Done { server, counters_left }) => {
                            (server, counters_left)
                        }
                        Answer::LookedUp(status) => {
                            let text = match &status {
                                KeyStatus::Ended { reason, server } => format!("{reason} {server}"),
                                _ => status.phase().map_or("Unknown", KeyPhase::name).into(),
                            };
                            self.answers.insert(id, text);
                            continue;
                        }
                        Answer::Granted(Grant { server, unacknowledged: Some(why), .. }) => {
                            self.answers.insert(id, format!("{} {why}", server.meta.name));
                            continue;
                        }
                        Answer::Released(Release::Repeated { server, .. }) => {
                            self.answers.insert(id, format!("{server}:0"));
                            continue;
                        }
                        Answer::Granted(Grant { server, .. }) => (server, Vec::new()),
                        other => {
                            self.answers.insert(id, format!("{other:?}"));
                            continue;
                        }
                    };
                    let seats = server.status.counters.get("seats").map_or(0, |seats| seats.count);
                    self.answers.insert(
                        id,
                        format!("{}:{seats}{}", server.meta.name, counters_left.concat()),
                    );
                }
                Effect::Answer(id, Err(refusal)) => {
                    let text = format!("{refusal:?}");
                    self.answers.insert(id, text.split('(').next().unwrap().to_owned());
                }
                Effect::Io(id, call) => {
                    let name = match &call {
                        Io::Write { before: server, .. } => &server.meta.name,
                        Io::Read(name) => &name.name,
                    };
                    self.calls.insert(name.clone(), (id, call));
                }
                _ => {}
            }
        }
    }

    pub fn see(&mut self, server: Server) {
        self.version = self.version.max(server.meta.version.0);
        self.step(Event::Seen(Arc::new(server)));
    }

    /// Someone else changes a server.
    pub fn change(&mut self, name: &str, change: impl FnOnce(&mut Server)) {
        let mut server = self.stored(name);
        change(&mut server);
        server.meta.version = Version(self.version + 1);
        self.see(server);
    }

    pub fn pass(&mut self, millis: u64) {
        self.now = self.now.after(Duration::from_millis(millis));
        self.step(Event::Tick);
    }

    pub fn order(&mut self, request: Request, wait_until: Option<Instant>) -> TicketId {
        self.tickets += 1;
        let id = TicketId(self.tickets);
        self.step(Event::Order(
            id,
            Order { request: Arc::new(request), wait_until, ..Order::default() },
        ));
        id
    }

    pub fn ask_with_key(
        &mut self,
        request: &Request,
        key: u128,
        wait_until: Option<Instant>,
    ) -> TicketId {
        let (request, key) =
            (Arc::new(request.clone()), Some(KeyReceipt { hash: key, fingerprint: 1 }));
        self.tickets += 1;
        self.step(Event::Order(
            TicketId(self.tickets),
            Order { request, key, wait_until, ..Order::default() },
        ));
        TicketId(self.tickets)
    }

    pub fn release(&mut self, request: &Request, key: u128) -> TicketId {
        let (request, key) = (Arc::new(request.clone()), KeyReceipt { hash: key, fingerprint: 1 });
        self.tickets += 1;
        self.step(Event::Release(
            TicketId(self.tickets),
            Order { request, key: Some(key), ..Order::default() },
        ));
        TicketId(self.tickets)
    }

    pub fn look_up(&mut self, key: u128, wait_seconds: Option<u64>) -> TicketId {
        let wait_until =
            wait_seconds.map(|seconds| self.now.instant + Duration::from_secs(seconds));
        let key = KeyReceipt { hash: key, fingerprint: 1 };
        self.tickets += 1;
        self.step(Event::Lookup(
            TicketId(self.tickets),
            Order { key: Some(key), wait_until, ..Order::default() },
        ));
        TicketId(self.tickets)
    }

    /// Adds a Ready server of the Fleet `arena`.
    pub fn add(&mut self, name: &str, node: &str) {
        let mut new = server(name, State::Ready, self.version + 1);
        new.meta.labels = Map::from_iter([(FLEET_LABEL, "arena")]);
        new.status.node_name = node.into();
        self.see(new);
    }

    pub fn rules<const N: usize>(&mut self, terms: [(&str, rule::FleetTerms); N]) {
        self.rules_and_nodes(terms, Nodes::default());
    }

    pub fn rules_and_nodes<const N: usize>(
        &mut self,
        terms: [(&str, rule::FleetTerms); N],
        nodes: Nodes,
    ) {
        let fleets = Arc::new(terms.map(|(fleet, terms)| (Name::new("", fleet), terms)).into());
        self.step(Event::Rules(Arc::new(rule::Rulebook { fleets, nodes: Arc::new(nodes) })));
    }

    /// Commits every write and those that follow from them, and shows each on the watch.
    pub fn commit_all(&mut self) {
        while let Some((name, (_, Io::Write { .. }))) = self.calls.first_key_value() {
            let stored = self.commit_unseen(&name.clone(), self.version + 1);
            self.see(stored);
        }
    }

    /// Returns the server as the watch is to show it.
    pub fn commit_unseen(&mut self, name: &str, version: u64) -> Server {
        let mut stored = Server::clone(&self.end_write(name, Ok(Version(version))));
        stored.meta.version = Version(version);
        stored
    }

    /// The answer to a request whose write is committed at once.
    pub fn grant(&mut self, request: Request) -> String {
        let ticket = self.ask(request);
        self.commit_all();
        self.told([ticket])[0].to_owned()
    }

    pub fn stored(&self, name: &str) -> Server {
        Server::clone(self.desk.index().get(&name.into()).unwrap())
    }

    pub fn ask(&mut self, request: Request) -> TicketId {
        self.order(request, None)
    }

    pub fn wait(&mut self, request: Request) -> TicketId {
        self.order(request, Some(self.now.instant + Duration::from_secs(60)))
    }

    pub fn reply(&mut self, name: &str, reply: Reply) -> Io {
        let (id, call) = self.calls.remove(name).unwrap();
        self.step(Event::Reply(id, reply));
        call
    }

    /// Ends a server's write, and returns what it would have stored.
    pub fn end_write(&mut self, name: &str, written: Result<Version, WriteError>) -> Arc<Server> {
        self.version = written.as_ref().map_or(self.version, |version| self.version.max(version.0));
        let Io::Write { after, .. } = self.reply(name, Reply::Written(written)) else {
            panic!("not a write")
        };
        after
    }

    /// Returns the seats that are taken after it.
    pub fn commit(&mut self, name: &str, version: u64) -> i64 {
        self.end_write(name, Ok(Version(version))).status.counters[&"seats".into()].count
    }

    /// Lets a hold end with a read that fails.
    pub fn end_hold(&mut self, name: &str) {
        self.pass(500);
        self.reply(name, Reply::ReadFailed);
    }

    pub fn told<const N: usize>(&self, tickets: [TicketId; N]) -> [&str; N] {
        tickets.map(|id| self.answers.get(&id).map_or("pending", String::as_str))
    }

    pub fn shown(&self, name: &str) -> Option<(State, u64)> {
        self.desk
            .index()
            .get(&name.into())
            .map(|server| (server.status.state, server.meta.version.0))
    }
}
