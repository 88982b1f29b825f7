//! A rule for each Fleet, as drains and rollouts come and go. Every replica runs its own keepers, as
//! if all thought that they held the Lease: only conditional writes keep them apart.

use std::{sync::Arc, time::Duration};

use muster_desk::{
    Event,
    upkeep::{Chore, Done, Keeper, Outlook},
};
use muster_model::{
    Fleet, ReplicaId, Server, State,
    rule::{Builds, DrainingNodes, FleetTerms, Occupancy, Period, Reclaim, Rule, RuleSpec, Seats},
};

use super::{Happening, STORM, World};
use crate::{
    audit::{Checked, ensure},
    store::{BUILDS, FLEETS},
    weather::{MILLI, SECOND, Sabotage},
};

pub(super) fn rule(fleet: &str) -> Rule {
    let seconds = |n| Period(Duration::from_secs(n));
    let reclaim = Reclaim {
        occupancy: Some(Occupancy::List("present".into())),
        empty_for: Some(seconds(1)),
        max_age: Some(seconds(4)),
        seats: Some(Seats { list: "players".into(), after: seconds(1) }),
        dry_run: false,
    };
    let spec = RuleSpec {
        fleet_name: fleet.into(),
        draining_nodes: DrainingNodes::Retire,
        reclaim: Some(reclaim),
        ..RuleSpec::default()
    };
    Rule { spec, ..Rule::default() }
}

/// Whether a rule keeps players from a server, among these others.
pub(super) fn is_closed(server: &Server, terms: &FleetTerms, others: &[&Arc<Server>]) -> bool {
    let is_successor = |other: &&Arc<Server>| {
        other.fleet() == server.fleet() && other.is(State::Ready) && !terms.is_old(other.build())
    };
    terms.builds == Builds::CurrentOnly
        && terms.is_old(server.build())
        && others.iter().any(is_successor)
}

impl World {
    pub(super) fn change_rules(&mut self) {
        let mut terms = || FleetTerms {
            draining_nodes: (0..3)
                .filter(|_| self.rng.u8(..4) == 0)
                .map(|n| format!("n{n}").into())
                .collect(),
            builds: *self.rng.choice(&[Builds::PreferCurrent, Builds::CurrentOnly]).unwrap(),
            current_builds: vec![(*self.rng.choice(&BUILDS).unwrap()).into()],
            weight: self.rng.bool().then(|| self.rng.u32(..3)),
            occupancy: Some(Occupancy::List("present".into())),
        };
        self.rulebook = Arc::new(FLEETS.map(|fleet| (rule(fleet).fleet(), terms())).into());
        for id in Vec::from_iter(self.replicas.keys().copied()) {
            self.after(5 * MILLI, Happening::Deliver(id, Event::Rules(self.rulebook.clone())));
        }
        if self.now < STORM {
            self.after(3 * SECOND, Happening::ChangeRules);
        }
    }

    pub(super) fn new_keepers(&self) -> Vec<Keeper> {
        let now = self.moment(self.now);
        self.rules.iter().map(|rule| Keeper::new(rule, Vec::new(), now)).collect()
    }

    /// One replica plans for one Fleet, and stores the status at once. Its writes arrive later.
    pub(super) fn keep_rules(&mut self) {
        let (id, now) = (*self.rng.choice(self.replicas.keys()).unwrap(), self.moment(self.now));
        let position = self.rng.usize(..self.rules.len());
        let (rule, replica) = (&mut self.rules[position], self.replicas.get_mut(&id).unwrap());
        let fleet = Fleet { replicas: self.weather.servers as i32 / 2, ..Fleet::default() };
        let outlook = Outlook {
            rule,
            terms: &self.rulebook[&rule.fleet()],
            fleet: Some(&fleet),
            stale: replica.watch.is_listing.then_some("the watch is broken"),
            gaps: replica.watch.generation.into(),
            nodes_unknown: None,
            builds_unknown: None,
        };
        let plan = replica.keepers[position].plan(outlook, now);
        rule.status = plan.status;
        for chore in plan.chores {
            self.after(20 * MILLI, Happening::Chore(id, position, chore));
        }
        if self.now < STORM {
            self.after(100 * MILLI, Happening::KeepRules);
        }
    }

    pub(super) fn do_chore(&mut self, id: ReplicaId, position: usize, chore: &Chore) -> Checked {
        let is_conditional = !self.is_sabotaged(Sabotage::ReclaimsLoseTheirCondition);
        let Ok(stored) = self.store.check(&chore.before, is_conditional) else { return Ok(()) };
        self.audit.chore(&stored, &chore.after, chore.cause)?;
        // A run is shorter than the minute that the pace is counted over.
        let reclaims = self.audit.reclaims_in(&stored);
        let most = (self.weather.servers / 10).max(1);
        ensure(reclaims <= most, || format!("{reclaims} servers were reclaimed in a minute"))?;
        let change = self.store.put(Server::clone(&chore.after));
        self.announce(&change);
        if let Some(replica) = self.replicas.get_mut(&id) {
            replica.keepers[position].finished(chore, Done::Yes);
        }
        Ok(())
    }
}
