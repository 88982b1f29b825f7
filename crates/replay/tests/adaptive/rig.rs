//! A Fleet of single servers, its controller and its callers, around the real step and learner. It has
//! what the replay's model leaves out: retries, seats, reuse, and mishaps.

use std::time::{Duration, Instant};

use muster_model::{
    Counter, Fleet, FleetDemand, LAST_ALLOCATED, Map, Server,
    State::{self, *},
    scaler::Scaler,
};
use muster_policy::*;
use serde_json::{Value, json};

const TICK: f64 = 0.02;
/// The Fleet's controller acts on every so many ticks.
const CONTROLLER_TICKS: u64 = 10;

pub const HEARD: Callers =
    Callers { are_heard: true, have_keys: false, retries: 0, wait: 0.0, party: 0 };
pub const UNHEARD: Callers = Callers { are_heard: false, ..HEARD };

/// An Adaptive policy, with the fields of `more`.
pub fn adaptive(miss_rate: &str, mut more: Value) -> Value {
    more["missRate"] = miss_rate.into();
    more["maxReplicas"] = 100_000.into();
    json!({"type": "Adaptive", "adaptive": more})
}

pub fn scaler(policy: Value) -> Scaler {
    let spec = json!({"fleetName": "arena", "policy": policy});
    serde_json::from_value(json!({"metadata": {"generation": 1}, "spec": spec})).unwrap()
}

pub struct Rig {
    parameters: &'static Parameters,
    pub scaler: Scaler,
    pub fleet: Fleet,
    /// Each with the time at which it took its state.
    pub servers: Vec<(Server, f64)>,
    pub tracker: muster_fleet::Tracker,
    pub learner: Learner,
    pub scaling: Scaling,
    pub start_up: f64,
    pub match_length: f64,
    /// Whether a server calls Ready again after its match.
    pub reuses: bool,
    /// More starts than this slow each other.
    pub starts_at_once: f64,
    /// The most servers that can run. The others queue, in the state `queued_as`.
    pub pods: usize,
    pub queued_as: State,
    pub callers: Callers,
    pub seconds: f64,
    pub refused: u32,
    pub most_spare: usize,
    pub largest_size: i32,
    pub reason: String,
    /// The buffer that the last step chose.
    pub buffer: f64,
    stall: Option<Stall>,
    origin: Now,
    rng: fastrand::Rng,
    requests: Vec<Request>,
    ticks: u64,
    rests_until: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Callers {
    /// Whether the scaler hears of their misses and waits.
    pub are_heard: bool,
    /// Whether a retry can be told from a new request.
    pub have_keys: bool,
    /// They try again this often, a tenth of a second apart.
    pub retries: u32,
    pub wait: f64,
    /// Each match takes this many of the counter `seats`, or with 0, a whole server.
    pub party: i64,
}

/// A watch that has hung, and the changes that the learner has yet to see.
struct Stall {
    since: f64,
    changes: Vec<[Option<Server>; 2]>,
}

struct Request {
    due: f64,
    waits_until: f64,
    retries: u32,
}

impl Rig {
    /// Ten servers of ten seats have just been ordered. They start in 5 s, and play for 30.
    pub fn new(parameters: &'static Parameters, spec: Value, callers: Callers, seed: u64) -> Self {
        let origin = Now { instant: Instant::now(), time: "2027-01-04T00:00:00Z".parse().unwrap() };
        let mut fleet = Fleet { replicas: 10, ..Fleet::default() };
        fleet.meta.uid = "arena".into();
        fleet.template.counters = Map::from_iter([("seats", Counter { count: 0, capacity: 10 })]);
        let mut learner = Learner::new(parameters, origin);
        let scaler = scaler(spec);
        Plan::new(&scaler.spec)
            .unwrap()
            .policy
            .units()
            .for_each(|unit| learner.follow(unit, [], origin));
        Self {
            parameters,
            scaler,
            reuses: false,
            starts_at_once: f64::INFINITY,
            fleet,
            servers: Vec::new(),
            learner,
            tracker: Default::default(),
            scaling: Scaling::default(),
            start_up: 5.0,
            match_length: 30.0,
            pods: usize::MAX,
            queued_as: Starting,
            callers,
            seconds: 0.0,
            refused: 0,
            most_spare: 0,
            largest_size: 0,
            reason: String::new(),
            buffer: 0.0,
            stall: None,
            origin,
            rng: fastrand::Rng::with_seed(seed),
            requests: Vec::new(),
            ticks: 0,
            rests_until: 0.0,
        }
    }

