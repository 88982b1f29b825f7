//! The step in which demand is counted.

use jiff::Timestamp;

/// The slots in a span.
pub(crate) const SLOTS: usize = 16;

/// What happened to a Fleet's room in one slot, in units.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot {
    pub seconds: f64,
    /// The part of that time in which there was no room.
    pub full: f64,
    /// Taken from room that was waiting for it.
    pub taken: f64,
    /// Taken as soon as there was room again.
    pub taken_late: f64,
    pub missed: f64,
    /// Those of them that are known to be no retry.
    pub first_misses: f64,
    /// At its end.
    pub in_use: f64,
    /// How many more wait than in the slot before.
    pub more_waiting: f64,
    /// How often the last of the room was taken.
    pub ran_out: f64,
    pub returned: f64,
    pub lost: f64,
    pub lost_squared: f64,
}

/// When a slot ended.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// Since the flow began.
    pub seconds: f64,
    pub time: Timestamp,
    pub span: f64,
}
