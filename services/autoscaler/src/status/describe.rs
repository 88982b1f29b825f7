//! An evaluation's outcome as a status and as Events.

use jiff::Timestamp;
use muster_model::scaler::{Condition, Scaler, ScalerStatus};
use muster_policy::{Bound, Entry, Verdict};

pub(crate) enum Outcome {
    Sized(Box<Sized>),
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

pub(crate) struct Sized {
    pub verdict: Verdict,
    pub entry: Entry,
    /// The live servers.
    pub current: i32,
    /// The Fleet's size before and after, or in a dry run, what it would be after.
    pub from: i32,
    pub to: i32,
    pub waiting: u32,
    /// What keeps the size above the verdict's.
    pub held: Option<&'static str>,
    /// Why the Fleet could not be written.
    pub error: Option<String>,
}

impl Outcome {
    /// The Fleet's size before and after, if it was written.
    pub fn scaling(&self, scaler: &Scaler) -> Option<(i32, i32)> {
        match self {
            Self::Sized(sized) if sized.from != sized.to && !scaler.spec.dry_run => {
                Some((sized.from, sized.to))
            }
            _ => None,
        }
    }

    pub fn sized(&self) -> Option<&Sized> {
        if let Self::Sized(sized) = self { Some(sized) } else { None }
    }

    /// Why the scaler cannot do its work, as a condition's reason.
    fn obstacle(&self) -> Option<&'static str> {
        match self {
            Self::Sized(sized) => sized.error.as_ref().map(|_| "FailedScale"),
            Self::Idle { .. } | Self::Paused { .. } | Self::Pending { .. } => None,
            Self::StoodDown(_) => Some("StoodDown"),
            Self::NoFleet => Some("FleetNotFound"),
            Self::Invalid(_) => Some("InvalidPolicy"),
            Self::Failed(_) => Some("PolicyFailed"),
        }
    }

    fn reason(&self, scaler: &Scaler) -> String {
        let fleet = &scaler.spec.fleet_name;
        let line = match self {
            Self::Sized(sized) => match (&sized.error, sized.held) {
                (Some(error), _) => error.clone(),
                (None, Some(why)) => {
                    format!("{}; held at {} by {why}", sized.verdict.reason, sized.to)
                }
                (None, None) => sized.verdict.reason.clone(),
            },
            Self::Idle { size, .. } => format!("no schedule is active: holding {size}"),
            Self::Paused { size, .. } => format!("paused: holding {size}"),
            Self::Pending { size, .. } => {
                format!("waiting for the webhook's first answer: holding {size}")
            }
            Self::StoodDown(rival) => {
                format!("standing down: {rival} already scales Fleet {fleet}")
            }
            Self::NoFleet => format!("Fleet {fleet} does not exist"),
            Self::Invalid(why) => format!("the spec is invalid: {why}"),
            Self::Failed(why) => why.clone(),
        };
        if scaler.spec.dry_run { format!("dry run: {line}") } else { line }
    }
}

