//! The seam between muster and the world: watches, conditional writes and scaling.
//!
//! The services know only these traits. [`Kube`] implements them over an API server, and
//! `muster local` over processes on one machine.

mod kubernetes;
mod lives;
mod rules;
mod watch;

use std::time::Duration;

use async_trait::async_trait;
pub use kubernetes::{
    Choice, ConnectError, Fitness, Held, Kube, Lease, PastEvent, WriteRate, current_context,
};
pub use lives::ServerLives;
use muster_fleet::StartTimes;
use muster_model::{
    ClusterPolicy, Fleet, Map, Meta, Name, Node, Pod, Server, ServerSet, Text, Version,
    rule::{Rule, RuleStatus},
    scaler::{AgonesScaler, Ceiling, Scaler, ScalerStatus},
};
pub use rules::Rules;
pub use watch::{Change, ListSink, Listing, Mirror, Sink, Watch};

/// What both services read.
#[async_trait]
pub trait Cluster: Send + Sync + 'static {
    fn watch_servers(&self, sink: Sink<Server>) -> Watch;

    fn watch_fleets(&self, sink: Sink<Fleet>) -> Watch;

    fn watch_rules(&self, sink: Sink<Rule>) -> Watch;

    fn watch_sets(&self, sink: Sink<ServerSet>) -> Watch;

    fn watch_nodes(&self, sink: Sink<Node>) -> Watch;

    /// Whether a node that the watch does not show has been deleted.
    fn has_every_node(&self) -> bool;

    /// It does without the CRDs or the right to read them.
    fn watch_ceilings(&self, sink: Sink<Ceiling>) -> Watch;

    /// The pod of the server with this name, past every cache.
    async fn pod(&self, server: &Name) -> Result<Option<Pod>, Error>;

    /// Whether the watches cover a namespace.
    fn serves(&self, namespace: &Text) -> bool;

    /// What counts as a slow start here, before any has been timed.
    fn start_times(&self) -> StartTimes;

    /// Tells people of something, as a Kubernetes Event does. It never blocks, and may be lost.
    fn record(&self, event: Event);
}

/// What the allocator needs.
#[async_trait]
pub trait Servers: Cluster {
    /// The watch of servers, for one who depends on the order of its changes.
    fn follow_servers(&self, sink: Sink<Server>, lists: ListSink) -> Watch;

    /// Stores the labels, annotations, receipts, ledger, state, counters and lists of `after`, if and only
    /// if the server is still at the version of `before`.
    async fn write(&self, before: &Server, after: &Server) -> Result<Version, Error>;

    /// Whether games write as Agones' sidecar does, conditionally, and so can lose to these writes.
    fn games_write_conditionally(&self) -> bool;

    /// The server as it is now, past every cache.
    async fn read(&self, name: &Name) -> Result<Option<Server>, Error>;

    /// Stores the status if and only if the rule is still at this version.
    async fn set_rule_status(
        &self,
        rule: &Meta,
        status: &RuleStatus,
        urgency: Urgency,
    ) -> Result<Version, Error>;
}

/// What the allocator needs to forward requests to other clusters.
#[async_trait]
pub trait Peers: Send + Sync + 'static {
    fn watch_policies(&self, sink: Sink<ClusterPolicy>) -> Watch;

    async fn secret(&self, name: &Name) -> Result<Option<Map<Vec<u8>>>, Error>;
}

/// What the autoscaler needs. It has no way to write a server.
#[async_trait]
pub trait Fleets: Cluster {
    fn watch_scalers(&self, sink: Sink<Scaler>) -> Watch;

    fn watch_agones_scalers(&self, sink: Sink<AgonesScaler>) -> Watch;

    /// Returns the version of the Fleet that has this size. With `seen`, the write is conditional.
    async fn scale(
        &self,
        fleet: &Name,
        replicas: i32,
        seen: Option<Version>,
        urgency: Urgency,
    ) -> Result<Version, Error>;

    async fn set_status(&self, scaler: &Meta, status: &ScalerStatus) -> Result<Version, Error>;
}

/// Which of a process's calls go first, when the API server is slow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Urgency {
    Grant,
    /// A Fleet's larger size.
    Growth,
    /// A smaller size, or the status that must be stored before a rule shuts servers down.
    Removal,
    /// Statuses, Events and reads of pods.
    Report,
}

/// How a call failed. After every variant but `Unknown`, it is certain that nothing was written.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the object has changed")]
    Conflict,
    #[error("the object does not exist")]
    Gone,
    #[error("the resource is not installed: apply its CRD")]
    NoResource,
    #[error("the watch has expired")]
    Expired,
    /// Turned away or unreachable; worth another try.
    #[error("the API server is not taking requests: {why}")]
    Busy { why: String, retry_after: Option<Duration> },
    /// Only for [`Urgency::Growth`] and [`Urgency::Removal`], which are then decided anew.
    #[error("it was not sent, since too many calls were ahead of it")]
    Crowded,
    #[error("the API server refused: {0}")]
    Refused(String),
    /// The request may have been carried out, or may yet be.
    #[error("no answer from the API server: {0}")]
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub kind: Kind,
    pub subject: Meta,
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

/// A Kubernetes resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

impl Kind {
    pub const SERVER: Self = Self::new("agones.dev/v1", "GameServer", "gameservers");
    pub const SCALER: Self = Self::new("autoscaling.muster.dev/v1", "FleetScaler", "fleetscalers");
    pub const RULE: Self = Self::new("allocation.muster.dev/v1", "FleetRule", "fleetrules");
    const SET: Self = Self::new("agones.dev/v1", "GameServerSet", "gameserversets");
    const NODE: Self = Self::new("v1", "Node", "nodes");
    const POD: Self = Self::new("v1", "Pod", "pods");
    const AGONES_SCALER: Self =
        Self::new("autoscaling.agones.dev/v1", "FleetAutoscaler", "fleetautoscalers");
    const LEASE: Self = Self::new("coordination.k8s.io/v1", "Lease", "leases");
    const FLEET: Self = Self::new("agones.dev/v1", "Fleet", "fleets");
    const POLICY: Self = Self::new(
        "multicluster.agones.dev/v1",
        "GameServerAllocationPolicy",
        "gameserverallocationpolicies",
    );
    const EVENT: Self = Self::new("v1", "Event", "events");
    const CONFIG_MAP: Self = Self::new("v1", "ConfigMap", "configmaps");
    const SECRET: Self = Self::new("v1", "Secret", "secrets");

    const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { api_version, name, plural }
    }
}
