//! The same on a real API server, with traces.

use std::sync::Arc;

use axum::{Router, body::Bytes, routing::post};
use futures_util::future::join_all;
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    trace::v1::Span,
};
use parking_lot::Mutex;
use prost::Message;

use super::*;

#[tokio::test]
async fn the_log_marks_a_replay_and_describe_names_the_client_of_a_shared_write() {
    let (space, ca) = (Space::new().await, Certificate::ca("all"));
    space.add_servers(1, seats(100)).await;
    let flags = ["--allocation-log", "--record-client", "--allocation-events", "--share-writes"];
    let allocator = Service::secure_allocator(&space, &Certificate::server(&ca), &ca, &flags).await;
    let labelled = merged(seat(), json!({"metadata": {"labels": {"match": "m-1"}}}));
    for is_retry in [false, true] {
        let reply = allocator.allocate_with(labelled.clone(), &[("idempotency-key", "k")]).await;
        assert!(reply.status == 200 && !reply.headers.contains_key("muster-dry-run"));
        assert_eq!(reply.headers.contains_key("muster-replayed"), is_retry);
    }
    let log = allocator.process.log();
    let lines = log.lines().filter(|line| line.contains("latency_ms"));
    let lines = Vec::from_iter(lines.map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!([&lines[0]["replayed"], &lines[1]["replayed"]], [&Value::Null, &json!(true)]);
    assert_eq!(lines[1]["labels"], "match=m-1");
    assert!(lines[0]["key_hash"].is_string() && lines[0]["key_hash"] == lines[1]["key_hash"]);

    join_all((0..40).map(|_| allocator.allocate(seat())))
        .await
        .iter()
        .for_each(|reply| _ = reply.server());
    assert!(allocator.metric("muster_allocator_writes_total").await < 41.0);
    until("a description with its Events", async || {
        let mut command = Service::command("muster", &space, &space.cluster.kubeconfig());
        let described = run(command.args(["describe", "g000", "--cluster"])).await.ok();
        assert_has(&described, "ago, by CN=test");
        assert_has(&described, "41 of 100");
        described.contains("Normal  Allocated")
    })
    .await;

    allocator
        .allocate(json!({"namespace": "unserved"}))
        .await
        .expect(400, "add it to --namespaces");
    let shadow = Service::allocator(&space, &["--dry-run"]).await;
    for body in [seat(), whole()] {
        assert_eq!(shadow.allocate(body).await.headers["muster-dry-run"], "true");
    }
    let message = crate::allocator::protocols::message(&space, seat());
    let reply = crate::allocator::protocols::grpc(shadow.port).allocate(message).await.unwrap();
    assert_eq!(reply.metadata().get("muster-dry-run").unwrap(), "true");
}

/// Takes spans over both of OTLP's protocols.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<Span>>>);

impl Collector {
    fn add(&self, ExportTraceServiceRequest { resource_spans }: ExportTraceServiceRequest) {
        let scopes = resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        self.0.lock().extend(scopes.flat_map(|scope| scope.spans));
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, tonic::Status> {
        self.add(request.into_inner());
        Ok(tonic::Response::new(ExportTraceServiceResponse::default()))
    }
}

#[tokio::test]
async fn a_callers_trace_gets_the_wait_the_write_and_each_other_cluster() {
    let (space, ca) = (Space::new().await, Certificate::ca("peers"));
    let peer = Peer::start(&ca).await;
    space.create("/api/v1/namespaces/*/secrets", peer_secret(&ca, &ca.root)).await;
    space.create(POLICIES, cluster_policy("far", 1, "far", Some(peer.port))).await;
    for protocol in ["http/protobuf", "grpc"] {
        let collector = Collector::default();
        let over_http = collector.clone();
        let export = async move |body: Bytes| over_http.add(Message::decode(body).unwrap());
        let routes = Router::new().route("/v1/traces", post(export));
        let port = serve(routes.fallback_service(TraceServiceServer::new(collector.clone())), None);
        let mut command = Service::command("muster-allocator", &space, &space.cluster.kubeconfig());
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{port}"));
        command.env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol).arg("--disable-tls");
        let mut allocator = Service::start(&mut command, &space.name).await;
        allocator.until_metric("muster_allocator_cluster_up", 1.0).await;
        let parent = |flags: &str| format!("00-{}-{}-{flags}", "ab".repeat(16), "cd".repeat(8));
        let waiter =
            allocator.send(whole(), &[("traceparent", &parent("01")), ("prefer", "wait=60")]);
        allocator.until_metric("muster_allocator_waiting_requests", 1.0).await;
        space.create(SERVERS, game_server(&protocol[..4], json!({}))).await;
        waiter.await.unwrap().server();
        allocator.allocate_with(anywhere(), &[("traceparent", &parent("01"))]).await.server();
        allocator.allocate_with(whole(), &[("traceparent", &parent("00"))]).await;
        allocator.process.signal(rustix::process::Signal::TERM);
        allocator.process.exit().await;

        let spans = collector.0.lock().clone();
        assert!(spans.iter().all(|span| span.trace_id == [0xab; 16]));
        let path =
            |span: &Span| match spans.iter().find(|other| other.span_id == span.parent_span_id) {
                Some(parent) => format!("{}/{}", parent.name, span.name),
                None => format!("{:x}/{}", span.parent_span_id[0], span.name),
            };
        let paths =
            ["allocate/wait", "allocate/write", "cd/allocate", "allocate/cluster", "cd/allocate"];
        assert_eq!(Vec::from_iter(spans.iter().map(path)), paths, "{protocol}");
        let sent_on =
            peer.calls.lock().pop().unwrap().metadata().get("traceparent").cloned().unwrap();
        let cluster_span: String =
            spans[3].span_id.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(sent_on, format!("00-{}-{cluster_span}-01", "ab".repeat(16)));
    }
}

#[tokio::test]
async fn spans_are_compressed_and_sent_over_mutual_tls_as_the_standard_variables_say() {
    let (space, ca) = (Space::new().await, Certificate::ca("collector"));
    let (served, own) = (space.cluster.scratch(), space.cluster.scratch());
    Certificate::server(&ca).save(&served);
    Certificate::client("allocator", &ca).save(&own);
    for (protocol, header) in [("http/protobuf", "content-encoding"), ("grpc", "grpc-encoding")] {
        let encodings = Arc::new(Mutex::new(Vec::new()));
        let noted = encodings.clone();
        let note = async move |headers: http::HeaderMap| {
            noted.lock().push(headers.get(header).cloned());
        };
        let tls = muster_serve::tls::Acceptor::start(&served, Some(&served)).unwrap();
        let port = serve(Router::new().fallback(note), Some(tls));
        let mut command = Service::command("muster-allocator", &space, &space.cluster.kubeconfig());
        command.current_dir(&own).arg("--disable-tls").env("OTEL_BSP_SCHEDULE_DELAY", "10");
        for (name, value) in [
            ("ENDPOINT", format!("https://localhost:{port}").as_str()),
            ("PROTOCOL", protocol),
            ("COMPRESSION", "gzip"),
            ("TRACES_CERTIFICATE", "ca.crt"),
            ("CLIENT_CERTIFICATE", "tls.crt"),
            ("CLIENT_KEY", "tls.key"),
        ] {
            command.env(format!("OTEL_EXPORTER_OTLP_{name}"), value);
        }
        let allocator = Service::start(&mut command, &space.name).await;
        allocator.allocate(whole()).await;
        let encoding = eventually(protocol, async || encodings.lock().pop()).await;
        assert_eq!(encoding.unwrap(), "gzip");
    }
}
