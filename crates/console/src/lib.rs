//! The live page: its files, the data that they ask for, and the guard before both.

mod api;
mod cluster;
mod context;
mod frames;
mod guard;
mod past;
mod probe;

use std::sync::Arc;

use async_trait::async_trait;
use axum::{Router, middleware::from_fn_with_state, routing::get};
pub use cluster::ClusterSource;
pub use context::open_context;
pub use guard::Guard;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use muster_model::{Fleet, Meta, Name, Pod, Server};
use muster_report::{Activity, Answered, Ended, EventRow, Snapshot, Transcript};
use parking_lot::Mutex;
use serde::Serialize;

/// Where the page's facts come from: a cluster, or `muster local`.
#[async_trait]
pub trait Source: Send + Sync + 'static {
    /// What the page's header calls it.
    fn name(&self) -> String;

    /// Fails when what it has is too old to show.
    fn snapshot(&self) -> Result<Snapshot, String>;

    fn fleets(&self) -> Vec<Arc<Fleet>>;

    fn activity(&self) -> &Mutex<Activity>;

    /// It is read only for a server that is not in service.
    async fn pod(&self, server: &Server) -> Option<Pod>;

    /// Oldest first.
    async fn events(&self, server: &Meta) -> Vec<EventRow>;

    /// A server that was gone before the watch began, as far as its Events tell of it. `name` may be `NAMESPACE/NAME`.
    async fn recall(&self, _name: &str) -> Option<Ended> {
        None
    }

    /// Only `muster local` has these. With a `fleet`, the requests are that Fleet's.
    fn extras(&self, _fleet: Option<&Name>) -> Option<Extras> {
        None
    }

    /// The last lines that a server's processes printed.
    fn output(&self, _server: &Meta) -> Option<Transcript> {
        None
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Extras {
    /// Newest first.
    pub requests: Vec<Answered>,
    /// Whether the page may send requests to `/api/allocate`.
    pub can_allocate: bool,
}

macro_rules! files {
    ($($kind:literal: $($name:literal),+;)+) => {
        [$($((concat!("/", $name), $kind, include_str!(concat!("../page/", $name)))),+),+]
    };
}

/// The page and `more`, all behind `guard`. It also starts to keep each Fleet's history.
pub fn routes(sources: Vec<Arc<dyn Source>>, more: Router, guard: Guard) -> Router {
    let files = files! {
        "text/html; charset=utf-8": "index.html";
        "text/css": "base.css", "views.css";
        "image/svg+xml": "icon.svg";
        "text/javascript": "app.js", "chart.js", "dom.js", "fleet.js", "overview.js", "place.js", "requests.js",
            "search.js", "server.js", "states.js";
    };
    let mut router = api::routes(&sources).merge(more);
    for (path, kind, text) in files {
        let path = path.trim_end_matches("index.html");
        router = router.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)));
    }
    sources.into_iter().for_each(|source| drop(tokio::spawn(keep_history(source))));
    router.route_layer(from_fn_with_state(guard, guard::check))
}

async fn keep_history(source: Arc<dyn Source>) {
    loop {
        let fleets = source.fleets();
        source.activity().lock().sample(&fleets, Timestamp::now());
        tokio::time::sleep(Activity::SAMPLE_EVERY).await;
    }
}
