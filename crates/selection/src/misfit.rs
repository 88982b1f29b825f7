//! Says which term of a request no server meets.

use std::collections::BTreeSet;

use muster_model::{Counter, FLEET_LABEL, Problem, Server, TallyKind, Text, near};

use crate::{Bounds, Request, Selector};

/// How many of the values that servers do have are named.
const MOST_VALUES: usize = 3;

/// The first term that leaves none of `servers`, as in "none with build=7 (they have 41)". They
/// are all in the selector's state. `None` if there are none to begin with, or some fit.
pub fn misfit(request: &Request, selector: &Selector, servers: Vec<&Server>) -> Option<String> {
    let mut sieve = Sieve { left: Some(servers).filter(|servers| !servers.is_empty())?, met: None };
    let sifted = sieve.labels(selector).and_then(|()| sieve.tallies(selector));
    sifted.and_then(|()| sieve.actions(request)).err()
}

/// Why a server could not take the request's actions even if it were empty, if it could not.
pub fn too_large(request: &Request, server: &Server) -> Option<String> {
    let counters = request.binding_counters().filter_map(|(key, action)| {
        Some((TallyKind::Counter, key, action.change?, action.capacity))
    });
    let lists = request.binding_lists().map(|(key, action)| {
        (TallyKind::List, key, BTreeSet::from_iter(&action.add).len() as i64, action.capacity)
    });
    counters.chain(lists).find_map(|(kind, key, seats, new_capacity)| {
        let capacity = new_capacity.unwrap_or(server.tally(kind, key)?.capacity);
        (seats > capacity).then(|| {
            format!(
                "it needs {seats} of {kind} {}, whose capacity is {capacity}",
                Problem::quote(key)
            )
        })
    })
}

struct Sieve<'a> {
    left: Vec<&'a Server>,
    /// The last term that put some servers out, and left others.
    met: Option<String>,
}

