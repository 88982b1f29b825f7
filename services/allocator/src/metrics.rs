//! The allocator's metrics. Those named `agones_` are Agones' own, to the letter.
//!
//! A label is a constant, or a name that the cluster is known to have.

use std::{collections::HashSet, sync::Arc, time::Duration};

use muster_model::{Scheduling, Text};
use muster_serve::metrics::{
    Histogram, HistogramVec, IntCounter, IntCounterVec, Metrics, SECONDS, retain,
};

use crate::{
    desk::{Batch, Desk, Written},
    engine::Engine,
};

const AGONES_LABELS: &[&str] =
    &["cluster_name", "fleet_name", "is_multicluster", "scheduling_strategy", "status"];
const AGONES_SECONDS: &[f64] = &[0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.0, 3.0];
const GRPC_MILLISECONDS: &[f64] = &[
    0.01, 0.05, 0.1, 0.3, 0.6, 0.8, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0, 13.0, 16.0, 20.0,
    25.0, 30.0, 40.0, 50.0, 65.0, 80.0, 100.0, 130.0, 160.0, 200.0, 250.0, 300.0, 400.0, 500.0,
    650.0, 800.0, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5,
];
const GRPC_METHOD: &str = "allocation.AllocationService/Allocate";

/// Every way that a request ends. Each is exported from the start, so that its first rise shows.
const OUTCOMES: &[&str] = &[
    "granted",
    "no_server",
    "invalid",
    "misconfigured",
    "contention",
    "unavailable",
    "refused",
    "in_doubt",
    "abandoned",
];

pub(crate) struct Instruments {
    pub misses: IntCounterVec,
    pub lost_replies: IntCounter,
    agones_duration: HistogramVec,
    agones_retries: Histogram,
    rpcs: IntCounterVec,
    rpc_latency: Histogram,
    rpc_received: Histogram,
    rpc_sent: Histogram,
    requests: IntCounterVec,
    duration: Histogram,
    writes: IntCounterVec,
    conflicts: IntCounter,
    write_duration: Histogram,
    callers_per_write: Histogram,
    untold: IntCounter,
    replays: IntCounter,
    evictions: IntCounter,
}

/// What is known of a request when it ends.
pub(crate) struct Sample<'a> {
    pub outcome: &'static str,
    pub fleet: Option<&'a Text>,
    pub multi_cluster: bool,
    pub scheduling: Scheduling,
    pub elapsed: Duration,
}

