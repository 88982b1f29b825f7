//! The servers that are on their way to Ready, so that a miss can blame those that are slow.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashMap;
use jiff::Timestamp;
use muster_cluster::Change;
use muster_model::{Name, Server, StartTimes, State, Uid};

pub(super) struct Starts {
    times: StartTimes,
    /// By Fleet, oldest first.
    under_way: BTreeMap<Key, State>,
    keys: HashMap<Uid, Key>,
}

type Key = (Name, Timestamp, Uid);

impl Starts {
    pub fn new(times: StartTimes) -> Self {
        Self { times, under_way: BTreeMap::new(), keys: HashMap::default() }
    }

    pub fn tell(&mut self, change: &Change<Server>) {
        let server = match change {
            Change::Seen(server) => server,
            Change::Gone(uid) => {
                self.forget(uid);
                return;
            }
        };
        let (uid, state) = (&server.meta.uid, server.status.state);
        if !self.forget(uid) && !state.is_first_start() {
            return;
        }
        if state.is_before_ready() && server.is_live() {
            let key = (server.group(), server.meta.created, uid.clone());
            self.keys.insert(uid.clone(), key.clone());
            self.under_way.insert(key, state);
        } else if server.is_allocatable() || server.is_protected() {
            self.times.record(server, Timestamp::now());
        }
    }

    /// Returns whether it was starting.
    fn forget(&mut self, uid: &Uid) -> bool {
        self.keys.remove(uid).and_then(|key| self.under_way.remove(&key)).is_some()
    }

    /// The state of the Fleet's oldest start, if that is slow for this Fleet.
    pub fn slowest(&self, fleet: &Name, now: Timestamp) -> Option<State> {
        let first = (fleet.clone(), Timestamp::MIN, Uid::default());
        let ((of, created, _), state) = self.under_way.range(first..).next()?;
        let age: Duration = now.duration_since(*created).try_into().unwrap_or_default();
        (of == fleet && self.times.slow_after(fleet) <= age).then_some(*state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_server_that_calls_ready_again_is_neither_slow_nor_timed() {
        let (mut starts, mut server) = (Starts::new(StartTimes::ON_A_CLUSTER), Server::default());
        for state in [State::Allocated, State::RequestReady, State::Ready] {
            server.status.state = state;
            starts.tell(&Change::Seen(server.clone().into()));
            assert_eq!(starts.slowest(&server.group(), Timestamp::now()), None);
        }
        assert_eq!(starts.times.longest(&server.group()), None);
    }
}
