//! The room that a strict request's actions need, without the values that they add.
//!
//! Every party has other players' ids and the same size. So with this in its selector, a request
//! shares a view with its like, and never walks past full servers.

use foldhash::HashSet;
use muster_model::{List, Map, Server, Text};

use crate::{Actions, CounterAction, ListAction};

/// The default needs nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Room {
    counters: Map<CounterAction>,
    lists: Map<ListRoom>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ListRoom {
    capacity: Option<i64>,
    /// `None` when the action adds nothing.
    new_values: Option<usize>,
}

impl Room {
    /// What `actions` need of a server that has none of their values yet.
    pub(crate) fn for_actions(actions: &Actions) -> Self {
        let lists =
            actions.lists.iter().map(|(key, action)| (key.clone(), ListRoom::new(action, &[])));
        Self { counters: actions.counters.clone(), lists: lists.collect() }
    }

    pub(crate) fn terms(&self) -> usize {
        self.counters.len() + self.lists.len()
    }

    pub(crate) fn is_on(&self, Server { status, .. }: &Server) -> bool {
        let counters = self.counters.iter().all(|(key, action)| {
            status.counters.get(key).is_some_and(|counter| action.fits_whole(*counter))
        });
        counters
            && self
                .lists
                .iter()
                .all(|(key, room)| status.lists.get(key).is_some_and(|l| room.is_in(l)))
    }
}

impl ListRoom {
    fn new(action: &ListAction, present: &[Text]) -> Self {
        let new_values = match &action.add[..] {
            [] => None,
            [one] => Some(usize::from(!present.contains(one))),
            several => {
                let mut new: HashSet<&Text> = several.iter().collect();
                present.iter().for_each(|value| _ = new.remove(value));
                Some(new.len())
            }
        };
        Self { capacity: action.capacity, new_values }
    }

    fn is_in(self, list: &List) -> bool {
        let capacity = usize::try_from(self.capacity.unwrap_or(list.capacity)).unwrap_or(0);
        let is_untouched = self.capacity.is_none() && self.new_values.is_none();
        is_untouched || list.values.len() + self.new_values.unwrap_or(0) <= capacity
    }
}

impl ListAction {
    pub(crate) fn fits_whole(&self, list: &List) -> bool {
        ListRoom::new(self, &list.values).is_in(list)
    }
}
