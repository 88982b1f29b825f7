//! What is asked for. Each party adds its own name to the list `players`, so a server's list says
//! whose it is.

use std::sync::Arc;

use fastrand::Rng;
use muster_model::{FLEET_LABEL, KeyReceipt, Map, Scheduling, Text};
use muster_selection::{Bounds, CounterAction, ListAction, ListTerm, Request, Selector, Wanted};

use crate::weather::{SECOND, Time};

pub type PartyId = usize;

pub struct Party {
    pub request: Arc<Request>,
    /// Only a party with a key asks more than once.
    pub key: Option<KeyReceipt>,
    pub wants_whole_server: bool,
    pub wait: Option<Time>,
    pub attempts_left: u32,
    /// Whether it has asked for a release or, having no key, hung up.
    pub has_cancelled: bool,
    /// When it was first told that this server was released.
    pub released: Option<(Time, Text)>,
}

pub fn party_of(player: &Text) -> PartyId {
    player.parse().unwrap()
}

impl Party {
    pub fn new(id: PartyId, rng: &mut Rng) -> Self {
        let (wants_whole_server, names_no_room) = (rng.u8(..4) == 0, rng.bool());
        let selector = |fleet: &str, state| {
            let mut selector = Selector { state, ..Selector::default() };
            selector.labels.match_labels = Map::from_iter([(FLEET_LABEL, fleet)]);
            let free = ListTerm { contains: None, available: Bounds { min: 1, max: 0 } };
            selector.lists = Map::from_iter((!names_no_room).then_some(("players", free)));
            selector
        };
        let selectors = match wants_whole_server {
            true => vec![selector("solo", Wanted::Ready)],
            false => vec![selector("shared", Wanted::Allocated), selector("shared", Wanted::Ready)],
        };
        let mut request = Request { selectors, ..Request::default() };
        let join = ListAction { add: vec![id.to_string().into()], ..ListAction::default() };
        request.actions.lists = Map::from_iter([("players", join)]);
        let count = CounterAction { capacity: None, change: Some(1) };
        request.actions.counters = Map::from_iter([("joins", count)]);
        if rng.u8(..5) == 0 {
            request.actions.annotations = Map::from_iter([("match", id.to_string())]);
            request.ranking.scheduling = Scheduling::Distributed;
        }
        request.priority = rng.choice([0, 0, 3, 9]).unwrap().try_into().unwrap();
        let key = rng.bool().then_some(KeyReceipt { hash: id as u128, fingerprint: 1 });
        Self {
            request: Arc::new(request),
            key,
            wants_whole_server,
            wait: (rng.u8(..4) == 0).then(|| rng.u64(..5 * SECOND)),
            attempts_left: if key.is_some() { 6 } else { 1 },
            has_cancelled: false,
            released: None,
        }
    }
}
