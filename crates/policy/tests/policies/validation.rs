use muster_policy::Plan;

use super::*;

#[test]
fn each_bad_policy_is_refused_by_its_field() {
    let chain = |entries: Value| json!({"type": "Chain", "chain": entries});
    let scheduled = |inner: Value| json!({"type": "Schedule", "schedule": {"policy": inner}});
    let named = json!({"id": "a", "type": "Webhook", "webhook": {"url": "http://a"}});
    let cases = [
        (json!({"type": "Wasm", "wasm": {"from": {}}}), "type: Wasm policies are not supported"),
        (json!({"type": "List"}), "list: is needed"),
        (buffer("5", 0, 9), "buffer.bufferSize: \"5\" must be a number without quotes"),
        (buffer("2.5%", 1, 9), "buffer.bufferSize"),
        (buffer(10, 0, 9), "buffer.bufferSize: must not be above maxReplicas"),
        (counter(1, 10, 9), "counter.minCapacity"),
        (counter(0, 0, 0), "counter.maxCapacity"),
        (with(buffer(5, 0, 9), "minBufferSize", 1), "buffer.minBufferSize: is only for"),
        (adaptive("1"), "adaptive.missRate: \"1\" must be a percentage"),
        (adaptive("0%"), "adaptive.missRate"),
        (adaptive("NaN%"), "adaptive.missRate"),
        (with(adaptive("1%"), "minReplicas", 2001), "adaptive.minReplicas"),
        (with(adaptive("1%"), "maxBufferSize", 0), "adaptive.maxBufferSize"),
        (with(adaptive("1%"), "partySize", 2), "adaptive.partySize: needs a counter or a list"),
        (with(with(adaptive("1%"), "list", "a"), "counter", "b"), "adaptive: takes a counter or"),
        (with(counter(1, 0, 9), "partySize", 0), "counter.partySize"),
        (chain(json!([])), "chain: needs from 1"),
        (chain(json!([named, named])), "chain[1].id"),
        (chain(json!([chain(json!([named]))])), "chain[0].type: a Chain cannot be nested"),
        (scheduled(buffer("100%", 1, 9)), "schedule.policy.buffer.bufferSize"),
        (scheduled(json!({"type": "Buffer"})), "schedule.policy.buffer: is needed"),
        (schedule(json!({"start": "2027-01-01"}), json!({})), "schedule.between.start"),
        (
            schedule(
                json!({"start": "2027-01-02T00:00:00Z", "end": "2027-01-01T00:00:00Z"}),
                json!({}),
            ),
            "schedule.between.end",
        ),
        (
            schedule(json!({}), json!({"timezone": "Mars/Olympus"})),
            "schedule.activePeriod.timezone",
        ),
        (schedule(json!({}), json!({"duration": "1d"})), "schedule.activePeriod.duration"),
        (with(webhook(), "url", "scaler.test"), "webhook.url"),
        (with(webhook(), "service", json!({"name": "a"})), "webhook: needs either"),
        (with(webhook(), "caBundle", "$CA_BUNDLE"), "webhook.caBundle"),
    ];
    for (policy, wanted) in cases {
        let spec = serde_json::from_value(json!({"fleetName": "f", "policy": policy})).unwrap();
        let problem = Plan::new(&spec).unwrap_err().to_string();
        assert!(problem.starts_with(&format!("policy.{wanted}")), "{problem}");
    }
}

#[test]
fn a_service_is_reached_at_its_cluster_name() {
    let url = |webhook: Value| {
        let (world, mut url) = (World::of(&[]), String::new());
        let situation = Situation {
            fleet: &world.fleet,
            status: &world.fleet.status,
            servers: &[],
            servers_are_guessed: false,
            members: &[],
            terms: None,
            nodes: &Default::default(),
            knowledge: &Knowledge::default(),
            node_load: &|_| 0,
            demand: &world.demand,
        };
        policy(json!({"type": "Webhook", "webhook": webhook})).decide(
            &situation,
            world.now,
            Default::default(),
            |_, webhook| {
                url = webhook.url.to_string();
                WebhookAnswer::NotYet
            },
        );
        url
    };
    assert_eq!(
        url(json!({"service": {"name": "s", "namespace": "", "path": "scale"}})),
        "http://s.default.svc:8000/scale"
    );
    let (service, pem) = (
        json!({"name": "s", "namespace": "n", "path": "/a?b", "port": 1}),
        "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCkFBPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo=",
    );
    assert_eq!(
        url(json!({"url": "", "service": service, "caBundle": pem})),
        "https://s.n.svc:1/a%3Fb"
    );
}
