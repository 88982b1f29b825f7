//! An outcome as a status and as Events.

use jiff::Timestamp;
use muster_model::scaler::{Condition, PolicyKind, Scaler, ScalerStatus};

use super::{Evaluation, Sizing, writes::Overwrites};
use crate::{Bound, Entry, Policy};

/// What an Event says.
#[derive(Debug, PartialEq)]
pub struct Notice {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Notice {
    fn warning(reason: &'static str, message: String) -> Self {
        Self { warning: true, reason, message }
    }
}

impl Evaluation {
    /// A failure keeps the last known sizes, where Agones would show zeros. The memory is left for
    /// whoever holds the [`crate::Learner`] to add.
    pub fn status(&self, scaler: &Scaler, before: &ScalerStatus, now: Timestamp) -> ScalerStatus {
        let (spec, sizing) = (&scaler.spec, self.sizing());
        let in_charge = !spec.dry_run && !matches!(self, Self::StoodDown(_));
        let (current_replicas, desired_replicas) = match self {
            Self::Sized(sizing) if sizing.error().is_some() => {
                (sizing.current, sizing.verdict.replicas)
            }
            Self::Sized(sizing) => (sizing.current, sizing.to()),
            Self::Idle { current, size }
            | Self::Paused { current, size }
            | Self::Pending { current, size } => (*current, *size),
            _ => (before.current_replicas, before.desired_replicas),
        };
        let reason = self.reason(scaler);
        ScalerStatus {
            current_replicas,
            desired_replicas,
            able_to_scale: self.obstacle().is_none(),
            scaling_limited: sizing.is_some_and(|sizing| sizing.verdict.limit.is_some()),
            last_scale_time: self.scaling(scaler).map(|_| now).or(before.last_scale_time),
            last_applied_policy: sizing
                .map(|sizing| sizing.entry.label.clone())
                .unwrap_or_default(),
            fleets: sizing.map(|sizing| sizing.shares(scaler)).unwrap_or_default(),
            controlled_fleet: if in_charge { spec.fleet_name.clone() } else { Default::default() },
            observed_generation: scaler.meta.generation,
            conditions: self.conditions(scaler, before, &reason, now),
            lease: Default::default(),
            memory: String::new(),
            reason,
        }
    }

    fn conditions(
        &self,
        scaler: &Scaler,
        before: &ScalerStatus,
        line: &str,
        now: Timestamp,
    ) -> Vec<Condition> {
        let condition = |kind: &str, holds: bool, cause: Option<&str>, usual: &str| {
            let status = if holds { "True" } else { "False" };
            let same =
                before.conditions.iter().find(|known| known.kind == kind && known.status == status);
            Condition {
                kind: kind.into(),
                status: status.into(),
                reason: cause.unwrap_or(usual).into(),
                message: cause.map(|_| line.to_owned()).unwrap_or_default(),
                last_transition_time: same.map_or(now, |known| known.last_transition_time),
                observed_generation: scaler.meta.generation,
            }
        };
        let inactive = match self {
            Self::Paused { .. } => Some("Paused"),
            _ if scaler.spec.dry_run => Some("DryRun"),
            Self::Idle { .. } => Some("ScheduleInactive"),
            Self::Pending { .. } => Some("WaitingForWebhook"),
            _ => self.obstacle(),
        };
        let limit =
            self.sizing().and_then(|sizing| sizing.verdict.limit).map(|bound| match bound {
                Bound::Min => "AtMinimum",
                Bound::Max => "AtMaximum",
            });
        let mut conditions = vec![
            condition("AbleToScale", self.obstacle().is_none(), self.obstacle(), "Ready"),
            condition("Active", inactive.is_none(), inactive, "Scaling"),
            condition("ScalingLimited", limit.is_some(), limit, "WithinBounds"),
            condition("Ready", self.obstacle().is_none(), self.obstacle(), "Ready"),
        ];
        // Flux waits for Ready, and gives up at once on Stalled.
        if let Self::Invalid(_) = self {
            conditions.push(condition("Stalled", true, self.obstacle(), ""));
        }
        if let Some(warning) =
            Policy::new(&scaler.spec.policy).ok().and_then(|p| p.lacks_fallback())
        {
            let lacking = condition("NoFallback", true, None, "OnlySchedules");
            conditions.push(Condition { message: warning.into(), ..lacking });
        }
        conditions
    }

    /// The Events whose causes are new, but for that of a change in size.
    pub fn notices(
        &self,
        scaler: &Scaler,
        before: &ScalerStatus,
        after: &ScalerStatus,
    ) -> Vec<Notice> {
        let is_new = |kind: &str| {
            let cause = |status: &ScalerStatus| {
                status.conditions.iter().find(|c| c.kind == kind).map(|c| c.reason.clone())
            };
            cause(before) != cause(after)
        };
        let mut notices = Vec::new();
        if self.obstacle().is_some() && is_new("AbleToScale") {
            notices.extend(self.failure_notices(scaler, &after.reason));
        }
        let Some(sizing) = self.sizing().filter(|_| !scaler.spec.dry_run) else { return notices };
        let fleet = &scaler.spec.fleet_name;
        if is_new("ScalingLimited") {
            notices.extend(limit_notice(fleet, sizing));
        }
        if after.last_applied_policy != before.last_applied_policy {
            notices.extend(chain_notice(&sizing.entry));
        }
        let overwritten =
            sizing.fleets.iter().filter_map(|one| Some((&one.name, one.overwritten.as_ref()?)));
        notices.extend(overwritten.map(|(fleet, found)| overwrite_notice(fleet, found)));
        notices
    }

    fn failure_notices(&self, scaler: &Scaler, line: &str) -> Vec<Notice> {
        let mut notices = Vec::new();
        if matches!(self, Self::Failed(_)) && scaler.spec.policy.kind == PolicyKind::Chain {
            let message = "every entry of the chain failed or is inactive (ID: Unknown)";
            notices.push(Notice::warning("ChainPolicy", message.to_owned()));
        }
        let reason = match self {
            Self::Sized(sizing) if sizing.error().is_some() => "AutoScalingFleetError",
            Self::Sized(_) => "StaleCache",
            Self::StoodDown(_) => "StoodDown",
            Self::NoFleet => "FailedGetFleet",
            _ => "FleetAutoscaler",
        };
        let (name, fleet) = (&scaler.meta.name, &scaler.spec.fleet_name);
        notices.push(Notice::warning(reason, format!("{line} (scaler {name}, fleet {fleet})")));
        notices
    }
}

fn limit_notice(fleet: &str, Sizing { verdict, .. }: &Sizing) -> Option<Notice> {
    let bound = if verdict.limit? == Bound::Min { "minimum" } else { "maximum" };
    let size = verdict.replicas;
    let message = format!("Scaling fleet {fleet} was limited to {bound} size of {size}");
    Some(Notice::warning("ScalingLimited", message))
}

fn chain_notice(Entry { id, kind, .. }: &Entry) -> Option<Notice> {
    let id = id.as_ref()?;
    let message = format!("the chain's entry now applied is ID: {id}, Type: {kind:?}");
    Some(Notice { warning: false, reason: "ChainPolicy", message })
}

fn overwrite_notice(fleet: &str, Overwrites { manager, size }: &Overwrites) -> Notice {
    let writer = match manager {
        Some(manager) => format!("the field manager {manager:?}"),
        None => "another writer".to_owned(),
    };
    let message = format!(
        "{writer} keeps changing the size of fleet {fleet}, last to {size}, and this scaler \
         changes it back: remove replicas from the Fleet's manifest, or have that tool ignore it"
    );
    Notice::warning("SizeOverwritten", message)
}
