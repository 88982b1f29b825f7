//! All that is known of one key.

use std::{collections::VecDeque, time::Instant};

use muster_model::{EndReason, KeyReceipt, State, Text, Version};

use crate::{
    TicketId,
    ticket::{GrantId, Ticket},
};

#[derive(Default)]
pub(super) struct KeyEntry {
    /// All its grants or, if it has at most one and the watch has shown that, perhaps none.
    pub holdings: Vec<Holding>,
    pub released: Option<Box<Released>>,
    pub ended: Option<Box<Ended>>,
    pub turn: Option<Box<Turn>>,
}

pub(super) struct Ended {
    pub fingerprint: u32,
    pub reason: EndReason,
    pub server: Text,
    pub at: Instant,
}

#[derive(Clone)]
pub(super) struct Holding {
    pub id: GrantId,
    /// It was committed later than this version, and no later than `by`.
    pub after: Version,
    pub by: Version,
    pub is_own: bool,
    /// Only for a duplicate, which it stays even if the earlier grant ends.
    pub take_back_at: Option<Instant>,
}

#[derive(Clone)]
pub(super) struct Released {
    pub receipt: KeyReceipt,
    /// Its name and state. A request that was still waiting had none.
    pub server: Option<(Text, State)>,
    /// From when it is remembered, unless that is because its server lists it.
    pub at: Option<Instant>,
}

pub(super) struct Turn {
    /// It keeps the turn until its write has ended, even if its caller leaves first.
    pub ticket: TicketId,
    pub allocates: bool,
    pub paused: Option<Paused>,
    pub next: VecDeque<Ticket>,
    /// While it waits for its game, those in line wait with it.
    pub line_lasts_until: Option<Instant>,
}

/// A ticket that waits for news of its key.
pub(super) struct Paused {
    pub ticket: Ticket,
    pub until: Instant,
    /// If it waits for this read instead.
    pub read: Option<u64>,
}
