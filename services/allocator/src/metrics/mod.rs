//! What is counted of requests and writes.
//!
//! A label is a constant, or a name that the cluster is known to have.

mod families;

use std::time::Duration;

pub use families::METRICS;
use muster_desk::{WriteOutcome, WriteReport};
use muster_model::{
    Acknowledgement, Name, Outcome, RequestPriority, Scheduling, Text, clients::ClientList,
};
use muster_serve::metrics::{counter, histogram, lasting, retain};

pub(crate) const AGONES_DURATION: &str = "agones_gameserver_allocations_duration_seconds";
pub(crate) const FLEET_REQUESTS: &str = "muster_allocator_fleet_requests_total";
pub(crate) const MISSES: &str = "muster_allocator_misses_total";
const ACKNOWLEDGEMENTS: &str = "muster_allocator_acknowledgements_total";
const PRIORITY_MISSES: &str = "muster_allocator_priority_misses_total";
const CLIENT_REQUESTS: &str = "muster_allocator_client_requests_total";

const GRPC_METHOD: [(&str, &str); 1] =
    [("grpc_server_method", "allocation.AllocationService/Allocate")];
/// Agones fills in only the last.
const RETRY_LABELS: [(&str, &str); 5] = [
    ("cluster_name", ""),
    ("fleet_name", ""),
    ("is_multicluster", ""),
    ("scheduling_strategy", ""),
    ("status", "Success"),
];

/// A series that is there from the start shows its first rise.
pub(crate) fn start_at_zero() {
    for outcome in Outcome::ALL {
        let name = if outcome < Outcome::Released {
            "muster_allocator_requests_total"
        } else {
            "muster_allocator_releases_total"
        };
        counter!(name, "outcome" => outcome.name()).increment(0);
    }
    for name in [
        "muster_allocator_conflicts_total",
        "muster_allocator_lost_replies_total",
        "muster_allocator_untold_grants_total",
        "muster_allocator_undone_grants_total",
        "muster_allocator_key_replays_total",
        "muster_allocator_key_evictions_total",
        "muster_allocator_duplicate_grants_total",
    ] {
        counter!(name).increment(0);
    }
    for priority in RequestPriority::all() {
        counter!(PRIORITY_MISSES, "priority" => priority.to_string()).increment(0);
    }
    let _ = [
        histogram!("muster_allocator_acknowledgement_duration_seconds"),
        histogram!("muster_allocator_priority_wait_seconds", "priority" => "0"),
        histogram!("agones_gameserver_allocations_retry_total", &RETRY_LABELS),
        histogram!("agones_grpc_io_server_server_latency", &GRPC_METHOD),
        histogram!("agones_grpc_io_server_received_bytes_per_rpc", &GRPC_METHOD),
        histogram!("agones_grpc_io_server_sent_bytes_per_rpc", &GRPC_METHOD),
        histogram!("muster_allocator_grant_duration_seconds"),
        histogram!("muster_allocator_write_duration_seconds"),
        histogram!("muster_allocator_callers_per_write"),
    ];
}

/// `fleet` is that of the server, if this cluster granted one.
pub(crate) fn request(
    outcome: Outcome,
    fleet: Option<&Text>,
    is_multi_cluster: bool,
    scheduling: Scheduling,
    elapsed: Duration,
) {
    let status = match outcome {
        Outcome::Granted => "Allocated",
        Outcome::NoServer => "UnAllocated",
        Outcome::Contention => "Contention",
        Outcome::Invalid => "none",
        _ => "error",
    };
    let scheduling = match scheduling {
        Scheduling::Packed => "Packed",
        Scheduling::Distributed => "Distributed",
    };
    let fleet = fleet.map_or("none", Text::as_str);
    let multi_cluster = if is_multi_cluster { "true" } else { "false" };
    let duration = histogram!(AGONES_DURATION,
        "cluster_name" => "none",
        "fleet_name" => fleet.to_owned(),
        "is_multicluster" => multi_cluster,
        "scheduling_strategy" => scheduling,
        "status" => status,
    );
    duration.record(elapsed);
    counter!("muster_allocator_requests_total", "outcome" => outcome.name()).increment(1);
    if outcome == Outcome::Granted {
        histogram!("muster_allocator_grant_duration_seconds").record(elapsed);
    }
}

pub(crate) fn granted(writes: u32, is_replay: bool) {
    if writes > 0 {
        histogram!("agones_gameserver_allocations_retry_total", &RETRY_LABELS).record(writes);
    } else if is_replay {
        counter!("muster_allocator_key_replays_total").increment(1);
    }
}

/// `waited` is the whole time of a request that asked to wait.
pub(crate) fn of_priority(priority: RequestPriority, outcome: Outcome, waited: Option<Duration>) {
    if outcome == Outcome::NoServer {
        counter!(PRIORITY_MISSES, "priority" => priority.to_string()).increment(1);
    }
    if let Some(waited) = waited {
        histogram!("muster_allocator_priority_wait_seconds", "priority" => priority.to_string())
            .record(waited);
    }
}

