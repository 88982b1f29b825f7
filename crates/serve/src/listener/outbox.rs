//! Bounds the memory of replies that their callers are not reading.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit},
    time::sleep,
};

/// The most bytes of encoded, unsent replies on one connection, and of large ones on all.
const PER_CONNECTION: usize = 1 << 20;
const PER_PROCESS: usize = 32 << 20;
/// A reply up to this size waits for no other connection.
const SMALL: usize = 8 << 10;
/// A connection that is owed this much is given no new work.
const MOST_OWED: usize = 64 << 20;

static LARGE_REPLIES: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(PER_PROCESS));

/// One connection's replies. Each request has it as an extension.
#[derive(Clone)]
pub struct Outbox {
    room: Arc<Semaphore>,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    owed: AtomicUsize,
    encoded: AtomicUsize,
    sent: AtomicUsize,
}

/// Counts a reply as owed, from before it is encoded.
struct Debt {
    progress: Arc<Progress>,
    size: usize,
}

/// hyper drops it once its last byte has gone to the socket.
struct Unsent {
    bytes: Vec<u8>,
    debt: Debt,
    _room: (Option<OwnedSemaphorePermit>, Option<SemaphorePermit<'static>>),
}

impl Default for Outbox {
    fn default() -> Self {
        Self { room: Arc::new(Semaphore::new(PER_CONNECTION)), progress: Arc::default() }
    }
}

impl Outbox {
    pub fn is_jammed(&self) -> bool {
        self.progress.owed.load(Relaxed) > MOST_OWED
    }

    /// Encodes a reply of about `size` bytes, once the replies before it have made room.
    pub async fn admit(&self, size: usize, encode: impl FnOnce() -> Vec<u8>) -> Bytes {
        self.progress.owed.fetch_add(size, Relaxed);
        let debt = Debt { progress: self.progress.clone(), size };
        let permits = size.min(PER_CONNECTION) as u32;
        let own = self.room.clone().acquire_many_owned(permits).await.ok();
        let shared = match size > SMALL {
            true => LARGE_REPLIES.acquire_many(permits).await.ok(),
            false => None,
        };
        self.progress.encoded.fetch_add(1, Relaxed);
        Bytes::from_owner(Unsent { bytes: encode(), debt, _room: (own, shared) })
    }

    /// Returns once replies have been ready for at least `patience`, and none has been taken.
    pub(super) async fn stall(&self, patience: Duration) {
        let Progress { encoded, sent, .. } = &*self.progress;
        loop {
            let (sent_before, encoded_before) = (sent.load(Relaxed), encoded.load(Relaxed));
            sleep(patience).await;
            if encoded_before > sent_before && sent.load(Relaxed) == sent_before {
                return;
            }
        }
    }
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.debt.progress.sent.fetch_add(1, Relaxed);
    }
}

impl Drop for Debt {
    fn drop(&mut self) {
        self.progress.owed.fetch_sub(self.size, Relaxed);
    }
}
