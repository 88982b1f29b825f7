//! Says why nothing matched, from counts that the index already has.

use std::sync::Arc;

use muster_model::{FLEET_LABEL, Fleet, Problem, TallyKind, Text};
use muster_selection::{Census, Index, Request};

use crate::outcome::Explanation;

/// gRPC carries these in a header, which many clients cap at 8 KiB.
pub(crate) const MOST_EXPLANATIONS: usize = 4;

/// One explanation for each fleet that the request names, or one for its namespace. `known` are
/// those of its fleets that exist.
pub(crate) fn explain(index: &Index, request: &Request, known: &[Arc<Fleet>]) -> Vec<Explanation> {
    let one = |name| {
        let fleet = known.iter().find(|fleet| Some(&fleet.meta.name) == name);
        let hint = fleet.and_then(|fleet| missing_key(request, fleet));
        explanation(&request.namespace, name, index.census(&request.namespace, name), hint)
    };
    match request.fleets().as_slice() {
        [] => vec![one(None)],
        fleets => fleets.iter().take(MOST_EXPLANATIONS).map(|fleet| one(Some(fleet))).collect(),
    }
}

/// A counter or list that the request wants of a fleet whose servers are made without it.
fn missing_key(request: &Request, Fleet { meta, template, .. }: &Fleet) -> Option<String> {
    let selectors = request.selectors.iter();
    let mut selectors = selectors.filter(|s| s.labels.required(FLEET_LABEL) == Some(&meta.name));
    let (kind, key) = selectors.find_map(|selector| {
        let counter = selector.counters.keys().find(|key| !template.counters.contains_key(*key));
        let list = selector.lists.keys().find(|key| !template.lists.contains_key(*key));
        counter.map(|key| (TallyKind::Counter, key)).or(list.map(|key| (TallyKind::List, key)))
    })?;
    Some(format!("the Fleet's template has no {kind} {}", Problem::quote(key)))
}

fn explanation(
    namespace: &Text,
    fleet: Option<&Text>,
    census: Option<&Census>,
    hint: Option<String>,
) -> Explanation {
    let none = Census::default();
    let census = census.unwrap_or(&none);
    let subject = match fleet {
        Some(fleet) => format!("fleet {fleet} in namespace {namespace}"),
        None => format!("namespace {namespace}"),
    };
    let mut facts = vec![
        ("namespace".to_owned(), namespace.to_string()),
        ("summary".to_owned(), format!("{subject} has {census}")),
    ];
    facts.extend(fleet.map(|fleet| ("fleet".to_owned(), fleet.to_string())));
    facts.extend(census.states().map(|(state, count)| (state.to_string(), count.to_string())));
    let hints = Vec::from_iter(hint.as_deref().into_iter().chain(census.hints()));
    if !hints.is_empty() {
        facts.push(("hint".to_owned(), hints.join("; ")));
    }
    let reason = if census.is_empty() { "NO_SERVERS" } else { "NO_MATCH" };
    Explanation { reason: reason.to_owned(), facts: facts.into_iter().collect() }
}
