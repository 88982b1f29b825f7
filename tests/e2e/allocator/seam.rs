//! One contract, which both sides of the seam must keep: Kubernetes and `muster local`'s store.

use std::time::Duration;

use muster_cluster::{Error, Fleets, Kube, Mirror, Servers, Urgency};
use muster_local::Store;
use muster_model::{Counter, KeyReceipt, List, Name, Server, State, WriteReceipt};
use muster_tests::*;
use serde_json::{Value, json};

fn server() -> Value {
    let tallies = json!({
        "counters": {"seats": {"count": 1, "capacity": 4}, "rooms": {"count": 0, "capacity": 2}},
        "lists": {"players": {"values": ["ann"], "capacity": 4}, "bans": {"values": [], "capacity": 1}},
    });
    let metadata = json!({"labels": {"old": "1"}, "annotations": {"old": "1", "kept": "1"}});
    merged(game_server("g", tallies), json!({"metadata": metadata}))
}

/// `side` has [`server`], and a Fleet `arena`.
async fn keeps_the_contract(side: &(impl Servers + Fleets), namespace: &str, delete: impl Future) {
    let name = Name::new(namespace, "g");
    let watched = Mirror::start(|sink| side.watch_servers(sink));
    let before = side.read(&name).await.unwrap().unwrap();

    let mut after = before.clone();
    after.status.state = State::Allocated;
    after.receipts.add_write(WriteReceipt { replica: 7, sequence: 1 });
    let mut ledger = muster_model::Ledger::default();
    ledger.add_release(KeyReceipt { hash: 8, fingerprint: 1 });
    after.close_ledger(ledger);
    for map in [&mut after.meta.labels, &mut after.meta.annotations] {
        map.remove("old");
        map.insert("new".into(), "2".into());
    }
    after.status.counters.remove("rooms");
    after.status.counters.insert("seats".into(), Counter { count: 0, capacity: 5 });
    after.status.lists.remove("bans");
    after.status.lists.insert("players".into(), List { values: Vec::new(), capacity: 4 });
    let mut with_more = after.clone();
    with_more.status.address = "not muster's to change".into();

    after.meta.version = side.write(&before, &with_more).await.unwrap();
    assert!(after.meta.version > before.meta.version);
    // Kubernetes counts a change of status as a new generation, and nothing of muster's reads that.
    let is_stored = |stored: &Server| {
        let mut expected = after.clone();
        expected.meta.generation = stored.meta.generation;
        *stored == expected
    };
    let stored = side.read(&name).await.unwrap().unwrap();
    assert!(is_stored(&stored), "{stored:?} is not {after:?}");
    until("the watch", async || !watched.filter(is_stored).is_empty()).await;
    assert_eq!(side.write(&before, &after).await, Err(Error::Conflict));
    for kibibytes in [1700, 2500, 4000] {
        let (mut huge, values) = (stored.clone(), vec!["x".repeat(kibibytes * 1024).into()]);
        huge.status.lists.insert("players".into(), List { values, capacity: 4 });
        let outcome = side.write(&stored, &huge).await;
        assert!(matches!(outcome, Err(Error::Refused(_))), "{kibibytes} KiB: {outcome:?}");
    }

    delete.await;
    assert_eq!(side.write(&stored, &before).await, Err(Error::Gone));
    assert_eq!(side.read(&name).await, Ok(None));
    until("the deletion", async || watched.all().is_empty()).await;

    let (fleet, fleets) =
        (Name::new(namespace, "arena"), Mirror::start(|sink| side.watch_fleets(sink)));
    let first = side.scale(&fleet, 3, None, Urgency::Growth).await.unwrap();
    let second = side.scale(&fleet, 4, Some(first), Urgency::Growth).await.unwrap();
    assert_eq!(side.scale(&fleet, 5, Some(first), Urgency::Growth).await, Err(Error::Conflict));
    assert_eq!(side.scale(&fleet, 4, None, Urgency::Growth).await, Ok(second));
    assert_eq!(
        side.scale(&Name::new(namespace, "absent"), 1, None, Urgency::Growth).await,
        Err(Error::Gone)
    );
    until("the size", async || fleets.filter(|fleet| fleet.replicas == 4).len() == 1).await;
}

#[tokio::test]
async fn kubernetes_keeps_the_contract() {
    let space = Space::new().await;
    space.create(SERVERS, server()).await;
    space.create(FLEETS, fleet("arena", 1)).await;
    let (kubeconfig, namespaces) = (space.cluster.kubeconfig(), [space.name.as_str().into()]);
    let kube = Kube::connect(
        muster_cluster::Choice::File(&kubeconfig),
        "test",
        &namespaces,
        Duration::from_secs(30),
        None,
    );
    keeps_the_contract(&kube.await.unwrap(), &space.name, space.delete(SERVERS, "g")).await;
}

#[tokio::test]
async fn the_local_store_keeps_the_contract() {
    let (store, place) = (Store::default(), json!({"metadata": {"namespace": "games"}}));
    let server =
        store.servers.create(serde_json::from_value(merged(server(), place.clone())).unwrap());
    store.fleets.create(serde_json::from_value(merged(fleet("arena", 1), place)).unwrap());
    keeps_the_contract(&store, "games", async { store.servers.delete(&server.meta.uid) }).await;
}
