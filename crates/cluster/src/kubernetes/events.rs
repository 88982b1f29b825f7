//! Writes Events in the background, so that none delays a caller.

use futures_util::{StreamExt, stream};
use http::Method;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::api::{Api, collection};
use crate::{Event, Kind};

const BACKLOG: usize = 1024;
const AT_ONCE: usize = 4;

pub(super) fn start(api: Api, component: &'static str) -> mpsc::Sender<Event> {
    let (sender, mut receiver) = mpsc::channel::<Event>(BACKLOG);
    let events = stream::poll_fn(move |context| receiver.poll_recv(context));
    tokio::spawn(events.for_each_concurrent(AT_ONCE, move |event| {
        let api = api.clone();
        async move {
            let path = collection(Kind::EVENT, Some(&event.subject.namespace));
            let body = body(&event, component);
            if let Err(error) = api.call::<IgnoredAny>(Method::POST, &path, Some(&body)).await {
                tracing::warn!(%error, reason = event.reason, "cannot record an Event");
            }
        }
    }));
    sender
}

fn body(Event { kind, subject, warning, reason, message }: &Event, component: &str) -> Value {
    let now = format!("{:.0}", Timestamp::now());
    json!({
        "metadata": {"generateName": format!("{}-", subject.name)},
        "involvedObject": {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "namespace": subject.namespace,
            "name": subject.name,
            "uid": subject.uid,
        },
        "type": if *warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": muster_model::cut(message),
        "source": {"component": component},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    })
}
