//! Which replica leads. One whose watches hang gives way to one that can see.
//!
//! If no replica can see, old counts are better than none: they can still grow a Fleet for waiting
//! requests, and say in each status what is wrong. So a stale replica takes a Lease that nobody
//! else wants, and offers it again after each duration.

use std::{sync::Arc, time::Duration};

use muster_cluster::Lease;
use muster_policy::Cache;
use tokio::time::sleep;

use crate::Autoscaler;

const CHECK_EVERY: Duration = Duration::from_millis(100);

pub(crate) async fn campaign(autoscaler: &Arc<Autoscaler>, lease: &mut Lease, duration: Duration) {
    // A healthy replica tries for the Lease five times in this.
    let head_start = duration / 3;
    loop {
        let delay = || match autoscaler.cache() {
            Cache::Fresh => Some(Duration::ZERO),
            Cache::Stale if autoscaler.is_listed() => Some(head_start),
            Cache::Stale | Cache::Interrupted => None,
        };
        lease.acquire(delay).await;
        tracing::info!("leading");
        let least_term = if autoscaler.cache() == Cache::Stale { duration } else { Duration::ZERO };
        tokio::select! {
            () = lease.hold() => tracing::warn!("lost the Lease"),
            why = until_stale(autoscaler, least_term) => {
                tracing::warn!(why, "giving up the Lease, for a replica that can watch the cluster");
            }
            () = autoscaler.lead() => {}
        }
        lease.release().await;
    }
}

async fn until_stale(autoscaler: &Autoscaler, least_term: Duration) -> String {
    sleep(least_term).await;
    loop {
        if let Err(why) = autoscaler.ready() {
            return why;
        }
        sleep(CHECK_EVERY).await;
    }
}
