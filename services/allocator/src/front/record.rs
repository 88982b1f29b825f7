//! Counts, traces and logs a request when it ends, whether or not its caller stayed.

use jiff::Timestamp;
use muster_desk::Release;
use muster_model::{Acknowledgement, AllocationRecord, Cause, Outcome, RequestPriority, cut};
use muster_serve::logs;

use super::{
    headers,
    journal::{self, Entry, Journal},
    messages,
    visit::Visit,
};
use crate::{
    call::{Call, Granted},
    flags::Settings,
    metrics,
    outcome::Failure,
};

pub(super) struct Record<'a, 'front> {
    pub settings: &'a Settings,
    pub journal: Option<&'a Journal>,
    /// In the journal, if it is listed there as waiting.
    pub number: Option<u64>,
    pub visit: &'a mut Visit<'front>,
    pub call: Option<Call>,
    pub outcome: Option<Result<Granted, Failure>>,
}

impl Drop for Record<'_, '_> {
    fn drop(&mut self) {
        self.count();
        if let Some(call) = self.call.as_ref().filter(|call| call.span.is_recording()) {
            self.trace(call);
        }
        if self.settings.allocation_log {
            self.log();
        }
        if let Some(journal) = self.journal {
            journal.end(
                self.number,
                Entry {
                    placed: self.grant().and_then(|grant| grant.placed.clone()),
                    time: Timestamp::now(),
                    request: self.call.as_ref().map(|call| call.request.clone()),
                    outcome: if self.visit.is_replay { "replayed" } else { self.outcome().name() },
                    server: self
                        .grant()
                        .map(|grant| (grant.server.meta.name.clone(), grant.server.group())),
                    failure: self.failure().cloned(),
                },
            );
        }
    }
}

impl Record<'_, '_> {
    fn outcome(&self) -> Outcome {
        let ended = |outcome: &Result<_, _>| {
            outcome.as_ref().map_or_else(Failure::outcome, |_| Outcome::Granted)
        };
        self.outcome.as_ref().map_or(Outcome::Abandoned, ended)
    }

    fn grant(&self) -> Option<&Granted> {
        self.outcome.as_ref()?.as_ref().ok()
    }

    fn failure(&self) -> Option<&Failure> {
        self.outcome.as_ref()?.as_ref().err()
    }

    fn count(&self) {
        let call = self.call.as_ref();
        metrics::request(
            self.outcome(),
            self.grant().and_then(|grant| grant.fleet.as_ref()),
            call.is_some_and(|call| call.multi_cluster.is_some()),
            call.map(|call| call.request.ranking.scheduling).unwrap_or_default(),
            self.visit.arrived.elapsed(),
        );
        if let Some(call) = call {
            let waited = call.wait_until.map(|_| self.visit.arrived.elapsed());
            metrics::of_priority(call.request.priority, self.outcome(), waited);
        }
        if let Some(client) = self.visit.listed_as() {
            metrics::client_request(client, self.outcome());
        }
    }

    fn trace(&self, Call { span, request, .. }: &Call) {
        span.note("muster.outcome", self.outcome().name());
        span.note("muster.namespace", &request.namespace);
        span.note("muster.client", &self.visit.who());
        span.note("muster.selectors", &journal::selectors(Some(request)));
        match &self.outcome {
            Some(Ok(grant)) => span.note("muster.server", &grant.server.meta.name),
            Some(Err(miss @ Failure::NoServer(_))) => span.note("muster.explanation", &miss.why()),
            Some(Err(failure)) => span.fail(failure.why()),
            None => {}
        }
    }

    fn for_replay(&self) -> AllocationRecord {
        let request = self.call.as_ref().map(|call| &*call.request);
        AllocationRecord {
            timestamp: Timestamp::now(),
            outcome: self.outcome(),
            namespace: request.map(|request| request.namespace.clone()),
            fleet: request.and_then(|request| request.fleets().first().copied().cloned()),
            selectors: journal::selectors(request),
            server: self.grant().map(|grant| grant.server.meta.name.clone()),
            replayed: self.visit.is_replay,
            latency_ms: self.visit.arrived.elapsed().as_micros() as f64 / 1e3,
        }
    }

    fn log(&self) {
        let AllocationRecord {
            timestamp: _,
            outcome,
            namespace,
            fleet,
            selectors,
            server,
            replayed,
            latency_ms,
        } = self.for_replay();
        let (visit, call) = (&*self.visit, self.call.as_ref());
        let request = call.map(|call| &*call.request);
        let labels = request.iter().flat_map(|request| request.actions.labels.iter());
        let labels = Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}"))).join(",");
        let placed = self.grant().and_then(|grant| grant.placed.as_deref());
        let priority =
            request.map(|request| request.priority).filter(|p| *p > RequestPriority::LOWEST);
        let miss = self.failure().filter(|failure| failure.cause().is_some());
        tracing::info!(
            target: logs::ALWAYS,
            client = cut(&visit.caller),
            listed_as = visit.listed_as(),
            request_id = headers::request_id(&visit.head.headers),
            trace_id = call.and_then(|call| call.span.trace_id()),
            namespace = namespace.as_deref(),
            fleet = fleet.as_deref(),
            selectors,
            labels = (!labels.is_empty()).then(|| cut(&labels)),
            key_hash = call.and_then(key_hash),
            server = server.as_deref(),
            cluster = visit.cluster.as_deref(),
            wanted_cluster = placed.and_then(|placed| placed.wanted.as_deref()),
            ping_ms = placed.and_then(|placed| placed.ping),
            priority = priority.map(u8::from),
            applied = visit.supplied.header(),
            unacknowledged = visit.unacknowledged.map(Acknowledgement::name),
            outcome = outcome.name(),
            replayed = replayed.then_some(true),
            error = self.failure().map(cut),
            cause = miss.and_then(Failure::cause).map(Cause::name),
            explanation = miss.map(Failure::why),
            latency_ms,
            lenient_server = visit.lenient_server.as_deref(),
            dry_run = visit.is_dry_run.then_some(true),
            "allocation"
        );
    }
}

/// As it stands in the server's ledger.
fn key_hash(call: &Call) -> Option<String> {
    Some(format!("{:x}", { call.stored_key()?.hash }))
}

pub(super) fn release(
    settings: &Settings,
    visit: &Visit,
    call: Option<&Call>,
    answer: &Result<Release, Failure>,
) {
    let outcome = match answer {
        Ok(Release::Repeated { .. }) => Outcome::Repeated,
        Ok(_) => Outcome::Released,
        Err(failure) => failure.outcome(),
    };
    metrics::release(outcome);
    if let Some(client) = visit.listed_as() {
        metrics::client_request(client, outcome);
    }
    if settings.allocation_log {
        let released = answer.as_ref().ok().map(messages::released);
        let released = released.as_ref();
        tracing::info!(
            target: logs::ALWAYS,
            client = cut(&visit.caller),
            listed_as = visit.listed_as(),
            request_id = headers::request_id(&visit.head.headers),
            namespace = call.map(|call| call.request.namespace.as_str()),
            key_hash = call.and_then(key_hash),
            server = released.map(|released| released.game_server_name.as_str()),
            shut_down = released.map(|released| released.shut_down),
            outcome = outcome.name(),
            error = answer.as_ref().err().map(cut),
            "release"
        );
    }
}
