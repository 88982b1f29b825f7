//! What the CRD lets in.

use http::Method;

use super::*;

async fn apply(space: &Space, scaler: Value) -> (u16, Value) {
    space
        .call(Method::POST, &format!("{SCALERS}?dryRun=All&fieldValidation=Strict"), Some(scaler))
        .await
}

#[tokio::test]
async fn a_bad_policy_is_refused_when_it_is_applied() {
    let space = Space::new().await;
    space.install_crd_of("muster-autoscaler").await;
    let chain = |entries: Value| json!({"type": "Chain", "chain": entries});
    let schedule = |more| json!({"type": "Schedule", "schedule": merged(json!({"policy": buffer(1, 1)}), more)});
    let period = |field: &str, value: &str| schedule(json!({"activePeriod": {field: value}}));
    let webhook = |webhook| json!({"type": "Webhook", "webhook": webhook});
    let named = merged(buffer(1, 1), json!({"id": "a"}));
    for (policy, cause) in [
        (json!({"type": "Wasm", "wasm": {"from": {}}}), "Wasm policies are not supported"),
        (json!({"type": "Counter"}), "block that the type names is missing"),
        (buffer("5", 9), "bufferSize"),
        (buffer("100%", 9), "bufferSize"),
        (buffer(-1, 9), "bufferSize"),
        (buffer(10, 9), "must not be above maxReplicas"),
        (merged(buffer(5, 9), json!({"buffer": {"minBufferSize": 3}})), "only for a percentage"),
        (adaptive("1", 9), "missRate"),
        (adaptive("0.0001%", 9), "missRate"),
        (adaptive("50.1%", 9), "missRate"),
        (
            merged(adaptive("1%", 9), json!({"adaptive": {"partySize": 2}})),
            "needs a counter or a list",
        ),
        (merged(adaptive("1%", 9), json!({"adaptive": {"list": "a", "counter": "b"}})), "not both"),
        (chain(json!([])), "at least 1 items"),
        (chain(json!([named, named])), "its own id"),
        (chain(json!([{"type": "Chain"}])), "Unsupported value"),
        (schedule(json!({"between": {"start": "tomorrow"}})), "RFC 3339"),
        (
            schedule(
                json!({"between": {"start": "2027-01-02T00:00:00Z", "end": "2027-01-01T00:00:00Z"}}),
            ),
            "before start",
        ),
        (period("timezone", "Mars/Olympus"), "IANA"),
        (period("startCron", "0 0 * * 7"), "startCron"),
        (period("duration", "1d"), "a duration such as"),
        (webhook(json!({})), "either url or service"),
        (webhook(json!({"url": "scaler.test"})), "url"),
        (webhook(json!({"url": "https://a", "caBundle": "aGVsbG8="})), "caBundle"),
    ] {
        let (status, reply) = apply(&space, scaler("arena", policy.clone(), json!({}))).await;
        assert_eq!(status, 422, "{policy} {reply}");
        assert_has(&reply["message"], cause);
    }
    let ended = schedule(
        json!({"between": {"start": "", "end": "2020-01-01T00:00:00Z"}, "activePeriod": {"timezone": "Asia/Tokyo", "startCron": "*/15 9-17 ? JAN-mar mon,fri", "duration": ""}}),
    );
    for policy in [
        ended,
        chain(json!([schedule(
            json!({"policy": merged(buffer(10, 9), json!({"buffer": {"minReplicas": 3}}))})
        )])),
        chain(json!([buffer(0, 1), buffer("5%", 1), adaptive("0.001%", 1), adaptive("12.5%", 1)])),
        period("startCron", "@every 1h30m"),
    ] {
        let (status, reply) = apply(&space, scaler("arena", policy, json!({}))).await;
        assert_eq!(status, 201, "{reply}");
    }
}

#[tokio::test]
async fn the_examples_apply_and_so_do_agones_with_only_their_kind_changed() {
    let space = Space::new().await;
    space.install_crd_of("muster-autoscaler").await;
    let folders = agones_data()
        .map(|folder| folder.join("examples"))
        .into_iter()
        .chain([root().join("examples/policies")]);
    let mut applied = 0;
    for path in
        folders.flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path())
    {
        if path.extension().is_none_or(|ending| ending != "yaml") {
            continue;
        }
        let documents: Vec<Value> =
            serde_saphyr::from_multiple(&std::fs::read_to_string(&path).unwrap()).unwrap();
        for document in documents
            .into_iter()
            .filter(|d| d["kind"] == "FleetAutoscaler" || d["kind"] == "FleetScaler")
        {
            let refusable =
                ["Wasm", "$CA_BUNDLE"].iter().any(|word| document.to_string().contains(word));
            let moved = merged(
                document,
                json!({"apiVersion": "autoscaling.muster.dev/v1", "kind": "FleetScaler"}),
            );
            let (status, reply) = apply(&space, moved).await;
            assert_eq!(status, if refusable { 422 } else { 201 }, "{path:?} {reply}");
            applied += 1;
        }
    }
    assert!(applied >= 6);
}
