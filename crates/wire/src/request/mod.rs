//! From the bytes of an allocation request to a valid [`muster_selection::Request`].

pub(crate) mod spelling;
mod validate;

use muster_model::{FLEET_LABEL, Problem, Text};
use prost::Message;
use serde_json::Value;
use spelling::Unknown;
pub use validate::{validate, validate_within};

use crate::{
    allocation::{AllocationRequest, GameServerSelector},
    json, parts,
};

pub const MAX_REQUEST_BYTES: usize = 1 << 20;

/// Reads the body of a REST request.
pub fn parse_request(body: &[u8]) -> Result<AllocationRequest, Problem> {
    request_from_json(json::parse(body)?)
}

/// Reads a request in the service's spelling or the GameServerAllocation resource's.
pub fn request_from_json(value: Value) -> Result<AllocationRequest, Problem> {
    read(value, Unknown::Ignore)
}

/// Reads the `spec` of a GameServerAllocation, in which an unknown field is a mistake.
pub fn request_from_spec(spec: Value) -> Result<AllocationRequest, Problem> {
    read(spec, Unknown::Refuse)
}

fn read(mut value: Value, rule: Unknown) -> Result<AllocationRequest, Problem> {
    let unknown = spelling::normalise(&mut value, &json::descriptor::<AllocationRequest>(), rule)?;
    let request = json::read(&value)?;
    match unknown {
        Some(field) if is_unconstrained(&request) => Err(spelling::unconstrained(&field)),
        _ => Ok(request),
    }
}

/// Reads the message of a gRPC request.
pub fn decode_request(bytes: &[u8]) -> Result<AllocationRequest, Problem> {
    let request = AllocationRequest::decode(bytes).map_err(|error| Problem::new("", error))?;
    // Generated types drop unknown fields.
    let mut unknown = None;
    parts::for_each_field(bytes, &mut |message, number, content| {
        let problem = match (message.name(), number) {
            _ if message.get_field(number).is_some() => return true,
            ("GameServerSelector", 3) if content == [0] => return true,
            ("GameServerSelector", 3) => Problem::new("players", spelling::RETIRED_PLAYERS),
            ("AllocationRequest", _) if !is_unconstrained(&request) => return true,
            ("AllocationRequest", _) => spelling::unconstrained(&format!("field number {number}")),
            (name, _) => Problem::new(name, format!("has no field number {number}")),
        };
        unknown = Some(problem);
        false
    });
    unknown.map_or(Ok(request), Err)
}

/// The same bytes for every spelling of one request, wherever it is sent. Their hash is stored
/// with idempotency keys, so they must not change between releases.
pub fn canonical(request: &AllocationRequest) -> Vec<u8> {
    let metadata = request.metadata.as_ref().or(request.meta_patch.as_ref());
    let canonical = AllocationRequest {
        game_server_selectors: validate::selectors(request).map(|(_, s)| s.clone()).collect(),
        metadata: Some(metadata.cloned().unwrap_or_default()),
        scheduling: request.scheduling,
        priorities: request.priorities.clone(),
        counters: request.counters.clone(),
        lists: request.lists.clone(),
        ..AllocationRequest::default()
    };
    canonical.encode_to_vec()
}

/// The request for another cluster, with each selector that names no Fleet once for each of these.
/// It uses `matchLabels`, since an Agones that does not know `matchExpressions` would ignore them.
/// `None` if those copies would take it past what an allocator accepts.
pub fn kept_to_fleets(request: &AllocationRequest, fleets: &[Text]) -> Option<AllocationRequest> {
    let (mut count, mut bytes) = (0, request.encoded_len());
    for (_, selector) in validate::selectors(request) {
        let copies = if selector.match_labels.contains_key(FLEET_LABEL) { 1 } else { fleets.len() };
        count += copies;
        bytes += copies.saturating_sub(1) * selector.encoded_len();
    }
    if count > validate::MAX_SELECTORS || bytes > MAX_REQUEST_BYTES {
        return None;
    }
    let mut selectors = Vec::new();
    for (_, selector) in validate::selectors(request) {
        if selector.match_labels.contains_key(FLEET_LABEL) {
            selectors.push(selector.clone());
            continue;
        }
        for fleet in fleets {
            let mut narrowed = selector.clone();
            narrowed.match_labels.insert(FLEET_LABEL.into(), fleet.to_string());
            selectors.push(narrowed);
        }
    }
    Some(AllocationRequest {
        game_server_selectors: selectors,
        preferred_game_server_selectors: Vec::new(),
        required_game_server_selector: None,
        ..request.clone()
    })
}

/// The request with only the selectors that look for a player's running match.
pub fn only_rejoins(request: AllocationRequest) -> Result<AllocationRequest, Problem> {
    let valid = validate_within(&request, i64::MAX)?;
    let mut are_rejoins = valid.selectors.iter().map(|selector| valid.is_rejoin(selector));
    let kept = with_selectors(request, |selector| are_rejoins.next()?.then_some(selector));
    let has_any = !kept.game_server_selectors.is_empty();
    Problem::unless(has_any, "", "has no selector for a running match").map(|()| kept)
}

/// The request with what `change` makes of each selector. With none left, it asks for any server.
pub fn with_selectors(
    request: AllocationRequest,
    change: impl FnMut(GameServerSelector) -> Option<GameServerSelector>,
) -> AllocationRequest {
    let given = validate::selectors(&request).map(|(_, selector)| selector.clone());
    AllocationRequest {
        game_server_selectors: given.filter_map(change).collect(),
        preferred_game_server_selectors: Vec::new(),
        required_game_server_selector: None,
        ..request
    }
}

fn is_unconstrained(request: &AllocationRequest) -> bool {
    validate::selectors(request).all(|(_, selector)| selector.is_open())
}

#[cfg(test)]
mod tests;
