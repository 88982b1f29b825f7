//! `POST /scale`.

use super::*;

pub fn review(space: &Space, fleet: &str, status: Value, policy: Option<&str>) -> Value {
    let annotations = policy.map(|policy| json!({"muster.dev/policy": policy}));
    let request = json!({"uid": "u-1", "name": fleet, "namespace": space.name, "status": status, "annotations": annotations});
    json!({"request": request, "response": null})
}

pub async fn ask(autoscaler: &Service, path: &str, review: &Value) -> Reply {
    Reply::of(autoscaler.http.post(autoscaler.url() + path).json(review)).await
}

#[tokio::test]
async fn the_answer_always_scales_by_the_query_or_else_the_annotation() {
    let (space, autoscaler) =
        scaling_after(async |space| drop(space.create(FLEETS, fleet("rising", 30)).await)).await;
    let seats = json!({"seats": {"count": 38, "capacity": 40, "allocatedCount": 38, "allocatedCapacity": 40}});
    let status = json!({"replicas": 4, "allocatedReplicas": 4, "counters": seats});
    let counter =
        "# seats\r\ntype: Counter\r\ncounter: {key: seats, bufferSize: 25, maxCapacity: 100}\r\n";
    let idle = json!({"type": "Schedule", "schedule": {"between": {"start": "2100-01-01T00:00:00Z"}, "policy": buffer(1, 1)}}).to_string();
    for (path, fleet, policy, replicas) in [
        ("/scale?bufferSize=5&minReplicas=2&maxReplicas=20", "arena", Some(counter), 9),
        ("/scale?bufferSize=50%25&maxReplicas=20", "arena", None, 8),
        ("/scale?bufferSize=50%&maxReplicas=7", "arena", None, 7),
        ("/scale%3FbufferSize=0&maxReplicas=20", "arena", None, 4),
        ("/scale", "arena", Some(counter), 7),
        ("/scale", "unwatched", Some(counter), 7),
        ("/scale", "rising", Some(&idle), 30),
    ] {
        let reply = ask(&autoscaler, path, &review(&space, fleet, status.clone(), policy)).await;
        assert_eq!(
            reply.body,
            json!({"response": {"uid": "u-1", "scale": true, "replicas": replicas}}),
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_missing_or_bad_policy_is_a_400_that_names_the_cause() {
    let (space, autoscaler) = scaling().await;
    let calling = json!({"type": "Webhook", "webhook": {"url": autoscaler.url()}});
    let nested = json!({"type": "Chain", "chain": [buffer(1, 1), {"type": "Schedule", "schedule": {"policy": calling}}]}).to_string();
    for (path, policy, cause) in [
        ("/scale", None, "no policy"),
        ("/scale?bufferSize=5", None, "missing field `maxReplicas`"),
        ("/scale?buffersize=5&maxReplicas=9", None, "the query: buffersize: is not a known field"),
        (
            "/scale?bufferSize=5&maxReplicas=2",
            None,
            "the query: bufferSize: must not be above maxReplicas",
        ),
        ("/scale", Some("type: [Buffer"), "the annotation muster.dev/policy"),
        ("/scale", Some("type: Wasm"), "Wasm policies are not supported"),
        ("/scale", Some(&nested), "may not call a Webhook"),
    ] {
        ask(&autoscaler, path, &review(&space, "arena", json!({}), policy))
            .await
            .expect(400, cause);
    }
    ask(&autoscaler, "/scale?bufferSize=1&maxReplicas=1", &json!({}))
        .await
        .expect(400, "not a FleetAutoscaleReview");
}

#[tokio::test]
async fn a_scaler_can_call_it_over_tls() {
    use base64::Engine;
    let space = Space::new().await;
    let (folder, ca) = (space.cluster.scratch(), Certificate::ca("webhook"));
    Certificate::server(&ca).save(&folder);
    let autoscaler = Service::autoscaler(
        &space,
        &space.cluster.kubeconfig(),
        &["--tls-dir", folder.to_str().unwrap()],
    )
    .await;
    let annotated =
        json!({"metadata": {"annotations": {"muster.dev/policy": buffer(6, 9).to_string()}}});
    space.create(FLEETS, merged(fleet("arena", 0), annotated)).await;
    let url = format!("https://localhost:{}/scale", autoscaler.port);
    let webhook =
        json!({"url": url, "caBundle": base64::prelude::BASE64_STANDARD.encode(&ca.root)});
    space
        .create(SCALERS, scaler("arena", json!({"type": "Webhook", "webhook": webhook}), json!({})))
        .await;
    until_size(&space, "arena", 6).await;
}

#[tokio::test]
async fn hung_watches_do_not_lower_the_answer() {
    let space = Space::new().await;
    let relay = Relay::start(&space.cluster).await;
    let large = json!({"spec": {"template": {"spec": seats(100)}}});
    space.create(FLEETS, merged(fleet("arena", 3), large)).await;
    space.add_servers(3, seats(100)).await;
    let autoscaler = Service::autoscaler(&space, &relay.kubeconfig, &[]).await;
    relay.freeze(["gameservers", "fleets"]);
    space.patch(FLEETS, "arena", json!({"spec": {"replicas": 23}})).await;
    for selector in ["", ", selector: {}"] {
        let policy = format!(
            "{{type: Counter, counter: {{key: seats, bufferSize: 300, maxCapacity: 9000{selector}}}}}"
        );
        for replicas in [20, 23] {
            let seats = json!({"count": 2000, "capacity": replicas * 100, "allocatedCount": 2000, "allocatedCapacity": 2000});
            let status = json!({"replicas": replicas, "allocatedReplicas": 20, "counters": {"seats": seats}});
            let reply =
                ask(&autoscaler, "/scale", &review(&space, "arena", status, Some(&policy))).await;
            assert_eq!(reply.body["response"]["replicas"], 23, "{policy} at {replicas}");
        }
    }
}
