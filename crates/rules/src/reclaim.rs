//! Which abandoned servers and seats are taken back now, and which are spared.

use std::{cmp::Reverse, collections::BTreeSet, mem, sync::Arc, time::Duration};

use jiff::Timestamp;
use muster_model::{
    Now, Server, State, Text,
    rule::{NextReclaim, Period, Reclaim, Reclaims, Rule},
};

use crate::{Action, RuleContext, RuleWrite, clocks::Clocks, emptied::Emptied, pace::Pace};

/// How long a player who has joined may take to show: Agones' sidecar gathers a game's changes for
/// a second, and its write may then take 2.5 s to land.
const TIME_TO_SHOW: Duration = Duration::from_secs(4);
/// The most servers whose seats one pass frees.
const MOST_SEAT_WRITES: usize = 64;
/// The most servers whose time the status gives.
const MOST_ANNOUNCED: usize = 100;
/// Past this many, a build is forgotten when it has no servers.
const MOST_BUILDS: usize = 16;

pub(crate) struct Reclaimer {
    pub rule: Reclaim,
    /// The builds that have been seen to report a player.
    reporting: BTreeSet<Text>,
    pace: Pace,
    emptied: Emptied,
    /// Whether the last runner of this very spec was sparing servers that emptied together.
    inherits_emptied: bool,
}

#[derive(Default)]
pub(crate) struct Reclaiming {
    pub writes: Vec<RuleWrite>,
    pub rehearsed: Vec<RuleWrite>,
    pub empty: u32,
    pub emptied_together: u32,
    pub unreported: u32,
    /// Those whose time is up, and that are spared.
    pub due_servers: u32,
    pub due_seats: u32,
    pub next: Vec<NextReclaim>,
    pub over_pace: u32,
    pub refused: u32,
    /// The builds that would be reclaimed from, had they ever reported a player.
    pub silent_builds: BTreeSet<Text>,
    /// What the next runner needs.
    pub reporting_builds: Vec<Text>,
    pub occupancy: String,
    pub recent: Vec<Reclaims>,
}

impl Reclaimer {
    pub fn new(Rule { meta, spec, status }: &Rule) -> Self {
        Self {
            rule: spec.reclaim.clone().unwrap_or_default(),
            reporting: BTreeSet::new(),
            pace: Pace::default(),
            emptied: Emptied::default(),
            inherits_emptied: status.emptied_together > 0
                && status.observed_generation == meta.generation,
        }
    }

    pub fn see(&mut self, old: Option<&Clocks>, new: &Clocks) {
        if self.shows_a_player(&new.server) {
            self.reporting.insert(new.server.build_or_none());
            if old.is_some_and(|old| !self.shows_a_player(&old.server)) {
                self.emptied.note_player();
            }
        }
    }

    /// Whether the server may have players that it cannot show.
    pub fn is_blind_to(&self, Clocks { server, .. }: &Clocks, context: &RuleContext) -> bool {
        context.nodes.is_dead(&server.status.node_name) || self.emptied.spares(&server.meta.uid)
    }

    /// One of the shutdowns of the last pass was certainly not made.
    pub fn give_one_back(&mut self) {
        self.pace.give_one_back();
    }

    pub fn reclaim(
        &mut self,
        servers: &mut [&mut Clocks],
        context: &RuleContext,
        now: Now,
    ) -> Reclaiming {
        let occupancy = self.rule.occupancy.as_ref().map(ToString::to_string).unwrap_or_default();
        self.recall(servers, &occupancy, context, now);
        let mut found = Reclaiming {
            occupancy,
            emptied_together: self.emptied.count(),
            ..Reclaiming::default()
        };
        let (mut shutdowns, mut seatings, mut allocated) = (Vec::new(), Vec::new(), 0);
        for clocks in servers.iter_mut().filter(|clocks| clocks.server.is(State::Allocated)) {
            allocated += 1;
            found.empty += u32::from(clocks.empty_for(now).is_some());
            found.unreported += u32::from(self.is_unreported(clocks, now));
            found.next.extend(self.next_reclaim(clocks, context));
            let Some((overdue, write)) = self.due(clocks, context, now) else { continue };
            if write.action != Action::ReclaimOld
                && !self.reporting.contains(&clocks.server.build_or_none())
            {
                found.spare(&write);
                found.silent_builds.insert(clocks.server.build_or_none());
            } else if self.rule.dry_run {
                found.spare(&write);
                found.rehearsed.extend(is_news(clocks, write.action).then_some(write));
            } else if clocks.is_backing_off(now) {
                found.spare(&write);
                found.refused += 1;
            } else if let Action::FreeSeats(_) = write.action {
                seatings.push(write);
            } else {
                shutdowns.push((Reverse(overdue), write));
            }
        }
        found.next.sort();
        found.next.truncate(MOST_ANNOUNCED);
        shutdowns.sort_by_key(|(overdue, _)| *overdue);
        let mut shutdowns = Vec::from_iter(shutdowns.into_iter().map(|(_, write)| write));
        if context.stale.is_none() {
            found.writes.extend(shutdowns.drain(..self.pace.take(shutdowns.len(), allocated, now)));
            found.over_pace = shutdowns.len() as u32;
            found.writes.extend(seatings.drain(..seatings.len().min(MOST_SEAT_WRITES)));
        }
        shutdowns.iter().chain(&seatings).for_each(|write| found.spare(write));
        let reporting_builds = self.reporting.iter().cloned().collect();
        Reclaiming { reporting_builds, recent: self.pace.to_store(), ..found }
    }

