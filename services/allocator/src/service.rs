//! The allocator as a program composes it.

use std::sync::Arc;

use axum::Router;
use muster_cluster::{Peers, Servers};
use muster_model::DemandReport;
use muster_serve::metrics::Metrics;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::Code;

use crate::{
    Settings,
    claims::Claims,
    clusters::Clusters,
    demand,
    engine::Engine,
    front::{self, Call},
    keys,
    metrics::{self, Instruments},
    outcome::{self, Failure, Reply},
};

/// What an allocator works with.
pub struct Parts {
    pub servers: Arc<dyn Servers>,
    /// Without it, a request for several clusters is refused.
    pub peers: Option<Arc<dyn Peers>>,
    pub redis: Option<redis::Client>,
    /// An autoscaler in this process, which is told of demand without Redis.
    pub autoscaler: Option<mpsc::Sender<DemandReport>>,
    pub metrics: Arc<Metrics>,
}

pub struct Allocator {
    pub(crate) engine: Arc<Engine>,
    pub(crate) no_server_code: Code,
    pub(crate) closed: CancellationToken,
    clusters: Option<Arc<Clusters>>,
    draining: CancellationToken,
}

impl Allocator {
    pub async fn start(
        Parts { servers, peers, redis, autoscaler, metrics }: Parts,
        settings: Settings,
    ) -> Arc<Self> {
        let no_server_code = outcome::no_server_code(settings.http_unallocated_status_code);
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let replica = (high ^ low).max(keys::FENCE + 1);
        let claims = match redis {
            Some(client) => Some(Claims::start(client, replica, &metrics).await),
            None => None,
        };
        let engine = Engine::start(replica, servers, claims, Instruments::new(&metrics), settings);
        metrics::mirror(&metrics, &engine);
        tokio::spawn(demand::report(engine.clone(), autoscaler));
        Arc::new(Self {
            no_server_code,
            closed: CancellationToken::new(),
            clusters: peers.map(|peers| Clusters::start(peers, engine.clone(), &metrics)),
            draining: CancellationToken::new(),
            engine,
        })
    }

    /// REST and gRPC together.
    pub fn routes(self: &Arc<Self>) -> Router {
        self.grpc_routes().reset_fallback().merge(self.rest_routes())
    }

    pub(crate) fn rest_routes(self: &Arc<Self>) -> Router {
        front::rest::routes(self.clone())
    }

    pub(crate) fn grpc_routes(self: &Arc<Self>) -> Router {
        front::grpc::routes(self.clone())
    }

    /// Returns unless the allocator is deadlocked.
    pub fn live(&self) {
        self.engine.peek(|_| ());
    }

    pub fn ready(&self) -> Result<(), String> {
        if self.draining.is_cancelled() {
            return Err("shutting down".into());
        }
        self.engine.watch().check()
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
        if !call.message.multi_cluster_setting.as_ref().is_some_and(|setting| setting.enabled) {
            return self.engine.allocate(call, call.request.clone(), call.wait_until).await;
        }
        let Some(clusters) = &self.clusters else {
            let why = "multiClusterSetting needs Kubernetes: here there is only one cluster";
            return Err(Failure::Misconfigured(why.into()));
        };
        // Boxed, like the other rare paths, so that every request's future need not be as large.
        Box::pin(clusters.allocate(call, &self.closed)).await
    }
}
