//! What a Fleet's rule does or will do to one server, in sentences.

use std::time::Duration;

use jiff::Timestamp;
use muster_model::{
    Server, State, Text,
    duration::brief,
    rule::{Builds, DrainingNodes, Occupancy, Period, Reclaim, Rule, RuleStatus},
};

use crate::snapshot::Group;

pub(crate) fn rule_effects(group: &Group, rule: &Rule, server: &Server) -> Vec<String> {
    let Rule { meta, spec, status } = rule;
    let steering =
        [draining(group, spec.draining_nodes, server), rollout(group, spec.builds, server)];
    let mut effects = Vec::from_iter(steering.into_iter().flatten().map(str::to_owned));
    if let Some(reclaim) = spec.reclaim.as_ref().filter(|_| server.is(State::Allocated)) {
        let sentences = reclaiming(group, reclaim, status, server);
        let rehearsal = if reclaim.dry_run { " (a dry run, so it only reports this)" } else { "" };
        effects.extend(sentences.into_iter().map(|sentence| sentence + rehearsal));
    }
    if effects.is_empty() {
        effects.push("does nothing to it now".into());
    }
    effects.iter().map(|sentence| format!("{} {sentence}", meta.name)).collect()
}

fn draining(group: &Group, policy: DrainingNodes, server: &Server) -> Option<&'static str> {
    if !server.is_allocatable() || !group.draining_nodes.contains(&server.status.node_name) {
        return None;
    }
    match policy {
        DrainingNodes::Use => None,
        DrainingNodes::Retire if server.is(State::Ready) => {
            Some("shuts it down as soon as a replacement is Ready, since its node is draining")
        }
        DrainingNodes::Avoid | DrainingNodes::Retire => {
            Some("grants it only as a last resort, since its node is draining")
        }
    }
}

fn rollout(group: &Group, policy: Builds, server: &Server) -> Option<&'static str> {
    if !server.is_allocatable() || !group.is_old(server) {
        return None;
    }
    match policy {
        Builds::Any => None,
        Builds::PreferCurrent => Some("grants the current build before it"),
        Builds::CurrentOnly => {
            Some("seats no new player on it while the current build has a Ready server")
        }
    }
}

fn reclaiming(
    group: &Group,
    reclaim: &Reclaim,
    status: &RuleStatus,
    server: &Server,
) -> Vec<String> {
    let has_reported = server.build().is_none_or(|build| status.reporting_builds.contains(build));
    let until = |time: Timestamp| {
        let left = Duration::try_from(time.duration_since(group.time)).ok();
        let held = status.condition("ReclaimHeldBack").filter(|held| held.status == "True");
        match (left.filter(|left| left.as_secs() > 0), held) {
            (Some(left), _) => format!("in {}", brief(left)),
            (None, Some(held)) => format!("once it is no longer held back ({})", held.message),
            (None, None) => "now".into(),
        }
    };
    let mut sentences = Vec::new();
    sentences.extend(reclaim.empty_for.map(|Period(period)| {
        let next = status.next_reclaims.iter().find(|next| next.server == server.meta.name);
        match next.filter(|_| group.is_empty(server)) {
            _ if group.is_empty(server) && !has_reported => {
                "spares it though it is empty, since its build has never shown a player".into()
            }
            Some(next) => {
                format!("is due to shut it down {}, unless a player joins", until(next.time))
            }
            None => format!("shuts it down once it has been empty for {}", brief(period)),
        }
    }));
    sentences.extend(reclaim.max_age.map(|Period(period)| {
        let began = server.match_began().and_then(|began| Timestamp::from_millisecond(began).ok());
        match began.and_then(|began| began.max(server.meta.created).checked_add(period).ok()) {
            Some(time) => format!("is due to shut it down {}, whoever is on it", until(time)),
            None => {
                format!("shuts it down once its match is {} old, whoever is on it", brief(period))
            }
        }
    }));
    if let (Some(seats), Some(Occupancy::List(present))) = (&reclaim.seats, &reclaim.occupancy) {
        let values = |key: &Text| server.status.lists.get(key).map_or(&[][..], |list| &list.values);
        let absent = values(&seats.list).iter().filter(|value| !values(present).contains(value));
        let absent = Vec::from_iter(absent.map(Text::as_str)).join(", ");
        if !absent.is_empty() && has_reported {
            sentences.push(format!(
                "frees the seats of {absent} within {}, unless they join",
                brief(seats.after.0)
            ));
        }
    }
    sentences
}
