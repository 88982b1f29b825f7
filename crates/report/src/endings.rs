//! The servers that have ended lately, as they last were.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use foldhash::HashMap;
use jiff::Timestamp;
use muster_fleet::ServerEvent;
use muster_model::{RECLAIMED, Server, State, Uid};
use serde::{Deserialize, Serialize};

const KEPT_FOR: Duration = Duration::from_hours(1);
/// Of those that played or failed, and as many again of the others.
const MOST: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub time: Timestamp,
    pub how: String,
}

#[derive(Clone)]
pub struct Ended {
    pub server: Arc<Server>,
    pub time: Timestamp,
    /// The state that it ended in, or was deleted in.
    pub state: State,
}

#[derive(Default)]
pub struct Endings {
    by_uid: HashMap<Uid, Ended>,
    /// Oldest first. A scale-down must not push out a crash.
    notable: VecDeque<Uid>,
    others: VecDeque<Uid>,
}

impl Endings {
    pub fn see(&mut self, event: &ServerEvent) {
        let has_ended = event
            .after
            .as_ref()
            .is_none_or(|s| s.status.state.is_final() || s.meta.deleted.is_some());
        let Some(server) = event.server().filter(|_| has_ended) else { return };
        let (uid, state, time) = (&server.meta.uid, server.status.state, Timestamp::now());
        if let Some(known) = self.by_uid.get_mut(uid) {
            // A failed server is shut down before it goes, which says nothing new.
            if !known.state.is_final() || known.state == state {
                (known.server, known.state) = (server.clone(), state);
            }
            return;
        }
        self.by_uid.insert(uid.clone(), Ended { server: server.clone(), time, state });
        let is_notable =
            server.last_allocated().is_some() || matches!(state, State::Unhealthy | State::Error);
        let order = if is_notable { &mut self.notable } else { &mut self.others };
        order.push_back(uid.clone());
        if order.len() > MOST {
            self.by_uid.remove(&order.pop_front().unwrap_or_default());
        }
    }

    pub fn recent(&self, now: Timestamp) -> HashMap<Uid, Ended> {
        let is_recent = |ended: &&Ended| now.duration_since(ended.time).unsigned_abs() < KEPT_FOR;
        self.by_uid
            .values()
            .filter(is_recent)
            .map(|ended| (ended.server.meta.uid.clone(), ended.clone()))
            .collect()
    }
}

impl Ended {
    pub fn ending(&self) -> Ending {
        let Server { meta, status, .. } = &*self.server;
        let reclaimed = meta
            .annotations
            .get(RECLAIMED)
            .map(|why| format!("its rule reclaimed it, for being {why}"));
        let how = match (self.state, status.reason.as_ref().map(ToString::to_string).or(reclaimed))
        {
            (state, Some(why)) => format!("{state}: {why}"),
            (state, None) if state.is_final() => state.to_string(),
            (state, None) => format!("deleted while {state}"),
        };
        Ending { time: self.time, how }
    }
}
