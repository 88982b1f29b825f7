//! The virtual clock, and all that it moves. `calls` carries the desks' calls, `parties` their
//! callers, `leaders` says who decides, `rules` are their FleetRules, and `mishaps` the larger faults. `rest` checks the end.

mod calls;
mod leaders;
mod mishaps;
mod parties;
mod rest;
mod rules;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use calls::Sent;
use fastrand::Rng;
use jiff::Timestamp;
use muster_desk::{Config, Desk, Effect, Event, TicketId};
use muster_model::{
    Now, ReplicaId, Text, Uid, Version,
    rule::{Rule, Rulebook},
};
use muster_rules::{RuleRunner, RuleWrite};
use parties::Attempt;

use crate::{
    audit::{Audit, Checked, Violation, ensure},
    callers::{Party, PartyId},
    store::{Change, FLEETS, Store},
    tally::Tally,
    weather::{MILLI, SECOND, Sabotage, Time, Weather, around},
};

/// Parties come and faults happen for this long. Then the run goes on until all is quiet.
const STORM: Time = 30 * SECOND;
const LONGEST_CALM: Time = 400 * SECOND;

enum Happening {
    NewParty,
    Attempt(PartyId),
    Leave(ReplicaId, TicketId),
    Release(PartyId),
    LookUp(PartyId),
    Acknowledge(Uid),
    Meddle,
    Play,
    ChangeRules,
    KeepRules,
    Mishap,
    /// A call reaches the API server.
    Arrive(Sent),
    /// An attempt that was held or sent away tries again.
    Resend(TicketId),
    /// With the leader that has handed over, if one has.
    Elect(Option<ReplicaId>),
    Rejoin(ReplicaId),
    Deliver(ReplicaId, Event),
    /// The same from a watch, which loses it if it has been started anew since.
    Watch(ReplicaId, u32, Change),
    Relist(ReplicaId),
    Tick(ReplicaId),
}

struct Replica {
    desk: Desk,
    runners: Vec<RuleRunner>,
    /// Those under way, each with the position of its rule.
    rule_writes: BTreeMap<TicketId, (usize, RuleWrite)>,
    attempts: BTreeMap<TicketId, Attempt>,
    tick_at: Option<Time>,
    alone_until: Time,
    watch: Watch,
}

#[derive(Default)]
struct Watch {
    generation: u32,
    /// When its last event is delivered. Later ones keep their order.
    busy_until: Time,
    /// What the desk has been told of, with each version.
    known: BTreeMap<Uid, Version>,
    listed_at: Version,
    is_listing: bool,
    was_restored: bool,
}

