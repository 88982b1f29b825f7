//! The latest requests and their answers, for the page of `muster local`.

use std::{collections::VecDeque, sync::Arc};

use jiff::Timestamp;
use muster_model::{Text, cut};
use muster_report::Answered;
use muster_selection::Request;
use parking_lot::Mutex;

use crate::outcome::Failure;

const KEPT: usize = 100;

/// Entries are put into words only when they are read.
#[derive(Default)]
pub(super) struct Journal(Mutex<VecDeque<Entry>>);

#[derive(Clone)]
pub(super) struct Entry {
    pub time: Timestamp,
    pub request: Option<Arc<Request>>,
    pub outcome: &'static str,
    pub server: Option<Text>,
    pub failure: Option<Failure>,
}

pub(super) fn selectors(request: Option<&Request>) -> String {
    let each = request.iter().flat_map(|request| &request.selectors).map(ToString::to_string);
    cut(Vec::from_iter(each).join("; "))
}

impl Journal {
    pub fn add(&self, entry: Entry) {
        let mut entries = self.0.lock();
        entries.truncate(KEPT - 1);
        entries.push_front(entry);
    }

    /// Newest first.
    pub fn read(&self) -> Vec<Answered> {
        let entries = self.0.lock().clone();
        let answered = |Entry { time, request, outcome, server, failure }| Answered {
            namespace: request.as_ref().map(|r| r.namespace.clone()).unwrap_or_default(),
            selectors: selectors(request.as_deref()),
            why: failure.as_ref().map(Failure::why),
            time,
            outcome,
            server,
        };
        entries.into_iter().map(answered).collect()
    }
}
