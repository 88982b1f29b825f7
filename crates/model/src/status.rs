//! A GameServer's status.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Counter, List, Map, Text, named::named, or_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub state: State,
    pub node_name: Text,
    pub address: Text,
    #[serde(deserialize_with = "or_default")]
    pub addresses: Arc<[Address]>,
    #[serde(deserialize_with = "or_default")]
    pub ports: Arc<[Port]>,
    pub counters: Map<Counter>,
    pub lists: Map<List>,
    /// Why the server is not moving on. Only local servers have one: Agones uses Events.
    pub reason: Option<Text>,
}

named! {
    /// In the order of a server's life.
    #[derive(Default)]
    pub enum State {
        #[default]
        PortAllocation = "PortAllocation",
        Creating = "Creating",
        Starting = "Starting",
        Scheduled = "Scheduled",
        RequestReady = "RequestReady",
        Ready = "Ready",
        Reserved = "Reserved",
        Allocated = "Allocated",
        Shutdown = "Shutdown",
        Error = "Error",
        Unhealthy = "Unhealthy",
        /// A state from a newer Agones. Such a server is never a candidate.
        #[serde(other)]
        Unknown = "Unknown",
    }
}

impl State {
    pub fn is_before_ready(self) -> bool {
        self < Self::Ready
    }

    /// Unlike RequestReady, which a server passes through each time that it is made Ready again.
    pub fn is_first_start(self) -> bool {
        self < Self::RequestReady
    }

    /// No server comes back from these.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Shutdown | Self::Error | Self::Unhealthy)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Address {
    #[serde(rename = "type")]
    pub kind: Text,
    pub address: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Port {
    pub name: Text,
    pub port: i32,
}
