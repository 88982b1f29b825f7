//! A checked policy, and its evaluation.
//!
//! Every policy is held as a chain: a lone policy is a chain of one.

use jiff::Timestamp;
use muster_model::{
    Fleet, Problem, TallyKind, Text,
    scaler::{PolicyKind, PolicySpec},
};

use crate::{
    Buffer, Situation, Tuning, Unit, Verdict, Webhook, adaptive::Adaptive, capacity::Capacity,
    schedule::Schedule, set,
};

const MAX_ENTRIES: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Policy(Vec<Entry>);

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// What `status.lastAppliedPolicy` calls it.
    pub label: Text,
    /// Only in a Chain.
    pub(crate) id: Option<Text>,
    pub(crate) kind: PolicyKind,
    schedule: Option<Schedule>,
    formula: Formula,
}

#[derive(Clone, Debug, PartialEq)]
enum Formula {
    Buffer(Buffer),
    Capacity(Capacity),
    Adaptive(Adaptive),
    Webhook(Webhook),
}

/// What a webhook last said.
#[derive(Clone, Debug, PartialEq)]
pub enum WebhookAnswer {
    NotYet,
    Size(i32),
    NoChange,
    Failed(String),
}

#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "it is never stored, and nearly always a size")]
pub enum Decision<'a> {
    Size(Verdict, &'a Entry),
    /// No schedule is active, so the size stays.
    Idle,
    /// A webhook has yet to give its first answer.
    Pending,
    Failed(String),
}

impl Policy {
    pub fn new(spec: &PolicySpec) -> Result<Self, Problem> {
        if spec.kind != PolicyKind::Chain {
            return Ok(Self(vec![Entry::new(spec, None)?]));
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
                .and_then(|()| Entry::new(spec, Some(Text::new(&id))));
            ids.push(id);
            entry.map_err(|problem| problem.under(format!("chain[{n}]")))
        });
        entries.collect::<Result<_, _>>().map(Self)
    }

    pub fn calls_webhooks(&self) -> bool {
        self.0.iter().any(Entry::is_webhook)
    }

    /// A warning, if there can be times at which no entry is active.
    pub fn lacks_fallback(&self) -> Option<&'static str> {
        let warning = "outside its schedule nothing sizes the Fleet, so it will run out of servers: put \
            the Schedule first in a Chain, and a policy for all other times after it";
        self.0.iter().all(|entry| entry.schedule.is_some()).then_some(warning)
    }

    /// Whether it looks at single servers, and not only at the Fleet's sums.
    pub(crate) fn looks_at_servers(&self) -> bool {
        self.0.iter().any(|entry| match &entry.formula {
            Formula::Capacity(capacity) => capacity.looks_at_servers(),
            Formula::Adaptive(adaptive) => adaptive.unit != Unit::Servers,
            Formula::Buffer(_) | Formula::Webhook(_) => false,
        })
    }

    /// What its Adaptive entries need a [`crate::Learner`] to follow.
    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.0.iter().filter_map(|entry| match &entry.formula {
            Formula::Adaptive(adaptive) => Some(&adaptive.unit),
            _ => None,
        })
    }

    /// The counters and lists that it reads.
    pub fn tallies(&self) -> impl Iterator<Item = (TallyKind, &Text)> {
        self.0.iter().filter_map(|entry| match &entry.formula {
            Formula::Capacity(capacity) => Some((capacity.kind, &capacity.key)),
            Formula::Adaptive(Adaptive { unit: Unit::Seats { kind, key, .. }, .. }) => {
                Some((*kind, key))
            }
            _ => None,
        })
    }

    /// Why the policy's entries for seats cannot work on this Fleet.
    pub fn mismatches(&self, fleet: &Fleet) -> Vec<String> {
        let new_server = fleet.new_server();
        let mismatch = |entry: &Entry| match &entry.formula {
            Formula::Capacity(capacity) => capacity.check(&new_server).err(),
            Formula::Adaptive(adaptive) => adaptive.room_of_new(&new_server).err(),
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
        tuning: Tuning,
        mut ask: impl FnMut(usize, &Webhook) -> WebhookAnswer,
    ) -> Decision<'_> {
        let mut failure = None;
        for (position, entry) in self.0.iter().enumerate() {
            if entry.schedule.as_ref().is_some_and(|schedule| !schedule.at(now).is_active) {
                continue;
            }
            let said = |replicas: i32, reason| Ok(Verdict::new(replicas.into(), None, reason));
            let verdict = match &entry.formula {
                Formula::Buffer(buffer) => Ok(buffer.judge(situation)),
                Formula::Capacity(capacity) => capacity.judge(situation),
                Formula::Adaptive(adaptive) => adaptive.judge(situation, tuning),
                Formula::Webhook(webhook) => match ask(position, webhook) {
                    WebhookAnswer::NotYet => return Decision::Pending,
                    WebhookAnswer::Size(replicas) => {
                        said(replicas, format!("the webhook asks for {replicas}"))
                    }
                    WebhookAnswer::NoChange => {
                        said(situation.fleet.replicas, "the webhook asks for no change".into())
                    }
                    WebhookAnswer::Failed(why) => Err(format!("the webhook failed: {why}")),
                },
            };
            match verdict {
                Ok(mut verdict) => {
                    situation.keep_working_servers(&mut verdict);
                    return Decision::Size(verdict, entry);
                }
                Err(why) => failure = Some(why),
            }
        }
        failure.map_or(Decision::Idle, Decision::Failed)
    }

    /// When a schedule next opens or closes.
    pub fn next_edge(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.iter().filter_map(|entry| entry.schedule.as_ref()?.at(now).next_edge).min()
    }
}

