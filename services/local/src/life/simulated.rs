//! The life of a server that has no process: it turns Ready, and its match ends, by the clock. It
//! acknowledges each grant as quickly as Agones' sidecar lets a game.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use jiff::Timestamp;
use muster_cluster::Change;
use muster_model::{SDK_PREFIX, State, Text, Uid};
use tokio::time::sleep;

use crate::store::Store;

/// The sidecar holds a write for this long, and as long again if the server has changed meanwhile.
const SIDECAR_HOLDS: Duration = Duration::from_millis(500);

pub(super) async fn start_up(store: Arc<Store>, uid: Uid, takes: Duration) {
    sleep(takes).await;
    store.servers.edit(&uid, |server| {
        if server.is(State::Scheduled) {
            server.status.state = State::Ready;
        }
    });
}

/// From now on, ends each server this long after it turns Allocated.
pub(super) fn end_matches(store: &Arc<Store>, after: Duration) {
    let ending = Arc::downgrade(store);
    store.servers.observe(move |old, change| {
        if let Change::Seen(server) = change
            && server.is(State::Allocated)
            && old.is_some_and(|old| !old.is(State::Allocated))
        {
            tokio::spawn(end_match(ending.clone(), server.meta.uid.clone(), after));
        }
    });
}

/// From now on, does so for each server whose rule asks for it.
pub(super) fn acknowledge_grants(store: &Arc<Store>) {
    let weak = Arc::downgrade(store);
    store.servers.observe(move |old, change| {
        let (Change::Seen(server), Some(store)) = (change, weak.upgrade()) else { return };
        let Some(stamp) = server
            .last_allocated()
            .filter(|new| old.is_some_and(|old| old.last_allocated() != Some(new)))
        else {
            return;
        };
        for rule in store.rules.all().iter().filter(|rule| rule.fleet() == server.group()) {
            let Some(asked) = &rule.spec.acknowledge else { continue };
            let (store, uid, stamp) = (store.clone(), server.meta.uid.clone(), stamp.clone());
            let name: Text = format!("{SDK_PREFIX}{}", asked.name()).into();
            let (full_name, version) = (server.meta.full_name(), server.meta.version);
            tokio::spawn(async move {
                sleep(SIDECAR_HOLDS).await;
                if store.servers.find(&full_name).is_some_and(|now| now.meta.version != version) {
                    sleep(SIDECAR_HOLDS).await;
                }
                store.servers.edit(&uid, |server| {
                    // A later grant's may have gone first.
                    if server
                        .meta
                        .annotations
                        .get(&name)
                        .is_none_or(|known| known.parse::<Timestamp>().ok() < stamp.parse().ok())
                    {
                        server.meta.annotations.insert(name, stamp);
                    }
                })
            });
        }
    });
}

async fn end_match(store: Weak<Store>, uid: Uid, after: Duration) {
    sleep(after).await;
    if let Some(store) = store.upgrade() {
        store.end_server(&uid, State::Shutdown, None);
        store.servers.delete(&uid);
    }
}
