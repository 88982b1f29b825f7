//! `Idempotency-Key`: one key, one server, its actions applied once.
//!
//! The receipt on the server is the truth. Before it exists, a lock orders the calls within this
//! process, and a record in Redis names the one write that may be carrying the key. That write is
//! settled before another is tried.

use std::{
    collections::hash_map::Entry,
    fmt,
    str::FromStr,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use muster_cluster::Servers;
use muster_model::{KeyHash, KeyReceipt, Name, ReplicaId, Server, State, Version, WriteReceipt};
use muster_selection::Request;
use muster_wire::allocation::AllocationRequest;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::{
    sync::watch,
    time::{sleep, timeout, timeout_at},
};

use crate::{
    desk::{Answer, Keyed},
    engine::Engine,
    outcome::{Failure, Grant},
};

/// The writer that a fence is signed by. No replica has this id.
pub(crate) const FENCE: ReplicaId = 0;
/// How long a recorded write is left to land before it is fenced off.
const GRACE: Duration = Duration::from_millis(500);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a call bears other attempts with its key, beyond its own wait.
const RIVAL_TIMEOUT: Duration = Duration::from_secs(15);

/// A write that may carry a key: the server, and the version that the write is conditional on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Intent {
    server: Name,
    version: Version,
}

impl Intent {
    pub fn on(server: &Server) -> Self {
        Self { server: server.meta.full_name(), version: server.meta.version }
    }
}

impl fmt::Display for Intent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.server, self.version)
    }
}

impl FromStr for Intent {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (namespace, rest) = text.split_once('/').ok_or(())?;
        let (name, version) = rest.split_once('@').ok_or(())?;
        Ok(Self {
            server: Name::new(namespace, name),
            version: Version(version.parse().map_err(drop)?),
        })
    }
}

/// The first `bytes` of the SHA-256 of `data`, as a number.
pub(crate) fn hash(data: &[u8], bytes: usize) -> u128 {
    let hash = digest(&SHA256, data);
    hash.as_ref().iter().take(bytes).fold(0, |sum, byte| sum << 8 | u128::from(*byte))
}

/// Both halves are stored on servers, so neither may change between releases.
pub(crate) fn receipt(key: &str, request: &Request, message: &AllocationRequest) -> KeyReceipt {
    KeyReceipt {
        hash: hash(format!("{}/{key}", request.namespace).as_bytes(), 12),
        fingerprint: hash(&muster_wire::canonical(message), 4) as u32,
    }
}

/// The answer to a key that `server` holds.
pub(crate) fn replay(key: KeyReceipt, server: Arc<Server>) -> Result<Grant, Failure> {
    if server.receipts.key(key.hash) != Some(key) {
        return Err(Failure::key_reused());
    }
    Ok(Grant { fleet: server.fleet().cloned(), server, writes: 0 })
}

pub(crate) async fn allocate(
    engine: &Arc<Engine>,
    receipt: KeyReceipt,
    request: &Arc<Request>,
    wait_until: Option<Instant>,
) -> Result<Grant, Failure> {
    let crowded = Failure::Contention("another call with this Idempotency-Key is in progress");
    let deadline = wait_until.unwrap_or_else(Instant::now) + RIVAL_TIMEOUT;
    let lock = timeout_at(deadline.into(), engine.key_locks.acquire(receipt.hash)).await;
    let lock = Arc::new(lock.map_err(|_| crowded.clone())?);

    let (mut rival, mut settled) = (engine.peek(|desk| desk.doubt(receipt.hash)), None);
    while Instant::now() < deadline {
        if let Some(intent) = rival.take() {
            if let Some(server) = settle(&*engine.servers, receipt.hash, &intent).await? {
                return replay(receipt, Arc::new(server));
            }
            engine.desk(|desk| desk.resolve_doubt(receipt.hash));
            settled = Some(intent);
        }
        let keyed = Keyed { receipt, settled: settled.clone(), _lock: lock.clone() };
        rival =
            match (engine.submit(request.clone(), Some(keyed), wait_until).await, &engine.claims) {
                (Answer::KeyTaken(intent), _) => Some(intent),
                // The server that this replica cannot find may be the one that the key is getting.
                (Answer::Done(miss @ Err(Failure::NoServer(_))), Some(claims)) => {
                    let recorded = claims.record(receipt.hash).await;
                    if recorded.is_none() || recorded == settled {
                        return miss;
                    }
                    recorded
                }
                (Answer::Done(outcome), _) => return outcome,
            };
    }
    Err(crowded)
}

