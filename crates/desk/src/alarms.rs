//! When a part must look at something again. An alarm says only when: the part knows whether anything
//! is still due.

use std::{collections::BTreeSet, time::Instant};

pub(crate) struct Alarms<T>(BTreeSet<(Instant, T)>);

impl<T> Default for Alarms<T> {
    fn default() -> Self {
        Self(BTreeSet::new())
    }
}

impl<T: Ord> Alarms<T> {
    pub fn set(&mut self, at: Instant, about: T) {
        self.0.insert((at, about));
    }

    pub fn clear(&mut self, at: Instant, about: T) {
        self.0.remove(&(at, about));
    }

    pub fn first(&self) -> Option<Instant> {
        self.0.first().map(|(at, _)| *at)
    }

    pub fn take_due(&mut self, now: Instant) -> Option<T> {
        self.first().filter(|at| *at <= now)?;
        self.0.pop_first().map(|(_, about)| about)
    }
}
