//! A server as one grant leaves it: with the actions applied, and a record of what they added.

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};
use muster_model::{
    Added, Allocation, Format, KeyReceipt, KeyedGrant, LAST_ALLOCATED, Ledger, Mark, Server, State,
    Text,
};

use crate::{Actions, Request};

/// The `agones.dev/last-allocated` of one write.
pub struct Stamp {
    pub text: Text,
    millis: i64,
    pub needs_acknowledgement: bool,
}

/// A server as one grant leaves it, or the taking back of one.
#[derive(Default)]
pub struct Seated {
    pub after: Server,
    /// Old keys that made way for this one.
    pub expired_keys: usize,
    /// The counters that a release did not lower.
    pub counters_left: Vec<Text>,
}

impl Stamp {
    /// A game notices an allocation by a change in this, so it changes even if the clock has not.
    pub fn after(before: &Server, time: Timestamp) -> Self {
        let at = |time: Timestamp| Self {
            text: format!("{time:.9}").into(),
            millis: time.as_millisecond(),
            needs_acknowledgement: false,
        };
        let stamp = at(time);
        if before.last_allocated() != Some(&stamp.text) {
            return stamp;
        }
        at(time.saturating_add(SignedDuration::from_nanos(1)).unwrap_or(time))
    }

    /// Acknowledgements are compared to the millisecond, so this is later than the last grant's by one,
    /// even if that was stamped by a clock which is ahead.
    pub fn to_acknowledge(before: &Server, time: Timestamp) -> Self {
        let last = before.last_allocated().and_then(|text| text.parse::<Timestamp>().ok());
        let least = last
            .filter(|last| last.duration_since(time) < SignedDuration::from_mins(1))
            .and_then(|last| Timestamp::from_millisecond(last.as_millisecond() + 1).ok());
        Self::after(before, time.max(least.unwrap_or(time)))
    }

    /// For a server that only guides picks, and is never written.
    pub fn pending(time: Timestamp) -> Self {
        Self {
            text: Text::new_static("pending"),
            millis: time.as_millisecond(),
            needs_acknowledgement: false,
        }
    }
}

impl Request {
    pub fn seat(&self, before: &Server, key: Option<KeyReceipt>, stamp: &Stamp) -> Seated {
        let mut after = before.clone();
        let is_new_match = before.status.state != State::Allocated;
        if is_new_match {
            forget_last_match(&mut after);
        }

        let is_recorded = key.is_some() || !self.actions.annotations.is_empty();
        let ledger = after.open_ledger().or_else(|| match is_new_match {
            true => is_recorded.then(|| Ledger::unused(&before.status)),
            false => is_recorded.then(Ledger::default),
        });
        let start = ledger.is_some().then(|| after.clone());

        self.actions.apply(&mut after);
        after.meta.annotations.insert(Text::new_static(LAST_ALLOCATED), stamp.text.clone());
        after.receipts.allocation = Some(self.allocation(before, is_new_match, stamp));
        let Some((mut ledger, start)) = ledger.zip(start) else {
            return Seated { after, ..Seated::default() };
        };
        ledger.note_counts(&after.status);
        self.actions.record_annotations(&mut ledger, &after);
        let added =
            self.actions.share(self.actions.added(&start, &after), key.is_some(), &mut ledger);
        if let Some(key) = key {
            let (time, format) = (stamp.millis, Format::Current);
            let grant = KeyedGrant {
                key,
                time,
                added,
                format,
                is_count_in_doubt: false,
                may_have_ended: false,
                needs_acknowledgement: stamp.needs_acknowledgement,
            };
            ledger.add_grant(grant);
        } else {
            ledger.note_use();
        }
        let other_bytes = after.bytes() + after.receipts.size_bound();
        let expired_keys = ledger.make_way(&after.status, other_bytes, stamp.millis);
        after.close_ledger(ledger);
        Seated { after, expired_keys, ..Seated::default() }
    }

