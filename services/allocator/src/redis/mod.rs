//! Redis carries demand to the autoscaler, and records which cluster served each key.
//!
//! Neither is needed for safety, so the first failure turns Redis off until a background probe
//! succeeds, and no request waits for it in between.

mod key_records;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use muster_model::DemandReport;
use muster_serve::{
    metrics::{counter, gauge, on_scrape},
    redis::demand_channel,
};
use parking_lot::Mutex;
use redis::{AsyncConnectionConfig, Client, Cmd, RedisResult, aio::MultiplexedConnection};
use tokio::time::{sleep, timeout};

const REPLY_TIMEOUT: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Redis {
    client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
    connections_made: AtomicU64,
    /// Channels have rights of their own, so records can work while this does not.
    may_publish: AtomicBool,
}

impl Redis {
    /// Returns after the first attempt to connect, whatever came of it.
    pub async fn start(client: Client) -> Arc<Self> {
        let redis = Arc::new(Self {
            client,
            connection: Mutex::default(),
            connections_made: AtomicU64::new(0),
            may_publish: AtomicBool::new(true),
        });
        counter!("muster_allocator_redis_errors_total").increment(0);
        let scraped = redis.clone();
        on_scrape(move || {
            let is_up = scraped.connection.lock().is_some() && scraped.may_publish.load(Relaxed);
            gauge!("muster_allocator_redis_up").set(f64::from(is_up));
        });
        if let Err(error) = redis.connect().await {
            tracing::warn!(%error, "cannot reach Redis; allocating without it");
        }
        redis.probe_channel().await;
        tokio::spawn(redis.clone().keep_connected());
        redis
    }

    /// It changes whenever Redis may have restarted, and so gone back to a snapshot.
    pub fn connections_made(&self) -> u64 {
        self.connections_made.load(Relaxed)
    }

    /// Returns how many autoscalers heard it.
    pub async fn report(&self, report: &DemandReport) -> Option<u64> {
        let mut connection = self.connection.lock().clone()?;
        let command =
            Cmd::publish(demand_channel(&self.client), serde_json::to_string(report).ok()?);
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

    async fn call<T, F>(&self, call: impl FnOnce(MultiplexedConnection) -> F) -> Option<T>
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
        key_records::probe(connection.clone()).await?;
        self.connections_made.fetch_add(1, Relaxed);
        *self.connection.lock() = Some(connection);
        tracing::info!("using Redis");
        Ok(())
    }

    /// A report of nothing, from no replica.
    async fn probe_channel(&self) {
        self.report(&DemandReport {
            first_misses: Vec::new(),
            replica: 0,
            fleets: Vec::new(),
            misses: Vec::new(),
        })
        .await;
    }

    async fn keep_connected(self: Arc<Self>) {
        loop {
            sleep(PROBE_EVERY).await;
            if self.call(key_records::probe).await.is_none() {
                let _ = timeout(CONNECT_TIMEOUT * 2, self.connect()).await;
            }
            self.probe_channel().await;
        }
    }
}
