//! What another cluster's answer means.

use std::{error::Error, sync::Arc};

use muster_desk::{KeyStatus, Release};
use muster_model::{Cause, EndReason, KeyPhase, Problem, Server, State};
use muster_serve::causes;
use muster_wire::{
    NO_SERVER,
    headers::{KEY_RELEASED, REFUSED_HERE},
    muster::v1::{LookupResponse, ReleaseResponse},
};
use tonic::{Code, Status};
use tonic_types::{ErrorDetail, StatusExt};

use crate::outcome::{Explanation, Failure};

pub(super) fn status_of(reply: LookupResponse) -> KeyStatus {
    match (KeyPhase::named(&reply.state), reply.server, EndReason::named(&reply.reason)) {
        (Some(KeyPhase::Waiting), ..) => KeyStatus::Waiting,
        (Some(KeyPhase::Allocated), Some(server), _) => {
            KeyStatus::Allocated(Arc::new(muster_wire::server_of(server)))
        }
        (Some(KeyPhase::Ended), _, Some(reason)) => {
            KeyStatus::Ended { reason, server: reply.game_server_name.into() }
        }
        _ => KeyStatus::Unknown,
    }
}

pub(super) fn release_of(reply: ReleaseResponse) -> Release {
    let mut server = Server::default();
    server.meta.name = reply.game_server_name.into();
    server.status.state = if reply.shut_down { State::Shutdown } else { State::Allocated };
    let counters_left = reply.counters_left.into_iter().map(Into::into).collect();
    match reply.repeated {
        _ if server.meta.name.is_empty() => Release::Cancelled,
        true => Release::Repeated { server: server.meta.name, state: server.status.state },
        false => Release::Done { server: Arc::new(server), counters_left },
    }
}

pub(super) enum CallEnd {
    /// The cluster has answered; another of its endpoints would say the same.
    Final(Failure),
    /// This endpoint allocated nothing.
    TurnedAway(String),
    /// It may have allocated, and can be asked again.
    Broken(String),
    /// It may have allocated, and is not worth more time.
    Silent,
}

/// A miss has Agones' fixed message, and whichever code the peer is set to give it.
pub(super) fn judge(status: &Status) -> CallEnd {
    if status.message() == NO_SERVER {
        let explained =
            status.get_error_details_vec().into_iter().filter_map(|detail| match detail {
                ErrorDetail::ErrorInfo(info) => Some(Explanation {
                    reason: info.reason,
                    cause: info.metadata.get("cause").and_then(|name| Cause::named(name)),
                    facts: info.metadata.into_iter().collect(),
                }),
                _ => None,
            });
        return CallEnd::Final(Failure::NoServer(explained.collect()));
    }
    if status.metadata().contains_key(KEY_RELEASED) {
        return CallEnd::Final(Failure::Released);
    }
    let chain = || std::iter::successors(status.source(), |error| (*error).source());
    match (status.source(), status.code()) {
        _ if chain().any(|error| error.is::<tonic::TimeoutExpired>()) => CallEnd::Silent,
        (Some(error), _) if chain().any(|error| error.is::<tonic::ConnectError>()) => {
            CallEnd::TurnedAway(causes(error))
        }
        (Some(error), _) => CallEnd::Broken(causes(error)),
        (None, Code::InvalidArgument) => CallEnd::Final(Problem::new("", status.message()).into()),
        (None, Code::DeadlineExceeded | Code::Cancelled | Code::Internal) => {
            CallEnd::Broken(status.message().into())
        }
        // A proxy says these when it loses its own connection, even if the grant has been made.
        (None, Code::Unavailable | Code::Unknown | Code::ResourceExhausted | Code::DataLoss)
            if !status.metadata().contains_key(REFUSED_HERE) =>
        {
            CallEnd::Broken(status.message().into())
        }
        (None, _) => CallEnd::TurnedAway(status.message().into()),
    }
}
