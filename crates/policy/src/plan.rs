//! A scaler's spec once it is known to be valid, and its evaluation.
//!
//! Every policy is held as a chain: a lone policy is a chain of one.

use std::time::Duration;

use jiff::Timestamp;
use muster_model::{
    Fleet, Problem, TallyKind, Text, check_name, duration,
    scaler::{CapacitySpec, IntOrText, PolicyKind, PolicySpec, ScaleDownSpec, ScalerSpec},
};

use crate::{
    Amount, Buffer, Situation, Verdict, Webhook, capacity::Capacity, schedule::Schedule, set,
};

const MAX_ENTRIES: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub policy: Policy,
    /// Paces shrinking and webhook calls.
    pub sync: Duration,
    pub scale_down: ScaleDown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ScaleDown {
    pub delay: Duration,
    pub max_step: Option<Amount>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy(Vec<Entry>);

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// What `status.lastAppliedPolicy` calls it.
    pub label: Text,
    schedule: Option<Schedule>,
    rule: Rule,
}

#[derive(Clone, Debug, PartialEq)]
enum Rule {
    Buffer(Buffer),
    Capacity(Capacity),
    Webhook(Webhook),
}

/// What a webhook last said.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    NotYet,
    Size(i32),
    NoChange,
    Failed(String),
}

#[derive(Debug, PartialEq)]
pub enum Decision<'a> {
    Size(Verdict, &'a Entry),
    /// No schedule is active, so the size stays.
    Idle,
    /// A webhook has yet to give its first answer.
    Pending,
    Failed(String),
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
        let policy = Policy::new(&spec.policy)
            .and_then(|policy| check_minimums(&spec.policy).map(|()| policy));
        let scale_down = spec.scale_down.as_ref().map(ScaleDown::new).transpose();
        Ok(Self {
            policy: policy.map_err(|problem| problem.under("policy"))?,
            sync: Duration::from_secs(seconds.unsigned_abs().into()),
            scale_down: scale_down
                .map_err(|problem| problem.under("scaleDown"))?
                .unwrap_or_default(),
        })
    }
}

/// Agones refuses a minimum below the buffer. It does no harm, so the webhook takes one; a scaler
/// does not, so that it can be turned back into a FleetAutoscaler.
fn check_minimums(spec: &PolicySpec) -> Result<(), Problem> {
    let capacity = |block: &Option<CapacitySpec>, field| {
        block.as_ref().map(|c| (c.buffer_size.clone(), c.min_capacity, field))
    };
    let sizes = match spec.kind {
        PolicyKind::Buffer => spec
            .buffer
            .as_ref()
            .map(|b| (b.buffer_size.clone(), b.min_replicas.map(i64::from), "buffer.minReplicas")),
        PolicyKind::Counter => capacity(&spec.counter, "counter.minCapacity"),
        PolicyKind::List => capacity(&spec.list, "list.minCapacity"),
        PolicyKind::Schedule => {
            let inner =
                spec.schedule.iter().try_for_each(|schedule| check_minimums(&schedule.policy));
            return inner.map_err(|problem| problem.under("schedule.policy"));
        }
        PolicyKind::Chain => {
            let mut entries = spec.chain.iter().flatten().enumerate();
            return entries.try_for_each(|(n, entry)| {
                check_minimums(entry).map_err(|p| p.under(format!("chain[{n}]")))
            });
        }
        PolicyKind::Webhook | PolicyKind::Wasm => None,
    };
    match sizes {
        Some((IntOrText::Int(size), Some(min @ 1..), field)) if min < size => {
            Err(Problem::new(field, format!("must be 0 or at least bufferSize ({size})")))
        }
        _ => Ok(()),
    }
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

impl Policy {
    pub fn new(spec: &PolicySpec) -> Result<Self, Problem> {
        if spec.kind != PolicyKind::Chain {
            return Ok(Self(vec![Entry::new(spec, format!("{:?}", spec.kind))?]));
        }
        let chain = spec.chain.as_deref().unwrap_or_default();
        Problem::unless(
            (1..=MAX_ENTRIES).contains(&chain.len()),
            "chain",
            "needs from 1 to 32 entries",
        )?;
        let mut ids = Vec::new();
        let entries = chain.iter().enumerate().map(|(n, spec)| {
            let id = set(&spec.id).map_or_else(|| n.to_string(), str::to_owned);
            let entry = Problem::unless(!ids.contains(&id), "id", "is that of an earlier entry")
                .and_then(|()| Entry::new(spec, format!("Chain:{id}:{:?}", spec.kind)));
            ids.push(id);
            entry.map_err(|problem| problem.under(format!("chain[{n}]")))
        });
        entries.collect::<Result<_, _>>().map(Self)
    }

    pub fn calls_webhooks(&self) -> bool {
        self.0.iter().any(Entry::is_webhook)
    }

    /// Whether it looks at single servers, and not only at the Fleet's sums.
    pub fn has_selector(&self) -> bool {
        self.0
            .iter()
            .any(|entry| matches!(&entry.rule, Rule::Capacity(capacity) if capacity.is_selective()))
    }

    /// Why the policy's Counter and List entries cannot work on this Fleet.
    pub fn mismatches(&self, fleet: &Fleet) -> Vec<String> {
        let new_server = fleet.new_server();
        let mismatch = |entry: &Entry| match &entry.rule {
            Rule::Capacity(capacity) => capacity.template(&new_server).err(),
            _ => None,
        };
        self.0.iter().filter_map(mismatch).collect()
    }

    /// The first entry that is active and does not fail decides. `ask` gives the last answer of the
    /// webhook at a position in the chain.
    pub fn decide(
        &self,
        situation: &Situation,
        now: Timestamp,
        mut ask: impl FnMut(usize, &Webhook) -> Answer,
    ) -> Decision<'_> {
        let mut failure = None;
        for (position, entry) in self.0.iter().enumerate() {
            if entry.schedule.as_ref().is_some_and(|schedule| !schedule.at(now).0) {
                continue;
            }
            let said = |replicas: i32, reason| Ok(Verdict::new(replicas.into(), None, reason));
            let verdict = match &entry.rule {
                Rule::Buffer(buffer) => Ok(buffer.judge(situation)),
                Rule::Capacity(capacity) => capacity.judge(situation),
                Rule::Webhook(webhook) => match ask(position, webhook) {
                    Answer::NotYet => return Decision::Pending,
                    Answer::Size(replicas) => {
                        said(replicas, format!("the webhook asks for {replicas}"))
                    }
                    Answer::NoChange => {
                        said(situation.fleet.replicas, "the webhook asks for no change".into())
                    }
                    Answer::Failed(why) => Err(format!("the webhook failed: {why}")),
                },
            };
            match verdict {
                Ok(verdict) => return Decision::Size(verdict, entry),
                Err(why) => failure = Some(why),
            }
        }
        failure.map_or(Decision::Idle, Decision::Failed)
    }

    /// When a schedule next opens or closes.
    pub fn next_edge(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.iter().filter_map(|entry| entry.schedule.as_ref()?.at(now).1).min()
    }
}

