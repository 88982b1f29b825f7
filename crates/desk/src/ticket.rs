//! A request at the desk.

use std::{
    cmp::Reverse,
    mem,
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
    Effect, Grant, Order, Refusal, Stage, StageKind, TicketId,
    limits::{
        CONTENTION_LIMIT, KEY_LIMIT, MOST_LOSSES, QUEUE_LIMIT, TIME_TO_TAKE_BACK, UNDO_LIMIT,
        WATCH_LIMIT,
    },
    next::Next,
};

/// It is in exactly one part at a time. It is boxed, since it moves often.
pub(crate) struct Ticket(Box<Fields>);

struct Fields {
    purpose: Purpose,
    order: Order,
    place: Place,
    /// When it came to this desk.
    admitted: Instant,
    /// The same, or when it last began or stopped waiting.
    since: Instant,
    /// Decides among Fleets with weights. It is the same at every try, and for a key on every replica.
    draw: u64,
    /// With no key of its caller's, this records its write, so that a silent grant can be taken back.
    stand_in_key: Option<KeyReceipt>,
    key_stage: KeyStage,
    watch_has_until: Option<Instant>,
    searched: Searched,
    writes: u32,
    /// How often another writer has been in its way.
    losses: u32,
    refusals: Refusals,
    /// The servers that it was granted and could not be told of.
    silences: u8,
    /// The stand-in keys of those grants.
    former_keys: Vec<KeyHash>,
}

/// Where a ticket stands among those that want one server. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    priority: Reverse<RequestPriority>,
    arrived: Instant,
    id: TicketId,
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
    Unclaimed(GrantId),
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

/// How far a ticket has come in finding out where its key is.
#[derive(Default)]
pub(crate) enum KeyStage {
    #[default]
    New,
    /// The server that holds the key has been read past the cache.
    ReadBack,
    /// Its own grant is committed, and is told once the watch shows it to be the key's first.
    Written(GrantId, Grant),
    /// A release has given the watch time to show a grant.
    GaveWatchTime,
}

/// What a ticket's search has covered so far.
#[derive(Default)]
pub(crate) struct Searched {
    /// So many of its selectors had no match. Any server that has come to match since is offered to
    /// it, so they need no second search.
    pub selectors: usize,
    /// A server that those found, in case the rest find no better: a busy one, or one on a draining node.
    pub fallback: Option<Uid>,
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

/// What it is, which never changes.
impl Ticket {
    pub fn new(id: TicketId, purpose: Purpose, mut order: Order, draw: u64, now: Instant) -> Self {
        order.key = order.key.filter(|_| !order.is_dry_run);
        let (priority, arrived) = (Reverse(order.request.priority), order.arrived.unwrap_or(now));
        Self(Box::new(Fields {
            purpose,
            place: Place { priority, arrived, id },
            admitted: now,
            since: now,
            draw: order.key.map_or(draw, |key| key.hash as u64),
            stand_in_key: None,
            key_stage: KeyStage::New,
            watch_has_until: None,
            searched: Searched::default(),
            writes: 0,
            losses: 0,
            refusals: Refusals::None,
            silences: 0,
            former_keys: Vec::new(),
            order,
        }))
    }

    /// One that has no caller.
    pub fn own(purpose: Purpose, now: Instant) -> Self {
        Self::new(TicketId(u64::MAX), purpose, Order::default(), 0, now)
    }

    /// The same, as urgent as this one.
    pub fn follow_up(&self, purpose: Purpose, now: Instant) -> Self {
        let mut own = Self::own(purpose, now);
        own.0.place = Place { id: own.id(), ..self.place() };
        own
    }

    pub fn id(&self) -> TicketId {
        self.0.place.id
    }

    pub fn place(&self) -> Place {
        self.0.place
    }

    pub fn purpose(&self) -> &Purpose {
        &self.0.purpose
    }

    pub fn request(&self) -> &Arc<Request> {
        &self.0.order.request
    }

    pub fn notes(&self) -> &[(Text, Text)] {
        &self.0.order.notes
    }

    pub fn draw(&self) -> u64 {
        self.0.draw
    }

    /// The server that it is about, unless it has yet to find one.
    pub fn server(&self) -> Option<&Uid> {
        match self.purpose() {
            Purpose::Allocate | Purpose::Release => None,
            Purpose::Rule(write) => Some(&write.before.meta.uid),
            Purpose::Undo(undo) => Some(&undo.server),
            Purpose::Duplicate(grant) | Purpose::Silent(grant) | Purpose::Unclaimed(grant) => {
                Some(&grant.server)
            }
        }
    }

    pub fn allocates(&self) -> bool {
        matches!(self.purpose(), Purpose::Allocate)
    }

    pub fn is_dry_run(&self) -> bool {
        self.0.order.is_dry_run
    }

    pub fn is_undo(&self) -> bool {
        matches!(self.purpose(), Purpose::Undo(_))
    }

