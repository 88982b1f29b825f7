//! What two replicas say to each other: lines of JSON on one connection, in order.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::StreamExt;
use muster_desk::{Ending, KeyStatus, Order, Release, SpanId};
use muster_model::{KeyPhase, KeyReceipt, Now, Text};
use muster_selection::Request;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
    time::timeout,
};
use tokio_util::codec::{FramedRead, LinesCodec};

use super::election::Member;
use crate::{
    call::{Granted, Question},
    clients::Scope,
    engine::Engine,
    outcome::Failure,
};

/// A replica that has sent nothing for this long is taken to be gone.
pub(super) const SILENCE: Duration = Duration::from_secs(1);
pub(super) const BEAT_EVERY: Duration = Duration::from_millis(200);
const LONGEST_LINE: usize = 32 << 20;
/// Messages that are ready go out together, up to about this size.
const BATCH_BYTES: usize = 64 << 10;
const ENDINGS_AT_ONCE: usize = 1000;

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Beat {
        may_lead: bool,
    },
    Ask(u64, Errand, #[serde(with = "Sent")] Question),
    /// Its caller has left.
    Cancel(u64),
    Answer(u64, Result<Told, Failure>),
    Endings(Vec<Ending>),
    /// The leader takes no more requests, and will name its successor.
    HandingOver,
    Leader(Member),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Errand {
    Allocate,
    Release,
    LookUp,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Told {
    Granted(Granted),
    /// It has no key, and must get one to wait.
    NeedsKey,
    Released(Release),
    LookedUp(KeyStatus),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Question")]
struct Sent {
    #[serde(with = "SentOrder")]
    order: Order,
    counts_miss: bool,
    is_key_own: bool,
    scope: Option<Arc<Scope>>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Order")]
struct SentOrder {
    request: Arc<Request>,
    key: Option<KeyReceipt>,
    #[serde(with = "from_now")]
    arrived: Option<Instant>,
    #[serde(with = "from_now")]
    wait_until: Option<Instant>,
    seen: Option<KeyPhase>,
    #[serde(with = "from_now")]
    deadline: Option<Instant>,
    is_dry_run: bool,
    notes: Vec<(Text, Text)>,
    span: Option<SpanId>,
}

/// An instant as microseconds from the moment of sending, so that clocks need not agree.
mod from_now {
    use super::*;

    pub fn serialize<S: serde::Serializer>(at: &Option<Instant>, to: S) -> Result<S::Ok, S::Error> {
        let micros = |at: Instant| {
            let now = Instant::now();
            (at - now).as_micros() as i64 - (now - at).as_micros() as i64
        };
        at.map(micros).serialize(to)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Instant>, D::Error> {
        Ok(Option::<i64>::deserialize(from)?.and_then(|micros| {
            let (now, apart) = (Instant::now(), Duration::from_micros(micros.unsigned_abs()));
            if micros < 0 { now.checked_sub(apart) } else { now.checked_add(apart) }
        }))
    }
}

impl Message {
    /// In parts, so that taking one in holds up no request.
    pub fn endings(engine: &Engine, keep: fn(&Ending) -> bool) -> Vec<Vec<Ending>> {
        let mut all = engine.peek(|desk| desk.endings(Now::read()));
        all.retain(keep);
        all.chunks(ENDINGS_AT_ONCE).map(<[_]>::to_vec).collect()
    }
}

pub(super) struct Inbox<R>(FramedRead<R, LinesCodec>);

impl<R: AsyncRead + Unpin> Inbox<R> {
    pub fn new(from: R) -> Self {
        Self(FramedRead::new(from, LinesCodec::new_with_max_length(LONGEST_LINE)))
    }

    /// The next message, with its size.
    pub async fn next(&mut self, patience: Duration) -> io::Result<(Message, usize)> {
        let line = timeout(patience, self.0.next())
            .await
            .map_err(|_| io::Error::other("it fell silent"))?;
        let line = line.ok_or(io::ErrorKind::UnexpectedEof)?.map_err(io::Error::other)?;
        Ok((serde_json::from_str(&line)?, line.len()))
    }
}

/// Sends messages until there are no more, and a beat whenever one is due.
pub(super) async fn send_all(
    mut to: impl AsyncWrite + Unpin,
    mut messages: mpsc::UnboundedReceiver<Message>,
    may_lead: impl Fn() -> bool,
) -> io::Result<()> {
    let (mut bytes, mut beats) = (Vec::new(), tokio::time::interval(BEAT_EVERY));
    beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let mut next = tokio::select! {
            biased;
            _ = beats.tick() => Some(Message::Beat { may_lead: may_lead() }),
            message = messages.recv() => message,
        };
        if next.is_none() {
            return to.shutdown().await;
        }
        while let Some(message) = next {
            serde_json::to_writer(&mut bytes, &message)?;
            bytes.push(b'\n');
            next = (bytes.len() < BATCH_BYTES).then(|| messages.try_recv().ok()).flatten();
        }
        to.write_all(&bytes).await?;
        to.flush().await?;
        bytes.clear();
        bytes.shrink_to(BATCH_BYTES);
    }
}
