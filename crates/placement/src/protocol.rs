//! All that passes between a trip and the world.

use std::time::{Duration, Instant};

use muster_model::Text;

/// A position in the trip's stops.
pub type StopId = usize;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Start,
    /// What Redis has for the key, unless it is out of reach.
    OnRecord(Option<Record>),
    Found(StopId, KeyThere),
    /// `is_unsure` says that an earlier call of the same ask was never answered.
    Answered {
        stop: StopId,
        said: Said,
        is_unsure: bool,
    },
    /// With no miss, the cluster may have room now.
    Room(StopId, Option<Miss>),
    /// The time of [`crate::Trip::next_tick`] has come.
    Tick,
    /// The allocator is stopping, so the request waits no longer.
    Close,
}

/// The first five each get one event, unless they are cancelled.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Reads the key's record. Where there is none, it leaves a new [`Record::Begun`].
    Recall,
    /// The same, but if the record is still `replacing`, it first names this cluster. It must not do
    /// so if Redis may have restarted since that was read.
    Record {
        stop: StopId,
        replacing: Record,
    },
    /// Looks the key up. Unless `is_expected`, a cluster that does not know it says so at once.
    Find {
        stop: StopId,
        is_expected: bool,
    },
    Ask(Ask),
    /// Waits until the cluster's answer is no longer `known`. Only with `wants_room` does room
    /// end it. It replaces any such wait for this cluster.
    AwaitRoom {
        stop: StopId,
        known: Option<Miss>,
        wants_room: bool,
    },
    CancelAsk(StopId),
    /// The request counts as a miss in this cluster.
    CountDemand(StopId),
    Done(Verdict),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ask {
    pub stop: StopId,
    pub wait_until: Option<Instant>,
    /// Whether a miss counts as demand there.
    pub counts_miss: bool,
    /// Where the request counts as demand, if that is another cluster.
    pub spilled_from: Option<StopId>,
    pub is_rejoin_only: bool,
}

/// What Redis has for a key.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// An attempt found no record. The number is random, so a record that is lost never comes again.
    Begun(u64),
    ServedBy(Text),
}

/// How a key stands in one cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyThere {
    Allocated,
    Waiting,
    Released,
    Nothing,
    /// The key is another request's.
    Invalid,
    Unreached,
    /// The cluster has no lookup.
    Unsupported,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Said {
    Granted,
    Miss(Miss),
    Released,
    Invalid,
    /// Nothing was allocated.
    Failed,
    InDoubt,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Miss {
    pub growth: Growth,
    pub start_up: Option<Duration>,
}

/// What waiting in a cluster could bring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Growth {
    Grows,
    /// Only a server that is freed.
    Capped,
    /// It lets no request wait, as Agones does not.
    NoWaiting,
    Hopeless,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// With the grant that this cluster last gave or showed.
    Granted(StopId),
    /// No cluster gave a server. The caller is told what each said.
    Refused,
    /// The caller is told what this one said.
    Failed(StopId),
    Released,
    /// Another attempt with the key was served first.
    Raced,
    /// Both have a server for the key, and it is not known which the caller was told of.
    Disputed(StopId, StopId),
}

/// Whether a cluster may have a grant that the caller was not told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stranding {
    /// A wait was ended, perhaps just as it was served.
    Unlikely,
    /// A call had no answer.
    Possible,
}
