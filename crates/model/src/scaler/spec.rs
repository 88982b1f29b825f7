//! Agones writes defaults back as zero values, so an empty string means unset, as `null` does.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{self, Visitor},
};

use crate::{LabelSelector, Text, or_default};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScalerSpec {
    pub fleet_name: Text,
    pub policy: PolicySpec,
    pub sync: Option<SyncSpec>,
    pub scale_down: Option<ScaleDownSpec>,
    #[serde(default, deserialize_with = "or_default")]
    pub paused: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub dry_run: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SyncSpec {
    #[serde(rename = "type")]
    pub kind: Option<Text>,
    pub fixed_interval: Option<IntervalSpec>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct IntervalSpec {
    pub seconds: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScaleDownSpec {
    pub delay: Option<Text>,
    pub max_step: Option<IntOrText>,
}

/// A policy, or an entry of a chain. Only the block that `kind` names is read.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct PolicySpec {
    pub id: Option<Text>,
    #[serde(rename = "type")]
    pub kind: PolicyKind,
    pub buffer: Option<BufferSpec>,
    pub counter: Option<CapacitySpec>,
    pub list: Option<CapacitySpec>,
    pub adaptive: Option<AdaptiveSpec>,
    pub webhook: Option<WebhookSpec>,
    pub schedule: Option<Box<ScheduleSpec>>,
    pub chain: Option<Vec<PolicySpec>>,
    pub wasm: Option<Unread>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BufferSpec {
    pub buffer_size: IntOrText,
    pub min_replicas: Option<i32>,
    pub max_replicas: i32,
    pub min_buffer_size: Option<i64>,
    pub max_buffer_size: Option<i64>,
    pub reserved_in_buffer: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CapacitySpec {
    pub key: Text,
    pub buffer_size: IntOrText,
    pub min_capacity: Option<i64>,
    pub max_capacity: i64,
    pub min_buffer_size: Option<i64>,
    pub max_buffer_size: Option<i64>,
    pub selector: Option<LabelSelector>,
    pub party_size: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AdaptiveSpec {
    /// A percentage, such as `0.1%`.
    pub miss_rate: Text,
    pub min_replicas: Option<i32>,
    pub max_replicas: i32,
    pub min_buffer_size: Option<i64>,
    pub max_buffer_size: Option<i64>,
    pub counter: Option<Text>,
    pub list: Option<Text>,
    pub party_size: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookSpec {
    pub url: Option<Text>,
    pub service: Option<ServiceSpec>,
    /// PEM, in base64.
    pub ca_bundle: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ServiceSpec {
    pub name: Text,
    pub namespace: Option<Text>,
    pub path: Option<Text>,
    pub port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleSpec {
    pub between: Option<BetweenSpec>,
    pub active_period: Option<PeriodSpec>,
    pub policy: PolicySpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct BetweenSpec {
    pub start: Option<Text>,
    pub end: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PeriodSpec {
    pub timezone: Option<Text>,
    pub start_cron: Option<Text>,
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
