//! What the Fleets and their rules mean for one request.

use std::sync::Arc;

use muster_desk::Grant;
use muster_model::{
    Fleet, Name, State, Text,
    rule::{Requests, Rulebook},
};
use muster_selection::{Request, Selector};

use super::Engine;
use crate::{
    call::{Call, Question},
    metrics,
};

impl Engine {
    /// The call as this cluster is to answer it.
    pub fn question(&self, call: &Call) -> Question {
        let mut question = call.question();
        question.order.request = call.request.with_stand_ins(&self.book());
        question
    }

    pub fn book(&self) -> Arc<Rulebook> {
        self.rules.book().unwrap_or_default()
    }

    /// What a rule supplies for this request.
    pub fn supplied_for(&self, request: &Request) -> Option<Arc<Requests>> {
        let book = self.rules.book().filter(|book| !book.fleets.is_empty())?;
        request.supplied_by(&book, |selector: &Selector| {
            if let Some(name) = selector.names().next() {
                let name = Name::new(request.namespace.clone(), name.clone());
                return Vec::from_iter(self.peek(|desk| desk.index().named(&name)?.fleet_name()));
            }
            let is_fit = |f: &Fleet| f.meta.namespace == request.namespace && selector.is_for(f);
            self.fleets.filter(is_fit).iter().map(|fleet| fleet.meta.full_name()).collect()
        })
    }

    /// The Fleets that a request is for. The first is the one that would grow for it.
    pub(super) fn fleets_of(&self, request: &Request) -> Vec<Arc<Fleet>> {
        let mut fleets = self.fleets.filter(|fleet| request.is_for(fleet));
        if fleets.len() > 1 {
            request.sort_by_claim(&mut fleets, &self.book());
            let grows = fleets.iter().position(|fleet| self.supply_of(fleet) != Some(0));
            fleets[..=grows.unwrap_or(0)].rotate_right(1);
        }
        fleets
    }

    /// How many more servers the Fleet can supply, if that is limited.
    pub fn supply_of(&self, fleet: &Fleet) -> Option<u32> {
        let name = fleet.meta.full_name();
        if self.starts.diagnose(&name).trouble().is_some() {
            return Some(0);
        }
        let ceilings = &self.rules.ceilings;
        let scaled = ceilings.scan(|all| all.filter_map(|one| one.maximum_of(&name)).min());
        let size = scaled.unwrap_or(ceilings.watch.is_listed().then_some(fleet.replicas))?;
        let in_use = self.peek(|desk| {
            let census = desk.index().census(&name.namespace, Some(&name.name));
            census.map_or(0, |all| all.count(State::Allocated) + all.count(State::Reserved))
        });
        Some(size.max(0).unsigned_abs().saturating_sub(in_use))
    }

    /// Counts a grant or a miss toward the Fleet that its request would grow. Only the name of a Fleet
    /// that the cluster has is safe as a metric's label.
    pub(super) fn count(&self, request: &Request, grant: Option<&Grant>) {
        let (granting, named) = (grant.and_then(|grant| grant.fleet.as_ref()), request.fleets());
        let has_servers = |fleet: &&Text| {
            self.peek(|desk| desk.index().census(&request.namespace, Some(fleet)).is_some())
        };
        let fleet = match (&named[..], granting) {
            ([only], Some(fleet)) if *only == fleet && request.names_its_fleets() => {
                Some(fleet.clone())
            }
            _ => (self.fleets_of(request).first().map(|fleet| fleet.meta.name.clone()))
                .or_else(|| named.iter().copied().find(has_servers).or(granting).cloned()),
        };
        let stand_in = Name::new("", if named.is_empty() { "none" } else { "unknown" });
        let fleet = fleet.map_or(stand_in, |name| Name::new(request.namespace.clone(), name));
        metrics::asked_of(&fleet.namespace, &fleet.name, grant.is_none());
    }
}
