//! A string-keyed map small enough to hold four of on every server.

use std::{
    collections::BTreeMap,
    ops::{Deref, DerefMut},
};

use litemap::LiteMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::{Text, or_default};

/// A sorted vector of entries. It reads `null` as empty and, unlike a bare `LiteMap`, is written
/// as a JSON object even when empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(transparent, bound = "V: Deserialize<'de>")]
pub struct Map<V = Text>(#[serde(deserialize_with = "or_default")] LiteMap<Text, V>);

impl<V> Map<V> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Map {
    /// The size of the keys and values, which is how Kubernetes measures annotations.
    pub fn bytes(&self) -> usize {
        self.iter().map(|(key, value)| key.len() + value.len()).sum()
    }

    /// The form that generated messages have.
    pub fn to_strings(&self) -> BTreeMap<String, String> {
        self.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }
}

impl<V: Clone> Map<V> {
    /// Adds the entries of `other`, which win over those already here.
    pub fn merge(&mut self, other: &Self) {
        self.0.reserve(other.len());
        for (key, value) in other.iter() {
            self.0.insert(key.clone(), value.clone());
        }
    }
}

impl<V> Default for Map<V> {
    fn default() -> Self {
        Self(LiteMap::new())
    }
}

impl<V> Deref for Map<V> {
    type Target = LiteMap<Text, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<V> DerefMut for Map<V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<K: Into<Text>, V, W: Into<V>> FromIterator<(K, W)> for Map<V> {
    fn from_iter<I: IntoIterator<Item = (K, W)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl<V: Serialize> Serialize for Map<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
