//! What rules tell people: Events, log lines and metrics.

use std::collections::BTreeMap;

use muster_cluster::{Event, Kind, Servers};
use muster_model::{
    Name,
    rule::{Rule, RuleStatus},
};
use muster_rules::{Action, Notice, RuleWrite, notices};
use muster_serve::metrics::{counter, gauge, lasting, retain};

const ACTIONS: &str = "muster_allocator_rule_actions_total";

/// The action's name as a label, its Event's reason, and its words.
fn describe(action: Action) -> (&'static str, &'static str, String) {
    match action {
        Action::Retire => ("retired", "Retired", "shut down, since its node is draining".into()),
        Action::ReclaimEmpty => {
            ("empty", "Reclaimed", "shut down, since it was empty for emptyFor".into())
        }
        Action::ReclaimOld => {
            ("max_age", "Reclaimed", "shut down, since it had reached maxAge".into())
        }
        Action::TellOfDrain | Action::CallOffDrain => {
            ("drain", "Draining", "told of a drain".into())
        }
        Action::FreeSeats(seats) => {
            ("seats", "SeatsFreed", format!("freed of {seats} seats whose players were absent"))
        }
    }
}

fn labels(fleet: &Name, more: (&'static str, &str)) -> [(&'static str, String); 3] {
    [
        ("fleet", fleet.name.to_string()),
        ("namespace", fleet.namespace.to_string()),
        (more.0, more.1.into()),
    ]
}

fn count(fleet: &Name, action: &str, by: u32) {
    counter!(ACTIONS, &labels(fleet, ("action", action))).increment(by.into());
}

pub(super) fn done(
    cluster: &dyn Servers,
    rule: &Rule,
    RuleWrite { before, action, .. }: &RuleWrite,
) {
    let (label, reason, words) = describe(*action);
    count(&rule.fleet(), label, if let Action::FreeSeats(seats) = action { *seats } else { 1 });
    tracing::info!(rule = %rule.meta.full_name(), "{} was {words}", before.meta.name);
    let event = |kind, subject, message| Event { kind, subject, warning: false, reason, message };
    let by_rule = format!("{words}, by FleetRule {}", rule.meta.name);
    cluster.record(event(Kind::SERVER, before.meta.clone(), by_rule));
    cluster.record(event(
        Kind::RULE,
        rule.meta.clone(),
        format!("{} was {words}", before.meta.name),
    ));
}

pub(super) fn rehearsed(
    cluster: &dyn Servers,
    rule: &Rule,
    RuleWrite { before, action, .. }: &RuleWrite,
) {
    let message = format!("dry run: {} would be {}", before.meta.name, describe(*action).2);
    tracing::info!(rule = %rule.meta.full_name(), "{message}");
    let subject = rule.meta.clone();
    cluster.record(Event {
        kind: Kind::RULE,
        subject,
        warning: false,
        reason: "WouldReclaim",
        message,
    });
}

pub(super) fn status_changed(cluster: &dyn Servers, rule: &Rule, status: &RuleStatus) {
    for Notice { reason, message } in notices(&rule.status, status) {
        let subject = rule.meta.clone();
        cluster.record(Event { kind: Kind::RULE, subject, warning: true, reason, message });
    }
}

pub(super) fn draw(statuses: &BTreeMap<Name, RuleStatus>) {
    for (fleet, status) in statuses {
        for (kind, servers) in [
            ("draining", status.draining_servers),
            ("old_build", status.old_build_servers),
            ("empty", status.empty_servers),
            ("emptied_together", status.emptied_together),
            ("unreported", status.unreported_servers),
            ("due", status.due_servers),
        ] {
            gauge!("muster_allocator_rule_servers", &labels(fleet, ("kind", kind))).set(servers);
        }
        for build in &status.silent_builds {
            gauge!("muster_allocator_silent_build", &labels(fleet, ("build", build))).set(1);
        }
        for condition in &status.conditions {
            let labels = labels(fleet, ("condition", &condition.kind));
            let is_true = f64::from(condition.status == "True");
            gauge!("muster_allocator_rule_condition", &labels).set(is_true);
        }
        for action in
            [Action::Retire, Action::ReclaimEmpty, Action::ReclaimOld, Action::FreeSeats(0)]
        {
            lasting(|| count(fleet, describe(action).0, 0));
        }
    }
    retain(&[ACTIONS], ["namespace", "fleet"], |[namespace, name]| {
        statuses.contains_key(&Name::new(namespace, name))
    });
}
