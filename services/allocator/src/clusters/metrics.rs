//! Each cluster's outcomes, latency and health.

use std::{sync::Arc, time::Instant};

use muster_model::ClusterPolicy;
use muster_serve::metrics::{
    GaugeVec, HistogramVec, IntCounterVec, Labels, Metrics, SECONDS, retain,
};

pub(super) struct Instruments {
    requests: IntCounterVec,
    duration: HistogramVec,
    unanswered: IntCounterVec,
    up: GaugeVec,
}

/// One request's visit to one cluster, counted when it ends in any way.
pub(super) struct Tally<'a> {
    instruments: &'a Instruments,
    policy: &'a ClusterPolicy,
    started: Instant,
    pub outcome: &'static str,
    /// Calls that were sent and never answered.
    pub unanswered: u32,
}

fn labels(policy: &ClusterPolicy) -> [&str; 2] {
    [&policy.meta.namespace, policy.cluster()]
}

impl Instruments {
    pub fn new(metrics: &Metrics) -> Self {
        let cluster = &["namespace", "cluster"];
        Self {
            requests: metrics.counters("muster_allocator_cluster_requests_total", "Requests put to a cluster, by how they ended", &["namespace", "cluster", "outcome"]),
            duration: metrics.histograms("muster_allocator_cluster_duration_seconds", "Time spent on a cluster", cluster, SECONDS),
            unanswered: metrics.counters("muster_allocator_cluster_possibly_stranded_total", "Requests that left a cluster with a call unanswered, which may have taken a server", cluster),
            up: metrics.gauges("muster_allocator_cluster_up", "Whether a cluster has a healthy endpoint", cluster),
        }
    }

    pub fn tally<'a>(&'a self, policy: &'a ClusterPolicy) -> Tally<'a> {
        Tally {
            instruments: self,
            policy,
            started: Instant::now(),
            outcome: "abandoned",
            unanswered: 0,
        }
    }

    pub fn mirror(&self, policies: &[Arc<ClusterPolicy>], is_up: impl Fn(&ClusterPolicy) -> bool) {
        self.up.reset();
        for policy in policies {
            self.up.with_label_values(&labels(policy)).set(is_up(policy).into());
            self.unanswered.with_label_values(&labels(policy));
        }
        let named = |label: Labels| {
            policies.iter().any(|p| labels(p) == [label.get("namespace"), label.get("cluster")])
        };
        retain(&self.requests, named);
        retain(&self.duration, named);
        retain(&self.unanswered, named);
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        let (Instruments { requests, duration, unanswered, .. }, labels) =
            (self.instruments, labels(self.policy));
        requests.with_label_values(&[labels[0], labels[1], self.outcome]).inc();
        duration.with_label_values(&labels).observe(self.started.elapsed().as_secs_f64());
        unanswered.with_label_values(&labels).inc_by((self.unanswered > 0).into());
    }
}
