//! Bounds the memory of replies that their callers are not reading.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit},
    time::sleep,
};

/// The most bytes of encoded, unsent replies on one connection.
const PER_CONNECTION: usize = 1 << 20;
/// A reply up to this size waits for no other connection.
const SMALL: usize = 8 << 10;
/// A connection that is owed this much is given no new work.
const MOST_OWED: usize = 64 << 20;
/// A reply leaves in pieces, so that a slow reader can be told from one that has stopped.
const PIECE: usize = 16 << 10;

/// The bytes of large replies on all connections. Each may have one reply in the first pool, so a
/// few connections that read nothing cannot hold up the rest.
static FIRST_REPLIES: Semaphore = Semaphore::const_new(32 << 20);
static FURTHER_REPLIES: Semaphore = Semaphore::const_new(16 << 20);

/// One connection's replies. Each request has it as an extension.
#[derive(Clone)]
pub struct Outbox {
    room: Arc<Semaphore>,
    first_reply: Arc<Semaphore>,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    owed_bytes: AtomicUsize,
    encoded_pieces: AtomicUsize,
    sent_pieces: AtomicUsize,
}

/// Counts a reply as owed, from before it is encoded.
struct Debt {
    progress: Arc<Progress>,
    size: usize,
}

struct Unsent {
    bytes: Vec<u8>,
    debt: Debt,
    _room: Option<OwnedSemaphorePermit>,
    _shared_room: SharedRoom,
}

#[derive(Default)]
struct SharedRoom {
    _first_reply: Option<OwnedSemaphorePermit>,
    _bytes: Option<SemaphorePermit<'static>>,
}

/// hyper drops it once its last byte has gone to the socket.
struct Piece {
    reply: Arc<Unsent>,
    range: Range<usize>,
}

impl Default for Outbox {
    fn default() -> Self {
        Self {
            room: Arc::new(Semaphore::new(PER_CONNECTION)),
            first_reply: Arc::new(Semaphore::new(1)),
            progress: Arc::default(),
        }
    }
}

impl Outbox {
    pub fn is_jammed(&self) -> bool {
        self.progress.owed_bytes.load(Relaxed) > MOST_OWED
    }

    /// Encodes a reply of about `size` bytes, once the replies before it have made room.
    pub async fn admit(&self, size: usize, encode: impl FnOnce() -> Vec<u8>) -> Vec<Bytes> {
        self.progress.owed_bytes.fetch_add(size, Relaxed);
        let debt = Debt { progress: self.progress.clone(), size };
        let permits = size.min(PER_CONNECTION) as u32;
        let _room = self.room.clone().acquire_many_owned(permits).await.ok();
        let _shared_room = match size > SMALL {
            true => Box::pin(self.shared_room(permits)).await,
            false => SharedRoom::default(),
        };
        let reply = Arc::new(Unsent { bytes: encode(), debt, _room, _shared_room });
        let length = reply.bytes.len();
        self.progress.encoded_pieces.fetch_add(length.div_ceil(PIECE), Relaxed);
        let piece = |start| Piece { reply: reply.clone(), range: start..length.min(start + PIECE) };
        (0..length).step_by(PIECE).map(piece).map(Bytes::from_owner).collect()
    }

    async fn shared_room(&self, bytes: u32) -> SharedRoom {
        let first = async {
            let _first_reply = self.first_reply.clone().acquire_owned().await.ok();
            SharedRoom { _first_reply, _bytes: FIRST_REPLIES.acquire_many(bytes).await.ok() }
        };
        tokio::select! {
            biased;
            room = first => room,
            room = FURTHER_REPLIES.acquire_many(bytes) => {
                SharedRoom { _first_reply: None, _bytes: room.ok() }
            }
        }
    }

    /// Returns once replies have been ready for at least `time_limit`, and no piece has been taken.
    pub(super) async fn stall(&self, time_limit: Duration) {
        let Progress { encoded_pieces: encoded, sent_pieces: sent, .. } = &*self.progress;
        loop {
            let (sent_before, encoded_before) = (sent.load(Relaxed), encoded.load(Relaxed));
            sleep(time_limit).await;
            if encoded_before > sent_before && sent.load(Relaxed) == sent_before {
                return;
            }
        }
    }
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.reply.bytes[self.range.clone()]
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.reply.debt.progress.sent_pieces.fetch_add(1, Relaxed);
    }
}

impl Drop for Debt {
    fn drop(&mut self) {
        self.progress.owed_bytes.fetch_sub(self.size, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn try_admit(outbox: &Outbox) -> Option<Vec<Bytes>> {
        outbox.admit(200_000, || vec![7; 200_000]).now_or_never()
    }

    #[test]
    fn connections_that_read_nothing_hold_up_no_other() {
        let unread = Vec::from_iter((0..100).map(|_| {
            let outbox = Outbox::default();
            Vec::from_iter(std::iter::from_fn(|| try_admit(&outbox)))
        }));
        assert_eq!((unread[0].len(), unread[99].len()), (5, 1));
        assert_eq!(try_admit(&Outbox::default()).unwrap().concat(), [7; 200_000]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_reader_is_not_stalled_until_it_stops() {
        let (outbox, second) = (Outbox::default(), Duration::from_secs(1));
        let mut pieces = outbox.admit(SMALL, || vec![0; PIECE * 20]).await;
        let started = tokio::time::Instant::now();
        let read_half = async {
            while pieces.len() > 10 {
                sleep(second * 7).await;
                pieces.pop();
            }
        };
        tokio::join!(read_half, outbox.stall(second * 10));
        assert!((80..=90).contains(&started.elapsed().as_secs()));
    }
}
