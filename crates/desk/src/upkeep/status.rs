//! What a rule's status and Events say.

use std::collections::BTreeSet;

use jiff::Timestamp;
use muster_model::{
    Now, State, Text, cut,
    rule::{DrainingNodes, Rule, RuleStatus},
    scaler::Condition,
};

use super::{Keeper, Outlook, reclaim::Reclaiming, retire::Retiring};

/// A reason and a message.
type Trouble = (&'static str, String);

/// What an Event on the rule says.
pub struct Notice {
    pub reason: &'static str,
    pub message: String,
}

/// Each kind of condition, with its status when all is well, and the reason of its Event if not.
const CONDITIONS: [(&str, &str, &str); 5] = [
    ("Active", "True", "RuleInactive"),
    ("NodesKnown", "True", "NodesUnknown"),
    ("BuildKnown", "True", "BuildUnknown"),
    ("ReclaimHeldBack", "False", "ReclaimHeldBack"),
    ("RetireHeldBack", "False", ""),
];

fn condition(rule: &Rule, kind: &str, trouble: Option<Trouble>, now: Timestamp) -> Condition {
    let is_true_when_well = CONDITIONS.iter().any(|known| (known.0, known.1) == (kind, "True"));
    let status = if trouble.is_none() == is_true_when_well { "True" } else { "False" };
    let same = rule.status.condition(kind).filter(|known| known.status == status);
    let (reason, message) = trouble.unwrap_or(("AsExpected", String::new()));
    Condition {
        kind: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message: cut(message),
        last_transition_time: same.map_or(now, |known| known.last_transition_time),
        observed_generation: rule.meta.generation,
    }
}

/// The status of a rule that is invalid, or that gives way to the rule `in_force`.
pub fn inactive_status(rule: &Rule, in_force: Option<&Rule>, now: Timestamp) -> RuleStatus {
    let trouble = match (rule.spec.check(), in_force) {
        (Err(problem), _) => ("Invalid", problem.under("spec").to_string()),
        (Ok(()), Some(older)) => {
            ("Superseded", format!("the older FleetRule {} names this Fleet", older.meta.name))
        }
        (Ok(()), None) => ("Deleting", "the rule is being deleted".to_owned()),
    };
    RuleStatus {
        observed_generation: rule.meta.generation,
        summary: cut(&trouble.1),
        conditions: vec![condition(rule, "Active", Some(trouble), now)],
        ..RuleStatus::default()
    }
}

/// A warning for each trouble that is new.
pub fn notices(before: &RuleStatus, after: &RuleStatus) -> Vec<Notice> {
    let troubles = CONDITIONS.iter().filter_map(|(kind, when_well, reason)| {
        let now = after.condition(kind).filter(|condition| condition.status != *when_well)?;
        let is_new = before.condition(kind).is_none_or(|known| known.reason != now.reason);
        (is_new && !reason.is_empty()).then(|| Notice { reason, message: now.message.clone() })
    });
    troubles.collect()
}

impl Keeper {
    pub(super) fn status(
        &self,
        outlook: &Outlook,
        retiring: &Retiring,
        reclaiming: &Reclaiming,
        now: Now,
    ) -> RuleStatus {
        let Outlook { rule, terms, .. } = *outlook;
        let (mut nodes, mut draining, mut old) = (BTreeSet::<&Text>::new(), 0, 0);
        for server in self.current().map(|clocks| &*clocks.server) {
            old += u32::from(terms.is_old(server.build()));
            if terms.is_draining(server) && (server.is(State::Ready) || server.is_protected()) {
                nodes.insert(&server.status.node_name);
                draining += 1;
            }
        }
        let troubles = self.troubles(outlook, retiring, reclaiming).into_iter();
        let conditions = troubles.map(|(kind, trouble)| condition(rule, kind, trouble, now.time));
        let mut status = RuleStatus {
            observed_generation: rule.meta.generation,
            summary: String::new(),
            conditions: conditions.collect(),
            current_build: terms.current_builds.first().cloned().unwrap_or_default(),
            old_build_servers: old,
            draining_nodes: nodes.len() as u32,
            draining_servers: draining,
            empty_servers: reclaiming.empty,
            due_servers: reclaiming.due_servers,
            due_seats: reclaiming.due_seats,
            retired_servers: self.totals.retired,
            reclaimed_servers: self.totals.reclaimed,
            freed_seats: self.totals.freed,
            reporting_builds: self.reporting.iter().cloned().collect(),
            occupancy: self.occupancy(),
            recent_reclaims: self.pace.to_store(),
        };
        status.summary = summary(&status, self.reclaim.dry_run);
        status
    }

    /// Each kind of condition that the rule has, with what is wrong.
    fn troubles(
        &self,
        outlook: &Outlook,
        retiring: &Retiring,
        reclaiming: &Reclaiming,
    ) -> Vec<(&'static str, Option<Trouble>)> {
        let Outlook { rule: Rule { spec, .. }, terms, fleet, .. } = *outlook;
        let unwatched =
            |what: &str, why: &str| ("CannotWatch", format!("cannot list and watch {what}: {why}"));
        let no_fleet = || ("FleetNotFound", format!("there is no Fleet {}", spec.fleet_name));
        let mut troubles = vec![("Active", fleet.is_none().then(no_fleet))];
        if spec.needs_nodes() {
            troubles.push(("NodesKnown", outlook.nodes_unknown.map(|why| unwatched("nodes", why))));
        }
        if spec.needs_builds() {
            let no_set = || ("NoCurrentSet", "no GameServerSet has the Fleet's template".into());
            let blind = outlook.builds_unknown.map(|why| unwatched("gameserversets", why));
            troubles.push(("BuildKnown", blind.or(terms.current_builds.is_empty().then(no_set))));
        }
        if spec.reclaim.is_some() {
            troubles.push(("ReclaimHeldBack", self.reclaim_trouble(outlook, reclaiming)));
        }
        if spec.draining_nodes == DrainingNodes::Retire {
            let held_back = retiring.held_back.map(|(reason, why)| {
                (reason, format!("a Ready server stays on a draining node: {why}"))
            });
            troubles.push(("RetireHeldBack", held_back));
        }
        troubles
    }

    fn reclaim_trouble(&self, outlook: &Outlook, reclaiming: &Reclaiming) -> Option<Trouble> {
        if let Some(why) = outlook.stale {
            return Some(("StaleCache", format!("nothing is reclaimed while {why}")));
        }
        if reclaiming.over_pace > 0 {
            let limit = "at most a tenth of the Allocated servers are reclaimed in a minute";
            return Some(("RateLimited", format!("{} waiting: {limit}", reclaiming.over_pace)));
        }
        let (build, occupancy) = (reclaiming.silent_builds.first()?, self.occupancy());
        let why = format!("the build {build} has never shown a player in its {occupancy}");
        Some(("BuildNeverReported", format!("{why}, so its servers are not taken as empty")))
    }
}

fn summary(status: &RuleStatus, is_dry_run: bool) -> String {
    let due = if is_dry_run { "would be reclaimed" } else { "due" };
    let counts = [
        (status.draining_servers, "on draining nodes".to_owned()),
        (status.old_build_servers, "of old builds".to_owned()),
        (status.empty_servers, "empty".to_owned()),
        (status.due_servers, due.to_owned()),
        (status.due_seats, format!("seats {due}")),
    ];
    let counts = counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}"));
    let counts = Vec::from_iter(counts).join(", ");
    let trouble = status.conditions.iter().map(|c| c.message.as_str()).find(|m| !m.is_empty());
    match (counts.is_empty(), trouble) {
        (true, trouble) => trouble.unwrap_or("nothing to do").to_owned(),
        (false, Some(trouble)) => format!("{counts}; {trouble}"),
        (false, None) => counts,
    }
}
