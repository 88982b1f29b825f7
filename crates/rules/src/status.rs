//! What a rule's status and Events say.

use std::collections::BTreeSet;

use jiff::Timestamp;
use muster_model::{
    Now, State, Text, cut,
    duration::brief,
    rule::{Acknowledge, DrainingNodes, Rule, RuleStatus},
    scaler::Condition,
};

use crate::{
    RuleContext,
    clocks::Clocks,
    reclaim::Reclaiming,
    retire::{HeldBack, Retiring},
};

#[derive(Clone)]
struct Trouble {
    reason: &'static str,
    message: String,
}

impl Trouble {
    fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

/// What an Event on the rule says.
pub struct Notice {
    pub reason: &'static str,
    pub message: String,
}

/// A kind of condition.
struct Kind {
    name: &'static str,
    is_true_when_well: bool,
    /// The reason of the Event that trouble raises, if it raises one.
    event: Option<&'static str>,
}

const ACTIVE: Kind = Kind { name: "Active", is_true_when_well: true, event: Some("RuleInactive") };
/// These two are for Flux and Argo CD. Only an edit mends a rule that is stalled.
const READY: Kind = Kind { name: "Ready", is_true_when_well: true, event: None };
const STALLED: Kind = Kind { name: "Stalled", is_true_when_well: false, event: None };
const NODES_KNOWN: Kind =
    Kind { name: "NodesKnown", is_true_when_well: true, event: Some("NodesUnknown") };
const BUILD_KNOWN: Kind =
    Kind { name: "BuildKnown", is_true_when_well: true, event: Some("BuildUnknown") };
const ACKNOWLEDGING: Kind =
    Kind { name: "Acknowledging", is_true_when_well: true, event: Some("NotAcknowledging") };
const RECLAIM_HELD_BACK: Kind =
    Kind { name: "ReclaimHeldBack", is_true_when_well: false, event: Some("ReclaimHeldBack") };
const RETIRE_HELD_BACK: Kind =
    Kind { name: "RetireHeldBack", is_true_when_well: false, event: None };

impl Kind {
    fn status(&self, is_well: bool) -> &'static str {
        if is_well == self.is_true_when_well { "True" } else { "False" }
    }
}

fn condition(rule: &Rule, kind: Kind, trouble: Option<Trouble>, now: Timestamp) -> Condition {
    let status = kind.status(trouble.is_none());
    let same = rule.status.condition(kind.name).filter(|known| known.status == status);
    let Trouble { reason, message } = trouble.unwrap_or(Trouble::new("AsExpected", ""));
    Condition {
        kind: kind.name.into(),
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
        (Err(problem), _) => Trouble::new("Invalid", problem.under("spec").to_string()),
        (Ok(()), Some(older)) => Trouble::new(
            "Superseded",
            format!("the older FleetRule {} names this Fleet", older.meta.name),
        ),
        (Ok(()), None) => Trouble::new("Deleting", "the rule is being deleted"),
    };
    RuleStatus {
        observed_generation: rule.meta.generation,
        summary: cut(&trouble.message),
        conditions: [ACTIVE, READY, STALLED]
            .map(|kind| condition(rule, kind, Some(trouble.clone()), now))
            .into(),
        acknowledged_with: rule.status.acknowledged_with.clone(),
        ..RuleStatus::default()
    }
}

/// A warning for each trouble that is new.
pub fn notices(before: &RuleStatus, after: &RuleStatus) -> Vec<Notice> {
    let kinds =
        [ACTIVE, NODES_KNOWN, BUILD_KNOWN, ACKNOWLEDGING, RECLAIM_HELD_BACK, RETIRE_HELD_BACK];
    let troubles = kinds.iter().filter_map(|kind| {
        let now = after.condition(kind.name).filter(|now| now.status != kind.status(true))?;
        let is_new = before.condition(kind.name).is_none_or(|known| known.reason != now.reason);
        Some(Notice { reason: kind.event.filter(|_| is_new)?, message: now.message.clone() })
    });
    troubles.collect()
}

