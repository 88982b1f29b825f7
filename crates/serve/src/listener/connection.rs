//! One connection, from its handshake to its end.

use std::{
    convert::Infallible,
    future,
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::Router;
use http::{HeaderValue, StatusCode, Version, header::CONNECTION};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use super::{
    Outbox, Places,
    places::{Place, ShortReads},
};
use crate::{
    tcp,
    tls::{Acceptor, Caller},
};

/// From the end of the handshake to the end of the first request's headers.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client may take none of its replies, and the same at shutdown.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);
const STALL_TIMEOUT_AT_SHUTDOWN: Duration = Duration::from_secs(2);
const MAX_HEADER_BYTES: u32 = 64 * 1024;
const MAX_STREAMS: u32 = 10_000;

/// Headers are read whole, so larger ones leave a larger buffer behind.
const USUAL_HEADER_BYTES: usize = 8 * 1024;
/// When places are short, a connection gives its own up after this long with no request.
const IDLE_WHEN_CROWDED: Duration = Duration::from_secs(1);

/// The extension of a request whose connection cannot be kept, since there are too many.
#[derive(Clone)]
pub struct Brief;

pub(super) struct Connection {
    pub router: Router,
    pub max_age: Option<Duration>,
    pub idle_timeout: Duration,
    /// This connection's own. Once it is cancelled, the client is asked to dial again.
    pub leave: CancellationToken,
    pub stop: CancellationToken,
    pub places: Places,
    pub place: Mutex<Place>,
}

impl Connection {
    pub async fn open(self, stream: TcpStream, peer: SocketAddr, tls: Option<Arc<Acceptor>>) {
        let _ = tcp::tune(&stream);
        // Each stage is boxed, so that a connection holds no memory for those that it is not in.
        let Some(tls) = tls else {
            return Box::pin(self.serve(Box::new(stream), Caller::anonymous(peer))).await;
        };
        let handshake = async { tls.accept(stream, peer).await.map(|(io, by)| (Box::new(io), by)) };
        if let Some(Some((stream, caller))) =
            self.stop.run_until_cancelled(Box::pin(handshake)).await
        {
            Box::pin(self.serve(stream, caller)).await;
        }
    }

    async fn serve(self, io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, caller: Caller) {
        let (asked, outbox, handlers) =
            (CancellationToken::new(), Outbox::default(), TaskTracker::new());
        let (is_http2, requests) = (CancellationToken::new(), AtomicU64::new(0));
        let service = service_fn(|mut request: http::Request<Incoming>| {
            asked.cancel();
            requests.fetch_add(1, Relaxed);
            let mut place = self.place.lock();
            if request.version() == Version::HTTP_2 && !is_http2.is_cancelled() {
                is_http2.cancel();
                self.places.widen_for_http2(&mut place);
            }
            let sizes =
                request.headers().iter().map(|(name, text)| name.as_str().len() + text.len());
            let head = sizes.sum::<usize>()
                + request.uri().path_and_query().map_or(0, |p| p.as_str().len());
            if place.is_brief || (head > USUAL_HEADER_BYTES && !is_http2.is_cancelled()) {
                self.leave.cancel();
            }
            if place.is_brief {
                request.extensions_mut().insert(Brief);
            }
            request.extensions_mut().insert(caller.clone());
            request.extensions_mut().insert(outbox.clone());
            let leave = (request.version() < Version::HTTP_2).then(|| self.leave.clone());
            let reply = self.router.clone().oneshot(request);
            handlers.track_future(async move {
                let Ok(mut reply) = reply.await;
                let is_upgrade = reply.status() == StatusCode::SWITCHING_PROTOCOLS;
                if leave.is_some_and(|leave| leave.is_cancelled()) && !is_upgrade {
                    reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(reply)
            })
        });
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(self.idle_timeout)
            .max_buf_size(MAX_HEADER_BYTES as usize);
        // Each second's Date would stay in the header table, which every later reply searches.
        http.http2()
            .auto_date_header(false)
            .timer(TokioTimer::new())
            .keep_alive_interval(tcp::KEEPALIVE)
            .keep_alive_timeout(self.idle_timeout)
            .max_concurrent_streams(MAX_STREAMS)
            .max_header_list_size(MAX_HEADER_BYTES);
        let mut connection =
            pin!(http.serve_connection_with_upgrades(TokioIo::new(ShortReads(io)), service));
        let mut stall = pin!(async {
            outbox.stall(STALL_TIMEOUT).await;
            tracing::warn!(
                client = caller.subject().as_str(),
                "hung up on a client that reads no replies"
            );
        });

        tokio::select! {
            _ = connection.as_mut() => return,
            () = stall.as_mut() => return,
            () = self.idle_in_a_crowd(&requests, &handlers) => {}
            _ = self.stop.run_until_cancelled(self.time_to_say_goodbye(&asked, &is_http2)) => {}
        }
        connection.as_mut().graceful_shutdown();
        // A connection that has asked nothing is owed nothing but a moment to say goodbye.
        if timeout(Duration::from_millis(500), connection.as_mut()).await.is_err()
            && asked.is_cancelled()
        {
            tokio::select! {
                _ = connection => {}
                () = stall => {}
                () = self.stall_at_shutdown(&outbox, &handlers) => {}
            }
        }
    }

    async fn idle_in_a_crowd(&self, requests: &AtomicU64, handlers: &TaskTracker) {
        let mut crowded = self.places.crowded();
        while crowded.changed().await.is_ok() {
            let (before, was_idle) = (requests.load(Relaxed), handlers.is_empty());
            sleep(IDLE_WHEN_CROWDED).await;
            if was_idle && requests.load(Relaxed) == before {
                return;
            }
        }
    }

    /// HTTP/2 can say goodbye at any time. HTTP/1.1 can only in a reply: to close an idle connection
    /// would break the request that its client may be sending at that moment.
    async fn time_to_say_goodbye(&self, asked: &CancellationToken, is_http2: &CancellationToken) {
        if timeout(HEADER_TIMEOUT, asked.cancelled()).await.is_err() {
            return;
        }
        let old_age = async {
            match self.max_age {
                Some(age) => sleep(age).await,
                None => future::pending().await,
            }
        };
        self.leave.run_until_cancelled(old_age).await;
        self.leave.cancel();
        is_http2.cancelled().await;
    }

    /// An HTTP/2 connection ends only when its client answers the goodbye, which it may never do.
    async fn stall_at_shutdown(&self, outbox: &Outbox, handlers: &TaskTracker) {
        self.stop.cancelled().await;
        handlers.close();
        let all_answered = async {
            handlers.wait().await;
            sleep(STALL_TIMEOUT_AT_SHUTDOWN).await;
        };
        tokio::select! {
            () = all_answered => {}
            () = outbox.stall(STALL_TIMEOUT_AT_SHUTDOWN) => {}
        }
    }
}
