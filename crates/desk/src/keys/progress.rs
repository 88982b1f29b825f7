//! How far each watch has come. A key's grants are all in one namespace, and so in one watch.

use std::{collections::BTreeMap, mem, time::Instant};

use foldhash::HashMap;
use muster_model::{KeyHash, Text, Version};

use crate::limits::WATCH_LIMIT;

#[derive(Default)]
pub(super) struct Watches {
    of_all: Progress,
    by_namespace: HashMap<Text, Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// Every commit up to this has been shown. A list moves it only at its end.
    reached: Version,
    is_listing: bool,
    /// The keys that wait for it to reach a version, each with since when.
    awaited: BTreeMap<(Version, KeyHash), Instant>,
}

impl Watches {
    pub fn of(&self, namespace: &Text) -> &Progress {
        self.by_namespace.get(namespace).unwrap_or(&self.of_all)
    }

    pub fn of_mut(&mut self, namespace: &Text) -> &mut Progress {
        self.by_namespace.get_mut(namespace).unwrap_or(&mut self.of_all)
    }

    pub fn all(&self) -> impl Iterator<Item = &Progress> {
        self.by_namespace.values().chain([&self.of_all])
    }

    /// The watch of one namespace or, if that is empty, of all.
    pub fn named(&mut self, namespace: &Text) -> &mut Progress {
        match namespace.is_empty() {
            true => &mut self.of_all,
            false => self.by_namespace.entry(namespace.clone()).or_default(),
        }
    }
}

impl Progress {
    pub fn reached(&self) -> Version {
        self.reached
    }

    pub fn is_listing(&self) -> bool {
        self.is_listing
    }

    pub fn is_behind(&self, now: Instant) -> bool {
        self.awaited.first_key_value().is_some_and(|(_, since)| now - *since >= WATCH_LIMIT)
    }

    /// The latest version that is surely before a change which it shows, for the first time, at `by`.
    pub fn before(&self, by: Version) -> Version {
        match self.is_listing {
            false => Version(by.0.saturating_sub(1)),
            true if self.reached < by => self.reached,
            true => Version::default(),
        }
    }

    pub fn see(&mut self, version: Version) {
        if !self.is_listing {
            self.reached = self.reached.max(version);
        }
    }

    /// Returns the keys that were waiting. They now wait for the list, whose version may be lower
    /// after a restore of etcd.
    pub fn begin_list(&mut self) -> Vec<KeyHash> {
        self.is_listing = true;
        let awaited = mem::take(&mut self.awaited).into_iter();
        self.awaited =
            awaited.map(|((_, key), since)| ((Version::default(), key), since)).collect();
        self.awaited.keys().map(|(_, key)| *key).collect()
    }

    pub fn end_list(&mut self, version: Version) {
        (self.is_listing, self.reached) = (false, version);
    }

    pub fn wait_for(&mut self, version: Version, key: KeyHash, now: Instant) {
        self.awaited.entry((version, key)).or_insert(now);
    }

    /// A key whose wait is over.
    pub fn take_reached(&mut self) -> Option<KeyHash> {
        let first = self.awaited.first_entry().filter(|_| !self.is_listing)?;
        (first.key().0 <= self.reached).then(|| first.remove_entry().0.1)
    }
}
