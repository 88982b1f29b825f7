//! Gathers what explains a miss, outside the lock and at a bounded cost.

use std::sync::Arc;

use jiff::Timestamp;
use muster_fleet::{Diagnosis, Playability};
use muster_model::{Fleet, Name, Server, Text, scaler::Ceiling};
use muster_selection::{Census, Request, Sample};

use super::{
    Engine,
    explain::{MissFacts, why_too_large},
    explanations::{MOST_SERVERS, Subjects},
};
use crate::{clients::Scope, outcome::Explanation};

impl Engine {
    pub(super) fn subjects(&self, request: &Request, most: usize) -> Subjects {
        let existing = self.fleets_of(request);
        let existing = Vec::from_iter(existing.iter().take(most).map(|fleet| &fleet.meta.name));
        let others = request.fleets().into_iter().filter(|name| !existing.contains(name));
        let all =
            Vec::from_iter(existing.iter().copied().chain(others).take(most).cloned().map(Some));
        let names = if all.is_empty() { vec![None] } else { all };
        self.peek(|desk| {
            let census =
                |name: &Option<Text>| desk.index().census(&request.namespace, name.as_ref());
            names
                .into_iter()
                .map(|name| (name.clone(), census(&name).cloned().unwrap_or_default()))
                .collect()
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
        // One server can change while its Fleet's counts do not.
        let mut is_worth_keeping = request.selectors.iter().all(|one| one.names().next().is_none());
        let explanations = Arc::from_iter(subjects.into_iter().map(|(name, census)| {
            let may_look = self.explanations.may_look_at(&census);
            is_worth_keeping &= may_look;
            self.facts(request, scope, name.as_ref(), census, may_look).explain()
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
        let names = match request.names_its_fleets() {
            true => Vec::from_iter(request.fleets().into_iter().map(Some)),
            false => vec![None],
        };
        names.into_iter().all(|name| {
            let sample = || self.sample(&request.namespace, name);
            why_too_large(request, &self.fleets_for(request, name), sample).is_some()
        })
    }

    fn sample(&self, namespace: &Text, fleet: Option<&Text>) -> Sample {
        self.peek(|desk| desk.index().sample(namespace, fleet, MOST_SERVERS))
    }

    /// The named Fleet or, with no name, those whose labels some selector accepts.
    fn fleets_for(&self, request: &Request, name: Option<&Text>) -> Vec<Arc<Fleet>> {
        self.fleets.filter(|fleet| {
            fleet.meta.namespace == request.namespace
                && name.map_or_else(|| request.is_for(fleet), |name| fleet.meta.name == *name)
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
            let fleet = fleets
                .iter()
                .find(|fleet| ceiling.maximum_of(&fleet.meta.full_name()).is_some())?;
            Some((ceiling.meta.name.clone(), ceiling.reached(Some(fleet))?))
        };
        let ceiling = self.rules.ceilings.scan(|all| all.filter_map(reached).min());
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
        let book = self.book();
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
        let sizes_one =
            |one: &Arc<Ceiling>| names.iter().any(|name| one.maximum_of(name).is_some());
        let is_scaled = self.rules.ceilings.scan(|mut all| (&mut all).any(sizes_one));
        let is_closed = |server: &Arc<Server>| {
            self.peek(|desk| desk.index().is_closed_to(&server.meta.uid, request))
        };
        let is_held_back = |server: &Arc<Server>| {
            self.peek(|desk| desk.index().is_held_back_from(&server.meta.uid, request))
        };
        let rule = fitting
            .filter(|server| is_held_back(server))
            .and_then(|server| Some(book.hold_back_of(&server.fleet_name()?)?.0));
        let held = rule.map_or(0, |rule| rule.servers.into());
        let can_grow = |fleet: &Arc<Fleet>| {
            request.matches(&fleet.new_server())
                && self.supply_of(fleet).is_none_or(|more| more > held)
        };
        MissFacts {
            chosen: self.why_not_chosen(request, scope),
            held_back: rule,
            can_grow: (may_look || name.is_some()).then(|| fleets.iter().any(can_grow)),
            start_up: names.iter().filter_map(|fleet| self.starts.lock().start_up(fleet)).min(),
            is_shut_out: fitting.is_some_and(is_closed),
            lacks_room_for_a_key: fitting
                .is_some_and(|server| !server.has_room_for_a_key(Timestamp::now())),
            silent_build,
            has_scaler: is_scaled || !self.rules.ceilings.watch.is_listed(),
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
