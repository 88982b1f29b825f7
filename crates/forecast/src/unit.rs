//! What a buffer is made of: whole servers, or room for parties.

use std::fmt;

use muster_fleet::{Happened, ServerEvent};
use muster_model::{FleetDemand, Server, State, TallyKind, Text};

#[derive(Clone, Debug, PartialEq)]
pub enum Unit {
    Servers,
    /// One unit is room for `party` players on one server.
    Seats {
        kind: TallyKind,
        key: Text,
        party: i64,
    },
}

/// How the room in a Fleet changed, in units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shift {
    /// Used up, so that a new server must make up for it.
    Taken(i64),
    /// Given back by a server that was already running.
    Returned(i64),
    /// Left unused on a server whose match has ended.
    Lost(i64),
    /// Added or removed by scaling.
    Scaled(i64),
}

/// Keeps sums of room far from overflowing, whatever capacity a game sets.
const MOST_ROOM: i64 = 1 << 32;

impl Unit {
    /// The seats in one unit; 1 for a whole server.
    pub fn size(&self) -> i64 {
        match self {
            Self::Servers => 1,
            Self::Seats { party, .. } => *party,
        }
    }

    /// The units that a server could give now.
    pub fn room(&self, server: &Server) -> i64 {
        match self {
            Self::Servers => server.is(State::Ready).into(),
            Self::Seats { kind, key, party } => {
                let seats = server.tally(*kind, key).filter(|_| server.is_allocatable());
                seats.map_or(0, |seats| (seats.available() / party).clamp(0, MOST_ROOM))
            }
        }
    }

    /// The units that these requests ask for.
    pub fn needed_by(&self, demand: &FleetDemand) -> i64 {
        match self {
            Self::Servers => demand.requests.into(),
            Self::Seats { kind, key, party } => {
                let seats = demand.seats(*kind, key).clamp(0, MOST_ROOM);
                (seats + party - 1) / party
            }
        }
    }

    /// The units of a server that are in use.
    pub(crate) fn in_use(&self, server: &Server) -> i64 {
        match self {
            _ if !server.is_protected() => 0,
            Self::Servers => 1,
            Self::Seats { kind, key, party } => server
                .tally(*kind, key)
                .map_or(0, |seats| (seats.count / party).clamp(0, MOST_ROOM)),
        }
    }

    /// How an event changes one of the two.
    pub(crate) fn change(&self, of: fn(&Self, &Server) -> i64, event: &ServerEvent) -> i64 {
        let [before, after] =
            [&event.before, &event.after].map(|server| server.as_ref().map_or(0, |s| of(self, s)));
        after - before
    }

    pub(crate) fn shift(&self, event: &ServerEvent) -> Shift {
        use Happened::*;
        match (event.happened, self.change(Self::room, event)) {
            (Taken, change) if event.server().is_some_and(|s| s.spilled_from().is_some()) => {
                Shift::Scaled(change)
            }
            (Taken | Played, change @ ..=-1) => Shift::Taken(-change),
            (Lost | Returned, change @ ..=-1) => Shift::Lost(-change),
            (Taken | Played | Returned, change @ 1..) => Shift::Returned(change),
            (_, change) => Shift::Scaled(change),
        }
    }
}

/// Its name in a stored memory.
impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Servers => f.write_str("servers"),
            Self::Seats { kind, key, party } => write!(f, "{kind}/{key}/{party}"),
        }
    }
}
