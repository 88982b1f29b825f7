//! Leader election on a Lease.
//!
//! A candidate times the holder by its own clock, from when it last saw the Lease change, so
//! clocks need not agree. A leader stops a third of the duration before anyone may take over.
//!
//! In a [`Lease::campaign`], a leader whose watches hang gives way to a replica that can see. If none can, old knowledge is
//! better than none, if only to say what is wrong. So a stale replica takes a Lease that nobody else
//! wants, and offers it again after each duration.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use muster_model::Name;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::api::{self, Api};
use crate::{Error, Kind};

const CHECK_EVERY: Duration = Duration::from_millis(100);

/// How far a replica's watches can be trusted.
pub enum Fitness {
    Fresh,
    /// A watch has just broken, and will probably resume at once.
    Interrupted,
    Stale {
        why: String,
        is_listed: bool,
    },
}

pub struct Lease {
    api: Api,
    name: Name,
    identity: String,
    duration: Duration,
    seen: Option<Seen>,
    renewed: Instant,
}

/// The Lease as it was read. A write of it is conditional on that.
pub struct Held {
    object: Value,
    /// For how long it is known not to have been renewed.
    pub unrenewed_for: Duration,
}

impl Held {
    pub fn holder(&self) -> Option<&str> {
        self.object["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
    }

    /// For how long its holder keeps it after a renewal.
    pub fn duration(&self) -> Duration {
        let seconds = self.holder().and(self.object["spec"]["leaseDurationSeconds"].as_u64());
        Duration::from_secs(seconds.unwrap_or(0).min(86_400))
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.object["metadata"]["annotations"][name].as_str()
    }

    pub fn annotate(&mut self, name: &str, value: String) {
        self.object["metadata"]["annotations"][name] = value.into();
    }
}

/// The Lease's `spec` as last read, and since when it has been that.
struct Seen {
    spec: Value,
    since: Instant,
}

impl Lease {
    pub(super) fn new(api: Api, name: Name, identity: String, duration: Duration) -> Self {
        Self { api, name, identity, duration, seen: None, renewed: Instant::now() }
    }

    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn identity(&self) -> &str {
        &self.identity
    }

    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// After this, its holder may no longer act on the strength of it.
    pub fn is_lapsed(&self) -> bool {
        self.renewed.elapsed() >= self.duration * 2 / 3
    }

    /// Runs `lead` during each of this replica's terms, for as long as it is polled.
    pub async fn campaign(&mut self, fitness: impl Fn() -> Fitness, lead: impl AsyncFn()) {
        // A healthy replica tries for the Lease five times in this.
        let head_start = self.duration / 3;
        loop {
            let delay = || match fitness() {
                Fitness::Fresh => Some(Duration::ZERO),
                Fitness::Stale { is_listed: true, .. } => Some(head_start),
                Fitness::Stale { .. } | Fitness::Interrupted => None,
            };
            self.acquire(delay).await;
            tracing::info!("leading");
            let is_stale = matches!(fitness(), Fitness::Stale { .. });
            let least_term = if is_stale { self.duration } else { Duration::ZERO };
            tokio::select! {
                () = self.hold() => tracing::warn!("lost the Lease"),
                why = until_stale(&fitness, least_term) => {
                    tracing::warn!(why, "giving up the Lease, for a replica that can watch the cluster");
                }
                () = lead() => {}
            }
            self.release().await;
        }
    }

    /// Returns when this process is the leader. `delay` says how long it must leave a free Lease to
    /// others, or `None` while it may not stand at all.
    async fn acquire(&mut self, delay: impl Fn() -> Option<Duration>) {
        let mut last_error = None;
        loop {
            let Some(delay) = delay() else {
                sleep(Duration::from_millis(20)).await;
                continue;
            };
            match self.take(delay).await {
                Ok(true) => return,
                Ok(false) | Err(Error::Conflict) => {}
                Err(error) if last_error.as_ref() == Some(&error) => {}
                Err(error) => {
                    tracing::warn!(lease = %self.name, %error, "cannot take the Lease");
                    last_error = Some(error);
                }
            }
            sleep(self.duration / 15).await;
        }
    }

