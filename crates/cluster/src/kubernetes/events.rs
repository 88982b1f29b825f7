//! Writes Events in the background, so that none delays a caller, and reads them back.

use std::{num::NonZeroU32, sync::Arc};

use futures_util::{StreamExt, stream};
use governor::{DefaultKeyedRateLimiter, Quota};
use http::Method;
use jiff::Timestamp;
use muster_model::{Meta, Text, Uid, or_default};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    api::{Api, collection, escape},
    budget::Budget,
};
use crate::{Error, Event, Kind, Urgency};

const BACKLOG: usize = 1024;
const AT_ONCE: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct PastEvent {
    /// Its name and uid.
    pub subject: Meta,
    /// When it first happened.
    pub time: Timestamp,
    pub warning: bool,
    pub reason: Text,
    pub message: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    metadata: Meta,
    involved_object: Involved,
    first_timestamp: Option<Timestamp>,
    #[serde(rename = "type")]
    kind: Text,
    reason: Text,
    message: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Involved {
    namespace: Text,
    name: Text,
    uid: Uid,
}

/// At most 500 of those that the field selector picks, oldest first.
pub(super) async fn list(
    api: &Api,
    namespace: Option<&str>,
    fields: &str,
) -> Result<Vec<PastEvent>, Error> {
    #[derive(Deserialize)]
    struct Page {
        #[serde(default, deserialize_with = "or_default")]
        items: Vec<Stored>,
    }
    let path = collection(Kind::EVENT, namespace);
    let path = format!("{path}?limit=500&fieldSelector={}", escape(fields));
    let Page { mut items } = api.call(Method::GET, &path, None).await?;
    // Times are in whole seconds.
    items.sort_by_key(|stored| (stored.first_timestamp, stored.metadata.version));
    let past = |stored: Stored| PastEvent {
        subject: Meta {
            namespace: stored.involved_object.namespace,
            name: stored.involved_object.name,
            uid: stored.involved_object.uid,
            ..Meta::default()
        },
        time: stored.first_timestamp.unwrap_or(stored.metadata.created),
        warning: stored.kind == "Warning",
        reason: stored.reason,
        message: stored.message,
    };
    Ok(items.into_iter().map(past).collect())
}

/// Sends Events in the background, and drops those that are too many.
pub(super) struct Recorder {
    backlog: mpsc::Sender<Event>,
    /// For each object and reason, so that routine Events cannot crowd out a warning.
    rations: DefaultKeyedRateLimiter<(Uid, &'static str)>,
}

impl Recorder {
    pub fn start(api: Api, budget: Arc<Budget>, component: &'static str) -> Self {
        let (backlog, mut receiver) = mpsc::channel::<Event>(BACKLOG);
        let events = stream::poll_fn(move |context| receiver.poll_recv(context));
        tokio::spawn(events.for_each_concurrent(AT_ONCE, move |event| {
            let (api, budget) = (api.clone(), budget.clone());
            async move {
                let path = collection(Kind::EVENT, Some(&event.subject.namespace));
                let body = body(&event, component);
                let _turn = budget.turn_to_write(Urgency::Report).await;
                if let Err(error) = api.call::<IgnoredAny>(Method::POST, &path, Some(&body)).await {
                    tracing::warn!(%error, reason = event.reason, "cannot record an Event");
                }
            }
        }));
        Self { backlog, rations: DefaultKeyedRateLimiter::keyed(ration()) }
    }

    pub fn record(&self, event: Event) {
        let Ok(place) = self.backlog.try_reserve() else { return };
        if self.rations.len().is_multiple_of(BACKLOG) {
            self.rations.retain_recent();
        }
        if self.rations.check_key(&(event.subject.uid.clone(), event.reason)).is_ok() {
            place.send(event);
        }
    }
}

/// By client-go's figures: 25 at once, and then one every five minutes.
fn ration() -> Quota {
    let count = |n| NonZeroU32::new(n).unwrap_or(NonZeroU32::MIN);
    Quota::per_hour(count(12)).allow_burst(count(25))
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
