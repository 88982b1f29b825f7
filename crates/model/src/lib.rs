//! Slim views of the resources that muster reads and writes.
//!
//! Each type decodes from the resource's JSON and keeps only what a decision or a reply needs.
//! No view holds a pod template.

pub mod as_told;
mod backoff;
mod build;
pub mod clients;
mod cluster_policy;
pub mod crd;
mod demand;
pub mod duration;
mod fleet;
mod labels;
mod ledger;
mod map;
mod mark;
mod meta;
mod named;
mod node;
mod now;
mod outcome;
mod pod;
mod priority;
mod problem;
pub mod quantity;
mod receipts;
pub mod rule;
pub mod scaler;
mod schema;
mod server;
mod status;
mod stored_server;
mod tallies;

pub use backoff::Backoff;
pub use build::{ServerSet, TemplateHash};
pub use cluster_policy::{ClusterPolicy, Connection};
pub use demand::{Demand, DemandReport, FleetDemand};
pub use fleet::{Fleet, FleetStatus, Priority, Scheduling, SortOrder, Tally, Template};
pub use labels::{
    LabelExpression, LabelSelector, Operator, check_annotation_key, check_label, check_name,
};
pub use ledger::{Added, Format, KeyHash, KeyReceipt, KeyedGrant, Ledger};
pub use map::Map;
pub use mark::Mark;
pub use meta::{Meta, Name, Object, Uid, Version, or_default};
pub use node::{Node, NodeState, Nodes};
pub use now::Now;
pub use outcome::{Acknowledgement, AllocationRecord, Cause, EndReason, KeyPhase, Outcome};
pub use pod::{Exit, Pod};
pub use priority::RequestPriority;
pub use problem::{Problem, cut, near, near_within};
pub use receipts::{Allocation, Receipts, ReplicaId, WriteReceipt};
pub use server::Server;
pub use status::{Address, Port, State, Status};
pub use tallies::{Counter, List, TallyKind};

/// An immutable string that is cheap to clone, and inline when short.
pub type Text = smol_str::SmolStr;

/// The label that ties a server to its Fleet.
pub const FLEET_LABEL: &str = "agones.dev/fleet";

/// The label that ties a server to its GameServerSet.
pub const BUILD_LABEL: &str = "agones.dev/gameserverset";

/// In a selector, the label that every server has with its own name. It is never stored.
pub const NAME_LABEL: &str = "muster.dev/name";

/// The annotation whose change tells a running game of another allocation.
pub const LAST_ALLOCATED: &str = "agones.dev/last-allocated";

/// The annotation that holds a value of [`LAST_ALLOCATED`], a space, and who made that allocation.
pub const ALLOCATED_BY: &str = "muster.dev/allocated-by";

/// The annotation of a server that a rule has shut down, with `empty` or `old`.
pub const RECLAIMED: &str = "muster.dev/reclaimed";
/// The annotation with the time of a server's last grant that its game did not acknowledge in time.
pub const SILENT: &str = "muster.dev/silent";
/// The annotation that tells a game since when its node has been draining.
pub const DRAINING: &str = "muster.dev/draining";

/// The SDK puts this before the key of each annotation that a game sets.
pub const SDK_PREFIX: &str = "agones.dev/sdk-";

/// The annotation that holds a value of [`LAST_ALLOCATED`], a space, and the cluster in which that
/// request counts as demand.
pub const SPILLED_FROM: &str = "muster.dev/spilled-from";
