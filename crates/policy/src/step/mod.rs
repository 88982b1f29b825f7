//! One step of scaling, and what is remembered from one to the next.

mod calibration;
mod damper;
mod grace;
mod loose_seats;
mod observation;
mod outcome;
mod resizing;
mod review;
mod status;
mod writes;

use std::{
    borrow::Cow,
    sync::Arc,
    time::{Duration, Instant},
};

use calibration::Calibration;
use grace::GracePeriod;
use loose_seats::LooseSeats;
use muster_model::{Fleet, Problem, Text, scaler::Scaler};
pub use observation::{Answers, Asker, Cache, Heard, Observation};
pub use outcome::{Evaluation, SizedFleet, Sizing};
use resizing::Resizing;
pub use status::Notice;
pub use writes::{Resize, Written};

use crate::{
    Bound, Decision, Member, Now, Plan, Share, Situation, Webhook, WebhookAnswer, Why,
    overflow::{Known, split},
};

/// The events of one burst arrive within about this long, and are judged together.
const GATHER: Duration = Duration::from_millis(20);
/// A request stops waiting just before its server turns Allocated. The two reports take different
/// ways here, and judging between them would count the request twice.
const GATHER_WITH_WAITERS: Duration = Duration::from_millis(80);
const _: () = assert!(GATHER_WITH_WAITERS.as_millis() < damper::SHORTEST_DIP.as_millis());
/// After a write, so that a stream of events costs few more.
const REST_AFTER_WRITE: Duration = Duration::from_millis(120);
/// A huge Fleet is judged less often. But a slow step may have been a stall of the whole process,
/// which says nothing of the next.
const LONGEST_REST: Duration = Duration::from_secs(1);
/// A schedule's edge is waited for in steps, since the wall clock can be set meanwhile.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// A cache does not announce that it has caught up.
const CACHE_RECHECK: Duration = Duration::from_secs(1);

/// The state of one scaler, or of one Fleet that is reviewed.
#[derive(Default)]
pub struct Scaling {
    spec: Option<ReadSpec>,
    /// The scaler's own Fleet, and then those of its overflow.
    fleets: Vec<Resizing>,
    calibration: Calibration,
    loose_seats: LooseSeats,
    grace: GracePeriod,
}

/// A scaler's spec as it was last read.
struct ReadSpec {
    generation: i64,
    plan: Result<Arc<Plan>, Problem>,
}

#[derive(Default)]
pub struct Step {
    /// A size to write. Pass what came of that to [`Scaling::written`].
    pub resize: Option<Resize>,
    /// The Fleet that it is for, by its position among the scaler's.
    position: usize,
    /// `None` when there is nothing new to say.
    pub outcome: Option<Evaluation>,
    /// When to step again, even if nothing changes.
    pub wake_at: Option<Instant>,
    /// The webhooks whose answers were wanted, and the time between two calls of one.
    pub webhooks: Vec<(usize, Webhook)>,
    pub webhook_interval: Duration,
}

impl Step {
    /// The name of the Fleet that `resize` is for.
    pub fn resized(&self) -> Option<&Text> {
        Some(&self.outcome.as_ref()?.sizing()?.fleets.get(self.position)?.name)
    }

    /// How long to take no step at all, after this one took `spent` to decide.
    pub fn rest(&self, spent: Duration) -> Duration {
        let after_write = if self.resize.is_some() { REST_AFTER_WRITE } else { Duration::ZERO };
        (spent * 10).min(LONGEST_REST) + after_write
    }

    /// How long to gather more changes, once there is cause for the next step.
    pub fn gather(&self) -> Duration {
        let sizing = self.outcome.as_ref().and_then(Evaluation::sizing);
        if sizing.is_some_and(|sizing| sizing.waiting > 0) { GATHER_WITH_WAITERS } else { GATHER }
    }

    fn wake(&mut self, at: Instant) {
        self.wake_at = Some(self.wake_at.map_or(at, |earlier| earlier.min(at)));
    }
}