fn count_acknowledgement(Name { namespace, name }: &Name, outcome: Acknowledgement, by: u64) {
    let labels = [
        ("fleet", name.to_string()),
        ("namespace", namespace.to_string()),
        ("outcome", outcome.to_string()),
    ];
    counter!(ACKNOWLEDGEMENTS, &labels).increment(by);
}

pub(crate) fn acknowledgement(fleet: &Name, outcome: Acknowledgement, took: Duration) {
    count_acknowledgement(fleet, outcome, 1);
    if outcome == Acknowledgement::Acknowledged {
        histogram!("muster_allocator_acknowledgement_duration_seconds").record(took);
    }
}

/// Starts the series of the Fleets whose rules ask for acknowledgements, and drops the rest.
pub(crate) fn list_acknowledging(fleets: Vec<&Name>) {
    for fleet in &fleets {
        lasting(|| {
            Acknowledgement::ALL
                .into_iter()
                .for_each(|outcome| count_acknowledgement(fleet, outcome, 0))
        });
    }
    retain(&[ACKNOWLEDGEMENTS], ["namespace", "fleet"], |[namespace, name]| {
        fleets.iter().any(|fleet| fleet.namespace == namespace && fleet.name == name)
    });
}

pub(crate) fn lookup(answer: &'static str) {
    counter!("muster_allocator_lookups_total", "answer" => answer).increment(1);
}

pub(crate) fn search(outcome: &'static str) {
    counter!("muster_allocator_searches_total", "outcome" => outcome).increment(1);
}

pub(crate) fn release(outcome: Outcome) {
    counter!("muster_allocator_releases_total", "outcome" => outcome.name()).increment(1);
}

fn count_for_client(client: &str, outcome: Outcome, by: u64) {
    let labels = [("client", client.to_owned()), ("outcome", outcome.to_string())];
    counter!(CLIENT_REQUESTS, &labels).increment(by);
}

pub(crate) fn client_request(client: &str, outcome: Outcome) {
    count_for_client(client, outcome, 1);
}

/// Starts the series of new clients, and drops those of clients that are off the list.
pub(crate) fn list_clients(ClientList { clients }: &ClientList) {
    for client in clients {
        for outcome in [Outcome::Granted, Outcome::Forbidden, Outcome::Limited] {
            count_for_client(&client.name, outcome, 0);
        }
    }
    count_for_client(ClientList::UNLISTED, Outcome::Forbidden, 0);
    retain(&[CLIENT_REQUESTS], ["client"], |[name]| {
        name == ClientList::UNLISTED || clients.iter().any(|client| client.name == name)
    });
}

/// A request was granted or missed. `fleet` is the first that it names.
pub(crate) fn asked_of(namespace: &str, fleet: &str, has_missed: bool) {
    let labels = [("fleet", fleet.to_owned()), ("namespace", namespace.to_owned())];
    counter!(FLEET_REQUESTS, &labels).increment(1);
    counter!(MISSES, &labels).increment(has_missed.into());
}

pub(crate) fn rpc(code: tonic::Code, elapsed: Duration, received: usize, sent: usize) {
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
    let labels = [GRPC_METHOD[0], ("grpc_server_status", name)];
    counter!("agones_grpc_io_server_completed_rpcs", &labels).increment(1);
    let milliseconds = elapsed.as_secs_f64() * 1e3;
    histogram!("agones_grpc_io_server_server_latency", &GRPC_METHOD).record(milliseconds);
    histogram!("agones_grpc_io_server_received_bytes_per_rpc", &GRPC_METHOD)
        .record(received as f64);
    histogram!("agones_grpc_io_server_sent_bytes_per_rpc", &GRPC_METHOD).record(sent as f64);
}

pub(crate) fn write_outcome(outcome: &WriteOutcome) -> &'static str {
    match outcome {
        WriteOutcome::Committed { .. } => "committed",
        WriteOutcome::Conflict => "conflict",
        WriteOutcome::Gone => "gone",
        WriteOutcome::Busy => "busy",
        WriteOutcome::InDoubt(_) => "in_doubt",
        WriteOutcome::Refused(_) => "refused",
    }
}

pub(crate) fn wrote(report: &WriteReport) {
    match report.outcome {
        WriteOutcome::Committed { abandoned, expired_keys, undone, duplicates } => {
            if !report.requests.is_empty() {
                histogram!("muster_allocator_callers_per_write")
                    .record(report.requests.len() as f64);
            }
            counter!("muster_allocator_undone_grants_total").increment(undone as u64);
            counter!("muster_allocator_untold_grants_total").increment(abandoned as u64);
            counter!("muster_allocator_key_evictions_total").increment(expired_keys as u64);
            counter!("muster_allocator_duplicate_grants_total").increment(duplicates as u64);
        }
        WriteOutcome::Conflict => counter!("muster_allocator_conflicts_total").increment(1),
        _ => {}
    }
    let outcome = write_outcome(&report.outcome);
    counter!("muster_allocator_writes_total", "outcome" => outcome).increment(1);
    histogram!("muster_allocator_write_duration_seconds").record(report.took);
}

pub(crate) fn lost_reply() {
    counter!("muster_allocator_lost_replies_total").increment(1);
}
