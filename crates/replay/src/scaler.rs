//! The scaler under trial, shown the model as a watch would show it a cluster.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use muster_fleet::{Happened, ServerEvent, StartTime};
use muster_model::{
    Counter, Fleet, FleetDemand, FleetStatus, List, Map, Meta, Server, State, Tally, TallyKind,
    Text,
    scaler::{Scaler, ScalerKind},
};
use muster_policy::{
    Answers, Asker, Bound, Cache, Delays, Evaluation, Learner, Member, Now, Observation, Plan,
    Scaling, Situation, Written,
};

use crate::{Candidate, MOST_SERVERS, Model, fleet::ModelFleet};

/// A busy Fleet is judged at most this often in a start-up time, or once a second if that is more.
/// It bounds the work, and on average makes a start 1.7% longer at most.
const STEPS_A_START: u32 = 30;

pub(crate) struct Trial {
    scaler: Scaler,
    scaling: Scaling,
    /// Only for a policy that learns.
    learner: Option<Learner>,
    /// As the model's are.
    fleets: Vec<Fleet>,
    has_keys: bool,
    /// Every server is like one of these. A match fills its server.
    ready: Arc<Server>,
    playing: Arc<Server>,
    seats: i64,
    hears_demand: bool,
    fixed_interval: Option<f64>,
    /// The moment that is `began` seconds from the trace's start.
    origin: Now,
    began: f64,
    /// When the controller's next step is due, and the earliest that one can be.
    pub due: f64,
    rests_until: f64,
    gather: f64,
    least_rest: Duration,
    pub is_at_maximum: bool,
}

impl Trial {
    pub fn new(
        candidate: Candidate,
        plan: &Plan,
        model: &Model,
        time: Timestamp,
        began: f64,
    ) -> Self {
        let (Candidate { scaler, fleet, .. }, is_agones) =
            (candidate, candidate.kind == ScalerKind::Agones);
        let mut scaler = scaler.clone();
        scaler.meta.generation = 1;
        scaler.spec.dry_run = false;
        scaler.spec.paused = false;
        let seats = model.game.players_per_server.get().into();
        let fleet = fleet_for(plan, fleet, seats);
        let ready = fleet.new_server();
        let origin = Now { instant: Instant::now(), time };
        let mut learner = plan.policy.units().next().map(|_| Learner::new(model.adaptive, origin));
        if let Some(learner) = &mut learner {
            plan.policy.units().for_each(|unit| learner.follow(unit, [], origin));
        }
        let fleets = Vec::from_iter(scaler.fleets().map(|name| {
            let meta =
                Meta { uid: name.name.to_string().into(), name: name.name, ..Meta::default() };
            Fleet { meta, ..fleet.clone() }
        }));
        Self {
            scaler,
            scaling: Scaling::default(),
            learner,
            playing: Arc::new(filled(&ready)),
            ready: Arc::new(ready),
            fleets,
            has_keys: model.has_keys,
            seats,
            hears_demand: model.hears_demand && !is_agones,
            fixed_interval: is_agones.then_some(plan.sync.as_secs_f64()),
            origin,
            began,
            due: began,
            rests_until: began,
            gather: 0.0,
            is_at_maximum: false,
            least_rest: (model.start_up / STEPS_A_START).min(Duration::from_secs(1)),
        }
    }

    pub fn learns(&self) -> bool {
        self.learner.is_some()
    }

    /// Something has changed, which wakes the controller.
    pub fn wake(&mut self, at: f64) {
        if self.fixed_interval.is_none() {
            self.due = self.due.min(at.max(self.rests_until) + self.gather);
        }
    }

    /// A server that is there from the start.
    pub fn see_listed(&mut self, is_playing: bool, at: f64) {
        let after = Some(if is_playing { &self.playing } else { &self.ready }.clone());
        self.see(ServerEvent { happened: Happened::Other, before: None, after }, at);
        self.wake(at);
    }

    pub fn see_ended(&mut self, at: f64) {
        let before = Some(self.playing.clone());
        self.see(ServerEvent { happened: Happened::Lost, before, after: None }, at);
        self.wake(at);
    }

