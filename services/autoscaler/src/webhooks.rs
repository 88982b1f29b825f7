//! Calls to a scaler's webhooks. They run beside the worker, which goes by each one's last answer,
//! so a webhook that hangs delays nothing, not even the entry that it falls back to.

use std::{
    collections::BTreeMap,
    mem,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use muster_model::Backoff;
use muster_model::Problem;
use muster_policy::{Answers, Heard, Situation, Step, Webhook, WebhookAnswer};
use muster_serve::{
    causes,
    tls::{self, Pem},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::{metrics, wakeup::Wakeup};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 1 << 20;
const LONGEST_BACKOFF: Duration = Duration::from_secs(120);

pub(crate) struct Webhooks {
    wakeup: Arc<Wakeup>,
    /// By position in the chain.
    callers: BTreeMap<usize, Caller>,
    /// That of the spec which the callers are for.
    generation: i64,
}

struct Caller {
    client: Result<reqwest::Client, String>,
    last: Arc<Mutex<Last>>,
    call: Option<AbortOnDropHandle<()>>,
}

struct Last {
    answer: WebhookAnswer,
    is_new: bool,
    backoff: Option<Backoff>,
    /// `None` while a call is under way.
    due: Option<Instant>,
}

impl Webhooks {
    pub fn new(wakeup: Arc<Wakeup>) -> Self {
        Self { wakeup, callers: BTreeMap::new(), generation: 0 }
    }

    /// Each webhook's last answer, unless the spec has been edited since.
    pub fn take_answers(&mut self, generation: i64) -> Answers {
        if mem::replace(&mut self.generation, generation) != generation {
            self.callers.clear();
        }
        let heard = |caller: &Caller| {
            let mut last = caller.last.lock();
            Heard { answer: last.answer.clone(), is_new: mem::take(&mut last.is_new) }
        };
        self.callers.iter().map(|(position, caller)| (*position, heard(caller))).collect()
    }

    /// Starts the calls that are due. The webhooks that `step` did not reach are forgotten, since
    /// their answers would be out of date when one next does.
    pub fn call(&mut self, step: &Step, situation: Option<&Situation>) {
        self.callers.retain(|known, _| step.webhooks.iter().any(|(position, _)| position == known));
        let Some(situation) = situation else { return };
        for (position, webhook) in &step.webhooks {
            let caller = self.callers.entry(*position).or_insert_with(|| Caller::new(webhook));
            if caller.last.lock().due.take_if(|due| *due <= Instant::now()).is_none() {
                continue;
            }
            let uid = uuid::Uuid::new_v4().to_string();
            let post = |client: reqwest::Client| {
                client.post(webhook.url.clone()).json(&review(&uid, situation))
            };
            let request = caller.client.clone().map(post);
            let (wakeup, last) = (self.wakeup.clone(), caller.last.clone());
            let interval = step.webhook_interval;
            caller.call = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                let started = Instant::now();
                let answer = async { read_reply(&fetch(request?).await?, &uid) }.await;
                metrics::called_webhook(answer.is_ok(), started.elapsed());
                last.lock().record(answer, interval);
                wakeup.wake();
            })));
        }
    }

    pub fn next_call(&self) -> Option<Instant> {
        self.callers.values().filter_map(|caller| caller.last.lock().due).min()
    }
}

impl Caller {
    fn new(webhook: &Webhook) -> Self {
        let last = Last {
            answer: WebhookAnswer::NotYet,
            is_new: false,
            backoff: None,
            due: Some(Instant::now()),
        };
        Self { client: client(webhook), last: Arc::new(Mutex::new(last)), call: None }
    }
}

impl Last {
    fn record(&mut self, answer: Result<WebhookAnswer, String>, interval: Duration) {
        let first = Backoff::new(interval.saturating_mul(2), LONGEST_BACKOFF.max(interval));
        self.backoff = answer.is_err().then(|| self.backoff.unwrap_or(first));
        self.due = Some(Instant::now() + self.backoff.as_mut().map_or(interval, Backoff::fail));
        self.answer = answer.unwrap_or_else(WebhookAnswer::Failed);
        self.is_new = true;
    }
}

