//! One request's way through the clusters.
//!
//! A request with a key first finds out whether that has a server (`key`). Then it asks the clusters
//! in turn, and may wait (`asking`). A grant is told once it is known to be the key's only one.

mod asking;
mod key;

use std::{
    mem,
    time::{Duration, Instant},
};

use muster_model::Text;

use crate::{Effect, Event, KeyThere, Said, Stop, StopId, Stranding, Verdict};

pub struct Plan {
    pub stops: Vec<Stop>,
    /// Whether the key is the caller's own, so that other attempts may have it too.
    pub has_key: bool,
    /// The cluster that this replica has told the key of.
    pub remembered: Option<Text>,
    pub wait_until: Option<Instant>,
}

pub struct Trip {
    plan: Plan,
    phase: Phase,
    visits: Vec<Asked>,
    started: Instant,
    now: Instant,
    key: key::Knowledge,
    /// Whether some cluster that can grow has counted it as demand.
    is_counted: bool,
    /// No wait is begun, or looked into again, before this.
    pause_until: Option<Instant>,
    effects: Vec<Effect>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Recalling,
    Finding,
    /// Between calls, or waiting with no cluster that lets it.
    Choosing,
    Asking {
        stop: StopId,
        since: Instant,
    },
    Waiting(StopId),
    /// The wait there has been ended, and may have been served.
    Leaving(StopId),
    /// Redis is being asked about this cluster's grant.
    Recording(StopId),
    /// Redis cannot settle a race, so the other clusters must show no grant before this one's is told.
    Verifying(StopId),
    Done(Verdict),
}

/// What has passed with one cluster.
#[derive(Clone, Default)]
struct Asked {
    said: Option<Said>,
    /// Whether it may have room that it lacked when it was asked.
    has_news: bool,
    /// How long it takes to answer.
    took: Duration,
    found: Option<KeyThere>,
    is_finding: bool,
    /// Whether room ends the watch that is under way, if one is.
    watch: Option<bool>,
    stranding: Option<Stranding>,
}

impl Trip {
    pub fn new(plan: Plan, now: Instant) -> Self {
        Self {
            phase: Phase::Choosing,
            visits: vec![Asked::default(); plan.stops.len()],
            started: now,
            now,
            key: key::Knowledge::default(),
            is_counted: false,
            pause_until: None,
            effects: Vec::new(),
            plan,
        }
    }

    pub fn stops(&self) -> &[Stop] {
        &self.plan.stops
    }

    pub fn step(&mut self, event: Event, now: Instant) -> Vec<Effect> {
        self.now = now;
        match event {
            Event::Start if self.plan.has_key => {
                self.phase = Phase::Recalling;
                self.effects.push(Effect::Recall);
            }
            Event::Start | Event::Tick => {}
            Event::OnRecord(record) => self.on_record(record),
            Event::Found(stop, found) => self.found(stop, found),
            Event::Answered { stop, said, is_unsure } => self.answered(stop, said, is_unsure),
            Event::Room(stop, miss) => self.room(stop, miss),
            Event::Close => self.close(),
        }
        self.advance();
        mem::take(&mut self.effects)
    }

    /// The clusters that may have a grant which the caller has not been told of, if it ends now.
    pub fn leftovers(&self) -> impl Iterator<Item = (StopId, Stranding)> {
        let stranding = |stop: StopId| match self.phase {
            Phase::Done(Verdict::Granted(told)) if told == stop => None,
            Phase::Asking { stop: asked, .. } if asked == stop => Some(Stranding::Possible),
            Phase::Waiting(home) if home == stop => {
                self.visits[stop].stranding.or(Some(Stranding::Unlikely))
            }
            _ => self.visits[stop].stranding,
        };
        self.ids().filter_map(move |stop| Some((stop, stranding(stop)?)))
    }

    fn ids(&self) -> std::ops::Range<StopId> {
        0..self.visits.len()
    }

    fn note_stranding(&mut self, stop: StopId, stranding: Stranding) {
        self.visits[stop].stranding = self.visits[stop].stranding.max(Some(stranding));
    }

    fn end(&mut self, verdict: Verdict) {
        self.phase = Phase::Done(verdict);
        self.effects.push(Effect::Done(verdict));
    }
}
