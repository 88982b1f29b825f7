//! A FleetScaler, whose spec and status extend those of Agones' FleetAutoscaler.
//!
//! The spec is held as it was written; `muster-policy` checks it and gives it meaning.

mod ceiling;
mod spec;
mod status;

pub use ceiling::Ceiling;
use serde::Deserialize;
pub use spec::*;
pub use status::{Condition, FleetShare, ScalerStatus};

use crate::{Meta, Name, Object, Text, named::named, or_default};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Scaler {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: ScalerSpec,
    #[serde(default, deserialize_with = "or_default")]
    pub status: ScalerStatus,
}

/// An Agones FleetAutoscaler, which matters only for the Fleet that it names.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct AgonesScaler {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: Aim,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Aim {
    fleet_name: Text,
}

impl Scaler {
    /// Its own Fleet, and then those of its overflow.
    pub fn fleets(&self) -> impl Iterator<Item = Name> {
        let others = self.spec.overflow.iter().map(|one| self.fleet().sibling(&one.fleet_name));
        [self.fleet()].into_iter().chain(others)
    }

    pub fn fleet(&self) -> Name {
        Name::new(self.meta.namespace.clone(), self.spec.fleet_name.clone())
    }
}

impl AgonesScaler {
    pub fn fleet(&self) -> Name {
        Name::new(self.meta.namespace.clone(), self.spec.fleet_name.clone())
    }
}

impl Object for Scaler {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Object for AgonesScaler {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

named! {
    pub enum ScalerKind {
        Muster = "FleetScaler",
        Agones = "FleetAutoscaler",
    }
}
