//! Stands between a service and the real API server, and breaks things on request.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use axum::body::Body;
use futures_util::stream;
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{oneshot, watch},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use crate::Cluster;

/// What happens to one write.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    None,
    /// Answered with this status, and never sent on.
    Answer(u16),
    /// Committed, and then answered with this status.
    CommitThenAnswer(u16),
    /// Committed, and then the connection is cut.
    CommitThenDrop,
    /// Committed, and never answered.
    CommitThenHang,
    /// The connection is cut at once, and the write is sent on this much later.
    DropThenCommit(Duration),
    /// Sent on this much later.
    Delay(Duration),
    /// Sent on without its `resourceVersion`.
    Unconditional,
}

type Rule = Box<dyn FnMut(&Value) -> Fault + Send>;

pub struct Relay {
    pub kubeconfig: PathBuf,
    pub url: String,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    upstream: String,
    http: reqwest::Client,
    rule: Mutex<Rule>,
    /// The resources whose watches deliver nothing.
    frozen: watch::Sender<Vec<&'static str>>,
    /// The next write is sent on when this ends.
    gate: Mutex<Option<oneshot::Receiver<()>>>,
    /// Watches get 410 Gone until the next list of servers.
    expired: Mutex<bool>,
    calls: Mutex<Vec<String>>,
    /// Each write holds a copy until the API server has answered it.
    writing: Arc<()>,
    is_cut_off: Mutex<bool>,
    /// The time that each write takes in a queue, and when that will be empty.
    queue: Mutex<Option<(Duration, Instant)>>,
}