impl Scaling {
    pub fn step(&mut self, Observation { asker, situation }: Observation, now: Now) -> Step {
        let mut step = Step::default();
        match asker {
            Asker::Review { policy, counts } => {
                let outcome = review::answer(policy, counts, situation, &mut self.calibration, now);
                step.outcome = Some(outcome);
            }
            Asker::Scaler { scaler, other_scaler, answers, cache } => {
                let outcome = match (other_scaler, self.plan_of(scaler), situation) {
                    (Some(other_scaler), ..) => {
                        Some(Evaluation::StoodDown(other_scaler.to_owned()))
                    }
                    (_, Err(problem), _) => Some(Evaluation::Invalid(problem.to_string())),
                    (_, _, None) => Some(Evaluation::NoFleet),
                    (_, _, Some(situation)) if situation.fleet.meta.deleted.is_some() => None,
                    (None, Ok(plan), Some(situation)) => {
                        let given = Given { scaler, plan: &plan, answers, cache, now };
                        Some(self.scale(&given, situation, &mut step))
                    }
                };
                if outcome.as_ref().and_then(Evaluation::sizing).is_none() {
                    for Resizing { damper, writes, .. } in &mut self.fleets {
                        damper.interrupt();
                        writes.let_go();
                    }
                    self.calibration.pause();
                }
                match self.grace.until(outcome.as_ref(), now.instant) {
                    Some(due) => step.wake(due),
                    None => step.outcome = outcome,
                }
            }
        }
        step
    }

    /// Takes in what came of the write that `step` asked for, and corrects `step` by it.
    pub fn written(&mut self, step: &mut Step, written: Written, now: Instant) {
        let (
            Some(resize),
            Some(ReadSpec { plan: Ok(plan), .. }),
            Some(Resizing { damper, writes, .. }),
        ) = (step.resize, &self.spec, self.fleets.get_mut(step.position))
        else {
            return;
        };
        // A shrink that may have happened counts as one, or the next could follow it at once.
        if resize.to < resize.from && matches!(written, Written::Stored(_) | Written::Unknown(_)) {
            damper.shrunk(plan, now);
        }
        let is_stored = matches!(written, Written::Stored(_));
        if matches!(written, Written::Deferred) {
            step.wake(now);
        }
        writes.finish(resize, written, now);
        let failure = writes.failure().cloned();
        if let Some(Evaluation::Sized(sizing)) = &mut step.outcome
            && let Some(sized) = sizing.fleets.get_mut(step.position)
        {
            sized.to = if is_stored { resize.to } else { resize.from };
            sized.error = failure.as_ref().map(|failure| failure.why.clone());
        }
        if let Some(failure) = failure {
            step.wake(failure.retry_at);
        }
    }

    fn plan_of(&mut self, scaler: &Scaler) -> Result<Arc<Plan>, Problem> {
        let generation = scaler.meta.generation;
        if let Some(spec) = self.spec.as_ref().filter(|spec| spec.generation == generation) {
            return spec.plan.clone();
        }
        // An earlier leader has acted on this very spec, and may have shrunk the Fleet just now.
        let is_inherited = self.spec.is_none() && scaler.status.observed_generation == generation;
        self.fleets.resize_with(1 + scaler.spec.overflow.len(), Resizing::default);
        for Resizing { damper, writes, .. } in &mut self.fleets {
            damper.plan_changed(!is_inherited);
            writes.forget_failure();
        }
        self.calibration = Calibration::default();
        let plan = Plan::new(&scaler.spec).map(Arc::new);
        self.spec = Some(ReadSpec { generation, plan: plan.clone() });
        plan
    }