/// All but the totals.
pub(crate) fn status(
    servers: &[&Clocks],
    context: &RuleContext,
    retiring: &Retiring,
    reclaiming: &Reclaiming,
    silences: RuleStatus,
    now: Now,
) -> RuleStatus {
    let RuleContext { rule, terms, .. } = *context;
    let mut nodes = BTreeSet::<&Text>::new();
    let (mut draining, mut old) = (0, 0);
    for server in servers.iter().map(|clocks| &*clocks.server) {
        old += u32::from(terms.is_old(server.build()));
        if context.is_draining(server) && (server.is(State::Ready) || server.is_protected()) {
            nodes.insert(&server.status.node_name);
            draining += 1;
        }
    }
    let acknowledging = rule
        .spec
        .acknowledge
        .as_ref()
        .map(|asked| (ACKNOWLEDGING, silence_trouble(asked, &silences)));
    let troubles = troubles(context, retiring, reclaiming).into_iter().chain(acknowledging);
    let conditions = troubles.map(|(kind, trouble)| condition(rule, kind, trouble, now.time));
    let mut status = RuleStatus {
        observed_generation: rule.meta.generation,
        conditions: conditions.collect(),
        current_build: terms.current_builds.first().cloned().unwrap_or_default(),
        old_build_servers: old,
        draining_nodes: nodes.len() as u32,
        draining_servers: draining,
        empty_servers: reclaiming.empty,
        emptied_together: reclaiming.emptied_together,
        due_servers: reclaiming.due_servers,
        due_seats: reclaiming.due_seats,
        next_reclaims: reclaiming.next.clone(),
        reporting_builds: reclaiming.reporting_builds.clone(),
        occupancy: reclaiming.occupancy.clone(),
        recent_reclaims: reclaiming.recent.clone(),
        unreported_servers: reclaiming.unreported,
        ..silences
    };
    status.summary = summary(&status, rule.spec.reclaim.as_ref().is_some_and(|r| r.dry_run));
    status
}

/// Each kind of condition that the rule has, with what is wrong.
fn troubles(
    context: &RuleContext,
    retiring: &Retiring,
    reclaiming: &Reclaiming,
) -> Vec<(Kind, Option<Trouble>)> {
    let RuleContext { rule: Rule { spec, .. }, terms, fleet, .. } = *context;
    let unwatched = |what: &str, why: &str| {
        Trouble::new("CannotWatch", format!("cannot list and watch {what}: {why}"))
    };
    let no_fleet =
        || Trouble::new("FleetNotFound", format!("there is no Fleet {}", spec.fleet_name));
    let mut troubles =
        Vec::from([ACTIVE, READY].map(|kind| (kind, fleet.is_none().then(no_fleet))));
    if spec.needs_nodes() {
        troubles.push((NODES_KNOWN, context.nodes_unknown.map(|why| unwatched("nodes", why))));
    }
    if spec.needs_builds() {
        let no_set = || Trouble::new("NoCurrentSet", "no GameServerSet has the Fleet's template");
        let blind = context.builds_unknown.map(|why| unwatched("gameserversets", why));
        troubles.push((BUILD_KNOWN, blind.or(terms.current_builds.is_empty().then(no_set))));
    }
    if spec.reclaim.is_some() {
        troubles.push((RECLAIM_HELD_BACK, reclaim_trouble(context, reclaiming)));
    }
    if spec.draining_nodes == DrainingNodes::Retire {
        troubles.push((RETIRE_HELD_BACK, retiring.held_back.map(retire_trouble)));
    }
    troubles
}

fn silence_trouble(asked: &Acknowledge, status: &RuleStatus) -> Option<Trouble> {
    let (within, slowest) = (brief(asked.within()), status.slowest_acknowledgement_seconds);
    if let Some(build) = status.silent_builds.first() {
        let why =
            format!("servers of build {build} turn Ready, and do not acknowledge within {within}");
        return Some(Trouble::new("SilentBuild", format!("{why}, so they are granted last")));
    }
    let why = || {
        format!("acknowledge.within is too short: it is {within}, and games have taken {slowest}s")
    };
    (slowest > 0).then(|| Trouble::new("WithinTooShort", why()))
}

const REFUSED: &str = "the API server refused the write, and the allocator's log says why";

fn retire_trouble(held_back: HeldBack) -> Trouble {
    let (reason, why) = match held_back {
        HeldBack::StaleCache => ("StaleCache", "the cache is too old to act on"),
        HeldBack::LastReadyServer => ("LastReadyServer", "it is the Fleet's only Ready server"),
        HeldBack::AwaitingReplacements => {
            ("AwaitingReplacements", "more go as new servers turn Ready on other nodes")
        }
        HeldBack::WriteRefused => ("WriteRefused", REFUSED),
    };
    Trouble::new(reason, format!("a Ready server stays on a draining node: {why}"))
}

fn reclaim_trouble(context: &RuleContext, reclaiming: &Reclaiming) -> Option<Trouble> {
    let Reclaiming { emptied_together, over_pace, refused, occupancy, .. } = reclaiming;
    let (reason, message) = if *emptied_together > 0 {
        let why = "lost their players together, so their games may have stopped reporting";
        ("EmptiedTogether", format!("{emptied_together} servers are spared: they {why}"))
    } else if let Some(why) = context.stale {
        ("StaleCache", format!("nothing is reclaimed while {why}"))
    } else if *over_pace > 0 {
        let limit = "at most a tenth of the Allocated servers are reclaimed in a minute";
        ("RateLimited", format!("{over_pace} waiting: {limit}"))
    } else if *refused > 0 {
        ("WriteRefused", format!("{refused} waiting: {REFUSED}"))
    } else {
        let build = reclaiming.silent_builds.first()?;
        let why = format!("the build {build} has never shown a player in its {occupancy}");
        ("BuildNeverReported", format!("{why}, so its servers are not taken as empty"))
    };
    Some(Trouble::new(reason, message))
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
