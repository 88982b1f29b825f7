//! Moves one Fleet toward its target, as far as may be done now.

use std::time::Instant;

use muster_model::{Fleet, Uid};

use super::{
    CACHE_RECHECK, Cache, Given, Resize, SizedFleet, Step,
    damper::{Damped, Damper, Delay},
    writes::Writes,
};
use crate::{Member, Share, overflow::Known};

/// What a scaler remembers of one of its Fleets.
#[derive(Default)]
pub(super) struct Resizing {
    fleet: Option<Uid>,
    holds: Option<i32>,
    pub damper: Damper,
    pub writes: Writes,
}

impl Resizing {
    pub fn see(&mut self, member: &Member, now: Instant) -> Known {
        let fleet: &Fleet = member.fleet;
        if self.fleet.as_ref() != Some(&fleet.meta.uid) {
            if self.fleet.is_some() {
                self.damper = Damper::default();
            }
            (self.fleet, self.holds) = (Some(fleet.meta.uid.clone()), None);
            self.writes = Writes::default();
        }
        self.holds = match member.lacks_nodes {
            true => Some(member.placed()),
            false => self.holds.map(|holds| holds.max(member.placed() - member.starting)),
        };
        Known { size: self.writes.size_of(fleet, now), holds: self.holds }
    }

    /// Also returns the write that it wants.
    pub fn pace(
        &mut self,
        given: &Given,
        member: &Member,
        (from, share): (i32, Share),
        step: &mut Step,
    ) -> (SizedFleet, Option<Resize>) {
        let (now, is_fresh) = (given.now.instant, given.cache == Cache::Fresh);
        let Damped { replicas: to, held } = if share.size < from && !is_fresh {
            self.damper.interrupt();
            let held = Some(Delay { cause: "a stale cache", until: now + CACHE_RECHECK });
            Damped { replicas: from, held }
        } else {
            self.damper.damp(given.plan, from, share.size, now)
        };
        if let Some(Delay { until, .. }) = held {
            step.wake(until);
        }
        let mut sized = SizedFleet {
            name: member.fleet.meta.name.clone(),
            from,
            to: from,
            share,
            ready: member.ready,
            held: held.map(|held| held.cause),
            error: None,
            overwritten: None,
        };
        if given.scaler.spec.dry_run {
            self.writes.let_go();
            sized.to = to;
        } else if to == from {
            self.writes.forget_failure();
        } else if let Some(failure) = self.writes.failure().filter(|failure| failure.retry_at > now)
        {
            sized.error = Some(failure.why.clone());
            step.wake(failure.retry_at);
        } else {
            sized.overwritten = self.writes.take_overwrites(now);
            return (sized, Some(Resize { from, to, only_if: self.writes.condition(is_fresh) }));
        }
        (sized, None)
    }
}
