//! Agones writes defaults back as zero values, so an empty string means unset, as `null` does.

use std::fmt;

use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{self, Visitor},
};

use crate::{LabelSelector, Text, or_default, schema::*};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel("!has(self.overflow) || self.overflow.all(a, a.fleetName != self.fleetName && self.overflow.exists_one(b, b.fleetName == a.fleetName))", "each Fleet may be named once"))]
pub struct ScalerSpec {
    /// The Fleet to scale, in this namespace.
    #[schemars(length(max = 63), pattern(NAME))]
    pub fleet_name: Text,
    pub policy: PolicySpec,
    /// Further Fleets, cheapest first, for what the earlier ones cannot hold. The policy's maximum is that of the first Fleet.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(length(max = ScalerSpec::MOST_OVERFLOW))]
    pub overflow: Vec<OverflowSpec>,
    /// Paces shrinking and webhook calls; every 30 seconds unless set. Growth never waits.
    pub sync: Option<SyncSpec>,
    pub scale_down: Option<ScaleDownSpec>,
    /// Leave the Fleet's size as it is.
    #[serde(default, deserialize_with = "or_default")]
    pub paused: bool,
    /// Report the size in the status and in metrics, and do not write it.
    #[serde(default, deserialize_with = "or_default")]
    pub dry_run: bool,
}

impl ScalerSpec {
    pub const MOST_OVERFLOW: usize = 8;
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverflowSpec {
    #[schemars(length(max = 63), pattern(NAME))]
    pub fleet_name: Text,
    #[schemars(range(min = 1))]
    pub max_replicas: i32,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncSpec {
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["FixedInterval"]))]
    pub kind: Option<Text>,
    pub fixed_interval: Option<IntervalSpec>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct IntervalSpec {
    #[schemars(range(min = 1))]
    pub seconds: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScaleDownSpec {
    /// How long a smaller size must stand before the Fleet shrinks to it.
    #[schemars(transform = duration)]
    pub delay: Option<Text>,
    /// The most servers, or the largest share, that one shrink removes.
    #[schemars(with = "Option<Amount<1>>")]
    pub max_step: Option<IntOrText>,
}

/// A policy, or an entry of a chain. Only the block that its type names is read.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(transform = cel("self.type != 'Wasm'", "Wasm policies are not supported: serve the module's logic as a Webhook"))]
pub struct PolicySpec {
    /// Names the entry in the status; its position unless set.
    #[schemars(length(max = 63))]
    pub id: Option<Text>,
    #[serde(rename = "type")]
    pub kind: PolicyKind,
    pub buffer: Option<BufferSpec>,
    pub counter: Option<CapacitySpec>,
    pub list: Option<CapacitySpec>,
    pub adaptive: Option<AdaptiveSpec>,
    pub webhook: Option<WebhookSpec>,
    pub schedule: Option<Box<ScheduleSpec>>,
    #[schemars(with = "Option<Vec<()>>", length(min = 1, max = 32), transform = cel("self.all(a, !has(a.id) || a.id == '' || self.exists_one(b, has(b.id) && b.id == a.id))", "each entry needs its own id"))]
    pub chain: Option<Vec<PolicySpec>>,
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>", extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub wasm: Option<Unread>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub enum PolicyKind {
    #[default]
    Buffer,
    Counter,
    List,
    Adaptive,
    Webhook,
    Schedule,
    Chain,
    Wasm,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = headroom("minReplicas", "maxReplicas"))]
pub struct BufferSpec {
    /// How much to keep free: a number, or a percentage of the total.
    #[schemars(with = "Amount<0>")]
    pub buffer_size: IntOrText,
    #[schemars(range(min = 0))]
    pub min_replicas: Option<i32>,
    #[schemars(range(min = 1))]
    pub max_replicas: i32,
    /// The least that a percentage comes to.
    #[schemars(range(min = 0))]
    pub min_buffer_size: Option<i64>,
    /// The most that a percentage comes to.
    #[schemars(range(min = 0))]
    pub max_buffer_size: Option<i64>,
    /// False counts Reserved servers as in use; true unless set.
    pub reserved_in_buffer: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = headroom("minCapacity", "maxCapacity"))]