impl Instruments {
    pub fn new(metrics: &Metrics) -> Self {
        let bytes: Vec<f64> =
            [10, 11].into_iter().chain((12..=32).step_by(2)).map(|n| 2f64.powi(n)).collect();
        let method = &["grpc_server_method"];
        let callers = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0];
        let instruments = Self {
            agones_duration: metrics.histograms(
                "agones_gameserver_allocations_duration_seconds",
                "Time to answer a request",
                AGONES_LABELS,
                AGONES_SECONDS,
            ),
            agones_retries: metrics
                .histograms(
                    "agones_gameserver_allocations_retry_total",
                    "Writes that a grant took",
                    AGONES_LABELS,
                    &[1.0, 2.0, 3.0, 4.0, 5.0],
                )
                .with_label_values(&["", "", "", "", "Success"]),
            rpcs: metrics.counters(
                "agones_grpc_io_server_completed_rpcs",
                "gRPC calls answered",
                &["grpc_server_method", "grpc_server_status"],
            ),
            rpc_latency: metrics
                .histograms(
                    "agones_grpc_io_server_server_latency",
                    "Milliseconds to answer a gRPC call",
                    method,
                    GRPC_MILLISECONDS,
                )
                .with_label_values(&[GRPC_METHOD]),
            rpc_received: metrics
                .histograms(
                    "agones_grpc_io_server_received_bytes_per_rpc",
                    "Size of a gRPC request",
                    method,
                    &bytes,
                )
                .with_label_values(&[GRPC_METHOD]),
            rpc_sent: metrics
                .histograms(
                    "agones_grpc_io_server_sent_bytes_per_rpc",
                    "Size of a gRPC reply",
                    method,
                    &bytes,
                )
                .with_label_values(&[GRPC_METHOD]),
            requests: metrics.counters(
                "muster_allocator_requests_total",
                "Requests, by how they ended",
                &["outcome"],
            ),
            duration: metrics.histogram(
                "muster_allocator_grant_duration_seconds",
                "Time to grant a request",
                SECONDS,
            ),
            misses: metrics.counters(
                "muster_allocator_misses_total",
                "Requests that nothing matched, by the first fleet that they name",
                &["namespace", "fleet"],
            ),
            writes: metrics.counters(
                "muster_allocator_writes_total",
                "Writes to GameServers, by how they ended",
                &["outcome"],
            ),
            conflicts: metrics.counter(
                "muster_allocator_conflicts_total",
                "Writes that found their server changed",
            ),
            lost_replies: metrics.counter(
                "muster_allocator_lost_replies_total",
                "Writes that had to be settled by resending",
            ),
            write_duration: metrics.histogram(
                "muster_allocator_write_duration_seconds",
                "Time for a write",
                SECONDS,
            ),
            callers_per_write: metrics.histogram(
                "muster_allocator_callers_per_write",
                "Requests that shared a committed write",
                &callers,
            ),
            untold: metrics.counter(
                "muster_allocator_untold_grants_total",
                "Grants whose caller left while the write was in flight",
            ),
            replays: metrics.counter(
                "muster_allocator_key_replays_total",
                "Requests answered from an idempotency key's receipt",
            ),
            evictions: metrics.counter(
                "muster_allocator_key_evictions_total",
                "Idempotency keys that newer ones pushed off their server",
            ),
        };
        OUTCOMES
            .iter()
            .for_each(|outcome| drop(instruments.requests.with_label_values(&[outcome])));
        instruments
    }

    pub fn request(&self, sample: &Sample) {
        let status = match sample.outcome {
            "granted" => "Allocated",
            "no_server" => "UnAllocated",
            "contention" => "Contention",
            "invalid" => "none",
            _ => "error",
        };
        let scheduling = match sample.scheduling {
            Scheduling::Packed => "Packed",
            Scheduling::Distributed => "Distributed",
        };
        let fleet = sample.fleet.map_or("none", Text::as_str);
        let multi_cluster = if sample.multi_cluster { "true" } else { "false" };
        let seconds = sample.elapsed.as_secs_f64();
        self.agones_duration
            .with_label_values(&["none", fleet, multi_cluster, scheduling, status])
            .observe(seconds);
        self.requests.with_label_values(&[sample.outcome]).inc();
        if status == "Allocated" {
            self.duration.observe(seconds);
        }
    }

    pub fn granted(&self, writes: u32, keyed: bool) {
        if writes > 0 {
            self.agones_retries.observe(writes.into());
        } else if keyed {
            self.replays.inc();
        }
    }

    pub fn rpc(&self, code: tonic::Code, elapsed: Duration, received: usize, sent: usize) {
        const NAMES: [&str; 17] = [
            "OK",
            "CANCELLED",
            "UNKNOWN",
            "INVALID_ARGUMENT",
            "DEADLINE_EXCEEDED",
            "NOT_FOUND",
            "ALREADY_EXISTS",
            "PERMISSION_DENIED",
            "RESOURCE_EXHAUSTED",
            "FAILED_PRECONDITION",
            "ABORTED",
            "OUT_OF_RANGE",
            "UNIMPLEMENTED",
            "INTERNAL",
            "UNAVAILABLE",
            "DATA_LOSS",
            "UNAUTHENTICATED",
        ];
        let name = NAMES.get(code as usize).unwrap_or(&"UNKNOWN");
        self.rpcs.with_label_values(&[GRPC_METHOD, name]).inc();
        self.rpc_latency.observe(elapsed.as_secs_f64() * 1e3);
        self.rpc_received.observe(received as f64);
        self.rpc_sent.observe(sent as f64);
    }

    pub fn wrote(&self, batch: &Batch, written: &Written, elapsed: Duration) {
        let outcome = match written {
            Written::Committed(_) | Written::Found(_) => {
                self.callers_per_write.observe(batch.tickets().len() as f64);
                self.untold.inc_by(batch.tickets().filter(|t| t.is_abandoned()).count() as u64);
                self.evictions.inc_by(batch.evicted as u64);
                "committed"
            }
            Written::Conflict => {
                self.conflicts.inc();
                "conflict"
            }
            Written::Gone => "gone",
            Written::Busy(_) => "busy",
            Written::InDoubt(_) => "in_doubt",
            _ => "refused",
        };
        self.writes.with_label_values(&[outcome]).inc();
        self.write_duration.observe(elapsed.as_secs_f64());
    }
}

/// At each scrape, sets the gauges that mirror the engine and drops the series of deleted fleets.
pub(crate) fn mirror(metrics: &Metrics, engine: &Arc<Engine>) {
    let health = metrics.gauges("agones_healthcheck_status", "0 is healthy", &["check"]);
    let queue =
        metrics.gauge("muster_allocator_queue_depth", "Requests in progress, not counting waiters");
    let waiting =
        metrics.gauge("muster_allocator_waiting_requests", "Requests that wait for a server");
    let stale = metrics
        .gauge("muster_allocator_watch_stale", "Whether the cache of servers is too old to trust");
    let silence = metrics
        .gauge("muster_allocator_watch_silence_seconds", "Time since the cache was last confirmed");
    let skipped = metrics.counter(
        "muster_allocator_undecodable_objects_total",
        "GameServers skipped because they could not be read",
    );
    let engine = engine.clone();
    metrics.on_scrape(move || {
        let watch = engine.watch();
        let failing = f64::from(watch.check().is_err());
        for check in ["allocator-agones-client", "allocationcache-workerqueue"] {
            health.with_label_values(&[check]).set(failing);
        }
        stale.set(failing);
        silence.set(watch.silence().as_secs_f64());
        skipped.inc_by(watch.undecodable().saturating_sub(skipped.get()));
        queue.set(engine.pending() as f64);
        waiting.set(engine.peek(Desk::waiting) as f64);

        let mut fleets: HashSet<Text> =
            engine.peek(|desk| desk.index().fleets().cloned().collect());
        fleets.extend(engine.fleets.all().iter().map(|fleet| fleet.meta.name.clone()));
        fleets.insert("none".into());
        let Instruments { agones_duration, misses, .. } = &engine.instruments;
        retain(agones_duration, |label| fleets.contains(label.get("fleet_name")));
        retain(misses, |label| {
            label.get("namespace").is_empty()
                || engine.knows(&label.get("namespace").into(), &label.get("fleet").into())
        });
    });
}
