//! Which cluster is asked next, and where a request waits.
//!
//! It waits in one cluster, its *home*, where it is in line and is demand. The others only watch for
//! room, which takes no server. When one has some, the request leaves home and asks there.

use std::time::{Duration, Instant};

use super::{Phase, Trip};
use crate::{Ask, Effect, Growth, Miss, Said, StopId, Stranding, Takes, Verdict};

/// Between two waits in one cluster, should the first end early.
const WAIT_AGAIN: Duration = Duration::from_millis(500);
/// What is left of a wait when it gives up on the near clusters, at the most.
const TIME_FOR_FAR: Duration = Duration::from_secs(2);

impl Trip {
    pub fn next_tick(&self) -> Option<Instant> {
        let times = [self.pause_until, self.plan.wait_until, self.patience_ends()];
        times.into_iter().flatten().filter(|at| *at > self.now).min()
    }

    /// The first cluster that takes new matches.
    pub fn wanted(&self) -> Option<StopId> {
        self.open().next()
    }

    pub fn said(&self, stop: StopId) -> Option<Said> {
        self.visits[stop].said
    }

    pub(super) fn may_wait(&self) -> bool {
        self.plan.wait_until > Some(self.now)
    }

    pub(super) fn close(&mut self) {
        self.plan.wait_until = None;
        if let Phase::Waiting(home) = self.phase {
            self.leave(home);
        }
    }

    pub(super) fn answered(&mut self, stop: StopId, said: Said, is_unsure: bool) {
        let (is_bound, has_waited) = (self.may_hold_key(stop), self.phase == Phase::Waiting(stop));
        if let Phase::Asking { since, .. } = self.phase {
            self.visits[stop].took = self.now - since;
        }
        if is_unsure || said == Said::InDoubt {
            self.note_stranding(stop, Stranding::Possible);
        }
        let before = self.visits[stop].said.replace(said);
        self.phase = Phase::Choosing;
        self.pause_until = has_waited.then_some(self.now + WAIT_AGAIN).or(self.pause_until);
        match said {
            Said::Granted => {
                self.count_demand(Some(stop));
                self.granted(stop)
            }
            Said::Invalid => self.end(Verdict::Failed(stop)),
            Said::Released if before.is_some() => self.end(Verdict::Released),
            Said::Miss(miss) => {
                self.is_counted |= miss.growth == Growth::Grows
                    && !self.will_wait()
                    && self.demand_stop() == Some(stop)
            }
            _ if is_bound => self.end(Verdict::Failed(stop)),
            _ => {}
        }
    }

    pub(super) fn room(&mut self, stop: StopId, miss: Option<Miss>) {
        let visit = &mut self.visits[stop];
        visit.watch = None;
        match miss {
            _ if visit.said == Some(Said::InDoubt) => {}
            Some(miss) => visit.said = Some(Said::Miss(miss)),
            None => visit.has_news = true,
        }
    }

    pub(super) fn advance(&mut self) {
        let is_paused = self.pause_until > Some(self.now);
        let home = match self.phase {
            Phase::Leaving(home) if !self.visits[home].is_finding && !is_paused => {
                return self.find_at([home], self.phase, false);
            }
            Phase::Choosing => None,
            Phase::Waiting(home) => Some(home),
            _ => return,
        };
        let best_home = self.best_home();
        let growth =
            |stop: Option<StopId>| stop.and_then(|stop| self.miss_at(stop)).map(|miss| miss.growth);
        match (home, self.next_to_ask(home)) {
            (None, Some(stop)) => return self.ask(stop, false),
            (Some(_), None) if !self.may_wait() => return,
            (Some(home), Some(_)) => return self.leave(home),
            (Some(old), None) if growth(best_home) < growth(home) && best_home.is_some() => {
                return self.leave(old);
            }
            (Some(_), None) => {}
            (None, None) if !self.is_worth_waiting() => {
                self.count_demand(None);
                return self.end(Verdict::Refused);
            }
            (None, None) => best_home
                .filter(|stop| !is_paused && self.has_time_for(*stop))
                .into_iter()
                .for_each(|stop| self.ask(stop, true)),
        }
        self.watch_for_room();
    }

    fn will_wait(&self) -> bool {
        self.plan.wait_until > Some(self.started)
    }

    fn open(&self) -> impl Iterator<Item = StopId> {
        self.ids().filter(|stop| self.plan.stops[*stop].takes == Takes::Matches)
    }

    /// Those that it may use now.
    fn within_reach(&self) -> impl Iterator<Item = StopId> {
        let is_patient = self.is_patient();
        self.open().filter(move |stop| !(is_patient && self.plan.stops[*stop].is_far))
    }

    fn miss_at(&self, stop: StopId) -> Option<Miss> {
        match self.visits[stop].said {
            Some(Said::Miss(miss)) => Some(miss),
            Some(_) => None,
            None => self.plan.stops[stop].known_full,
        }
    }

