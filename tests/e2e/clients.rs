//! `--clients-file`: each client's identity, rights, keys and limits.

use std::{fs, path::PathBuf};

use muster_tests::*;
use serde_json::{Value, json};

/// An allocator for all namespaces, with a client folder of `prod.crt`, `qa.crt` and `other.crt`.
/// As in Agones' guide, each is a CA.
struct Rig {
    space: Space,
    folder: PathBuf,
    server: Certificate,
    prod: Certificate,
    qa: Certificate,
    other: Certificate,
}

impl Rig {
    async fn new() -> Self {
        let (space, server) = (Space::new().await, Certificate::server(&Certificate::ca("root")));
        let folder = space.cluster.scratch();
        server.save(&folder.join("tls"));
        fs::create_dir(folder.join("clients")).unwrap();
        let [prod, qa, other] = ["prod", "qa", "other"].map(|name| {
            let certificate = Certificate::ca(name);
            fs::write(folder.join(format!("clients/{name}.crt")), &certificate.chain).unwrap();
            certificate
        });
        Self { space, folder, server, prod, qa, other }
    }

    /// `qa` is merged into that client's entry.
    fn list(&self, qa: Value) {
        let qa = merged(json!({"name": "qa", "certificate": "qa.crt"}), qa);
        let list = json!({"clients": [{"name": "prod", "certificate": "prod.crt"}, qa]});
        fs::write(self.folder.join("list.yaml"), serde_saphyr::to_string(&list).unwrap()).unwrap();
    }

    async fn start(&self, flags: &[&str]) -> Service {
        let kubeconfig = self.space.cluster.kubeconfig();
        let mut command = Service::command("muster-allocator", &self.space, &kubeconfig);
        command.current_dir(&self.folder).args(["--tls-dir=tls", "--client-ca-dir=clients"]);
        Service { scheme: "https", ..Service::start(command.args(flags), &self.space.name).await }
    }

    /// Its calls share one connection.
    fn caller(&self, allocator: &Service, certificate: &Certificate) -> Caller {
        let url = allocator.url() + "/gameserverallocation";
        Caller {
            http: certificate.https(&self.server.root),
            url,
            namespace: self.space.name.clone(),
        }
    }

    async fn add(&self, name: &str, fleet: &str) {
        let labels = json!({"metadata": {"labels": {"agones.dev/fleet": fleet}}});
        self.space.create(SERVERS, merged(game_server(name, json!({})), labels)).await;
    }
}

#[derive(Clone)]
struct Caller {
    http: reqwest::Client,
    url: String,
    namespace: String,
}

impl Caller {
    async fn post(&self, path: &str, body: Value, header: (&str, &str)) -> Reply {
        let body = merged(json!({"namespace": self.namespace}), body);
        Reply::of(self.http.post(self.url.clone() + path).header(header.0, header.1).json(&body))
            .await
    }

    async fn ask(&self, body: Value) -> Reply {
        self.post("", body, ("prefer", "wait=0")).await
    }
}

const LIST: &str = "--clients-file=list.yaml";