impl Relay {
    pub async fn start(cluster: &Cluster) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::new(Shared {
            upstream: cluster.url(),
            http: cluster.http(),
            rule: Mutex::new(Box::new(|_| Fault::None)),
            frozen: watch::Sender::default(),
            gate: Mutex::default(),
            expired: Mutex::new(false),
            calls: Mutex::default(),
            writing: Arc::default(),
            is_cut_off: Mutex::new(false),
            queue: Mutex::default(),
        });
        let serving = shared.clone();
        let task = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let shared = serving.clone();
                let service = service_fn(move |request| relay(shared.clone(), request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Self {
            kubeconfig: cluster.kubeconfig_for(&url, &cluster.token),
            url,
            shared,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// Decides the fate of each PATCH from its body.
    pub fn on_write(&self, rule: impl FnMut(&Value) -> Fault + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// Gives the next writes these faults, and those after them none.
    pub fn next_writes(&self, faults: impl IntoIterator<Item = Fault, IntoIter: Send + 'static>) {
        let mut faults = faults.into_iter();
        self.on_write(move |_| faults.next().unwrap_or(Fault::None));
    }

    /// Serves writes of every kind in their order and at this rate, as priority and fairness does.
    pub fn queue_writes(&self, per_second: u32) {
        *self.shared.queue.lock() = Some((Duration::from_secs(1) / per_second, Instant::now()));
    }

    /// The next write is sent on only when the result is dropped.
    pub fn hold_next_write(&self) -> oneshot::Sender<()> {
        let (opener, gate) = oneshot::channel();
        *self.shared.gate.lock() = Some(gate);
        opener
    }

    /// While frozen, the watches of servers stay open and deliver nothing.
    pub fn freeze_watches(&self, frozen: bool) {
        self.freeze(frozen.then_some("gameservers"));
    }

    /// Freezes the watches of the resources with these plurals, and thaws all others.
    pub fn freeze(&self, plurals: impl IntoIterator<Item = &'static str>) {
        self.shared.frozen.send_replace(Vec::from_iter(plurals));
    }

    /// Loses what the watches of servers had yet to deliver, and tells them that they are too old.
    pub fn expire_watches(&self) {
        *self.shared.expired.lock() = true;
        self.freeze_watches(false);
    }

    /// From now on, no call is answered and no watch of servers delivers.
    pub fn cut_off(&self) {
        *self.shared.is_cut_off.lock() = true;
        self.freeze_watches(true);
    }

    pub fn is_writing(&self) -> bool {
        Arc::strong_count(&self.shared.writing) > 1
    }

    /// Each call so far, as its method and path.
    pub fn calls(&self) -> Vec<String> {
        self.shared.calls.lock().clone()
    }

    /// How many calls have had this method and `part` in their path.
    pub fn count(&self, method: &str, part: &str) -> usize {
        self.calls().iter().filter(|call| call.starts_with(method) && call.contains(part)).count()
    }
}

fn status(code: u16) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": "made up"})
}

async fn relay(shared: Arc<Shared>, request: Request<Incoming>) -> io::Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let mut body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let path = head.uri.to_string();
    shared.calls.lock().push(format!("{} {path}", head.method));
    if *shared.is_cut_off.lock() {
        return std::future::pending().await;
    }
    let writing = (head.method == Method::PATCH).then(|| shared.writing.clone());
    if path.contains("/gameservers?limit") {
        *shared.expired.lock() = false;
    }
    let mut fault = Fault::None;
    if head.method == Method::PATCH {
        let mut patch: Value = serde_json::from_slice(&body)?;
        fault = shared.rule.lock()(&patch);
        if let (Fault::Unconditional, Some(metadata)) = (fault, patch["metadata"].as_object_mut()) {
            metadata.remove("resourceVersion");
            body = patch.to_string().into();
        }
    }
    let gate = shared.gate.lock().take_if(|_| head.method == Method::PATCH);
    let turn =
        shared.queue.lock().as_mut().filter(|_| head.method != Method::GET).map(|(each, empty)| {
            *empty = Instant::now().max(*empty) + *each;
            *empty
        });
    head.headers.remove("content-length");
    let upstream = shared
        .http
        .request(head.method, shared.upstream.clone() + &path)
        .headers(head.headers)
        .body(body);
    let answer =
        |code| Ok(Response::builder().status(code).body(status(code).to_string().into()).unwrap());
    let cut = || Err(io::ErrorKind::ConnectionReset.into());
    let delay = match fault {
        Fault::Answer(code) => return answer(code),
        Fault::Delay(delay) | Fault::DropThenCommit(delay) => Some(delay),
        _ => None,
    };
    // In a task, so that a write goes on when its sender hangs up, as it would on a network.
    let sent = tokio::spawn(async move {
        let _writing = writing;
        if let Some(delay) = delay {
            sleep(delay).await;
        }
        if let Some(turn) = turn {
            sleep_until(turn).await;
        }
        if let Some(gate) = gate {
            let _ = gate.await;
        }
        upstream.send().await
    });
    if let Fault::DropThenCommit(_) = fault {
        return cut();
    }
    let response = sent.await?.map_err(io::Error::other)?;
    match fault {
        Fault::CommitThenAnswer(code) => answer(code),
        Fault::CommitThenDrop => cut(),
        Fault::CommitThenHang => std::future::pending().await,
        _ if path.contains("?watch") && response.status() == 200 => {
            Ok(Response::new(gated(shared, response)))
        }
        _ => Ok(Response::from(response).map(Body::new)),
    }
}

fn gated(shared: Arc<Shared>, response: reqwest::Response) -> Body {
    Body::from_stream(stream::unfold(Some((shared, response)), async |state| {
        let (shared, mut response) = state?;
        let chunk = response.chunk().await.map_err(io::Error::other).transpose();
        let plural = response.url().path().rsplit('/').next();
        let _ = shared
            .frozen
            .subscribe()
            .wait_for(|frozen| frozen.iter().all(|one| Some(*one) != plural))
            .await;
        if *shared.expired.lock() && plural == Some("gameservers") {
            return Some((
                Ok(format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into()),
                None,
            ));
        }
        Some((chunk?, Some((shared, response))))
    }))
}
