//! A GameServer, without its spec.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::{
    ALLOCATED_BY, Allocation, BUILD_LABEL, Counter, EndReason, FLEET_LABEL, KeyHash, KeyReceipt,
    KeyedGrant, LAST_ALLOCATED, Ledger, List, Mark, Meta, Name, Object, Problem, RECLAIMED,
    Receipts, SILENT, SPILLED_FROM, State, Status, TallyKind, Text,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Server {
    /// Its annotations leave out those that `receipts` and `ledger` were read from.
    pub meta: Meta,
    pub status: Status,
    pub receipts: Receipts,
    pub ledger: Option<Arc<Ledger>>,
}

impl Server {
    /// etcd's default limit on one object.
    const MAX_BYTES: usize = 1536 * 1024;

    /// Fails if a cluster could not store this much in one server.
    pub fn check_size(&self) -> Result<(), Problem> {
        let why =
            "the server's lists and metadata would pass 1.5 MiB, which a cluster cannot store";
        Problem::unless(self.bytes() <= Self::MAX_BYTES, "", why)
    }

    /// About how large its lists and metadata are, without muster's own annotations.
    pub fn bytes(&self) -> usize {
        let values = self.status.lists.values().flat_map(|list| &list.values);
        let listed: usize = values.map(|value| value.len() + r#""","#.len()).sum();
        listed + self.meta.labels.bytes() + self.meta.annotations.bytes()
    }

    pub fn fleet(&self) -> Option<&Text> {
        self.meta.labels.get(FLEET_LABEL)
    }

    /// As a selector sees it.
    pub fn label(&self, key: &Text) -> Option<&Text> {
        if key == crate::NAME_LABEL { Some(&self.meta.name) } else { self.meta.labels.get(key) }
    }

    pub fn build(&self) -> Option<&Text> {
        self.meta.labels.get(BUILD_LABEL)
    }

    /// Servers that are in no GameServerSet count as one build.
    pub fn build_or_none(&self) -> Text {
        self.build().cloned().unwrap_or(Text::new_static("none"))
    }

    /// It changes with each allocation, whoever makes it.
    pub fn last_allocated(&self) -> Option<&Text> {
        self.meta.annotations.get(LAST_ALLOCATED)
    }

    pub fn fleet_name(&self) -> Option<Name> {
        self.fleet().map(|fleet| Name::new(self.meta.namespace.clone(), fleet.clone()))
    }

    /// Its Fleet or, for all the servers of a namespace that have none, an empty name.
    pub fn group(&self) -> Name {
        Name::new(self.meta.namespace.clone(), self.fleet().cloned().unwrap_or_default())
    }

    pub fn age(&self, now: Timestamp) -> Duration {
        now.duration_since(self.meta.created).try_into().unwrap_or_default()
    }

    /// Who made its last allocation.
    pub fn allocated_by(&self) -> Option<&str> {
        self.note_on_last_allocation(ALLOCATED_BY)
    }

    /// The cluster in which its last allocation wanted to play, if that is another.
    pub fn spilled_from(&self) -> Option<&str> {
        self.note_on_last_allocation(SPILLED_FROM)
    }

    /// What was recorded of an earlier one does not count.
    fn note_on_last_allocation(&self, annotation: &str) -> Option<&str> {
        let (stamp, note) = self.meta.annotations.get(annotation)?.split_once(' ')?;
        (self.last_allocated()? == stamp).then_some(note)
    }

    /// Whether the server is in `state` and not being deleted.
    pub fn is(&self, state: State) -> bool {
        self.status.state == state && self.meta.deleted.is_none()
    }

    /// How the match that it had has ended, unless it is still Allocated.
    pub fn end_reason(&self) -> Option<EndReason> {
        match self.status.state {
            State::Shutdown if self.meta.annotations.contains_key(RECLAIMED) => {
                Some(EndReason::Reclaimed)
            }
            State::Shutdown => Some(EndReason::Shutdown),
            State::Unhealthy | State::Error => Some(EndReason::Unhealthy),
            _ if self.meta.deleted.is_some() => Some(EndReason::Deleted),
            State::RequestReady | State::Ready => Some(EndReason::Ready),
            State::Reserved => Some(EndReason::Reserved),
            _ => None,
        }
    }

    pub fn is_live(&self) -> bool {
        self.meta.deleted.is_none() && self.status.state != State::Shutdown
    }

    /// Whether some request could be granted this server.
    pub fn is_allocatable(&self) -> bool {
        self.is(State::Ready) || self.is(State::Allocated)
    }

    /// Whether a scale-down must leave this server alone.
    pub fn is_protected(&self) -> bool {
        self.is(State::Allocated) || self.is(State::Reserved)
    }

    /// The node that this server makes fuller, when a scale-down looks for the emptiest.
    pub fn loaded_node(&self) -> Option<&Text> {
        matches!(self.status.state, State::Ready | State::Allocated)
            .then_some(&self.status.node_name)
    }

    /// The counter or list under `key`, as a count and a capacity.
    pub fn tally(&self, kind: TallyKind, key: &str) -> Option<Counter> {
        match kind {
            TallyKind::Counter => self.status.counters.get(key).copied(),
            TallyKind::List => self.status.lists.get(key).map(List::counter),
        }
    }
}

/// What muster's own annotations say.
impl Server {
    /// muster's latest allocation, unless someone else has made one since.
    pub fn own_allocation(&self) -> Option<&Allocation> {
        let stamp = Mark::of(&[self.last_allocated()?]);
        self.receipts.allocation.as_ref().filter(|own| own.stamp == stamp)
    }

