//! What replicas tell each other through Redis, just before they write.
//!
//! None of it is needed for safety, so the first failure turns Redis off until a background
//! probe succeeds, and no request waits for it in between.

use std::{sync::Arc, time::Duration};

use muster_model::{KeyHash, ReplicaId, Server};
use muster_serve::metrics::{IntCounter, Metrics};
use redis::{AsyncConnectionConfig, Client, RedisResult, Script, aio::MultiplexedConnection};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    desk::{Batch, Written},
    keys::Intent,
};

/// A claim outlasts its write, to keep off replicas whose watches have not shown that write yet.
const CLAIM_LIFE: Duration = Duration::from_secs(30);
/// A claim counts only while its holder's heartbeat does, so a dead replica's end this soon.
const HEARTBEAT_LIFE: Duration = Duration::from_secs(2);
const HEARTBEAT: &str = "muster:v1:replica:";
/// A record is needed only until every replica has seen the receipt.
const RECORD_LIFE: Duration = Duration::from_secs(15 * 60);
const REPLY_TIMEOUT: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Claims {
    client: Client,
    connection: watch::Sender<Option<MultiplexedConnection>>,
    script: Script,
    heartbeat: String,
    errors: IntCounter,
    lost: IntCounter,
}

/// What `claim.lua` returns.
type Verdict = (Option<String>, Vec<(usize, String)>);

fn claim_key(server: &Server) -> String {
    format!("muster:v1:claim:{}:{}", server.meta.uid, server.meta.version)
}

fn record_key(key: KeyHash) -> String {
    format!("muster:v1:key:{key:x}")
}

impl Claims {
    /// Returns after the first attempt to connect, whatever came of it.
    pub async fn start(client: Client, replica: ReplicaId, metrics: &Metrics) -> Arc<Self> {
        let claims = Arc::new(Self {
            client,
            connection: watch::Sender::new(None),
            heartbeat: format!("{HEARTBEAT}{replica}"),
            script: Script::new(include_str!("claim.lua")),
            errors: metrics.counter(
                "muster_allocator_redis_errors_total",
                "Redis calls that failed or timed out",
            ),
            lost: metrics.counter(
                "muster_allocator_claims_lost_total",
                "Picks given up because another replica had claimed the server",
            ),
        });
        let up = metrics.gauge("muster_allocator_redis_up", "Whether Redis is in use");
        let connection = claims.connection.subscribe();
        metrics.on_scrape(move || up.set(connection.borrow().is_some().into()));
        if let Err(error) = claims.connect().await {
            tracing::warn!(%error, "cannot reach Redis; allocating without it");
        }
        tokio::spawn(claims.clone().keep_connected());
        claims
    }

    /// Says what to do instead, if the batch must not be written now.
    pub async fn claim(&self, batch: &mut Batch) -> Result<(), Written> {
        let intent = Intent::on(&batch.before);
        let mut script = self.script.key(claim_key(&batch.before));
        script.key(&self.heartbeat);
        script.arg(&[CLAIM_LIFE, HEARTBEAT_LIFE, RECORD_LIFE].map(|life| life.as_millis() as u64));
        script.arg(intent.to_string());
        let mut keyed = Vec::new();
        for (position, key) in
            batch.tickets().enumerate().filter_map(|(n, t)| Some((n, t.key.as_ref()?)))
        {
            script.key(record_key(key.receipt.hash));
            script.arg(key.settled.as_ref().map(Intent::to_string).unwrap_or_default());
            keyed.push(position);
        }
        let verdict = self.call(async |mut connection| script.invoke_async(&mut connection).await);
        let Some((holder, changed)): Option<Verdict> = verdict.await else { return Ok(()) };
        if let Some(holder) = holder {
            self.lost.inc();
            return Err(Written::Claimed(
                holder.strip_prefix(HEARTBEAT).and_then(|id| id.parse().ok()),
            ));
        }
        let taken =
            changed.iter().filter_map(|(n, record)| Some((*keyed.get(*n)?, record.parse().ok()?)));
        let taken: Vec<_> = taken.collect();
        if !taken.is_empty() {
            return Err(Written::KeysTaken(taken));
        }
        // A ticket writes again only when this write is certain not to have landed.
        let keys = batch.tickets_mut().filter_map(|ticket| ticket.key.as_mut());
        keys.for_each(|key| key.settled = Some(intent.clone()));
        Ok(())
    }

    /// Gives up the claim on a version that was not written after all.
    pub async fn release(&self, server: &Server) {
        self.query::<()>(&redis::Cmd::del(claim_key(server))).await;
    }

    /// The last write that was recorded for a key.
    pub async fn record(&self, key: KeyHash) -> Option<Intent> {
        let record: Option<String> = self.query(&redis::Cmd::get(record_key(key))).await?;
        record?.parse().ok()
    }

    /// Returns how many autoscalers heard it.
    pub async fn publish_demand(&self, message: &str) -> Option<u64> {
        let channel = muster_serve::redis::demand_channel(&self.client);
        self.query(&redis::Cmd::publish(channel, message)).await
    }

    async fn query<T: redis::FromRedisValue>(&self, command: &redis::Cmd) -> Option<T> {
        self.call(async |mut connection| command.query_async(&mut connection).await).await
    }

    async fn call<T, F>(&self, call: impl FnOnce(MultiplexedConnection) -> F) -> Option<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let connection = self.connection.borrow().clone()?;
        let failed = |error: &redis::RedisError| {
            self.errors.inc();
            if self.connection.send_replace(None).is_some() {
                tracing::warn!(%error, "Redis failed; allocating without it");
            }
        };
        call(connection).await.inspect_err(failed).ok()
    }

    async fn connect(&self) -> RedisResult<()> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(REPLY_TIMEOUT));
        let mut connection =
            self.client.get_multiplexed_async_connection_with_config(&config).await?;
        self.script.load_async(&mut connection).await?;
        self.connection.send_replace(Some(connection));
        tracing::info!("using Redis");
        Ok(())
    }

    async fn keep_connected(self: Arc<Self>) {
        loop {
            sleep(PROBE_EVERY).await;
            let beat = redis::Cmd::pset_ex(&self.heartbeat, "", HEARTBEAT_LIFE.as_millis() as u64);
            if self.query::<()>(&beat).await.is_none() {
                let _ = timeout(CONNECT_TIMEOUT * 2, self.connect()).await;
            }
        }
    }
}
