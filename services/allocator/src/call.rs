//! A request as its caller made it, and what the caller is given.

use std::{sync::Arc, time::Instant};

use muster_desk::{Grant, Order};
use muster_model::{KeyReceipt, Problem, State, Text};
use muster_selection::Request;
use muster_wire::{
    allocation::{AllocationRequest, AllocationResponse},
    muster::v1::ReleaseResponse,
};
use prost::Message;

use crate::keys;

/// A valid request, with what its headers add.
pub(crate) struct Call {
    pub message: AllocationRequest,
    pub request: Arc<Request>,
    pub key: Option<Text>,
    pub wait_until: Option<Instant>,
    pub deadline: Option<Instant>,
}

pub(crate) enum Reply {
    /// It is made into a message only when that can be sent, since a message is a copy.
    Local(Grant),
    Remote(Box<AllocationResponse>),
}

impl Call {
    /// The call as it is put to this cluster. A policy may have moved `request` to another namespace.
    pub fn order(&self, request: Arc<Request>, wait_until: Option<Instant>) -> Order {
        let key = self.key.as_ref().map(|key| keys::receipt(key, &request, &self.message));
        Order { request, key, wait_until }
    }

    /// The key that a release is for, in the namespace of `request`.
    pub fn key_to_release(&self, request: &Request) -> Result<KeyReceipt, Problem> {
        let missing = || Problem::new("Idempotency-Key", "a release needs the key of its grant");
        Ok(keys::receipt(self.key.as_ref().ok_or_else(missing)?, request, &self.message))
    }

    pub fn is_multi_cluster(&self) -> bool {
        self.message.multi_cluster_setting.as_ref().is_some_and(|setting| setting.enabled)
    }
}

impl Reply {
    pub fn server_name(&self) -> Text {
        match self {
            Self::Local(grant) => grant.server.meta.name.clone(),
            Self::Remote(message) => Text::new(&message.game_server_name),
        }
    }

    /// Only for a server of this cluster.
    pub fn fleet(&self) -> Option<Text> {
        if let Self::Local(grant) = self { grant.fleet.clone() } else { None }
    }

    /// About how many bytes its message takes.
    pub fn size(&self) -> usize {
        match self {
            Self::Local(grant) => muster_wire::reply_size(&grant.server),
            Self::Remote(message) => message.encoded_len(),
        }
    }

    pub fn into_message(self) -> AllocationResponse {
        match self {
            Self::Local(grant) => muster_wire::reply(&grant.server),
            Self::Remote(message) => *message,
        }
    }
}

/// The answer to a release that this cluster made.
pub(crate) fn released(Grant { server, writes, .. }: Grant) -> ReleaseResponse {
    ReleaseResponse {
        game_server_name: server.meta.name.to_string(),
        shut_down: server.status.state == State::Shutdown,
        repeated: writes == 0 && !server.meta.name.is_empty(),
    }
}