    fn allocation(&self, before: &Server, is_new_match: bool, stamp: &Stamp) -> Allocation {
        let mark = Mark::of(&[&stamp.text]);
        if is_new_match {
            return Allocation { match_began: stamp.millis, stamp: mark, rejoined: Vec::new() };
        }
        let same_write =
            before.receipts.allocation.as_ref().filter(|earlier| earlier.stamp == mark);
        let mut rejoined = same_write.map(|earlier| earlier.rejoined.clone()).unwrap_or_default();
        let added =
            self.actions.lists.iter().flat_map(|(list, a)| a.add.iter().map(move |v| (list, v)));
        let asked = added.chain(self.selectors.iter().flat_map(|s| s.wanted_values()));
        let is_there = |(list, value): &(&Text, &Text)| {
            before.status.lists.get(*list).is_some_and(|list| list.values.contains(value))
        };
        rejoined.extend(asked.filter(is_there).map(|(list, value)| Mark::of_value(list, value)));
        rejoined.truncate(Allocation::MOST_REJOINED);
        Allocation {
            match_began: before.match_began().unwrap_or(stamp.millis),
            stamp: mark,
            rejoined,
        }
    }
}

/// Removes the ledger, and the annotations that the last match's grants set.
fn forget_last_match(server: &mut Server) {
    if let Some(ledger) = server.ledger.take().filter(|ledger| !ledger.annotations.is_empty()) {
        let set: HashSet<&Mark> = ledger.annotations.iter().collect();
        server.meta.annotations.retain(|key, value| !set.contains(&Mark::of(&[key, value])));
    }
}

impl Actions {
    /// All that these actions ask to have on a server, each with whether `server` has it.
    fn asked_of(&self, server: &Server) -> Vec<(Mark, bool)> {
        let mut asked = Vec::new();
        for (list, action) in self.lists.iter() {
            let values = server.status.lists.get(list).into_iter().flat_map(|list| &list.values);
            let present: HashSet<&Text> = values.collect();
            asked.extend(action.add.iter().map(|v| (Mark::of_value(list, v), present.contains(v))));
        }
        for (kind, wanted, present) in [
            ("label", &self.labels, &server.meta.labels),
            ("annotation", &self.annotations, &server.meta.annotations),
        ] {
            asked.extend(wanted.keys().map(|k| (Mark::of(&[kind, k]), present.contains_key(k))));
        }
        asked
    }

    /// The marks of all that these actions ask to have on a server.
    pub fn marks(&self) -> impl Iterator<Item = Mark> + use<> {
        self.asked_of(&Server::default()).into_iter().map(|(mark, _)| mark)
    }

    /// What these actions added in making `after` of `before`.
    pub fn added(&self, before: &Server, after: &Server) -> Added {
        let counters = before.status.counters.iter().zip(after.status.counters.values());
        let mut changes = Vec::from_iter(counters.map(|((key, start), end)| {
            // A lower capacity may have cut the count first, which is not taken back.
            let capacity = self.counters.get(key).and_then(|action| action.capacity);
            end.count.saturating_sub(start.count.min(capacity.unwrap_or(i64::MAX)))
        }));
        while changes.pop_if(|change| *change == 0).is_some() {}
        let both = self.asked_of(before).into_iter().zip(self.asked_of(after));
        let new = both.filter(|((_, was_there), (_, is_there))| !was_there && *is_there);
        Added::new(changes, new.map(|((mark, _), _)| mark))
    }

    /// A value, label or annotation goes only with the last grant that asked for it. One that was
    /// there before any grant, or that a grant with no key asked for, never goes.
    fn share(&self, added: Added, has_key: bool, ledger: &mut Ledger) -> Added {
        let asked: HashSet<Mark> = self.marks().collect();
        let new: HashSet<Mark> = added.marks().collect();
        let mut marks = Vec::from_iter(added.marks());
        for KeyedGrant { added: earlier, .. } in
            ledger.grants.iter_mut().filter(|_| !asked.is_empty())
        {
            if earlier.marks().any(|mark| asked.contains(&mark)) {
                *earlier = earlier.keeping(|m| !new.contains(m) && (has_key || !asked.contains(m)));
                marks.extend(earlier.marks().filter(|mark| asked.contains(mark)));
            }
        }
        marks.sort_unstable();
        marks.dedup();
        Added::new(added.changes(), marks)
    }

    fn record_annotations(&self, ledger: &mut Ledger, after: &Server) {
        if self.annotations.is_empty() {
            return;
        }
        let earlier: HashSet<Mark> = ledger.annotations.drain(..).collect();
        let marked =
            after.meta.annotations.iter().map(|(key, value)| (key, Mark::of(&[key, value])));
        let set = marked
            .filter(|(key, mark)| self.annotations.contains_key(*key) || earlier.contains(mark));
        ledger.annotations.extend(set.map(|(_, mark)| mark));
    }
}
