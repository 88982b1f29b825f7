//! The allocator as a program composes it.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use muster_cluster::{Peers, Servers};
use muster_desk::Release;
use muster_model::{DemandReport, Problem, Text};
use muster_wire::muster::v1::SearchResponse;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    call::{Call, Granted, LookedUp},
    clusters::Clusters,
    demand::{self, Audience},
    engine::Engine,
    flags::Settings,
    metrics,
    outcome::Failure,
    redis::Redis,
    replicas::{Meeting, Replicas},
    search::Paging,
    spans,
    upkeep::Upkeep,
};

/// What an allocator works with.
pub struct Parts {
    pub servers: Arc<dyn Servers>,
    pub peers: Arc<dyn Peers>,
    pub redis: Option<redis::Client>,
    /// `None` where there are no other replicas.
    pub meeting: Option<Meeting>,
    /// An autoscaler in this process, which is told of demand without Redis.
    pub autoscaler: Option<mpsc::Sender<DemandReport>>,
}

pub struct Allocator {
    pub(crate) engine: Arc<Engine>,
    replicas: Arc<Replicas>,
    upkeep: Arc<Upkeep>,
    pub(crate) closed: CancellationToken,
    clusters: Arc<Clusters>,
    draining: CancellationToken,
}

impl Allocator {
    pub async fn start(
        Parts { servers, peers, redis, meeting, autoscaler }: Parts,
        settings: Settings,
    ) -> Arc<Self> {
        metrics::start_at_zero();
        spans::start_export();
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let replica = (high ^ low).max(1);
        let redis = OptionFuture::from(redis.map(Redis::start)).await;
        let engine = Engine::start(replica, servers.clone(), settings);
        let audience = autoscaler.map(Audience::Autoscaler).or(redis.clone().map(Audience::Redis));
        tokio::spawn(demand::report(engine.clone(), replica, audience.unwrap_or(Audience::Nobody)));
        let (closed, upkeep) = (CancellationToken::new(), Upkeep::new(engine.clone(), servers));
        let (replicas, seer) = (Replicas::new(engine.clone(), closed.clone()), upkeep.clone());
        replicas.start(meeting, move || seer.fitness());
        Arc::new(Self {
            clusters: Clusters::start(peers, replicas.clone(), redis),
            draining: CancellationToken::new(),
            closed,
            upkeep,
            replicas,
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
        self.engine.watch.check()?;
        self.engine.check_listed().map_err(|failure| failure.to_string())?;
        self.replicas.ready()
    }

    /// Returns once the first rules are in force.
    pub async fn rules_known(&self) {
        self.engine.rules.settled().await;
    }

    /// Retires and reclaims what FleetRules ask for whenever this replica leads, for as long as it is polled.
    pub async fn keep_rules(&self) {
        self.replicas.while_leading(async || self.upkeep.lead().await).await;
    }

    /// Stops being ready, and hands over to another replica if this one leads.
    pub(crate) async fn step_down(&self) {
        self.draining.cancel();
        self.replicas.step_down().await;
    }

    /// Releases the requests that are waiting, and lets the writes under way end.
    pub async fn close(&self) {
        self.closed.cancel();
        tokio::join!(self.engine.close(), self.replicas.finish());
    }

    /// Sends the spans that are left. It comes last, after every request has been answered.
    pub async fn flush_traces(&self) {
        spans::end_export().await;
    }

    pub(crate) async fn allocate(&self, call: &Call) -> Result<Granted, Failure> {
        self.engine.check_served(&call.request.namespace)?;
        if call.multi_cluster.is_none() {
            return self.replicas.allocate(call).await;
        }
        // Boxed, like the other rare paths, so that every request's future need not be as large.
        Box::pin(self.clusters.allocate(call, &self.closed)).await
    }

    pub(crate) async fn lenient_server(&self, call: &Call) -> Option<Text> {
        self.engine.lenient_server(&call.request).await.filter(|_| call.multi_cluster.is_none())
    }

    pub(crate) async fn release(&self, call: &Call) -> Result<Release, Failure> {
        let has_key = call.key.is_some();
        Problem::unless(
            has_key,
            "Idempotency-Key",
            "a release needs the key of its grant, unless its rule's keyFrom makes one",
        )?;
        self.engine.check_served(&call.request.namespace)?;
        if call.multi_cluster.is_some() {
            return self.clusters.release(call).await;
        }
        self.replicas.release(call).await
    }

    pub(crate) async fn look_up(&self, call: &Call) -> Result<LookedUp, Failure> {
        let has_key = call.key.is_some();
        Problem::unless(
            has_key,
            "Idempotency-Key",
            "a lookup needs the key of its request, unless its rule's keyFrom makes one",
        )?;
        self.engine.check_served(&call.request.namespace)?;
        if call.multi_cluster.is_some() {
            return Box::pin(self.clusters.look_up(call)).await;
        }
        self.replicas.look_up(call).await
    }

    pub(crate) async fn search(
        &self,
        call: &Call,
        paging: &Paging,
    ) -> Result<SearchResponse, Failure> {
        self.engine.check_served(&call.request.namespace)?;
        if call.multi_cluster.is_some() {
            return Box::pin(self.clusters.search(call, paging)).await;
        }
        self.engine.search(call, paging).await
    }

    pub(crate) async fn room(&self, call: &Call) -> Result<u32, Failure> {
        self.engine.check_served(&call.request.namespace)?;
        self.engine.room(call).await
    }
}