    /// Takes in what an earlier runner stored, and drops the builds that have ended.
    fn recall(
        &mut self,
        servers: &[&mut Clocks],
        occupancy: &str,
        context: &RuleContext,
        now: Now,
    ) {
        let RuleContext { rule: Rule { status, .. }, terms, .. } = context;
        self.pace.recall(&status.recent_reclaims, now);
        if status.occupancy == occupancy {
            self.reporting.extend(status.reporting_builds.iter().cloned());
        }
        if self.reporting.len() > MOST_BUILDS {
            let live =
                BTreeSet::from_iter(servers.iter().map(|clocks| clocks.server.build_or_none()));
            self.reporting.retain(|b| live.contains(b) || terms.current_builds.contains(b));
        }
        let occupied = servers.iter().filter(|clocks| self.shows_a_player(&clocks.server)).count();
        let is_inherited = mem::take(&mut self.inherits_emptied);
        self.emptied.review(servers.iter().map(|clocks| &**clocks), occupied, is_inherited, now);
    }

    fn shows_a_player(&self, server: &Server) -> bool {
        let occupancy = self.rule.occupancy.as_ref().filter(|_| server.is(State::Allocated));
        occupancy.is_some_and(|occupancy| occupancy.shows_a_player(server) == Some(true))
    }

    /// Whether it is spared, and has been empty for longer than a match that has ended would linger.
    fn is_unreported(&self, clocks: &Clocks, now: Now) -> bool {
        let limit = self.rule.empty_for.or(self.rule.seats.as_ref().map(|seats| seats.after));
        let is_overdue =
            |limit: Period| clocks.emptied_at.is_none_or(|at| now.instant - at > limit.0);
        self.emptied.has(&clocks.server.meta.uid) && limit.is_some_and(is_overdue)
    }

    /// When an empty server's time will be up, unless its clock is standing still.
    fn next_reclaim(&self, clocks: &Clocks, context: &RuleContext) -> Option<NextReclaim> {
        let is_running = context.stale.is_none() && !self.is_blind_to(clocks, context);
        let limit = self.rule.empty_for.filter(|_| is_running)?.0 + TIME_TO_SHOW;
        let second = clocks.empty_since?.time.checked_add(limit).ok()?.as_second() + 1;
        Some(NextReclaim {
            time: Timestamp::from_second(second).ok()?,
            server: clocks.server.meta.name.clone(),
        })
    }

    /// What the rule asks for on this server, and for how long it has.
    fn due(
        &self,
        clocks: &Clocks,
        context: &RuleContext,
        now: Now,
    ) -> Option<(Duration, RuleWrite)> {
        let Reclaim { max_age, empty_for, seats, .. } = &self.rule;
        let past = |time: Option<Duration>, limit: Option<Duration>| time?.checked_sub(limit?);
        if let Some(overdue) = past(clocks.allocated_for(now), max_age.map(|limit| limit.0)) {
            return Some((overdue, RuleWrite::shut_down(&clocks.server, Action::ReclaimOld)));
        } else if self.is_blind_to(clocks, context) {
            return None;
        }
        let limit = empty_for.map(|limit| limit.0 + TIME_TO_SHOW);
        if let Some(overdue) = past(clocks.empty_for(now), limit) {
            return Some((overdue, RuleWrite::shut_down(&clocks.server, Action::ReclaimEmpty)));
        }
        let seats = seats.as_ref()?;
        let absent = clocks.absent_for(seats.after.0 + TIME_TO_SHOW, now);
        let mut after = (!absent.is_empty()).then(|| Server::clone(&clocks.server))?;
        after.status.lists.get_mut(&seats.list)?.values.retain(|value| !absent.contains(value));
        let (before, action) = (clocks.server.clone(), Action::FreeSeats(absent.len() as u32));
        Some((Duration::ZERO, RuleWrite { before, after: Arc::new(after), action }))
    }
}

/// Whether a dry run has yet to tell of this.
fn is_news(clocks: &mut Clocks, action: Action) -> bool {
    match action {
        Action::FreeSeats(seats) => mem::replace(&mut clocks.rehearsed_seats, seats) < seats,
        _ => !mem::replace(&mut clocks.is_rehearsed, true),
    }
}

impl Reclaiming {
    fn spare(&mut self, write: &RuleWrite) {
        match write.action {
            Action::FreeSeats(seats) => self.due_seats += seats,
            _ => self.due_servers += 1,
        }
    }
}
