//! What a server must be like to match.

use std::fmt;

use muster_model::{LabelSelector, Map, NAME_LABEL, Problem, Server, State, Text};
use serde::{Deserialize, Serialize};

use crate::{Room, actions::entry};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Selector {
    pub state: Wanted,
    pub labels: LabelSelector,
    pub counters: Map<CounterTerm>,
    pub lists: Map<ListTerm>,
    /// No request sets this. The index does, for one whose actions need room.
    #[serde(skip)]
    pub room: Room,
}

/// The only two states that can be asked for. Reserved is not one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Wanted {
    #[default]
    Ready,
    Allocated,
}

impl From<Wanted> for State {
    fn from(wanted: Wanted) -> Self {
        match wanted {
            Wanted::Ready => Self::Ready,
            Wanted::Allocated => Self::Allocated,
        }
    }
}

/// An inclusive range. A maximum of 0 means none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bounds {
    pub min: i64,
    pub max: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CounterTerm {
    pub count: Bounds,
    pub available: Bounds,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ListTerm {
    pub contains: Option<Text>,
    pub available: Bounds,
}

impl Selector {
    pub fn matches(&self, server: &Server) -> bool {
        server.is(self.state.into())
            && self.labels.matches_by(|key| server.label(key))
            && self.counters.iter().all(|(key, term)| {
                server.status.counters.get(key).is_some_and(|counter| {
                    term.count.hold(counter.count) && term.available.hold(counter.available())
                })
            })
            && self.lists.iter().all(|(key, term)| {
                server.status.lists.get(key).is_some_and(|list| {
                    term.available.hold(list.counter().available())
                        && term.contains.as_ref().is_none_or(|value| list.values.contains(value))
                })
            })
            && self.room.is_on(server)
    }

    /// The lists that it looks in, each with the value that it looks for.
    pub fn wanted_values(&self) -> impl Iterator<Item = (&Text, &Text)> {
        self.lists.iter().filter_map(|(list, term)| Some((list, term.contains.as_ref()?)))
    }

    /// The servers that it chooses by name.
    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.labels.named(NAME_LABEL)
    }

    /// Whether it names a player or a server, so that no other will do.
    pub fn is_pinned(&self) -> bool {
        self.wanted_values().next().is_some() || self.names().next().is_some()
    }

    /// About how many times dearer it can be to match than a plain one.
    pub(crate) fn weight(&self) -> usize {
        let expressions =
            self.labels.match_expressions.iter().map(|term| 1 + term.values.len() / 8);
        let terms = self.labels.match_labels.len() + self.counters.len() + self.lists.len();
        1 + (terms + expressions.sum::<usize>() + self.room.terms()) / 4
    }

    pub fn check(&self) -> Result<(), Problem> {
        self.labels.check()?;
        for (key, term) in self.counters.iter() {
            let checked = term.count.check("Count").and(term.available.check("Available"));
            checked.map_err(|problem| problem.under(entry("counters", key)))?;
        }
        for (key, term) in self.lists.iter() {
            let checked = term.available.check("Available");
            checked.map_err(|problem| problem.under(entry("lists", key)))?;
        }
        Ok(())
    }
}

/// One line, for logs.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.state)?;
        for (key, value) in self.labels.match_labels.iter() {
            write!(f, " {key}={value}")?;
        }
        for term in &self.labels.match_expressions {
            write!(f, " {} {:?}({})", term.key, term.operator, term.values.join(","))?;
        }
        for (key, term) in self.counters.iter() {
            write!(f, " counters.{key}(count {}, available {})", term.count, term.available)?;
        }
        for (key, term) in self.lists.iter() {
            let contains = term.contains.as_ref().map(|value| format!(", contains {value}"));
            write!(
                f,
                " lists.{key}(available {}{})",
                term.available,
                contains.unwrap_or_default()
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.max {
            0 => write!(f, "{}..", self.min),
            max => write!(f, "{}..{max}", self.min),
        }
    }
}

impl Bounds {
    pub(crate) fn hold(self, value: i64) -> bool {
        value >= self.min && (self.max == 0 || value <= self.max)
    }

    fn check(self, of: &str) -> Result<(), Problem> {
        Problem::unless(self.min >= 0, format_args!("min{of}"), "must not be negative")?;
        Problem::unless(
            self.max == 0 || self.max >= self.min,
            format_args!("max{of}"),
            format_args!("must be 0, for no maximum, or at least min{of} ({})", self.min),
        )
    }
}
