//! Checks each scaler and rule against the Fleet that it names.

use muster_model::{
    Fleet, Name, Problem, near,
    rule::{Occupancy, Rule, stood_in_for},
    scaler::Scaler,
};
use muster_policy::Plan;

use crate::{Manifests, Referrer, document::Document};

#[derive(Default)]
struct Findings {
    notes: Vec<Problem>,
    errors: Vec<Problem>,
    objections: Vec<Problem>,
}

impl Manifests {
    pub(crate) fn check_reference(&mut self, referrer: Referrer, document: &Document) {
        let mut found = Findings::default();
        match referrer {
            Referrer::Scaler(n) => self.check_scaler(&self.scalers[n].1, n, &mut found),
            Referrer::Rule(n) => self.check_rule(&self.rules[n], n, &mut found),
        }
        self.notes.extend(found.notes.into_iter().map(|problem| document.remark(problem)));
        self.errors.extend(found.errors.into_iter().map(|problem| document.remark(problem)));
        self.objections.extend(found.objections.into_iter().map(|found| document.remark(found)));
    }

    fn check_scaler(&self, scaler: &Scaler, position: usize, found: &mut Findings) {
        let earlier = self.scalers.iter().take(position).map(|(_, earlier)| earlier);
        let mut earlier = earlier.filter(|other| !other.spec.dry_run && !scaler.spec.dry_run);
        if let Some(other) = earlier.find(|other| other.fleet() == scaler.fleet()) {
            let why = format!("{} names this Fleet too; only one will scale it", other.meta.name);
            found.notes.push(about_name(why));
        }
        let policy = Plan::new(&scaler.spec).ok().map(|plan| plan.policy);
        let warning = policy.as_ref().and_then(|policy| policy.lacks_fallback());
        found.notes.extend(warning.map(|why| Problem::new("spec.policy", why)));
        for (n, name) in scaler.fleets().enumerate() {
            let field = n.checked_sub(1).map(|n| format!("spec.overflow[{n}].fleetName"));
            if let Some((field, other)) = field.as_ref().zip(self.other_scaler(scaler, &name)) {
                let why = format!(
                    "{} sizes Fleet {} too, and a Fleet has one scaler",
                    other.meta.name, name.name
                );
                found.errors.push(Problem::new(field, why));
            }
            let Some(fleet) =
                self.find_fleet(&name, field.as_deref().unwrap_or("spec.fleetName"), found)
            else {
                continue;
            };
            let mismatches = policy.iter().flat_map(|policy| policy.mismatches(fleet));
            found.objections.extend(
                mismatches.map(|why| Problem::new(field.as_deref().unwrap_or("spec.policy"), why)),
            );
        }
    }

    /// Another that would size the Fleet, unless either is a dry run.
    fn other_scaler(&self, own: &Scaler, fleet: &Name) -> Option<&Scaler> {
        let others =
            self.scalers.iter().map(|(_, other)| other).filter(|other| !std::ptr::eq(*other, own));
        let mut others = others.filter(|other| !other.spec.dry_run && !own.spec.dry_run);
        others.find(|other| other.fleets().any(|one| one == *fleet))
    }

    fn check_rule(&self, rule: &Rule, position: usize, found: &mut Findings) {
        if let Some(other) = self.rules[..position].iter().find(|r| r.fleet() == rule.fleet()) {
            let why = format!("{} names this Fleet too, and a Fleet has one rule", other.meta.name);
            found.errors.push(about_name(why));
        }
        self.check_stand_in(rule, found);
        let Some(Fleet { template, .. }) = self.find_fleet(&rule.fleet(), "spec.fleetName", found)
        else {
            return;
        };
        let Some(reclaim) = &rule.spec.reclaim else { return };
        let seats = reclaim.seats.as_ref().map(|seats| Occupancy::List(seats.list.clone()));
        for (field, named) in [("occupancy", &reclaim.occupancy), ("seats.list", &seats)] {
            let lacking = named.as_ref().filter(|named| match named {
                Occupancy::List(key) => !template.lists.contains_key(key),
                Occupancy::Counter(key) => !template.counters.contains_key(key),
                Occupancy::Annotation(_) => false,
            });
            found.errors.extend(lacking.map(|named| {
                Problem::new(field, format!("the Fleet's template has no {named}"))
                    .under("spec.reclaim")
            }));
        }
    }

    fn check_stand_in(&self, rule: &Rule, found: &mut Findings) {
        let Some(other) = &rule.spec.stands_in_for else { return };
        let next = |fleet: &Name| {
            self.rules.iter().find(|rule| rule.fleet() == *fleet)?.spec.stands_in_for.clone()
        };
        let (own, field) = (rule.fleet(), "spec.standsInFor");
        let others = stood_in_for(&own, next);
        if others.last() == Some(&own) {
            let names = Vec::from_iter([&own].into_iter().chain(&others).map(|one| &*one.name));
            let why = format!("makes a circle: {}", names.join(" stands in for "));
            found.errors.push(Problem::new(field, why));
        }
        // The Fleet may have been retired, with its name kept for the matchmaker's sake.
        if self.fleets().all(|fleet| fleet.meta.full_name() != own.sibling(other)) {
            let meant = near(other, self.fleets().map(|fleet| fleet.meta.name.as_str()));
            let meant = meant.map(|name| format!("; did you mean {name:?}?")).unwrap_or_default();
            let why = format!("there is no Fleet {other:?} in these files{meant}");
            found.notes.push(Problem::new(field, why));
        }
    }

    fn find_fleet(&self, wanted: &Name, field: &str, found: &mut Findings) -> Option<&Fleet> {
        if let Some(fleet) = self.fleets().find(|fleet| fleet.meta.full_name() == *wanted) {
            return Some(fleet);
        }
        let missing = format!("there is no Fleet {:?}", wanted.name);
        let names = Vec::from_iter(self.fleets().map(|fleet| fleet.meta.name.as_str()));
        if names.is_empty() {
            found.notes.push(Problem::new(field, format!("{missing} in these files")));
            return None;
        }
        let elsewhere = self.fleets().find(|fleet| fleet.meta.name == wanted.name);
        let why = match (elsewhere, near(&wanted.name, names.iter().copied())) {
            (Some(Fleet { meta, .. }), _) => {
                format!("{missing} in namespace {}; it is in {}", wanted.namespace, meta.namespace)
            }
            (None, Some(name)) => format!("{missing}; did you mean {name:?}?"),
            (None, None) => format!("{missing}; these files have {}", names.join(", ")),
        };
        found.errors.push(Problem::new(field, why));
        None
    }
}

fn about_name(message: String) -> Problem {
    Problem::new("spec.fleetName", message)
}
