//! What the admin port shows of this machine: the page, and `/status`.

use std::sync::Arc;

use async_trait::async_trait;
use axum::{
    Json, Router,
    extract::Request,
    response::IntoResponse,
    routing::{get, post},
};
use http::{StatusCode, Uri, header::USER_AGENT};
use jiff::Timestamp;
use muster_allocator::Front;
use muster_cluster::Cluster;
use muster_console::{Extras, Guard, Source};
use muster_model::{Fleet, Meta, Name, Pod, Server, scaler::Ceiling};
use muster_report::{Activity, EventRow, Report, Snapshot, Transcript};
use parking_lot::Mutex;
use tokio::{
    sync::{broadcast, watch},
    task::spawn_blocking,
};
use tower::ServiceExt;

use crate::{Flags, store::Store, transcripts::Transcripts};

pub(crate) struct Page {
    pub store: Arc<Store>,
    pub front: Arc<Front>,
    pub transcripts: Arc<Transcripts>,
    pub flags: Flags,
    pub rejected_edit: watch::Receiver<Option<String>>,
}

impl Page {
    pub fn routes(self) -> Router {
        let guard = Guard { own_name: self.flags.advertise_address.clone() };
        let (allocator, page) = (self.front.routes(), Arc::new(self));
        // The form does not hang up to cancel, or it could not know whether a server was granted first.
        let (cancels, id) = (broadcast::Sender::new(16), |request: &Request| {
            request.headers().get("x-request-id").cloned()
        });
        let told = cancels.clone();
        let allocate = async move |mut request: Request| {
            *request.uri_mut() = Uri::from_static("/gameserverallocation");
            let (own, mut cancels) = (id(&request), told.subscribe());
            let cancelled = async {
                loop {
                    match cancels.recv().await {
                        Ok(id) if Some(&id) == own.as_ref() => return,
                        Err(broadcast::error::RecvError::Closed) => std::future::pending().await,
                        _ => {}
                    }
                }
            };
            tokio::select! {
                biased;
                Ok(response) = allocator.oneshot(request) => response,
                () = cancelled => StatusCode::NO_CONTENT.into_response(),
            }
        };
        let cancel = async move |request: Request| _ = id(&request).map(|id| cancels.send(id));
        let mut form = Router::new();
        if page.can_allocate() {
            form = form.route("/api/allocate", post(allocate)).route("/api/cancel", post(cancel));
        }
        let routes = muster_console::routes(vec![page.clone()], form, guard.clone());
        // `muster status` may reach this by any name, so only browsers are held to the guard.
        let status = async move |request: Request| {
            let agent = request.headers().get(USER_AGENT);
            let is_browser = agent.is_some_and(|agent| agent.as_bytes().starts_with(b"Mozilla/"));
            if is_browser && let Err(why) = guard.admits(&request) {
                return (StatusCode::FORBIDDEN, why).into_response();
            }
            // Away from the threads that allocate.
            let report = spawn_blocking(move || Json(Report::new(&page.read())).into_response());
            report.await.unwrap_or_else(|_| StatusCode::SERVICE_UNAVAILABLE.into_response())
        };
        routes.route("/status", get(status))
    }

    /// With `--mtls`, the form would be a way round the certificates.
    fn can_allocate(&self) -> bool {
        !self.flags.mtls
    }

    fn read(&self) -> Snapshot {
        let (store, scalers) = (&self.store, self.store.scalers.all());
        let (start_times, diagnoses) = {
            let starts = store.starts.lock();
            (starts.times.clone(), starts.diagnoses(Timestamp::now()))
        };
        Snapshot {
            fleets: store.fleets.all(),
            servers: store.servers.all(),
            ceilings: scalers.iter().map(|scaler| Arc::new(Ceiling::from(&**scaler))).collect(),
            scalers,
            rules: store.rules.all(),
            sets: store.sets.all(),
            nodes: store.nodes.all(),
            policies: store.policies.all(),
            diagnoses,
            ended: store.chronicle.activity.lock().endings.recent(Timestamp::now()),
            rejected_edit: self.rejected_edit.borrow().clone(),
            ..Snapshot::new(Timestamp::now(), start_times)
        }
    }
}

#[async_trait]
impl Source for Page {
    fn name(&self) -> String {
        "this machine".into()
    }

    fn snapshot(&self) -> Result<Snapshot, String> {
        Ok(self.read())
    }

    fn fleets(&self) -> Vec<Arc<Fleet>> {
        self.store.fleets.all()
    }

    fn activity(&self) -> &Mutex<Activity> {
        &self.store.chronicle.activity
    }

    async fn pod(&self, server: &Server) -> Option<Pod> {
        self.store.pod(&server.meta.full_name()).await.ok()?
    }

    async fn events(&self, server: &Meta) -> Vec<EventRow> {
        self.store.chronicle.events_of(&server.uid)
    }

    fn extras(&self, fleet: Option<&Name>) -> Option<Extras> {
        Some(Extras { requests: self.front.answered(fleet), can_allocate: self.can_allocate() })
    }

    fn output(&self, server: &Meta) -> Option<Transcript> {
        (!self.flags.simulate).then(|| self.transcripts.of(&server.uid))
    }
}
