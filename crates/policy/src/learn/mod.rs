//! What the Adaptive policy knows of a Fleet, and how it learns it.
//!
//! A [`Learner`] is shown each change to the Fleet's servers, and each miss that is heard of. It
//! keeps the Fleet's start-up time (`start_up`) and, for whole servers and for each kind of seat, a
//! `flow`: how fast room is taken (`rate`, `silence`), how much demand a shortage is hiding
//! (`shortage`), and a `history` of how unevenly it came (`bursts`, `batches`) and when it surged
//! (`surges`). A [`Forecast`] is all of that at one moment. Nothing is learnt from the `backlog` of
//! a watch that has stalled.

mod backlog;
mod batches;
mod bursts;
mod flow;
mod forecast;
mod history;
mod memory;
mod rate;
mod shortage;
mod silence;
mod start_up;
mod surges;
mod unit;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use backlog::Backlog;
use flow::Flow;
pub(crate) use forecast::{Basis, Forecast, Totals};
use muster_model::{FleetDemand, Server, State, Uid};
use start_up::StartUp;
pub use unit::Unit;

use crate::Now;

/// Past this many kinds of seat, those that are not needed now are dropped. Reviews can name any.
const MOST_UNITS: usize = 8;

pub struct Learner {
    start_up: StartUp,
    /// The first is for whole servers.
    flows: Vec<(Unit, Flow)>,
    /// The servers that have never been Ready.
    starting: HashMap<Uid, Start>,
    /// How many of those are Reserved.
    registering: u32,
    misses: u64,
    backlog: Backlog,
}

struct Start {
    created: Instant,
    /// When it was first seen to have a node.
    placed: Option<Instant>,
}

/// What a [`Learner`] knows at one moment.
#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    pub(crate) forecasts: Vec<(Unit, Forecast)>,
    /// Servers that have reserved themselves on their way to Ready, and so are not in use.
    pub(crate) registering: u32,
    /// All the misses that have been heard of.
    pub(crate) misses: u64,
}

impl Knowledge {
    pub(crate) fn forecast(&self, unit: &Unit) -> Option<&Forecast> {
        self.forecasts.iter().find(|(known, _)| known == unit).map(|(_, forecast)| forecast)
    }
}

impl Learner {
    pub fn new(now: Now) -> Self {
        Self {
            start_up: StartUp::new(now.instant),
            flows: vec![(Unit::Servers, Flow::new(0, now))],
            starting: HashMap::new(),
            registering: 0,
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
        let room = servers.into_iter().map(|server| unit.room(server)).sum();
        self.flows.push((unit.clone(), Flow::new(room, now)));
    }

    /// Keeps the kinds of seat few, by dropping the oldest of those that are not needed.
    pub fn trim(&mut self, is_needed: impl Fn(&Unit) -> bool) {
        let excess = self.flows.len().saturating_sub(1 + MOST_UNITS);
        self.flows.extract_if(1.., |(unit, _)| !is_needed(unit)).take(excess).for_each(drop);
    }

    /// One change to one server: `old` is `None` for a new server, and `new` for a deleted one.
    pub fn see(&mut self, old: Option<&Server>, new: Option<&Server>, now: Now) {
        let is_late = self.backlog.note(old, new, now);
        let had_never_been_ready = self.time_start(old, new, is_late, now);
        if !is_late {
            return self.see_room(old, new, had_never_been_ready, now);
        }
        for (unit, flow) in &mut self.flows {
            flow.catch_up(unit.room_change(old, new), now);
        }
    }

    /// As [`Self::see`], for a caller that times the starts itself and calls [`Self::started`].
    pub fn see_room(&mut self, old: Option<&Server>, new: Option<&Server>, is_new: bool, now: Now) {
        for (unit, flow) in &mut self.flows {
            flow.shift(unit.shift(old, new, is_new), &self.start_up, now);
        }
    }

    /// A server has turned Ready, after `queued` without a node and `booting` on one.
    pub fn started(&mut self, queued: Duration, booting: Duration, now: Now) {
        let is_short = self.flows.iter().any(|(_, flow)| flow.is_short());
        self.start_up.record(queued, booting, is_short, now.instant);
    }

    /// Requests that were refused, and that a new server would have satisfied.
    pub fn hear(&mut self, missed: &FleetDemand, now: Now) {
        self.misses = self.misses.saturating_add(missed.requests.into());
        for (unit, flow) in &mut self.flows {
            flow.hear(unit.needed_by(missed) as f64, &self.start_up, now);
        }
    }

    /// `lag` is how long the size that is decided now must last, if nobody will ask again sooner.
    /// `silence` is the time since the watch was last known to be up to date.
    pub fn know(&mut self, lag: Duration, silence: Duration, now: Now) -> Knowledge {
        let is_starting = !self.starting.is_empty();
        let forecasts = self.flows.iter_mut().map(|(unit, flow)| {
            flow.pass_time(&self.start_up, silence, now);
            (unit.clone(), flow.forecast(&self.start_up, is_starting, lag, now))
        });
        Knowledge {
            forecasts: forecasts.collect(),
            registering: self.registering,
            misses: self.misses,
        }
    }

    /// Returns whether the server had never been Ready before this change.
    fn time_start(
        &mut self,
        old: Option<&Server>,
        new: Option<&Server>,
        is_late: bool,
        now: Now,
    ) -> bool {
        let Some(uid) = new.or(old).map(|server| &server.meta.uid) else { return false };
        let start = match old {
            Some(_) => self.starting.remove(uid),
            None => new.filter(|new| new.status.state.is_before_ready()).map(|s| Start::of(s, now)),
        };
        let Some(mut start) = start else { return false };
        if old.is_some_and(|old| old.is(State::Reserved)) {
            self.registering = self.registering.saturating_sub(1);
        }
        let Some(new) = new.filter(|new| new.is_live()) else { return true };
        if new.status.state >= State::Scheduled {
            start.placed.get_or_insert(now.instant);
        }
        if new.is(State::Ready) && !is_late {
            // A server that was never seen on a node can have spent all its time on one.
            let placed = start.placed.filter(|at| *at < now.instant).unwrap_or(start.created);
            self.started(placed - start.created, now.instant - placed, now);
        } else if new.status.state.is_before_ready() || new.is(State::Reserved) {
            self.registering += u32::from(new.is(State::Reserved));
            self.starting.insert(uid.clone(), start);
        }
        true
    }
}

impl Start {
    /// A creation time is cut to the second and is by another clock, so it is used only for a
    /// server that is clearly older than this news of it.
    fn of(server: &Server, now: Now) -> Self {
        let age = Duration::try_from(now.time.duration_since(server.meta.created));
        let age = age.ok().filter(|age| *age > Duration::from_secs(2)).unwrap_or_default();
        let created = now.instant.checked_sub(age).unwrap_or(now.instant);
        Self { created, placed: (server.status.state >= State::Scheduled).then_some(created) }
    }
}

/// The share of a moving average over `span` that is left after `elapsed`, both in seconds.
fn fade(elapsed: f64, span: f64) -> f64 {
    (-elapsed / span).exp()
}

/// How unlikely a count is when another was expected: the square of its distance in standard
/// deviations, by a measure that holds for small Poisson counts too.
fn surprise(count: f64, expected: f64) -> f64 {
    let expected = expected.max(1e-3);
    let gain = if count > 0.0 { count * (count / expected).ln() } else { 0.0 };
    2.0 * (gain - count + expected)
}
