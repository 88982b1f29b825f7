//! Whether a FleetScaler or a FleetAutoscaler is holding its Fleet at its maximum.

use serde::Deserialize;
use serde_json::Value;

use super::{OverflowSpec, PolicyKind, Scaler, ScalerStatus};
use crate::{Fleet, Meta, Name, Object, TallyKind, Text, or_default};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Stored")]
pub struct Ceiling {
    /// The scaler's.
    pub meta: Meta,
    pub fleet: Name,
    /// The Fleet's size, if the scaler says that it wants more and may not.
    reached: Option<i32>,
    /// Agones has limited a policy for seats, and does not say by which bound.
    limited: Option<LimitedSeats>,
    /// The most servers that it would ask for, if that is known.
    maximum: Option<i32>,
    /// None in a dry run.
    pub overflow: Vec<OverflowSpec>,
}

#[derive(Clone, Debug, PartialEq)]
struct LimitedSeats {
    kind: TallyKind,
    key: Text,
    size: i32,
    max_capacity: i64,
}

impl Ceiling {
    /// `None` if it does not size this Fleet, and then the most servers that it would ask for, if that is known.
    pub fn maximum_of(&self, fleet: &Name) -> Option<Option<i32>> {
        if self.fleet.namespace != fleet.namespace {
            return None;
        }
        let listed = self.overflow.iter().find(|one| one.fleet_name == fleet.name);
        listed.map(|one| Some(one.max_replicas)).or((self.fleet == *fleet).then_some(self.maximum))
    }

    /// The Fleet's size, if the scaler wants more and may not.
    pub fn reached(&self, fleet: Option<&Fleet>) -> Option<i32> {
        self.reached.or_else(|| {
            let LimitedSeats { kind, key, size, max_capacity } = self.limited.as_ref()?;
            let each = i128::from(fleet?.new_server().tally(*kind, key)?.capacity);
            ((i128::from(*size) + 1) * each > (*max_capacity).into()).then_some(*size)
        })
    }
}

#[derive(Deserialize)]
struct Stored {
    metadata: Meta,
    #[serde(default)]
    spec: Value,
    #[serde(default, deserialize_with = "or_default")]
    status: ScalerStatus,
}

fn is_at_maximum(status: &ScalerStatus) -> bool {
    status.conditions.iter().any(|condition| condition.reason == "AtMaximum")
}

impl From<Stored> for Ceiling {
    fn from(Stored { metadata: meta, spec, status }: Stored) -> Self {
        // Agones does not say which bound applied, and only its Buffer has them in servers.
        let maximum = spec["policy"]["buffer"]["maxReplicas"].as_i64();
        let is_capped_by_agones = status.scaling_limited
            && status.conditions.is_empty()
            && maximum == Some(status.desired_replicas.into());
        let is_reached = spec["dryRun"] != true && (is_at_maximum(&status) || is_capped_by_agones);
        let block = spec["policy"]["type"].as_str().unwrap_or_default().to_lowercase();
        let stated = spec["policy"][&block]["maxReplicas"].as_i64().and_then(|n| n.try_into().ok());
        let seats = &spec["policy"][&block];
        let kind = if block == "list" { TallyKind::List } else { TallyKind::Counter };
        let is_limited = status.scaling_limited && status.conditions.is_empty();
        let limited = seats["maxCapacity"].as_i64().filter(|_| is_limited).map(|max_capacity| {
            let key = Text::new(seats["key"].as_str().unwrap_or_default());
            LimitedSeats { kind, key, size: status.desired_replicas, max_capacity }
        });
        let fleet = Text::new(spec["fleetName"].as_str().unwrap_or_default());
        Self {
            fleet: Name::new(meta.namespace.clone(), fleet),
            reached: is_reached.then_some(status.desired_replicas),
            maximum: stated.or(is_reached.then_some(status.desired_replicas)),
            overflow: (Vec::deserialize(&spec["overflow"]).ok())
                .filter(|_| spec["dryRun"] != true)
                .unwrap_or_default(),
            limited,
            meta,
        }
    }
}

impl From<&Scaler> for Ceiling {
    fn from(scaler @ Scaler { meta, spec, status }: &Scaler) -> Self {
        let reached = (!spec.dry_run && is_at_maximum(status)).then_some(status.desired_replicas);
        let stated = match spec.policy.kind {
            PolicyKind::Buffer => spec.policy.buffer.as_ref().map(|buffer| buffer.max_replicas),
            PolicyKind::Adaptive => {
                spec.policy.adaptive.as_ref().map(|adaptive| adaptive.max_replicas)
            }
            _ => None,
        };
        Self {
            meta: meta.clone(),
            fleet: scaler.fleet(),
            reached,
            limited: None,
            maximum: stated.or(reached),
            overflow: if spec.dry_run { Vec::new() } else { spec.overflow.clone() },
        }
    }
}

impl Object for Ceiling {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}
