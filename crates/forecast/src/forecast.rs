//! What the policy is told.

use std::time::Duration;

use crate::{Parameters, erlang};

/// The demand to expect before a server that is ordered now can be Ready.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    /// Units a second.
    pub rate: f64,
    /// The mean and the variance of the room that will be used up.
    pub mean: f64,
    pub(crate) variance: f64,
    /// What chance adds to that during a wait for a node.
    pub(crate) node_variance: f64,
    /// The growth that would be planned for, had the Fleet ever waited for a node.
    pub(crate) unplanned_growth: f64,
    /// The size of peaks that keep coming, and the share of demand that they would cost.
    pub(crate) peaks: Option<(f64, f64)>,
    /// The same of all that is in use at peaks which nodes come too late for, and what is in use now.
    pub(crate) node_peaks: Option<(f64, f64)>,
    pub(crate) in_use: f64,
    pub burstiness: f64,
    pub basis: Basis,
    /// The room that may be lost meanwhile with servers whose matches end.
    pub at_risk: f64,
    /// Whether requests have lately missed while there was room, which they must be unable to use.
    pub is_room_unusable: bool,
    /// In seconds; `None` until a start has been timed.
    pub start_up: Option<f64>,
    /// The wait for a node that it covers as well, in seconds.
    pub node_wait: Option<f64>,
    /// Whether too little has been seen to remove servers by.
    pub is_learning: bool,
    /// How long it holds if nothing happens.
    pub lasts: Duration,
    pub(crate) totals: Totals,
    pub(crate) parameters: &'static Parameters,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// A rate that has been steady for long enough to be known well.
    SettledRate,
    NewRate,
    /// A surge that came at this time before.
    Memory,
}

/// Units since the flow began.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Totals {
    pub taken: f64,
    pub missed: f64,
}

impl Forecast {
    pub(crate) fn new(parameters: &'static Parameters) -> Self {
        Self {
            rate: 0.0,
            mean: 0.0,
            variance: 0.0,
            node_variance: 0.0,
            unplanned_growth: 0.0,
            peaks: None,
            node_peaks: None,
            in_use: 0.0,
            burstiness: 1.0,
            basis: Basis::SettledRate,
            at_risk: 0.0,
            is_room_unusable: false,
            start_up: None,
            node_wait: None,
            is_learning: false,
            lasts: Duration::ZERO,
            totals: Totals::default(),
            parameters,
        }
    }

    pub(crate) fn spread(&self) -> f64 {
        self.variance + if self.node_wait.is_some() { self.node_variance } else { 0.0 }
    }

    /// The same with no margin for chance during a wait for a node.
    pub fn on_present_nodes(&self) -> Self {
        Self { node_variance: 0.0, ..*self }
    }

    /// The same with all that may be needed by the time that a node can come.
    pub fn on_new_nodes(&self) -> Self {
        let node_wait = self.node_wait.or(Some(self.parameters.assumed_node_wait));
        Self { mean: self.mean + self.unplanned_growth, node_wait, ..*self }
    }

    /// The buffer that peaks need, if they would cost more than the miss rate.
    pub fn units_for_peaks(&self, miss_rate: f64) -> i128 {
        let for_one = |peaks: Option<(f64, f64)>, in_use: f64| {
            let costly = peaks.filter(|(_, share)| *share > miss_rate);
            costly.map_or(0, |(peak, share)| {
                ((peak - in_use) * (1.0 - miss_rate / share).sqrt()).ceil() as i128
            })
        };
        let ready = for_one(self.peaks, 0.0);
        ready.max(for_one(self.node_peaks, self.in_use))
    }

    /// The buffer that meets a miss rate.
    ///
    /// Erlang B holds for requests that come one at a time. Demand with more variance needs the margin
    /// of a smaller load made of larger requests, which is Hayward's approximation.
    pub fn units_for(&self, miss_rate: f64) -> i128 {
        if self.spread() <= 0.0 {
            return self.mean.ceil() as i128;
        }
        let load = self.spread() / self.burstiness.powi(2);
        let margin = self.burstiness * (erlang::places(load, miss_rate) - load);
        (self.mean + margin).max(self.mean * (1.0 - miss_rate)).ceil().max(1.0) as i128
    }
}
