//! Takes in a new reading of the manifests, as `kubectl apply --prune` would.

use std::collections::BTreeMap;
use std::sync::{Arc, atomic::Ordering::Relaxed};

use muster_manifest::{Manifests, Workload};
use muster_model::{
    ClusterPolicy, FLEET_LABEL, Fleet, Map, Meta, Node, ServerSet, rule::Rule, scaler::Scaler,
};

use super::{Group, Reconciler};
use crate::life::Revision;

impl Reconciler {
    pub fn apply(
        &mut self,
        Manifests { workloads, scalers, rules, policies, nodes, .. }: Manifests,
    ) {
        self.apply_policies(policies);
        self.apply_nodes(nodes);
        self.apply_rules(rules);
        self.marks_overflow.store(workloads.iter().any(|one| one.overflow.is_some()), Relaxed);
        for (key, group) in &mut self.groups {
            group.wanted = workloads.iter().any(|workload| workload.key == *key);
            if let Some(fleet) = group.fleet.take_if(|_| !group.wanted) {
                self.store.fleets.delete(&fleet);
            }
        }
        for workload in workloads {
            let sizes_it = |scaler: &Scaler| {
                scaler.fleets().any(|fleet| fleet == workload.name)
                    && !scaler.spec.dry_run
                    && !scaler.spec.paused
            };
            let is_scaled = scalers.iter().any(|(_, scaler)| sizes_it(scaler));
            self.apply_workload(workload, is_scaled);
        }
        self.apply_sets();

        let mut stale = std::mem::take(&mut self.scalers);
        for (kind, scaler) in scalers {
            let key = format!("{kind} {}", scaler.meta.full_name());
            let uid = stale
                .remove(&key)
                .unwrap_or_else(|| self.store.scalers.create(scaler.clone()).meta.uid.clone());
            self.store.scalers.edit(&uid, |stored: &mut Scaler| {
                stored.meta.generation += i64::from(stored.spec != scaler.spec);
                stored.spec = scaler.spec;
            });
            self.scalers.insert(key, uid);
        }
        stale.values().for_each(|uid| self.store.scalers.delete(uid));
    }

    /// Every region runs here, as the namespace that its policy names.
    fn apply_policies(&self, policies: Vec<ClusterPolicy>) {
        let stale = self.store.policies.all();
        for mut policy in policies {
            policy.connection.allocation_endpoints.clear();
            self.store.policies.create(policy);
        }
        stale.iter().for_each(|policy| self.store.policies.delete(&policy.meta.uid));
    }

    fn apply_nodes(&self, nodes: Vec<Node>) {
        let stale = self.store.nodes.all();
        nodes.into_iter().for_each(|node| _ = self.store.nodes.create(node));
        stale.iter().for_each(|node| self.store.nodes.delete(&node.meta.uid));
    }

    fn apply_rules(&self, rules: Vec<Rule>) {
        let table = &self.store.rules;
        let is_kept = |old: &Rule| rules.iter().any(|r| r.meta.full_name() == old.meta.full_name());
        table.all().iter().filter(|old| !is_kept(old)).for_each(|old| table.delete(&old.meta.uid));
        for rule in rules {
            let stored =
                table.find(&rule.meta.full_name()).unwrap_or_else(|| table.create(rule.clone()));
            table.edit(&stored.meta.uid, |stored| {
                stored.meta.generation += i64::from(stored.spec != rule.spec);
                stored.spec = rule.spec;
            });
        }
    }

    /// Each build that has servers has a GameServerSet, as the current one does.
    fn apply_sets(&self) {
        let stale = self.store.sets.all();
        for Group { workload, revision, members, .. } in
            self.groups.values().filter(|g| g.fleet.is_some())
        {
            let revisions = members.iter().map(|member| &member.revision).chain([revision]);
            for (build, revision) in BTreeMap::from_iter(revisions.map(|one| (&one.build, one))) {
                let meta = Meta {
                    namespace: workload.name.namespace.clone(),
                    name: build.clone(),
                    labels: Map::from_iter([(FLEET_LABEL, workload.name.name.clone())]),
                    ..Meta::default()
                };
                self.store.sets.create(ServerSet {
                    meta,
                    template: revision.template,
                    labels: revision.source.labels.clone(),
                });
            }
        }
        stale.iter().for_each(|set| self.store.sets.delete(&set.meta.uid));
    }

    fn apply_workload(&mut self, workload: Workload, is_scaled: bool) {
        let revise = || {
            self.host.describe(&workload);
            Arc::new(Revision::new(&workload))
        };
        let group = self.groups.entry(workload.key.clone()).or_insert_with(|| Group {
            workload: workload.clone(),
            wanted: true,
            fleet: None,
            revision: revise(),
            members: Vec::new(),
        });
        if group.workload.blueprint != workload.blueprint {
            // After a rollback, the servers that are left of the earlier build are current again.
            let mut earlier = group.members.iter().map(|member| &member.revision);
            let same = earlier
                .find(|earlier| workload.fleet.is_some() && earlier.source == workload.blueprint);
            group.revision = same.cloned().unwrap_or_else(revise);
        }
        if let Some(fleet) = &workload.fleet {
            let uid = group
                .fleet
                .get_or_insert_with(|| self.store.fleets.create(fleet.clone()).meta.uid.clone());
            // The size that a scaler set stands, unless the file's own was edited. Only it may shrink the Fleet.
            let resized = group
                .workload
                .fleet
                .as_ref()
                .is_none_or(|before| before.replicas != fleet.replicas);
            self.store.fleets.edit(uid, |stored| {
                let (labels, annotations) =
                    (fleet.meta.labels.clone(), fleet.meta.annotations.clone());
                let least = if is_scaled { stored.replicas } else { 0 };
                let replicas = if resized { fleet.replicas.max(least) } else { stored.replicas };
                *stored = Fleet {
                    meta: Meta { labels, annotations, ..stored.meta.clone() },
                    replicas,
                    template_hash: group.revision.template,
                    ..fleet.clone()
                };
            });
        }
        group.workload = workload;
    }
}
