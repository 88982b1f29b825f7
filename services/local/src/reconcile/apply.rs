//! Takes in a new reading of the manifests, as `kubectl apply --prune` would.

use std::sync::Arc;

use muster_model::{Fleet, Meta, scaler::Scaler};

use super::{Group, Reconciler};
use crate::{
    life::Revision,
    manifest::{Manifests, Workload},
};

impl Reconciler {
    pub fn apply(&mut self, Manifests { workloads, scalers, .. }: Manifests) {
        for (key, group) in &mut self.groups {
            group.wanted = workloads.iter().any(|workload| workload.key == *key);
            if let Some(fleet) = group.fleet.take_if(|_| !group.wanted) {
                self.store.fleets.delete(&fleet);
            }
        }
        workloads.into_iter().for_each(|workload| self.apply_workload(workload));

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

    fn apply_workload(&mut self, workload: Workload) {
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
            group.revision = revise();
        }
        if let Some(fleet) = &workload.fleet {
            let uid = group
                .fleet
                .get_or_insert_with(|| self.store.fleets.create(fleet.clone()).meta.uid.clone());
            // The size that a scaler set stands, unless the file's own was edited.
            let resized = group
                .workload
                .fleet
                .as_ref()
                .is_none_or(|before| before.replicas != fleet.replicas);
            self.store.fleets.edit(uid, |stored| {
                let (labels, annotations) =
                    (fleet.meta.labels.clone(), fleet.meta.annotations.clone());
                let replicas = if resized { fleet.replicas } else { stored.replicas };
                *stored = Fleet {
                    meta: Meta { labels, annotations, ..stored.meta.clone() },
                    replicas,
                    ..fleet.clone()
                };
            });
        }
        group.workload = workload;
    }
}
