//! What replicas tell each other through Redis.
//!
//! None of it is needed for safety, so the first failure turns Redis off until a background
//! probe succeeds, and no request waits for it in between.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use muster_desk::{Claimed, KeyNews};
use muster_model::{DemandReport, Name, ReplicaId, RequestPriority, Server};
use muster_serve::{
    metrics::{counter, gauge, on_scrape},
    redis::{Channel, subscribe},
};
use parking_lot::Mutex;
use redis::{AsyncConnectionConfig, Client, Cmd, RedisResult, Script, aio::MultiplexedConnection};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

/// A claim outlasts its write, to keep off replicas whose watches have not shown that write yet.
const CLAIM_LIFE: Duration = Duration::from_secs(30);
/// A claim counts only while its holder's heartbeat does, so a dead replica's end this soon.
const HEARTBEAT_LIFE: Duration = Duration::from_secs(2);
const HEARTBEAT: &str = "muster:v1:replica:";
const REPLY_TIMEOUT: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_EVERY: Duration = Duration::from_millis(500);
const _: () =
    assert!(PROBE_EVERY.saturating_add(REPLY_TIMEOUT).as_millis() < HEARTBEAT_LIFE.as_millis());

pub(crate) struct Claims {
    client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
    script: Script,
    connections_made: AtomicU64,
    replica: ReplicaId,
    heartbeat: String,
    /// Channels have rights of their own, so claims can work while this does not.
    may_publish: AtomicBool,
}

/// What one allocator tells the others.
#[derive(Serialize, Deserialize)]
pub(crate) enum ReplicaNews {
    Key(KeyNews),
    /// The highest priority that waits there for each Fleet, if that is above the lowest.
    Waiting(Vec<(Name, RequestPriority)>),
}

fn claim_key(server: &Server) -> String {
    format!("muster:v1:claim:{}:{}", server.meta.uid, server.meta.version)
}

impl Claims {
    /// Returns after the first attempt to connect, whatever came of it.
    pub async fn start(client: Client, replica: ReplicaId) -> Arc<Self> {
        let claims = Arc::new(Self {
            client,
            replica,
            connection: Mutex::default(),
            heartbeat: format!("{HEARTBEAT}{replica}"),
            script: Script::new(include_str!("claim.lua")),
            connections_made: AtomicU64::new(0),
            may_publish: AtomicBool::new(true),
        });
        counter!("muster_allocator_redis_errors_total").increment(0);
        counter!("muster_allocator_claims_lost_total").increment(0);
        let scraped = claims.clone();
        on_scrape(move || {
            let is_up = scraped.connection.lock().is_some() && scraped.may_publish.load(Relaxed);
            gauge!("muster_allocator_redis_up").set(f64::from(is_up));
        });
        if let Err(error) = claims.connect().await {
            tracing::warn!(%error, "cannot reach Redis; allocating without it");
        }
        claims.probe_channel().await;
        tokio::spawn(claims.clone().keep_connected());
        claims
    }

    /// It changes whenever Redis may have restarted, and so gone back to a snapshot.
    pub fn connections_made(&self) -> u64 {
        self.connections_made.load(Relaxed)
    }

    pub async fn claim(&self, server: &Server) -> Claimed {
        // A script may read only the keys that it is given, so a holder's heartbeat takes a second call.
        let holder = match self.claim_from(server, &self.heartbeat).await {
            Some(Some(holder)) => self.claim_from(server, &holder).await,
            holder => holder,
        };
        let Some(holder) = holder else { return Claimed::Unknown };
        holder.map_or(Claimed::Yes, |holder| {
            counter!("muster_allocator_claims_lost_total").increment(1);
            Claimed::ByAnother(holder.strip_prefix(HEARTBEAT).and_then(|id| id.parse().ok()))
        })
    }

