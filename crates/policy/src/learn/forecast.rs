//! What a flow tells the policy.

use std::time::Duration;

/// The demand to expect before a server that is ordered now can be Ready.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Forecast {
    /// Units a second.
    pub rate: f64,
    /// The mean and the variance of the room that will be used up.
    pub mean: f64,
    pub variance: f64,
    pub burstiness: f64,
    pub basis: Basis,
    /// The room that may be lost meanwhile with servers whose matches end.
    pub at_risk: f64,
    /// Whether requests have lately missed while there was room, which they must be unable to use.
    pub is_room_unusable: bool,
    /// In seconds; `None` until a start has been timed.
    pub start_up: Option<f64>,
    /// Whether too little has been seen to remove servers by.
    pub is_learning: bool,
    pub totals: Totals,
    /// How long it holds if nothing happens.
    pub lasts: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Basis {
    /// A rate that has been steady for long enough to be known well.
    #[default]
    SettledRate,
    NewRate,
    /// A surge that came at this time before.
    Memory,
    /// The largest of the batches that keep coming.
    Batches,
}

/// Units since the flow began.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Totals {
    pub taken: f64,
    pub missed: f64,
}
