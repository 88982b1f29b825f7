//! Each cluster's outcomes, latency and health.

use std::{sync::Arc, time::Instant};

use muster_model::{Cause, ClusterPolicy, Outcome};
use muster_serve::metrics::{counter, gauge, histogram, lasting, retain};

use crate::{call::Granted, outcome::Failure};

const REQUESTS: &str = "muster_allocator_cluster_requests_total";
const DURATION: &str = "muster_allocator_cluster_duration_seconds";
const STRANDED: &str = "muster_allocator_cluster_possibly_stranded_total";
const RECOVERED: &str = "muster_allocator_cluster_recovered_total";
const SPILLS: &str = "muster_allocator_cluster_spills_total";
const PING: &str = "muster_allocator_cluster_ping_seconds";

/// One request's visit to one cluster, counted when it ends in any way.
pub(super) struct TimedCall<'a> {
    policy: &'a ClusterPolicy,
    started: Instant,
    outcome: Outcome,
}

fn labels(policy: &ClusterPolicy) -> [(&'static str, String); 2] {
    [("cluster", policy.cluster().to_string()), ("namespace", policy.meta.namespace.to_string())]
}

pub(super) fn draw(policies: &[Arc<ClusterPolicy>], is_up: impl Fn(&ClusterPolicy) -> bool) {
    for policy in policies {
        gauge!("muster_allocator_cluster_up", &labels(policy)).set(f64::from(is_up(policy)));
        for name in [STRANDED, RECOVERED] {
            lasting(|| counter!(name, &labels(policy)).increment(0));
        }
    }
    retain(
        &[REQUESTS, DURATION, STRANDED, RECOVERED, SPILLS, PING],
        ["namespace", "cluster"],
        |[namespace, name]| {
            policies.iter().any(|p| p.meta.namespace == namespace && p.cluster() == name)
        },
    );
}

/// `failure` is what the cluster that was wanted said, unless it was known to be full.
/// Returns its reason.
pub(super) fn spill(wanted: &ClusterPolicy, to: &str, failure: Option<&Failure>) -> &'static str {
    let reason = match failure {
        None | Some(Failure::NoServer(_)) => {
            failure.and_then(Failure::cause).map_or("full", Cause::name)
        }
        Some(_) => "down",
    };
    let labels = [&labels(wanted)[..], &[("reason", reason.into()), ("to", to.into())]].concat();
    counter!(SPILLS, &labels).increment(1);
    reason
}

pub(super) fn ping(policy: &ClusterPolicy, millis: f64) {
    histogram!(PING, &labels(policy)).record(millis / 1e3);
}

pub(super) fn stranded(policy: &ClusterPolicy) {
    counter!(STRANDED, &labels(policy)).increment(1);
}

pub(super) fn recovered(policy: &ClusterPolicy) {
    counter!(RECOVERED, &labels(policy)).increment(1);
}

impl<'a> TimedCall<'a> {
    pub fn start(policy: &'a ClusterPolicy) -> Self {
        Self { policy, started: Instant::now(), outcome: Outcome::Abandoned }
    }

    pub fn end(&mut self, answer: &Result<Granted, Failure>) {
        self.outcome = answer.as_ref().map_or_else(Failure::outcome, |_| Outcome::Granted);
    }
}

impl Drop for TimedCall<'_> {
    fn drop(&mut self) {
        let labels = labels(self.policy);
        let with_outcome = [&labels[..], &[("outcome", self.outcome.to_string())]].concat();
        counter!(REQUESTS, &with_outcome).increment(1);
        histogram!(DURATION, &labels).record(self.started.elapsed());
    }
}
