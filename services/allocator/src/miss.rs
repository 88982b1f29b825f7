//! Says why nothing matched, from counts that the index already has.

use muster_model::Text;
use muster_selection::{Census, Index, Request};

use crate::outcome::Explanation;

/// gRPC carries these in a header, which many clients cap at 8 KiB.
pub(crate) const MOST_EXPLANATIONS: usize = 4;

/// One explanation for each fleet that the request names, or one for its namespace.
pub(crate) fn explain(index: &Index, request: &Request) -> Vec<Explanation> {
    let one =
        |fleet| explanation(&request.namespace, fleet, index.census(&request.namespace, fleet));
    match request.fleets().as_slice() {
        [] => vec![one(None)],
        fleets => fleets.iter().take(MOST_EXPLANATIONS).map(|fleet| one(Some(fleet))).collect(),
    }
}

fn explanation(namespace: &Text, fleet: Option<&Text>, census: Option<&Census>) -> Explanation {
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
    let hints = census.hints();
    if !hints.is_empty() {
        facts.push(("hint".to_owned(), hints.join("; ")));
    }
    let reason = if census.is_empty() { "NO_SERVERS" } else { "NO_MATCH" };
    Explanation { reason: reason.to_owned(), facts: facts.into_iter().collect() }
}
