//! The allocator as a program composes it.

use std::sync::Arc;

use muster_cluster::{Peers, Servers};
use muster_desk::FENCE;
use muster_model::DemandReport;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    call::{Call, Reply},
    clusters::Clusters,
    demand::{self, Audience},
    engine::{Claims, Engine},
    flags::Settings,
    metrics,
    outcome::Failure,
};

/// What an allocator works with.
pub struct Parts {
    pub servers: Arc<dyn Servers>,
    /// Without it, a request for several clusters is refused.
    pub peers: Option<Arc<dyn Peers>>,
    pub redis: Option<redis::Client>,
    /// An autoscaler in this process, which is told of demand without Redis.
    pub autoscaler: Option<mpsc::Sender<DemandReport>>,
}

pub struct Allocator {
    engine: Arc<Engine>,
    pub(crate) closed: CancellationToken,
    clusters: Option<Arc<Clusters>>,
    draining: CancellationToken,
}

impl Allocator {
    pub async fn start(
        Parts { servers, peers, redis, autoscaler }: Parts,
        settings: Settings,
    ) -> Arc<Self> {
        metrics::start_at_zero();
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let replica = (high ^ low).max(FENCE + 1);
        let claims = match redis {
            Some(client) => Some(Claims::start(client, replica).await),
            None => None,
        };
        let engine = Engine::start(replica, servers, claims.clone(), settings);
        let audience = autoscaler.map(Audience::Autoscaler).or(claims.map(Audience::Redis));
        tokio::spawn(demand::report(engine.clone(), replica, audience.unwrap_or(Audience::Nobody)));
        Arc::new(Self {
            closed: CancellationToken::new(),
            clusters: peers.map(|peers| Clusters::start(peers, engine.clone())),
            draining: CancellationToken::new(),
            engine,
        })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.engine.settings
    }

    /// Returns unless the allocator is deadlocked.
    pub fn live(&self) {
        self.engine.peek(|_| ());
    }

    pub fn ready(&self) -> Result<(), String> {
        if self.draining.is_cancelled() {
            return Err("shutting down".into());
        }
        self.engine.watch.check()
    }

    pub(crate) fn stop_being_ready(&self) {
        self.draining.cancel();
    }

    /// Releases the requests that are waiting, and lets the writes under way end.
    pub async fn close(&self) {
        self.closed.cancel();
        self.engine.close().await;
    }

    pub(crate) async fn allocate(&self, call: &Call) -> Result<Reply, Failure> {
        if !call.is_multi_cluster() {
            let order = call.order(call.request.clone(), call.wait_until);
            return self.engine.allocate(order).await.map(Reply::Local);
        }
        let Some(clusters) = &self.clusters else {
            let why = "multiClusterSetting needs Kubernetes: here there is only one cluster";
            return Err(Failure::Misconfigured(why.into()));
        };
        // Boxed, like the other rare paths, so that every request's future need not be as large.
        Box::pin(clusters.allocate(call, &self.closed)).await
    }
}
