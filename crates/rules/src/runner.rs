//! One rule's servers and what it has done, from one pass to the next.

use std::{collections::BTreeMap, sync::Arc};

use muster_model::{
    Now, Server, State, Uid,
    rule::{Rule, RuleStatus},
};

use crate::{
    Action, Done, RuleContext, RuleWrite, clocks::Clocks, reclaim::Reclaimer, retire::Replacements,
    silences::Silences, status::status,
};

pub struct RuleRunner {
    servers: BTreeMap<Uid, Clocks>,
    reclaimer: Reclaimer,
    replacements: Replacements,
    silences: Option<Silences>,
    /// Only its totals count.
    done: RuleStatus,
    gaps: Option<u64>,
}

pub struct Pass {
    pub status: RuleStatus,
    pub writes: Vec<RuleWrite>,
    /// What a dry run would do, each only the first time.
    pub rehearsed: Vec<RuleWrite>,
}

impl RuleRunner {
    /// It serves only while the rule's spec stays as it is.
    pub fn new(rule: &Rule, servers: Vec<Arc<Server>>, now: Now) -> Self {
        let mut runner = Self {
            servers: BTreeMap::new(),
            reclaimer: Reclaimer::new(rule),
            replacements: Replacements::default(),
            silences: Silences::new(rule, now),
            done: rule.status.clone(),
            gaps: None,
        };
        servers.into_iter().for_each(|server| runner.see(server, now));
        runner
    }

    pub fn see(&mut self, server: Arc<Server>, now: Now) {
        let old = self.servers.get(&server.meta.uid);
        if old.is_some_and(|old| old.server.meta.version >= server.meta.version) {
            return;
        }
        let clocks = Clocks::after(old, server.clone(), &self.reclaimer.rule, now);
        self.reclaimer.see(old, &clocks);
        if let Some(silences) = &mut self.silences {
            silences.see(old.map(|old| &*old.server), &server, now);
        }
        let is_new = old.map_or(server.last_allocated().is_none(), |old| !old.has_started);
        if is_new && server.is(State::Ready) {
            self.replacements.arrive(&server);
        }
        self.servers.insert(server.meta.uid.clone(), clocks);
    }

    /// The server is gone, or is in another Fleet.
    pub fn forget(&mut self, uid: &Uid) {
        self.servers.remove(uid);
    }

    /// Tell [`Self::finished`] of each of its writes, before the next pass.
    pub fn pass(&mut self, context: RuleContext, now: Now) -> Pass {
        let has_gap = self.gaps.replace(context.gaps).is_some_and(|gaps| gaps != context.gaps);
        for clocks in self.servers.values_mut() {
            if has_gap || context.stale.is_some() || self.reclaimer.is_blind_to(clocks, &context) {
                clocks.restart(now);
            }
        }
        let all = self.servers.values().map(|clocks| &*clocks.server);
        let silences = self.silences.as_mut().map(|seen| seen.status(all, now)).unwrap_or_default();
        // Less those that the rule has just changed.
        let current = self.servers.values_mut().filter(|c| !c.is_outdated && c.server.is_live());
        let mut servers = Vec::from_iter(current);
        let reclaiming = self.reclaimer.reclaim(&mut servers, &context, now);
        let servers = Vec::from_iter(servers.into_iter().map(|clocks| &*clocks));
        let retiring = self.replacements.retire(&servers, &context, now);
        let RuleStatus { retired_servers, reclaimed_servers, freed_seats, .. } = self.done;
        let status = status(&servers, &context, &retiring, &reclaiming, silences, now);
        Pass {
            status: RuleStatus { retired_servers, reclaimed_servers, freed_seats, ..status },
            writes: [retiring.writes, reclaiming.writes].concat(),
            rehearsed: reclaiming.rehearsed,
        }
    }

    pub fn finished(&mut self, RuleWrite { before, action, .. }: &RuleWrite, done: Done, now: Now) {
        match (action, done) {
            (Action::Retire, Done::Yes) => self.done.retired_servers += 1,
            (Action::Retire, Done::No | Done::Refused) => self.replacements.cancel_one(),
            (Action::Retire, Done::Maybe) => self.replacements.doubt(),
            (Action::FreeSeats(seats), Done::Yes) => self.done.freed_seats += u64::from(*seats),
            (Action::FreeSeats(_) | Action::TellOfDrain | Action::CallOffDrain, _)
            | (_, Done::Maybe) => {}
            (_, Done::Yes) => self.done.reclaimed_servers += 1,
            (_, Done::No | Done::Refused) => self.reclaimer.give_one_back(),
        }
        let Some(clocks) = self.servers.get_mut(&before.meta.uid) else { return };
        match done {
            Done::Yes if *action == Action::ReclaimOld => clocks.is_outdated = true,
            Done::Yes => clocks.is_outdated |= clocks.server.meta.version == before.meta.version,
            Done::Refused => clocks.note_refusal(now),
            Done::No | Done::Maybe => {}
        }
    }
}
