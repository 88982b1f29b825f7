//! Which servers hold each key, and which of those grants came first.

use std::{sync::Arc, time::Instant};

use muster_model::{EndReason, Format, KeyHash, KeyedGrant, Server, Text, Uid, Version};

use super::{
    Keys,
    endings::why_ended,
    entry::Holding,
    shown::{Difference, Listed, Shown},
};
use crate::{
    limits::{TAKE_BACK_AGAIN, WRITERS_TURN},
    ticket::GrantId,
};

impl Keys {
    /// News from the watch. Unless `is_followed`, it has not shown the server's last state.
    pub fn see(
        &mut self,
        server: &Arc<Server>,
        is_followed: bool,
        acknowledged_until: i64,
        now: Instant,
    ) {
        let (namespace, by) = (&server.meta.namespace, server.meta.version);
        let watch = self.watches.of_mut(namespace);
        let after = (is_followed || watch.is_listing()).then(|| watch.before(by));
        watch.see(by);
        let difference = self.shown.replace(&server.meta.uid, Some((server, acknowledged_until)));
        let new = &server.keyed_grants()[difference.kept..];
        if difference.old.as_ref().is_some_and(|old| old.acknowledged_until != acknowledged_until) {
            self.touch_awaited(server);
        }
        self.end_grants(difference, Some(server), why_ended(server), now);
        for grant in new {
            let key = grant.key.hash;
            if !self.entries.contains_key(&key) && self.shown.grants(key).count() == 1 {
                // Whoever cares about the keys of a list looks at its end.
                self.changed.extend((!self.is_listing(namespace)).then_some(key));
                continue;
            }
            // One that may be of an earlier match is not as new as it looks.
            let after = after.filter(|_| is_of_this_match(server, grant)).unwrap_or_default();
            self.add(namespace, GrantId::of(server, grant), (after, by), false, now);
        }
        self.settle(namespace, now);
    }

    /// The watch says that a server is gone. A list does not say how it ended.
    pub fn forget(&mut self, server: &Uid, now: Instant) {
        let reason =
            (!self.watches.all().any(|watch| watch.is_listing())).then_some(EndReason::Deleted);
        let difference = self.shown.replace(server, None);
        self.end_grants(difference, None, |_| reason, now);
    }

    /// Whether the watch shows the grant.
    pub fn has_shown(&self, id: &GrantId) -> bool {
        seen(&self.shown, id).is_some()
    }

    /// A call has shown the server, ahead of the watch.
    pub fn foresee(&mut self, server: &Server, now: Instant) {
        let known =
            self.shown.get(&server.meta.uid).and_then(|old| old.server.keyed_grants().last());
        let is_new =
            |grant: &&KeyedGrant| known.is_none_or(|k| (k.key, k.time) != (grant.key, grant.time));
        for grant in Vec::from_iter(server.keyed_grants().iter().rev().take_while(is_new)) {
            let id = GrantId::of(server, grant);
            if !self.holdings(id.key).iter().any(|holding| holding.id == id) {
                let between = (Version::default(), server.meta.version);
                self.add(&server.meta.namespace, id, between, false, now);
            }
        }
    }

    /// This replica has committed a grant, between these versions.
    pub(super) fn commit(
        &mut self,
        namespace: &Text,
        id: GrantId,
        between: (Version, Version),
        now: Instant,
    ) {
        self.add(namespace, id, between, true, now);
        self.settle(namespace, now);
    }

    /// The list will show what was foreseen, if that is still there.
    pub fn begin_list(&mut self, namespace: &Text) {
        for key in self.watches.named(namespace).begin_list() {
            self.drop_unseen(key, Version(u64::MAX));
        }
    }

    pub fn end_list(&mut self, namespace: &Text, version: Version, now: Instant) {
        self.watches.named(namespace).end_list(version);
        self.settle(namespace, now);
        self.changed.extend(self.paused_keys(|_| true));
    }

    /// All that may be live, with duplicates last.
    pub(super) fn grants(&self, key: KeyHash) -> impl Iterator<Item = GrantId> {
        let mut holdings = self.holdings(key).into_owned();
        holdings.sort_by_key(|holding| holding.take_back_at.is_some());
        holdings.into_iter().map(|holding| holding.id)
    }

    /// The key has been released from one server, so its caller wants none of the others.
    pub(super) fn give_up_others(&mut self, key: KeyHash, released: &Uid, now: Instant) {
        let known = self.holdings(key).into_owned();
        let holdings = &mut self.entries.entry(key).or_default().holdings;
        *holdings = known;
        for holding in holdings.iter_mut().filter(|holding| holding.id.server != *released) {
            if seen(&self.shown, &holding.id)
                .is_some_and(|(grant, _)| grant.format == Format::Current)
            {
                holding.take_back_at = Some(now);
            }
        }
        self.touch(key);
    }