    pub fn see_ready(&mut self, took: StartTime, at: f64) {
        let happened = Happened::Started(took);
        self.see(ServerEvent { happened, before: None, after: Some(self.ready.clone()) }, at);
        self.wake(at);
    }

    pub fn see_allocated(&mut self, at: f64) {
        let (before, after) = (Some(self.ready.clone()), Some(self.playing.clone()));
        self.see(ServerEvent { happened: Happened::Taken, before, after }, at);
        self.wake(at);
    }

    fn see(&mut self, event: ServerEvent, at: f64) {
        let now = self.learns().then(|| self.now(at));
        self.learner.iter_mut().zip(now).for_each(|(learner, now)| learner.see(&event, now));
    }

    pub fn hear_miss(&mut self, at: f64) {
        let (missed, now) = (self.demand(1), self.now(at));
        if let Some(learner) = self.learner.as_mut().filter(|_| self.hears_demand) {
            learner.hear_misses(&missed, self.has_keys, now);
            self.wake(at);
        }
    }

    pub fn hear_waiting(&mut self, waiting: usize, at: f64) {
        let (waiting, now) = (self.demand(waiting), self.now(at));
        if let Some(learner) = self.learner.as_mut().filter(|_| self.hears_demand) {
            learner.hear_waiting(&waiting, now);
        }
        self.wake(at);
    }

    /// Takes one step. Returns the position of a Fleet and the size that it writes, if it writes one.
    pub fn step(
        &mut self,
        models: &mut [ModelFleet],
        waiting: usize,
        at: f64,
    ) -> Result<Option<(usize, usize)>, String> {
        let now = self.now(at);
        self.fleets
            .iter_mut()
            .zip(&*models)
            .for_each(|(fleet, model)| fleet.replicas = model.size() as i32);
        let maximums = [None]
            .into_iter()
            .chain(self.scaler.spec.overflow.iter().map(|one| Some(one.max_replicas)));
        let (mut members, mut delays, last) = (Vec::new(), Delays::default(), models.len() - 1);
        for ((fleet, most), model) in self.fleets.iter().zip(maximums).zip(&mut *models) {
            let no_node_for = model.no_node_for(at);
            let lacks_nodes = no_node_for.is_some() && members.len() < last;
            delays.no_node_for = delays.no_node_for.max(no_node_for);
            members.push(Member {
                in_use: model.allocated() as i32,
                ready: model.ready as i32,
                starting: if lacks_nodes { model.booting() } else { model.starting() } as i32,
                lacks_nodes,
                ..Member::new(fleet, most)
            });
        }
        let knowledge = self.learner.as_mut().map(|learner| learner.know(delays, now));
        let status = self.status(&members);
        let has_seats = !(status.counters.is_empty() && status.lists.is_empty());
        let idle =
            if has_seats { (status.replicas - status.allocated_replicas) as usize } else { 0 };
        let situation = Situation {
            fleet: &self.fleets[0],
            members: if last > 0 { &members } else { &[] },
            status: &status,
            servers: &vec![&*self.ready; idle],
            servers_are_guessed: true,
            terms: None,
            nodes: &Default::default(),
            node_load: &|_| 0,
            demand: &self.demand(if self.hears_demand { waiting } else { 0 }),
            knowledge: &knowledge.unwrap_or_default(),
        };
        let answers = &Answers::new();
        let asker = Asker::Scaler {
            scaler: &self.scaler,
            other_scaler: None,
            answers,
            cache: Cache::Fresh,
        };
        let mut step = self.scaling.step(Observation { asker, situation: Some(situation) }, now);
        if let Some(Evaluation::Failed(why)) = step.outcome {
            return Err(format!(
                "{why}; a replay takes the template's labels from the Fleet's manifest, if that is among its files"
            ));
        }
        let sizing = step.outcome.as_ref().and_then(Evaluation::sizing);
        self.is_at_maximum = sizing.is_some_and(|sizing| sizing.verdict.limit == Some(Bound::Max));
        let position =
            self.fleets.iter().position(|fleet| Some(&fleet.meta.name) == step.resized());
        if let Some((resize, position)) = step.resize.zip(position) {
            if resize.to > MOST_SERVERS {
                return Err(format!(
                    "asks for {} servers, and a replay takes {MOST_SERVERS}",
                    resize.to
                ));
            }
            let version = &mut self.fleets[position].meta.version;
            version.0 += 1;
            self.scaling.written(&mut step, Written::Stored(*version), now.instant);
        }
        self.rests_until = at + step.rest(Duration::ZERO).max(self.least_rest).as_secs_f64();
        self.gather = step.gather().as_secs_f64();
        self.due = self.fixed_interval.map_or(f64::INFINITY, |interval| at + interval);
        if self.fixed_interval.is_some() {
            // Agones remembers nothing from one sync to the next.
            self.scaling = Scaling::default();
        }
        if let Some(wake_at) = step.wake_at {
            self.wake(at + wake_at.saturating_duration_since(now.instant).as_secs_f64());
        }
        Ok(position.zip(step.resize.map(|resize| resize.to as usize)))
    }

