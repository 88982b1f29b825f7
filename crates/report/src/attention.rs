//! What someone should look at.

use std::time::Duration;

use muster_model::{Cause, List, Name, Server, State, Text, duration::brief};
use serde::{Deserialize, Serialize};

use crate::{Snapshot, serving, snapshot::Group};

/// An empty server is listed this long after its last allocation, unless its rule has an `emptyFor`.
const EMPTY_AFTER: Duration = Duration::from_secs(60);
/// The same whoever is on it, unless its rule has a `maxAge`.
const OLD_AFTER: Duration = Duration::from_secs(3600);
const MOST_EXAMPLES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Players are being refused, or soon will be.
    Critical,
    Warning,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Concern {
    pub severity: Severity,
    /// Its namespace and name are empty if it is about no Fleet.
    pub fleet: Name,
    pub title: String,
    pub detail: String,
    /// When servers do not start, the `cause` that a miss has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// Some of the servers that it is about.
    pub servers: Vec<Text>,
}

/// A server that is stuck or abandoned.
pub(crate) struct Flagged<'a> {
    pub server: &'a Server,
    pub why: String,
}

/// Why an Allocated server may have been left behind.
pub(crate) fn why_abandoned(group: &Group, server: &Server) -> Option<String> {
    let since = group.since_allocation(server).filter(|_| server.is(State::Allocated))?;
    let empty_for = group.reclaim().and_then(|reclaim| reclaim.empty_for);
    let max_age = group.reclaim().and_then(|reclaim| reclaim.max_age);
    let empty_after = empty_for.map_or(EMPTY_AFTER, |period| period.0);
    if since >= empty_after && group.is_empty(server) {
        return Some(format!("shows no player, and was last allocated {} ago", brief(since)));
    }
    let is_old = since >= max_age.map_or(OLD_AFTER, |period| period.0);
    is_old.then(|| format!("was last allocated {} ago", brief(since)))
}

