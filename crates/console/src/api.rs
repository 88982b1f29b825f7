//! The data that the page asks for, once a second.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::FromRequestParts,
    response::{IntoResponse, Response},
    routing::get,
};
use futures_util::future::join;
use http::{StatusCode, Uri, header::CONTENT_TYPE, request::Parts};
use muster_model::{Name, Problem, Server};
use muster_report::{Description, Layout, Point};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Source,
    frames::{Frames, Pace},
    probe,
};

/// With more Fleets than this, the rest have their chart only on their own page.
const MOST_CHARTS: usize = 48;

struct Api {
    frames: Frames,
    layouts: Pace,
    descriptions: Pace,
    searches: Pace,
}

#[derive(Serialize)]
struct FleetView {
    history: Vec<Point>,
    layout: Layout,
}

/// A failure is a status and its words.
type Answer = Result<Response, (StatusCode, String)>;

pub(crate) fn routes(sources: &[Arc<dyn Source>]) -> Router {
    let names = Json(Vec::from_iter(sources.iter().map(|source| source.name())));
    let each = sources.iter().map(|source| {
        let [layouts, descriptions, searches] = Default::default();
        Arc::new(Api { frames: Frames::new(source.clone()), layouts, descriptions, searches })
    });
    Router::new()
        .route("/api/sources", get(async move || names))
        .route("/api/overview", get(overview))
        .route("/api/fleet", get(fleet))
        .route("/api/server", get(server))
        .route("/api/search", get(search))
        .with_state(Arc::from_iter(each))
}

/// The source that the parameter `cluster` names. Of only one, it need not.
struct Chosen(Arc<Api>);

impl FromRequestParts<Arc<[Arc<Api>]>> for Chosen {
    type Rejection = (StatusCode, String);

    async fn from_request_parts(
        head: &mut Parts,
        all: &Arc<[Arc<Api>]>,
    ) -> Result<Self, Self::Rejection> {
        let (wanted, name) =
            (parameter(&head.uri, "cluster"), |api: &Arc<Api>| api.frames.source.name());
        let found =
            all.iter().find(|api| name(api) == wanted || (wanted.is_empty() && all.len() == 1));
        found.cloned().map(Self).ok_or_else(|| {
            let known = Vec::from_iter(all.iter().map(name)).join(", ");
            (
                StatusCode::NOT_FOUND,
                format!("There is no cluster {} here, only {known}", Problem::quote(&wanted)),
            )
        })
    }
}

fn parameter(uri: &Uri, name: &str) -> String {
    let mut given = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    given.find(|(key, _)| key == name).map(|(_, value)| value.into_owned()).unwrap_or_default()
}

fn unavailable(why: String) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, why)
}

async fn overview(Chosen(api): Chosen, uri: Uri) -> Answer {
    let fleet = parameter(&uri, "fleet");
    let fleet = fleet.split_once('/').map(|(namespace, name)| Name::new(namespace, name));
    let (frame, source) = (api.frames.latest().await.map_err(unavailable)?, &api.frames.source);
    let charted = frame.report.fleets.iter().take(MOST_CHARTS);
    let histories =
        Vec::from_iter(charted.map(|fleet| source.activity().lock().history(&fleet.name)));
    let report = &frame.report;
    let overview = json!({
        "attention": report.attention,
        "fleets": report.fleets,
        "scalers": report.scalers,
        "mayLackScalers": report.may_lack_scalers,
        "time": frame.snapshot.time,
        "notes": report.notes,
    "regions": report.regions,
        "histories": histories,
        "local": source.extras(fleet.as_ref()),
    });
    Ok(Json(overview).into_response())
}

async fn fleet(Chosen(api): Chosen, uri: Uri) -> Answer {
    let name = Name::new(parameter(&uri, "namespace"), parameter(&uri, "name"));
    let frame = api.frames.latest().await.map_err(unavailable)?;
    let history = api.frames.source.activity().lock().history(&name);
    let draw = move || {
        let view = FleetView { history, layout: frame.snapshot.layout(&name) };
        serde_json::to_string(&view).unwrap_or_default()
    };
    let text = api.layouts.run(draw).await.map_err(unavailable)?;
    Ok(([(CONTENT_TYPE, "application/json")], text).into_response())
}

async fn server(Chosen(api): Chosen, uri: Uri) -> Answer {
    let (frame, source) = (api.frames.latest().await.map_err(unavailable)?, &api.frames.source);
    let name = parameter(&uri, "name");
    let (searched, wanted) = (frame.clone(), name.clone());
    let found = api.descriptions.run(move || searched.snapshot.find(&wanted).cloned()).await;
    let (server, recalled) = match found.map_err(unavailable)? {
        Ok(server) => (server, None),
        Err(why) => {
            let ended = in_time(source.recall(&name)).await?.ok_or((StatusCode::NOT_FOUND, why))?;
            (Server::clone(&ended.server), Some(ended.ending()))
        }
    };
    let meta = server.meta.clone();
    let (pod, events) = in_time(join(source.pod(&server), source.events(&meta))).await?;
    let describe = move || {
        let description = frame.snapshot.describe(&server, pod.as_ref(), events);
        Description { ended: recalled.or(description.ended), ..description }
    };
    let description = api.descriptions.run(describe).await.map_err(unavailable)?;
    let (facts, output) = (description.facts(), source.output(&meta));
    Ok(Json(json!({"description": description, "facts": facts, "output": output})).into_response())
}

/// For what is read from the cluster, and not from a cache.
async fn in_time<T>(reading: impl Future<Output = T>) -> Result<T, (StatusCode, String)> {
    let late = |_| unavailable("its API server does not answer".into());
    tokio::time::timeout(probe::ANSWER_WITHIN, reading).await.map_err(late)
}

async fn search(Chosen(api): Chosen, uri: Uri) -> Answer {
    let (frame, text) = (api.frames.latest().await.map_err(unavailable)?, parameter(&uri, "text"));
    let found: Value =
        api.searches.run(move || json!(frame.snapshot.search(&text))).await.map_err(unavailable)?;
    Ok(Json(found).into_response())
}
