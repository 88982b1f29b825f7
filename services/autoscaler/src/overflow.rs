//! Which Fleets are in whose overflow.

use std::{collections::BTreeMap, sync::Arc};

use muster_model::{Name, Uid, scaler::Scaler};

#[derive(Default)]
pub(crate) struct Overflows {
    /// Those that have overflow, and are no dry run.
    scalers: BTreeMap<Uid, Arc<Scaler>>,
    /// For each Fleet that is sized as overflow, its scaler's own.
    firsts: BTreeMap<Name, Name>,
}

impl Overflows {
    pub fn first_of(&self, fleet: &Name) -> Option<&Name> {
        self.firsts.get(fleet)
    }

    pub fn of<'a>(&'a self, first: &'a Name) -> impl Iterator<Item = &'a Name> {
        self.firsts.iter().filter(move |(_, other)| *other == first).map(|(fleet, _)| fleet)
    }

    pub fn note(&mut self, uid: &Uid, scaler: Option<&Arc<Scaler>>) {
        match scaler.filter(|one| !one.spec.dry_run && !one.spec.overflow.is_empty()) {
            Some(scaler) => self.scalers.insert(uid.clone(), scaler.clone()),
            None => self.scalers.remove(uid),
        };
    }

    /// A Fleet that `has_scaler` of its own is left to that, and one that two scalers list goes to the older.
    /// Returns the first Fleets whose overflow has changed.
    pub fn settle(&mut self, has_scaler: impl Fn(&Name) -> bool) -> Vec<Name> {
        let mut scalers = Vec::from_iter(self.scalers.values());
        scalers.sort_by_key(|one| (one.meta.created, &one.meta.name));
        let listed =
            scalers.iter().rev().flat_map(|one| one.fleets().skip(1).map(|f| (f, one.fleet())));
        let new = BTreeMap::from_iter(listed.filter(|(fleet, _)| !has_scaler(fleet)));
        let old = std::mem::replace(&mut self.firsts, new);
        let both = old.iter().chain(&self.firsts);
        let changed = both.filter(|(fleet, _)| old.get(*fleet) != self.firsts.get(*fleet));
        changed.map(|(_, first)| first.clone()).collect()
    }
}
