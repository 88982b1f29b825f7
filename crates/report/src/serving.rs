//! Whether a Fleet can serve, and whether what should look after it does.

use std::time::Duration;

use muster_model::{
    Server, State,
    duration::brief,
    scaler::{Condition, Scaler},
};

use crate::{
    Snapshot,
    snapshot::{Group, tallies},
};

/// An autoscaler answers a new scaler within this.
const ANSWERED_WITHIN: Duration = Duration::from_secs(10);

/// A title, and its detail.
pub(crate) type Finding = (String, String);

impl Snapshot {
    /// Why the scaler's status is not to be believed.
    pub(crate) fn why_unattended(&self, Scaler { meta, status, .. }: &Scaler) -> Option<String> {
        let since = |time| Duration::try_from(self.time.duration_since(time)).unwrap_or_default();
        if let Some(renewed) = self.vacant_leases.get(&status.lease) {
            let when = renewed.map_or(", and its Lease is gone".into(), |at| {
                format!(" {} ago", brief(since(at)))
            });
            return Some(format!("muster's autoscaler stopped{when}"));
        }
        let is_unanswered = status.conditions.is_empty() && since(meta.created) > ANSWERED_WITHIN;
        is_unanswered.then(|| "no autoscaler has acted on it".into())
    }

    pub(crate) fn scalers_of<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = &'a Scaler> {
        let all = self.scalers.iter().map(|scaler| &**scaler);
        all.filter(|scaler| scaler.fleets().any(|fleet| fleet == group.name))
    }
}

fn condition<'a>(scaler: &'a Scaler, kind: &str, status: &str) -> Option<&'a Condition> {
    scaler.status.conditions.iter().find(|one| one.kind == kind && one.status == status)
}

/// The scalers and rules that name a Fleet which does not exist.
pub(crate) fn orphans(snapshot: &Snapshot, group: &Group) -> Vec<Finding> {
    let agones = snapshot.agones_scalers.iter().filter(|scaler| scaler.fleet() == group.name);
    let scalers = snapshot.scalers_of(group).map(|s| &s.meta).chain(agones.map(|s| &s.meta));
    let rules = snapshot.rules.iter().filter(|rule| rule.fleet() == group.name);
    let named = scalers.map(|meta| ("Scaler", meta)).chain(rules.map(|rule| ("Rule", &rule.meta)));
    let finding = |(kind, meta): (&str, &muster_model::Meta)| {
        let detail =
            format!("there is no Fleet {}: correct its fleetName, or delete it", group.name.name);
        (format!("{kind} {} names a Fleet that does not exist", meta.name), detail)
    };
    named.filter(|_| group.fleet.is_none()).map(finding).collect()
}

/// The scalers that should be sizing the Fleet, and are not.
pub(crate) fn failing_scalers(snapshot: &Snapshot, group: &Group) -> Vec<Finding> {
    let in_charge = snapshot.scalers_of(group).filter(|scaler| {
        group.fleet.is_some() && !scaler.spec.dry_run && scaler.fleet() == group.name
    });
    let finding = |scaler: &Scaler| {
        let unable =
            condition(scaler, "AbleToScale", "False").filter(|why| why.reason != "StoodDown");
        let why = snapshot.why_unattended(scaler).or(unable.map(|_| scaler.status.reason.clone()));
        Some((format!("Scaler {} cannot size the Fleet", scaler.meta.name), why?))
    };
    in_charge.filter_map(finding).collect()
}

/// What will let the Fleet down later.
pub(crate) fn warnings(snapshot: &Snapshot, group: &Group) -> Vec<Finding> {
    let scalers = snapshot.scalers_of(group).filter_map(|scaler| {
        let why =
            condition(scaler, "NoFallback", "True").filter(|_| scaler.fleet() == group.name)?;
        Some((format!("Scaler {} has no fallback", scaler.meta.name), why.message.clone()))
    });
    let rules =
        snapshot.rules.iter().filter(|rule| group.fleet.is_some() && rule.fleet() == group.name);
    let rules = rules.filter_map(|rule| {
        let why = rule.status.condition("Active").filter(|active| active.status == "False")?;
        Some((format!("Rule {} is not applied", rule.meta.name), why.message.clone()))
    });
    scalers.chain(rules).collect()
}

/// Why a Fleet with no Ready server has none, and whether some request could still be served. `None` if its
/// scaler means it to have none.
pub(crate) fn why_none_ready(snapshot: &Snapshot, group: &Group) -> Option<(String, bool)> {
    let count = |test: fn(&Server) -> bool| group.present().filter(|server| test(server)).count();
    let (wanted, in_use) =
        (usize::try_from(group.fleet?.replicas).unwrap_or(0), count(Server::is_protected));
    let starting = count(|server| server.status.state.is_before_ready());
    let has_seats =
        count(|s| s.is(State::Allocated) && tallies(s).any(|(_, t)| t.available() > 0)) > 0;
    let is_sized =
        snapshot.scalers_of(group).any(|scaler| condition(scaler, "Active", "True").is_some())
            || snapshot.agones_scalers.iter().any(|scaler| scaler.fleet() == group.name);
    let why = if count(|server| server.is(State::Ready)) > 0 {
        "its Ready servers are all on dead nodes".into()
    } else if starting > 0 {
        format!("{starting} starting, and {in_use} in use")
    } else if wanted > in_use {
        format!(
            "it wants {wanted} servers and has {in_use}: check Agones' controller, and the namespace's quota"
        )
    } else if is_sized {
        return None;
    } else {
        let scaler =
            if snapshot.may_lack_scalers { "it has not grown" } else { "no scaler is adding any" };
        format!("{in_use} of {wanted} in use, and {scaler}")
    };
    Some((why, has_seats || starting > 0))
}
