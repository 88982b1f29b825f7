//! A request at the desk.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{Added, KeyHash, KeyReceipt, Problem, Server, Text, Uid, Version, WriteReceipt};
use muster_selection::Request;

use crate::{Effect, Intent, Order, SpanId, Stage, StageKind, TicketId, limits::KEY_LIMIT};

/// It is in exactly one place at a time, and ends in `Desk::conclude`.
pub(crate) struct Ticket {
    pub id: TicketId,
    pub errand: Errand,
    pub request: Arc<Request>,
    pub key: Option<Key>,
    pub wait_until: Option<Instant>,
    pub is_dry_run: bool,
    pub signature: Option<Text>,
    pub trace: Option<Box<Trace>>,
    /// When it arrived, or last stopped waiting.
    pub since: Instant,
    pub writes: u32,
    /// How often another writer has been in its way.
    pub losses: u32,
    pub refusals: Refusals,
    /// How many of its selectors are known to have had no match. Any server that has come to match
    /// since is offered to it, so they need no second search.
    pub searched: usize,
    /// A server on a draining node that those selectors found, in case the rest find nothing.
    pub fallback: Option<Uid>,
    /// Decides among Fleets with weights. It is the same at every try, and for a key on every replica.
    pub draw: u64,
}

pub(crate) struct Trace {
    pub parent: SpanId,
    pub waiting_since: Instant,
}

pub(crate) enum Errand {
    Allocate,
    Release,
    /// The desk's own, which is answered to nobody.
    Undo(Box<Undo>),
}

/// Takes back grants that their callers will never hear of.
pub(crate) struct Undo {
    pub server: Uid,
    /// The version that their write was conditional on, and the receipt and `last-allocated` that
    /// it left.
    pub version: Version,
    pub receipt: WriteReceipt,
    pub stamp: Option<Text>,
    pub grants: Vec<(Arc<Request>, Added)>,
    /// Whether nobody else has been granted the server since it was Ready.
    pub shuts_down: bool,
}

pub(crate) struct Key {
    pub receipt: KeyReceipt,
    /// The key's record as last seen, which is known not to hold a server.
    pub settled: Option<Intent>,
    /// When it stops waiting for other attempts with the key.
    pub deadline: Instant,
    /// Whether it has looked past the cache, or given the watch time, for where its key is.
    pub has_checked: bool,
}

/// What the API server has refused of a ticket's writes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Refusals {
    None,
    /// So it must have a write to itself.
    Shared,
    /// It gets one more try, on another server if there is one.
    Own,
}

pub(crate) struct Seated {
    pub after: Server,
    /// Old keys that made way for this one.
    pub evicted: usize,
}

impl Ticket {
    pub fn new(
        id: TicketId,
        Order { request, key, wait_until, is_dry_run, signature, span }: Order,
        draw: u64,
        now: Instant,
    ) -> Self {
        let deadline = wait_until.unwrap_or(now) + KEY_LIMIT;
        Self {
            id,
            errand: Errand::Allocate,
            request,
            key: key.map(|receipt| Key { receipt, settled: None, deadline, has_checked: false }),
            wait_until,
            is_dry_run,
            signature,
            trace: span.map(|parent| Box::new(Trace { parent, waiting_since: now })),
            since: now,
            writes: 0,
            losses: 0,
            refusals: Refusals::None,
            searched: 0,
            fallback: None,
            draw: key.map_or(draw, |key| key.hash as u64),
        }
    }

    pub fn undo(id: TicketId, undo: Undo, now: Instant) -> Self {
        Self { errand: Errand::Undo(Box::new(undo)), ..Self::new(id, Order::default(), 0, now) }
    }

    pub fn allocates(&self) -> bool {
        matches!(self.errand, Errand::Allocate)
    }

    pub fn is_undo(&self) -> bool {
        matches!(self.errand, Errand::Undo(_))
    }

    pub fn key_hash(&self) -> Option<KeyHash> {
        self.key.as_ref().map(|key| key.receipt.hash)
    }

    /// The key that its write puts on a server.
    pub fn granted_key(&self) -> Option<&Key> {
        self.key.as_ref().filter(|_| self.allocates())
    }

    pub fn age(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.since)
    }

    /// The news of a stage that has ended, if its caller is tracing it.
    pub fn stage(&self, took: Duration, kind: impl FnOnce() -> StageKind) -> Option<Effect> {
        let parent = self.trace.as_ref()?.parent;
        Some(Effect::Stage(Box::new(Stage { parent, kind: kind(), took })))
    }

    /// Time spent waiting, for a server or for its key, does not count against it.
    pub fn start_afresh(&mut self, now: Instant) {
        self.since = now;
        self.losses = 0;
    }

    /// The server with this request's actions and key on it.
    pub fn seat(&self, server: &Server) -> Result<Seated, Problem> {
        let mut after = self.request.actions.apply(server);
        let evicted = self.key.as_ref().map_or(0, |key| after.receipts.add_key(key.receipt));
        self.request.actions.record(self.key_hash(), server, &mut after);
        self.request.actions.check_size(&after)?;
        Ok(Seated { after, evicted })
    }
}