fn client(webhook: &Webhook) -> Result<reqwest::Client, String> {
    static SYSTEM: OnceLock<Result<rustls::ClientConfig, String>> = OnceLock::new();
    let tls = match &webhook.ca_bundle {
        Some(pem) => {
            tls::client_config(&[Pem { name: "caBundle".into(), bytes: pem.clone() }], None)
                .map_err(|e| e.to_string())
        }
        None => {
            SYSTEM.get_or_init(|| tls::client_config(&[], None).map_err(|e| e.to_string())).clone()
        }
    };
    // Plain HTTP needs roots only if it is redirected.
    let tls = tls.or_else(|why| {
        if webhook.url.scheme() == "http" {
            tls::trusting_nothing().map_err(|_| why)
        } else {
            Err(why)
        }
    })?;
    let client =
        reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy().timeout(TIMEOUT);
    client.build().map_err(|error| causes(&error))
}

/// Agones' request, field for field.
fn review(uid: &str, Situation { fleet, status, .. }: &Situation) -> Value {
    let mut request = json!({"uid": uid, "name": fleet.meta.name, "namespace": fleet.meta.namespace, "status": status});
    for (field, map) in [("labels", &fleet.meta.labels), ("annotations", &fleet.meta.annotations)] {
        if !map.is_empty() {
            request[field] = json!(map);
        }
    }
    json!({"request": request, "response": null})
}

/// The URL is left out of errors, because it may hold a secret and they go into the status.
async fn fetch(request: reqwest::RequestBuilder) -> Result<Vec<u8>, String> {
    let failed = |error: reqwest::Error| match error.is_timeout() {
        true => format!("no answer within {}s", TIMEOUT.as_secs()),
        false => causes(&error.without_url()),
    };
    let mut response = request.send().await.map_err(failed)?;
    if response.status() != 200 {
        return Err(format!("HTTP {}", response.status()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend(chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err("the reply is larger than 1 MiB".into());
        }
    }
    Ok(body)
}

/// Keys match in any letter case, as they do in Go. A reply may leave the uid out, as Agones allows.
fn read_reply(body: &[u8], uid: &str) -> Result<WebhookAnswer, String> {
    fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
        let found = object
            .as_object()
            .into_iter()
            .flatten()
            .find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map_or(&Value::Null, |(_, value)| value)
    }
    let review: Value =
        serde_json::from_slice(body).map_err(|error| format!("the reply is not JSON: {error}"))?;
    let response = field(&review, "response");
    if !response.is_object() {
        return Err("the reply has no response".into());
    }
    let echoed = field(response, "uid");
    if !echoed.is_null() && echoed != "" && echoed != uid {
        return Err("the reply's uid is not the request's".into());
    }
    match (field(response, "scale"), field(response, "replicas")) {
        (Value::Null | Value::Bool(false), _) => Ok(WebhookAnswer::NoChange),
        (Value::Bool(true), Value::Null) => {
            Err("the reply says to scale, but has no replicas".into())
        }
        (Value::Bool(true), size) => match size.as_u64().and_then(|size| size.try_into().ok()) {
            Some(size) => Ok(WebhookAnswer::Size(size)),
            None => Err(format!(
                "the reply's replicas, {}, is not a size",
                Problem::quote(&size.to_string())
            )),
        },
        _ => Err("the reply's scale is not true or false".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_that_agones_accepts_are_read_alike() {
        let read = |reply: Value| read_reply(reply.to_string().as_bytes(), "u");
        assert_eq!(
            read(json!({"Response": {"UID": "u", "Scale": true, "Replicas": 0, "x": 1}})),
            Ok(WebhookAnswer::Size(0))
        );
        assert_eq!(
            read(json!({"response": {"uid": "", "scale": false, "replicas": 7}})),
            Ok(WebhookAnswer::NoChange)
        );
        assert!(read(json!({"response": {"scale": true, "replicas": 1u64 << 31}})).is_err());
        assert!(read(json!({"response": {"scale": "true", "replicas": 1}})).is_err());
    }
}
