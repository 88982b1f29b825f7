//! Counts and logs a request when it ends, whether or not its caller stayed.

use std::time::Instant;

use http::request::Parts;
use muster_model::{Text, cut};
use muster_serve::{logs, tls::ClientName};
use muster_wire::muster::v1::ReleaseResponse;

use super::headers;
use crate::{
    call::Call,
    flags::Settings,
    metrics::{self, Sample},
    outcome::Failure,
};

pub(super) struct Record<'a> {
    pub settings: &'a Settings,
    pub head: &'a Parts,
    pub arrived: Instant,
    pub call: Option<Call>,
    /// A grant is its server and its fleet.
    pub outcome: Option<Result<(Text, Option<Text>), Failure>>,
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let (call, elapsed) = (self.call.as_ref(), self.arrived.elapsed());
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
        if self.settings.allocation_log {
            let selectors = call.iter().flat_map(|call| &call.request.selectors);
            let selectors = Vec::from_iter(selectors.map(ToString::to_string)).join("; ");
            tracing::info!(
                target: logs::ALWAYS,
                client = self.head.extensions.get::<ClientName>().map(|name| name.0.as_str()),
                request_id = headers::request_id(&self.head.headers),
                namespace = call.map(|call| call.request.namespace.as_str()),
                selectors = cut(&selectors),
                server = grant.map(|(server, _)| server.as_str()),
                outcome,
                error = failure.map(cut),
                latency_ms = elapsed.as_micros() as f64 / 1e3,
                dry_run = self.settings.dry_run.then_some(true),
                "allocation"
            );
        }
    }
}

pub(super) fn release(
    settings: &Settings,
    head: &Parts,
    call: Option<&Call>,
    answer: &Result<ReleaseResponse, Failure>,
) {
    let outcome = match answer {
        Ok(released) if released.repeated => "repeated",
        Ok(_) => "released",
        Err(failure) => failure.name(),
    };
    metrics::release(outcome);
    if settings.allocation_log {
        let released = answer.as_ref().ok();
        tracing::info!(
            target: logs::ALWAYS,
            client = head.extensions.get::<ClientName>().map(|name| name.0.as_str()),
            request_id = headers::request_id(&head.headers),
            namespace = call.map(|call| call.request.namespace.as_str()),
            server = released.map(|released| released.game_server_name.as_str()),
            shut_down = released.map(|released| released.shut_down),
            outcome,
            error = answer.as_ref().err().map(cut),
            "release"
        );
    }
}
