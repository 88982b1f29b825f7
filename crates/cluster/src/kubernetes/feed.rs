//! One list-then-watch loop.
//!
//! The API server is asked to end each watch after a third of the allowed silence. That clean end
//! is the heartbeat of an idle cluster, and its absence unmasks a dead connection.

use std::{io, sync::Arc, time::Duration};

use foldhash::HashSet;
use futures_util::TryStreamExt;
use http::Method;
use http_body_util::BodyExt;
use muster_model::{Object, Uid, Version};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::{
    io::AsyncBufReadExt,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::io::StreamReader;

use super::{
    Header,
    api::{Api, Status, escape, within},
};
use crate::{Change, Error, Sink, watch::Pulse};

/// Pages keep a list of any length from ever being in memory whole.
const PAGE: usize = 250;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LAST_BACKOFF: Duration = Duration::from_secs(3);

pub(super) struct Feed<T> {
    api: Api,
    path: String,
    sink: Sink<T>,
    pulse: Arc<Pulse>,
    /// What the sink has seen, so that a new list can tell it what went missing.
    known: HashSet<Uid>,
    /// Where the watch resumes; `None` when a list is due.
    version: Option<Version>,
    newest: Version,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct PageMeta {
    #[serde(rename = "resourceVersion")]
    version: Version,
    #[serde(default, rename = "continue")]
    next: String,
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|error| Error::Unknown(format!("unreadable: {error}")))
}

impl<T: Object + DeserializeOwned> Feed<T> {
    pub fn new(api: Api, path: String, sink: Sink<T>, pulse: Arc<Pulse>) -> Self {
        Self {
            api,
            path,
            sink,
            pulse,
            known: HashSet::default(),
            version: None,
            newest: Version::default(),
        }
    }

    pub async fn run(mut self) {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let (started, listing) = (Instant::now(), self.version.is_none());
            // After a failure the first watch is short, so that recovery is confirmed soon.
            let seconds =
                if backoff > FIRST_BACKOFF { 1 } else { self.pulse.max_silence().as_secs() / 3 };
            let outcome = match self.version {
                None => self.list().await,
                Some(version) => self.watch(version, seconds.clamp(1, 300)).await,
            };
            match outcome {
                Ok(()) if listing => self.pulse.beat(),
                Ok(()) => {
                    self.pulse.beat();
                    backoff = FIRST_BACKOFF;
                    sleep_until(started + FIRST_BACKOFF).await;
                }
                Err(error) => {
                    if self.pulse.fail(&error) {
                        tracing::warn!(path = self.path, %error, "cannot watch; trying again");
                    }
                    // A version from the future, as after a restore of etcd, is as lost as an old one.
                    let too_new = error.to_string().contains("Too large resource version");
                    if too_new || matches!(error, Error::Expired | Error::NoResource) {
                        self.newest = self.version.take().unwrap_or(self.newest);
                    }
                    sleep(backoff).await;
                    backoff = (backoff * 2).min(LAST_BACKOFF);
                }
            }
        }
    }

    async fn list(&mut self) -> Result<(), Error> {
        let (mut listed, mut next) = (HashSet::default(), String::new());
        loop {
            let path = format!("{}?limit={PAGE}&continue={}", self.path, escape(&next));
            let bytes = self.api.fetch(Method::GET, &path, None, PAGE_TIMEOUT).await?;
            let page: Page = decode(&bytes)?;
            // After a restore of etcd, all that the sink holds is from a future that did not happen.
            if page.metadata.version < std::mem::take(&mut self.newest) {
                self.pulse.reset();
                self.known.drain().for_each(|uid| (self.sink)(Change::Gone(uid)));
            }
            listed.extend(
                page.items.into_iter().flatten().filter_map(|item| Some(self.see(item)?.0)),
            );
            next = page.metadata.next;
            if next.is_empty() {
                for uid in self.known.extract_if(|uid| !listed.contains(uid)) {
                    (self.sink)(Change::Gone(uid));
                }
                self.version = Some(page.metadata.version);
                return Ok(());
            }
        }
    }

    async fn watch(&mut self, version: Version, seconds: u64) -> Result<(), Error> {
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={version}",
            self.path
        );
        let patience = Duration::from_secs(seconds + 2);
        let body = within(patience, self.api.open(Method::GET, &path, None)).await?;
        let mut reader = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        let mut line = Vec::new();
        loop {
            line.clear();
            let read = async {
                reader.read_until(b'\n', &mut line).await.map_err(|e| Error::Unknown(e.to_string()))
            };
            if within(patience, read).await? == 0 {
                return Ok(());
            }
            let Line { kind, object } = decode(&line)?;
            let version = match kind {
                "ERROR" => return Err(decode::<Status>(object.get().as_bytes())?.into_error(None)),
                "ADDED" | "MODIFIED" => self.see(object).map(|(_, version)| version),
                _ => {
                    let Header { metadata } = decode(object.get().as_bytes())?;
                    if kind == "DELETED" {
                        self.forget(metadata.uid);
                    }
                    Some(metadata.version)
                }
            };
            self.version = version.or(self.version);
            self.pulse.beat();
        }
    }

    /// An object that cannot be decoded is withdrawn, so that its older self is not relied on.
    fn see(&mut self, raw: &RawValue) -> Option<(Uid, Version)> {
        match serde_json::from_str::<T>(raw.get()) {
            Ok(object) => {
                let seen = (object.meta().uid.clone(), object.meta().version);
                self.known.insert(seen.0.clone());
                (self.sink)(Change::Seen(Arc::new(object)));
                Some(seen)
            }
            Err(error) => {
                self.pulse.skip();
                let meta = decode::<Header>(raw.get().as_bytes()).ok()?.metadata;
                tracing::warn!(path = self.path, object = %meta.full_name(), %error, "skipping an undecodable object");
                self.forget(meta.uid.clone());
                Some((meta.uid, meta.version))
            }
        }
    }

    fn forget(&mut self, uid: Uid) {
        if self.known.remove(&uid) {
            (self.sink)(Change::Gone(uid));
        }
    }
}