pub(crate) fn concerns(
    snapshot: &Snapshot,
    group: &Group,
    stuck: &[Flagged],
    abandoned: &[Flagged],
) -> Vec<Concern> {
    let has_ready = group.is_covered
        || group
            .present()
            .any(|s| s.is(State::Ready) && !group.unplayable.contains_key(&s.meta.uid));
    let urgency = if has_ready { Severity::Warning } else { Severity::Critical };
    let concern = |severity, title: String, detail: String, servers: &[Flagged]| {
        let mut servers = Vec::from_iter(servers.iter().map(|one| one.server.meta.name.clone()));
        servers.sort();
        servers.truncate(MOST_EXAMPLES);
        Concern { severity, fleet: group.name.clone(), title, detail, cause: None, servers }
    };
    let mut found = Vec::new();
    let trouble = group.trouble();
    let newest = stuck.iter().max_by_key(|one| one.server.meta.created).map(|one| &one.why);
    if let Some(why) = trouble.as_ref().map(|trouble| &trouble.words).or(newest) {
        let is_rollout =
            group.present().any(|server| group.is_old(server) && server.is_allocatable());
        let stuck_build =
            group.current_build.filter(|_| is_rollout && !group.current_build_works());
        let cause = trouble.as_ref().map(|trouble| trouble.cause);
        let title = match (stuck_build, cause) {
            (Some(build), _) => {
                format!("The rollout is stuck: no server of build {build} is Ready")
            }
            (_, Some(Cause::ImagePull)) => "An image cannot be pulled".into(),
            (_, Some(Cause::NoNode)) => "No node has room for new servers".into(),
            (_, Some(Cause::PodRefused)) => "New servers' pods are refused".into(),
            (_, Some(Cause::Crashing)) => "New servers keep crashing".into(),
            _ => match stuck.iter().filter(|one| one.server.meta.deleted.is_none()).count() {
                0 => "Servers have just failed, and been replaced".into(),
                count => format!("{} stuck or failing", count_is(count, "server")),
            },
        };
        found.push(Concern { cause, ..concern(urgency, title, why.clone(), stuck) });
    }
    let unplayable = group
        .present()
        .filter_map(|server| Some(Flagged { server, why: group.why_unplayable(server)? }));
    let (dead, silent): (Vec<_>, Vec<_>) =
        unplayable.partition(|one| group.dead_nodes.contains(&one.server.status.node_name));
    for (flagged, what) in [(dead, "on a dead node"), (silent, "silent")] {
        if let Some(Flagged { server, why }) =
            flagged.iter().min_by_key(|one| &one.server.meta.name)
        {
            let title = format!("{} {what}", count_is(flagged.len(), "server"));
            found.push(concern(urgency, title, format!("{}: {why}", server.meta.name), &flagged));
        }
    }
    let acknowledging = group.rule.as_ref().and_then(|rule| rule.status.condition("Acknowledging"));
    match acknowledging.filter(|condition| condition.status == "False").cloned() {
        Some(why) if why.reason == "SilentBuild" => {
            let silent = concern(
                Severity::Critical,
                "A build does not acknowledge".into(),
                why.message,
                &[],
            );
            found.push(Concern { cause: Some(Cause::SilentBuild), ..silent });
        }
        Some(why) => found.push(concern(
            Severity::Warning,
            "Games are slow to acknowledge".into(),
            why.message,
            &[],
        )),
        None => {}
    }
    for ceiling in snapshot.ceilings.iter().filter(|ceiling| ceiling.fleet == group.name) {
        let Some(size) = ceiling.reached(group.fleet) else { continue };
        let effect = if has_ready { "its buffer is short" } else { "no server is Ready" };
        let detail = format!("scaler {} wants more than {size}, and {effect}", ceiling.meta.name);
        found.push(concern(urgency, "The Fleet is at its maximum".into(), detail, &[]));
    }
    let plain = |severity| move |(title, detail)| concern(severity, title, detail, &[]);
    found.extend(serving::failing_scalers(snapshot, group).into_iter().map(plain(urgency)));
    if !has_ready
        && found.is_empty()
        && let Some((why, may_serve)) = serving::why_none_ready(snapshot, group)
    {
        let severity = if may_serve { Severity::Warning } else { Severity::Critical };
        found.push(concern(severity, "No server is Ready".into(), why, &[]));
    }
    let warnings = [serving::orphans(snapshot, group), serving::warnings(snapshot, group)];
    found.extend(warnings.into_iter().flatten().map(plain(Severity::Warning)));
    if let Some(Flagged { server, why }) =
        abandoned.iter().min_by_key(|one| one.server.last_allocated())
    {
        let title = format!("{} old or empty", count_is(abandoned.len(), "Allocated server"));
        found.push(concern(
            Severity::Warning,
            title,
            format!("{} {why}", server.meta.name),
            abandoned,
        ));
    }
    let full = Vec::from_iter(group.present().filter_map(|server| {
        Some(Flagged {
            server,
            why: format!("its list {} is still full", full_list(group, server)?),
        })
    }));
    if let Some(Flagged { server, why }) = full.iter().min_by_key(|one| &one.server.meta.name) {
        let title = format!("{} full from an earlier match", count_is(full.len(), "Ready server"));
        let detail =
            format!("{}: {why}. The game must empty it before it calls Ready", server.meta.name);
        found.push(concern(Severity::Warning, title, detail, &full));
    }
    found
}

/// A list that is full on a server which has called Ready again, though a new server's has room.
fn full_list<'a>(group: &Group, server: &'a Server) -> Option<&'a Text> {
    server.last_allocated().filter(|_| server.is(State::Ready))?;
    let is_full = |list: &List| list.counter().available() <= 0;
    let starts_full =
        |key| group.fleet.and_then(|f| f.template.lists.get(key)).is_some_and(is_full);
    let mut lists = server.status.lists.iter().filter(|(_, list)| !list.values.is_empty());
    lists.find(|(key, list)| is_full(list) && !starts_full(*key)).map(|(key, _)| key)
}

fn count_is(count: usize, thing: &str) -> String {
    if count == 1 { format!("1 {thing} is") } else { format!("{count} {thing}s are") }
}
