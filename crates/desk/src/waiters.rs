//! Tickets that wait, arranged so that a server meets only those that it might fit.
//!
//! Each selector hangs on one *hook*: its namespace and state, with a list value or a label that
//! it needs. Under a hook, equal selectors are tried once for all their tickets.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
    time::Instant,
};

use foldhash::{HashMap, fast::RandomState};
use muster_model::{FLEET_LABEL, Server, State, Text};
use muster_selection::{Selector, Wanted};

use crate::{TicketId, ticket::Ticket};

#[derive(Default)]
pub(crate) struct Waiters {
    /// In order of arrival.
    tickets: BTreeMap<TicketId, Waiter>,
    deadlines: BTreeSet<(Instant, TicketId)>,
    /// By the hash of a hook. A collision costs only time.
    hooks: HashMap<u64, HashMap<Selector, BTreeSet<TicketId>>>,
    hasher: RandomState,
    /// How many selectors hang on a list value. With none, a server's lists need not be read.
    on_values: usize,
}

struct Waiter {
    ticket: Ticket,
    until: Instant,
    /// How many of its selectors, from the first, hang on hooks.
    hooked: usize,
}

#[derive(Hash)]
enum Need<'a> {
    Nothing,
    Label(&'a str, &'a Text),
    Value(&'a Text, &'a Text),
}

impl<'a> Need<'a> {
    /// The rarest thing that a selector needs.
    fn of(selector: &'a Selector) -> Self {
        let value = selector.wanted_values().next().map(|(list, value)| Self::Value(list, value));
        let fleet =
            selector.labels.required(FLEET_LABEL).map(|name| Self::Label(FLEET_LABEL, name));
        let label = selector.labels.required_labels().next().map(|(k, v)| Self::Label(k, v));
        value.or(fleet).or(label).unwrap_or(Self::Nothing)
    }
}

impl Waiters {
    pub fn len(&self) -> usize {
        self.tickets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tickets.is_empty()
    }

    pub fn tickets(&self) -> impl Iterator<Item = &Ticket> {
        self.tickets.values().map(|waiter| &waiter.ticket)
    }

    /// The ticket whose wait ends first, and when.
    pub fn first_deadline(&self) -> Option<(Instant, TicketId)> {
        self.deadlines.first().copied()
    }

    pub fn insert(&mut self, ticket: Ticket, until: Instant, hooked: usize) {
        for selector in ticket.request.selectors.iter().take(hooked) {
            let need = Need::of(selector);
            self.on_values += usize::from(matches!(need, Need::Value(..)));
            let hook = self.hasher.hash_one((&ticket.request.namespace, selector.state, need));
            self.hooks
                .entry(hook)
                .or_default()
                .entry(selector.clone())
                .or_default()
                .insert(ticket.id);
        }
        self.deadlines.insert((until, ticket.id));
        self.tickets.insert(ticket.id, Waiter { ticket, until, hooked });
    }

    pub fn remove(&mut self, id: TicketId) -> Option<Ticket> {
        let Waiter { ticket, until, hooked } = self.tickets.remove(&id)?;
        self.deadlines.remove(&(until, id));
        for selector in ticket.request.selectors.iter().take(hooked) {
            let need = Need::of(selector);
            self.on_values -= usize::from(matches!(need, Need::Value(..)));
            let hook = self.hasher.hash_one((&ticket.request.namespace, selector.state, need));
            let Some(selectors) = self.hooks.get_mut(&hook) else { continue };
            if selectors.get_mut(selector).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                selectors.remove(selector);
            }
            if selectors.is_empty() {
                self.hooks.remove(&hook);
            }
        }
        Some(ticket)
    }

    /// False only if no ticket fits the server. It tries no selector.
    pub fn may_want(&self, server: &Server) -> bool {
        !self.is_empty() && self.hooked_by(server).next().is_some()
    }

    /// The oldest ticket from `from` on that the server fits.
    pub fn first_for(&self, server: &Server, from: TicketId) -> Option<TicketId> {
        let fits = |id: &TicketId| {
            self.tickets.get(id).is_some_and(|Waiter { ticket: Ticket { request, .. }, .. }| {
                request.namespace == server.meta.namespace && request.fits(server)
            })
        };
        let matching = self.hooked_by(server).filter(|(selector, _)| selector.matches(server));
        matching.filter_map(|(_, ids)| ids.range(from..).copied().find(fits)).min()
    }

    /// The selectors on the hooks that a server reaches.
    fn hooked_by(&self, server: &Server) -> impl Iterator<Item = (&Selector, &BTreeSet<TicketId>)> {
        let state = match server.status.state {
            State::Ready => Some(Wanted::Ready),
            State::Allocated => Some(Wanted::Allocated),
            _ => None,
        };
        let labels = server.meta.labels.iter().map(|(key, value)| Need::Label(key, value));
        let lists = server.status.lists.iter().filter(|_| self.on_values > 0);
        let values =
            lists.flat_map(|(key, list)| list.values.iter().map(move |v| Need::Value(key, v)));
        let needs = labels.chain(values).chain([Need::Nothing]);
        let hooks = needs.map_while(move |need| {
            Some(self.hasher.hash_one((&server.meta.namespace, state?, need)))
        });
        hooks.filter_map(|hook| self.hooks.get(&hook)).flatten()
    }
}