    /// In milliseconds since 1970. Someone else's allocation counts as a new match: a sidecar can
    /// merge Ready and Allocate into one write.
    pub fn match_began(&self) -> Option<i64> {
        let stamped = || Some(self.last_allocated()?.parse::<Timestamp>().ok()?.as_millisecond());
        self.own_allocation().map(|own| own.match_began).or_else(stamped)
    }

    /// The time of its last grant that was taken back for want of an acknowledgement, as `match_began` is.
    pub fn silent_at(&self) -> Option<i64> {
        Some(self.meta.annotations.get(SILENT)?.parse::<Timestamp>().ok()?.as_millisecond())
    }

    /// A key ends when its server stops being Allocated.
    pub fn keyed_grants(&self) -> &[KeyedGrant] {
        let ledger = self.ledger.as_ref().filter(|_| self.is(State::Allocated));
        ledger.map_or(&[], |ledger| &ledger.grants)
    }

    pub fn released_keys(&self) -> &[KeyReceipt] {
        self.ledger.as_ref().map_or(&[], |ledger| &ledger.released)
    }

    pub fn grant_of(&self, key: KeyHash) -> Option<&KeyedGrant> {
        self.ledger.as_ref().filter(|_| self.is(State::Allocated))?.grant_of(key)
    }

    pub fn has_room_for_a_key(&self, now: Timestamp) -> bool {
        self.ledger.as_ref().filter(|_| self.is(State::Allocated)).is_none_or(|ledger| {
            let others = self.meta.annotations.bytes() + self.receipts.size_bound();
            ledger.has_room(others, now.as_millisecond())
        })
    }

    /// No less than the size of all its annotations, once one more write is recorded.
    pub fn annotation_bytes(&self) -> usize {
        let ledger = self.ledger.as_deref().map_or(0, Ledger::size_bound);
        self.meta.annotations.bytes() + self.receipts.size_bound() + ledger
    }

    /// Takes out the ledger for a write to change, with what others have done since the last one.
    pub fn open_ledger(&mut self) -> Option<Ledger> {
        let mut ledger = Arc::unwrap_or_clone(self.ledger.take()?);
        ledger.note_others(&self.status, self.own_allocation().is_none());
        Some(ledger)
    }

    pub fn close_ledger(&mut self, mut ledger: Ledger) {
        ledger.note_own(&self.status);
        self.ledger = (!ledger.is_empty()).then(|| Arc::new(ledger));
    }
}

impl Object for Server {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn share_with(&mut self, Self { meta, status, .. }: &Self) {
        fn share<T: Clone + PartialEq>(own: &mut T, other: &T) {
            if own == other {
                own.clone_from(other);
            }
        }
        share(&mut self.meta.labels, &meta.labels);
        share(&mut self.status.addresses, &status.addresses);
        share(&mut self.status.counters, &status.counters);
        share(&mut self.status.lists, &status.lists);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Map;

    #[test]
    fn reads_gos_nulls_and_a_state_from_the_future() {
        let server: Server = serde_json::from_value(json!({
            "metadata": {"name": "g", "resourceVersion": "12", "creationTimestamp": null},
            "status": {"state": "Hibernating", "ports": null, "counters": null,
                       "lists": {"players": {"capacity": 2, "values": null}}},
        }))
        .unwrap();
        assert_eq!(server.status.state, State::Unknown);
        assert_eq!(server.meta.version.0, 12);
        let players = server.tally(TallyKind::List, "players");
        assert_eq!(players, Some(Counter { count: 0, capacity: 2 }));
    }

    #[test]
    fn receipts_are_lifted_out_of_the_annotations() {
        let annotations = json!({Receipts::ANNOTATION: "v1 w2a.7", "map": "dust"});
        let server: Server =
            serde_json::from_value(json!({"metadata": {"annotations": annotations}})).unwrap();
        assert_eq!(server.meta.annotations, Map::from_iter([("map", "dust")]));
        assert_eq!(server.receipts.to_string(), "v1 w2a.7");
    }
}
