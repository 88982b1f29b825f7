//! One list-then-watch loop.
//!
//! The API server is asked to end each watch after a third of the allowed silence. That clean end
//! is the heartbeat of an idle cluster, and its absence unmasks a dead connection.
//!
//! A restore of etcd turns versions back. The sink never takes an older version for news, so it is
//! then told that everything is gone, and filled again.

use std::{io, sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use futures_util::TryStreamExt;
use http::Method;
use http_body_util::BodyExt;
use muster_model::{Backoff, Object, Uid, Version};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::{
    io::AsyncBufReadExt,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::io::StreamReader;

use super::api::{Api, Header, Status, escape, within};
use crate::{Change, Error, Listing, Sink, watch::Pulse};

/// Pages keep a list of any length from ever being in memory whole.
const PAGE: usize = 250;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// The least time from one watch to the next.
const PACE: Duration = Duration::from_millis(100);
const BACKOFF: Backoff = Backoff::new(PACE, Duration::from_secs(3));

pub(super) struct Feed<T> {
    api: Api,
    path: String,
    sink: Sink<T>,
    pub on_list: Box<dyn Fn(Listing) + Send + Sync>,
    pub pulse: Arc<Pulse>,
    /// What the sink has seen, so that a new list can tell it what went missing.
    known: HashMap<Uid, Version>,
    last: Option<Arc<T>>,
    /// Where the watch resumes; `None` when a list is due.
    version: Option<Version>,
    /// Whether the cluster is known to have gone back since the sink was filled.
    restored: bool,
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
struct Line<'a, T> {
    #[serde(rename = "type")]
    kind: &'a str,
    object: T,
}

fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|error| Error::Unknown(format!("unreadable: {error}")))
}

impl<T: Object + DeserializeOwned> Feed<T> {
    pub fn new(api: Api, path: String, sink: Sink<T>, max_silence: Duration) -> Self {
        let (pulse, on_list) = (Arc::new(Pulse::new(max_silence)), Box::new(drop));
        Self {
            api,
            path,
            sink,
            on_list,
            pulse,
            known: HashMap::default(),
            last: None,
            version: None,
            restored: false,
        }
    }

    pub async fn run(mut self, is_optional: bool) {
        let mut backoff = BACKOFF;
        loop {
            let (started, listing) = (Instant::now(), self.version.is_none());
            let seconds = self.pulse.max_silence().as_secs() / 3;
            let outcome = match self.version {
                None => {
                    self.pulse.note_gap();
                    let listed = self.list().await;
                    self.pulse.note_gap();
                    listed
                }
                Some(version) if backoff.has_failed() => self.resume(version).await,
                Some(version) => self.watch(version, seconds.clamp(1, 300)).await,
            };
            match outcome {
                Ok(()) if listing => self.pulse.beat(),
                Ok(()) => {
                    self.pulse.beat();
                    backoff.reset();
                    sleep_until(started + PACE).await;
                }
                Err(error) => {
                    let is_absent = matches!(error, Error::NoResource | Error::Refused(_));
                    let is_news = self.pulse.fail(&error);
                    if is_news && is_optional && is_absent {
                        tracing::info!(path = self.path, %error, "going on without this resource");
                    } else if is_news {
                        tracing::warn!(path = self.path, %error, "cannot watch; trying again");
                    }
                    if matches!(error, Error::Expired | Error::NoResource) {
                        self.version = None;
                    }
                    sleep(backoff.fail()).await;
                }
            }
        }
    }

    /// The first watch after a failure. A watch from a version that the cluster has not reached is
    /// accepted and stays silent, so that is ruled out first.
    async fn resume(&mut self, version: Version) -> Result<(), Error> {
        let path = format!("{}?limit=1", self.path);
        let bytes = self.api.fetch(Method::GET, &path, None, PROBE_TIMEOUT).await?;
        if decode::<Page>(&bytes)?.metadata.version < version {
            self.restored = true;
            return Err(Error::Expired);
        }
        // It is short, so that recovery is confirmed soon.
        self.watch(version, 1).await
    }

    async fn list(&mut self) -> Result<(), Error> {
        let (mut listed, mut next) = (HashSet::default(), String::new());
        loop {
            if next.is_empty() || self.restored {
                (self.on_list)(Listing::Begun);
            }
            if std::mem::take(&mut self.restored) {
                self.pulse.reset();
                self.known.drain().for_each(|(uid, _)| (self.sink)(Change::Gone(uid)));
                next.clear();
            }
            let path = format!("{}?limit={PAGE}&continue={}", self.path, escape(&next));
            let bytes = self.api.fetch(Method::GET, &path, None, PAGE_TIMEOUT).await?;
            let page: Page = decode(&bytes)?;
            listed.extend(
                page.items.into_iter().flatten().filter_map(|item| Some(self.see(item)?.0)),
            );
            next = page.metadata.next;
            if next.is_empty() && !self.restored {
                for (uid, _) in self.known.extract_if(|uid, _| !listed.contains(uid)) {
                    (self.sink)(Change::Gone(uid));
                }
                self.version = Some(page.metadata.version);
                (self.on_list)(Listing::Ended(page.metadata.version));
                return Ok(());
            }
        }
    }

    async fn watch(&mut self, version: Version, seconds: u64) -> Result<(), Error> {
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={version}",
            self.path
        );
        let time_limit = Duration::from_secs(seconds + 2);
        let body = within(time_limit, self.api.open(Method::GET, &path, None)).await?;
        let mut reader = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        let mut line = String::new();
        loop {
            line.clear();
            let read = async {
                reader.read_line(&mut line).await.map_err(|e| Error::Unknown(e.to_string()))
            };
            if within(time_limit, read).await? == 0 {
                return Ok(());
            }
            self.version = self.read_event(&line)?.or(self.version);
            self.pulse.beat();
        }
    }

    /// Nearly every event is a change that decodes, so that is tried first, in one pass.
    fn read_event(&mut self, line: &str) -> Result<Option<Version>, Error> {
        if let Ok(Line { kind: "ADDED" | "MODIFIED", object }) = serde_json::from_str(line) {
            return Ok(Some(self.pass_on(object).1));
        }
        let Line::<&RawValue> { kind, object } = decode(line.as_bytes())?;
        match kind {
            "ERROR" => Err(decode::<Status>(object.get().as_bytes())?.into_error(None)),
            "ADDED" | "MODIFIED" => Ok(self.see(object).map(|(_, version)| version)),
            _ => {
                let Header { metadata } = decode(object.get().as_bytes())?;
                if kind == "DELETED" {
                    self.forget(metadata.uid);
                }
                Ok(Some(metadata.version))
            }
        }
    }

    fn pass_on(&mut self, mut object: T) -> (Uid, Version) {
        let seen = (object.meta().uid.clone(), object.meta().version);
        self.restored |= self.known.insert(seen.0.clone(), seen.1) > Some(seen.1);
        self.last.iter().for_each(|last| object.share_with(last));
        (self.sink)(Change::Seen(self.last.insert(Arc::new(object)).clone()));
        seen
    }

    /// An object that cannot be decoded is withdrawn, so that its older self is not relied on.
    fn see(&mut self, raw: &RawValue) -> Option<(Uid, Version)> {
        match serde_json::from_str::<T>(raw.get()) {
            Ok(object) => Some(self.pass_on(object)),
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
        if self.known.remove(&uid).is_some() {
            (self.sink)(Change::Gone(uid));
        }
    }
}
