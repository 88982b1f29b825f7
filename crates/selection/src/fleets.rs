//! Which Fleets a request is for.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use muster_model::{
    FLEET_LABEL, Fleet, LabelExpression, Name, Operator, Text,
    rule::{Requests, Rulebook},
};

use crate::{Request, Selector, Wanted};

fn one_of(fleets: Vec<Text>) -> LabelExpression {
    LabelExpression { key: Text::new_static(FLEET_LABEL), operator: Operator::In, values: fleets }
}

impl Selector {
    /// Whether it names the Fleet or, if it names none, fits the labels of its new servers.
    pub fn is_for(&self, fleet: &Fleet) -> bool {
        let mut named = self.labels.named(FLEET_LABEL).peekable();
        match named.peek() {
            Some(_) => named.any(|name| *name == fleet.meta.name),
            None => self.labels.matches_by(|key| fleet.label(key)),
        }
    }
}

impl Request {
    /// The fleets that the selectors name, in order and once each.
    pub fn fleets(&self) -> Vec<&Text> {
        let named = self.selectors.iter().flat_map(|s| s.labels.named(FLEET_LABEL));
        Vec::from_iter(IndexSet::<_, RandomState>::from_iter(named))
    }

    /// Whether every selector names its Fleets.
    pub fn names_its_fleets(&self) -> bool {
        self.selectors.iter().all(|selector| selector.labels.named(FLEET_LABEL).next().is_some())
    }

    pub fn is_for(&self, fleet: &Fleet) -> bool {
        fleet.meta.namespace == self.namespace && self.selectors.iter().any(|s| s.is_for(fleet))
    }

    /// Makes each selector that names no Fleet fit only the servers of these.
    pub fn keep_to_fleets(&mut self, fleets: &[Text]) {
        for Selector { labels, .. } in &mut self.selectors {
            if labels.named(FLEET_LABEL).next().is_none() {
                labels.match_expressions.push(one_of(fleets.to_vec()));
            }
        }
    }

    /// The request with each Fleet that it names joined by those that stand in for it.
    pub fn with_stand_ins(self: &Arc<Self>, book: &Rulebook) -> Arc<Self> {
        let stand_ins =
            |fleet: &Text| book.stand_ins(&Name::new(self.namespace.clone(), fleet.clone()));
        let mut named = self.selectors.iter().flat_map(|s| s.labels.named(FLEET_LABEL));
        if named.all(|fleet| stand_ins(fleet).is_empty()) {
            return self.clone();
        }
        let mut request = Self::clone(self);
        for Selector { labels, .. } in &mut request.selectors {
            let named = labels.match_labels.get(FLEET_LABEL);
            if let Some(fleet) = named.filter(|fleet| !stand_ins(fleet).is_empty()).cloned() {
                labels.match_labels.retain(|key, _| key != FLEET_LABEL);
                labels.match_expressions.insert(0, one_of(vec![fleet]));
            }
            let terms = labels.match_expressions.iter_mut();
            for term in terms.filter(|t| t.key == FLEET_LABEL && t.operator == Operator::In) {
                let mut all = IndexSet::<_, RandomState>::from_iter(term.values.clone());
                term.values.iter().for_each(|fleet| all.extend(stand_ins(fleet).to_vec()));
                term.values = Vec::from_iter(all);
            }
        }
        Arc::new(request)
    }

    /// Sorts Fleets by which would grow for it first: by its selectors for Ready servers, and then by weight.
    pub fn sort_by_claim(&self, fleets: &mut [Arc<Fleet>], book: &Rulebook) {
        fleets.sort_by_cached_key(|fleet| {
            let fitting = self.selectors.iter().enumerate().filter(|(_, s)| s.is_for(fleet));
            let first = fitting.map(|(n, selector)| (selector.state != Wanted::Ready, n)).min();
            (first, book.turn_of(&fleet.meta.full_name()))
        });
    }

    /// What the rule of the first Fleet that it can fit supplies. `fitting` gives the Fleets that a selector
    /// is for, and is asked only about one that names none.
    pub fn supplied_by(
        &self,
        book: &Rulebook,
        fitting: impl Fn(&Selector) -> Vec<Name>,
    ) -> Option<Arc<Requests>> {
        let first = self.selectors.iter().find_map(|selector| {
            let named = selector.labels.named(FLEET_LABEL);
            let mut fleets =
                Vec::from_iter(named.map(|name| Name::new(self.namespace.clone(), name.clone())));
            if fleets.is_empty() {
                fleets = fitting(selector);
                fleets.sort_by_cached_key(|fleet| book.turn_of(fleet));
            }
            (!fleets.is_empty()).then_some(fleets)
        })?;
        let mut terms = first.iter().flat_map(|fleet| book.upward_from(fleet));
        terms.find_map(|(_, terms)| terms.requests.clone())
    }
}