    fn scale(&mut self, given: &Given, seen: Situation, step: &mut Step) -> Evaluation {
        let Given { scaler, plan, answers, now, .. } = *given;
        let alone = [Member::new(seen.fleet, None)];
        let members = if seen.members.is_empty() { &alone[..] } else { seen.members };
        let known = self.fleets.iter_mut().zip(members).map(|(own, one)| own.see(one, now.instant));
        let known = Vec::from_iter(known);
        // Servers that have no node are in the next Fleet's size as well.
        let sizes = members.iter().zip(&known).map(|(member, known)| match member.lacks_nodes {
            true => known.size.min(member.placed()),
            false => known.size,
        });
        let size = sizes.fold(0, i32::saturating_add);
        let mut fleet = Cow::Borrowed(seen.fleet);
        if size != fleet.replicas {
            fleet = Cow::Owned(Fleet { replicas: size, ..seen.fleet.clone() });
        }
        let situation = Situation { fleet: &fleet, ..seen };
        let current = situation.status.replicas;
        if scaler.spec.paused {
            return Evaluation::Paused { current, size };
        }
        if let Some(edge) = plan.policy.next_edge(now.time) {
            step.wake(
                now.instant + edge.duration_since(now.time).unsigned_abs().min(LONGEST_SLEEP),
            );
        }
        step.webhook_interval = plan.sync;
        let mut is_new_answer = false;
        let ask = |position, webhook: &Webhook| {
            step.webhooks.push((position, webhook.clone()));
            let heard = answers.get(&position);
            is_new_answer = heard.is_some_and(|heard| heard.is_new);
            heard.map_or(WebhookAnswer::NotYet, |heard| heard.answer.clone())
        };
        let tuning = self.calibration.tuning(size);
        let (verdict, entry) = match plan.policy.decide(&situation, now.time, tuning, ask) {
            Decision::Size(verdict, entry) => (verdict, entry),
            Decision::Idle => return Evaluation::Idle { current, size },
            Decision::Pending => return Evaluation::Pending { current, size },
            Decision::Failed(why) => return Evaluation::Failed(why),
        };
        // A webhook answers once a sync, and only an answer that has just come may remove servers.
        if let Some(first) = self.fleets.first_mut().filter(|_| entry.is_webhook()) {
            first.damper.allow_from(if is_new_answer {
                now.instant
            } else {
                now.instant + plan.sync
            });
        }
        let is_in_charge = !scaler.spec.dry_run && given.cache == Cache::Fresh;
        self.calibration.observe(verdict.need.as_ref().filter(|_| is_in_charge), entry);
        let mut sizing = Sizing::new(verdict, entry, &situation);
        if let Some(need) = &sizing.verdict.need {
            step.wake(now.instant + need.forecast.lasts);
            // Until the Fleet shrinks, each match that ends starts a server that nobody needs.
            if !plan.is_paced && need.is_exceeded_by(size.saturating_sub(sizing.verdict.replicas)) {
                self.fleets.iter_mut().for_each(|one| one.damper.hurry(now.instant));
            }
        }
        if let Some(until) = self.loose_seats.missed_until(&sizing.verdict, &situation, now.instant)
        {
            sizing.misses_beside_buffer = true;
            step.wake(until);
        }
        self.pace(given, members, &known, &mut sizing, step);
        Evaluation::Sized(Box::new(sizing))
    }

    /// Moves each Fleet toward its share of the verdict. A step has one write: the largest growth, or else
    /// the costliest Fleet's shrink.
    fn pace(
        &mut self,
        given: &Given,
        members: &[Member],
        known: &[Known],
        sizing: &mut Sizing,
        step: &mut Step,
    ) {
        sizing.is_stale = given.cache == Cache::Stale;
        if given.cache != Cache::Fresh {
            step.wake(given.now.instant + CACHE_RECHECK);
        }
        let verdict = &mut sizing.verdict;
        let mut shares = vec![Share { size: verdict.replicas, why: Why::Enough }];
        if let [first, _, ..] = members {
            let soon = verdict.need.map_or(0, |need| need.soon.try_into().unwrap_or(i64::MAX));
            let is_short;
            (shares, is_short) = split(
                verdict.replicas,
                soon,
                sizing.entry.most_servers(first.fleet),
                members,
                known,
            );
            verdict.limit = if is_short { Some(Bound::Max) } else { verdict.limit };
        }
        let mut wanted = Vec::new();
        sizing.fleets.clear();
        let each = self.fleets.iter_mut().zip(members).zip(known.iter().zip(shares));
        for (position, ((own, member), (known, share))) in each.enumerate() {
            let (sized, resize) = own.pace(given, member, (known.size, share), step);
            sizing.fleets.push(sized);
            wanted.extend(resize.map(|resize| (position, resize)));
        }
        if wanted.len() > 1 {
            step.wake(given.now.instant);
        }
        let first = wanted.into_iter().max_by_key(|(_, resize)| (resize.to - resize.from).max(0));
        (step.position, step.resize) = first.map_or((0, None), |(n, resize)| (n, Some(resize)));
    }
}

/// What one step of a scaler goes by, beside its Fleet.
#[derive(Clone, Copy)]
struct Given<'a> {
    scaler: &'a Scaler,
    plan: &'a Plan,
    answers: &'a Answers,
    cache: Cache,
    now: Now,
}
