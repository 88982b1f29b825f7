//! Clients that take up memory and give none back. Each holds on until it is dropped.

use http::Request;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream, task::JoinSet};

use crate::{Service, merged};

/// Sends all but the end of a body of 1 MiB, on each of `count` connections.
pub async fn unfinished_bodies(allocator: &Service, count: usize) -> Vec<TcpStream> {
    let head = "POST /gameserverallocation HTTP/1.1\r\nHost: x\r\nContent-Length: 1048576\r\n\r\n";
    let request = head.to_owned() + &" ".repeat(1_048_000);
    let mut connections = Vec::new();
    for _ in 0..count {
        let mut connection = TcpStream::connect(("127.0.0.1", allocator.port)).await.unwrap();
        // One that is refused is hung up on.
        let _ = connection.write_all(request.as_bytes()).await;
        connections.push(connection);
    }
    connections
}

/// Requests of 250 KB that wait for a Fleet that does not exist. One that is hung up on ends as `None`.
pub fn large_waiters(allocator: &Service, count: usize) -> JoinSet<Option<u16>> {
    let body = json!({
        "gameServerSelectors": [{"matchLabels": {"agones.dev/fleet": "absent"}}],
        "metadata": {"annotations": {"roster": "x".repeat(250_000)}},
    });
    let request = allocator.request(body, &[("prefer", "wait=60")]);
    let send = |_| {
        let sent = request.try_clone().unwrap().send();
        async { Some(sent.await.ok()?.status().as_u16()) }
    };
    (0..count).map(send).collect()
}

/// Sends `body` this many times on one HTTP/2 connection, and reads no reply's body. The task
/// ends when the connection does.
pub async fn unread_replies(allocator: &Service, body: Value, count: usize) -> JoinSet<()> {
    let socket = TcpStream::connect(("127.0.0.1", allocator.port)).await.unwrap();
    let (sender, connection) =
        http2::handshake(TokioExecutor::new(), TokioIo::new(socket)).await.unwrap();
    let body = merged(json!({"namespace": allocator.namespace}), body).to_string();
    let request = Request::post(allocator.url() + "/gameserverallocation").body(body).unwrap();
    let replies = (0..count).map(|_| sender.clone().send_request(request.clone()));
    let replies = futures_util::future::join_all(replies);
    let hold = async move {
        let (_unread, _) = tokio::join!(replies, connection);
        drop(sender);
    };
    JoinSet::from_iter([hold])
}

/// A server whose replies are 200 KB.
pub fn talkative_server(name: &str) -> Value {
    let annotations = json!({"metadata": {"annotations": {"map": "x".repeat(200_000)}}});
    merged(crate::game_server(name, crate::seats(1_000_000)), annotations)
}
