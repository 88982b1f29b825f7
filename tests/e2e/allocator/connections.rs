//! Callers are asked to dial again in a way that breaks no call.

use std::time::Duration;

use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use muster_tests::*;
use rustix::process::Signal;
use serde_json::json;
use tokio::{net::TcpStream, task::JoinHandle};

use super::relayed;

type Connection = JoinHandle<hyper::Result<()>>;

async fn dial(allocator: &Service) -> TokioIo<TcpStream> {
    TokioIo::new(TcpStream::connect(("127.0.0.1", allocator.port)).await.unwrap())
}

async fn dial_http1(allocator: &Service) -> http1::SendRequest<String> {
    let (sender, connection) = http1::handshake(dial(allocator).await).await.unwrap();
    tokio::spawn(connection);
    sender
}

async fn dial_http2(allocator: &Service) -> (http2::SendRequest<String>, Connection) {
    let handshake = http2::handshake(TokioExecutor::new(), dial(allocator).await);
    let (sender, connection) = handshake.await.unwrap();
    (sender, tokio::spawn(connection))
}

fn request(allocator: &Service) -> http::Request<String> {
    let body = merged(seat(), json!({"namespace": allocator.namespace})).to_string();
    http::Request::post(allocator.url() + "/gameserverallocation").body(body).unwrap()
}

/// Makes a call that must be granted. Returns whether its reply closes the connection.
async fn is_asked_to_leave(allocator: &Service, sender: &mut http1::SendRequest<String>) -> bool {
    sender.ready().await.unwrap();
    let reply = sender.send_request(request(allocator)).await.unwrap();
    assert_eq!(reply.status(), 200);
    reply.headers().get("connection").is_some_and(|value| value == "close")
}

async fn until_goaway(connection: Connection) {
    until("the connection to be closed", async || connection.is_finished()).await;
    connection.await.unwrap().unwrap();
}

#[tokio::test]
async fn from_sigterm_on_every_caller_is_served_and_asked_to_move() {
    let (_space, _relay, mut allocator) =
        relayed(1, seats(100), &["--readiness-shutdown-duration=10m"]).await;
    let mut kept_alive = dial_http1(&allocator).await;
    assert!(!is_asked_to_leave(&allocator, &mut kept_alive).await);
    let (mut idle, idle_connection) = dial_http2(&allocator).await;
    assert_eq!(idle.send_request(request(&allocator)).await.unwrap().status(), 200);

    allocator.process.signal(Signal::TERM);
    until_goaway(idle_connection).await;
    assert!(is_asked_to_leave(&allocator, &mut kept_alive).await);

    // The Service goes on sending new connections for a moment.
    assert!(is_asked_to_leave(&allocator, &mut dial_http1(&allocator).await).await);
    let (mut late, late_connection) = dial_http2(&allocator).await;
    assert_eq!(late.send_request(request(&allocator)).await.unwrap().status(), 200);
    until_goaway(late_connection).await;
    assert!(!allocator.process.has_exited());
}

#[tokio::test]
async fn an_old_connection_is_ended_without_failing_a_call_on_it() {
    let (_space, relay, allocator) = relayed(1, seats(100), &["--max-connection-age=300ms"]).await;
    let mut idle = dial_http1(&allocator).await;
    let was_slow = is_asked_to_leave(&allocator, &mut idle).await;
    relay.next_writes([Fault::Delay(Duration::from_secs(1))]);
    let (mut sender, connection) = dial_http2(&allocator).await;
    assert_eq!(sender.send_request(request(&allocator)).await.unwrap().status(), 200);
    until_goaway(connection).await;
    assert!(was_slow || is_asked_to_leave(&allocator, &mut idle).await);
}

#[tokio::test]
async fn past_the_limit_a_connection_is_served_once_and_idle_ones_make_way() {
    let (_space, _relay, allocator) = relayed(1, seats(100), &["--max-connections=2"]).await;
    let wait = [("prefer", "wait=60")];
    let absent = json!({"selectors": [{"matchLabels": {"no": "such"}}]});
    let _waiter = allocator.send(absent.clone(), &wait);
    allocator.until_metric("muster_allocator_waiting_requests", 1.0).await;
    let mut idle = dial_http1(&allocator).await;
    assert!(!is_asked_to_leave(&allocator, &mut idle).await);
    allocator.allocate_with(absent, &wait).await.expect(503, "too many connections");
    until("the idle one to be closed", async || idle.is_closed()).await;
    until("its place to be free", async || {
        !is_asked_to_leave(&allocator, &mut dial_http1(&allocator).await).await
    })
    .await;
    assert_eq!(allocator.metric("muster_allocator_waiting_requests").await, 1.0);
}

#[tokio::test]
async fn grpc_over_http1_is_refused_before_it_allocates() {
    let (space, relay, allocator) = relayed(1, json!({}), &[]).await;
    let message = muster_wire::frame::wrap(&super::protocols::message(&space, whole()));
    let call = allocator.http.post(allocator.url() + "/allocation.AllocationService/Allocate");
    let reply = Reply::of(call.header("content-type", "application/grpc").body(message)).await;
    assert_eq!(reply.headers["grpc-status"], "9");
    assert_has(reply.headers["grpc-message"].to_str().unwrap(), "HTTP/2");
    assert_eq!(relay.count("PATCH", ""), 0);
}
