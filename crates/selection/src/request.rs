//! An allocation request, once it is known to be valid.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use muster_model::{FLEET_LABEL, LabelExpression, Operator, Priority, Scheduling, Server, Text};

use crate::{Actions, Selector, Wanted};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub namespace: Text,
    /// The first with any match wins.
    pub selectors: Vec<Selector>,
    pub ranking: Ranking,
    pub actions: Actions,
    /// A server on which the actions would not fit whole is no match.
    pub strict: bool,
}

/// How one selector's matches are ordered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ranking {
    pub scheduling: Scheduling,
    pub priorities: Vec<Priority>,
}

impl Request {
    /// Whether a server that fits a selector can also take the actions.
    pub fn fits(&self, server: &Server) -> bool {
        !self.strict || self.actions.fit_whole(server)
    }

    pub fn matches(&self, server: &Server) -> bool {
        self.selectors.iter().any(|selector| selector.matches(server)) && self.fits(server)
    }

    /// Whether the selector looks for the running match that has a player, and nobody else is seated.
    pub(crate) fn is_rejoin(&self, selector: &Selector) -> bool {
        let Actions { counters, lists, .. } = &self.actions;
        let is_wanted = |value| selector.wanted_values().any(|(_, wanted)| wanted == value);
        selector.state == Wanted::Allocated
            && selector.wanted_values().next().is_some()
            && counters.values().all(|action| action.change.is_none_or(|change| change <= 0))
            && lists.values().flat_map(|action| &action.add).all(is_wanted)
    }

    /// The fleets that the selectors name, in order and once each.
    pub fn fleets(&self) -> Vec<&Text> {
        let named = self.selectors.iter().flat_map(|s| s.labels.named(FLEET_LABEL));
        Vec::from_iter(IndexSet::<_, RandomState>::from_iter(named))
    }

    /// Makes each selector that names no Fleet fit only the servers of these.
    pub fn keep_to_fleets(&mut self, fleets: &[Text]) {
        for Selector { labels, .. } in &mut self.selectors {
            if labels.named(FLEET_LABEL).next().is_none() {
                labels.match_expressions.push(LabelExpression {
                    key: Text::new_static(FLEET_LABEL),
                    operator: Operator::In,
                    values: fleets.to_vec(),
                });
            }
        }
    }
}

impl Ranking {
    /// Whether no priority tells the two apart.
    pub fn ties(&self, one: &Server, other: &Server) -> bool {
        self.priorities.iter().all(|priority| priority.rank(one) == priority.rank(other))
    }

    pub(crate) fn is_random(&self) -> bool {
        self.scheduling == Scheduling::Distributed && self.priorities.is_empty()
    }
}
