//! What a Fleet's games have shown of acknowledgements: whether they give any, which builds have
//! stopped, and whether they need longer. The rule's status keeps it, and the allocators act on that.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use muster_model::{
    Now, Server, Text,
    rule::{Acknowledge, Rule, RuleStatus},
};

/// After this many silent servers of a build in a row, games are given longer.
const WAIT_LONGER_FROM: u32 = 2;
const SILENT_BUILD_FROM: u32 = 3;
const SLOW_FOR: Duration = Duration::from_mins(10);

pub(crate) struct Silences {
    asked: Acknowledge,
    has_acknowledged: bool,
    in_a_row: BTreeMap<Text, u32>,
    /// The most seconds that a late game has lately taken, and when one last was late.
    slowest: Option<(u32, Instant)>,
}

impl Silences {
    /// `None` if the rule asks for no acknowledgement. An edit of the rule gives its builds another chance.
    pub fn new(Rule { meta, spec, status }: &Rule, now: Now) -> Option<Self> {
        let asked = spec.acknowledge.clone()?;
        let is_unedited = status.observed_generation == meta.generation;
        let silent = status.silent_builds.iter().filter(|_| is_unedited);
        let seconds = status.slowest_acknowledgement_seconds;
        Some(Self {
            has_acknowledged: status.acknowledged_with == asked.name(),
            in_a_row: silent.map(|build| (build.clone(), SILENT_BUILD_FROM)).collect(),
            slowest: (is_unedited && seconds > 0).then_some((seconds, now.instant)),
            asked,
        })
    }

    pub fn see(&mut self, old: Option<&Server>, new: &Server, now: Now) {
        let (asked, acknowledged) = (&self.asked, self.asked.latest_on(new));
        self.has_acknowledged |= acknowledged.is_some();
        let Some(old) = old else { return };
        let since = |millis: i64| {
            Duration::from_millis(
                now.time.as_millisecond().saturating_sub(millis).try_into().unwrap_or(0),
            )
        };
        let took = acknowledged.filter(|at| Some(*at) != asked.latest_on(old)).map(since);
        if let Some(took) = took.filter(|took| *took <= asked.patience() + asked.extra_patience()) {
            self.in_a_row.remove(&new.build_or_none());
            if took > asked.patience() {
                let before = self.slowest.map_or(0, |(seconds, _)| seconds);
                self.slowest = Some((before.max(took.as_secs_f64().ceil() as u32), now.instant));
            }
        }
        // A grant that its caller's deadline cut short says nothing of the game.
        let waited = new.silent_at().filter(|at| Some(*at) != old.silent_at()).map(since);
        if waited >= Some(asked.within()) && !asked.is_silent(old) {
            *self.in_a_row.entry(new.build_or_none()).or_default() += 1;
        }
    }

    /// A status with only these findings. A build that has no more `servers` is forgotten.
    pub fn status<'a>(
        &mut self,
        servers: impl Iterator<Item = &'a Server>,
        now: Now,
    ) -> RuleStatus {
        if !self.in_a_row.is_empty() {
            let builds = BTreeSet::from_iter(servers.map(Server::build_or_none));
            self.in_a_row.retain(|build, _| builds.contains(build));
        }
        self.slowest.take_if(|(_, at)| now.instant - *at > SLOW_FOR);
        let from = |least| self.in_a_row.iter().filter(move |(_, count)| **count >= least);
        RuleStatus {
            acknowledged_with: if self.has_acknowledged {
                self.asked.name().into()
            } else {
                Text::default()
            },
            silent_builds: from(SILENT_BUILD_FROM).map(|(build, _)| build.clone()).collect(),
            waits_longer: self.slowest.is_some() || from(WAIT_LONGER_FROM).next().is_some(),
            slowest_acknowledgement_seconds: self.slowest.map_or(0, |(seconds, _)| seconds),
            ..RuleStatus::default()
        }
    }
}
