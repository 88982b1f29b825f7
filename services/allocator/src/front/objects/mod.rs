//! The aggregated API `allocation.agones.dev/v1`, which the Kubernetes API server passes on.

mod create;
mod proxy;
mod reply;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{Request, State},
    middleware::{Next, from_fn_with_state},
    response::Response,
    routing::{any, get, post},
};
use http::StatusCode;
use muster_serve::tls::Caller;
use muster_wire::object::{API_VERSION, KIND};
pub(crate) use proxy::FrontProxy;
use reply::refuse;
use serde_json::{Value, json};

use super::{Front, body};

const ROOT: &str = "/apis/allocation.agones.dev/v1";

pub(super) fn routes(front: Arc<Front>, proxy: Arc<FrontProxy>, time_limit: Duration) -> Router {
    let only_create = async || {
        refuse(StatusCode::METHOD_NOT_ALLOWED, "a GameServerAllocation can only be created")
    };
    let create = post(create::create).layer(body::deadline()).fallback(only_create);
    let swagger =
        json!({"swagger": "2.0", "info": {"title": "muster", "version": "v1"}, "paths": {}});
    Router::new()
        .route(ROOT, get(async || Json(resources())))
        .route(&format!("{ROOT}/namespaces/{{namespace}}/gameserverallocations"), create)
        .route(&format!("{ROOT}/gameserverallocations"), any(only_create))
        // With a 404 here, Kubernetes up to 1.27.2 leaves namespaces in Terminating.
        .route("/apis", get(async || refuse(StatusCode::NOT_ACCEPTABLE, "ask for the version")))
        .route("/openapi/v2", get(async || Json(swagger)))
        .route("/openapi/v3", get(async || Json(json!({"paths": {}}))))
        .fallback(async || refuse(StatusCode::NOT_FOUND, "GameServerAllocations are not stored"))
        .layer(from_fn_with_state(proxy, api_server_only))
        .with_state((front, time_limit))
}

async fn api_server_only(
    State(proxy): State<Arc<FrontProxy>>,
    request: Request,
    next: Next,
) -> Response {
    if request.extensions().get::<Caller>().is_some_and(|caller| proxy.admits(caller)) {
        return next.run(request).await;
    }
    refuse(StatusCode::FORBIDDEN, "only the Kubernetes API server may call this port")
}

fn resources() -> Value {
    json!({
        "kind": "APIResourceList",
        "apiVersion": "v1",
        "groupVersion": API_VERSION,
        "resources": [{
            "name": "gameserverallocations",
            "singularName": "gameserverallocation",
            "namespaced": true,
            "kind": KIND,
            "verbs": ["create"],
            "shortNames": ["gsa"],
        }],
    })
}