    /// Renews the Lease, and returns when this process may no longer act as the leader.
    async fn hold(&mut self) {
        let mut pause = self.duration / 5;
        loop {
            let deadline = self.renewed + self.duration * 2 / 3;
            let renew = async {
                sleep(pause).await;
                self.take(Duration::ZERO).await
            };
            pause = match timeout_at(deadline, renew).await {
                Ok(Ok(true)) => self.duration / 5,
                Ok(Err(_)) => self.duration / 30,
                Ok(Ok(false)) | Err(_) => return,
            };
        }
    }

    /// Lets another take over without waiting.
    pub async fn release(&self) {
        let path = api::object(Kind::LEASE, &self.name);
        if self.seen.is_some()
            && let Ok(Some(mut lease)) = self.api.find::<Value>(&path).await
            && lease["spec"]["holderIdentity"] == self.identity
        {
            lease["spec"]["holderIdentity"] = Value::Null;
            let _ = self.api.call::<Value>(Method::PUT, &path, Some(&lease)).await;
        }
    }

    /// Takes or renews the Lease, unless another holds it or has within `delay`.
    async fn take(&mut self, delay: Duration) -> Result<bool, Error> {
        let held = self.read().await?;
        if held.holder() != Some(&self.identity) && held.unrenewed_for < held.duration() + delay {
            return Ok(false);
        }
        self.renew(held).await.map(|()| true)
    }

    /// One that does not exist yet has no holder.
    pub async fn read(&mut self) -> Result<Held, Error> {
        let started = Instant::now();
        let found = self.api.find::<Value>(&api::object(Kind::LEASE, &self.name)).await;
        // While it cannot be read, its holder probably cannot renew it either.
        if let Some(seen) = self.seen.as_mut().filter(|_| found.is_err()) {
            seen.since = Instant::now();
        }
        let object = found?.unwrap_or_else(|| json!({"metadata": {"name": self.name.name}}));
        self.seen.take_if(|seen| seen.spec != object["spec"]);
        let seen = self
            .seen
            .get_or_insert_with(|| Seen { spec: object["spec"].clone(), since: Instant::now() });
        Ok(Held { unrenewed_for: started.saturating_duration_since(seen.since), object })
    }

    /// Stores it with this process as its holder, whoever that was.
    pub async fn renew(&mut self, mut held: Held) -> Result<(), Error> {
        let (spec, started) = (&mut held.object["spec"], Instant::now());
        let now = format!("{:.6}", Timestamp::now());
        if spec["holderIdentity"] != self.identity {
            spec["holderIdentity"] = self.identity.as_str().into();
            spec["acquireTime"] = now.as_str().into();
            spec["leaseTransitions"] =
                spec["leaseTransitions"].as_i64().map_or(0, |n| n + 1).into();
        }
        spec["renewTime"] = now.into();
        spec["leaseDurationSeconds"] = (self.duration.as_secs_f64().ceil() as u64).into();
        self.store(&held).await?;
        self.renewed = started;
        Ok(())
    }

    pub async fn store(&self, Held { object, .. }: &Held) -> Result<(), Error> {
        let (method, path) = match object["metadata"]["resourceVersion"] {
            Value::Null => (Method::POST, api::collection(Kind::LEASE, Some(&self.name.namespace))),
            _ => (Method::PUT, api::object(Kind::LEASE, &self.name)),
        };
        self.api.call::<IgnoredAny>(method, &path, Some(object)).await.map(drop)
    }
}

async fn until_stale(fitness: impl Fn() -> Fitness, least_term: Duration) -> String {
    sleep(least_term).await;
    loop {
        if let Fitness::Stale { why, .. } = fitness() {
            return why;
        }
        sleep(CHECK_EVERY).await;
    }
}

/// When it was last renewed, if it has been without a holder for longer than a handover takes.
pub(super) async fn vacant_since(api: &Api, name: &Name) -> Result<Option<Timestamp>, Error> {
    let lease: Value = api.call(Method::GET, &api::object(Kind::LEASE, name), None).await?;
    let spec = &lease["spec"];
    let seconds = spec["leaseDurationSeconds"].as_i64().unwrap_or_default();
    let handover =
        if spec["holderIdentity"].is_string() { seconds + seconds / 3 } else { seconds / 3 };
    let renewed = spec["renewTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    Ok(renewed.filter(|renewed| Timestamp::now().duration_since(*renewed).as_secs() > handover))
}
