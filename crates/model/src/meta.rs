//! What every Kubernetes object has: a name, an identity and a version.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use crate::{Map, Text};

/// Identifies one object for its whole life. A name can be reused; a uid cannot.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Uid(Text);

impl Uid {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Uid {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A `resourceVersion`. Within one resource, a greater version is a later one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u64);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer)?.parse().map(Self).map_err(D::Error::custom)
    }
}

/// A name within a namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name {
    pub namespace: Text,
    pub name: Text,
}

impl Name {
    /// Another name in the same namespace.
    pub fn sibling(&self, name: &Text) -> Self {
        Self::new(self.namespace.clone(), name.clone())
    }

    pub fn new(namespace: impl Into<Text>, name: impl Into<Text>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The part of an object's `metadata` that muster reads.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Meta {
    pub namespace: Text,
    pub name: Text,
    pub uid: Uid,
    #[serde(rename = "resourceVersion")]
    pub version: Version,
    pub generation: i64,
    #[serde(rename = "creationTimestamp", deserialize_with = "or_default")]
    pub created: Timestamp,
    #[serde(rename = "deletionTimestamp")]
    pub deleted: Option<Timestamp>,
    pub labels: Map,
    pub annotations: Map,
}

impl Meta {
    /// Kubernetes' limit on an object's annotation keys and values together.
    pub const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

    pub fn full_name(&self) -> Name {
        Name::new(self.namespace.clone(), self.name.clone())
    }
}

/// A view of a Kubernetes object.
pub trait Object: Send + Sync + 'static {
    fn meta(&self) -> &Meta;

    /// Drops its own copy of what the object before it in a list or a watch has too.
    fn share_with(&mut self, _other: &Self) {}
}

/// Reads `null` as the default, which is how Go writes an unset map, slice or time.
pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
