//! Hears, through Redis, of the requests that wait or miss at each allocator replica.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::StreamExt;
use muster_model::{Demand, DemandReport, Now, ReplicaId};
use muster_serve::{metrics::gauge, redis::demand_channel};
use parking_lot::Mutex;
use redis::{Client, RedisResult};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout, timeout_at},
};

use crate::world::World;

const PING_EVERY: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) fn subscribe(client: Client) -> mpsc::Receiver<DemandReport> {
    let up = gauge!("muster_autoscaler_redis_up");
    let (reports, received) = mpsc::channel(64);
    tokio::spawn(async move {
        let mut has_warned = false;
        loop {
            let subscribed = || {
                up.set(1.0);
                has_warned = false;
            };
            let why = listen(&client, &reports, subscribed).await;
            if !has_warned {
                let why = why.unwrap_or_else(|error| error.to_string());
                tracing::warn!(why, "cannot hear of demand through Redis");
            }
            has_warned = true;
            up.set(0.0);
            sleep(PING_EVERY / 2).await;
        }
    });
    received
}

/// Passes reports on until the connection is lost, and says how it was.
async fn listen(
    client: &Client,
    reports: &mpsc::Sender<DemandReport>,
    subscribed: impl FnOnce(),
) -> RedisResult<String> {
    let connect = async {
        let mut pubsub = client.get_async_pubsub().await?;
        pubsub.subscribe(demand_channel(client)).await.map(|()| pubsub.split())
    };
    let Ok(connected) = timeout(TIMEOUT, connect).await else { return Ok("timed out".into()) };
    let (mut sink, mut messages) = connected?;
    subscribed();
    loop {
        match timeout(PING_EVERY, messages.next()).await {
            Ok(Some(message)) => match serde_json::from_slice(message.get_payload_bytes()) {
                Ok(report) => drop(reports.send(report).await),
                Err(error) => tracing::warn!(%error, "ignoring an unreadable report of demand"),
            },
            Ok(None) => return Ok("the connection closed".into()),
            Err(_) => match timeout(TIMEOUT, sink.ping::<redis::Value>()).await {
                Ok(pong) => drop(pong?),
                Err(_) => return Ok("timed out".into()),
            },
        }
    }
}

/// Tells the world of each miss, and of the sum of all live replicas' waiting requests.
pub(crate) async fn take_in(mut reports: mpsc::Receiver<DemandReport>, world: Arc<Mutex<World>>) {
    let mut live: BTreeMap<ReplicaId, (DemandReport, Instant)> = BTreeMap::new();
    loop {
        let received = match live.values().map(|(_, ends)| *ends).min() {
            Some(first_end) => timeout_at(first_end, reports.recv()).await,
            None => Ok(reports.recv().await),
        };
        match received {
            Ok(Some(report)) => {
                for (fleet, missed) in &report.misses {
                    world.lock().add_misses(fleet, missed, Now::read());
                }
                live.insert(report.replica, (report, Instant::now() + DemandReport::LIFE));
            }
            Ok(None) => return,
            Err(_) => {}
        }
        live.retain(|_, (_, ends)| *ends > Instant::now());
        let mut total = Demand::new();
        for (fleet, demand) in live.values().flat_map(|(report, _)| &report.fleets) {
            total.entry(fleet.clone()).or_default().add(demand);
        }
        world.lock().set_waiting(&total);
    }
}
