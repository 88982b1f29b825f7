//! How long a Fleet's servers take to become Ready, and how long they wait for a node.

use std::time::{Duration, Instant};

use muster_fleet::StartTime;

use crate::{
    Parameters,
    crowding::{Crowding, Want},
    maths::fade,
};

/// In seconds, as are all times here. Assumed until a start has been timed.
const ASSUMED: f64 = 10.0;
/// From deciding on a size until the Fleet's controller has created the server.
const REACTION: f64 = 0.3;
/// A scheduler places a pod within this. One that waits longer waits for a node.
const SCHEDULING: f64 = 5.0;
const LONGEST: f64 = 3600.0;
/// The mean is over about one span, or over this many starts if they take longer.
const FEWEST_STARTS: f64 = 8.0;
/// Shortages less than this many spans apart count as one.
const SAME_SHORTAGE: f64 = 8.0;
/// The longest wait for a node makes way for shorter ones over this time.
const NODE_WAIT_FADES: f64 = 3.0 * 86_400.0;

pub(crate) struct StartUp {
    parameters: &'static Parameters,
    mean: Option<f64>,
    /// The mean, but slow to rise. Starts may have begun to crowd before the Fleet is short.
    calm: f64,
    /// How many starts the mean stands for.
    weight: f64,
    began: Instant,
    last: Instant,
    /// With when the Fleet was last short.
    crowding: Option<(Crowding, Instant)>,
    node_wait: Option<(f64, Instant)>,
    queued_for: Option<f64>,
    lacked_nodes_until: Option<Instant>,
}

impl StartUp {
    pub fn new(parameters: &'static Parameters, now: Instant) -> Self {
        Self {
            parameters,
            mean: None,
            calm: f64::INFINITY,
            weight: 0.0,
            began: now,
            last: now,
            crowding: None,

            node_wait: None,
            queued_for: None,
            lacked_nodes_until: None,
        }
    }

    /// A wait that is going on counts before it has ended.
    pub fn see_queue(&mut self, queued_for: Option<Duration>, now: Instant) {
        self.queued_for =
            queued_for.map(|wait| wait.as_secs_f64().min(self.parameters.longest_node_wait));
        self.lacked_nodes_until.take_if(|until| *until < now);
        if let Some(wait) = self.node_wait().filter(|_| queued_for.is_some()) {
            self.lacked_nodes_until = Some(now + Duration::from_secs_f64(wait + self.lead()));
        }
    }

    /// Whether it has within one wait for a node.
    pub fn has_lacked_nodes(&self) -> bool {
        self.lacked_nodes_until.is_some()
    }

    pub fn record(&mut self, StartTime { queued, booting }: StartTime, want: Want, now: Instant) {
        let since = |at| now.saturating_duration_since(at).as_secs_f64();
        let queued = queued.as_secs_f64();
        let known =
            self.node_wait.map_or(0.0, |(wait, at)| wait * fade(since(at), NODE_WAIT_FADES));
        if queued > known.max(SCHEDULING) {
            self.node_wait = Some((queued.min(self.parameters.longest_node_wait), now));
        }
        let most = self.mean.map(|mean| self.parameters.most_of_mean_start * mean + SCHEDULING);
        let took = booting.as_secs_f64() + if queued > SCHEDULING { 0.0 } else { queued };
        let sample = took.min(most.unwrap_or(LONGEST)).min(LONGEST);
        let before = self.mean.unwrap_or(sample);
        let faded = self.weight * fade(since(self.last), before + REACTION);
        self.weight = faded.max(self.weight.min(FEWEST_STARTS)) + 1.0;
        let mean = before + (sample - before) / self.weight;
        let kept = fade(since(self.last), SAME_SHORTAGE * (before + REACTION));
        self.calm = before + (self.calm - before).min(0.0) * kept;
        (self.mean, self.last) = (Some(mean), now);

        let seconds = (now - self.began).as_secs_f64();
        if want.is_short {
            let new = (Crowding::new(self.calm.max(REACTION), seconds), now);
            self.crowding.get_or_insert(new).1 = now;
        }
        self.crowding.take_if(|(_, short)| since(*short) > SAME_SHORTAGE * (mean + REACTION));
        if let Some((crowding, _)) = &mut self.crowding {
            crowding.add(sample, want, self.parameters, seconds);
        }
    }

    /// Takes times from an earlier process, unless this one has its own.
    pub fn recall(&mut self, start_up: Option<f64>, node_wait: Option<f64>) {
        let is_sound = |seconds: &f64| (0.0..=LONGEST).contains(seconds);
        if self.mean.is_none() {
            self.mean = start_up.filter(is_sound);
            self.weight = f64::from(self.mean.is_some());
        }
        self.node_wait =
            self.node_wait.or(node_wait.filter(is_sound).map(|wait| (wait, self.last)));
    }

    /// The time to plan for; `None` until a start has been timed.
    pub fn believed(&self) -> Option<f64> {
        let limit = self.crowding.as_ref().map_or(f64::INFINITY, |(crowding, _)| crowding.limit);
        self.mean.map(|mean| mean.min(limit))
    }

    pub fn timed_node_wait(&self) -> Option<f64> {
        self.node_wait.map(|(wait, _)| wait).filter(|wait| *wait > 0.0)
    }

    pub fn node_wait(&self) -> Option<f64> {
        let going_on = self.queued_for.filter(|wait| *wait > 0.0);
        self.timed_node_wait().into_iter().chain(going_on).reduce(f64::max)
    }

    /// How long the buffer must last, from a server's being taken until its replacement is Ready.
    pub fn lead(&self) -> f64 {
        self.believed().unwrap_or(ASSUMED) + REACTION
    }

    /// The time over which demand is judged: the lead, or a second if that is more.
    pub fn span(&self) -> f64 {
        self.lead().max(1.0)
    }
}