    fn patience_ends(&self) -> Option<Instant> {
        let until =
            self.plan.wait_until.filter(|_| self.plan.stops.iter().any(|stop| stop.is_far))?;
        Some(until - TIME_FOR_FAR.min((until - self.started) / 4))
    }

    /// Whether a near cluster can supply a server in time.
    fn is_patient(&self) -> bool {
        let Some(ends) = self.patience_ends().filter(|ends| *ends > self.now) else { return false };
        let near = self.open().filter(|stop| !self.plan.stops[*stop].is_far);
        near.filter_map(|stop| self.miss_at(stop)).any(|Miss { growth, start_up }| {
            growth == Growth::Grows && start_up.unwrap_or_default() <= ends - self.started
        })
    }

    /// A call that cannot end in time may strand a server.
    fn has_time_for(&self, stop: StopId) -> bool {
        self.plan.wait_until > Some(self.now + self.visits[stop].took)
    }

    /// A cluster that is known to be full is asked last, so that a miss is always true.
    fn next_to_ask(&self, home: Option<StopId>) -> Option<StopId> {
        let rejoins = self.ids().filter(|stop| self.plan.stops[*stop].takes == Takes::Rejoins);
        let all = self.key.first.into_iter().chain(rejoins).chain(self.within_reach());
        let due = all.filter(|stop| {
            let visit = &self.visits[*stop];
            home != Some(*stop)
                && (visit.said.is_none() || (visit.has_news && self.has_time_for(*stop)))
        });
        due.min_by_key(|stop| {
            self.key.first != Some(*stop)
                && self.visits[*stop].said.is_none()
                && self.plan.stops[*stop].known_full.is_some()
        })
    }

    /// The nearest that can grow or, with none, that lets a request wait.
    fn best_home(&self) -> Option<StopId> {
        let outlooks =
            self.within_reach().filter_map(|stop| Some((self.miss_at(stop)?.growth, stop)));
        outlooks.filter(|(growth, _)| *growth <= Growth::Capped).min().map(|(_, stop)| stop)
    }

    fn is_worth_waiting(&self) -> bool {
        self.may_wait()
            && self
                .open()
                .filter_map(|stop| self.miss_at(stop))
                .any(|miss| miss.growth != Growth::Hopeless)
    }

    /// Where the request counts as demand: in the first cluster that has not shown that it cannot grow.
    fn demand_stop(&self) -> Option<StopId> {
        self.open().find(|stop| match self.miss_at(*stop) {
            Some(miss) => miss.growth == Growth::Grows,
            None => matches!(self.visits[*stop].said, None | Some(Said::Granted)),
        })
    }

    fn count_demand(&mut self, served_by: Option<StopId>) {
        let is_rejoin = served_by.is_some_and(|stop| self.plan.stops[stop].takes != Takes::Matches);
        let missed = self
            .demand_stop()
            .filter(|stop| self.miss_at(*stop).is_some() && !self.is_counted && !is_rejoin);
        self.effects.extend(missed.map(Effect::CountDemand));
    }

    fn ask(&mut self, stop: StopId, waits: bool) {
        let (takes, demand) = (self.plan.stops[stop].takes, self.demand_stop());
        let is_open = takes == Takes::Matches;
        self.visits[stop].has_news = false;
        self.phase =
            if waits { Phase::Waiting(stop) } else { Phase::Asking { stop, since: self.now } };
        self.effects.push(Effect::Ask(Ask {
            stop,
            wait_until: self.plan.wait_until.filter(|_| waits),
            counts_miss: is_open && !self.will_wait() && demand.is_none_or(|demand| demand >= stop),
            spilled_from: demand.filter(|demand| is_open && *demand < stop),
            is_rejoin_only: takes == Takes::Rejoins && self.key.first != Some(stop),
        }));
    }

    fn leave(&mut self, home: StopId) {
        self.note_stranding(home, Stranding::Unlikely);
        self.effects.push(Effect::CancelAsk(home));
        self.find_at([home], Phase::Leaving(home), false);
    }

    /// With one cluster and a wait in it, there is nothing to learn.
    fn watch_for_room(&mut self) {
        let is_alone = self.open().count() == 1;
        for stop in Vec::from_iter(self.within_reach()) {
            let (known, wants_room) = (self.miss_at(stop), self.phase != Phase::Waiting(stop));
            let visit = &mut self.visits[stop];
            let is_useless = matches!(visit.said, Some(Said::InDoubt | Said::Released))
                || known.is_some_and(|miss| miss.growth == Growth::Hopeless)
                || (is_alone && !wants_room);
            if !is_useless && !visit.has_news && visit.watch.replace(wants_room) != Some(wants_room)
            {
                self.effects.push(Effect::AwaitRoom { stop, known, wants_room });
            }
        }
    }
}
