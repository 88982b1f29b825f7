//! How a request can end, and the status that each ending has.

use std::sync::Arc;

use muster_model::{Problem, Server, Text};
use muster_wire::{NO_SERVER, allocation::AllocationResponse};
use tonic::Code;
use tonic_types::ErrorInfo;

/// A server that is the caller's, as the caller's actions left it.
#[derive(Debug)]
pub(crate) struct Grant {
    pub server: Arc<Server>,
    /// As it was before the actions, which may set any label.
    pub fleet: Option<Text>,
    /// The writes that it took. A replay of an idempotency key, or a dry run, takes none.
    pub writes: u32,
}

pub(crate) struct Reply {
    pub message: AllocationResponse,
    /// Only for a server of this cluster.
    pub fleet: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{NO_SERVER}")]
    NoServer(Vec<Explanation>),
    #[error("{0}")]
    Invalid(#[from] Problem),
    #[error("the request is larger than the limit of 1 MiB")]
    TooLarge,
    #[error("{0}")]
    Misconfigured(String),
    #[error("{0}; nothing was allocated, so try again")]
    Contention(&'static str),
    /// Nothing was written, and a retry may work.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Refused(String),
    #[error("a server may or may not have been allocated: {0}")]
    InDoubt(String),
}

/// Why one fleet had nothing to give.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Explanation {
    pub reason: String,
    pub facts: std::collections::BTreeMap<String, String>,
}

impl Explanation {
    pub const DOMAIN: &str = "muster.dev";

    pub fn info(&self) -> ErrorInfo {
        let facts: std::collections::HashMap<_, _> = self.facts.clone().into_iter().collect();
        ErrorInfo::new(&self.reason, Self::DOMAIN, facts)
    }
}

impl Failure {
    pub fn code(&self, no_server: Code) -> Code {
        match self {
            Self::NoServer(_) => no_server,
            Self::Invalid(_) | Self::TooLarge => Code::InvalidArgument,
            Self::Misconfigured(_) => Code::FailedPrecondition,
            Self::Contention(_) => Code::Aborted,
            Self::Unavailable(_) => Code::Unavailable,
            Self::Refused(_) => Code::Internal,
            Self::InDoubt(_) => Code::DeadlineExceeded,
        }
    }

    pub fn explanations(&self) -> &[Explanation] {
        if let Self::NoServer(explanations) = self { explanations } else { &[] }
    }

    /// For logs and metrics.
    pub fn name(&self) -> &'static str {
        match self {
            Self::NoServer(_) => "no_server",
            Self::Invalid(_) | Self::TooLarge => "invalid",
            Self::Misconfigured(_) => "misconfigured",
            Self::Contention(_) => "contention",
            Self::Unavailable(_) => "unavailable",
            Self::Refused(_) => "refused",
            Self::InDoubt(_) => "in_doubt",
        }
    }

    pub fn shutting_down() -> Self {
        Self::Unavailable("this allocator is shutting down; try again".into())
    }

    pub fn key_reused() -> Self {
        Problem::new("Idempotency-Key", "was already used for a different request").into()
    }
}

/// Agones turns the flag into a gRPC code and that into the HTTP status, so 422 ends as 400.
pub(crate) fn no_server_code(http_status: u16) -> Code {
    match http_status {
        200 => Code::Ok,
        400 | 422 => Code::InvalidArgument,
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        404 => Code::NotFound,
        409 => Code::AlreadyExists,
        429 => Code::ResourceExhausted,
        499 => Code::Cancelled,
        500 => Code::Internal,
        501 => Code::Unimplemented,
        503 => Code::Unavailable,
        504 => Code::DeadlineExceeded,
        _ => {
            tracing::warn!(
                http_status,
                "--http-unallocated-status-code has no gRPC code; using 429"
            );
            Code::ResourceExhausted
        }
    }
}
