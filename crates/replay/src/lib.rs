//! A scaler's real step against a model of a Fleet, on a virtual clock.
//!
//! `fleet` is the model: servers that start, are taken and end. `scaler` shows it to the step,
//! and `run` moves the clock. `report` keeps the score, and `plot` draws it.

mod booting;
mod durations;
mod fleet;
mod plot;
mod report;
mod run;
mod scaler;

use std::{num::NonZeroU32, time::Duration};

use muster_model::{
    Fleet,
    scaler::{Scaler, ScalerKind},
};
use muster_nodes::Terms;
use muster_policy::Parameters;
use muster_trace::Game;
pub use plot::plot;
pub use report::Report;
pub use run::replay;

/// The most that one replay takes on.
const MOST_SERVERS: i32 = 1_000_000;
const MOST_REQUESTS: f64 = 1e9;
const LONGEST_TRACE: Duration = Duration::from_hours(24 * 366 * 20);

/// What is assumed of the game and its callers.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub game: Game,
    /// The mean time from a server's getting a node until it is Ready.
    pub start_up: Duration,
    /// How many servers can start at once before they slow each other.
    pub starts_at_once: Option<NonZeroU32>,
    pub nodes: Option<Terms>,
    /// The first Fleet has just so many nodes, which are always there.
    pub fixed_nodes: Option<NonZeroU32>,
    /// How long a request waits for a server before it is refused.
    pub wait: Duration,
    /// Whether the scaler hears of misses and waiting requests, as it does through Redis.
    pub hears_demand: bool,
    /// Whether the allocator can tell a miss from a retry, by its key or its players.
    pub has_keys: bool,
    pub seed: u64,
    pub adaptive: &'static Parameters,
}

/// A scaler to try.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub name: &'a str,
    pub scaler: &'a Scaler,
    /// Gives the template's labels, which a selector needs.
    pub fleet: Option<&'a Fleet>,
    /// Agones' acts only once a `sync`, and hears of no demand.
    pub kind: ScalerKind,
}
