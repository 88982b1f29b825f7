//! Another cluster's allocator that behaves as Agones' does: it takes 500 ms and ignores keys.
//! It sits behind a link that can go silent.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::Router;
use muster_serve::tls::Acceptor;
use muster_wire::allocation::{
    AllocationRequest, AllocationResponse,
    allocation_response::GameServerMetadata,
    allocation_service_server::{AllocationService, AllocationServiceServer},
};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};
use tonic::{Request, Response, Status};

use crate::{Certificate, serve};

pub struct Peer {
    pub port: u16,
    pub delay: Mutex<Duration>,
    /// What it answers instead of a server.
    pub refusal: Mutex<Option<Status>>,
    /// Whether it marks every grant as a replay, as muster does for a key that it has served.
    pub replays: AtomicBool,
    pub calls: Mutex<Vec<Request<AllocationRequest>>>,
    pub connections: AtomicUsize,
    /// How many of the first connections are silent.
    silent: watch::Sender<usize>,
    _certificates: TempDir,
}

impl Peer {
    /// `ca` signs its certificate and its clients'.
    pub async fn start(ca: &Certificate) -> Arc<Self> {
        let folder = TempDir::new().unwrap();
        Certificate::server(ca).save(folder.path());
        let tls = Acceptor::start(folder.path(), Some(folder.path())).unwrap();
        let link = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let peer = Arc::new(Self {
            port: link.local_addr().unwrap().port(),
            delay: Mutex::new(Duration::from_millis(500)),
            refusal: Mutex::default(),
            replays: AtomicBool::new(false),
            calls: Mutex::default(),
            connections: AtomicUsize::new(0),
            silent: watch::Sender::new(0),
            _certificates: folder,
        });
        let routes = Router::new()
            .route_service(
                "/allocation.AllocationService/{method}",
                AllocationServiceServer::from_arc(peer.clone()),
            )
            .route_service(
                "/grpc.health.v1.Health/{method}",
                tonic_health::server::health_reporter().1,
            );
        tokio::spawn(peer.clone().carry(link, serve(routes, Some(tls))));
        peer
    }

    /// While silent, connections stay open and no byte moves.
    pub fn silence(&self, silent: bool) {
        self.silent.send_replace(if silent { usize::MAX } else { 0 });
    }

    /// Silences the connections that are open, and no later one.
    pub fn clog(&self) {
        self.silent.send_replace(self.connections.load(Relaxed));
    }

    async fn carry(self: Arc<Self>, link: TcpListener, port: u16) {
        while let Ok((mut near, _)) = link.accept().await {
            let number = self.connections.fetch_add(1, Relaxed);
            let mut silent = self.silent.subscribe();
            tokio::spawn(async move {
                let mut far = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                [&near, &far].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
                let mut copy = std::pin::pin!(tokio::io::copy_bidirectional(&mut near, &mut far));
                while silent.wait_for(|silent| number >= *silent).await.is_ok() {
                    tokio::select! {
                        biased;
                        _ = silent.changed() => {}
                        _ = &mut copy => return,
                    }
                }
            });
        }
    }
}

#[tonic::async_trait]
impl AllocationService for Peer {
    async fn allocate(
        &self,
        request: Request<AllocationRequest>,
    ) -> Result<Response<AllocationResponse>, Status> {
        let selector = request.get_ref().game_server_selectors.first();
        let labels = selector.map(|first| first.match_labels.clone()).unwrap_or_default();
        self.calls.lock().push(request);
        let (delay, number) = (*self.delay.lock(), self.calls.lock().len());
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let reply = AllocationResponse {
            game_server_name: format!("peer-{number}"),
            source: "local".into(),
            metadata: Some(GameServerMetadata { labels, ..Default::default() }),
            ..Default::default()
        };
        let mut response = Response::new(reply);
        if self.replays.load(Relaxed) {
            response.metadata_mut().insert(muster_wire::headers::REPLAYED, "true".parse().unwrap());
        }
        self.refusal.lock().clone().map_or(Ok(response), Err)
    }
}
