//! The protocols in `proto/`: generated types, their JSON form, and the step from an allocation
//! message to a valid request.

pub mod frame;
pub mod headers;
pub mod json;
pub mod object;
pub mod parts;
mod reply;
mod request;

pub use reply::{found, reply, reply_size, server_of};
pub use request::{
    MAX_REQUEST_BYTES, canonical, decode_request, kept_to_fleets, only_rejoins, parse_request,
    request_from_json, request_from_spec, validate, validate_within, with_selectors,
};

pub mod allocation {
    tonic::include_proto!("allocation");

    /// The encoded `FileDescriptorSet`, for gRPC reflection.
    pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/allocation.bin"));
}

/// It is nested as its package is, since its code names `allocation` by a relative path.
pub mod muster {
    pub mod v1 {
        tonic::include_proto!("muster.v1");
    }
}

pub mod sdk {
    tonic::include_proto!("agones.dev.sdk");

    pub(crate) const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sdk.bin"));

    pub mod beta {
        tonic::include_proto!("agones.dev.sdk.beta");
    }
}

/// The message of a miss. Clients match on it, so it is exactly Agones'.
pub const NO_SERVER: &str = "there is no available GameServer to allocate";
