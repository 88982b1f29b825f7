//! What the Adaptive policy knows of a Fleet, and how it learns it. Nothing here does I/O or reads a clock.
//!
//! A [`Learner`] is shown each change to the Fleet's servers, and each miss and waiting request that is
//! heard of. It keeps the Fleet's `start_up` time. For whole servers and for each kind of seat, a `flow`
//! cuts the changes into slots, and `demand` learns from those:
//!
//! 1. What was taken, and what a `shortage` hid, is the slot's demand.
//! 2. Its `rate` and its `bursts` describe most demand.
//! 3. `peaks` that keep coming, and `surges` that came at this time before, describe the rest.
//! 4. Its `growth` says what to order nodes for.
//!
//! A [`Forecast`] is one of those at one moment, and gives the buffer by `erlang`'s formula. A [`Margin`]
//! corrects that by the misses that follow. [`Parameters`] has the choices that all of these make.

mod backlog;
mod bursts;
mod crowding;
mod demand;
mod erlang;
mod flow;
mod forecast;
mod growth;
mod margin;
mod maths;
mod memory;
mod parameters;
mod peaks;
mod rate;
mod shortage;
mod slot;
mod start_up;
mod surges;
mod unit;

use std::{collections::HashMap, time::Duration};

use backlog::Backlog;
use crowding::Want;
use flow::Flow;
use forecast::Totals;
pub use forecast::{Basis, Forecast};
pub use margin::Margin;
use muster_fleet::{Happened, ServerEvent};
use muster_model::{FleetDemand, Now, Server, State, Uid};
pub use parameters::Parameters;
use start_up::StartUp;
pub use unit::Unit;

/// Past this many kinds of seat, those that are not needed now are dropped. Reviews can name any.
const MOST_UNITS: usize = 8;

pub struct Learner {
    parameters: &'static Parameters,
    start_up: StartUp,
    /// The first is for whole servers.
    flows: Vec<(Unit, Flow)>,
    /// The servers that have never been Ready.
    starting: HashMap<Uid, State>,
    misses: u64,
    backlog: Backlog,
}

/// What only the asker knows.
#[derive(Clone, Copy, Default)]
pub struct Delays {
    /// How long the size that is decided now must last, if nobody will ask again sooner.
    pub lag: Duration,
    /// The time since the watch was last known to be up to date.
    pub silence: Duration,
    /// How long a server has been waiting for a node, if the scheduler finds none.
    pub no_node_for: Option<Duration>,
}

/// What a [`Learner`] knows at one moment.
#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    forecasts: Vec<(Unit, Forecast)>,
    /// Servers that have reserved themselves on their way to Ready, and so are not in use.
    pub registering: u32,
    /// All the misses that have been heard of.
    pub misses: u64,
}

impl Knowledge {
    pub fn forecast(&self, unit: &Unit) -> Option<&Forecast> {
        self.forecasts.iter().find(|(known, _)| known == unit).map(|(_, forecast)| forecast)
    }
}

impl Learner {
    pub fn new(parameters: &'static Parameters, now: Now) -> Self {
        Self {
            parameters,
            start_up: StartUp::new(parameters, now.instant),
            flows: vec![(Unit::Servers, Flow::new(0, parameters, now))],
            starting: HashMap::new(),
            misses: 0,
            backlog: Backlog::default(),
        }
    }

    /// Starts to follow a kind of seat, unless it does already. `servers` are the Fleet's.
    pub fn follow<'a>(
        &mut self,
        unit: &Unit,
        servers: impl IntoIterator<Item = &'a Server>,
        now: Now,
    ) {
        if self.flows.iter().any(|(known, _)| known == unit) {
            return;
        }
        let each = servers.into_iter().map(|server| (unit.room(server), unit.in_use(server)));
        let (room, in_use) = each.fold((0, 0), |all, one| (all.0 + one.0, all.1 + one.1));
        let mut flow = Flow::new(room, self.parameters, now);
        flow.in_use = in_use;
        self.flows.push((unit.clone(), flow));
    }

    /// Keeps the kinds of seat few, by dropping the oldest of those that are not needed.
    pub fn trim(&mut self, is_needed: impl Fn(&Unit) -> bool) {
        let excess = self.flows.len().saturating_sub(1 + MOST_UNITS);
        self.flows.extract_if(1.., |(unit, _)| !is_needed(unit)).take(excess).for_each(drop);
    }

    pub fn see(&mut self, event: &ServerEvent, now: Now) {
        let Some(server) = event.server() else { return };
        if event.happened == Happened::Starting {
            self.starting.insert(server.meta.uid.clone(), server.status.state);
        } else if !self.starting.is_empty() {
            self.starting.remove(&server.meta.uid);
        }
        for (unit, flow) in &mut self.flows {
            flow.in_use += unit.change(Unit::in_use, event);
        }
        if self.backlog.note(event, self.parameters.shortest_stall, now) {
            return self
                .flows
                .iter_mut()
                .for_each(|(unit, flow)| flow.catch_up(unit.change(Unit::room, event), now));
        }
        if let Happened::Started(time) = event.happened {
            let is_short = self.flows.iter().any(|(_, flow)| flow.demand.is_short());
            let has_waiters = self.flows.iter().any(|(_, flow)| flow.has_waiters());
            self.start_up.record(time, Want { is_short, has_waiters }, now.instant);
        }
        for (unit, flow) in &mut self.flows {
            flow.shift(unit.shift(event), self.start_up.span(), now);
        }
    }

    /// Requests that were refused, and that a new server would have satisfied. If they `are_first`, none is a retry.
    pub fn hear_misses(&mut self, missed: &FleetDemand, are_first: bool, now: Now) {
        self.misses = self.misses.saturating_add(missed.requests.into());
        for (unit, flow) in &mut self.flows {
            flow.hear_misses(unit.needed_by(missed) as f64, are_first, self.start_up.span(), now);
        }
    }

    /// All the requests that wait now. Each is demand when it begins to, and not again when it is served.
    pub fn hear_waiting(&mut self, waiting: &FleetDemand, now: Now) {
        for (unit, flow) in &mut self.flows {
            flow.hear_waiting(unit.needed_by(waiting) as f64, self.start_up.span(), now);
        }
    }

    pub fn know(&mut self, Delays { lag, silence, no_node_for }: Delays, now: Now) -> Knowledge {
        self.start_up.see_queue(no_node_for, now.instant);
        let is_starting = !self.starting.is_empty();
        let forecasts = self.flows.iter_mut().map(|(unit, flow)| {
            (unit.clone(), flow.forecast(&self.start_up, is_starting, [lag, silence], now))
        });
        Knowledge {
            forecasts: forecasts.collect(),
            registering: self.starting.values().filter(|state| **state == State::Reserved).count()
                as u32,
            misses: self.misses,
        }
    }
}
