//! The admin port: `/metrics`, `/live` and `/ready`.

use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};

use crate::metrics;

const METRICS_FORMAT: &str = "text/plain; version=0.0.4";

/// Whether `/metrics` has the metrics. `/muster/metrics` always has.
#[derive(Clone, Copy, PartialEq)]
pub enum UsualPath {
    Served,
    /// For a pod that two jobs scrape, which would double every sum.
    Empty,
}

/// `ready` says why the service should get no traffic. `live` takes the service's main lock, so a
/// deadlock makes the probe time out.
pub fn router(
    usual_path: UsualPath,
    live: impl Fn() + Clone + Send + Sync + 'static,
    ready: impl Fn() -> Result<(), String> + Clone + Send + Sync + 'static,
) -> Router {
    let scrape = async || ([(CONTENT_TYPE, METRICS_FORMAT)], metrics::render());
    let nothing = async || ([(CONTENT_TYPE, METRICS_FORMAT)], "# See /muster/metrics\n");
    let live = async move || {
        live();
        "ok\n"
    };
    let ready = async move || match ready() {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
    };
    Router::new()
        .route("/metrics", if usual_path == UsualPath::Served { get(scrape) } else { get(nothing) })
        .route("/muster/metrics", get(scrape))
        .route("/live", get(live))
        .route("/ready", get(ready))
}