impl Sieve<'_> {
    /// `they_have` says what the servers that were left have instead.
    fn keep(
        &mut self,
        term: String,
        meets: impl Fn(&Server) -> bool,
        they_have: impl FnOnce(&[&Server]) -> String,
    ) -> Result<(), String> {
        let kept = Vec::from_iter(self.left.iter().copied().filter(|server| meets(server)));
        if kept.is_empty() {
            let among = self.met.as_ref().map(|met| format!("{} with {met}, ", self.left.len()));
            let (among, instead) = (among.unwrap_or_default(), they_have(&self.left));
            return Err(format!("{among}none with {term} ({instead})"));
        }
        if kept.len() < self.left.len() {
            self.met = Some(term);
        }
        self.left = kept;
        Ok(())
    }

    fn labels(&mut self, Selector { labels, .. }: &Selector) -> Result<(), String> {
        for (key, value) in labels.match_labels.iter().filter(|(key, _)| *key != FLEET_LABEL) {
            let meets = |server: &Server| server.label(key) == Some(value);
            self.keep(format!("{key}={value}"), meets, |left| label_values(left, key))?;
        }
        for term in &labels.match_expressions {
            let listed = Some(some_of(&term.values)).filter(|values| !values.is_empty());
            let listed = listed.map(|values| format!(" ({values})")).unwrap_or_default();
            let meets = |server: &Server| term.admits(server.label(&term.key));
            let name = format!("{} {:?}{listed}", term.key, term.operator);
            self.keep(name, meets, |left| label_values(left, &term.key))?;
        }
        Ok(())
    }

    fn tallies(&mut self, Selector { counters, lists, .. }: &Selector) -> Result<(), String> {
        for (key, term) in counters.iter() {
            self.bounds(TallyKind::Counter, key, "taken", term.count, |tally| tally.count)?;
            self.bounds(TallyKind::Counter, key, "free", term.available, Counter::available)?;
        }
        for (key, term) in lists.iter() {
            self.bounds(TallyKind::List, key, "free", term.available, Counter::available)?;
            let Some(value) = &term.contains else { continue };
            let meets =
                |s: &Server| s.status.lists.get(key).is_some_and(|l| l.values.contains(value));
            let name = format!("{} in list {}", Problem::quote(value), Problem::quote(key));
            self.keep(name, meets, |_| "it has left, or its match has ended".into())?;
        }
        Ok(())
    }

    fn has(&mut self, kind: TallyKind, key: &Text) -> Result<(), String> {
        let they_have = |left: &[&Server]| {
            let keys = BTreeSet::from_iter(left.iter().flat_map(|server| match kind {
                TallyKind::Counter => Vec::from_iter(server.status.counters.keys()),
                TallyKind::List => Vec::from_iter(server.status.lists.keys()),
            }));
            if keys.is_empty() {
                format!("they have no {kind}")
            } else {
                format!("they have {}", some_of(keys))
            }
        };
        let name = format!("a {kind} {}", Problem::quote(key));
        self.keep(name, |server| server.tally(kind, key).is_some(), they_have)
    }

    fn bounds(
        &mut self,
        kind: TallyKind,
        key: &Text,
        what: &str,
        bounds: Bounds,
        measure: fn(Counter) -> i64,
    ) -> Result<(), String> {
        self.has(kind, key)?;
        let wanted = match bounds {
            Bounds { min, max: 0 } => format!("at least {min}"),
            Bounds { min, max } => format!("{min} to {max}"),
        };
        let amount = |server: &Server| server.tally(kind, key).map(measure);
        let meets = |server: &Server| amount(server).is_some_and(|amount| bounds.hold(amount));
        let name = format!("{wanted} {what} in {kind} {}", Problem::quote(key));
        self.keep(name, meets, |left| format!("they have {}", range(left, amount)))
    }

    fn actions(&mut self, request @ Request { actions, .. }: &Request) -> Result<(), String> {
        let counters = request.binding_counters().map(|(key, _)| (TallyKind::Counter, key));
        for (kind, key) in
            counters.chain(request.binding_lists().map(|(key, _)| (TallyKind::List, key)))
        {
            self.has(kind, key)?;
            let meets = |Server { status, .. }: &Server| match kind {
                TallyKind::Counter => (actions.counters.get(key).zip(status.counters.get(key)))
                    .is_some_and(|(action, counter)| action.fits_whole(*counter)),
                TallyKind::List => (actions.lists.get(key).zip(status.lists.get(key)))
                    .is_some_and(|(action, list)| action.fits_whole(list)),
            };
            let free = |server: &Server| server.tally(kind, key).map(Counter::available);
            let name = format!("room for the whole action on {kind} {}", Problem::quote(key));
            self.keep(name, meets, |left| format!("they have {} free", range(left, free)))?;
        }
        Ok(())
    }
}

fn label_values(servers: &[&Server], key: &Text) -> String {
    let values = BTreeSet::from_iter(servers.iter().filter_map(|s| s.label(key)));
    if !values.is_empty() {
        return format!("they have {}", some_of(values));
    }
    let keys = servers.iter().take(MOST_VALUES).flat_map(|server| server.meta.labels.keys());
    match near(key, keys.map(Text::as_str)) {
        Some(near) => format!("they have no such label; did you mean {near}?"),
        None => "they have no such label".into(),
    }
}

fn some_of<'a>(texts: impl IntoIterator<Item = &'a Text>) -> String {
    let mut texts = texts.into_iter().map(Text::as_str);
    let named = Vec::from_iter(texts.by_ref().take(MOST_VALUES)).join(", ");
    match texts.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

fn range(servers: &[&Server], amount: impl Fn(&Server) -> Option<i64>) -> String {
    let amounts = || servers.iter().filter_map(|server| amount(server));
    match (amounts().min().unwrap_or(0), amounts().max().unwrap_or(0)) {
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("{least} to {most}"),
    }
}
