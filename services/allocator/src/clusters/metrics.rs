//! Each cluster's outcomes, latency and health.

use std::{sync::Arc, time::Instant};

use muster_model::ClusterPolicy;
use muster_serve::metrics::{Subject, about, counter, gauge, histogram, retain};

use super::remote::Doubts;

const CLUSTER: &str = "cluster";
const STRANDED: &str = "muster_allocator_cluster_possibly_stranded_total";
const RECOVERED: &str = "muster_allocator_cluster_recovered_total";

/// One request's visit to one cluster, counted when it ends in any way.
pub(super) struct Tally<'a> {
    policy: &'a ClusterPolicy,
    started: Instant,
    pub outcome: &'static str,
    pub doubts: Doubts,
}

fn subject(policy: &ClusterPolicy) -> Subject {
    Subject {
        kind: CLUSTER,
        namespace: policy.meta.namespace.clone(),
        name: policy.cluster().clone(),
    }
}

fn labels(policy: &ClusterPolicy) -> [(&'static str, String); 2] {
    [("cluster", policy.cluster().to_string()), ("namespace", policy.meta.namespace.to_string())]
}

pub(super) fn draw(policies: &[Arc<ClusterPolicy>], is_up: impl Fn(&ClusterPolicy) -> bool) {
    for policy in policies {
        gauge!("muster_allocator_cluster_up", &labels(policy)).set(f64::from(is_up(policy)));
        for name in [STRANDED, RECOVERED] {
            about(subject(policy), || counter!(name, &labels(policy)).increment(0));
        }
    }
    retain(CLUSTER, |cluster| policies.iter().any(|policy| subject(policy) == *cluster));
}

pub(super) fn recovered(policy: &ClusterPolicy) {
    about(subject(policy), || counter!(RECOVERED, &labels(policy)).increment(1));
}

impl<'a> Tally<'a> {
    pub fn start(policy: &'a ClusterPolicy) -> Self {
        Self { policy, started: Instant::now(), outcome: "abandoned", doubts: Doubts::default() }
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        let labels = labels(self.policy);
        let with_outcome = [&labels[..], &[("outcome", self.outcome.to_owned())]].concat();
        about(subject(self.policy), || {
            counter!("muster_allocator_cluster_requests_total", &with_outcome).increment(1);
            histogram!("muster_allocator_cluster_duration_seconds", &labels)
                .record(self.started.elapsed());
            counter!(STRANDED, &labels).increment((self.doubts.unanswered > 0).into());
        });
    }
}
