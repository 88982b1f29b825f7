//! An allocation request, once it is known to be valid.

use std::hash::{Hash, Hasher};

use muster_model::{Priority, RequestPriority, Scheduling, Server, Text};
use serde::{Deserialize, Serialize};

use crate::{Actions, CounterAction, ListAction, Selector, Wanted};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub namespace: Text,
    /// The first with any match wins.
    pub selectors: Vec<Selector>,
    pub ranking: Ranking,
    pub actions: Actions,
    pub handling: Handling,
    pub priority: RequestPriority,
}

/// Which actions must apply in full for a server to fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Handling {
    /// Those that seat players: added values and Increments.
    #[default]
    Seats,
    /// All of them.
    Strict,
    /// None, as in Agones, which cuts, clamps and skips.
    Lenient,
}

impl std::str::FromStr for Handling {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "seats" => Ok(Self::Seats),
            "strict" => Ok(Self::Strict),
            "lenient" => Ok(Self::Lenient),
            _ => Err("must be seats, strict or lenient"),
        }
    }
}

impl Handling {
    fn binds(self, seats_players: bool) -> bool {
        self == Self::Strict || (self == Self::Seats && seats_players)
    }
}

/// How one selector's matches are ordered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ranking {
    pub scheduling: Scheduling,
    pub priorities: Vec<Priority>,
}

impl Request {
    /// Whether a server that fits a selector can also take the actions.
    pub fn fits(&self, server: &Server) -> bool {
        let (counters, lists) = (&server.status.counters, &server.status.lists);
        self.binding_counters().all(|(key, a)| counters.get(key).is_some_and(|c| a.fits_whole(*c)))
            && self.binding_lists().all(|(key, a)| lists.get(key).is_some_and(|l| a.fits_whole(l)))
    }

    /// The actions on counters that must apply in full.
    pub fn binding_counters(&self) -> impl Iterator<Item = (&Text, &CounterAction)> {
        self.actions
            .counters
            .iter()
            .filter(|(_, action)| self.handling.binds(action.change > Some(0)))
    }

    pub fn binding_lists(&self) -> impl Iterator<Item = (&Text, &ListAction)> {
        self.actions.lists.iter().filter(|(_, action)| self.handling.binds(!action.add.is_empty()))
    }

    /// Whether a server can fit a selector and yet not the actions.
    pub fn needs_room(&self) -> bool {
        self.binding_counters().next().is_some() || self.binding_lists().next().is_some()
    }

    pub fn matches(&self, server: &Server) -> bool {
        self.selectors.iter().any(|selector| selector.matches(server)) && self.fits(server)
    }

    /// Whether the selector looks for the running match that has a player, and nobody else is seated.
    pub fn is_rejoin(&self, selector: &Selector) -> bool {
        let Actions { counters, lists, .. } = &self.actions;
        let is_wanted = |value| selector.wanted_values().any(|(_, wanted)| wanted == value);
        selector.state == Wanted::Allocated
            && selector.wanted_values().next().is_some()
            && counters.values().all(|action| action.change.is_none_or(|change| change <= 0))
            && lists.values().flat_map(|action| &action.add).all(is_wanted)
    }

    /// Hashes what decides which servers fit. The ids of the players that it seats do not.
    pub fn hash_shape(&self, hasher: &mut impl Hasher) {
        (&self.namespace, &self.selectors, self.priority).hash(hasher);
        if self.needs_room() {
            (self.handling, &self.actions.counters).hash(hasher);
            for (key, action) in self.actions.lists.iter() {
                (key, action.capacity, action.add.len()).hash(hasher);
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
