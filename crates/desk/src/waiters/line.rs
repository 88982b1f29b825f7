//! Tickets that wait, arranged so that a server meets only those that it might fit.
//!
//! Each selector hangs on one *hook*: its namespace and state, with a list value or a label that
//! it needs, whichever has the fewest other selectors. Under a hook, equal selectors are tried once for all their tickets.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
    ops::Bound::{Excluded, Unbounded},
    time::Instant,
};

use foldhash::{HashMap, fast::RandomState};
use muster_model::{FLEET_LABEL, NAME_LABEL, Server, State, Text};
use muster_selection::{Selector, Wanted};

use crate::{
    TicketId,
    ticket::{Place, Ticket},
};

/// How many of a selector's needs are considered for its hook.
const MOST_NEEDS: usize = 8;

#[derive(Default)]
pub(super) struct Line {
    tickets: BTreeMap<Place, Waiter>,
    places: HashMap<TicketId, Place>,
    deadlines: BTreeSet<(Instant, TicketId)>,
    /// By the hash of a hook. A collision costs only time.
    hooks: HashMap<u64, HashMap<Selector, BTreeSet<Place>>>,
    hasher: RandomState,
    /// How many selectors hang on a list value. With none, a server's lists need not be read.
    on_values: usize,
}

struct Waiter {
    ticket: Ticket,
    until: Instant,
    /// Those of its selectors, from the first, that hang on one.
    hooks: Vec<Hook>,
}

struct Hook {
    hash: u64,
    is_value: bool,
}

#[derive(Hash)]
enum Need<'a> {
    Nothing,
    Label(&'a str, &'a Text),
    Value(&'a Text, &'a Text),
}

impl<'a> Need<'a> {
    /// All that a selector needs, with what is likely to be rarest first.
    fn all_of(selector: &'a Selector) -> impl Iterator<Item = Self> {
        let values = selector.wanted_values().map(|(list, value)| Self::Value(list, value));
        let fleet =
            selector.labels.required(FLEET_LABEL).map(|name| Self::Label(FLEET_LABEL, name));
        let labels = selector.labels.required_labels().map(|(key, value)| Self::Label(key, value));
        values.chain(fleet).chain(labels).take(MOST_NEEDS)
    }
}

impl Line {
    pub fn is_empty(&self) -> bool {
        self.tickets.is_empty()
    }

    pub fn tickets(&self) -> impl ExactSizeIterator<Item = &Ticket> {
        self.tickets.values().map(|waiter| &waiter.ticket)
    }

    pub fn last(&self) -> Option<&Ticket> {
        self.tickets.values().next_back().map(|waiter| &waiter.ticket)
    }

