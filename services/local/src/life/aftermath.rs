//! When a server that has ended makes way for its replacement.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use jiff::Timestamp;
use muster_model::{Server, State};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::Revision;
use crate::store::Store;

/// A server that ends this young, unallocated, counts as a failure to start.
pub(super) const INFANCY: Duration = Duration::from_secs(10);
/// How long a replaced Unhealthy server stays in `muster status`.
const LINGER: Duration = Duration::from_secs(30);

/// Marks the server as deleted once it has ended, and returns when it may be forgotten.
pub(super) async fn make_way(
    store: &Store,
    revision: &Revision,
    mut news: watch::Receiver<Arc<Server>>,
    is_lone: bool,
    born: Instant,
) {
    let ended = news.wait_for(|server| server.status.state.is_final()).await;
    let Ok(server) = ended.map(|server| server.clone()) else { return };
    let is_unhealthy = server.status.state == State::Unhealthy;
    // A lone server lives once, unless it could not start at all.
    let is_spent = is_lone && server.status.state != State::Error;
    revision.spent.store(is_spent, Relaxed);

    let has_failed_to_start = server.meta.deleted.is_none()
        && server.last_allocated().is_none()
        && born.elapsed() < INFANCY;
    let pause = if is_spent && is_unhealthy {
        // It stays to be looked at, until its manifest changes.
        Duration::MAX
    } else if !is_spent && has_failed_to_start {
        revision.back_off(Instant::now().into())
    } else {
        Duration::ZERO
    };
    let _ = timeout(pause, news.wait_for(|server| server.meta.deleted.is_some())).await;
    let mark = |server: &mut Server| _ = server.meta.deleted.get_or_insert_with(Timestamp::now);
    store.servers.edit(&server.meta.uid, mark);
    if is_unhealthy && !is_spent {
        sleep(LINGER).await;
    }
}
