//! What an allocation does to its server.

use foldhash::HashSet;
use muster_model::{
    ALLOCATED_BY, Counter, Ledger, List, Map, Meta, Problem, Receipts, SILENT, Server, State,
    TallyKind, Text, check_annotation_key, check_label,
};
use serde::{Deserialize, Serialize};

/// The path of one entry of a map field.
pub(crate) fn entry(field: &str, key: &str) -> String {
    format!("{field}[{}]", Problem::quote(key))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Actions {
    pub labels: Map,
    pub annotations: Map,
    pub counters: Map<CounterAction>,
    pub lists: Map<ListAction>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CounterAction {
    pub capacity: Option<i64>,
    /// Negative for a decrement.
    pub change: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListAction {
    pub capacity: Option<i64>,
    pub add: Vec<Text>,
    pub delete: Vec<Text>,
}

/// The length of an RFC 3339 time with nanoseconds.
const STAMP_BYTES: usize = 30;

impl Actions {
    /// An action on a key that the server lacks is skipped.
    pub(crate) fn apply(&self, after: &mut Server) {
        after.status.state = State::Allocated;
        after.meta.labels.merge(&self.labels);
        after.meta.annotations.merge(&self.annotations);
        for (key, action) in self.counters.iter() {
            if let Some(counter) = after.status.counters.get_mut(key) {
                action.apply(counter);
            }
        }
        for (key, action) in self.lists.iter() {
            if let Some(list) = after.status.lists.get_mut(key) {
                action.apply(list);
            }
        }
    }

    /// The keys that these actions name and the server lacks.
    pub fn skipped<'a>(
        &'a self,
        server: &'a Server,
    ) -> impl Iterator<Item = (TallyKind, &'a Text)> {
        let counters = self.counters.keys().map(|key| (TallyKind::Counter, key));
        let lists = self.lists.keys().map(|key| (TallyKind::List, key));
        counters.chain(lists).filter(|(kind, key)| server.tally(*kind, key).is_none())
    }

    /// Whether a game can see this allocation in its counters or lists. If not, it can count
    /// allocations only by their writes.
    pub fn change_tallies(&self) -> bool {
        !(self.counters.is_empty() && self.lists.is_empty())
    }

    /// Whether both set one label or annotation, to different values. The game must see each
    /// value, so such requests cannot share a write.
    pub fn clash(&self, other: &Self) -> bool {
        let differ = |mine: &Map, theirs: &Map| {
            mine.iter().any(|(key, value)| theirs.get(key).is_some_and(|other| other != value))
        };
        differ(&self.labels, &other.labels) || differ(&self.annotations, &other.annotations)
    }

    /// Refuses annotations that would take the seated server past the limit.
    pub fn check_size(&self, after: &Server) -> Result<(), Problem> {
        Problem::unless(
            self.annotations.is_empty()
                || after.annotation_bytes() + STAMP_BYTES <= Meta::MAX_ANNOTATION_BYTES,
            "metadata.annotations",
            format_args!("with those already on {}, they would pass 256 KiB", after.meta.name),
        )
    }

    /// `metadata` is the request's name for the field that holds the labels and annotations.
    pub fn check(&self, metadata: &str, max_list_capacity: i64) -> Result<(), Problem> {
        self.check_metadata().map_err(|problem| problem.under(metadata))?;
        for (key, action) in self.counters.iter() {
            let valid = action.capacity.is_none_or(|capacity| capacity >= 0);
            Problem::unless(valid, "capacity", "must not be negative")
                .map_err(|problem| problem.under(entry("counters", key)))?;
        }
        for (key, action) in self.lists.iter() {
            List::check_capacity(action.capacity.unwrap_or(0), max_list_capacity)
                .map_err(|problem| problem.under(entry("lists", key)))?;
        }
        Ok(())
    }

    fn check_metadata(&self) -> Result<(), Problem> {
        for (key, value) in self.labels.iter() {
            check_label(key, value).map_err(|message| Problem::new("labels", message))?;
        }
        let why =
            format_args!("{} is a server's own name and cannot be set", muster_model::NAME_LABEL);
        Problem::unless(!self.labels.contains_key(muster_model::NAME_LABEL), "labels", why)?;
        for key in self.annotations.keys() {
            check_annotation_key(key).map_err(|message| Problem::new("annotations", message))?;
        }
        for own in
            [Receipts::ANNOTATION, Ledger::ANNOTATION, Ledger::V1_ANNOTATION, ALLOCATED_BY, SILENT]
        {
            Problem::unless(
                !self.annotations.contains_key(own),
                "annotations",
                format_args!("{own} is muster's own and cannot be set"),
            )?;
        }
        let small = self.annotations.bytes() <= Meta::MAX_ANNOTATION_BYTES;
        Problem::unless(small, "annotations", "must not pass 256 KiB in all")
    }
}

impl CounterAction {
    pub(crate) fn fits_whole(self, mut counter: Counter) -> bool {
        self.apply(&mut counter)
    }

    /// Returns whether it took effect in full.
    fn apply(self, counter: &mut Counter) -> bool {
        let asked = counter.count.checked_add(self.change.unwrap_or(0));
        let mut cut = false;
        if let Some(capacity) = self.capacity {
            cut = counter.count > capacity;
            *counter = Counter { count: counter.count.min(capacity), capacity };
        }
        if let Some(change) = self.change {
            counter.count = counter.count.saturating_add(change).min(counter.capacity).max(0);
        }
        !cut && asked == Some(counter.count)
    }
}

impl ListAction {
    fn apply(&self, list: &mut List) {
        list.capacity = self.capacity.unwrap_or(list.capacity);
        if let [one] = &self.add[..] {
            if !list.values.contains(one) {
                list.values.push(one.clone());
            }
        } else if !self.add.is_empty() {
            let mut present: HashSet<&Text> = list.values.iter().collect();
            let new: Vec<_> = self.add.iter().filter(|v| present.insert(v)).cloned().collect();
            list.values.extend(new);
        }
        if self.capacity.is_some() || !self.add.is_empty() {
            list.values.truncate(usize::try_from(list.capacity).unwrap_or(0));
        }
        if !self.delete.is_empty() {
            let doomed: HashSet<&Text> = self.delete.iter().collect();
            list.values.retain(|value| !doomed.contains(value));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counted(count: i64, capacity: i64, action: CounterAction) -> (i64, bool) {
        let mut counter = Counter { count, capacity };
        let whole = action.apply(&mut counter);
        (counter.count, whole)
    }

    fn by(change: i64) -> CounterAction {
        CounterAction { capacity: None, change: Some(change) }
    }

    fn texts(values: &[&str]) -> Vec<Text> {
        values.iter().copied().map(Text::from).collect()
    }

    #[test]
    fn a_count_is_clamped_and_then_is_not_whole() {
        assert_eq!(counted(3, 5, by(2)), (5, true));
        assert_eq!(counted(3, 5, by(3)), (5, false));
        assert_eq!(counted(3, 5, by(-4)), (0, false));
        assert_eq!(
            counted(3, 5, CounterAction { capacity: Some(2), change: Some(-1) }),
            (1, false)
        );
    }

    #[test]
    fn an_increment_near_the_maximum_saturates() {
        assert_eq!(counted(3, i64::MAX, by(i64::MAX)), (i64::MAX, false));
    }

    #[test]
    fn a_list_is_resized_then_appended_to_then_deleted_from() {
        let mut list = List { capacity: 3, values: texts(&["a", "b"]) };
        let add = texts(&["b", "c", "c", "d", "e"]);
        let action = ListAction { capacity: Some(4), add, delete: texts(&["a"]) };
        let whole = action.fits_whole(&list);
        action.apply(&mut list);
        assert_eq!((list.values, whole), (texts(&["b", "c", "d"]), false));
    }

    #[test]
    fn a_value_already_listed_needs_no_room() {
        let list = List { capacity: 1, values: texts(&["a"]) };
        assert!(ListAction { add: texts(&["a"]), ..ListAction::default() }.fits_whole(&list));
    }

    #[test]
    fn an_action_on_a_missing_key_is_skipped() {
        let actions =
            Actions { counters: Map::from_iter([("rooms", by(1))]), ..Actions::default() };
        let mut server = Server::default();
        actions.apply(&mut server);
        assert!(server.status.counters.is_empty());
        assert_eq!(actions.skipped(&server).count(), 1);
    }

    #[test]
    fn only_different_values_for_one_key_clash() {
        let set = |key, value| Actions {
            annotations: Map::from_iter([(key, value)]),
            ..Actions::default()
        };
        assert!(set("match", "1").clash(&set("match", "2")));
        assert!(!set("match", "1").clash(&set("match", "1")));
        assert!(!set("match", "1").clash(&set("map", "2")));
    }
}
