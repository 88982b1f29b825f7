//! GameServerAllocation objects, through a real API server. Each test has a cluster of its own.

mod stock;

use std::fs;

use http::{HeaderMap, Method};
use muster_tests::*;
use serde_json::{Value, json};

fn arena() -> Value {
    json!({"selectors": [{"matchLabels": {"agones.dev/fleet": "arena"}}]})
}

async fn post(space: &Space, query: &str, object: Value) -> Reply {
    Reply::of(space.request(Method::POST, &format!("{ALLOCATIONS}{query}")).json(&object)).await
}

async fn post_yaml(space: &Space, text: String) -> Reply {
    let yaml = |name: &str| (name.parse().unwrap(), "application/yaml".parse().unwrap());
    let headers = HeaderMap::from_iter(["content-type", "accept"].map(yaml));
    Reply::of(space.request(Method::POST, ALLOCATIONS).headers(headers).body(text)).await
}

#[tokio::test]
async fn an_object_is_answered_as_agones_answers_it_and_can_wait_retry_and_be_a_dry_run() {
    let space = Cluster::start(&[]).await.space().await;
    let lists = json!({"lists": {"players": {"capacity": 2}}});
    space.add_servers(1, merged(seats(4), lists)).await;
    let Aggregated { allocator, .. } = Aggregated::registered(&space, &["--allocation-log"]).await;
    let before = space.get(SERVERS, "g000").await;
    let rehearsed = post(&space, "?dryRun=All", allocation(arena(), json!({}))).await;
    assert_eq!(rehearsed.body["status"]["gameServerName"], "g000");
    assert_eq!(space.get(SERVERS, "g000").await, before);

    // As Go's client writes it, with each empty struct.
    let spec = json!({
        "multiClusterSetting": {"policySelector": {}}, "required": {}, "metadata": {}, "scheduling": "",
        "priorities": [{"type": "Counter", "key": "seats", "order": ""}],
        "counters": {"seats": {"action": "Increment", "amount": 3}},
        "lists": {"players": {"addValues": ["ann"]}},
    });
    let keyed = allocation(merged(spec, arena()), json!({"muster.dev/idempotency-key": "m-1"}));
    let [first, again] =
        [post(&space, "", keyed.clone()).await, post(&space, "", keyed.clone()).await];
    let look_up = |answer: &str| {
        merged(keyed.clone(), json!({"metadata": {"annotations": {"muster.dev/lookup": answer}}}))
    };
    let found = post(&space, "", look_up("true")).await.body;
    assert_eq!(
        (&found["metadata"]["annotations"]["muster.dev/state"], &found["status"]),
        (&json!("Allocated"), &first.body["status"])
    );
    assert_eq!(post(&space, "", look_up("yes")).await.status, 422);
    assert_eq!((first.status, &first.body["status"]), (201, &again.body["status"]));
    let stamp = &first.body["status"]["metadata"]["annotations"]["agones.dev/last-allocated"];
    let status = json!({
        "state": "Allocated", "gameServerName": "g000", "address": "192.0.2.1", "nodeName": "node", "source": "local",
        "ports": [{"name": "default", "port": 7000}],
        "metadata": {"labels": {"agones.dev/fleet": "arena"}, "annotations": {"agones.dev/last-allocated": stamp}},
        "counters": {"seats": {"count": 3, "capacity": 4}},
        "lists": {"players": {"capacity": 2, "values": ["ann"]}},
    });
    assert_eq!(first.body["status"], status);
    let Value::Object(object) = &first.body else { panic!() };
    assert_eq!(
        [&object["metadata"]["name"], &object["metadata"]["namespace"]],
        ["g000", &space.name]
    );
    let spec = &object["spec"];
    assert_eq!(
        [
            &spec["scheduling"],
            &spec["selectors"][0]["gameServerState"],
            &spec["priorities"][0]["order"]
        ],
        ["Packed", "Ready", "Ascending"]
    );
    assert_has(allocator.process.log(), r#""client":"admin""#);

    let patient = allocation(arena(), json!({"muster.dev/prefer": "wait=600"}));
    let missed = post(&space, "?timeout=2s", patient.clone()).await;
    let unallocated = json!({"state": "UnAllocated", "gameServerName": "", "source": ""});
    assert_eq!((missed.status, &missed.body["status"]), (201, &unallocated));
    assert_has(
        &missed.body["metadata"]["annotations"]["muster.dev/explanation"],
        "has 1 Allocated",
    );
    assert_has(missed.headers["warning"].to_str().unwrap(), "299 - \"fleet arena in");
    let freed = async {
        allocator.until_metric("muster_allocator_waiting_requests", 1.0).await;
        space.set_state("g000", "Ready").await;
    };
    let (waited, ()) =
        tokio::join!(post_yaml(&space, serde_saphyr::to_string(&patient).unwrap()), freed);
    assert_has(waited.body.as_str().unwrap(), "\n  gameServerName: g000\n");

    for (spec, annotations, field) in [
        (
            json!({"selectors": [{"gameServerState": "Reserved"}]}),
            json!({}),
            "spec.selectors[0].gameServerState",
        ),
        (json!({"required": {"matchLabels": {"a": "-"}}}), json!({}), "spec.required.matchLabels"),
        (json!({"selector": [{"matchLabels": {"a": "b"}}]}), json!({}), "spec.selector"),
        (json!({"selectors": "all"}), json!({}), "spec.selectors"),
        (
            arena(),
            json!({"muster.dev/prefer": "wait=soon"}),
            "metadata.annotations[muster.dev/prefer]",
        ),
    ] {
        let Reply { status, body, .. } = post(&space, "", allocation(spec, annotations)).await;
        let said = (status, &body["reason"], &body["details"]["causes"][0]["field"]);
        assert_eq!(said, (422, &json!("Invalid"), &json!(field)), "{body}");
    }
    post(&space, "", arena()).await.expect(422, "the object has no spec");
    let bomb = format!("a: &a {}\nspec: [{}]", "x".repeat(500_000), "*a, ".repeat(90));
    post_yaml(&space, bomb).await.expect(400, "limits");
    for (method, path, status) in
        [(Method::GET, "", 405), (Method::DELETE, "", 405), (Method::GET, "/g000", 404)]
    {
        assert_eq!(space.call(method, &format!("{ALLOCATIONS}{path}"), None).await.0, status);
    }

    let (peers, anywhere) = (Certificate::ca("peers"), allocation(anywhere(), json!({})));
    post(&space, "", anywhere.clone()).await.expect(400, "no GameServerAllocationPolicy");
    space.create("/api/v1/namespaces/*/secrets", peer_secret(&peers, &peers.root)).await;
    let mut ports = Vec::new();
    for (name, priority) in [("near", 1), ("far", 2)] {
        ports.push(Peer::start(&peers).await.port);
        space
            .create(POLICIES, cluster_policy(name, priority, "there", ports.last().copied()))
            .await;
    }
    allocator.until_metric("muster_allocator_cluster_up", 2.0).await;
    let not_near =
        json!({"matchExpressions": [{"key": "cluster", "operator": "NotIn", "values": ["near"]}]});
    let chosen =
        merged(anywhere, json!({"spec": {"multiClusterSetting": {"policySelector": not_near}}}));
    assert_eq!(
        post(&space, "", chosen).await.body["status"]["source"],
        format!("127.0.0.1:{}", ports[1])
    );
}

#[tokio::test]
async fn only_the_api_server_is_admitted_and_its_user_has_that_clients_rights() {
    let cluster = Cluster::start(&[]).await;
    let (games, staging) = (cluster.space().await, cluster.space().await);
    for space in [&games, &staging] {
        space.add_servers(1, json!({})).await;
    }
    let list = cluster.scratch().join("clients.yaml");
    let clients =
        json!({"clients": [{"name": "qa", "user": "admin", "namespaces": [staging.name]}]});
    fs::write(&list, clients.to_string()).unwrap();
    let Aggregated { allocator, api_port, ca } =
        Aggregated::registered(&games, &[&format!("--clients-file={}", list.display())]).await;
    let any = || allocation(json!({}), json!({}));
    post(&games, "", any()).await.expect(403, "client qa may not use namespace");
    assert_eq!(post(&staging, "", any()).await.status, 201);
    let posing = games.request(Method::POST, ALLOCATIONS).header("x-remote-user", "admin");
    let posing =
        posing.header("impersonate-user", "eve").header("impersonate-group", "system:masters");
    Reply::of(posing.json(&any())).await.expect(403, "the user \"eve\" is not on the list");

    let url = format!("https://127.0.0.1:{api_port}/apis/allocation.agones.dev/v1");
    let status = async |client: &reqwest::Client| Reply::of(client.get(&url)).await.status;
    let signed = |name, issuer| Certificate::client(name, issuer).https(&ca.root);
    let next_ca = Certificate::ca("next");
    let [proxy, other_name, next_proxy] = [
        signed("front-proxy", &cluster.front_proxy_ca),
        signed("other", &cluster.front_proxy_ca),
        signed("front-proxy", &next_ca),
    ];
    assert_eq!(
        [status(&proxy).await, status(&other_name).await, status(&next_proxy).await],
        [200, 403, 0]
    );

    // The API server puts its own CA and name back, and keeps those that are added.
    let edit = async |data: Value| {
        let path = "/api/v1/namespaces/kube-system/configmaps";
        games.patch(path, "extension-apiserver-authentication", json!({"data": data})).await;
    };
    let both = cluster.front_proxy_ca.root.clone() + &next_ca.root;
    edit(json!({"requestheader-client-ca-file": both})).await;
    until("the next CA to be admitted", async || status(&next_proxy).await == 200).await;
    edit(json!({"requestheader-client-ca-file": cluster.front_proxy_ca.root})).await;
    until("its open connection to be refused", async || status(&next_proxy).await == 403).await;
    edit(json!({"requestheader-allowed-names": "not JSON"})).await;
    allocator.until_metric("muster_allocator_api_server_trusted", 0.0).await;
    assert_eq!(status(&proxy).await, 403);
    assert!(allocator.is_ready().await);
    edit(json!({"requestheader-allowed-names": r#"["front-proxy", "other"]"#})).await;
    until("the other name to be admitted", async || status(&other_name).await == 200).await;
    assert_eq!(games.servers_in("Ready").await, ["g000"]);
}

#[tokio::test]
async fn a_rule_gives_a_plain_object_its_wait_and_its_key() {
    let space = Cluster::start(&[]).await.space().await;
    space.install_crd_of("muster-allocator").await;
    let requests = json!({"requests": {"wait": "5m", "keyFrom": {"label": "match"}}});
    space.create(RULES, rule("arena", requests)).await;
    let Aggregated { allocator, .. } = Aggregated::registered(&space, &[]).await;
    let object =
        allocation(merged(arena(), json!({"metadata": {"labels": {"match": "m1"}}})), json!({}));
    let missed = post(&space, "?timeout=2s", object.clone()).await.body;
    assert_eq!(missed["status"]["state"], "UnAllocated");
    let applied = &missed["metadata"]["annotations"]["muster.dev/preference-applied"];
    assert_eq!(applied, r#"wait=300, key-from="match""#);

    let waiting = || allocator.until_metric("muster_allocator_waiting_requests", 1.0);
    tokio::select! { reply = post(&space, "", object.clone()) => panic!("{reply:?}"), () = waiting() => {} }
    allocator.until_metric("muster_allocator_waiting_requests", 0.0).await;
    let supply = async {
        waiting().await;
        space.add_servers(2, json!({})).await;
    };
    let (first, ()) = tokio::join!(post(&space, "", object.clone()), supply);
    assert_eq!(first.body["status"], post(&space, "", object).await.body["status"]);
    assert_eq!(space.servers_in("Allocated").await.len(), 1);

    let wrong = post(&space, "", allocation(json!({"scheduling": "Sideways"}), json!({}))).await;
    wrong.expect(422, r#"GameServerAllocation.allocation.agones.dev "" is invalid: "#);
}
