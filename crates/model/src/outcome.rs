//! How a request ends, and its line in the allocation log.

use jiff::Timestamp;
use serde::Deserialize;

use crate::{Text, named::named};

named! {
    pub enum Outcome {
        Granted = "granted",
        NoServer = "no_server",
        Invalid = "invalid",
        Forbidden = "forbidden",
        Limited = "limited",
        Misconfigured = "misconfigured",
        Contention = "contention",
        Unavailable = "unavailable",
        Refused = "refused",
        InDoubt = "in_doubt",
        Abandoned = "abandoned",
        /// These three are a release's.
        Released = "released",
        Repeated = "repeated",
        UnknownKey = "unknown_key",
    }
}

named! {
    /// Why a Fleet had no server for a request.
    pub enum Cause {
        NoSuchFleet = "no_such_fleet",
        TooLarge = "too_large",
        NoFit = "no_fit",
        HeldBack = "held_back",
        ImagePull = "image_pull",
        NoNode = "no_node",
        Crashing = "crashing",
        PodRefused = "pod_refused",
        SilentBuild = "silent_build",
        DeadNode = "dead_node",
        /// These three are of a server that the request names.
        ServerFull = "server_full",
        ServerGone = "server_gone",
        ServerUnable = "server_unable",
        AtMaximum = "at_maximum",
        SlowStart = "slow_start",
        Starting = "starting",
        NoneReady = "none_ready",
        /// The request's latencies rule out every cluster.
        NoCluster = "no_cluster",
    }
}

named! {
    /// How the wait for a game's acknowledgement ended.
    pub enum Acknowledgement {
        Acknowledged = "acknowledged",
        Silent = "silent",
        /// The server ended first, or the grant was taken back.
        Ended = "ended",
        /// With these two, the caller is told all the same.
        NeverAcknowledged = "never_acknowledged",
        StaleWatch = "stale_watch",
    }
}

named! {
    /// The `state` of a lookup.
    pub enum KeyPhase {
        Waiting = "Waiting",
        Allocated = "Allocated",
        Ended = "Ended",
    }
}

named! {
    /// Why a key no longer has its server.
    pub enum EndReason {
        Shutdown = "Shutdown",
        Unhealthy = "Unhealthy",
        Ready = "Ready",
        Reserved = "Reserved",
        /// The list values that the key added are gone.
        Left = "Left",
        Released = "Released",
        Reclaimed = "Reclaimed",
        Deleted = "Deleted",
    }
}

/// What the allocator logs of a request and a replay reads. The log has further fields, for people.
#[derive(Debug, Deserialize)]
pub struct AllocationRecord {
    /// When the request ended.
    pub timestamp: Timestamp,
    pub outcome: Outcome,
    pub namespace: Option<Text>,
    /// The first that its selectors name.
    pub fleet: Option<Text>,
    #[serde(default)]
    pub selectors: String,
    pub server: Option<Text>,
    /// Whether it was a retry, answered with the server that its key had already.
    #[serde(default)]
    pub replayed: bool,
    pub latency_ms: f64,
}