impl Entry {
    fn new(spec: &PolicySpec, id: Option<Text>) -> Result<Self, Problem> {
        let (schedule, formula) = match spec.kind {
            PolicyKind::Schedule => block(spec.schedule.as_deref(), "schedule", |spec| {
                Ok((
                    Some(Schedule::new(spec)?),
                    Formula::new(&spec.policy).map_err(|p| p.under("policy"))?,
                ))
            })?,
            _ => (None, Formula::new(spec)?),
        };
        // Agones checks nothing inside a Schedule, and caps such a buffer there.
        match &formula {
            _ if schedule.is_some() => Ok(()),
            Formula::Buffer(one) => {
                one.headroom.check_fits("Replicas").map_err(|p| p.under("buffer"))
            }
            Formula::Capacity(one) => {
                one.headroom.check_fits("Capacity").map_err(|p| p.under(one.kind))
            }
            _ => Ok(()),
        }?;
        let kind = spec.kind;
        let label = match &id {
            Some(id) => format!("Chain:{id}:{kind:?}"),
            None => format!("{kind:?}"),
        };
        Ok(Self { label: label.into(), id, kind, schedule, formula })
    }

    pub(crate) fn is_webhook(&self) -> bool {
        matches!(self.formula, Formula::Webhook(_))
    }

    /// The most servers that its own maximum allows.
    pub(crate) fn most_servers(&self, fleet: &Fleet) -> i32 {
        let most = match &self.formula {
            Formula::Buffer(buffer) => buffer.headroom.max,
            Formula::Capacity(capacity) => capacity.most_servers(&fleet.new_server()),
            Formula::Adaptive(adaptive) => *adaptive.replicas.end(),
            Formula::Webhook(_) => i128::MAX,
        };
        most.try_into().unwrap_or(i32::MAX)
    }

    pub fn buffer(&self) -> Option<&Buffer> {
        if let Formula::Buffer(buffer) = &self.formula { Some(buffer) } else { None }
    }
}

impl Formula {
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
            PolicyKind::Adaptive => {
                block(spec.adaptive.as_ref(), "adaptive", Adaptive::new).map(Self::Adaptive)
            }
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