    /// It has been taking five matches a second for a while.
    pub fn busy(parameters: &'static Parameters, spec: Value, callers: Callers) -> Self {
        let mut rig = Self::new(parameters, spec, callers, 1);
        rig.run(6.0, 0.0);
        rig.run(120.0, 5.0);
        rig.count_anew();
        rig
    }

    pub fn count_anew(&mut self) {
        (self.refused, self.most_spare) = (0, 0);
    }

    /// Another process takes over. Returns what the last one stored.
    pub fn restart(&mut self) -> String {
        let memory = self.learner.memory("arena");
        self.learner = Learner::new(self.parameters, self.now());
        (self.scaling, self.tracker) = Default::default();
        self.servers.clone().into_iter().for_each(|(server, _)| self.tell(None, Some(server)));
        memory
    }

    pub fn now(&self) -> Now {
        self.origin.after(Duration::from_secs_f64(self.seconds))
    }

    pub fn spare(&self) -> usize {
        self.servers.iter().filter(|(server, _)| !server.is_protected()).count()
    }

    /// Lets requests come independently at `rate` a second.
    pub fn run(&mut self, seconds: f64, rate: f64) {
        for _ in 0..(seconds / TICK).round() as u64 {
            let mut gap = -self.rng.f64().ln() / rate;
            while gap < TICK {
                self.ask(1);
                gap -= self.rng.f64().ln() / rate;
            }
            self.tick();
        }
    }

    pub fn ask(&mut self, requests: usize) {
        let (due, Callers { wait, retries, .. }) = (self.seconds, self.callers);
        self.requests.extend((0..requests).map(|_| Request {
            due,
            waits_until: due + wait,
            retries,
        }));
    }

    pub fn stall_watch(&mut self) {
        self.stall = Some(Stall { since: self.seconds, changes: Vec::new() });
    }

    pub fn resume_watch(&mut self) {
        for [old, new] in self.stall.take().unwrap().changes {
            self.tell(old, new);
        }
    }

    pub fn tell(&mut self, old: Option<Server>, new: Option<Server>) {
        let now = self.now();
        match &mut self.stall {
            Some(stall) => stall.changes.push([old, new]),
            None => {
                let uid = new.as_ref().or(old.as_ref()).unwrap().meta.uid.clone();
                self.learner.see(&self.tracker.see(&uid, new.map(Into::into), now), now);
            }
        }
    }

    fn tick(&mut self) {
        self.ticks += 1;
        self.seconds += TICK;
        if self.ticks.is_multiple_of(CONTROLLER_TICKS) {
            self.control();
        }
        for request in std::mem::take(&mut self.requests) {
            self.serve(request);
        }
        if self.seconds >= self.rests_until {
            self.step();
        }
    }

    fn change(&mut self, position: usize, edit: impl FnOnce(&mut Server)) {
        let (server, since) = &mut self.servers[position];
        let old = server.clone();
        edit(server);
        if server.status.state != old.status.state {
            *since = self.seconds;
        }
        let new = server.clone();
        self.tell(Some(old), Some(new));
    }

    fn remove(&mut self, position: usize) {
        let (old, _) = self.servers.remove(position);
        self.tell(Some(old), None);
    }

    fn control(&mut self) {
        for position in (0..self.servers.len()).rev() {
            let (server, since) = &self.servers[position];
            if server.is(Allocated) && self.seconds - since >= self.match_length {
                match self.reuses {
                    true => self.change(position, |server| server.status.state = Ready),
                    false => self.remove(position),
                }
            }
        }
        while self.servers.len() > self.fleet.replicas as usize
            && let Some(newest) =
                self.servers.iter().rposition(|(server, _)| !server.is_protected())
        {
            self.remove(newest);
        }
        while self.servers.len() < self.fleet.replicas as usize {
            let mut server = self.fleet.new_server();
            server.meta.uid = self.rng.u64(..).to_string().into();
            server.meta.created = self.now().time;
            server.status.state = self.queued_as;
            self.tell(None, Some(server.clone()));
            self.servers.push((server, self.seconds));
        }
        let booting = self.servers.iter().filter(|(server, _)| server.is(Scheduled)).count();
        let speed = (self.starts_at_once / booting as f64).min(1.0);
        for position in 0..self.servers.len() {
            let (server, since) = &mut self.servers[position];
            if server.is(Scheduled) {
                *since += (1.0 - speed) * TICK * CONTROLLER_TICKS as f64;
            }
            if position >= self.pods {
                *since = self.seconds;
            } else if server.is(Starting) {
                self.change(position, |server| server.status.state = Scheduled);
            } else if server.is(Scheduled) && self.seconds - *since >= self.start_up {
                self.change(position, |server| server.status.state = Ready);
            }
        }
        self.most_spare = self.most_spare.max(self.spare());
    }