    /// Ready servers have been removed by a scale-down.
    pub fn see_removed(&mut self, count: usize, at: f64) {
        for before in std::iter::repeat_n(Some(self.ready.clone()), count) {
            self.see(ServerEvent { happened: Happened::Other, before, after: None }, at);
        }
    }

    fn now(&self, at: f64) -> Now {
        self.origin.after(Duration::from_micros(((at - self.began) * 1e6) as u64))
    }

    fn status(&self, members: &[Member]) -> FleetStatus {
        let sum = |of: fn(&Member) -> i32| members.iter().map(of).sum::<i32>();
        let (allocated, replicas) =
            (sum(|one| one.in_use), sum(|one| one.in_use + one.ready + one.starting));
        let [taken, capacity] =
            [allocated, replicas].map(|n| i128::from(n) * i128::from(self.seats));
        let tally =
            Tally { allocated_count: taken, allocated_capacity: taken, count: taken, capacity };
        FleetStatus {
            replicas,
            ready_replicas: sum(|one| one.ready),
            allocated_replicas: allocated,
            counters: for_each_key(&self.ready.status.counters, tally),
            lists: for_each_key(&self.ready.status.lists, tally),
            ..FleetStatus::default()
        }
    }

    fn demand(&self, requests: usize) -> FleetDemand {
        if requests == 0 {
            return FleetDemand::default();
        }
        let seats = requests as i64 * self.seats;
        FleetDemand {
            requests: requests as u32,
            counters: for_each_key(&self.ready.status.counters, seats),
            lists: for_each_key(&self.ready.status.lists, seats),
        }
    }
}

fn for_each_key<V, W: Copy>(keys: &Map<V>, value: W) -> Map<W> {
    keys.keys().map(|key| (key.clone(), value)).collect()
}

/// A Fleet whose servers have `seats` of each counter and list that the policy reads.
fn fleet_for(plan: &Plan, given: Option<&Fleet>, seats: i64) -> Fleet {
    let mut fleet = Fleet::default();
    fleet.template.labels = given.map(|given| given.template.labels.clone()).unwrap_or_default();
    for (kind, key) in plan.policy.tallies() {
        let key = key.clone();
        match kind {
            TallyKind::Counter => {
                fleet.template.counters.insert(key, Counter { count: 0, capacity: seats });
            }
            TallyKind::List => {
                fleet.template.lists.insert(key, List { capacity: seats, values: Vec::new() });
            }
        }
    }
    fleet
}

fn filled(ready: &Server) -> Server {
    let mut server = ready.clone();
    server.status.state = State::Allocated;
    for (_, counter) in server.status.counters.iter_mut() {
        counter.count = counter.capacity;
    }
    for (_, list) in server.status.lists.iter_mut() {
        list.values = vec![Text::default(); list.capacity as usize];
    }
    server
}
