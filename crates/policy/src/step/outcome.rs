//! What a step came to.

use muster_model::{
    Name, Text,
    scaler::{FleetShare, Scaler},
};

use super::writes::Overwrites;
use crate::{Entry, Share, Situation, Verdict, Why};

const LEFT_OUT: &str = "is left out: it does not exist, or has another scaler";

pub enum Evaluation {
    Sized(Box<Sizing>),
    /// No schedule is active.
    Idle {
        current: i32,
        size: i32,
    },
    Paused {
        current: i32,
        size: i32,
    },
    /// A webhook has yet to answer for the first time.
    Pending {
        current: i32,
        size: i32,
    },
    /// With what is in charge instead.
    StoodDown(String),
    NoFleet,
    Invalid(String),
    Failed(String),
}

pub struct Sizing {
    pub verdict: Verdict,
    pub entry: Entry,
    /// The live servers.
    pub current: i32,
    pub waiting: u32,
    /// The scaler's own Fleet, and then those of its overflow that it may size.
    pub fleets: Vec<SizedFleet>,
    pub(super) is_stale: bool,
    pub(super) misses_beside_buffer: bool,
}

pub struct SizedFleet {
    pub name: Text,
    /// Its size before and after, or in a dry run, what it would be after.
    pub from: i32,
    pub to: i32,
    pub share: Share,
    /// Counted only with overflow.
    pub ready: i32,
    /// What keeps the size above its share.
    pub(super) held: Option<&'static str>,
    /// Why it could not be written.
    pub(super) error: Option<String>,
    pub(super) overwritten: Option<Overwrites>,
}

impl Sizing {
    /// As if the Fleet had the verdict's size at once.
    pub(super) fn new(verdict: Verdict, entry: &Entry, situation: &Situation) -> Self {
        let whole = SizedFleet {
            name: situation.fleet.meta.name.clone(),
            from: situation.fleet.replicas,
            to: verdict.replicas,
            share: Share { size: verdict.replicas, why: Why::Enough },
            ready: 0,
            held: None,
            error: None,
            overwritten: None,
        };
        Self {
            verdict,
            entry: entry.clone(),
            current: situation.status.replicas,
            waiting: situation.demand.requests,
            fleets: vec![whole],
            is_stale: false,
            misses_beside_buffer: false,
        }
    }

    /// The size of all its Fleets before.
    pub fn from(&self) -> i32 {
        self.fleets.iter().fold(0, |sum, one| sum.saturating_add(one.from))
    }

    pub fn to(&self) -> i32 {
        self.fleets.iter().fold(0, |sum, one| sum.saturating_add(one.to))
    }

    pub(super) fn error(&self) -> Option<&String> {
        self.fleets.iter().find_map(|one| one.error.as_ref())
    }

    /// Empty unless the scaler has overflow.
    pub(super) fn shares(&self, scaler: &Scaler) -> Vec<FleetShare> {
        let names = scaler.fleets().filter(|_| !scaler.spec.overflow.is_empty());
        Vec::from_iter(names.map(|Name { name, .. }| {
            let Some(position) = self.fleets.iter().position(|one| one.name == name) else {
                return FleetShare {
                    fleet_name: name,
                    reason: LEFT_OUT.into(),
                    ..FleetShare::default()
                };
            };
            let SizedFleet { to, share: Share { why, .. }, .. } = self.fleets[position];
            let is_taken_over = self.fleets[position + 1..].iter().any(|later| later.to > 0);
            let (reason, overflows) = (why.words().into(), why.is_full() && is_taken_over);
            FleetShare { fleet_name: name, desired_replicas: to, reason, overflows }
        }))
    }

    fn reason(&self, scaler: &Scaler) -> String {
        if let Some(error) = self.error() {
            return error.clone();
        }
        let mut line = self.verdict.reason.clone();
        if let Some(cause) = self.fleets.iter().find_map(|one| one.held) {
            line += &format!("; held at {} by {cause}", self.to());
        }
        for FleetShare { fleet_name, desired_replicas, reason, .. } in self.shares(scaler) {
            line += &format!("; {fleet_name} ({desired_replicas}) {reason}");
        }
        if self.is_stale {
            line += "; these counts are old, because muster cannot watch the cluster";
        }
        if self.misses_beside_buffer {
            line +=
                "; requests miss although the buffer is full: if they are parties, set partySize";
        }
        line
    }
}

impl Evaluation {
    /// The Fleet whose size was written, if one's was.
    pub fn scaling(&self, scaler: &Scaler) -> Option<&SizedFleet> {
        self.sizing()?.fleets.iter().find(|one| one.from != one.to && !scaler.spec.dry_run)
    }

    pub fn sizing(&self) -> Option<&Sizing> {
        if let Self::Sized(sizing) = self { Some(sizing) } else { None }
    }

    /// Why the scaler cannot do its work, as a condition's reason.
    pub(super) fn obstacle(&self) -> Option<&'static str> {
        match self {
            Self::Sized(sizing) if sizing.error().is_some() => Some("FailedScale"),
            Self::Sized(sizing) if sizing.is_stale => Some("StaleCache"),
            Self::Sized(_) | Self::Idle { .. } | Self::Paused { .. } | Self::Pending { .. } => None,
            Self::StoodDown(_) => Some("StoodDown"),
            Self::NoFleet => Some("FleetNotFound"),
            Self::Invalid(_) => Some("InvalidPolicy"),
            Self::Failed(_) => Some("PolicyFailed"),
        }
    }

    pub(super) fn reason(&self, scaler: &Scaler) -> String {
        let fleet = &scaler.spec.fleet_name;
        let line = match self {
            Self::Sized(sizing) => sizing.reason(scaler),
            Self::Idle { size, .. } => {
                format!("no schedule is active: holding {size}, since there is no fallback")
            }
            Self::Paused { size, .. } => format!("paused: holding {size}"),
            Self::Pending { size, .. } => {
                format!("waiting for the webhook's first answer: holding {size}")
            }
            Self::StoodDown(other_scaler) => {
                format!("standing down: {other_scaler} already scales Fleet {fleet}")
            }
            Self::NoFleet => format!("Fleet {fleet} does not exist"),
            Self::Invalid(why) => format!("the spec is invalid: {why}"),
            Self::Failed(why) => why.clone(),
        };
        if scaler.spec.dry_run { format!("dry run: {line}") } else { line }
    }
}
