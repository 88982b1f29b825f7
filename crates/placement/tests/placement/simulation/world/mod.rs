//! The clock, the callers, the routers and the links. Time is in milliseconds.

mod calls;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use fastrand::Rng;
use muster_model::{ClusterPolicy, Text};
use muster_placement::*;

use super::outside::{Key, Redis, Region};
use crate::{order::latencies, policy};

const REGIONS: [&str; 3] = ["eu", "us", "ap"];
/// Far shorter than the real one, so that records expire under retries.
const RECORD_LIFE: u64 = 1000;
const STORM: u64 = 20_000;
/// By then every cleanup that can end has.
const END: u64 = 60_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    NoRecordMeansNew,
    CallersKeysAreCleanedUp,
    NothingIsCleanedUp,
}

type Happening = Box<dyn FnOnce(&mut World)>;

#[derive(Default)]
struct Party {
    has_key: bool,
    attempts: u32,
    /// The regions that it was told of.
    told: BTreeSet<usize>,
    /// When it was last told of one by a router that could not reach Redis, and by one that could.
    told_at: [Option<u64>; 2],
    /// The same by a router that had no record, and could not reach each region.
    told_blind_at: [Option<u64>; REGIONS.len()],
    /// Whether the router that would have cleaned up after it has died.
    may_be_stranded: bool,
}

struct Attempt {
    trip: Trip,
    key: Key,
    router: usize,
    /// Counts its asks and their cancellations, so that a late answer is dropped.
    asks: u32,
    started: u64,
    /// What Redis last said to it, and in which of its lives.
    record: Option<Record>,
    redis_life: Option<u32>,
    /// Whether Redis named a cluster when it began.
    had_record: bool,
    unreached: [bool; REGIONS.len()],
}

#[derive(Default)]
struct Router {
    /// Counts its deaths.
    life: u32,
    memory: BTreeMap<Key, Text>,
    cut_until: [u64; REGIONS.len()],
    redis_cut_until: u64,
}

pub struct World {
    rng: Rng,
    sabotage: Option<Sabotage>,
    origin: Instant,
    now: u64,
    sequence: u64,
    agenda: BTreeMap<(u64, u64), Happening>,
    policies: Vec<Arc<ClusterPolicy>>,
    regions: [Region; REGIONS.len()],
    redis: Redis,
    redis_down_until: u64,
    /// Which of the mishaps this run has.
    mishaps: Vec<u8>,
    routers: [Router; 3],
    parties: Vec<Party>,
    attempts: BTreeMap<u64, Attempt>,
    cleaned: BTreeSet<(Key, usize)>,
    tally: BTreeMap<&'static str, u64>,
    violation: Option<String>,
}

