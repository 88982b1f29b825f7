//! All that passes between the desk and the world.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{
    Acknowledgement, EndReason, KeyPhase, KeyReceipt, Name, Problem, ReplicaId, Server, State,
    Text, Uid, Version, as_told, rule::Rulebook,
};
use muster_rules::{Done, RuleWrite};
use muster_selection::Request;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub replica: ReplicaId,
    pub max_waiters: usize,
    /// The most writes in flight.
    pub max_writes: usize,
    /// Whether requests for seats on one server may share a write, where no rule says.
    pub share_writes: bool,
    /// Whether a game's own writes can lose to grants, so that a busy server must be rested.
    pub rests: bool,
    /// It writes nothing of its own accord.
    pub is_dry_run: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TicketId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IoId {
    OfLane(u64),
    OfKey(u64),
}

/// A request, with what its caller adds to it. It also serves a release and a lookup.
#[derive(Clone, Debug, Default)]
pub struct Order {
    pub request: Arc<Request>,
    pub key: Option<KeyReceipt>,
    /// When it reached a replica, if that was not just now. Of equal priorities, the earliest goes first.
    pub arrived: Option<Instant>,
    /// A lookup is answered only by a change until then. Even a time that has passed does away with the
    /// moment that an unknown key is given to show.
    pub wait_until: Option<Instant>,
    /// For a lookup: what the change is from, if not from how the key stands now.
    pub seen: Option<KeyPhase>,
    /// When its caller stops listening.
    pub deadline: Option<Instant>,
    /// Picks and answers, and writes nothing. If it waits, it is no demand.
    pub is_dry_run: bool,
    /// Annotations about this one allocation, such as who made it. Each is stored after its stamp.
    pub notes: Vec<(Text, Text)>,
    /// With this, each of its stages is reported as [`Effect::Stage`].
    pub span: Option<SpanId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum KeyStatus {
    Unknown,
    Waiting,
    Allocated(#[serde(with = "as_told")] Arc<Server>),
    /// The server's name is empty if it never had one.
    Ended {
        reason: EndReason,
        server: Text,
    },
}

impl KeyStatus {
    pub fn phase(&self) -> Option<KeyPhase> {
        match self {
            Self::Unknown => None,
            Self::Waiting => Some(KeyPhase::Waiting),
            Self::Allocated(_) => Some(KeyPhase::Allocated),
            Self::Ended { .. } => Some(KeyPhase::Ended),
        }
    }
}

/// How a key's match or wait ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub(crate) key: KeyReceipt,
    pub(crate) reason: EndReason,
    /// Its name and state. A request that was released while it waited had none.
    pub(crate) server: Option<(Text, State)>,
    pub(crate) age: Duration,
}

impl Ending {
    pub fn is_of_a_wait(&self) -> bool {
        self.server.is_none()
    }
}

/// A span of a distributed trace.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanId {
    pub trace: [u8; 16],
    pub span: [u8; 8],
}

/// A part of one request's way, which has just ended.
#[derive(Debug)]
pub struct Stage {
    pub parent: SpanId,
    pub kind: StageKind,
    pub took: Duration,
}

#[derive(Debug)]
pub enum StageKind {
    Wait,
    Write { server: Text, outcome: WriteOutcome, callers: usize },
}

#[derive(Debug)]
pub enum Event {
    Order(TicketId, Order),
    /// Takes back what this request was granted with this key. An unknown key is `NoServer`.
    Release(TicketId, Order),
    Lookup(TicketId, Order),
    /// Its answer is `NoServer` if the reason for it has passed.
    RuleWrite(TicketId, RuleWrite),
    Rules(Arc<Rulebook>),
    /// The caller has gone, before it was answered. It gets no answer.
    Left(TicketId),
    /// From the watch, in its order.
    Seen(Arc<Server>),
    Gone(Uid),
    /// The watch of this namespace or, if it is empty, of all, begins a list. That shows the servers
    /// in no order, and ends at a version.
    Listing(Text),
    Listed(Text, Version),
    /// Every call gets exactly one, in the end.
    Reply(IoId, Reply),
    /// The time of [`crate::Desk::next_tick`] has come.
    Tick,
    /// What another replica knows.
    Endings(Vec<Ending>),
    /// This replica decides again. Tickets that come before `from` are placed then, in their order.
    Decide {
        from: Instant,
    },
    /// Another replica decides. Whatever waits here, or would, is answered with [`Refusal::Elsewhere`].
    PassOn,
    /// The same for good.
    Close,
}

