//! The allocator's peak memory under each kind of client that holds on to it.

use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use muster_model::{Added, Format, KeyReceipt, KeyedGrant, Ledger, Mark};
use muster_tests::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::{net::TcpStream, task::JoinHandle};

pub async fn run() -> Value {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let space = Space::new().await;
    space.create(SERVERS, hogs::talkative_server("g")).await;
    json!({
        "2000_unfinished_bodies": beside(&space, async |to| hogs::unfinished_bodies(to, 2000).await).await,
        "2000_large_waiters": beside(&space, async |to| hogs::large_waiters(to, 2000)).await,
        "10000_waiting_lookups": beside(&space, waiting_lookups).await,
        "12000_idle_connections": beside(&space, idle_connections).await,
        "10000_hubs_with_256_keys": hubs_with_keys().await,
        "5000_unread_replies": beside(&space, async |to| hogs::unread_replies(to, seat(), 5000).await).await,
    })
}

/// Each has a connection of its own, and follows the same match.
async fn waiting_lookups(allocator: &Service) -> Vec<JoinHandle<Reply>> {
    let key = ("idempotency-key", "match-1");
    allocator.allocate_with(seat(), &[key]).await.server();
    let mut lookups = Vec::new();
    while lookups.len() < 10_000 {
        lookups.extend((0..100).map(|_| allocator.look_up(seat(), &[key, ("prefer", "wait=60")])));
        sleep_ms(20).await;
    }
    lookups
}

/// Each has made one request of 100 KB.
async fn idle_connections(allocator: &Service) -> Vec<SendRequest<String>> {
    let body = json!({"namespace": "elsewhere"}).to_string() + &" ".repeat(100_000);
    let mut idle = Vec::new();
    for _ in 0..12_000 {
        let stream = TcpStream::connect(("127.0.0.1", allocator.port)).await.unwrap();
        let (mut sender, connection) = handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        let request = http::Request::post("/gameserverallocation").body(body.clone()).unwrap();
        assert_eq!(sender.send_request(request).await.unwrap().status(), 400);
        idle.push(sender);
    }
    idle
}

async fn hubs_with_keys() -> Value {
    let space = Cluster::start(&[]).await.space().await;
    let grant = |seat: u32| KeyedGrant {
        key: KeyReceipt { hash: fastrand::u128(..) >> 32, fingerprint: 1 },
        time: seat.into(),
        added: Added::new([1], [Mark::of_value("players", &seat.to_string())]),
        format: Format::Current,
        is_count_in_doubt: false,
        may_have_ended: false,
        needs_acknowledgement: false,
    };
    let hub = |n| {
        let mut ledger = Ledger::default();
        ledger.grants.extend((0..256).map(grant));
        let status = merged(seats(1000), json!({"state": "Allocated"}));
        let keys = json!({"metadata": {"annotations": {Ledger::ANNOTATION: ledger.to_string()}}});
        merged(game_server(&format!("hub{n}"), status), keys)
    };
    space.create_all(SERVERS, (0..10_000).map(hub)).await;
    let allocator = Service::allocator(&space, &[]).await;
    let request = allocator.allocate_with(seat(), &[("idempotency-key", "k")]).await.status;
    json!({"peak_mib": allocator.process.peak_mib(), "small_request": request})
}

async fn beside<Hog>(space: &Space, start: impl AsyncFnOnce(&Service) -> Hog) -> Value {
    let allocator = Service::allocator(space, &[]).await;
    let _hog = start(&allocator).await;
    sleep_ms(7000).await;
    let small_request = allocator.allocate(seat()).await.status;
    let count = async |outcome| allocator.series("muster_allocator_requests_total", outcome).await;
    json!({
        "peak_mib": allocator.process.peak_mib(),
        "small_request": small_request,
        "open_lookups": allocator.series("muster_allocator_open_lookups", "").await,
        "granted": count("granted").await,
        "turned_away": count("unavailable").await,
    })
}
