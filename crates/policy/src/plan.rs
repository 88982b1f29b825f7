//! A scaler's spec once it is known to be valid.

use std::time::Duration;

use muster_model::{
    Problem, check_name, duration,
    scaler::{ScaleDownSpec, ScalerSpec},
};

use crate::{Amount, Policy, set};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub policy: Policy,
    /// Paces shrinking and webhook calls.
    pub sync: Duration,
    pub scale_down: ScaleDown,
    /// Whether the operator has said how fast to shrink.
    pub(crate) is_paced: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ScaleDown {
    pub delay: Duration,
    pub max_step: Option<Amount>,
}

impl Plan {
    pub fn new(spec: &ScalerSpec) -> Result<Self, Problem> {
        check_name(&spec.fleet_name, 63).map_err(|message| Problem::new("fleetName", message))?;
        let kind = spec.sync.as_ref().and_then(|sync| set(&sync.kind));
        Problem::unless(
            kind.is_none_or(|kind| kind == "FixedInterval"),
            "sync.type",
            "must be FixedInterval",
        )?;
        let seconds =
            spec.sync.as_ref().and_then(|sync| sync.fixed_interval.as_ref()?.seconds).unwrap_or(30);
        Problem::unless(seconds > 0, "sync.fixedInterval.seconds", "must be at least 1")?;
        let policy = Policy::new(&spec.policy);
        let scale_down = spec.scale_down.as_ref().map(ScaleDown::new).transpose();
        let policy = policy.map_err(|problem| problem.under("policy"))?;
        check_overflow(spec, &policy)?;
        Ok(Self {
            policy,
            sync: Duration::from_secs(seconds.unsigned_abs().into()),
            is_paced: spec.sync.is_some() || spec.scale_down.is_some(),
            scale_down: scale_down
                .map_err(|problem| problem.under("scaleDown"))?
                .unwrap_or_default(),
        })
    }
}

fn check_overflow(spec: &ScalerSpec, policy: &Policy) -> Result<(), Problem> {
    let overflow = &spec.overflow;
    Problem::unless(
        overflow.len() <= ScalerSpec::MOST_OVERFLOW,
        "overflow",
        "takes at most 8 Fleets",
    )?;
    let why = "does not work with a Webhook, which knows only of one Fleet";
    Problem::unless(overflow.is_empty() || !policy.calls_webhooks(), "overflow", why)?;
    overflow.iter().enumerate().try_for_each(|(n, one)| {
        let (name, field) = (&one.fleet_name, |name| format!("overflow[{n}].{name}"));
        check_name(name, 63).map_err(|why| Problem::new(field("fleetName"), why))?;
        let is_new =
            *name != spec.fleet_name && overflow[..n].iter().all(|o| o.fleet_name != *name);
        Problem::unless(is_new, field("fleetName"), "each Fleet may be named once")?;
        Problem::unless(one.max_replicas >= 1, field("maxReplicas"), "must be at least 1")
    })
}

impl ScaleDown {
    fn new(spec: &ScaleDownSpec) -> Result<Self, Problem> {
        let delay = set(&spec.delay).map(duration::parse).transpose();
        let max_step =
            spec.max_step.as_ref().map(|step| Amount::new(step, "maxStep")).transpose()?;
        Problem::unless(max_step != Some(Amount::Count(0)), "maxStep", "must be at least 1")?;
        Ok(Self {
            delay: delay.map_err(|message| Problem::new("delay", message))?.unwrap_or_default(),
            max_step,
        })
    }
}
