//! The harness of the end-to-end tests and benchmarks. Everything listens on loopback.

mod bodies;
mod browser;
mod cluster;
pub mod hogs;
mod local;
mod objects;
mod peer;
mod pki;
mod process;
mod redis;
mod regions;
mod relay;
mod service;
mod space;
mod verdicts;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

pub use bodies::*;
pub use browser::Browser;
pub use cluster::{Cluster, open_crd};
pub use local::{Game, Local, is_running, local_fleet, script};
pub use objects::{ALLOCATIONS, Aggregated, allocation, kubectl};
pub use peer::Peer;
pub use pki::{Certificate, https};
pub use process::{Process, Ran, free_port, program, run};
pub use redis::Redis;
pub use regions::{PINGS, Region, Regions, delayed};
pub use relay::{Fault, Relay};
pub use service::{Reply, Service, serve};
pub use space::{FLEETS, POLICIES, RULES, SCALERS, SERVERS, SETS, Space, game_server, merged};
pub use verdicts::{Verdict, verdicts};

/// The root of the checkout.
pub fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}

/// Agones' own CRDs, examples and dashboards, when `AGONES_DATA` names their folder.
pub fn agones_data() -> Option<PathBuf> {
    std::env::var_os("AGONES_DATA").filter(|path| !path.is_empty()).map(|path| root().join(path))
}

pub async fn sleep_ms(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

/// Polls until `probe` gives a value. The limit is there to end a hang, and measures nothing.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep_ms(25).await;
    }
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// A client for plain HTTP, or for HTTPS with `tls`.
pub fn http(tls: Option<rustls::ClientConfig>) -> reqwest::Client {
    let tls = tls.unwrap_or_else(|| muster_serve::tls::trusting_nothing().unwrap());
    reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy().build().unwrap()
}

/// Fails unless `text` contains `part`.
#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in: {text}");
}
