//! What a Fleet's rule does or will do to one server, in sentences.

use std::time::Duration;

use muster_model::{
    Server, State, Text,
    duration::brief,
    rule::{Builds, DrainingNodes, Occupancy, Period, Reclaim, Rule},
};

use crate::snapshot::Group;

pub(crate) fn rule_effects(group: &Group, rule: &Rule, server: &Server) -> Vec<String> {
    let Rule { meta, spec, status } = rule;
    let steering =
        [draining(group, spec.draining_nodes, server), rollout(group, spec.builds, server)];
    let mut effects = Vec::from_iter(steering.into_iter().flatten().map(str::to_owned));
    if let Some(reclaim) = spec.reclaim.as_ref().filter(|_| server.is(State::Allocated)) {
        let has_reported =
            server.build().is_none_or(|build| status.reporting_builds.contains(build));
        let sentences = reclaiming(group, reclaim, server, has_reported);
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

/// The allocator's own clocks are not stored, so these times are worked out from the last allocation.
fn reclaiming(
    group: &Group,
    reclaim: &Reclaim,
    server: &Server,
    has_reported: bool,
) -> Vec<String> {
    let since = group.since_allocation(server).unwrap_or_default();
    let left =
        |Period(period)| period.checked_sub(since).filter(|left| *left >= Duration::from_secs(1));
    let mut sentences = Vec::new();
    sentences.extend(reclaim.empty_for.map(|period| {
        match (group.is_empty(server), left(period)) {
            (false, _) => format!("shuts it down once it has been empty for {}", brief(period.0)),
            _ if !has_reported => {
                "spares it though it is empty, since its build has never shown a player".into()
            }
            (true, Some(left)) => {
                format!("shuts it down in {} at the earliest, unless a player joins", brief(left))
            }
            (true, None) => {
                format!("is due to shut it down within {}, unless a player joins", brief(period.0))
            }
        }
    }));
    sentences.extend(reclaim.max_age.map(|period| match left(period) {
        Some(left) => format!("shuts it down within {}, whoever is on it", brief(left)),
        None => "is due to shut it down now, since it has reached maxAge".into(),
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