#[derive(Debug)]
pub enum Effect {
    Answer(TicketId, Result<Answer, Refusal>),
    Io(IoId, Io),
    /// The rest is only news, for logs, metrics and the autoscaler.
    Wrote(WriteReport),
    LostReply {
        server: Name,
        why: String,
    },
    Acknowledged {
        server: Arc<Server>,
        outcome: Acknowledgement,
        took: Duration,
    },
    WaitersChanged,
    Stage(Box<Stage>),
}

#[derive(Clone, Debug)]
pub enum Io {
    /// Stores `after`, if and only if the server is still at the version of `before`.
    Write { before: Arc<Server>, after: Arc<Server> },
    /// Reads a server past every cache.
    Read(Name),
}

#[derive(Debug)]
pub enum Reply {
    Written(Result<Version, WriteError>),
    /// The server, or `None` if it does not exist.
    Read(Option<Arc<Server>>),
    ReadFailed,
}

/// After every variant but `Unknown`, it is certain that nothing was written.
#[derive(Debug)]
pub enum WriteError {
    Conflict,
    Gone,
    Busy { why: String, retry_after: Option<Duration> },
    Refused(String),
    Unknown(String),
}

#[derive(Debug)]
pub enum Answer {
    Granted(Grant),
    Released(Release),
    LookedUp(KeyStatus),
    /// What a rule asked for has been stored.
    Written,
}

/// A server that is the caller's, as the caller's actions left it.
#[derive(Debug)]
pub struct Grant {
    pub server: Arc<Server>,
    /// As it was before the actions, which may set any label.
    pub fleet: Option<Text>,
    /// The writes that it took. A replay of an idempotency key, or a dry run, takes none.
    pub writes: u32,
    /// Why it is told without the acknowledgement that its rule asks for.
    pub unacknowledged: Option<Acknowledgement>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Release {
    Done {
        /// As the release leaves it.
        #[serde(with = "as_told")]
        server: Arc<Server>,
        /// Those that were not lowered, since the game may have done so already.
        counters_left: Vec<Text>,
    },
    /// It had been released from the server of this name, which that left in this state.
    Repeated { server: Text, state: State },
    /// The request was still waiting for a server.
    Cancelled,
}

/// After every variant but `InDoubt`, this attempt has taken nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    NoServer,
    /// This replica lets it wait no longer, so it must ask the one that decides.
    Elsewhere,
    Invalid(Problem),
    /// The key was released, and gets no other server.
    Released,
    /// The key's grant left no record of what it added, so it cannot be released.
    Unrecorded,
    Contention(String),
    Unavailable(String),
    Refused(String),
    InDoubt(String),
}

#[derive(Debug)]
pub struct WriteReport {
    pub before: Arc<Server>,
    /// Those that it grants. A write that takes something back has none.
    pub requests: Vec<Arc<Request>>,
    pub outcome: WriteOutcome,
    pub took: Duration,
}

#[derive(Clone, Debug)]
pub enum WriteOutcome {
    Committed {
        /// Callers who left while it was in flight.
        abandoned: usize,
        /// Old keys that made way for its own.
        expired_keys: usize,
        /// Grants to callers with no key who had left, which it took back.
        undone: usize,
        /// Second grants of a key, which it took back.
        duplicates: usize,
    },
    Conflict,
    Gone,
    Busy,
    Refused(String),
    InDoubt(String),
}

impl Grant {
    /// A server as it is, with no write.
    pub(crate) fn of(server: Arc<Server>) -> Self {
        Self { fleet: server.fleet().cloned(), server, writes: 0, unacknowledged: None }
    }
}

impl Refusal {
    pub(crate) fn key_reused() -> Self {
        Self::Invalid(Problem::new("Idempotency-Key", "was already used for a different request"))
    }
}

impl From<&Refusal> for Done {
    fn from(refusal: &Refusal) -> Self {
        match refusal {
            Refusal::Refused(_) => Self::Refused,
            Refusal::InDoubt(_) => Self::Maybe,
            _ => Self::No,
        }
    }
}
