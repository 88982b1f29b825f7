//! The model of a Fleet. Times are in seconds from the trace's start.
//!
//! Its controller acts at once. A server that has played a match is replaced, and a scale-down takes
//! the newest starting servers first, and then Ready ones.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

/// The spread of start-up times and match lengths, as the σ of their logarithms.
const SPREAD: f64 = 0.2;

/// Durations that are log-normal around a mean.
pub(crate) struct Durations {
    mean: f64,
    rng: fastrand::Rng,
    /// Normal deviates are drawn in pairs.
    spare: Option<f64>,
}

impl Durations {
    pub fn new(mean: f64, seed: u64) -> Self {
        Self { mean, rng: fastrand::Rng::with_seed(seed), spare: None }
    }

    pub fn draw(&mut self) -> f64 {
        let normal = self.spare.take().unwrap_or_else(|| {
            let radius = (-2.0 * (1.0 - self.rng.f64()).ln()).sqrt();
            let (sine, cosine) = (std::f64::consts::TAU * self.rng.f64()).sin_cos();
            self.spare = Some(radius * sine);
            radius * cosine
        });
        self.mean * (SPREAD * normal - SPREAD * SPREAD / 2.0).exp()
    }

    /// What is left of one that is under way.
    pub fn draw_rest(&mut self) -> f64 {
        self.draw() * self.rng.f64()
    }
}

/// A time that can be ordered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Micros(i64);

impl Micros {
    fn of(seconds: f64) -> Self {
        Self((seconds * 1e6) as i64 + 1)
    }

    fn seconds(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

pub(crate) struct ModelFleet {
    size: usize,
    pub ready: usize,
    pub starting: usize,
    /// Servers created so far, which also numbers them.
    pub created: u64,
    match_ends: BinaryHeap<Reverse<Micros>>,
    /// When each server turns Ready, with its number. Removed ones stay here until then.
    start_ends: BinaryHeap<Reverse<(Micros, u64)>>,
    /// When each of the latest servers was created, or `None` if it is starting no more.
    starts: VecDeque<Option<f64>>,
    start_ups: Durations,
}

impl ModelFleet {
    pub fn new(match_ends: impl IntoIterator<Item = f64>, start_ups: Durations) -> Self {
        let match_ends =
            BinaryHeap::from_iter(match_ends.into_iter().map(|at| Reverse(Micros::of(at))));
        Self {
            size: match_ends.len(),
            ready: 0,
            starting: 0,
            created: 0,
            match_ends,
            start_ends: BinaryHeap::new(),
            starts: VecDeque::new(),
            start_ups,
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn allocated(&self) -> usize {
        self.match_ends.len()
    }

    pub fn servers(&self) -> usize {
        self.allocated() + self.ready + self.starting
    }

    pub fn next_match_end(&self) -> Option<f64> {
        self.match_ends.peek().map(|Reverse(at)| at.seconds())
    }

    pub fn next_start_end(&self) -> Option<f64> {
        self.start_ends.peek().map(|Reverse((at, _))| at.seconds())
    }

    /// Grows to `size` with servers that are Ready already.
    pub fn fill(&mut self, size: usize) {
        self.ready += size.saturating_sub(self.servers());
        self.size = size;
    }

    /// Takes a Ready server for a match that ends at `until`.
    pub fn allocate(&mut self, until: f64) {
        self.ready -= 1;
        self.match_ends.push(Reverse(Micros::of(until)));
    }

    pub fn end_match(&mut self, now: f64) {
        self.match_ends.pop();
        self.create_missing(now);
    }

    /// Returns how long the server took, unless it was removed meanwhile.
    pub fn end_start(&mut self, now: f64) -> Option<f64> {
        let Reverse((_, number)) = self.start_ends.pop()?;
        let oldest = self.created - self.starts.len() as u64;
        let created = self.starts.get_mut(number.checked_sub(oldest)? as usize)?.take()?;
        while self.starts.pop_front_if(|start| start.is_none()).is_some() {}
        self.starting -= 1;
        self.ready += 1;
        Some(now - created)
    }

    /// Returns how many Ready servers that removed.
    pub fn resize(&mut self, size: usize, now: f64) -> usize {
        self.size = size;
        self.create_missing(now);
        let surplus = self.servers().saturating_sub(size);
        let cancelled = surplus.min(self.starting);
        for start in self.starts.iter_mut().rev().filter(|start| start.is_some()).take(cancelled) {
            *start = None;
        }
        self.starting -= cancelled;
        let removed = (surplus - cancelled).min(self.ready);
        self.ready -= removed;
        removed
    }

    fn create_missing(&mut self, now: f64) {
        while self.servers() < self.size {
            self.start_ends.push(Reverse((Micros::of(now + self.start_ups.draw()), self.created)));
            self.starts.push_back(Some(now));
            self.starting += 1;
            self.created += 1;
        }
    }
}