pub struct CapacitySpec {
    #[schemars(length(min = 1))]
    pub key: Text,
    /// How much to keep free: a number, or a percentage of the total.
    #[schemars(with = "Amount<0>")]
    pub buffer_size: IntOrText,
    #[schemars(range(min = 0))]
    pub min_capacity: Option<i64>,
    #[schemars(range(min = 1))]
    pub max_capacity: i64,
    /// The least that a percentage comes to.
    #[schemars(range(min = 0))]
    pub min_buffer_size: Option<i64>,
    /// The most that a percentage comes to.
    #[schemars(range(min = 0))]
    pub max_buffer_size: Option<i64>,
    /// Only servers that fit, and can still be allocated, count as free room.
    pub selector: Option<LabelSelector>,
    /// Free seats count only where a whole party of this many fits.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub party_size: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel("!has(self.minReplicas) || self.minReplicas <= self.maxReplicas", "minReplicas must not be above maxReplicas"))]
#[schemars(transform = buffer_range)]
#[schemars(transform = cel("!(has(self.counter) && has(self.list))", "takes a counter or a list, not both"))]
#[schemars(transform = cel("!has(self.partySize) || has(self.counter) || has(self.list)", "partySize needs a counter or a list"))]
pub struct AdaptiveSpec {
    /// The share of requests that may find no server, from 0.001% to 50%.
    #[schemars(
        length(max = 16),
        pattern(r"^(0?\.([1-9]|0[1-9]|00[1-9])[0-9]*|([1-9]|[1-4][0-9])(\.[0-9]+)?|50(\.0+)?)%$")
    )]
    pub miss_rate: Text,
    #[schemars(range(min = 0))]
    pub min_replicas: Option<i32>,
    #[schemars(range(min = 1))]
    pub max_replicas: i32,
    /// The least to keep free, in servers or seats; 1 unless set.
    #[schemars(range(min = 0))]
    pub min_buffer_size: Option<i64>,
    /// The most to keep free, in servers or seats.
    #[schemars(range(min = 1))]
    pub max_buffer_size: Option<i64>,
    /// Keep seats of this counter free, and not whole servers.
    #[schemars(length(min = 1))]
    pub counter: Option<Text>,
    /// Keep seats of this list free, and not whole servers.
    #[schemars(length(min = 1))]
    pub list: Option<Text>,
    /// Free seats count only where a whole party of this many fits.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub party_size: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel("(has(self.url) && self.url != '') != has(self.service)", "needs either url or service"))]
pub struct WebhookSpec {
    #[schemars(length(max = 2048), pattern("^(https?://[^/?# ].*)?$"))]
    pub url: Option<Text>,
    pub service: Option<ServiceSpec>,
    /// PEM certificates in base64, to trust in place of the system's.
    #[schemars(pattern(PEM_IN_BASE64))]
    pub ca_bundle: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct ServiceSpec {
    #[schemars(length(max = 63), pattern(NAME))]
    pub name: Text,
    #[schemars(length(max = 63))]
    pub namespace: Option<Text>,
    #[schemars(length(max = 2048))]
    pub path: Option<Text>,
    #[schemars(range(min = 1))]
    pub port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleSpec {
    pub between: Option<BetweenSpec>,
    pub active_period: Option<PeriodSpec>,
    #[schemars(with = "()")]
    pub policy: PolicySpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(transform = cel("!has(self.start) || !has(self.end) || self.start == '' || self.end == '' || timestamp(self.start) <= timestamp(self.end)", "end must not be before start"))]
pub struct BetweenSpec {
    #[schemars(transform = time)]
    pub start: Option<Text>,
    #[schemars(transform = time)]
    pub end: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PeriodSpec {
    #[schemars(length(max = 64), transform = cel("self == '' || timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0", "must be an IANA zone"))]
    pub timezone: Option<Text>,
    #[schemars(length(max = 256), pattern(cron()))]
    pub start_cron: Option<Text>,
    #[schemars(transform = duration)]
    pub duration: Option<Text>,
}

/// A number, or text that should be a percentage.
#[derive(Clone, Debug, PartialEq)]
pub enum IntOrText {
    Int(i64),
    Text(Text),
}

impl<'de> Deserialize<'de> for IntOrText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl Visitor<'_> for Either {
            type Value = IntOrText;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a whole number or a percentage")
            }

            fn visit_i64<E>(self, number: i64) -> Result<IntOrText, E> {
                Ok(IntOrText::Int(number))
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<IntOrText, E> {
                number.try_into().map(IntOrText::Int).map_err(E::custom)
            }

            fn visit_str<E>(self, text: &str) -> Result<IntOrText, E> {
                Ok(IntOrText::Text(text.into()))
            }
        }
        deserializer.deserialize_any(Either)
    }
}

/// A known field whose content is not used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unread;

impl<'de> Deserialize<'de> for Unread {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Not `IgnoredAny`, which a strict reader would report as an unknown field.
        serde_json::Value::deserialize(deserializer).map(|_| Self)
    }
}