    /// When the first wait ends.
    pub fn first_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(until, _)| *until)
    }

    /// A ticket whose wait ends by then.
    pub fn due_by(&self, time: Instant) -> Option<TicketId> {
        self.deadlines.first().filter(|(until, _)| *until <= time).map(|(_, id)| *id)
    }

    pub fn get(&self, id: TicketId) -> Option<&Ticket> {
        self.tickets.get(self.places.get(&id)?).map(|waiter| &waiter.ticket)
    }

    /// Its first `hooked` selectors will be offered servers.
    pub fn insert(&mut self, ticket: Ticket, until: Instant, hooked: usize) {
        let mut hooks = Vec::new();
        for selector in ticket.request().selectors.iter().take(hooked) {
            let hook = self.emptiest_hook(&ticket.request().namespace, selector);
            self.on_values += usize::from(hook.is_value);
            let selectors = self.hooks.entry(hook.hash).or_default();
            selectors.entry(selector.clone()).or_default().insert(ticket.place());
            hooks.push(hook);
        }
        self.deadlines.insert((until, ticket.id()));
        self.places.insert(ticket.id(), ticket.place());
        self.tickets.insert(ticket.place(), Waiter { ticket, until, hooks });
    }

    fn emptiest_hook(&self, namespace: &Text, selector: &Selector) -> Hook {
        let hook = |need| Hook {
            is_value: matches!(need, Need::Value(..)),
            hash: self.hasher.hash_one((namespace, selector.state, need)),
        };
        let others = |hook: &Hook| match self.hooks.get(&hook.hash) {
            Some(selectors) if !selectors.contains_key(selector) => selectors.len(),
            _ => 0,
        };
        Need::all_of(selector).map(hook).min_by_key(others).unwrap_or_else(|| hook(Need::Nothing))
    }

    pub fn remove(&mut self, id: TicketId) -> Option<Ticket> {
        let Waiter { ticket, until, hooks } = self.tickets.remove(&self.places.remove(&id)?)?;
        self.deadlines.remove(&(until, id));
        for (selector, Hook { hash: hook, is_value }) in
            ticket.request().selectors.iter().zip(hooks)
        {
            self.on_values -= usize::from(is_value);
            let Some(selectors) = self.hooks.get_mut(&hook) else { continue };
            if selectors
                .get_mut(selector)
                .is_some_and(|all| all.remove(&ticket.place()) && all.is_empty())
            {
                selectors.remove(selector);
            }
            if selectors.is_empty() {
                self.hooks.remove(&hook);
            }
        }
        Some(ticket)
    }

    /// The first ticket `after` this place that the server fits.
    pub fn first_for(&self, server: &Server, after: Option<Place>) -> Option<&Ticket> {
        let fitting = |place| {
            let ticket = &self.tickets.get(place)?.ticket;
            let request = ticket.request();
            (request.namespace == server.meta.namespace && request.fits(server)).then_some(ticket)
        };
        let rest = (after.map_or(Unbounded, Excluded), Unbounded);
        let matching = self.hooked_by(server).filter(|(selector, _)| selector.matches(server));
        matching.filter_map(|(_, all)| all.range(rest).find_map(fitting)).min_by_key(|t| t.place())
    }

    /// The selectors on the hooks that a server reaches.
    fn hooked_by(&self, server: &Server) -> impl Iterator<Item = (&Selector, &BTreeSet<Place>)> {
        let state = match server.status.state {
            State::Ready => Some(Wanted::Ready),
            State::Allocated => Some(Wanted::Allocated),
            _ => None,
        };
        let labels = server.meta.labels.iter().map(|(key, value)| Need::Label(key, value));
        let lists = server.status.lists.iter().filter(|_| self.on_values > 0);
        let values =
            lists.flat_map(|(key, list)| list.values.iter().map(move |v| Need::Value(key, v)));
        let needs =
            labels.chain(values).chain([Need::Label(NAME_LABEL, &server.meta.name), Need::Nothing]);
        let hooks = needs.map_while(move |need| {
            Some(self.hasher.hash_one((&server.meta.namespace, state?, need)))
        });
        hooks.filter_map(|hook| self.hooks.get(&hook)).flatten()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use muster_model::Map;
    use muster_selection::Request;

    use super::*;
    use crate::{Order, ticket::Purpose};

    #[test]
    fn a_server_meets_few_of_the_waiters_for_other_lobbies_of_its_fleet() {
        let labels = |lobby: u64| {
            Map::from_iter([(FLEET_LABEL, "arena"), ("build", "7"), ("lobby", &lobby.to_string())])
        };
        let (mut line, now) = (Line::default(), Instant::now());
        for lobby in 0..1000 {
            let mut selector = Selector::default();
            selector.labels.match_labels = labels(lobby);
            let request = Arc::new(Request { selectors: vec![selector], ..Request::default() });
            let order = Order { request, ..Order::default() };
            line.insert(Ticket::new(TicketId(lobby), Purpose::Allocate, order, 0, now), now, 1);
        }
        let mut server = Server::default();
        server.status.state = State::Ready;
        server.meta.labels = labels(500);
        assert_eq!(line.hooked_by(&server).count(), 3);
        assert_eq!(line.first_for(&server, None).unwrap().id(), TicketId(500));
        (0..1000).for_each(|lobby| _ = line.remove(TicketId(lobby)));
        assert!(line.hooks.is_empty());
    }
}
