//! The Adaptive policy, learning from a real watch.

use super::*;

/// Starts servers that take about a second to turn Ready, and then allocates them all.
async fn start_and_take(space: &Space, count: usize) {
    space.add_servers(count, json!({"state": "Scheduled"})).await;
    sleep_ms(1000).await;
    for state in ["Ready", "Allocated"] {
        for n in 0..count {
            space.set_state(&format!("g{n:03}"), state).await;
        }
    }
}

#[tokio::test]
async fn it_learns_whoever_allocates_and_the_next_process_starts_from_its_memory() {
    let (space, mut first) = scaling().await;
    let now = json!({"type": "Schedule", "schedule": {"policy": adaptive("1%", 200)}});
    let policy = json!({"type": "Chain", "chain": [now, buffer(1, 1)]});
    space.create(SCALERS, scaler("arena", policy, json!({}))).await;
    until_reason(&space, "arena", "buffer 1 for 0 a second, no start timed yet, 1% missed").await;
    start_and_take(&space, 8).await;
    until("growth beyond the least buffer", async || size(&space, "arena").await > 12).await;
    let status = until_reason(&space, "arena", "8 Allocated + buffer").await;
    assert_has(&status["reason"], " s to start");
    let measured = first.metric("muster_autoscaler_adaptive_start_up_seconds").await;
    assert!(measured > 0.5, "{measured}");
    until_size(&space, "arena", 9).await;

    first.process.kill();
    let stored = space.get(SCALERS, "arena").await["status"]["memory"].take();
    let stored: Value = serde_json::from_str(stored.as_str().unwrap()).unwrap();
    assert_eq!(stored["version"], 1);
    let yesterday = jiff::Timestamp::now().as_second() / 60 - 24 * 60;
    let surge = json!({"flows": {"servers": {"surges": [[yesterday, 20.0]]}}});
    let memory = merged(stored.clone(), surge).to_string();
    space.patch(SCALERS, "arena/status", json!({"status": {"memory": memory}})).await;
    let second = Service::autoscaler(&space, &space.cluster.kubeconfig(), &[]).await;
    until_reason(&space, "arena", "for 20 a second as at this time before").await;
    assert!(size(&space, "arena").await > 30);
    let recalled = second.metric("muster_autoscaler_adaptive_start_up_seconds").await;
    assert_eq!(json!(recalled), stored["startUpSeconds"]);
}

#[tokio::test]
async fn a_review_is_answered_with_enough_to_last_until_the_next() {
    let (space, autoscaler) = scaling().await;
    let ask = async |fleet: &str, allocated: u32| {
        let status = json!({"replicas": allocated, "allocatedReplicas": allocated});
        let review = super::review::review(&space, fleet, status, None);
        super::review::ask(&autoscaler, "/scale?missRate=1%&maxReplicas=900", &review).await
    };
    until("the Fleet", async || ask("arena", 0).await.body["response"]["replicas"] == 1).await;
    start_and_take(&space, 8).await;
    until("a buffer for the demand", async || {
        ask("arena", 8).await.body["response"]["replicas"].as_u64().unwrap() > 12
    })
    .await;
    ask("unwatched", 0).await.expect(400, "it is not in a watched namespace");
}