/// The server, if it holds the key; `None` once it is certain that the intended write never will
/// give it one. A write that stays away is fenced off, by moving the server to a new version.
async fn settle(
    servers: &dyn Servers,
    key: KeyHash,
    intent: &Intent,
) -> Result<Option<Server>, Failure> {
    let started = Instant::now();
    let settled = async {
        loop {
            match servers.read(&intent.server).await {
                Ok(Some(server)) if server.meta.version == intent.version => {
                    if started.elapsed() > GRACE {
                        let mut fenced = server.clone();
                        fenced
                            .receipts
                            .add_write(WriteReceipt { replica: FENCE, sequence: intent.version.0 });
                        if servers.write(&server, &fenced).await.is_ok() {
                            return holding(Some(server), key);
                        }
                    }
                }
                Ok(server) => return holding(server, key),
                Err(_) => {}
            }
            sleep((started.elapsed() / 2).max(Duration::from_millis(10))).await;
        }
    };
    timeout(SETTLE_TIMEOUT, settled).await.map_err(|_| {
        Failure::InDoubt(
            "an earlier attempt with this Idempotency-Key cannot be confirmed yet".into(),
        )
    })
}

fn holding(server: Option<Server>, key: KeyHash) -> Option<Server> {
    server.filter(|server| server.is(State::Allocated) && server.receipts.key(key).is_some())
}

/// Lets one call per key through at a time.
#[derive(Clone, Default)]
pub(crate) struct KeyLocks(Arc<Mutex<HashMap<KeyHash, watch::Sender<()>>>>);

pub(crate) struct KeyLock {
    locks: KeyLocks,
    key: KeyHash,
}

impl KeyLocks {
    pub async fn acquire(&self, key: KeyHash) -> KeyLock {
        loop {
            let mut holder = match self.0.lock().entry(key) {
                Entry::Occupied(held) => held.get().subscribe(),
                Entry::Vacant(free) => {
                    free.insert(watch::Sender::new(()));
                    return KeyLock { locks: self.clone(), key };
                }
            };
            let _released = holder.changed().await;
        }
    }
}

impl Drop for KeyLock {
    fn drop(&mut self) {
        self.locks.0.lock().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn receipt_of(body: &str) -> KeyReceipt {
        let message = muster_wire::parse_request(body.as_bytes()).unwrap();
        receipt("match-1", &muster_wire::validate(&message).unwrap(), &message)
    }

    #[test]
    fn stored_hashes_are_stable() {
        let receipt = receipt_of(r#"{"selectors": [{"matchLabels": {"a": "1"}}]}"#);
        assert_eq!(
            format!("{:x}.{:x}", receipt.hash, receipt.fingerprint),
            "4dce88a4c7ed0637a77e2785.6a126d77"
        );
        let intent: Intent = "games/arena-1@42".parse().unwrap();
        assert_eq!(intent, Intent { server: Name::new("games", "arena-1"), version: Version(42) });
        assert_eq!(intent.to_string(), "games/arena-1@42");
    }

    #[test]
    fn another_spelling_is_the_same_request_and_another_namespace_is_another_key() {
        let plain = receipt_of(r#"{"selectors": [{}], "metadata": {"labels": {"a": "1"}}}"#);
        assert_eq!(
            receipt_of(r#"{"namespace": "default", "metaPatch": {"labels": {"a": "1"}}}"#),
            plain
        );
        assert_ne!(receipt_of("{}").fingerprint, plain.fingerprint);
        assert_ne!(receipt_of(r#"{"namespace": "other"}"#).hash, plain.hash);
    }
}