    /// The duplicates to take back now, and when to ask again.
    pub(super) fn take_duplicates(
        &mut self,
        key: KeyHash,
        now: Instant,
    ) -> (Vec<GrantId>, Option<Instant>) {
        let mut due = Vec::new();
        for holding in self.entries.get_mut(&key).into_iter().flat_map(|entry| &mut entry.holdings)
        {
            if let Some(at) = holding.take_back_at.as_mut().filter(|at| **at <= now) {
                *at = now + TAKE_BACK_AGAIN;
                due.push(holding.id.clone());
            }
        }
        (due, self.holdings(key).iter().filter_map(|holding| holding.take_back_at).min())
    }

    fn add(
        &mut self,
        namespace: &Text,
        id: GrantId,
        (after, by): (Version, Version),
        is_own: bool,
        now: Instant,
    ) {
        self.watches.of_mut(namespace).wait_for(by, id.key, now);
        let known = self.holdings(id.key).into_owned();
        let holdings = &mut self.entries.entry(id.key).or_default().holdings;
        *holdings = known;
        if let Some(known) = holdings.iter_mut().find(|known| known.id == id) {
            (known.after, known.by) = (known.after.max(after), known.by.min(by));
            known.is_own |= is_own;
            known.take_back_at = known.take_back_at.map(|at| if is_own { now } else { at });
        } else {
            holdings.push(Holding { id, after, by, is_own, take_back_at: None });
        }
    }

    /// Takes in what a server has ceased to show. `new` is the server, unless it is gone.
    fn end_grants(
        &mut self,
        Difference { old, ended, .. }: Difference,
        new: Option<&Server>,
        why: impl Fn(&KeyedGrant) -> Option<EndReason>,
        now: Instant,
    ) {
        let Some(Listed { server, acknowledged_until, .. }) = old else { return };
        for old in ended.into_iter().map(|position| &server.keyed_grants()[position]) {
            let id = GrantId::of(&server, old);
            let entry = self.entries.get_mut(&id.key);
            let holding = entry.and_then(|e| e.holdings.extract_if(.., |h| h.id == id).last());
            let may_be_told = holding.is_none_or(|holding| holding.take_back_at.is_none())
                && (!old.needs_acknowledgement || acknowledged_until >= old.time);
            if let Some(reason) = why(old).filter(|_| may_be_told) {
                self.note_end(old.key, reason, server.meta.name.clone(), now, now);
            }
            self.touch(id.key);
        }
        let listed = new.map_or(&[][..], Server::released_keys);
        if server.released_keys() != listed {
            for key in server.released_keys().iter().filter(|key| !listed.contains(key)) {
                self.release(*key, Some(&server), now);
            }
        }
    }

    /// Finds the duplicates among the grants that the watch has now reached.
    fn settle(&mut self, namespace: &Text, now: Instant) {
        while let Some(key) = self.watches.of_mut(namespace).take_reached() {
            let reached = self.watches.of(namespace).reached();
            self.drop_unseen(key, reached);
            let is_released = self.released(key).is_some();
            let Some(entry) = self.entries.get_mut(&key) else { continue };
            let is_live = |holding: &&Holding| {
                seen(&self.shown, &holding.id).is_some_and(|(_, is_live)| is_live)
            };
            let first = entry.holdings.iter().filter(is_live).map(|holding| holding.by).min();
            for holding in
                entry.holdings.iter_mut().filter(|holding| holding.take_back_at.is_none())
            {
                // A replica that has not heard of the release may have told of its own grant.
                let is_unwanted = holding.is_own && is_released;
                if (is_unwanted || first.is_some_and(|first| first <= holding.after))
                    && seen(&self.shown, &holding.id)
                        .is_some_and(|(grant, _)| grant.format == Format::Current)
                {
                    holding.take_back_at =
                        Some(if holding.is_own { now } else { now + WRITERS_TURN });
                }
            }
            self.touch(key);
        }
    }

    /// Drops the grants up to `version` that the watch does not show.
    fn drop_unseen(&mut self, key: KeyHash, version: Version) {
        if let Some(entry) = self.entries.get_mut(&key) {
            entry
                .holdings
                .retain(|holding| holding.by > version || seen(&self.shown, &holding.id).is_some());
        }
    }
}

/// A grant as the watch shows it, and whether its match is surely still on.
pub(super) fn seen<'a>(shown: &'a Shown, id: &GrantId) -> Option<(&'a KeyedGrant, bool)> {
    let server = &shown.get(&id.server)?.server;
    let grant = server.grant_of(id.key).filter(|grant| grant.time == id.time)?;
    Some((grant, is_of_this_match(server, grant)))
}

/// Whether every allocation since has been muster's, so that no other match can have begun.
fn is_of_this_match(server: &Server, grant: &KeyedGrant) -> bool {
    !grant.may_have_ended && server.own_allocation().is_some()
}
