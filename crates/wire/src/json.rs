//! Protobuf's JSON form.

use std::{fmt, sync::LazyLock};

use muster_model::Problem;
use prost::Message;
use prost_reflect::{
    DescriptorPool, DeserializeOptions, DynamicMessage, MessageDescriptor, SerializeOptions,
};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use tonic::Code;

use crate::{allocation, sdk};

/// A message that has a JSON form.
pub trait Json: Message + Default {
    const NAME: &str;
    /// Whether fields are written as the `.proto` spells them, as Agones' SDK endpoint does.
    const PROTO_NAMES: bool;
}

macro_rules! json {
    ($module:path, $package:literal, $proto_names:literal: $($message:ident),+) => {
        const _: () = {
            use $module as messages;
            $(impl Json for messages::$message {
                const NAME: &str = concat!($package, ".", stringify!($message));
                const PROTO_NAMES: bool = $proto_names;
            })+
        };
    };
}

json!(allocation, "allocation", false: AllocationRequest, AllocationResponse);
json!(crate::muster::v1, "muster.v1", false: ReleaseResponse, LookupResponse, SearchResponse);
json!(sdk, "agones.dev.sdk", true: Empty, KeyValue, Duration, GameServer);
json!(sdk::beta, "agones.dev.sdk.beta", true: Counter, CounterUpdate, List, ListValue);

#[expect(clippy::expect_used, reason = "the descriptors are compiled in, and tests read them")]
pub(crate) fn descriptor<M: Json>() -> MessageDescriptor {
    static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
        let mut pool = DescriptorPool::decode(allocation::DESCRIPTORS).expect("valid descriptors");
        pool.decode_file_descriptor_set(sdk::DESCRIPTORS).expect("valid descriptors");
        pool
    });
    POOL.get_message_by_name(M::NAME).expect("a message of proto/")
}

/// Serializes a message with every field, empty ones too, and int64 as strings.
pub struct Full<'a, M>(pub &'a M);

impl<M: Json> Serialize for Full<'_, M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut message = DynamicMessage::new(descriptor::<M>());
        message.transcode_from(self.0).map_err(serde::ser::Error::custom)?;
        let options =
            SerializeOptions::new().skip_default_fields(false).use_proto_field_name(M::PROTO_NAMES);
        message.serialize_with_options(serializer, &options)
    }
}

pub(crate) fn int64<S: Serializer>(number: &Option<i64>, to: S) -> Result<S::Ok, S::Error> {
    match number {
        Some(number) => to.collect_str(number),
        None => to.serialize_none(),
    }
}

/// Reads a message, ignoring unknown fields.
pub fn read<M: Json>(value: &Value) -> Result<M, Problem> {
    let mut track = serde_path_to_error::Track::new();
    let tracked = serde_path_to_error::Deserializer::new(value, &mut track);
    let options = DeserializeOptions::new().deny_unknown_fields(false);
    let message = DynamicMessage::deserialize_with_options(descriptor::<M>(), tracked, &options)
        .map_err(|error| Problem::new(track.path().to_string().trim_matches('.'), error))?;
    message.transcode_to().map_err(|error| Problem::new("", error))
}

/// Parses a body. An empty one is `{}`, as it is to Agones.
pub fn parse(body: &[u8]) -> Result<Value, Problem> {
    let invalid = |why: &dyn fmt::Display| Problem::new("", format!("the body is not valid {why}"));
    let (text, _, malformed) = encoding_rs::UTF_8.decode(body);
    if malformed {
        return Err(invalid(&"UTF-8"));
    }
    let text = if text.trim().is_empty() { "{}" } else { &text };
    let unambiguous = serde_json::from_str::<UniqueKeys>(text);
    unambiguous
        .and_then(|_| serde_json::from_str(text))
        .map_err(|error| invalid(&format_args!("JSON: {error}")))
}

/// The HTTP status that stands for a gRPC code.
pub fn http_status(code: Code) -> u16 {
    match code {
        Code::Ok => 200,
        Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => 400,
        Code::Unauthenticated => 401,
        Code::PermissionDenied => 403,
        Code::NotFound => 404,
        Code::AlreadyExists | Code::Aborted => 409,
        Code::ResourceExhausted => 429,
        Code::Cancelled => 499,
        Code::Unknown | Code::Internal | Code::DataLoss => 500,
        Code::Unimplemented => 501,
        Code::Unavailable => 503,
        Code::DeadlineExceeded => 504,
    }
}

/// Any JSON in which no object repeats a key. A `Value` would keep the last and drop the rest.
struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($kind:ty)?)),+) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })+
    };
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Self;

    accept!(visit_unit(), visit_bool(bool), visit_str(&str));
    accept!(visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut keys = std::collections::BTreeSet::new();
        while let Some((key, Self)) = entries.next_entry::<String, Self>()? {
            if let Some(key) = keys.replace(key) {
                return Err(de::Error::custom(format!("{} is given twice", Problem::quote(&key))));
            }
        }
        Ok(self)
    }
}