    fn serve(&mut self, request: Request) {
        if request.due > self.seconds {
            return self.requests.push(request);
        }
        let party = self.callers.party;
        let has_room = |server: &Server| {
            party > 0
                && server.is(Allocated)
                && server.status.counters[&"seats".into()].available() >= party
        };
        let find = |fits: &dyn Fn(&Server) -> bool| self.servers.iter().position(|(s, _)| fits(s));
        if let Some(position) = find(&has_room).or_else(|| find(&|server| server.is(Ready))) {
            let stamp = self.now().time.to_string();
            return self.change(position, |server| {
                server.meta.annotations.insert(LAST_ALLOCATED.into(), stamp.into());
                server.status.state = Allocated;
                server.status.counters.get_mut("seats").unwrap().count += party;
            });
        }
        if request.waits_until > self.seconds {
            return self.requests.push(request);
        }
        let Callers { are_heard, have_keys, retries, .. } = self.callers;
        if are_heard && (!have_keys || request.retries == retries) {
            self.learner.hear_misses(&self.demand(1), have_keys, self.now());
        }
        match request.retries.checked_sub(1) {
            Some(retries) => {
                self.requests.push(Request { due: self.seconds + 0.1, retries, ..request })
            }
            None => self.refused += 1,
        }
    }

    pub fn demand(&self, requests: usize) -> FleetDemand {
        let counters = Map::from_iter([("seats", requests as i64 * self.callers.party)]);
        FleetDemand { requests: requests as u32, counters, ..FleetDemand::default() }
    }

    fn step(&mut self) {
        let now = self.now();
        let silence = self.stall.as_ref().map_or(0.0, |stall| self.seconds - stall.since);
        let silence = Duration::from_secs_f64(silence);
        let is_heard_waiting = self.callers.are_heard && self.callers.wait > 0.0;
        let waiting = self.demand(if is_heard_waiting { self.requests.len() } else { 0 });
        self.learner.hear_waiting(&waiting, now);
        let servers = Vec::from_iter(self.servers.iter().map(|(server, _)| server));
        let unplaced = servers.get(self.pods).filter(|server| server.is(Starting));
        let no_node_for = unplaced.map(|server| server.age(now.time));
        let situation = Situation {
            fleet: &self.fleet,
            status: &self.fleet.count(servers.iter().copied()),
            servers: &servers,
            servers_are_guessed: false,
            members: &[],
            terms: None,
            nodes: &Default::default(),
            node_load: &|_| 0,
            demand: &waiting,
            knowledge: &self
                .learner
                .know(Delays { silence, no_node_for, ..Delays::default() }, now),
        };
        let (scaler, answers) = (&self.scaler, &Answers::new());
        let asker = Asker::Scaler { scaler, other_scaler: None, answers, cache: Cache::Fresh };
        let mut step = self.scaling.step(Observation { asker, situation: Some(situation) }, now);
        if let Some(resize) = step.resize {
            self.fleet.replicas = resize.to;
            self.largest_size = self.largest_size.max(resize.to);
            self.fleet.meta.version.0 += 1;
            self.scaling.written(&mut step, Written::Stored(self.fleet.meta.version), now.instant);
        }
        self.rests_until = self.seconds + 0.08 + step.rest(Duration::ZERO).as_secs_f64();
        let outcome = step.outcome.unwrap();
        self.buffer = outcome
            .sizing()
            .and_then(|sizing| sizing.verdict.need)
            .map_or(0.0, |need| need.buffer());
        self.reason = outcome.status(scaler, &scaler.status, now.time).reason;
    }
}