    async fn claim_from(&self, server: &Server, holder: &str) -> Option<Option<String>> {
        let mut script = self.script.key(claim_key(server));
        script.key(&self.heartbeat).key(holder);
        script.arg(&[CLAIM_LIFE, HEARTBEAT_LIFE].map(|life| life.as_millis() as u64));
        self.call(async |mut connection| script.invoke_async(&mut connection).await).await
    }

    /// Gives up the claim on a version that was not written after all.
    pub async fn unclaim(&self, server: &Server) {
        self.query::<()>(&Cmd::del(claim_key(server))).await;
    }

    /// Returns how many autoscalers heard it.
    pub async fn report(&self, report: &DemandReport) -> Option<u64> {
        self.publish(Channel::Demand, report).await
    }

    pub async fn announce(&self, news: ReplicaNews) {
        self.publish(Channel::Replicas, &(self.replica, news)).await;
    }

    /// Passes on what other replicas announce, for good.
    pub async fn listen(self: Arc<Self>, hear: impl Fn(ReplicaNews)) {
        let mut heard =
            subscribe::<(ReplicaId, ReplicaNews)>(self.client.clone(), Channel::Replicas, drop);
        while let Some((from, news)) = heard.recv().await {
            if from != self.replica {
                hear(news);
            }
        }
    }

    /// A failure leaves claims on.
    async fn publish(&self, channel: Channel, message: &impl Serialize) -> Option<u64> {
        let mut connection = self.connection.lock().clone()?;
        let command =
            Cmd::publish(channel.name(&self.client), serde_json::to_string(message).ok()?);
        let heard = command.query_async(&mut connection).await;
        let could_publish = self.may_publish.swap(heard.is_ok(), Relaxed);
        if let Err(error) = &heard {
            counter!("muster_allocator_redis_errors_total").increment(1);
            if could_publish {
                tracing::warn!(%error, "cannot publish through Redis");
            }
        }
        heard.ok()
    }

    pub(super) async fn query<T: redis::FromRedisValue>(&self, command: &Cmd) -> Option<T> {
        self.call(async |mut connection| command.query_async(&mut connection).await).await
    }

    pub(super) async fn call<T, F>(
        &self,
        call: impl FnOnce(MultiplexedConnection) -> F,
    ) -> Option<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let connection = self.connection.lock().clone()?;
        let failed = |error: &redis::RedisError| {
            counter!("muster_allocator_redis_errors_total").increment(1);
            if self.connection.lock().take().is_some() {
                tracing::warn!(%error, "Redis failed; allocating without it");
            }
        };
        call(connection).await.inspect_err(failed).ok()
    }

    async fn connect(&self) -> RedisResult<()> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(REPLY_TIMEOUT));
        let connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        self.probe(connection.clone()).await?;
        self.connections_made.fetch_add(1, Relaxed);
        *self.connection.lock() = Some(connection);
        tracing::info!("using Redis");
        Ok(())
    }

    /// Takes and gives up a claim on a server that does not exist, which also renews the heartbeat.
    /// A Redis that is read-only, full or a cluster would answer a ping, and fails this.
    async fn probe(&self, mut connection: MultiplexedConnection) -> RedisResult<()> {
        let claim = format!("muster:v1:claim:probe-{}", self.replica);
        let mut script = self.script.key(&claim);
        script
            .key(&self.heartbeat)
            .key(&self.heartbeat)
            .arg(&[HEARTBEAT_LIFE.as_millis() as u64; 2]);
        script.invoke_async::<()>(&mut connection).await?;
        Cmd::del(claim).query_async(&mut connection).await
    }

    /// A report of nothing, from no replica.
    async fn probe_channel(&self) {
        self.report(&DemandReport { replica: 0, fleets: Vec::new(), misses: Vec::new() }).await;
    }

    async fn keep_connected(self: Arc<Self>) {
        loop {
            sleep(PROBE_EVERY).await;
            if self.call(|connection| self.probe(connection)).await.is_none() {
                let _ = timeout(CONNECT_TIMEOUT * 2, self.connect()).await;
            }
            self.probe_channel().await;
        }
    }
}
