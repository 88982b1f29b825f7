//! The tickets that have picked one server, and the state of its one write.

use std::{
    collections::VecDeque,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{Backoff, Server, Text, WriteReceipt};
use muster_selection::Seated;

use crate::{
    Io,
    limits::{BACKOFF, STALL},
    ticket::Ticket,
};

pub(super) struct Lane {
    /// The latest committed state; `None` once the server is gone.
    pub base: Option<Arc<Server>>,
    pub queue: VecDeque<Queued>,
    pub state: LaneState,
    pub backoff: Backoff,
    /// From when its pending writes count as going nowhere, unless one is committed first.
    pub stalls_at: Instant,
    /// Since when the index has shown the server as something that the queue may not make of it.
    pub outdated_since: Option<Instant>,
    pub abandoned: Option<Abandoned>,
    /// How long writes were thought to take when its tickets joined.
    pub expected_write_time: Duration,
}

/// Every grant of a server since it was Ready has been abandoned by its caller.
pub(super) struct Abandoned {
    pub ready: Arc<Server>,
    /// The `last-allocated` of the latest.
    pub stamp: Option<Text>,
}

pub(super) struct Queued {
    pub ticket: Ticket,
    /// The position of the selector that picked this server; `None` when taking a grant back.
    pub selector: Option<usize>,
}

pub(super) enum LaneState {
    /// In line for a slot. The batch is formed only when its turn comes, so that it has all who
    /// came meanwhile and none who left.
    InLine,
    Writing(Batch),
    /// The write's reply was lost.
    Settling(Batch, Settling),
    /// The API server turned the write away. The lane keeps its slot, so that others slow down too.
    BackingOff {
        until: Instant,
    },
    /// It is left to its game.
    Resting {
        until: Instant,
    },
    /// Someone else has changed the server, and the result has not been seen yet.
    Held(Hold),
}

pub(super) struct Batch {
    pub before: Arc<Server>,
    pub after: Arc<Server>,
    pub receipt: WriteReceipt,
    pub members: Vec<Member>,
    pub started: Instant,
    /// Whether the watch has withdrawn the server since. If it is back, the cluster was restored,
    /// and the versions that this write knows of mean nothing any more.
    pub is_orphaned: bool,
}

pub(super) struct Member {
    pub queued: Queued,
    pub seated: Seated,
}

pub(super) struct Settling {
    pub why: String,
    pub step: SettleStep,
    pub pending: Pending,
    pub backoff: Backoff,
    pub ends: Instant,
}

#[derive(Clone, Copy)]
pub(super) enum SettleStep {
    Resend,
    Read,
}

/// What something that retries is waiting for.
#[derive(Clone, Copy)]
pub(super) enum Pending {
    Reply(u64),
    Pause { until: Instant },
}

pub(super) struct Hold {
    /// Tickets that have nowhere better to go.
    pub parked: Vec<Ticket>,
    pub check_at: Instant,
    /// When the server is read, even for nobody.
    pub ends: Instant,
    pub read: Option<u64>,
}

impl Lane {
    pub fn new(base: Arc<Server>, expected_write_time: Duration, now: Instant) -> Self {
        Self {
            base: Some(base),
            queue: VecDeque::new(),
            state: LaneState::InLine,
            backoff: BACKOFF,
            stalls_at: now + STALL,
            outdated_since: None,
            abandoned: None,
            expected_write_time,
        }
    }

    /// A higher priority goes ahead, unless it picked the server for what those ahead will make of it.
    pub fn position_for(&self, Queued { ticket, selector }: &Queued) -> usize {
        // A busy server's queue never empties, and would outlast a rule's reason.
        if ticket.is_rule() {
            return 0;
        }
        let is_lower = |ahead: &&Queued| {
            ahead.ticket.allocates() && ahead.ticket.request().priority < ticket.request().priority
        };
        let lower = self.queue.iter().rev().take_while(is_lower).count();
        let picked_by = selector.and_then(|position| ticket.request().selectors.get(position));
        let fits_now = || {
            picked_by.zip(self.base.as_ref()).is_some_and(|(selector, base)| {
                selector.matches(base) && ticket.request().fits(base)
            })
        };
        self.queue.len() - if lower > 0 && fits_now() { lower } else { 0 }
    }

    pub fn is_held(&self) -> bool {
        matches!(self.state, LaneState::Held(_))
    }

    pub fn has_parked(&self) -> bool {
        matches!(&self.state, LaneState::Held(hold) if !hold.parked.is_empty())
    }

    pub fn is_writing(&self) -> bool {
        matches!(self.state, LaneState::Writing(_) | LaneState::Settling(..))
    }

    /// The write that is in flight.
    pub fn batch_mut(&mut self) -> Option<&mut Batch> {
        match &mut self.state {
            LaneState::Writing(batch) | LaneState::Settling(batch, _) => Some(batch),
            _ => None,
        }
    }

    /// The caller gives the lane its next state.
    pub fn take_state(&mut self) -> LaneState {
        mem::replace(&mut self.state, LaneState::InLine)
    }

    /// When the state has something to do, if no reply comes first.
    pub fn due(&self) -> Option<Instant> {
        match &self.state {
            LaneState::InLine | LaneState::Writing(_) => None,
            LaneState::Settling(_, settling) => Some(settling.pending.due(settling.ends)),
            LaneState::BackingOff { until } | LaneState::Resting { until } => Some(*until),
            LaneState::Held(hold) => Some(hold.check_at),
        }
    }
}

impl Queued {
    pub fn taking_back(ticket: Ticket) -> Self {
        Self { ticket, selector: None }
    }
}

impl Batch {
    pub fn write(&self) -> Io {
        Io::Write { before: self.before.clone(), after: self.after.clone() }
    }

    /// The `last-allocated` that the write leaves.
    pub fn last_allocated(&self) -> Option<&Text> {
        self.members.last()?.seated.after.last_allocated()
    }

    pub fn tickets(&self) -> impl Iterator<Item = &Ticket> {
        self.members.iter().map(|member| &member.queued.ticket)
    }

    pub fn tickets_mut(&mut self) -> impl Iterator<Item = &mut Ticket> {
        self.members.iter_mut().map(|member| &mut member.queued.ticket)
    }

    pub fn into_tickets(self) -> impl Iterator<Item = Ticket> {
        self.members.into_iter().map(|member| member.queued.ticket)
    }
}

impl Pending {
    /// When the pause ends, or else the whole attempt.
    pub fn due(self, ends: Instant) -> Instant {
        match self {
            Self::Reply(_) => ends,
            Self::Pause { until } => until.min(ends),
        }
    }
}