impl Entry {
    fn new(spec: &PolicySpec, label: String) -> Result<Self, Problem> {
        let (schedule, rule) = match spec.kind {
            PolicyKind::Schedule => block(spec.schedule.as_deref(), "schedule", |spec| {
                Ok((
                    Some(Schedule::new(spec)?),
                    Rule::new(&spec.policy).map_err(|p| p.under("policy"))?,
                ))
            })?,
            _ => (None, Rule::new(spec)?),
        };
        Ok(Self { label: label.into(), schedule, rule })
    }

    pub fn is_webhook(&self) -> bool {
        matches!(self.rule, Rule::Webhook(_))
    }

    pub fn buffer(&self) -> Option<&Buffer> {
        if let Rule::Buffer(buffer) = &self.rule { Some(buffer) } else { None }
    }
}

impl Rule {
    fn new(spec: &PolicySpec) -> Result<Self, Problem> {
        let capacity = |kind| move |spec| Capacity::new(kind, spec).map(Self::Capacity);
        match spec.kind {
            PolicyKind::Buffer => {
                block(spec.buffer.as_ref(), "buffer", Buffer::new).map(Self::Buffer)
            }
            PolicyKind::Counter => {
                block(spec.counter.as_ref(), "counter", capacity(TallyKind::Counter))
            }
            PolicyKind::List => block(spec.list.as_ref(), "list", capacity(TallyKind::List)),
            PolicyKind::Webhook => {
                block(spec.webhook.as_ref(), "webhook", Webhook::new).map(Self::Webhook)
            }
            PolicyKind::Wasm => Err(Problem::new(
                "type",
                "Wasm policies are not supported: serve the module's logic as a Webhook",
            )),
            PolicyKind::Schedule | PolicyKind::Chain => {
                Err(Problem::new("type", format!("a {:?} cannot be nested here", spec.kind)))
            }
        }
    }
}

/// Reads the block that a policy's type names.
fn block<'a, S, T>(
    spec: Option<&'a S>,
    field: &str,
    read: impl FnOnce(&'a S) -> Result<T, Problem>,
) -> Result<T, Problem> {
    let spec = spec.ok_or_else(|| Problem::new(field, "is needed by this type of policy"))?;
    read(spec).map_err(|problem| problem.under(field))
}
