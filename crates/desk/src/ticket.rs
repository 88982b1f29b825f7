//! A request at the desk.

use std::{
    cmp::Reverse,
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{
    Added, Counter, KeyHash, KeyReceipt, KeyedGrant, Map, Problem, RequestPriority, Server, Text,
    Uid, Version, WriteReceipt,
};
use muster_rules::RuleWrite;
use muster_selection::{Request, Seated, Stamp};

use crate::{
    Effect, Grant, Order, SpanId, Stage, StageKind, TicketId,
    limits::{KEY_LIMIT, TIME_TO_TAKE_BACK},
};

/// It is in exactly one place at a time, and ends in `Work::conclude`.
pub(crate) struct Ticket {
    pub id: TicketId,
    pub place: Place,
    pub purpose: Purpose,
    pub request: Arc<Request>,
    pub key: Option<TicketKey>,
    /// With no key of its caller's, this records its write, so that a silent grant can be taken back.
    pub stand_in_key: Option<KeyReceipt>,
    /// The servers that it was granted and could not be told of.
    pub silences: u8,
    pub wait_until: Option<Instant>,
    /// When it stops waiting for a game, so that the grant can be taken back before its deadline.
    pub games_have_until: Option<Instant>,
    pub is_dry_run: bool,
    pub notes: Vec<(&'static str, Text)>,
    pub trace: Option<Box<Tracing>>,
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

/// Where a ticket stands among those that want one server. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub priority: Reverse<RequestPriority>,
    pub arrival: u64,
}

pub(crate) struct Tracing {
    pub parent: SpanId,
    pub waiting_since: Instant,
}

pub(crate) enum Purpose {
    Allocate,
    Release,
    Rule(RuleWrite),
    /// These are the desk's own, and are answered to nobody.
    Undo(Box<Undo>),
    Duplicate(GrantId),
    /// It stands after all if the game acknowledges it first.
    Silent(GrantId),
    /// Its caller left, with no key, while it waited for the game.
    Untold(GrantId),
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
    /// As the write left them.
    pub counters: Map<Counter>,
    /// The server when it was Ready, if nobody else has been granted it since.
    pub ready: Option<Arc<Server>>,
}

pub(crate) struct TicketKey {
    pub receipt: KeyReceipt,
    /// When it stops waiting for other attempts with the key.
    pub deadline: Instant,
    /// When it stops waiting for the watch.
    pub gives_up_at: Option<Instant>,
    /// Whether it has looked past the cache, or given the watch time, for where its key is.
    pub has_checked: bool,
    pub is_in_use_elsewhere: bool,
    pub written: Option<Box<Unconfirmed>>,
}

/// A grant that is committed, and is told once the watch shows it to be its key's first.
pub(crate) struct Unconfirmed {
    pub id: GrantId,
    pub grant: Grant,
}

/// Why a ticket found no server.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lack {
    #[default]
    Server,
    /// Servers would fit, but a rule keeps them from it.
    OpenServer,
    RoomForKey,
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

/// One grant of one key.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GrantId {
    pub key: KeyHash,
    pub server: Uid,
    pub time: i64,
}

impl GrantId {
    pub fn of(server: &Server, grant: &KeyedGrant) -> Self {
        Self { key: grant.key.hash, server: server.meta.uid.clone(), time: grant.time }
    }

    pub fn is_on(&self, server: &Server) -> bool {
        server.grant_of(self.key).is_some_and(|grant| grant.time == self.time)
    }
}

impl Ticket {
    pub fn new(
        id: TicketId,
        Order { request, key, wait_until, deadline, is_dry_run, notes, span }: Order,
        arrival: u64,
        draw: u64,
        now: Instant,
    ) -> Self {
        let games_have_until = deadline.map(|at| at - ((at - now) / 4).min(TIME_TO_TAKE_BACK));
        let deadline = wait_until.unwrap_or(now) + KEY_LIMIT;
        Self {
            id,
            place: Place { priority: Reverse(request.priority), arrival },
            stand_in_key: None,
            silences: 0,
            purpose: Purpose::Allocate,
            request,
            key: key.map(|receipt| TicketKey {
                receipt,
                deadline,
                gives_up_at: None,
                has_checked: false,
                is_in_use_elsewhere: false,
                written: None,
            }),
            wait_until,
            games_have_until,
            is_dry_run,
            notes,
            trace: span.map(|parent| Box::new(Tracing { parent, waiting_since: now })),
            since: now,
            writes: 0,
            losses: 0,
            refusals: Refusals::None,
            searched: 0,
            fallback: None,
            draw: key.map_or(draw, |key| key.hash as u64),
        }
    }

    /// The server that it is about, unless it has yet to find one.
    pub fn server(&self) -> Option<&Uid> {
        match &self.purpose {
            Purpose::Allocate | Purpose::Release => None,
            Purpose::Rule(write) => Some(&write.before.meta.uid),
            Purpose::Undo(undo) => Some(&undo.server),
            Purpose::Duplicate(grant) | Purpose::Silent(grant) | Purpose::Untold(grant) => {
                Some(&grant.server)
            }
        }
    }

    pub fn allocates(&self) -> bool {
        matches!(self.purpose, Purpose::Allocate)
    }

    pub fn is_undo(&self) -> bool {
        matches!(self.purpose, Purpose::Undo(_))
    }

    pub fn has_caller(&self) -> bool {
        matches!(self.purpose, Purpose::Allocate | Purpose::Release | Purpose::Rule(_))
    }

    pub fn is_rule(&self) -> bool {
        matches!(self.purpose, Purpose::Rule(_))
    }

    pub fn receipt(&self) -> Option<KeyReceipt> {
        self.key.as_ref().map(|key| key.receipt)
    }

    pub fn key_hash(&self) -> Option<KeyHash> {
        self.key.as_ref().map(|key| key.receipt.hash)
    }

    /// The key that its grant has in the server's ledger.
    pub fn recorded_key(&self) -> Option<KeyReceipt> {
        self.receipt().or(self.stand_in_key)
    }

    pub fn may_wait(&self, now: Instant) -> bool {
        self.wait_until.is_some_and(|until| until > now)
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
        self.key.iter_mut().for_each(|key| key.gives_up_at = None);
    }

    /// The server with this request's actions and key on it.
    pub fn seat(&self, server: &Server, stamp: &Stamp) -> Result<Seated, Problem> {
        let seated = self.request.seat(server, self.recorded_key(), stamp);
        self.request.actions.check_size(&seated.after).map(|()| seated)
    }
}
