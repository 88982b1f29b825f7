//! A request at the desk, and the way back to its caller.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{KeyReceipt, Problem, Server};
use muster_selection::Request;
use tokio::sync::oneshot;

use crate::{
    keys::{self, Intent, KeyLock},
    outcome::{Failure, Grant},
};

/// Counts up in order of arrival.
pub(crate) type TicketId = u64;

pub(crate) struct Ticket {
    pub request: Arc<Request>,
    pub key: Option<Keyed>,
    pub(super) id: TicketId,
    pub(super) wait_until: Option<Instant>,
    /// When it arrived, or last stopped waiting.
    pub(super) since: Option<Instant>,
    pub(super) writes: u32,
    /// How often another writer has been in its way.
    pub(super) losses: u32,
    /// Whether it must have a write to itself, because one that it shared was refused.
    pub(super) alone: bool,
    /// Whether a write of its own has been refused. It gets one more try.
    pub(super) refused: bool,
    reply: oneshot::Sender<Answer>,
}

pub(crate) struct Keyed {
    pub receipt: KeyReceipt,
    /// The key's record in Redis as last seen, which is known not to hold a server.
    pub settled: Option<Intent>,
    /// Keeps this process's other calls with the key out until the write ends, even if the caller
    /// leaves first.
    pub _lock: Arc<KeyLock>,
}

#[derive(Debug)]
pub(crate) enum Answer {
    Done(Result<Grant, Failure>),
    /// Another attempt with the key recorded this write first.
    KeyTaken(Intent),
}

impl Ticket {
    pub fn new(
        request: Arc<Request>,
        key: Option<Keyed>,
        wait_until: Option<Instant>,
        reply: oneshot::Sender<Answer>,
    ) -> Self {
        Self {
            request,
            key,
            wait_until,
            reply,
            id: 0,
            since: None,
            writes: 0,
            losses: 0,
            alone: false,
            refused: false,
        }
    }

    pub fn is_abandoned(&self) -> bool {
        self.reply.is_closed()
    }

    pub(super) fn age(&self, now: Instant) -> Duration {
        self.since.map(|since| now.saturating_duration_since(since)).unwrap_or_default()
    }

    /// The server with this request's actions and key on it.
    pub(super) fn seat(&self, server: &Server) -> Result<Seated, Problem> {
        let mut after = self.request.actions.apply(server);
        let evicted = self.key.as_ref().map_or(0, |key| after.receipts.add_key(key.receipt));
        self.request.actions.check_size(&after)?;
        Ok(Seated { after, evicted })
    }

    pub(super) fn answer(self, answer: Answer) {
        let _ = self.reply.send(answer);
    }

    pub(super) fn fail(self, failure: Failure) {
        self.answer(Answer::Done(Err(failure)));
    }

    pub(super) fn replay(self, server: Arc<Server>) {
        if let Some(receipt) = self.key.as_ref().map(|key| key.receipt) {
            self.answer(Answer::Done(keys::replay(receipt, server)));
        }
    }
}

pub(super) struct Seated {
    pub after: Server,
    /// Old keys that made way for this one.
    pub evicted: usize,
}
