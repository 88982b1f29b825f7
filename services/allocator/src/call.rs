//! A request as its caller made it, and what the caller is given.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use muster_desk::{KeyStatus, Order};
use muster_model::{Acknowledgement, KeyPhase, KeyReceipt, LabelSelector, Server, Text, as_told};
use muster_placement::Latencies;
use muster_selection::Request;
use serde::{Deserialize, Serialize};

use crate::{
    clients::{Client, Scope},
    keys::{self, Key},
    outcome::Failure,
    spans::Span,
};

/// A valid request, with what its headers add.
pub(crate) struct Call {
    /// It is within the client's rights.
    pub request: Arc<Request>,
    pub multi_cluster: Option<MultiCluster>,
    /// `None` when there is no list of clients.
    pub client: Option<Arc<Client>>,
    pub key: Option<Key>,
    /// Whether the key is its caller's, so that a retry has it too. muster makes up others.
    pub is_key_own: bool,
    pub arrived: Instant,
    pub wait_until: Option<Instant>,
    pub deadline: Option<Instant>,
    /// For a lookup, the state that its caller knows of.
    pub seen: Option<KeyPhase>,
    pub is_dry_run: bool,
    /// Whether a miss is demand.
    pub counts_miss: bool,
    /// What is to be recorded on the server, by annotation.
    pub notes: Vec<(Text, Text)>,
    pub span: Span,
}

/// A call to this cluster, on whichever replica.
#[derive(Clone)]
pub(crate) struct Question {
    pub order: Order,
    pub counts_miss: bool,
    pub is_key_own: bool,
    /// What a miss may tell of. `None` is everything.
    pub scope: Option<Arc<Scope>>,
}

#[derive(Clone)]
pub(crate) struct MultiCluster {
    pub latencies: Option<Latencies>,
    pub policy_selector: LabelSelector,
    /// The request as another cluster is to get it, which only a link reads.
    pub for_peers: Result<Bytes, Failure>,
}

/// The server is made into a message only when that can be sent, since a message is a copy.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Granted {
    #[serde(with = "as_told")]
    pub server: Arc<Server>,
    /// Only for a server of this cluster.
    pub fleet: Option<Text>,
    /// The endpoint of the cluster that granted it, if that is another.
    pub source: Option<Text>,
    /// Whether its key had the server already.
    pub is_replay: bool,
    pub unacknowledged: Option<Acknowledgement>,
    /// Only for a request for several clusters.
    #[serde(skip)]
    pub placed: Option<Box<Placed>>,
}

#[derive(Clone)]
pub(crate) struct Placed {
    pub cluster: Text,
    /// The worst player's, in milliseconds.
    pub ping: Option<f64>,
    /// The cluster that it would rather have had.
    pub wanted: Option<Text>,
    pub spill_reason: Option<&'static str>,
}

/// What a lookup found.
#[derive(Clone)]
pub(crate) struct LookedUp {
    pub status: KeyStatus,
    /// Whether its server's node is dead.
    pub is_unreachable: bool,
    /// The endpoint of the cluster that said so, if that is another.
    pub source: Option<Text>,
    pub cluster: Option<Text>,
}

impl Granted {
    pub fn of(server: Arc<Server>, source: Option<Text>) -> Self {
        Self { server, fleet: None, source, is_replay: false, unacknowledged: None, placed: None }
    }
}

impl Call {
    pub fn copy(&self, span: Span) -> Self {
        Self {
            request: self.request.clone(),
            multi_cluster: self.multi_cluster.clone(),
            client: self.client.clone(),
            key: self.key.clone(),
            notes: self.notes.clone(),
            span,
            ..*self
        }
    }

    pub fn client_name(&self) -> Option<&str> {
        self.client.as_ref().map(|client| client.spec.name.as_str())
    }

    /// As servers store it.
    pub fn stored_key(&self) -> Option<KeyReceipt> {
        Some(self.key.as_ref()?.receipt(&self.request.namespace, self.client_name()))
    }

    /// What the replica that decides needs to know of it.
    pub fn question(&self) -> Question {
        let order = Order {
            request: self.request.clone(),
            key: self.stored_key(),
            arrived: Some(self.arrived),
            wait_until: self.wait_until,
            seen: self.seen,
            deadline: self.deadline,
            is_dry_run: self.is_dry_run,
            notes: self.notes.clone(),
            span: self.span.id(),
        };
        let scope = self.client.as_ref().map(|client| client.scope.clone());
        Question { order, counts_miss: self.counts_miss, is_key_own: self.is_key_own, scope }
    }

    /// To another cluster all of this one's clients are a single client, so their keys must differ.
    pub fn key_for_peers(&self) -> Option<Text> {
        let key = &self.key.as_ref()?.text;
        let Some(client) = self.client_name() else { return Some(key.clone()) };
        Some(format!("{:x}", keys::hash(keys::scoped("", Some(client), key).as_bytes(), 16)).into())
    }

    pub fn for_peers(&self) -> Result<Bytes, Failure> {
        self.multi_cluster.as_ref().map_or(Ok(Bytes::new()), |asked| asked.for_peers.clone())
    }
}
