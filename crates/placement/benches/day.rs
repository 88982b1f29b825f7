//! A modelled day of three regions, of which `eu` is short at its peak. The trips are real; a
//! region is a count of servers under a buffer, and answers at once. Time is in seconds.

#![allow(clippy::print_stdout)]

use std::{
    collections::VecDeque,
    f64::consts::TAU,
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::ClusterPolicy;
use muster_placement::*;

const NAMES: [&str; 3] = ["eu", "us", "ap"];
const PINGS: [[f64; 3]; 3] = [[20.0, 80.0, 150.0], [80.0, 20.0, 150.0], [150.0, 150.0, 20.0]];
/// Each region peaks at 180 matches, eight hours after the one before.
const PEAK_RATE: f64 = 0.3;
const MOST_SERVERS: [usize; 3] = [150, 400, 400];
const BUFFER: usize = 8;
const START_UP: u64 = 30;
const MATCH: u64 = 600;
const DAY: u64 = 86_400;

#[derive(Default)]
struct Region {
    ready: usize,
    starting: VecDeque<u64>,
    playing: VecDeque<u64>,
    waiting: usize,
}

struct Party {
    trip: Trip,
    home: usize,
    since: u64,
    waits_in: Option<StopId>,
}

#[derive(Default)]
struct Day {
    regions: [Region; 3],
    pings: Vec<f64>,
    waited: u64,
    refused: usize,
    idle: usize,
}

impl Day {
    fn miss(&self, region: usize) -> Miss {
        let Region { playing, .. } = &self.regions[region];
        let growth =
            if playing.len() < MOST_SERVERS[region] { Growth::Grows } else { Growth::Capped };
        Miss { growth, start_up: Some(Duration::from_secs(START_UP)) }
    }

    fn ask(&mut self, region: usize, now: u64) -> Said {
        let Some(left) = self.regions[region].ready.checked_sub(1) else {
            return Said::Miss(self.miss(region));
        };
        self.regions[region].ready = left;
        self.regions[region].playing.push_back(now + MATCH);
        Said::Granted
    }

    /// Returns whether the party's trip goes on.
    fn advance(&mut self, party: &mut Party, event: Event, (now, instant): (u64, Instant)) -> bool {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for effect in party.trip.step(event, instant) {
                match effect {
                    Effect::Ask(Ask { stop, wait_until: Some(_), .. }) => {
                        party.waits_in = Some(stop)
                    }
                    Effect::Ask(Ask { stop, .. }) => {
                        let said = self.ask(region_of(party, stop), now);
                        events.push_back(Event::Answered { stop, said, is_unsure: false });
                    }
                    Effect::CancelAsk(_) => party.waits_in = None,
                    Effect::Find { stop, .. } => {
                        events.push_back(Event::Found(stop, KeyThere::Nothing))
                    }
                    Effect::Done(Verdict::Granted(stop)) => {
                        self.pings.push(PINGS[party.home][region_of(party, stop)]);
                        self.waited += now - party.since;
                        return false;
                    }
                    Effect::Done(_) => {
                        self.refused += 1;
                        return false;
                    }
                    _ => {}
                }
            }
        }
        true
    }

    fn wait_on(&mut self, party: &mut Party, wait: u64, time: (u64, Instant)) -> bool {
        if let Some(stop) = party.waits_in {
            let said = self.ask(region_of(party, stop), time.0);
            if said == Said::Granted || time.0 >= party.since + wait {
                party.waits_in = None;
                return self.advance(party, Event::Answered { stop, said, is_unsure: false }, time);
            }
        }
        (0..NAMES.len()).all(|stop| {
            let region = region_of(party, stop);
            let miss = (self.regions[region].ready == 0).then(|| self.miss(region));
            let event =
                if party.trip.said(stop).is_some() { Event::Room(stop, miss) } else { Event::Tick };
            self.advance(party, event, time)
        })
    }

    fn scale(&mut self, now: u64) {
        for (region, most) in self.regions.iter_mut().zip(MOST_SERVERS) {
            while region.playing.pop_front_if(|ends| *ends <= now).is_some() {}
            while region.starting.pop_front_if(|ready| *ready <= now).is_some() {
                region.ready += 1;
            }
            let spare =
                (BUFFER + std::mem::take(&mut region.waiting)).min(most - region.playing.len());
            region.ready = region.ready.min(spare);
            region.starting.resize(spare - region.ready, now + START_UP);
            self.idle += region.ready;
        }
    }
}

fn region_of(party: &Party, stop: StopId) -> usize {
    NAMES.iter().position(|name| party.trip.stops()[stop].cluster.is_named(name)).unwrap_or(0)
}

fn run(name: &str, has_pings: bool, wait: u64, good: Option<u32>) {
    let clusters = Cluster::all_of(NAMES.into_iter().zip(0..).map(|(name, priority)| {
        let mut policy = ClusterPolicy { priority, weight: 1, ..ClusterPolicy::default() };
        (policy.meta.name, policy.connection.namespace) = (name.into(), name.into());
        Arc::new(policy)
    }));
    let (mut day, mut parties, origin) = (Day::default(), Vec::new(), Instant::now());
    let mut rng = fastrand::Rng::with_seed(1);
    day.regions.iter_mut().for_each(|region| region.ready = BUFFER);
    for now in 0..DAY {
        let time = (now, origin + Duration::from_secs(now));
        parties.retain_mut(|party| day.wait_on(party, wait, time));
        for (home, pings) in PINGS.iter().enumerate() {
            let phase = TAU * (now as f64 / DAY as f64 - home as f64 / 3.0);
            if rng.f64() < PEAK_RATE * (0.6 - 0.4 * phase.cos()) {
                let pings = NAMES.into_iter().zip(pings).map(|(name, ms)| {
                    (name.into(), Ping { worst: *ms, mean: *ms, is_partial: false })
                });
                let latencies = Latencies { pings: pings.collect(), max: None, good };
                let stops = route(&clusters, has_pings.then_some(&latencies), false, now);
                let plan = Plan {
                    stops,
                    has_key: false,
                    remembered: None,
                    wait_until: Some(time.1 + Duration::from_secs(wait)),
                };
                let mut party =
                    Party { trip: Trip::new(plan, time.1), home, since: now, waits_in: None };
                parties.extend(day.advance(&mut party, Event::Start, time).then_some(party));
            }
        }
        for party in &parties {
            party
                .waits_in
                .iter()
                .for_each(|stop| day.regions[region_of(party, *stop)].waiting += 1);
        }
        day.scale(now);
    }
    let (matches, refused) = (day.pings.len() as f64, day.refused);
    let (mean, far) = (
        day.pings.iter().sum::<f64>() / matches,
        day.pings.iter().filter(|ms| **ms > 60.0).count(),
    );
    let (far, waited, idle) =
        (100.0 * far as f64 / matches, day.waited as f64 / matches, day.idle / 3600);
    println!(
        "{name}: {matches} matches, mean ping {mean:.1} ms, {far:.1}% over 60 ms, {refused} refused, mean wait {waited:.2} s, {idle} idle server hours"
    );
}

fn main() {
    run("one fixed order", false, 0, None);
    run("the nearest Ready server", true, 0, None);
    run("wait=45, good-latency=60", true, 45, Some(60));
}