#[tokio::test]
async fn a_test_teams_certificate_cannot_take_a_production_server_by_any_route() {
    let rig = Rig::new().await;
    rig.add("live", "arena").await;
    rig.add("trial", "sandbox").await;
    rig.list(json!({"namespaces": [rig.space.name], "fleets": ["sandbox"]}));
    let allocator = rig.start(&[LIST, "--allocation-log"]).await;
    let (qa, prod) = (rig.caller(&allocator, &rig.qa), rig.caller(&allocator, &rig.prod));
    let forger = rig.caller(&allocator, &Certificate::client("prod", &rig.qa));
    let either =
        json!({"key": "agones.dev/fleet", "operator": "In", "values": ["sandbox", "arena"]});
    for caller in [&qa, &forger] {
        for (body, cause) in [
            (whole(), "client qa may not use Fleet arena; its Fleets are sandbox"),
            (json!({"selectors": [{"matchExpressions": [either]}]}), "may not use Fleet arena"),
            (json!({"namespace": "games"}), "client qa may not use namespace games"),
            (
                json!({"metadata": {"labels": {"agones.dev/fleet": "arena"}}}),
                "may not set the label",
            ),
        ] {
            caller.ask(body).await.expect(403, cause);
        }
    }
    qa.post("/release", whole(), ("idempotency-key", "k")).await.expect(403, "Fleet arena");
    let stranger = rig.caller(&allocator, &rig.other).ask(whole()).await;
    stranger.expect(403, "\"CN=other\" of other.crt is not on the list of clients");
    assert_eq!(stranger.body["code"], 7);

    assert_eq!(qa.ask(json!({})).await.server(), "trial");
    let missed = qa.ask(json!({})).await;
    let summary = format!("fleet sandbox in namespace {} has 1 Allocated", rig.space.name);
    let [told] = &missed.body["details"].as_array().unwrap()[..] else { panic!("{}", missed.body) };
    assert_eq!(told["metadata"]["summary"], summary);

    let (peers, space) = (Certificate::ca("peers"), &rig.space);
    let peer = Peer::start(&peers).await;
    space.create("/api/v1/namespaces/*/secrets", peer_secret(&peers, &peers.root)).await;
    space.create(POLICIES, cluster_policy("live", 1, "games", Some(peer.port))).await;
    allocator.until_metric("muster_allocator_cluster_up", 1.0).await;
    qa.ask(anywhere()).await.expect(403, "policy live: client qa may not use namespace games");
    space.create(POLICIES, cluster_policy("test", 2, &space.name, Some(peer.port))).await;
    allocator.until_metric("muster_allocator_cluster_up", 2.0).await;
    for caller in [&qa, &prod] {
        caller.post("", anywhere(), ("idempotency-key", "k")).await.server();
    }
    let calls = std::mem::take(&mut *peer.calls.lock());
    let forwarded = calls[0].get_ref();
    assert_eq!(forwarded.namespace, space.name);
    assert_eq!(forwarded.game_server_selectors[0].match_labels["agones.dev/fleet"], "sandbox");
    assert_ne!(
        calls[0].metadata().get("idempotency-key"),
        calls[1].metadata().get("idempotency-key")
    );

    assert_eq!(prod.ask(whole()).await.server(), "live");
    let counted =
        async |labels| allocator.series("muster_allocator_client_requests_total", labels).await;
    assert_eq!(counted(r#"client="qa",outcome="forbidden""#).await, Some(10.0));
    assert_eq!(counted(r#"client="unlisted",outcome="forbidden""#).await, Some(1.0));
    assert_has(allocator.process.log(), r#""client":"CN=prod","listed_as":"qa""#);
}

#[tokio::test]
async fn keys_are_each_clients_own() {
    let rig = Rig::new().await;
    rig.space.add_servers(2, json!({})).await;
    let key = ("idempotency-key", "match-1");
    rig.list(json!({}));
    let allocator = rig.start(&[LIST]).await;
    let (qa, prod) = (rig.caller(&allocator, &rig.qa), rig.caller(&allocator, &rig.prod));
    assert_eq!(prod.post("", whole(), key).await.server(), "g000");
    qa.post("/release", whole(), key).await.expect(404, "no server holds");
    assert_eq!(qa.post("", whole(), key).await.server(), "g001");
    assert_eq!(prod.post("", whole(), key).await.server(), "g000");
    assert_eq!(prod.post("/release", whole(), key).await.server(), "g000");
    prod.post("", whole(), key).await.expect(400, "was released");
    assert_eq!(rig.space.servers_in("Allocated").await, ["g001"]);
}

#[tokio::test]
async fn one_clients_excess_is_its_own_and_edits_apply_to_open_connections() {
    let rig = Rig::new().await;
    rig.list(json!({}));
    let allocator = rig.start(&[LIST, "--max-waiting-requests=4"]).await;
    let (qa, prod) = (rig.caller(&allocator, &rig.qa), rig.caller(&allocator, &rig.prod));
    let wait = |caller: &Caller, body: Value| {
        let caller = caller.clone();
        tokio::spawn(async move { caller.post("", body, ("prefer", "wait=60")).await })
    };
    let absent = json!({"selectors": [{"matchLabels": {"agones.dev/fleet": "absent"}}]});
    let held = [wait(&qa, absent.clone()), wait(&qa, absent.clone())];
    allocator.until_metric("muster_allocator_waiting_requests", 2.0).await;
    let refused = wait(&qa, absent.clone()).await.unwrap();
    refused.expect(503, "client qa is over its share of the requests that may wait");
    assert_eq!(refused.headers["retry-after"], "1");
    let served = wait(&prod, whole());
    allocator.until_metric("muster_allocator_waiting_requests", 3.0).await;
    rig.add("live", "arena").await;
    assert_eq!(served.await.unwrap().server(), "live");
    held.iter().for_each(|waiter| waiter.abort());

    let roomy = rig.start(&[LIST, "--lease-name=roomy"]).await;
    let large =
        merged(absent, json!({"metadata": {"annotations": {"roster": "x".repeat(250_000)}}}));
    let (hog, mut waiters) = (rig.caller(&roomy, &rig.qa), Vec::new());
    while !waiters.iter().any(tokio::task::JoinHandle::is_finished) {
        waiters.push(wait(&hog, large.clone()));
        sleep_ms(20).await;
    }
    let labels = r#"client="qa",outcome="limited""#;
    assert!(roomy.series("muster_allocator_client_requests_total", labels).await > Some(0.0));
    assert_eq!(rig.caller(&roomy, &rig.prod).ask(large).await.status, 429);

    rig.list(json!({"perSecond": 1}));
    let limited =
        eventually("the rate", async || Some(qa.ask(whole()).await).filter(|r| r.status == 503));
    limited.await.expect(503, "client qa is over its rate of 1 a second on this replica");
    assert_eq!(prod.ask(whole()).await.status, 429);
    rig.list(json!({"namespaces": ["staging"]}));
    until("the new rights", async || qa.ask(whole()).await.status == 403).await;
    for broken in [json!({"namespace": ["x"]}), json!({"namespaces": null})] {
        rig.list(broken);
        allocator.until_metric("muster_allocator_clients_file_broken", 1.0).await;
        qa.ask(whole()).await.expect(403, "its namespaces are staging");
        let checked = run(program("muster").arg("check").arg(rig.folder.join("list.yaml"))).await;
        assert_eq!(checked.code, Some(1));
        assert_has(checked.stderr, "list.yaml:6: clients[1].namespace");
    }
    fs::remove_file(rig.folder.join("clients/prod.crt")).unwrap();
    until("a removed certificate", async || prod.ask(whole()).await.status == 403).await;
}

#[tokio::test]
async fn a_clients_priority_is_capped_and_it_looks_up_only_its_own_keys() {
    let rig = Rig::new().await;
    rig.add("last", "arena").await;
    rig.space.install_crd_of("muster-allocator").await;
    rig.space
        .create(RULES, rule("arena", json!({"holdBack": {"servers": 1, "forPriority": 5}})))
        .await;
    rig.list(json!({"maxPriority": 4}));
    let allocator = rig.start(&[LIST]).await;
    let (qa, prod) = (rig.caller(&allocator, &rig.qa), rig.caller(&allocator, &rig.prod));
    let capped = qa.post("", whole(), ("prefer", "priority=9")).await;
    assert_eq!(
        (capped.status, capped.headers["preference-applied"].as_bytes()),
        (429, &b"priority=4"[..])
    );
    assert_eq!(prod.post("", whole(), ("prefer", "priority=9")).await.server(), "last");

    let (running, key) =
        (json!({"selectors": [{"gameServerState": "Allocated"}]}), ("idempotency-key", "k"));
    prod.post("", running.clone(), key).await.server();
    assert_eq!(prod.post("/lookup", running.clone(), key).await.body["state"], "Allocated");
    qa.post("/lookup", running, key).await.expect(404, "does not know");
}

#[tokio::test]
async fn a_client_has_its_own_priority_and_the_right_to_its_fleets_stand_ins() {
    let rig = Rig::new().await;
    rig.space.install_crd_of("muster-allocator").await;
    let held = json!({"standsInFor": "arena", "holdBack": {"servers": 2, "forPriority": 5}});
    rig.space.create(RULES, rule("canary", held)).await;
    for (name, fleet) in [("c1", "canary"), ("c2", "canary"), ("other", "sandbox")] {
        rig.add(name, fleet).await;
    }
    rig.list(json!({"fleets": ["arena"], "priority": 5}));
    let allocator = rig.start(&[LIST]).await;
    let (qa, prod) = (rig.caller(&allocator, &rig.qa), rig.caller(&allocator, &rig.prod));
    assert_has(&prod.ask(whole()).await.body, "held_back");
    let granted = qa.ask(json!({})).await;
    assert_eq!(granted.server(), "c1");
    assert_eq!(granted.headers["preference-applied"], "priority=5");
    let by_name = json!({"selectors": [{"matchLabels": {"agones.dev/fleet": "canary"}}]});
    assert_eq!(qa.ask(by_name).await.server(), "c2");
    assert_eq!(qa.ask(json!({})).await.status, 429);
}

#[tokio::test]
async fn a_search_shows_only_the_clients_fleets_and_has_a_rate_of_its_own() {
    let rig = Rig::new().await;
    rig.list(json!({"fleets": ["test"], "perSecond": 2}));
    rig.add("live", "arena").await;
    rig.add("mine", "test").await;
    let allocator = rig.start(&["--clients-file=list.yaml"]).await;
    let (qa, plain) = (rig.caller(&allocator, &rig.qa), ("prefer", "wait=0"));
    assert_eq!(qa.post("/search", json!({}), plain).await.found("gameServerName"), ["mine"]);
    qa.post("/search", whole(), plain).await.expect(403, "may not use Fleet arena");
    until("the rate", async || qa.post("/search", json!({}), plain).await.status == 503).await;
    let chosen = json!({"selectors": [{"matchLabels": {"muster.dev/name": "live"}}]});
    assert_has(qa.post("", chosen, plain).await.body, "server_gone");
    assert_eq!(qa.post("", json!({}), plain).await.server(), "mine");
}
