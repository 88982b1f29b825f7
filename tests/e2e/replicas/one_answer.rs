//! Three replicas answer as one would, while each write takes 50 ms longer.

use std::time::Duration;

use futures_util::future::join_all;
use muster_tests::*;
use serde_json::{Value, json};

use super::{crowd, replicas};
use crate::allocator::assert_granted_once;

async fn slow_replicas(space: &Space) -> [(Relay, Service); 3] {
    let replicas = replicas(space, None).await;
    for (relay, _) in &replicas {
        relay.on_write(|_| Fault::Delay(Duration::from_millis(50)));
    }
    replicas
}

async fn at_once(replicas: &[(Relay, Service)], bodies: impl Iterator<Item = Value>) -> Vec<Reply> {
    join_all(bodies.zip(replicas.iter().cycle()).map(|(body, (_, one))| one.allocate(body))).await
}

#[tokio::test]
async fn each_server_takes_one_write_and_the_last_one_is_found() {
    let space = Space::new().await;
    space.add_servers(60, json!({})).await;
    let replicas = slow_replicas(&space).await;
    let granted = crowd(&replicas, &whole(), 4, 5).await;
    assert_granted_once(granted.iter().map(String::as_str), &space.servers_in("Allocated").await);
    assert_eq!(replicas.each_ref().map(|(relay, _)| relay.count("PATCH", "")), [60, 0, 0]);
}

#[tokio::test]
async fn no_caller_is_refused_a_seat_and_every_seat_is_filled() {
    let space = Space::new().await;
    space.add_servers(22, seats(12)).await;
    let replicas = slow_replicas(&space).await;
    crowd(&replicas, &seat(), 22, 4).await;
    assert!(space.list(SERVERS).await.values().all(|server| seats_taken(server) == 12));
}

#[tokio::test]
async fn servers_that_are_held_back_outlast_a_rush() {
    let space = Space::new().await;
    space.install_crd_of("muster-allocator").await;
    space
        .create(RULES, rule("arena", json!({"holdBack": {"servers": 10, "forPriority": 5}})))
        .await;
    space.add_servers(40, json!({})).await;
    let replicas = slow_replicas(&space).await;
    let replies = at_once(&replicas, std::iter::repeat_n(whole(), 80)).await;
    let count = |status| replies.iter().filter(|reply| reply.status == status).count();
    assert_eq!((count(200), count(429), space.servers_in("Ready").await.len()), (30, 50, 10));
}

#[tokio::test]
async fn a_higher_priority_at_one_replica_gets_every_new_server() {
    let space = Space::new().await;
    space.create(FLEETS, fleet("arena", 0)).await;
    let [(_a, leader), (_b, one), (_c, other)] = slow_replicas(&space).await;
    let wait = |at: &Service, prefer| [(); 12].map(|()| at.send(whole(), &[("prefer", prefer)]));
    let casual = [wait(&leader, "wait=60"), wait(&one, "wait=60")];
    let ranked = wait(&other, "wait=60, priority=9");
    leader.until_metric("muster_allocator_waiting_requests", 36.0).await;
    space.add_servers(12, json!({})).await;
    assert!(join_all(ranked).await.into_iter().all(|reply| reply.unwrap().status == 200));
    assert!(casual.iter().flatten().all(|waiter| !waiter.is_finished()));
}

#[tokio::test]
async fn a_player_who_asks_every_replica_at_once_gets_one_seat() {
    let space = Space::new().await;
    space.add_servers(12, json!({"lists": {"players": {"capacity": 4, "values": []}}})).await;
    let replicas = slow_replicas(&space).await;
    let join = |n: usize| {
        let player = format!("p{}", n / 3);
        let of = |state, term| json!({"gameServerState": state, "lists": {"players": term}});
        let (seated, room) = (json!({"containsValue": player}), json!({"minAvailable": 1}));
        json!({
            "selectors": [of("Allocated", seated), of("Allocated", room.clone()), of("Ready", room)],
            "lists": {"players": {"addValues": [player]}},
        })
    };
    let replies = at_once(&replicas, (0..30).map(join)).await;
    assert!(replies.chunks(3).all(|told| told.iter().all(|one| one.server() == told[0].server())));
    let seated =
        |server: &Value| server["status"]["lists"]["players"]["values"].as_array().unwrap().len();
    assert_eq!(space.list(SERVERS).await.values().map(seated).sum::<usize>(), 10);
}
