//! Counts and logs a request when it ends, whether or not its caller stayed.

use muster_model::{Text, cut};
use muster_serve::logs;
use muster_wire::muster::v1::ReleaseResponse;

use super::{headers, visit::Visit};
use crate::{
    call::Call,
    flags::Settings,
    metrics::{self, Sample},
    outcome::Failure,
};

pub(super) struct Record<'a> {
    pub settings: &'a Settings,
    pub visit: &'a Visit<'a>,
    pub call: Option<Call>,
    /// A grant is its server and its fleet.
    pub outcome: Option<Result<(Text, Option<Text>), Failure>>,
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let (visit, call, elapsed) = (self.visit, self.call.as_ref(), self.visit.arrived.elapsed());
        let (outcome, grant, failure) = match &self.outcome {
            Some(Ok(grant)) => ("granted", Some(grant), None),
            Some(Err(failure)) => (failure.name(), None, Some(failure)),
            None => ("abandoned", None, None),
        };
        metrics::request(&Sample {
            outcome,
            fleet: grant.and_then(|(_, fleet)| fleet.as_ref()),
            multi_cluster: call.is_some_and(Call::is_multi_cluster),
            scheduling: call.map(|call| call.request.ranking.scheduling).unwrap_or_default(),
            elapsed,
        });
        if let Some(client) = visit.listed_as() {
            metrics::client_request(client, outcome);
        }
        if self.settings.allocation_log {
            let selectors = call.iter().flat_map(|call| &call.request.selectors);
            let selectors = Vec::from_iter(selectors.map(ToString::to_string)).join("; ");
            tracing::info!(
                target: logs::ALWAYS,
                client = cut(&visit.caller),
                listed_as = visit.listed_as(),
                request_id = headers::request_id(&visit.head.headers),
                namespace = call.map(|call| call.request.namespace.as_str()),
                selectors = cut(&selectors),
                server = grant.map(|(server, _)| server.as_str()),
                outcome,
                error = failure.map(cut),
                latency_ms = elapsed.as_micros() as f64 / 1e3,
                dry_run = visit.is_dry_run.then_some(true),
                "allocation"
            );
        }
    }
}

pub(super) fn release(
    settings: &Settings,
    visit: &Visit,
    call: Option<&Call>,
    answer: &Result<ReleaseResponse, Failure>,
) {
    let outcome = match answer {
        Ok(released) if released.repeated => "repeated",
        Ok(_) => "released",
        Err(failure) => failure.name(),
    };
    metrics::release(outcome);
    if let Some(client) = visit.listed_as() {
        metrics::client_request(client, outcome);
    }
    if settings.allocation_log {
        let released = answer.as_ref().ok();
        tracing::info!(
            target: logs::ALWAYS,
            client = cut(&visit.caller),
            listed_as = visit.listed_as(),
            request_id = headers::request_id(&visit.head.headers),
            namespace = call.map(|call| call.request.namespace.as_str()),
            server = released.map(|released| released.game_server_name.as_str()),
            shut_down = released.map(|released| released.shut_down),
            outcome,
            error = answer.as_ref().err().map(cut),
            "release"
        );
    }
}
