//! Which abandoned servers and seats are taken back now, and which are spared.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc, time::Duration};

use muster_model::{Now, Server, State, Text, rule::Period};

use super::{Cause, Chore, Keeper, Outlook, build_of, clocks::Clocks};

/// The most servers whose seats one plan frees.
const MOST_SEAT_WRITES: usize = 64;

#[derive(Default)]
pub(super) struct Reclaiming {
    pub chores: Vec<Chore>,
    pub rehearsed: Vec<Chore>,
    pub empty: u32,
    /// Those whose time is up, and that are spared.
    pub due_servers: u32,
    pub due_seats: u32,
    pub over_pace: u32,
    /// The builds that would be reclaimed from, had they ever reported a player.
    pub silent_builds: BTreeSet<Text>,
}

impl Keeper {
    pub(super) fn reclaim(&mut self, outlook: &Outlook, now: Now) -> Reclaiming {
        let mut found = Reclaiming::default();
        let (mut shutdowns, mut seatings, mut allocated) = (Vec::new(), Vec::new(), 0);
        for clocks in self.current().filter(|clocks| clocks.server.is(State::Allocated)) {
            allocated += 1;
            found.empty += u32::from(clocks.empty_for(now).is_some());
            let Some((overdue, chore)) = self.due(clocks, now) else { continue };
            let build = build_of(&clocks.server);
            let is_trusted = chore.cause == Cause::MaxAge || self.reporting.contains(&build);
            match (chore.cause, is_trusted) {
                (_, false) => {
                    found.spare(&chore);
                    found.silent_builds.insert(build);
                }
                (Cause::Seats(_), true) => seatings.push(chore),
                (_, true) => shutdowns.push((Reverse(overdue), chore)),
            }
        }
        shutdowns.sort_by_key(|(overdue, _)| *overdue);
        let mut shutdowns = Vec::from_iter(shutdowns.into_iter().map(|(_, chore)| chore));
        if outlook.stale.is_none() && !self.reclaim.dry_run {
            found.chores.extend(shutdowns.drain(..self.pace.take(shutdowns.len(), allocated, now)));
            found.over_pace = shutdowns.len() as u32;
            found.chores.extend(seatings.drain(..seatings.len().min(MOST_SEAT_WRITES)));
        }
        for chore in shutdowns.into_iter().chain(seatings) {
            found.spare(&chore);
            if self.reclaim.dry_run && self.rehearse(&chore) {
                found.rehearsed.push(chore);
            }
        }
        found
    }

    /// What the rule asks for on this server, and for how long it has.
    fn due(&self, clocks: &Clocks, now: Now) -> Option<(Duration, Chore)> {
        let past = |time: Option<Duration>, limit: Option<Period>| time?.checked_sub(limit?.0);
        if let Some(overdue) = past(clocks.allocated_for(now), self.reclaim.max_age) {
            return Some((overdue, Chore::shut_down(&clocks.server, Cause::MaxAge)));
        }
        if let Some(overdue) = past(clocks.empty_for(now), self.reclaim.empty_for) {
            return Some((overdue, Chore::shut_down(&clocks.server, Cause::Empty)));
        }
        let seats = self.reclaim.seats.as_ref()?;
        let absent = Some(clocks.absent_for(seats.after.0, now)).filter(|all| !all.is_empty())?;
        let mut after = Server::clone(&clocks.server);
        after.status.lists.get_mut(&seats.list)?.values.retain(|value| !absent.contains(value));
        let cause = Cause::Seats(absent.len() as u32);
        Some((
            Duration::ZERO,
            Chore { before: clocks.server.clone(), after: Arc::new(after), cause },
        ))
    }

    /// Returns whether it is news.
    fn rehearse(&mut self, chore: &Chore) -> bool {
        let Some(clocks) = self.servers.get_mut(&chore.before.meta.uid) else { return false };
        match chore.cause {
            Cause::Seats(seats) => std::mem::replace(&mut clocks.rehearsed_seats, seats) < seats,
            _ => !std::mem::replace(&mut clocks.is_rehearsed, true),
        }
    }
}

impl Reclaiming {
    fn spare(&mut self, chore: &Chore) {
        match chore.cause {
            Cause::Seats(seats) => self.due_seats += seats,
            _ => self.due_servers += 1,
        }
    }
}
