//! Gathers what explains a miss, outside the lock and at a bounded cost.

use std::sync::Arc;

use jiff::Timestamp;
use muster_fleet::{Diagnosis, Playability};
use muster_model::{FLEET_LABEL, Fleet, Name, Server, State, Text, scaler::Ceiling};
use muster_selection::{Census, Request, Sample};

use super::{
    Engine,
    explain::{MissFacts, why_too_large},
    explanations::{MOST_SERVERS, Subjects},
};
use crate::{clients::Scope, outcome::Explanation};

impl Engine {
    pub(super) fn subjects<'a>(&self, request: &'a Request, most: usize) -> Subjects<'a> {
        let named = Vec::from_iter(request.fleets().into_iter().take(most).map(Some));
        let names = if named.is_empty() { vec![None] } else { named };
        self.peek(|desk| {
            let census = |name| desk.index().census(&request.namespace, name).cloned();
            names.into_iter().map(|name| (name, census(name).unwrap_or_default())).collect()
        })
    }

    pub(super) fn explain(
        &self,
        request: &Request,
        scope: Option<&Scope>,
        subjects: Subjects,
    ) -> Arc<[Explanation]> {
        let key = self.explanations.key(request, scope, &subjects);
        if let Some(kept) = self.explanations.get(key) {
            return kept;
        }
        let mut is_worth_keeping = true;
        let explanations = Arc::from_iter(subjects.into_iter().map(|(name, census)| {
            let may_look = self.explanations.may_look_at(&census);
            is_worth_keeping &= may_look;
            self.facts(request, scope, name, census, may_look).explain()
        }));
        if is_worth_keeping {
            self.explanations.keep(key, Arc::clone(&explanations));
        }
        explanations
    }

    /// Whether the request is too large for every server that it could get, so that it need not wait.
    pub(super) fn is_hopeless(&self, request: &Request) -> bool {
        if !request.needs_room() {
            return false;
        }
        let named = request.fleets();
        let names_all =
            request.selectors.iter().all(|s| s.labels.named(FLEET_LABEL).next().is_some());
        let names =
            if names_all { Vec::from_iter(named.into_iter().map(Some)) } else { vec![None] };
        names.into_iter().all(|name| {
            let sample = || self.sample(&request.namespace, name);
            why_too_large(request, &self.fleets_for(request, name), sample).is_some()
        })
    }

    /// How many more servers the Fleet can supply, if that is limited.
    pub fn supply_of(&self, fleet: &Fleet) -> Option<u32> {
        let name = fleet.meta.full_name();
        if self.starts.diagnose(&name).trouble().is_some() {
            return Some(0);
        }
        let scaled =
            self.ceilings.scan(|all| all.filter(|c| c.fleet == name).map(|c| c.maximum).min());
        let size = scaled.unwrap_or(self.ceilings.watch.is_listed().then_some(fleet.replicas))?;
        let in_use = self.peek(|desk| {
            let census = desk.index().census(&name.namespace, Some(&name.name));
            census.map_or(0, |all| all.count(State::Allocated) + all.count(State::Reserved))
        });
        Some(size.max(0).unsigned_abs().saturating_sub(in_use))
    }

    fn sample(&self, namespace: &Text, fleet: Option<&Text>) -> Sample {
        self.peek(|desk| desk.index().sample(namespace, fleet, MOST_SERVERS))
    }

    /// The named Fleet or, with no name, those whose labels some selector accepts.
    fn fleets_for(&self, request: &Request, name: Option<&Text>) -> Vec<Arc<Fleet>> {
        let is_accepted = |fleet: &Fleet| {
            let labels = fleet.new_server().meta.labels;
            request.selectors.iter().any(|selector| selector.labels.matches(&labels))
        };
        self.fleets.filter(|fleet| {
            fleet.meta.namespace == request.namespace
                && name.map_or_else(|| is_accepted(fleet), |name| fleet.meta.name == *name)
        })
    }

    fn facts<'a>(
        &self,
        request: &'a Request,
        scope: Option<&Scope>,
        name: Option<&'a Text>,
        census: Census,
        may_look: bool,
    ) -> MissFacts<'a> {
        let namespace = &request.namespace;
        let fleets =
            if may_look || name.is_some() { self.fleets_for(request, name) } else { Vec::new() };
        let mut names = Vec::from_iter(fleets.iter().map(|fleet| fleet.meta.full_name()));
        let reached = |ceiling: &Arc<Ceiling>| {
            let fleet = fleets.iter().find(|fleet| fleet.meta.full_name() == ceiling.fleet)?;
            Some((ceiling.meta.name.clone(), ceiling.reached(Some(fleet))?))
        };
        let ceiling = self.ceilings.scan(|all| all.filter_map(reached).min());
        if names.is_empty() {
            names.push(Name::new(namespace.clone(), name.cloned().unwrap_or_default()));
        }
        let starts = Vec::from_iter(names.iter().map(|fleet| self.starts.diagnose(fleet)));
        let is_unknown = may_look && fleets.is_empty() && census.is_empty();
        let others = if is_unknown {
            self.fleets.filter(|f| scope.is_none_or(|scope| scope.has(&f.meta)))
        } else {
            Vec::new()
        };
        let sample = may_look.then(|| self.sample(namespace, name));
        let book = self.rules.book().unwrap_or_default();
        let judged = |server: &Arc<Server>| {
            (Playability::of(server, book.terms_for(server), &book.nodes), server.clone())
        };
        let fitting =
            sample.iter().flat_map(|sample| &sample.servers).filter(|s| request.matches(s));
        let best = fitting.map(judged).min_by_key(|(playability, _)| *playability);
        let fitting = best
            .as_ref()
            .filter(|(playability, _)| playability.can_play())
            .map(|(_, server)| server);
        let silent_build =
            names.iter().find_map(|fleet| book.fleets.get(fleet)?.silent_builds.first().cloned());
        let is_scaled =
            self.ceilings.scan(|mut all| (&mut all).any(|one| names.contains(&one.fleet)));
        let is_closed = |server: &Arc<Server>| {
            self.peek(|desk| desk.index().is_closed_to(&server.meta.uid, request))
        };
        let is_held_back = |server: &Arc<Server>| {
            self.peek(|desk| desk.index().is_held_back_from(&server.meta.uid, request))
        };
        let rule = fitting
            .filter(|server| is_held_back(server))
            .and_then(|server| book.terms_for(server)?.hold_back);
        let held = rule.map_or(0, |rule| rule.servers.into());
        let can_grow = |fleet: &Arc<Fleet>| {
            request.matches(&fleet.new_server())
                && self.supply_of(fleet).is_none_or(|more| more > held)
        };
        MissFacts {
            held_back: rule,
            can_grow: (may_look || name.is_some()).then(|| fleets.iter().any(can_grow)),
            start_up: names.iter().filter_map(|fleet| self.starts.lock().start_up(fleet)).min(),
            is_shut_out: fitting.is_some_and(is_closed),
            lacks_room_for_a_key: fitting
                .is_some_and(|server| !server.has_room_for_a_key(Timestamp::now())),
            silent_build,
            has_scaler: is_scaled || !self.ceilings.watch.is_listed(),
            unheard: *self.unheard.lock(),
            sample,
            best,
            other_fleets: others.iter().map(|fleet| fleet.meta.full_name()).collect(),
            request,
            name,
            census,
            fleets,
            ceiling,
            trouble: starts.iter().find_map(Diagnosis::trouble),
            slow_start: starts.iter().find_map(Diagnosis::why_slow),
        }
    }
}
