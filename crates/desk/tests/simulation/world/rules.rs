//! A rule for each Fleet, as drains and rollouts come and go. Every replica runs its own runners, as
//! if all thought that they held the Lease: only conditional writes keep them apart.

use std::{sync::Arc, time::Duration};

use muster_desk::{Answer, Event, Refusal, TicketId};
use muster_model::{
    Fleet, Meta, Node, Nodes, ReplicaId, Server, State,
    rule::{
        Acknowledge, Builds, DrainingNodes, FleetTerms, HoldBack, Occupancy, Period, Reclaim, Rule,
        RuleSpec, Rulebook, Seats,
    },
};
use muster_rules::{Action, Done, RuleContext, RuleRunner, RuleWrite};

use super::{Happening, STORM, World};
use crate::{
    audit::{Checked, ensure},
    store::{BUILDS, FLEETS},
    weather::{MILLI, SECOND},
};

pub(super) fn rule(fleet: &str) -> Rule {
    let seconds = |n| Period(Duration::from_secs(n));
    let reclaim = Reclaim {
        occupancy: Some(Occupancy::List("present".into())),
        empty_for: Some(seconds(1)),
        max_age: Some(seconds(7)),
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
            draining_nodes: DrainingNodes::Retire,
            builds: *self.rng.choice(&[Builds::PreferCurrent, Builds::CurrentOnly]).unwrap(),
            current_builds: vec![(*self.rng.choice(&BUILDS).unwrap()).into()],
            weight: self.rng.bool().then(|| self.rng.u32(..3)),
            occupancy: Some(Occupancy::List("present".into())),
            shared_writes: self.rng.bool().then(|| self.rng.bool()),
            draining_taints: None,
            acknowledge: self.weather.acknowledges.then(|| Acknowledge {
                annotation: "loaded".into(),
                within: Some(Period(Duration::from_secs(1))),
            }),
            has_acknowledged: self.rng.u8(..5) > 0,
            waits_longer: self.rng.u8(..4) == 0,
            silent_builds: Vec::new(),
            hold_back: self
                .rng
                .bool()
                .then(|| HoldBack { servers: 1, for_priority: 5.try_into().unwrap() }),
            ..FleetTerms::default()
        };
        let is_orderly = self.weather.is_orderly;
        let mut terms = || match terms() {
            FleetTerms { hold_back, .. } if is_orderly => {
                FleetTerms { hold_back, ..FleetTerms::default() }
            }
            terms => terms,
        };
        let fleets = Arc::new(FLEETS.map(|fleet| (rule(fleet).fleet(), terms())).into());
        let node = |n| Node {
            meta: Meta { name: format!("n{n}").into(), ..Meta::default() },
            is_cordoned: !is_orderly && self.rng.u8(..5) == 0,
            is_down: !is_orderly && self.rng.u8(..12) == 0,
            taints: Vec::new(),
        };
        let nodes = Arc::new(Nodes::new((0..3).map(node).map(Arc::new), true));
        self.rulebook = Arc::new(Rulebook { fleets, nodes });
        for id in Vec::from_iter(self.replicas.keys().copied()) {
            self.after(5 * MILLI, Happening::Deliver(id, Event::Rules(self.rulebook.clone())));
        }
        if self.now < STORM && !is_orderly {
            self.after(3 * SECOND, Happening::ChangeRules);
        }
    }

    pub(super) fn new_runners(&self) -> Vec<RuleRunner> {
        let now = self.moment(self.now);
        self.rules.iter().map(|rule| RuleRunner::new(rule, Vec::new(), now)).collect()
    }

    /// One replica makes a pass for one Fleet, and stores the status at once.
    pub(super) fn keep_rules(&mut self) -> Checked {
        if self.now < STORM {
            self.after(100 * MILLI, Happening::KeepRules);
        }
        let (id, now) = (*self.rng.choice(self.replicas.keys()).unwrap(), self.moment(self.now));
        let position = self.rng.usize(..self.rules.len());
        let (rule, replica) = (&mut self.rules[position], self.replicas.get_mut(&id).unwrap());
        if replica.rule_writes.values().any(|(busy, _)| *busy == position) {
            return Ok(());
        }
        let fleet = Fleet { replicas: self.weather.servers as i32 / 2, ..Fleet::default() };
        let context = RuleContext {
            rule,
            terms: &self.rulebook.fleets[&rule.fleet()],
            nodes: &self.rulebook.nodes,
            fleet: Some(&fleet),
            stale: replica.watch.is_listing.then_some("the watch is broken"),
            gaps: replica.watch.generation.into(),
            nodes_unknown: None,
            builds_unknown: None,
        };
        let pass = replica.runners[position].pass(context, now);
        rule.status = pass.status;
        pass.writes.into_iter().try_for_each(|write| {
            let ticket = TicketId(self.next_number());
            self.rule_writes
                .entry((id, write.before.meta.uid.clone()))
                .or_default()
                .push(write.clone());
            self.replicas
                .get_mut(&id)
                .unwrap()
                .rule_writes
                .insert(ticket, (position, write.clone()));
            self.step(id, Event::RuleWrite(ticket, write))
        })
    }

    /// Returns whether the ticket was a rule's.
    pub(super) fn finish_rule_write(
        &mut self,
        id: ReplicaId,
        ticket: TicketId,
        answer: &Result<Answer, Refusal>,
    ) -> bool {
        let (now, replica) = (self.moment(self.now), self.replicas.get_mut(&id).unwrap());
        let Some((position, write)) = replica.rule_writes.remove(&ticket) else { return false };
        replica.runners[position].finished(
            &write,
            answer.as_ref().map_or_else(Done::from, |_| Done::Yes),
            now,
        );
        true
    }

    /// What a rule has asked for that comes to this very write.
    pub(super) fn rule_action(
        &self,
        writer: ReplicaId,
        before: &Server,
        after: &Server,
    ) -> Option<Action> {
        let is_it = |write: &&RuleWrite| {
            write
                .applied_to(before)
                .is_some_and(|made| made.status == after.status && made.ledger == after.ledger)
        };
        Some(self.rule_writes.get(&(writer, before.meta.uid.clone()))?.iter().rfind(is_it)?.action)
    }

    pub(super) fn audit_rule_write(
        &mut self,
        stored: &Server,
        after: &Server,
        action: Action,
    ) -> Checked {
        self.audit.rule_write(stored, after, action)?;
        // A run is shorter than the minute that the pace is counted over.
        let (reclaims, most) = (self.audit.reclaims_in(stored), (self.weather.servers / 10).max(1));
        ensure(reclaims <= most, || format!("{reclaims} servers were reclaimed in a minute"))
    }
}