pub struct World {
    rng: Rng,
    weather: Weather,
    origin: Now,
    now: Time,
    agenda: BTreeMap<(Time, u64), Happening>,
    /// Counts happenings, tickets and replicas.
    sequence: u64,
    replicas: BTreeMap<ReplicaId, Replica>,
    parties: Vec<Party>,
    store: Store,
    backup: Store,
    /// Counts restores. A call that was sent before one is lost.
    epoch: u32,
    api_down_until: Time,
    leader: Option<ReplicaId>,
    on_their_way: BTreeMap<TicketId, Attempt>,
    /// The versions of Ready servers that a write has been sent for, and since when.
    spoken_for: BTreeMap<Version, Time>,
    rules: Vec<Rule>,
    rulebook: Arc<Rulebook>,
    /// All that each replica has asked for, by server.
    rule_writes: BTreeMap<(ReplicaId, Uid), Vec<RuleWrite>>,
    audit: Audit,
}

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let weather = Weather::new(&mut rng, sabotage);
        let mut store = Store::default();
        (0..weather.servers).for_each(|_| _ = store.create(&mut rng));
        let mut audit = Audit::default();
        (audit.knows_occupancy, audit.acknowledges) = (weather.has_rules, weather.acknowledges);
        Self {
            rules: FLEETS.into_iter().filter(|_| weather.has_rules).map(rules::rule).collect(),
            rulebook: Arc::default(),
            rule_writes: BTreeMap::new(),
            rng,
            weather,
            origin: Now { instant: Instant::now(), time: Timestamp::UNIX_EPOCH },
            now: 0,
            agenda: BTreeMap::new(),
            sequence: 0,
            replicas: BTreeMap::new(),
            parties: Vec::new(),
            backup: store.clone(),
            store,
            epoch: 0,
            api_down_until: 0,
            leader: None,
            on_their_way: BTreeMap::new(),
            spoken_for: BTreeMap::new(),
            audit,
        }
    }

    pub fn run(mut self) -> Result<Tally, Violation> {
        if self.weather.has_rules {
            self.change_rules();
        }
        if self.weather.has_rules && !self.weather.is_orderly {
            self.after(10 * MILLI, Happening::KeepRules);
        }
        (0..self.weather.replicas).for_each(|_| self.start_replica());
        if self.weather.has_leader {
            self.elect(None)?;
        }
        for first in [Happening::NewParty, Happening::Meddle, Happening::Play, Happening::Mishap] {
            self.after(10 * MILLI, first);
        }
        while let Some(((at, _), happening)) = self.agenda.pop_first() {
            self.now = at;
            ensure(at < STORM + LONGEST_CALM, || "the desks never came to rest".into())?;
            self.happen(happening)
                .map_err(|Violation(what)| Violation(format!("at {at} µs, {what}")))?;
        }
        self.check_rest()?;
        Ok(self.audit.tally)
    }

    fn happen(&mut self, happening: Happening) -> Checked {
        match happening {
            Happening::NewParty => self.new_party(),
            Happening::Attempt(party) => return self.attempt(party),
            Happening::Leave(replica, ticket) => return self.leave(replica, ticket),
            Happening::Release(party) => return self.release(party),
            Happening::LookUp(party) => return self.look_up(party),
            Happening::Acknowledge(uid) => {
                self.store.acknowledge(&uid).iter().for_each(|change| self.announce(change))
            }
            Happening::Play => self.play(),
            Happening::ChangeRules => self.change_rules(),
            Happening::KeepRules => return self.keep_rules(),
            Happening::Meddle => self.meddle(),
            Happening::Mishap => return self.mishap(),
            Happening::Arrive(sent) => return self.arrive(sent),
            Happening::Resend(ticket) => return self.resend(ticket),
            Happening::Elect(old) => return self.elect(old),
            Happening::Rejoin(replica) => return self.rejoin(replica),
            Happening::Deliver(replica, event) => return self.step(replica, event),
            Happening::Watch(replica, generation, change) => {
                return self.tell(replica, generation, change);
            }
            Happening::Relist(replica) => return self.relist(replica),
            Happening::Tick(id) => {
                let due = self
                    .replicas
                    .get_mut(&id)
                    .and_then(|r| r.tick_at.take_if(|at| *at == self.now));
                return due.map_or(Ok(()), |_| self.step(id, Event::Tick));
            }
        }
        Ok(())
    }

    fn next_number(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    fn at(&mut self, time: Time, happening: Happening) {
        let number = self.next_number();
        self.agenda.insert((time, number), happening);
    }

    /// After about `mean`.
    fn after(&mut self, mean: Time, happening: Happening) {
        let time = self.now + around(mean, &mut self.rng);
        self.at(time, happening);
    }

    fn moment(&self, time: Time) -> Now {
        self.origin.after(Duration::from_micros(time))
    }

    fn start_replica(&mut self) {
        let replica = self.next_number();
        let now = self.moment(self.now);
        let mut desk = Desk::new(Config { replica, ..self.weather.config }, now);
        desk.step(Event::Rules(self.rulebook.clone()), now);
        desk.step(Event::Listing(Text::default()), now);
        let runners = self.new_runners();
        let watch = Watch { is_listing: true, ..Watch::default() };
        self.replicas.insert(
            replica,
            Replica {
                desk,
                runners,
                rule_writes: BTreeMap::new(),
                attempts: BTreeMap::new(),
                tick_at: None,
                alone_until: 0,
                watch,
            },
        );
        self.after(2 * MILLI, Happening::Relist(replica));
    }

    /// Does nothing to a replica that has been killed.
    fn step(&mut self, id: ReplicaId, event: Event) -> Checked {
        let now = self.moment(self.now);
        let Some(replica) = self.replicas.get_mut(&id) else { return Ok(()) };
        for (runner, rule) in replica.runners.iter_mut().zip(&self.rules) {
            match &event {
                Event::Seen(server) if server.fleet() == Some(&rule.spec.fleet_name) => {
                    runner.see(server.clone(), now)
                }
                Event::Gone(uid) => runner.forget(uid),
                _ => {}
            }
        }
        let effects = replica.desk.step(event, now);
        let wait = replica.desk.next_tick().map(|at| at.saturating_duration_since(now.instant));
        let tick = wait.map(|wait| self.now + wait.as_micros() as Time + 1);
        if let Some(tick) = tick.filter(|tick| replica.tick_at.is_none_or(|set| *tick < set)) {
            replica.tick_at = Some(tick);
            self.at(tick, Happening::Tick(id));
        }
        self.audit.tally.count("steps");
        for effect in effects {
            match effect {
                Effect::Answer(ticket, answer) => self.answered(id, ticket, &answer)?,
                Effect::Io(call_id, call) => self.send(id, call_id, call)?,
                Effect::LostReply { .. } => self.audit.tally.count("lost replies"),
                Effect::Acknowledged { outcome, .. } => self.audit.tally.count(outcome.name()),
                Effect::Wrote(_) | Effect::WaitersChanged | Effect::Stage(_) => {}
            }
        }
        self.check_waiters(id)
    }
}
