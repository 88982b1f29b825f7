//! All that passes between the desk and the world.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{
    Acknowledgement, EndReason, KeyPhase, KeyReceipt, Name, Problem, ReplicaId, RequestPriority,
    Server, State, Text, Uid, Version, rule::Rulebook,
};
use muster_rules::{Done, RuleWrite};
use muster_selection::Request;

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub replica: ReplicaId,
    pub max_waiters: usize,
    /// The most writes in flight.
    pub max_writes: usize,
    /// Whether requests for seats on one server may share a write, where no rule says.
    pub share_writes: bool,
    /// Whether replicas tell each other of things: [`Io::Claim`] and [`KeyNews`].
    pub claims: bool,
    /// Whether a game's own writes can lose to grants, so that a busy server must be rested.
    pub rests: bool,
    /// It writes nothing of its own accord.
    pub is_dry_run: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TicketId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IoId(pub(crate) u64);

/// A request, with what its caller adds to it.
#[derive(Clone, Debug, Default)]
pub struct Order {
    pub request: Arc<Request>,
    pub key: Option<KeyReceipt>,
    pub wait_until: Option<Instant>,
    /// When its caller stops listening.
    pub deadline: Option<Instant>,
    /// Picks and answers, and writes nothing. If it waits, it is no demand.
    pub is_dry_run: bool,
    /// Annotations about this one allocation, such as who made it. Each is stored after its stamp.
    pub notes: Vec<(&'static str, Text)>,
    /// With this, each of its stages is reported as [`Effect::Stage`].
    pub span: Option<SpanId>,
}

/// Asks where a key stands.
#[derive(Clone, Debug)]
pub struct Lookup {
    pub namespace: Text,
    pub key: KeyReceipt,
    /// Until then, it is answered only by a change. Even a time that has passed does away with the
    /// moment that an unknown key is given to show.
    pub wait_until: Option<Instant>,
    /// What the change is from, if not from how the key stands now.
    pub seen: Option<KeyPhase>,
}

#[derive(Clone, Debug)]
pub enum KeyStatus {
    Unknown,
    Waiting,
    Allocated(Arc<Server>),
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

/// A span of a distributed trace.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    Claim { server: Text, is_won: bool },
    Write { server: Text, outcome: WriteOutcome, callers: usize },
}

#[derive(Debug)]
pub enum Event {
    Order(TicketId, Order),
    /// Takes back what this request was granted with this key. An unknown key is `NoServer`.
    Release(TicketId, Arc<Request>, KeyReceipt),
    Lookup(TicketId, Lookup),
    /// Its answer is `NoServer` if the reason for it has passed.
    RuleWrite(TicketId, RuleWrite),
    Rules(Arc<Rulebook>),
    /// From another replica.
    Heard(KeyNews),
    /// The highest priority that waits for each of these Fleets at another replica.
    WaitingElsewhere(Vec<(Name, RequestPriority)>),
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
    /// Releases the waiters, and lets no more wait.
    Close,
}

#[derive(Debug)]
pub enum Effect {
    Answer(TicketId, Result<Answer, Refusal>),
    Io(IoId, Io),
    /// Gives up the claim on a version that was not written after all.
    Unclaim(Arc<Server>),
    /// For the other replicas. It may be lost.
    Announce(KeyNews),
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
    /// Claims this version of the server.
    Claim(Arc<Server>),
}

/// How a release or a lookup reaches a request that is at another replica.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum KeyNews {
    /// The sender knows of no grant of this key.
    ReleaseWanted(KeyReceipt),
    /// Its request was waiting, and has been ended.
    WaitEnded(KeyReceipt),
    /// It has a server, or is about to.
    InUse(KeyReceipt),
    /// The sender knows nothing of this key, and has been asked.
    LookupWanted(KeyReceipt),
    Waiting(KeyReceipt),
}

#[derive(Debug)]
pub enum Reply {
    Written(Result<Version, WriteError>),
    /// The server, or `None` if it does not exist.
    Read(Option<Arc<Server>>),
    ReadFailed,
    Claimed(Claimed),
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
pub enum Claimed {
    Yes,
    /// Claims cannot be reached. None is needed for safety, so the write goes ahead.
    Unknown,
    ByAnother(Option<ReplicaId>),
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

#[derive(Clone, Debug)]
pub enum Release {
    Done {
        /// As the release leaves it.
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
    Invalid(Problem),
    /// The key was released, and gets no other server.
    Released,
    /// The key's grant left no record of what it added, so it cannot be released.
    Unrecorded,
    Contention(&'static str),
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

    pub fn shutting_down() -> Self {
        Self::Unavailable("this allocator is shutting down; try again".into())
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