fn region_of(cluster: &Cluster) -> usize {
    REGIONS.iter().position(|name| cluster.name().starts_with(name)).unwrap()
}

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            redis_down_until: if rng.u8(..4) == 0 { u64::MAX } else { 0 },
            mishaps: (0..9).filter(|_| rng.bool()).collect(),
            rng,
            sabotage,
            origin: Instant::now(),
            now: 0,
            sequence: 0,
            agenda: BTreeMap::new(),
            policies: REGIONS.map(|name| policy(name, 1, 1)).into(),
            regions: Default::default(),
            redis: Redis::default(),
            routers: Default::default(),
            parties: Vec::new(),
            attempts: BTreeMap::new(),
            cleaned: BTreeSet::new(),
            tally: BTreeMap::new(),
            violation: None,
        }
    }

    pub fn run(mut self) -> Result<BTreeMap<&'static str, u64>, String> {
        self.repeat(100, Self::new_party);
        self.repeat(110, |world| world.regions[world.rng.usize(..3)].ready += 1);
        self.repeat(500, Self::mishap);
        self.repeat(700, |world| world.redis.snapshot = world.redis.records.clone());
        while let Some(((at, _), happening)) =
            self.agenda.pop_first().filter(|((at, _), _)| *at < END)
        {
            self.now = at;
            happening(&mut self);
            self.violation.take().map_or(Ok(()), |what| Err(format!("at {at} ms, {what}")))?;
        }
        for (region, Region { grants, .. }) in self.regions.iter().enumerate() {
            let is_stranded = |key: &&Key| {
                let Party { has_key, told, may_be_stranded, .. } = &self.parties[**key];
                !(*has_key || told.contains(&region) || *may_be_stranded)
            };
            if let Some(key) = grants.iter().find(is_stranded) {
                return Err(format!("party {key} has a server stranded in {}", REGIONS[region]));
            }
        }
        if self.attempts.is_empty() { Ok(self.tally) } else { Err("a trip never ended".into()) }
    }

    fn after(&mut self, millis: u64, happening: impl FnOnce(&mut Self) + 'static) {
        self.sequence += 1;
        self.agenda.insert((self.now + millis, self.sequence), Box::new(happening));
    }

    fn repeat(&mut self, mean: u64, act: fn(&mut Self)) {
        let gap = self.rng.u64(1..2 * mean);
        self.after(gap, move |world| {
            act(world);
            if world.now < STORM {
                world.repeat(mean, act);
            }
        });
    }

    fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    fn instant(&self) -> Instant {
        self.origin + Duration::from_millis(self.now)
    }

    fn mishap(&mut self) {
        let (router, region, until) =
            (self.rng.usize(..3), self.rng.usize(..3), self.now + self.rng.u64(..3000));
        self.regions[region].can_grow = self.rng.bool();
        match self.rng.choice(&self.mishaps) {
            Some(0) => self.routers[router].cut_until[region] = until,
            Some(1) => self.redis_down_until = self.redis_down_until.max(until),
            Some(2) => {
                self.count("snapshots restored");
                self.redis.restart();
            }
            Some(5) => {
                self.count("records lost");
                self.redis.records.retain(|_, _| self.rng.bool());
            }
            Some(6) => self.redis.records.retain(|_, (_, set_at)| *set_at + RECORD_LIFE > self.now),
            Some(7) => self.routers[router].redis_cut_until = until,
            Some(3) => {
                self.count("kills");
                self.routers[router] =
                    Router { life: self.routers[router].life + 1, ..Router::default() };
                for (_, dead) in Vec::from_iter(
                    self.attempts.extract_if(.., |_, attempt| attempt.router == router),
                ) {
                    self.parties[dead.key].may_be_stranded = true;
                    self.retry(dead.key);
                }
            }
            Some(4) => {
                self.count("edits");
                self.policies[region] =
                    policy(REGIONS[region], self.rng.i32(0..3), self.rng.u64(..3));
            }
            Some(_) if self.policies.len() > 3 => self.policies.truncate(3),
            Some(_) => self.policies.push(policy(&format!("{}-again", REGIONS[region]), 0, 1)),
            None => {}
        }
    }

    fn new_party(&mut self) {
        let (key, has_key) = (self.parties.len(), self.rng.u8(..4) > 0);
        self.parties.push(Party { has_key, ..Party::default() });
        self.attempt(key);
        for _ in 0..self.rng.u8(..3) {
            self.retry(key);
        }
    }

    fn retry(&mut self, key: Key) {
        let longest = self.rng.choice([20, 300, 4000]).unwrap();
        let pause = self.rng.u64(..longest);
        if self.parties[key].has_key && self.parties[key].attempts < 8 && self.now < STORM + 10_000
        {
            self.after(pause, move |world| world.attempt(key));
        }
    }

    fn attempt(&mut self, key: Key) {
        self.parties[key].attempts += 1;
        let (router, id) = (self.rng.usize(..3), self.sequence);
        let pings = REGIONS.map(|_| [self.rng.f64() * 150.0]);
        let pings =
            latencies(&Vec::from_iter(REGIONS.into_iter().zip(pings.iter().map(|ping| &ping[..]))));
        let pings =
            self.rng.bool().then(|| Latencies { good: self.rng.bool().then_some(60), ..pings });
        let plan = Plan {
            stops: route(
                &Cluster::all_of(self.policies.clone()),
                pings.as_ref(),
                false,
                key as u64,
            ),
            has_key: self.parties[key].has_key,
            remembered: self.routers[router].memory.get(&key).cloned(),
            wait_until: self.rng.bool().then(|| self.instant() + Duration::from_secs(3)),
        };
        self.attempts.insert(
            id,
            Attempt {
                trip: Trip::new(plan, self.instant()),
                key,
                router,
                asks: 0,
                started: self.now,
                record: None,
                redis_life: None,
                had_record: false,
                unreached: Default::default(),
            },
        );
        let patience = if self.rng.u8(..8) == 0 { self.rng.u64(..300) } else { END };
        self.after(patience, move |world| world.finish(id));
        self.step(id, Event::Start);
    }

    fn step(&mut self, id: u64, event: Event) {
        let now = self.instant();
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        let effects = attempt.trip.step(event, now);
        if let Some(at) = attempt.trip.next_tick() {
            self.after((at - now).as_millis() as u64 + 1, move |world| world.step(id, Event::Tick));
        }
        effects.into_iter().for_each(|effect| self.carry_out(id, effect));
    }

    fn cluster(&self, id: u64, stop: StopId) -> Cluster {
        self.attempts[&id].trip.stops()[stop].cluster.clone()
    }

    fn answer(&mut self, id: u64, verdict: Verdict) {
        let Attempt { key, router, .. } = self.attempts[&id];
        match verdict {
            Verdict::Granted(stop) => {
                let (cluster, attempt) = (self.cluster(id, stop), &self.attempts[&id]);
                let (region, party) = (region_of(&cluster), &mut self.parties[key]);
                let is_first = party.told.is_empty();
                let is_second = party.told.insert(region) && !is_first;
                let was_out_of_sight = !attempt.had_record
                    && party.told.iter().all(|told| *told == region || attempt.unreached[*told]);
                let was_out_of_sight =
                    was_out_of_sight || party.told_blind_at[region] >= Some(attempt.started);
                for unseen in (0..REGIONS.len()).filter(|n| attempt.unreached[*n]) {
                    party.told_blind_at[unseen] = (!attempt.had_record).then_some(self.now);
                }
                let side = usize::from(attempt.record.is_some());
                let raced_unseen = party.told_at[1 - side] >= Some(attempt.started);
                let was_split = party.told.len() > 2;
                party.told_at[side] = Some(self.now);
                self.count(if is_first { "told" } else { "told again" });
                self.routers[router].memory.insert(key, cluster.name().clone());
                match (is_second && !was_split, was_out_of_sight, raced_unseen) {
                    (false, ..) => {}
                    (_, true, _) => self.count("second servers, with the first out of reach"),
                    (_, _, true) => self.count("second servers, with Redis on one side"),
                    _ => self.fault(key, "was told of a second server"),
                }
                self.check_told(key);
            }
            Verdict::Raced => self.count("raced"),
            Verdict::Disputed(..) => self.count("disputed"),
            _ => {}
        }
        self.finish(id);
    }

    fn fault(&mut self, key: Key, what: &str) {
        self.violation = Some(format!("party {key} {what}"));
    }

    fn check_told(&mut self, key: Key) {
        if self.parties[key].told.iter().any(|region| self.cleaned.contains(&(key, *region))) {
            self.fault(key, "was told of a grant that was released");
        }
    }

    /// It has ended, or its caller has left.
    fn finish(&mut self, id: u64) {
        let Some(Attempt { trip, key, router, .. }) = self.attempts.remove(&id) else { return };
        if self.parties[key].told.is_empty() {
            self.retry(key);
        }
        let cleans_up = match self.sabotage {
            Some(Sabotage::CallersKeysAreCleanedUp) => true,
            Some(Sabotage::NothingIsCleanedUp) => false,
            _ => !self.parties[key].has_key,
        };
        for (stop, doubt) in trip.leftovers().filter(|_| cleans_up) {
            let (cleanup, life) = (Cleanup::new(doubt, self.instant()), self.routers[router].life);
            self.clean(cleanup, key, region_of(&trip.stops()[stop].cluster), (router, life));
        }
    }

    fn clean(&mut self, mut cleanup: Cleanup, key: Key, region: usize, by: (usize, u32)) {
        let (router, life) = by;
        let release = move |world: &mut Self| {
            let released = world.regions[region].release(key);
            world.cleaned.extend((released == Released::Yes).then_some((key, region)));
            world.check_told(key);
            released
        };
        self.call(router, region, release, move |world, released| {
            if world.routers[router].life != life {
                return world.parties[key].may_be_stranded = true;
            }
            match cleanup.step(released.unwrap_or(Released::Unanswered), world.instant()) {
                Next::TryAgain { after } => world.after(after.as_millis() as u64, move |world| {
                    world.clean(cleanup, key, region, by)
                }),
                Next::Recovered => world.count("recovered"),
                Next::NothingThere | Next::GiveUp => {}
            }
        });
    }
}
