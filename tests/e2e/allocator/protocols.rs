use std::time::Duration;

use muster_tests::*;
use muster_wire::{NO_SERVER, allocation::allocation_service_client::AllocationServiceClient};
use serde_json::{Value, json};
use tonic::{Code, codec::CompressionEncoding, transport::Channel};
use tonic_types::StatusExt;

use super::relayed;

pub fn grpc(port: u16) -> AllocationServiceClient<Channel> {
    AllocationServiceClient::new(
        muster_serve::grpc::channel(&format!("127.0.0.1:{port}"), None).unwrap(),
    )
}

pub fn message(space: &Space, body: Value) -> muster_wire::allocation::AllocationRequest {
    muster_wire::request_from_json(merged(body, json!({"namespace": space.name}))).unwrap()
}

#[tokio::test]
async fn a_reply_has_every_field_and_the_write_changes_only_what_was_asked() {
    let status =
        merged(seats(4), json!({"lists": {"players": {"capacity": 2, "values": ["ann"]}}}));
    let (space, _relay, allocator) = relayed(1, status, &[]).await;
    let before = space.get(SERVERS, "g000").await;
    let actions = json!({
        "metadata": {"labels": {"mode": "duel"}, "annotations": {"who": "Zoë \"<b>\"\n"}},
        "lists": {"players": {"addValues": ["bob", "cy"]}, "absent": {"addValues": ["x"]}},
    });
    let body = merged(seat(), actions);
    assert_eq!(allocator.allocate(body.clone()).await.status, 429);
    let reply = allocator.allocate_with(body, &[("prefer", "handling=lenient")]).await;

    let after = space.get(SERVERS, "g000").await;
    let stamp = &after["metadata"]["annotations"]["agones.dev/last-allocated"];
    stamp.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let wanted = json!({
        "gameServerName": "g000", "address": "192.0.2.1", "addresses": [], "nodeName": "node", "source": "local",
        "ports": [{"name": "default", "port": 7000}],
        "counters": {"seats": {"count": "1", "capacity": "4"}},
        "lists": {"players": {"values": ["ann", "bob"], "capacity": "2"}},
        "metadata": {
            "labels": {"agones.dev/fleet": "arena", "mode": "duel"},
            "annotations": {"who": "Zoë \"<b>\"\n", "agones.dev/last-allocated": stamp},
        },
    });
    assert_eq!(reply.body, wanted);
    let changes = json!({"state": "Allocated", "counters": {"seats": {"count": 1}}, "lists": {"players": {"values": ["ann", "bob"]}}});
    assert_eq!(after["status"], merged(before["status"].clone(), changes));
    assert_eq!(after["spec"], before["spec"]);
    let events =
        eventually("an Event", async || Some(space.events().await).filter(|all| !all.is_empty()))
            .await;
    assert_eq!(
        events,
        ["Warning ActionSkipped: an allocation's action was skipped: there is no list \"absent\""]
    );
}

#[tokio::test]
async fn a_miss_keeps_agones_message_and_explains_itself_on_both_protocols() {
    let space = Space::new().await;
    let states = ["Scheduled", "Scheduled", "Error", "Reserved"].iter().enumerate();
    space
        .create_all(
            SERVERS,
            states.map(|(n, state)| game_server(&format!("g{n}"), json!({"state": state}))),
        )
        .await;
    let allocator = Service::allocator(&space, &[]).await;
    let fleet = |name| json!({"matchLabels": {"agones.dev/fleet": name}});
    let body = json!({"selectors": [fleet("arena"), fleet("typo")]});

    let reply = allocator.allocate(body.clone()).await;
    assert_eq!(
        (reply.status, &reply.body["code"], &reply.body["message"]),
        (429, &json!(8), &json!(NO_SERVER))
    );
    let [arena, typo] = [0, 1].map(|n| &reply.body["details"][n]);
    assert_has(&arena["metadata"]["summary"], "has 2 Scheduled, 1 Reserved, 1 Error");
    assert_has(&arena["metadata"]["hint"], "more are starting");
    assert_has(&arena["metadata"]["hint"], "the pod was refused");
    assert_eq!(
        (&typo["reason"], &typo["metadata"]["fleet"]),
        (&json!("NO_SERVERS"), &json!("typo"))
    );

    let status = grpc(allocator.port).allocate(message(&space, body)).await.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::ResourceExhausted, NO_SERVER));
    assert_eq!(status.get_details_error_info().unwrap().metadata["Scheduled"], "2");
}