/// A failure keeps the last known sizes, where Agones would show zeros.
pub(super) fn status(
    scaler: &Scaler,
    before: &ScalerStatus,
    outcome: &Outcome,
    now: Timestamp,
) -> ScalerStatus {
    let (spec, limit) = (&scaler.spec, outcome.sized().and_then(|sized| sized.verdict.limit));
    let in_charge = !spec.dry_run && !matches!(outcome, Outcome::StoodDown(_));
    let (current_replicas, desired_replicas) = match outcome {
        Outcome::Sized(sized) => {
            (sized.current, if sized.error.is_some() { sized.verdict.replicas } else { sized.to })
        }
        Outcome::Idle { current, size }
        | Outcome::Paused { current, size }
        | Outcome::Pending { current, size } => (*current, *size),
        _ => (before.current_replicas, before.desired_replicas),
    };
    let reason = outcome.reason(scaler);
    let condition = |kind: &str, holds: bool, why: &str, message: &str| {
        let status = if holds { "True" } else { "False" };
        let same =
            before.conditions.iter().find(|known| known.kind == kind && known.status == status);
        Condition {
            kind: kind.into(),
            status: status.into(),
            reason: why.into(),
            message: message.into(),
            last_transition_time: same.map_or(now, |known| known.last_transition_time),
            observed_generation: scaler.meta.generation,
        }
    };
    let inactive = match outcome {
        Outcome::Paused { .. } => Some("Paused"),
        _ if spec.dry_run => Some("DryRun"),
        Outcome::Idle { .. } => Some("ScheduleInactive"),
        Outcome::Pending { .. } => Some("WaitingForWebhook"),
        _ => outcome.obstacle(),
    };
    let only_if = |cause: Option<&str>| if cause.is_some() { reason.as_str() } else { "" };
    let limited = limit.map(|bound| if bound == Bound::Min { "AtMinimum" } else { "AtMaximum" });
    let conditions = vec![
        condition(
            "AbleToScale",
            outcome.obstacle().is_none(),
            outcome.obstacle().unwrap_or("Ready"),
            only_if(outcome.obstacle()),
        ),
        condition("Active", inactive.is_none(), inactive.unwrap_or("Scaling"), only_if(inactive)),
        condition(
            "ScalingLimited",
            limited.is_some(),
            limited.unwrap_or("WithinBounds"),
            only_if(limited),
        ),
    ];
    ScalerStatus {
        current_replicas,
        desired_replicas,
        able_to_scale: outcome.obstacle().is_none(),
        scaling_limited: limit.is_some(),
        last_scale_time: outcome.scaling(scaler).map(|_| now).or(before.last_scale_time),
        last_applied_policy: outcome
            .sized()
            .map(|sized| sized.entry.label.clone())
            .unwrap_or_default(),
        controlled_fleet: if in_charge { spec.fleet_name.clone() } else { Default::default() },
        observed_generation: scaler.meta.generation,
        reason,
        conditions,
    }
}

/// Agones' Events, each when its cause is new: as whether it warns, its reason and its message.
pub(super) fn events(
    scaler: &Scaler,
    before: &ScalerStatus,
    after: &ScalerStatus,
    outcome: &Outcome,
) -> Vec<(bool, &'static str, String)> {
    let is_new = |kind: &str| {
        let cause = |status: &ScalerStatus| {
            status.conditions.iter().find(|c| c.kind == kind).map(|c| c.reason.clone())
        };
        cause(before) != cause(after)
    };
    let (fleet, mut events) = (&scaler.spec.fleet_name, Vec::new());
    if outcome.obstacle().is_some() && is_new("AbleToScale") {
        let reason = match outcome {
            Outcome::Sized(_) => "AutoScalingFleetError",
            Outcome::StoodDown(_) => "StoodDown",
            Outcome::NoFleet => "FailedGetFleet",
            _ => "FleetAutoscaler",
        };
        if matches!(outcome, Outcome::Failed(_))
            && scaler.spec.policy.kind == muster_model::scaler::PolicyKind::Chain
        {
            events.push((
                true,
                "ChainPolicy",
                "every entry of the chain failed or is inactive (ID: Unknown)".to_owned(),
            ));
        }
        events.push((
            true,
            reason,
            format!("{} (scaler {}, fleet {fleet})", after.reason, scaler.meta.name),
        ));
    }
    let Some(sized) = outcome.sized().filter(|_| !scaler.spec.dry_run) else { return events };
    if let Some(bound) = sized.verdict.limit.filter(|_| is_new("ScalingLimited")) {
        let bound = if bound == Bound::Min { "minimum" } else { "maximum" };
        events.push((
            true,
            "ScalingLimited",
            format!(
                "Scaling fleet {fleet} was limited to {bound} size of {}",
                sized.verdict.replicas
            ),
        ));
    }
    let entry =
        after.last_applied_policy.strip_prefix("Chain:").and_then(|entry| entry.rsplit_once(':'));
    if let Some((id, kind)) =
        entry.filter(|_| after.last_applied_policy != before.last_applied_policy)
    {
        events.push((
            false,
            "ChainPolicy",
            format!("the chain's entry now applied is ID: {id}, Type: {kind}"),
        ));
    }
    events
}
