//! Acknowledgements and lookups, across replicas.

use muster_tests::*;
use serde_json::json;

use super::replicas;

const KEY: (&str, &str) = ("idempotency-key", "match-1");

async fn acknowledge(space: &Space, name: &str) {
    until("the grant", async || space.get(SERVERS, name).await["status"]["state"] == "Allocated")
        .await;
    let stamp =
        space.get(SERVERS, name).await["metadata"]["annotations"]["agones.dev/last-allocated"]
            .take();
    space
        .patch(
            SERVERS,
            name,
            json!({"metadata": {"annotations": {"agones.dev/sdk-loaded": stamp}}}),
        )
        .await;
}

#[tokio::test]
async fn a_retry_takes_over_the_wait_of_a_replica_that_died_and_a_lookup_follows_the_match() {
    let space = Space::new().await;
    space.install_crd_of("muster-allocator").await;
    space
        .create(
            RULES,
            rule("arena", json!({"acknowledge": {"annotation": "loaded", "within": "5s"}})),
        )
        .await;
    let proof =
        json!({"metadata": {"annotations": {"agones.dev/sdk-loaded": "2020-01-01T00:00:00Z"}}});
    space.create(SERVERS, merged(game_server("dead", json!({"nodeName": "cut"})), proof)).await;
    let [(_first, mut dying), (_second, other)] = replicas(&space, None).await;
    until("the record", async || {
        space.get(RULES, "arena").await["status"]["acknowledgedWith"] == "loaded"
    })
    .await;
    let _lost = dying.send(whole(), &[KEY]);
    until("the first grant", async || space.servers_in("Allocated").await == ["dead"]).await;
    dying.process.kill();
    space.create(SERVERS, game_server("beside-it", json!({"nodeName": "cut"}))).await;
    space.create(SERVERS, game_server("well", json!({}))).await;
    other.until_it_sees("2 Ready, 1 Allocated").await;
    assert_eq!(other.look_up(whole(), &[KEY]).await.unwrap().body["state"], "Waiting");

    let retry = other.send(whole(), &[KEY]);
    acknowledge(&space, "well").await;
    assert_eq!(retry.await.unwrap().server(), "well");
    assert_eq!(space.servers_in("Shutdown").await, ["dead"]);
    assert_eq!(other.series("muster_allocator_acknowledgements_total", "silent").await, Some(1.0));

    let end = other.look_up(whole(), &[KEY, ("prefer", "wait=60")]);
    other.until_metric("muster_allocator_open_lookups", 1.0).await;
    space.set_state("well", "Unhealthy").await;
    let end = end.await.unwrap().body;
    assert_eq!(
        [&end["state"], &end["reason"], &end["gameServerName"]],
        ["Ended", "Unhealthy", "well"]
    );
    space.delete(SERVERS, "well").await;
    let late = Service::allocator(&space, &[]).await;
    assert_eq!(late.look_up(whole(), &[KEY]).await.unwrap().body, end);
    other.look_up(seat(), &[KEY]).await.unwrap().expect(400, "different request");
}