#[tokio::test]
async fn agones_flags_and_variables_work_and_two_ports_serve_a_protocol_each() {
    let space = Space::new().await;
    space.add_servers(1, json!({})).await;
    let grpc_port = free_port();
    let mut command = Service::command("muster-allocator", &space, &space.cluster.kubeconfig());
    command.args([
        &format!("--grpc-port={grpc_port}"),
        "--disable-tls=true",
        "--allocation-batch-wait-time=500ms",
    ]);
    command.envs([
        ("HTTP_UNALLOCATED_STATUS_CODE", "503"),
        ("LOG_LEVEL", "Info"),
        ("DRY_RUN", "false"),
        ("REDIS_URL", ""),
    ]);
    let allocator = Service::start(
        command.envs([("ALLOCATION_EVENTS", "true"), ("API_SERVER_QPS", "400")]),
        &space.name,
    )
    .await;

    let request = || message(&space, whole());
    assert_eq!(
        grpc(grpc_port).allocate(request()).await.unwrap().get_ref().game_server_name,
        "g000"
    );
    assert_eq!(grpc(grpc_port).allocate(request()).await.unwrap_err().code(), Code::Unavailable);
    let on_rest_port = format!("{}/allocation.AllocationService/Allocate", allocator.url());
    assert_eq!(Reply::of(allocator.http.post(on_rest_port)).await.status, 404);
    allocator.allocate(whole()).await.expect(503, NO_SERVER);
    assert_has(allocator.process.log(), r#""flag":"--allocation-batch-wait-time""#);
    until("the Event", async || space.events().await == ["Normal Allocated: Allocated"]).await;
}

#[tokio::test]
async fn a_dry_run_picks_and_writes_nothing() {
    let (_space, relay, allocator) = relayed(2, seats(4), &["--dry-run"]).await;
    for _ in 0..2 {
        let reply = allocator.allocate(seat()).await;
        assert_eq!(
            (reply.server(), &reply.body["counters"]["seats"]["count"]),
            ("g000", &json!("1"))
        );
    }
    assert_eq!(relay.count("PATCH", ""), 0);
}

#[tokio::test]
async fn a_compressed_grpc_request_is_told_which_encoding_to_use() {
    let (space, _relay, allocator) = relayed(1, json!({}), &[]).await;
    let mut gzipped = grpc(allocator.port).send_compressed(CompressionEncoding::Gzip);
    let status = gzipped.allocate(message(&space, whole())).await.unwrap_err();
    assert_eq!(status.code(), Code::Unimplemented);
    assert_eq!(status.metadata().get("grpc-accept-encoding").unwrap(), "identity");
    assert_eq!(space.servers_in("Ready").await, ["g000"]);
}

#[tokio::test]
async fn the_load_tester_seeds_drives_and_audits() {
    let space = Space::new().await;
    let allocator = Service::allocator(&space, &[]).await;
    let load = async |flags: &str| {
        let mut command = program("muster-loadtest");
        command.env("KUBECONFIG", space.cluster.kubeconfig()).args(flags.split(' '));
        let ran = run(command.args([
            "--audit",
            "-o",
            "json",
            "-n",
            &space.name,
            "--url",
            &allocator.url(),
        ]))
        .await;
        let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
        (
            ran.code,
            ["granted", "failed", "servers_used", "mismatched"]
                .map(|field| report[field].as_u64().unwrap()),
        )
    };
    let seats =
        "--fleet a --seed 4 --seats 50 --workload seats --requests 200 --callers 2 --grpc --keys";
    assert_eq!(load(seats).await, (Some(0), [200, 0, 4, 0]));
    assert_eq!(load("--fleet b --seed 2 --rate 50 --requests 3").await, (Some(1), [2, 1, 2, 0]));
}

#[tokio::test]
async fn the_shared_port_suits_load_balancers() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let (_space, _relay, allocator) = relayed(0, json!({}), &["--idle-timeout=1s"]).await;
    let unknown = || allocator.http.post(allocator.url() + "/AWS.ALB/healthcheck");
    let over_grpc = Reply::of(unknown().header("content-type", "application/grpc")).await;
    assert_eq!((over_grpc.status, over_grpc.headers["grpc-status"].as_bytes()), (200, &b"12"[..]));
    Reply::of(unknown()).await.expect(404, "POST /gameserverallocation");

    let mut idle = tokio::net::TcpStream::connect(("127.0.0.1", allocator.port)).await.unwrap();
    idle.write_all(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n").await.unwrap();
    let mut reply = String::new();
    let closed = tokio::time::timeout(Duration::from_secs(60), idle.read_to_string(&mut reply));
    closed.await.unwrap().unwrap();
    assert_has(reply, "404");
}

#[tokio::test]
async fn health_takes_no_large_message_since_it_is_charged_to_no_budget() {
    use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

    let (_space, _relay, allocator) = relayed(0, json!({}), &[]).await;
    let channel = muster_serve::grpc::channel(&format!("127.0.0.1:{}", allocator.port), None);
    let mut client = HealthClient::new(channel.unwrap());
    for (bytes, refusal) in [(0, None), (2000, Some(tonic::Code::OutOfRange))] {
        let watch = client.watch(HealthCheckRequest { service: "x".repeat(bytes) }).await;
        assert_eq!(watch.err().map(|status| status.code()), refusal);
    }
}
