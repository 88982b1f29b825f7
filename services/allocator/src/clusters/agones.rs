//! Agones cuts a party to the room that a server has, and before 1.59 ignores `matchExpressions`. So
//! it is asked only for servers with room, and its reply is checked.

use std::collections::BTreeSet;

use muster_model::{LabelSelector, Problem, Server};
use muster_selection::Request;
use muster_wire::allocation::{AllocationRequest, GameServerSelector};

/// Why a grant cannot be told.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Misfit {
    #[error("its labels fit no selector; Agones ignores matchExpressions before 1.59")]
    Labels,
    #[error("it has no counter {0}")]
    Counter(String),
    #[error("its list {list} did not take {value}")]
    Seat { list: String, value: String },
}

/// `message` with each selector also asking for the room that the actions of `request` need. A reply
/// cannot show that a count was cut.
pub(super) fn with_room(message: AllocationRequest, request: &Request) -> AllocationRequest {
    muster_wire::with_selectors(message, |selector| ask_for_room(selector, request))
}

/// `None` if it only fits servers that lack the room.
fn ask_for_room(mut selector: GameServerSelector, request: &Request) -> Option<GameServerSelector> {
    let at_least = |min: &mut i64, max: i64, needed: i64| {
        *min = needed.max(*min);
        (max == 0 || max >= *min).then_some(())
    };
    for (key, action) in request.binding_counters() {
        let (term, by) = (selector.counters.entry(key.to_string()).or_default(), action.change);
        match (by.unwrap_or(0), action.capacity) {
            (by @ ..=0, _) => at_least(&mut term.min_count, term.max_count, by.saturating_neg())?,
            (by, None) => at_least(&mut term.min_available, term.max_available, by)?,
            (by, Some(capacity)) if capacity - by < term.min_count => return None,
            (by, Some(capacity)) if term.max_count == 0 || term.max_count > capacity - by => {
                term.max_count = capacity - by;
            }
            _ => {}
        }
    }
    // A selector that names a player may find the whole party seated already.
    if selector.lists.values().all(|term| term.contains_value.is_empty()) {
        for (key, action) in request.binding_lists().filter(|(_, a)| a.capacity.is_none()) {
            let term = selector.lists.entry(key.to_string()).or_default();
            let seats = BTreeSet::from_iter(&action.add).len() as i64;
            at_least(&mut term.min_available, term.max_available, seats)?;
        }
    }
    Some(selector)
}

/// `granted` is the server as the request's actions left it.
pub(super) fn check(request: &Request, granted: &Server) -> Result<(), Misfit> {
    let is_kept = |key: &str| !request.actions.labels.contains_key(key);
    let fits = |mut labels: LabelSelector| {
        labels.match_labels.retain(|key, _| is_kept(key));
        labels.match_expressions.retain(|term| is_kept(&term.key));
        labels.matches_by(|key| granted.label(key))
    };
    if !request.selectors.iter().any(|selector| fits(selector.labels.clone())) {
        return Err(Misfit::Labels);
    }
    for (key, _) in request.binding_counters() {
        granted.status.counters.get(key).ok_or_else(|| Misfit::Counter(Problem::quote(key)))?;
    }
    for (key, action) in request.binding_lists() {
        let listed = granted.status.lists.get(key).into_iter().flat_map(|list| &list.values);
        let settled = BTreeSet::from_iter(listed.chain(&action.delete));
        if let Some(lost) = action.add.iter().find(|value| !settled.contains(value)) {
            return Err(Misfit::Seat { list: Problem::quote(key), value: Problem::quote(lost) });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(body: Value) -> (AllocationRequest, Request) {
        let message = muster_wire::request_from_json(body).unwrap();
        (message.clone(), muster_wire::validate(&message).unwrap())
    }

    #[test]
    fn selectors_ask_for_the_room_that_the_party_needs() {
        let rejoin =
            json!({"gameServerState": "ALLOCATED", "lists": {"p": {"containsValue": "a"}}});
        let (message, request) = read(json!({
            "selectors": [rejoin, {"counters": {"c": {"maxAvailable": 2}}}, {}],
            "counters": {"c": {"action": "Increment", "amount": 3}},
            "lists": {"p": {"addValues": ["a", "b", "b"]}},
        }));
        let sent = muster_wire::validate(&with_room(message, &request)).unwrap();
        assert_eq!(
            Vec::from_iter(sent.selectors.iter().map(ToString::to_string)),
            [
                "Allocated counters.c(count 0.., available 3..) lists.p(available 0.., contains a)",
                "Ready counters.c(count 0.., available 3..) lists.p(available 2..)"
            ]
        );
    }

    #[test]
    fn a_grant_must_seat_everyone_and_fit_the_labels_that_the_request_did_not_set() {
        let term = json!({"key": "mode", "operator": "In", "values": ["duel"]});
        let (_, request) = read(json!({
            "selectors": [{"matchLabels": {"free": "yes"}, "matchExpressions": [term]}],
            "metadata": {"labels": {"free": "no"}},
            "lists": {"p": {"addValues": ["a", "b"]}},
        }));
        let verdict = |mode: &str, values: &[&str]| {
            let metadata = json!({"labels": {"free": "no", "mode": mode}});
            let server =
                json!({"metadata": metadata, "status": {"lists": {"p": {"values": values}}}});
            check(&request, &serde_json::from_value(server).unwrap()).map_err(|why| why.to_string())
        };
        assert_eq!(verdict("duel", &["z", "a", "b"]), Ok(()));
        assert_eq!(verdict("duel", &["z", "a"]), Err(r#"its list "p" did not take "b""#.into()));
        assert_eq!(verdict("melee", &["a", "b"]), Err(Misfit::Labels.to_string()));
    }
}
