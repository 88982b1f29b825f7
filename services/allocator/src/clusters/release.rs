//! Releases in other clusters: a caller's own, and those for calls that a cluster never answered.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use muster_model::{ClusterPolicy, Text};
use muster_selection::Request;
use muster_wire::{allocation::AllocationRequest, muster::v1::ReleaseResponse};
use parking_lot::Mutex;
use prost::Message;
use tokio::{sync::Semaphore, time::sleep};

use super::{Clusters, is_local, metrics, remote::Remote};
use crate::{
    call::{Call, released},
    outcome::Failure,
};

const TRY_EVERY: Duration = Duration::from_secs(1);
/// How long a cluster has to come back.
const PURSUE_FOR: Duration = Duration::from_secs(15 * 60);
/// A cluster that has come back may get to the release before the call that it is for.
const MOST_UNKNOWN: u32 = 5;
/// The bytes that requests which wait to be released may hold. Each counts as at least 4 KiB.
static ROOM: Semaphore = Semaphore::const_new(16 << 20);

impl Clusters {
    /// Every cluster is asked, since nothing but the server records which one granted a key.
    pub async fn release(&self, call: &Call) -> Result<ReleaseResponse, Failure> {
        let policies = self.policies_for(call)?;
        let answers = join_all(policies.iter().map(|policy| self.release_at(policy, call))).await;
        let best = answers.into_iter().min_by_key(|answer| match answer {
            Ok(released) if !released.repeated && !released.game_server_name.is_empty() => 0,
            // The grant may be in the cluster that did not answer, so the caller must ask again.
            Err(Failure::Unavailable(_) | Failure::InDoubt(_) | Failure::Contention(_)) => 1,
            Ok(_) => 2,
            Err(Failure::UnknownKey) => 4,
            Err(_) => 3,
        });
        best.unwrap_or(Err(Failure::UnknownKey))
    }

    async fn release_at(
        &self,
        policy: &ClusterPolicy,
        call: &Call,
    ) -> Result<ReleaseResponse, Failure> {
        if is_local(policy) || call.is_dry_run {
            let namespace = policy.connection.namespace.clone();
            let request = Request { namespace, ..Request::clone(&call.request) };
            return self.engine.release(call, Arc::new(request)).await.map(released);
        }
        let _admitted = self.engine.admit()?;
        let key = call.key_for_peers().unwrap_or_default();
        let limit = self.engine.settings.remote_allocation_timeout;
        self.remote(policy).release(&call.message_for_peers(), &key, limit).await
    }
}

/// The clusters that may hold a grant for one request, which its caller will not hear of. They are
/// released when this is dropped.
pub(super) struct Leftovers<'a> {
    call: &'a Call,
    key: Text,
    limit: Duration,
    /// Each with how many of its visits have not been answered in full.
    doubted: Mutex<Vec<(ClusterPolicy, Arc<Remote>, u32)>>,
    /// Only for a caller with its own key, who might otherwise ask again and be given one of them.
    pub may_release: bool,
}

impl<'a> Leftovers<'a> {
    pub fn new(call: &'a Call, key: Text, limit: Duration) -> Self {
        Self { call, key, limit, doubted: Mutex::default(), may_release: false }
    }

    pub fn asking(&self, policy: &ClusterPolicy, remote: &Arc<Remote>) {
        let mut doubted = self.doubted.lock();
        match doubted.iter_mut().find(|(known, ..)| known.meta.uid == policy.meta.uid) {
            Some((.., visits)) => *visits += 1,
            None => doubted.push((policy.clone(), remote.clone(), 1)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.doubted.lock().iter().all(|(.., visits)| *visits == 0)
    }

    pub fn answered(&self, policy: &ClusterPolicy) {
        for (known, _, visits) in self.doubted.lock().iter_mut() {
            *visits -= u32::from(known.meta.uid == policy.meta.uid);
        }
    }

    /// Two policies may lead to one cluster, where a release would end the grant that was told.
    pub fn granted(&self, policy: &ClusterPolicy) {
        let is_same = |known: &ClusterPolicy| {
            known.cluster() == policy.cluster()
                || known.connection.allocation_endpoints.iter().any(|endpoint| {
                    policy.connection.allocation_endpoints.contains(endpoint)
                        && known.connection.namespace == policy.connection.namespace
                })
        };
        self.doubted.lock().retain(|(known, ..)| !is_same(known));
    }
}

impl Drop for Leftovers<'_> {
    fn drop(&mut self) {
        if self.call.key.is_some() && !self.may_release {
            return;
        }
        for (policy, remote, _) in self.doubted.get_mut().drain(..).filter(|(.., n)| *n > 0) {
            let message = self.call.message_for_peers().into_owned();
            let size = (message.encoded_len() * 4).max(4 << 10);
            let Ok(room) = ROOM.try_acquire_many(size as u32) else { continue };
            let (key, limit) = (self.key.clone(), self.limit);
            tokio::spawn(async move {
                pursue(&policy, &remote, &message, &key, limit).await;
                drop(room);
            });
        }
    }
}

async fn pursue(
    policy: &ClusterPolicy,
    remote: &Remote,
    message: &AllocationRequest,
    key: &str,
    limit: Duration,
) {
    let (started, mut unknown) = (Instant::now(), 0);
    while started.elapsed() < PURSUE_FOR && unknown < MOST_UNKNOWN {
        match remote.release(message, key, limit).await {
            Ok(released) => {
                let (cluster, server) = (policy.cluster().as_str(), released.game_server_name);
                tracing::info!(cluster, server, "released the grant of an unanswered call");
                return metrics::recovered(policy);
            }
            Err(Failure::UnknownKey) => unknown += 1,
            Err(Failure::Unavailable(_) | Failure::InDoubt(_)) => {}
            Err(_) => return,
        }
        sleep(TRY_EVERY).await;
    }
}
