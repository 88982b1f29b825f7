//! The status that each ending has.

use tonic::Code;

use crate::outcome::Failure;

pub(super) fn code(failure: &Failure, no_server: Code) -> Code {
    match failure {
        Failure::NoServer(_) => no_server,
        Failure::Invalid(_) | Failure::TooLarge => Code::InvalidArgument,
        Failure::Compressed => Code::Unimplemented,
        Failure::UnknownKey | Failure::UnseenKey => Code::NotFound,
        Failure::Misconfigured(_) | Failure::Released => Code::FailedPrecondition,
        Failure::Contention(_) => Code::Aborted,
        Failure::Forbidden(_) => Code::PermissionDenied,
        Failure::Unavailable(_) | Failure::Limited(_) | Failure::Elsewhere => Code::Unavailable,
        Failure::Refused(_) => Code::Internal,
        Failure::InDoubt(_) => Code::DeadlineExceeded,
    }
}

/// Agones turns the flag into a gRPC code and that into the HTTP status, so 422 ends as 400.
pub(super) fn no_server(http_status: u16) -> Code {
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
