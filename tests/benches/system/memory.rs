//! The allocator's peak memory under each kind of client that holds on to it.

use muster_tests::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

pub async fn run() -> Value {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let space = Space::new().await;
    space.create(SERVERS, hogs::talkative_server("g")).await;
    json!({
        "2000_unfinished_bodies": beside(&space, async |to| hogs::unfinished_bodies(to, 2000).await).await,
        "2000_large_waiters": beside(&space, async |to| hogs::large_waiters(to, 2000)).await,
        "5000_unread_replies": beside(&space, async |to| hogs::unread_replies(to, seat(), 5000).await).await,
    })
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
        "granted": count("granted").await,
        "turned_away": count("unavailable").await,
    })
}