    pub fn is_rule(&self) -> bool {
        matches!(self.purpose(), Purpose::Rule(_))
    }

    pub fn has_caller(&self) -> bool {
        matches!(self.purpose(), Purpose::Allocate | Purpose::Release | Purpose::Rule(_))
    }

    /// The server with this request's actions and key on it.
    pub fn seat(&self, server: &Server, stamp: &Stamp) -> Result<Seated, Problem> {
        let seated = self.request().seat(server, self.recorded_key(), stamp);
        self.request().actions.check_size(&seated.after).map(|()| seated)
    }

    /// The news of a stage that has ended, if its caller is tracing it.
    pub fn stage(&self, took: Duration, kind: impl FnOnce() -> StageKind) -> Option<Next> {
        let parent = self.0.order.span?;
        Some(Next::Effect(Effect::Stage(Box::new(Stage { parent, kind: kind(), took }))))
    }
}

/// Its key.
impl Ticket {
    pub fn key(&self) -> Option<KeyReceipt> {
        self.0.order.key
    }

    pub fn key_hash(&self) -> Option<KeyHash> {
        self.key().map(|key| key.hash)
    }

    /// The key that its grant has in the server's ledger.
    pub fn recorded_key(&self) -> Option<KeyReceipt> {
        self.key().or(self.0.stand_in_key)
    }

    pub fn set_stand_in_key(&mut self, key: Option<KeyReceipt>) {
        self.0.stand_in_key = key;
    }

    pub fn has_written(&self) -> bool {
        matches!(self.0.key_stage, KeyStage::Written(..))
    }

    /// Returns the stage that it was in.
    pub fn enter(&mut self, stage: KeyStage) -> KeyStage {
        if matches!(stage, KeyStage::Written(..)) {
            self.0.watch_has_until = None;
        }
        mem::replace(&mut self.0.key_stage, stage)
    }

    /// When it stops waiting for the watch. The first call starts that wait.
    pub fn watch_has_until(&mut self, now: Instant) -> Instant {
        *self.0.watch_has_until.get_or_insert(now + WATCH_LIMIT)
    }

    /// When it stops waiting for other attempts with its key.
    pub fn other_attempts_have_until(&self) -> Instant {
        self.wait_until().unwrap_or(self.0.admitted) + KEY_LIMIT
    }
}

/// Its time, and its tries.
impl Ticket {
    pub fn wait_until(&self) -> Option<Instant> {
        self.0.order.wait_until
    }

    pub fn may_wait(&self, now: Instant) -> bool {
        self.wait_until() > Some(now)
    }

    /// When it stops waiting for a game, so that the grant can be taken back before its deadline.
    pub fn games_have_until(&self) -> Option<Instant> {
        let deadline = self.0.order.deadline?;
        Some(deadline - ((deadline - self.0.admitted) / 4).min(TIME_TO_TAKE_BACK))
    }

    pub fn since(&self) -> Instant {
        self.0.since
    }

    pub fn age(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.0.since)
    }

    pub fn expiry(&self, now: Instant) -> Option<Refusal> {
        let age = self.age(now);
        if self.is_undo() {
            (age > UNDO_LIMIT).then_some(Refusal::NoServer)
        } else if self.0.losses >= MOST_LOSSES && age > CONTENTION_LIMIT {
            Some(Refusal::Contention("other writers kept changing the chosen servers".into()))
        } else if age > QUEUE_LIMIT {
            Some(Refusal::Unavailable("overloaded: the API server is too far behind".into()))
        } else {
            None
        }
    }

    /// Time spent waiting, for a server or for its key, does not count against it.
    pub fn start_afresh(&mut self, now: Instant) {
        (self.0.since, self.0.losses, self.0.watch_has_until) = (now, 0, None);
    }

    pub fn searched(&self) -> &Searched {
        &self.0.searched
    }

    pub fn searched_mut(&mut self) -> &mut Searched {
        &mut self.0.searched
    }

    pub fn writes(&self) -> u32 {
        self.0.writes
    }

    pub fn note_write(&mut self) {
        self.0.writes += 1;
    }

    /// Returns how many it has had.
    pub fn note_loss(&mut self) -> u32 {
        self.0.losses += 1;
        self.0.losses
    }

    pub fn refusals(&self) -> Refusals {
        self.0.refusals
    }

    pub fn note_refusal(&mut self, refusals: Refusals) {
        self.0.refusals = refusals;
    }

    /// Its grant has gone before it could be told. Returns how often that has happened.
    pub fn note_silence(&mut self, now: Instant) -> u8 {
        self.start_afresh(now);
        self.0.former_keys.extend(self.0.stand_in_key.take().map(|key| key.hash));
        self.0.key_stage = KeyStage::New;
        self.0.silences += 1;
        self.0.silences
    }

    /// A restore of etcd can bring back a grant that was taken back from it.
    pub fn is_still_on(&self, server: &Server) -> bool {
        self.0.former_keys.iter().any(|key| server.grant_of(*key).is_some())
    }
}
