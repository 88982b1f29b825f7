//! Keeps replicas apart, with or without Redis.
//!
//! Receipts and claims show which other replicas are writing. After a collision, each prefers the
//! servers whose uid hashes to its own place among them, so they stop racing for the same one.

use std::{
    collections::BTreeMap,
    hash::BuildHasher,
    iter,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::quality::FixedState;
use muster_model::{ReplicaId, Server};

use crate::keys::FENCE;

/// How long a replica counts as a rival after its last write was seen.
const ACTIVE: Duration = Duration::from_secs(2);
/// Spreading ends when this long has passed with no collision and no writes side by side.
const SPREAD: Duration = Duration::from_secs(2);
/// How far down the order a pick may go, which bounds the harm to packing.
const WINDOW: usize = 256;

pub(super) struct Rivals {
    own: ReplicaId,
    seen: BTreeMap<ReplicaId, Instant>,
    conflicted: Option<Instant>,
}

impl Rivals {
    pub fn new(own: ReplicaId) -> Self {
        Self { own, seen: BTreeMap::new(), conflicted: None }
    }

    pub fn notice(&mut self, old: &Server, new: &Server, now: Instant) {
        if let Some(write) = new.receipts.writes().last()
            && old.receipts.writes().last() != Some(write)
            && ![self.own, FENCE].contains(&write.replica)
        {
            self.meet(write.replica, now);
        }
    }

    pub fn collide(&mut self, with: Option<ReplicaId>, now: Instant) {
        with.inspect(|rival| self.meet(*rival, now));
        self.conflicted = Some(now);
    }

    /// Keeps the spreading on while the load lasts that would make for collisions again.
    pub fn still_busy(&mut self, now: Instant) {
        if self.is_spreading(now) && self.active(now).next().is_some() {
            self.conflicted = Some(now);
        }
    }

    fn is_spreading(&self, now: Instant) -> bool {
        self.conflicted.is_some_and(|at| now - at <= SPREAD)
    }

    fn meet(&mut self, rival: ReplicaId, now: Instant) {
        self.seen.retain(|_, at| now - *at < ACTIVE);
        self.seen.insert(rival, now);
    }

    /// Whether a replica that is writing now has written this server.
    pub fn share(&self, server: &Server, now: Instant) -> bool {
        self.active(now).any(|rival| server.receipts.writes().iter().any(|w| w.replica == rival))
    }

    /// `best`, or one of the equally good `others` that is this replica's to take.
    pub fn spread<'a>(
        &self,
        best: &'a Arc<Server>,
        others: impl Iterator<Item = &'a Arc<Server>>,
        now: Instant,
    ) -> &'a Arc<Server> {
        if !self.is_spreading(now) {
            return best;
        }
        let replicas = self.active(now).count() as u64 + 1;
        let place = self.active(now).filter(|rival| *rival < self.own).count() as u64;
        let mut last = best;
        let mut window =
            iter::once(best).chain(others).take(WINDOW).inspect(|server| last = server);
        let mine = window.find(|s| FixedState::default().hash_one(&s.meta.uid) % replicas == place);
        // With none of its own in reach, the farthest is the one that a rival is least likely on.
        mine.unwrap_or(last)
    }

    fn active(&self, now: Instant) -> impl Iterator<Item = ReplicaId> {
        self.seen.iter().filter(move |(_, at)| now - **at < ACTIVE).map(|(rival, _)| *rival)
    }
}
