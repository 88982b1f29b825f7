//! Every metric of the allocator. Those named `agones_` are Agones' own, to the letter.

use muster_serve::metrics::{Family, SECONDS};

const AGONES_SECONDS: &[f64] = &[0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.0, 3.0];
const GRPC_MILLISECONDS: &[f64] = &[
    0.01, 0.05, 0.1, 0.3, 0.6, 0.8, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0, 13.0, 16.0, 20.0,
    25.0, 30.0, 40.0, 50.0, 65.0, 80.0, 100.0, 130.0, 160.0, 200.0, 250.0, 300.0, 400.0, 500.0,
    650.0, 800.0, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5,
];
const GRPC_BYTES: &[f64] = &[
    1024.0,
    2048.0,
    4096.0,
    16384.0,
    65536.0,
    262144.0,
    1048576.0,
    4194304.0,
    16777216.0,
    67108864.0,
    268435456.0,
    1073741824.0,
    4294967296.0,
];
const WAIT_SECONDS: &[f64] =
    &[0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 600.0];
const PING_SECONDS: &[f64] = &[0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.1, 0.125, 0.15, 0.2, 0.3];

pub const METRICS: &[Family] = &[
    Family::new("agones_gameserver_allocations_duration_seconds", "Time to answer a request")
        .buckets(AGONES_SECONDS),
    Family::new("agones_gameserver_allocations_retry_total", "Writes that a grant took")
        .buckets(&[1.0, 2.0, 3.0, 4.0, 5.0]),
    Family::new("agones_grpc_io_server_completed_rpcs", "gRPC calls answered"),
    Family::new("agones_grpc_io_server_received_bytes_per_rpc", "Size of a gRPC request")
        .buckets(GRPC_BYTES),
    Family::new("agones_grpc_io_server_sent_bytes_per_rpc", "Size of a gRPC reply")
        .buckets(GRPC_BYTES),
    Family::new("agones_grpc_io_server_server_latency", "Milliseconds to answer a gRPC call")
        .buckets(GRPC_MILLISECONDS),
    Family::new("agones_healthcheck_status", "0 is healthy"),
    Family::new(
        "muster_allocator_acknowledgement_duration_seconds",
        "From a grant's write to its game's",
    )
    .buckets(WAIT_SECONDS),
    Family::new(
        "muster_allocator_acknowledgements_total",
        "Grants that a rule made wait for their game, by how that ended",
    ),
    Family::new(
        "muster_allocator_alone",
        "Whether this replica decides by itself, and is not the leader",
    ),
    Family::new("muster_allocator_api_server_trusted", "Whether the API port knows whom to admit"),
    Family::new("muster_allocator_callers_per_write", "Requests that shared a committed write")
        .buckets(&[1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0]),
    Family::new("muster_allocator_client_requests_total", "Requests and releases of each client"),
    Family::new("muster_allocator_clients_file_broken", "Whether an older list is in use"),
    Family::new("muster_allocator_cluster_duration_seconds", "Time spent on a cluster")
        .buckets(SECONDS),
    Family::new(
        "muster_allocator_cluster_possibly_stranded_total",
        "Requests that left a cluster with a call unanswered, which may have taken a server",
    ),
    Family::new(
        "muster_allocator_cluster_requests_total",
        "Requests put to a cluster, by how they ended",
    ),
    Family::new(
        "muster_allocator_cluster_recovered_total",
        "Grants of unanswered calls that were released",
    ),
    Family::new(
        "muster_allocator_cluster_ping_seconds",
        "The worst player's ping to the cluster that was granted",
    )
    .buckets(PING_SECONDS),
    Family::new(
        "muster_allocator_cluster_spills_total",
        "Requests that wanted this cluster and were served by another",
    ),
    Family::new("muster_allocator_cluster_up", "Whether a cluster has a healthy endpoint"),
    Family::new("muster_allocator_conflicts_total", "Writes that found their server changed"),
    Family::new(
        "muster_allocator_duplicate_grants_total",
        "Second grants of a key that were taken back",
    ),
    Family::new(
        "muster_allocator_fleet_requests_total",
        "Requests that were granted or missed, by the first fleet that they name",
    ),
    Family::new("muster_allocator_grant_duration_seconds", "Time to grant a request")
        .buckets(SECONDS),
    Family::new(
        "muster_allocator_key_evictions_total",
        "Idempotency keys that had lasted long enough, and made way for newer ones",
    ),
    Family::new(
        "muster_allocator_key_replays_total",
        "Requests answered from an idempotency key's receipt",
    ),
    Family::new(
        "muster_allocator_lost_replies_total",
        "Writes that had to be settled by resending",
    ),
    Family::new(
        "muster_allocator_misses_total",
        "Requests that no server fitted, by the first fleet that they name",
    ),
    Family::new("muster_allocator_leader", "Whether this replica decides for all"),
    Family::new("muster_allocator_lookups_total", "Lookups, by their state or their failure"),
    Family::new("muster_allocator_searches_total", "Searches, by how they ended"),
    Family::new("muster_allocator_open_lookups", "Lookups that wait for a change"),
    Family::new(
        "muster_allocator_priority_misses_total",
        "Requests that no server fitted, by priority",
    ),
    Family::new("muster_allocator_priority_wait_seconds", "Time to answer a request that may wait")
        .buckets(WAIT_SECONDS),
    Family::new(
        "muster_allocator_priority_waiters",
        "Requests that wait for a server, by priority",
    ),
    Family::new("muster_allocator_queue_depth", "Requests in progress, not counting waiters"),
    Family::new("muster_allocator_redis_errors_total", "Redis calls that failed or timed out"),
    Family::new("muster_allocator_redis_up", "Whether Redis is in use"),
    Family::new("muster_allocator_releases_total", "Releases, by how they ended"),
    Family::new("muster_allocator_requests_total", "Requests, by how they ended"),
    Family::new(
        "muster_allocator_silent_build",
        "1 for each build whose servers do not acknowledge",
    ),
    Family::new("muster_allocator_rule_actions_total", "Servers and seats that a rule took back"),
    Family::new(
        "muster_allocator_rule_condition",
        "Whether a condition of a rule's status is true",
    ),
    Family::new(
        "muster_allocator_rule_servers",
        "Servers that are draining, of an old build, or empty",
    ),
    Family::new(
        "muster_allocator_undone_grants_total",
        "Grants that were taken back, since their caller had left",
    ),
    Family::new(
        "muster_allocator_undecodable_objects_total",
        "GameServers skipped because they could not be read",
    ),
    Family::new(
        "muster_allocator_untold_grants_total",
        "Grants whose caller left while the write was in flight",
    ),
    Family::new("muster_allocator_waiting_requests", "Requests that wait for a server"),
    Family::new(
        "muster_allocator_watch_silence_seconds",
        "Time since the cache was last confirmed",
    ),
    Family::new("muster_allocator_watch_stale", "Whether the cache of servers is too old to trust"),
    Family::new("muster_allocator_write_duration_seconds", "Time for a write").buckets(SECONDS),
    Family::new("muster_allocator_writes_total", "Writes to GameServers, by how they ended"),
];
