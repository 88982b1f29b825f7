//! The latest requests and their answers, for the page of `muster local`.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;
use muster_model::{Name, Text, cut};
use muster_report::Answered;
use muster_selection::Request;
use parking_lot::Mutex;

use crate::{call::Placed, outcome::Failure};

const KEPT: usize = 1000;
const SHOWN: usize = 100;

/// Entries are put into words only when they are read.
#[derive(Default)]
pub(super) struct Journal(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// Newest first, each with its number.
    ended: VecDeque<(u64, Entry)>,
    waiting: BTreeMap<u64, Entry>,
    count: u64,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub time: Timestamp,
    pub request: Option<Arc<Request>>,
    pub outcome: &'static str,
    /// The server, and its Fleet.
    pub server: Option<(Text, Name)>,
    pub failure: Option<Failure>,
    pub placed: Option<Box<Placed>>,
}

pub(super) fn selectors(request: Option<&Request>) -> String {
    let each = request.iter().flat_map(|request| &request.selectors).map(ToString::to_string);
    cut(Vec::from_iter(each).join("; "))
}

impl Journal {
    /// Lists a request that may wait. Returns its number.
    pub fn begin(&self, request: &Arc<Request>) -> u64 {
        let Entries { waiting, count, .. } = &mut *self.0.lock();
        *count += 1;
        let (time, request) = (Timestamp::now(), Some(request.clone()));
        waiting.insert(
            *count,
            Entry { time, request, outcome: "waiting", server: None, failure: None, placed: None },
        );
        *count
    }

    pub fn end(&self, number: Option<u64>, entry: Entry) {
        let Entries { ended, waiting, count } = &mut *self.0.lock();
        *count += 1;
        number.and_then(|number| waiting.remove(&number));
        ended.truncate(KEPT - 1);
        ended.push_front((number.unwrap_or(*count), entry));
    }

    /// Those that wait, and then the others, newest first. With a `fleet`, only those that named it or were served by it.
    pub fn read(&self, fleet: Option<&Name>) -> Vec<Answered> {
        let is_wanted = |(_, Entry { request, server, .. }): &(u64, &Entry)| {
            fleet.is_none_or(|fleet| {
                let names_it = |r: &Arc<Request>| {
                    r.namespace == fleet.namespace && r.fleets().contains(&&fleet.name)
                };
                server.as_ref().is_some_and(|(_, own)| own == fleet)
                    || request.as_ref().is_some_and(names_it)
            })
        };
        let entries = {
            let Entries { ended, waiting, .. } = &*self.0.lock();
            let waiting = waiting
                .iter()
                .rev()
                .map(|(id, entry)| (*id, entry))
                .filter(is_wanted)
                .take(SHOWN / 2);
            let all = waiting.chain(ended.iter().map(|(id, entry)| (*id, entry)).filter(is_wanted));
            Vec::from_iter(all.take(SHOWN).map(|(id, entry)| (id, entry.clone())))
        };
        let answered = |(id, Entry { time, request, outcome, server, failure, placed })| Answered {
            id,
            cluster: placed.as_ref().map(|placed| placed.cluster.clone()),
            ping: placed.as_ref().and_then(|placed| placed.ping),
            wanted: placed.as_ref().and_then(|placed| placed.wanted.clone()),
            spill_reason: placed.and_then(|placed| placed.spill_reason),
            namespace: server
                .as_ref()
                .map(|(_, fleet)| fleet.namespace.clone())
                .unwrap_or_default(),
            selectors: selectors(request.as_deref()),
            why: failure.as_ref().map(Failure::why),
            time,
            outcome,
            server: server.map(|(name, _)| name),
        };
        entries.into_iter().map(answered).collect()
    }
}
