//! Allocation across clusters, by GameServerAllocationPolicy. `muster-placement` decides; this does
//! what it says.
//!
//! This file follows the policies. `runner` runs a request's trip, and `leftovers` its cleanups.
//! `keys` takes a release or a lookup to every cluster, and `search` a search. `rooms` knows which clusters are full. Each
//! calls a cluster through `destination`, which for another one is `remote` over its `link`s.

mod agones;
mod credentials;
mod destination;
mod keys;
mod leftovers;
mod link;
mod memory;
mod metrics;
mod refusal;
mod remote;
mod rooms;
mod runner;
mod search;
mod statuses;

use std::sync::Arc;

use destination::Destination;
use foldhash::HashMap;
use memory::Memory;
use muster_cluster::{Error, Mirror, Peers};
use muster_model::{ClusterPolicy, Uid};
use muster_placement::Cluster;
use muster_serve::metrics::on_scrape;
use parking_lot::Mutex;
use remote::Remote;
use rooms::Rooms;
use tokio::sync::Semaphore;

use crate::{call::Call, outcome::Failure, redis::Redis, replicas::Replicas};

pub(crate) struct Clusters {
    peers: Arc<dyn Peers>,
    replicas: Arc<Replicas>,
    redis: Option<Arc<Redis>>,
    policies: Mirror<ClusterPolicy>,
    remotes: Mutex<HashMap<Uid, Arc<Remote>>>,
    memory: Memory,
    rooms: Arc<Rooms>,
    waiters: Semaphore,
}

impl Clusters {
    pub fn start(
        peers: Arc<dyn Peers>,
        replicas: Arc<Replicas>,
        redis: Option<Arc<Redis>>,
    ) -> Arc<Self> {
        let clusters = Arc::new(Self {
            policies: Mirror::start(|sink| peers.watch_policies(sink)),
            remotes: Mutex::default(),
            memory: Memory::default(),
            rooms: Arc::default(),
            waiters: Semaphore::new(replicas.engine.settings.max_waiting_requests as usize),
            peers,
            replicas,
            redis,
        });
        let scraped = clusters.clone();
        on_scrape(move || {
            let remotes = scraped.remotes.lock().clone();
            let is_up = |policy: &ClusterPolicy| {
                is_local(policy) || remotes.get(&policy.meta.uid).is_some_and(|r| r.is_up())
            };
            metrics::draw(&scraped.policies.all(), is_up);
        });
        tokio::spawn(clusters.clone().follow_policies());
        clusters
    }

    /// Dials each cluster before the first request needs it, and hangs up on those that are gone.
    async fn follow_policies(self: Arc<Self>) {
        let mut changes = self.policies.changes();
        loop {
            let policies = self.policies.filter(|policy| !is_local(policy));
            self.remotes.lock().retain(|uid, _| policies.iter().any(|p| p.meta.uid == *uid));
            policies.iter().for_each(|policy| drop(self.remote(policy)));
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    fn remote(&self, policy: &ClusterPolicy) -> Arc<Remote> {
        let mut remotes = self.remotes.lock();
        let known = remotes.get(&policy.meta.uid).filter(|remote| remote.serves(policy)).cloned();
        known.unwrap_or_else(|| {
            let remote = Arc::new(Remote::start(self.peers.clone(), policy));
            remotes.insert(policy.meta.uid.clone(), remote.clone());
            remote
        })
    }

    fn destination(&self, cluster: &Cluster) -> Destination {
        let remote = (!cluster.is_local()).then(|| self.remote(cluster.policy()));
        Destination { policy: cluster.policy().clone(), replicas: self.replicas.clone(), remote }
    }

    fn clusters_for(&self, call: &Call) -> Result<Vec<Cluster>, Failure> {
        let namespace = &call.request.namespace;
        let selector = call.multi_cluster.as_ref().map(|asked| &asked.policy_selector);
        let policies = self.policies.filter(|p| {
            p.meta.namespace == *namespace && selector.is_none_or(|s| s.matches(&p.meta.labels))
        });
        if !policies.is_empty() {
            return permitted(call, policies).map(Cluster::all_of);
        }
        Err(match (self.policies.watch.failure(), self.policies.watch.check()) {
            (Some(error @ (Error::NoResource | Error::Refused(_))), _) => Failure::Misconfigured(
                format!("cannot read GameServerAllocationPolicy objects: {error}"),
            ),
            (_, Err(why)) => {
                Failure::Unavailable(format!("the allocation policies are not known: {why}"))
            }
            _ => Failure::Misconfigured(format!(
                "no GameServerAllocationPolicy in namespace {namespace} fits multiClusterSetting.policySelector"
            )),
        })
    }
}

/// Leaves out the policies that lead to a namespace which is not the client's.
fn permitted(
    call: &Call,
    policies: Vec<Arc<ClusterPolicy>>,
) -> Result<Vec<Arc<ClusterPolicy>>, Failure> {
    let Some(client) = &call.client else { return Ok(policies) };
    let (mut kept, mut refusal) = (Vec::new(), None);
    for policy in policies {
        match client.check_namespace(&policy.connection.namespace) {
            Ok(()) => kept.push(policy),
            Err(why) => refusal = Some(format!("policy {}: {why}", policy.meta.name)),
        }
    }
    match refusal {
        Some(why) if kept.is_empty() => Err(Failure::Forbidden(why)),
        _ => Ok(kept),
    }
}

fn is_local(policy: &ClusterPolicy) -> bool {
    policy.connection.allocation_endpoints.is_empty()
}
