//! Answers as the protocols' messages.

use muster_desk::{KeyStatus, Release};
use muster_model::State;
use muster_wire::{
    allocation::AllocationResponse,
    muster::v1::{LookupResponse, ReleaseResponse},
};

use crate::call::{Granted, LookedUp};

impl Granted {
    /// About how many bytes its message takes.
    pub(super) fn size(&self) -> usize {
        muster_wire::reply_size(&self.server)
    }

    pub(super) fn message(&self) -> AllocationResponse {
        muster_wire::reply(&self.server, self.source.as_deref())
    }
}

impl LookedUp {
    pub(super) fn size(&self) -> usize {
        if let KeyStatus::Allocated(server) = &self.status {
            muster_wire::reply_size(server)
        } else {
            0
        }
    }

    pub(super) fn message(&self) -> LookupResponse {
        let state = self.status.phase().map(|phase| phase.to_string()).unwrap_or_default();
        let mut reply = LookupResponse { state, ..LookupResponse::default() };
        match &self.status {
            KeyStatus::Allocated(server) => {
                reply.server = Some(muster_wire::reply(server, self.source.as_deref()));
                reply.game_server_name = server.meta.name.to_string();
                reply.unreachable = self.is_unreachable;
            }
            KeyStatus::Ended { reason, server } => {
                (reply.reason, reply.game_server_name) = (reason.to_string(), server.to_string());
            }
            KeyStatus::Waiting | KeyStatus::Unknown => {}
        }
        reply
    }
}

pub(super) fn released(release: &Release) -> ReleaseResponse {
    let (name, state, counters_left) = match release {
        Release::Done { server, counters_left } => {
            (&server.meta.name, server.status.state, &counters_left[..])
        }
        Release::Repeated { server, state } => (server, *state, &[][..]),
        Release::Cancelled => return ReleaseResponse::default(),
    };
    ReleaseResponse {
        game_server_name: name.to_string(),
        shut_down: state == State::Shutdown,
        repeated: matches!(release, Release::Repeated { .. }),
        counters_left: counters_left.iter().map(ToString::to_string).collect(),
    }
}
