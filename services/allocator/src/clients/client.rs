//! One client of the list: its rights, its rate, and what it holds.

use std::sync::Arc;

use governor::{DefaultDirectRateLimiter, Quota};
use muster_model::{FLEET_LABEL, Meta, Name, Server, Text, clients::ClientSpec, rule::Rulebook};
use muster_selection::Request;
use serde::{Deserialize, Serialize};

use super::{Held, HeldBytes};
use crate::outcome::Failure;

pub(crate) struct Client {
    pub spec: ClientSpec,
    pub scope: Arc<Scope>,
    pub bytes: HeldBytes,
    pub waiters: Arc<Held>,
    rates: Option<Arc<Rates>>,
}

/// The namespaces and Fleets that a client may use. `None` is all.
#[derive(Hash, Serialize, Deserialize)]
pub(crate) struct Scope {
    namespaces: Option<Vec<Text>>,
    fleets: Option<Vec<Text>>,
}

impl Scope {
    pub fn has_server(&self, server: &Server, book: &Rulebook) -> bool {
        let names = server.fleet_name().into_iter().flat_map(|own| {
            Vec::from_iter(book.upward_from(&own).map(|(name, _)| name).chain([own.clone()]))
        });
        self.fleets.as_ref().is_none_or(|all| { names }.any(|fleet| all.contains(&fleet.name)))
    }

    pub fn has(&self, fleet: &Meta) -> bool {
        self.namespaces.as_ref().is_none_or(|all| all.contains(&fleet.namespace))
            && self.fleets.as_ref().is_none_or(|all| all.contains(&fleet.name))
    }
}

/// A client that is at its rate can still give servers back, and ask about them.
struct Rates {
    allocations: DefaultDirectRateLimiter,
    releases: DefaultDirectRateLimiter,
    questions: DefaultDirectRateLimiter,
    searches: DefaultDirectRateLimiter,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operation {
    Allocate,
    Release,
    /// A lookup, or another cluster's question about room.
    Ask,
    Search,
}

impl Client {
    /// `before` is the same client in the last list, whose requests may still be in progress.
    pub fn new(spec: ClientSpec, before: Option<&Self>) -> Self {
        let rates = match before.filter(|before| before.spec.per_second == spec.per_second) {
            Some(before) => before.rates.clone(),
            None => spec.per_second.map(|per_second| {
                let limiter = || DefaultDirectRateLimiter::direct(Quota::per_second(per_second));
                Arc::new(Rates {
                    allocations: limiter(),
                    releases: limiter(),
                    questions: limiter(),
                    searches: limiter(),
                })
            }),
        };
        Self {
            bytes: before.map(|before| before.bytes.clone()).unwrap_or_default(),
            waiters: before.map(|before| before.waiters.clone()).unwrap_or_default(),
            scope: Arc::new(Scope {
                namespaces: spec.namespaces.clone(),
                fleets: spec.fleets.clone(),
            }),
            spec,
            rates,
        }
    }

    pub fn check_rate(&self, operation: Operation) -> Result<(), Failure> {
        let (Some(rates), Some(rate)) = (&self.rates, self.spec.per_second) else { return Ok(()) };
        let limiter = match operation {
            Operation::Allocate => &rates.allocations,
            Operation::Release => &rates.releases,
            Operation::Ask => &rates.questions,
            Operation::Search => &rates.searches,
        };
        let over = |_| self.over(&format!("rate of {rate} a second on this replica"));
        limiter.check().map_err(over)
    }

    pub fn over(&self, what: &str) -> Failure {
        Failure::Limited(format!("client {} is over its {what}", self.spec.name))
    }

    /// Refuses a request that names what is not the client's, and keeps the rest to what is.
    pub fn confine(&self, request: &mut Request, book: &Rulebook) -> Result<(), Failure> {
        self.check_namespace(&request.namespace)?;

        let Some(permitted) = &self.spec.fleets else { return Ok(()) };
        // The right to a Fleet is one to those that stand in for it.
        let is_permitted = |fleet: &Text| {
            let name = Name::new(request.namespace.clone(), fleet.clone());
            permitted.contains(fleet)
                || book.upward_from(&name).any(|(one, _)| permitted.contains(&one.name))
        };
        if let Some(fleet) = request.fleets().into_iter().find(|fleet| !is_permitted(fleet)) {
            return Err(self.forbid(&format!("use Fleet {fleet}"), "Fleets", permitted));
        }
        if request.actions.labels.contains_key(FLEET_LABEL) {
            return Err(self.forbid(&format!("set the label {FLEET_LABEL}"), "Fleets", permitted));
        }
        request.keep_to_fleets(permitted);
        Ok(())
    }

    pub fn check_namespace(&self, namespace: &Text) -> Result<(), Failure> {
        match &self.spec.namespaces {
            Some(permitted) if !permitted.contains(namespace) => {
                Err(self.forbid(&format!("use namespace {namespace}"), "namespaces", permitted))
            }
            _ => Ok(()),
        }
    }

    fn forbid(&self, deed: &str, kind: &str, permitted: &[Text]) -> Failure {
        let (name, permitted) = (&self.spec.name, permitted.join(", "));
        Failure::Forbidden(muster_model::cut(format_args!(
            "client {name} may not {deed}; its {kind} are {permitted}"
        )))
    }
}
