//! The virtual clock: each event in its turn. Times are in seconds from the trace's start.

use std::{collections::VecDeque, time::Duration};

use muster_model::{List, TallyKind};
use muster_policy::Plan;
use muster_trace::{Arrivals, Trace};

use crate::{
    Candidate, LONGEST_TRACE, MOST_REQUESTS, MOST_SERVERS, Model, Report, durations::Durations,
    fleet::ModelFleet, report::Score, scaler::Trial,
};

/// The Fleet has been running at the trace's first level for this long, and for this many start-up
/// times, before anything is counted.
const WARM_UP: Duration = Duration::from_mins(30);
const WARM_UP_STARTS: u32 = 20;
const LONGEST_START_UP: Duration = Duration::from_hours(1);
const EVENTS_BETWEEN_PROGRESS: u64 = 1 << 14;

#[derive(Clone, Copy)]
enum Next {
    Request,
    /// Each in the Fleet at this position.
    StartEnds(usize),
    MatchEnds(usize),
    NodesChange(usize),
    WaitEnds,
    Step,
}

struct Waiter {
    since: f64,
    match_length: f64,
}

struct Run {
    /// The scaler's own, and then those of its overflow.
    fleets: Vec<ModelFleet>,
    trial: Trial,
    waiters: VecDeque<Waiter>,
    wait: f64,
    match_lengths: Durations,
    score: Score,
}

/// Every scaler that is given the same trace and model meets the same requests and matches.
/// `progress` is told the share that is done.
pub fn replay(
    candidate: Candidate,
    trace: &Trace,
    model: &Model,
    mut progress: impl FnMut(f64),
) -> Result<Report, String> {
    let plan = Plan::new(&candidate.scaler.spec).map_err(|problem| problem.to_string())?;
    check(&plan, trace, model)?;
    let mut seeds = fastrand::Rng::with_seed(model.seed);
    let warm_up = WARM_UP.max(model.start_up * WARM_UP_STARTS);
    let time = trace.start.saturating_sub(warm_up).unwrap_or(trace.start);
    let (began, end) = (-warm_up.as_secs_f64(), trace.length().as_secs_f64());
    let (in_use, match_length) =
        (trace.first_servers(model.game), model.game.match_length.as_secs_f64());
    let first_rate = in_use / match_length;

    let mut match_lengths = Durations::new(match_length, seeds.u64(..));
    let under_way =
        (0..in_use.round() as usize).map(|_| began + match_lengths.draw_rest()).collect();
    let start_up_seed = seeds.u64(..);
    let fleets = (0..=candidate.scaler.spec.overflow.len() as u64).map(|position| {
        let start_ups = Durations::new(model.start_up.as_secs_f64(), start_up_seed ^ position);
        ModelFleet::new(model, model.fixed_nodes.filter(|_| position == 0), start_ups, began)
    });
    let mut run = Run {
        fleets: fleets.collect(),
        trial: Trial::new(candidate, &plan, model, time, began),
        waiters: VecDeque::new(),
        wait: model.wait.as_secs_f64(),
        match_lengths,
        score: Score::new(end),
    };
    run.stock(under_way, first_rate * model.start_up.as_secs_f64(), began)?;

    let before = Arrivals::before_start(first_rate, -began, seeds.u64(..));
    let mut requests = before.chain(trace.arrivals(model.game, model.seed)).peekable();
    for events in 0_u64.. {
        let (at, event) = run.next_event(requests.peek().copied());
        if at > end && run.waiters.is_empty() {
            break;
        }
        run.score.pass(at, &run.fleets, run.trial.is_at_maximum);
        match event {
            Next::Request => {
                requests.next();
                run.request(at);
            }
            Next::StartEnds(fleet) => run.end_start(fleet, at),
            Next::MatchEnds(fleet) => run.end_match(fleet, at),
            Next::NodesChange(fleet) => run.fleets[fleet].change_nodes(at),
            Next::WaitEnds => run.end_wait(at),
            Next::Step => run.step(at)?,
        }
        if events.is_multiple_of(EVENTS_BETWEEN_PROGRESS) {
            progress((at / end).clamp(0.0, 1.0));
        }
    }
    run.score.pass(end, &run.fleets, run.trial.is_at_maximum);
    Ok(run.score.report(candidate.name.into(), model.nodes.is_some()))
}

fn check(plan: &Plan, trace: &Trace, model: &Model) -> Result<(), String> {
    let players = model.game.players_per_server.get();
    let has_list = plan.policy.tallies().any(|(kind, _)| kind == TallyKind::List);
    let why = if plan.policy.calls_webhooks() {
        "a Webhook cannot be replayed, since it answers in real time".into()
    } else if trace.most_servers(model.game) > MOST_SERVERS.into() {
        format!("the trace needs over {MOST_SERVERS} servers: check --players-per-server")
    } else if trace.requests(model.game) > MOST_REQUESTS || trace.length() > LONGEST_TRACE {
        "the trace has over 1,000,000,000 matches or 20 years: take a part with --from and --until"
            .into()
    } else if model.start_up > LONGEST_START_UP || model.wait > LONGEST_START_UP {
        "--start-up and --wait can be at most 1h".into()
    } else if model.fixed_nodes.is_some_and(|nodes| nodes.get() > MOST_SERVERS.unsigned_abs()) {
        format!("--fixed-nodes can be at most {MOST_SERVERS}")
    } else if has_list && i64::from(players) > List::MAX_CAPACITY {
        format!("a list cannot hold {players} players")
    } else {
        return Ok(());
    };
    Err(why)
}

impl Run {
    /// Gives the Fleet its first idle servers at once. A policy that learns does not know how many
    /// it needs yet, so it gets plenty, and has the warm-up to shed them.
    fn stock(&mut self, under_way: Vec<f64>, taken_in_a_start: f64, at: f64) -> Result<(), String> {
        self.fill(under_way.len(), at);
        for until in under_way {
            if let Some(fleet) = self.fleets.iter_mut().find(|fleet| fleet.ready > 0) {
                fleet.allocate(until);
                self.trial.see_listed(true, at);
            }
        }
        let first = self.trial.step(&mut self.fleets, 0, at)?;
        let asked = first.map_or(0, |(fleet, size)| size.saturating_sub(self.fleets[fleet].size()));
        let plenty = (taken_in_a_start + 4.0 * taken_in_a_start.sqrt()).min(MOST_SERVERS.into());
        self.fill(asked + if self.trial.learns() { plenty as usize } else { 0 }, at);
        if let Some((fleet, size)) = first {
            let fleet = &mut self.fleets[fleet];
            fleet.resize(fleet.size().max(size), at);
        }
        let ready = self.fleets.iter().map(|fleet| fleet.ready).sum();
        (0..ready).for_each(|_| self.trial.see_listed(false, at));
        Ok(())
    }

    /// Adds Ready servers to the Fleets in their order, as far as their nodes can hold them.
    fn fill(&mut self, mut more: usize, at: f64) {
        for fleet in &mut self.fleets {
            let before = fleet.servers();
            fleet.fill(before + more, at);
            more -= fleet.servers() - before;
        }
    }

    fn next_event(&self, next_request: Option<f64>) -> (f64, Next) {
        let mut first = (self.trial.due, Next::Step);
        let mut consider = |at: Option<f64>, event| {
            if let Some(at) = at.filter(|at| *at < first.0) {
                first = (at, event);
            }
        };
        for (n, fleet) in self.fleets.iter().enumerate() {
            consider(fleet.next_start_end(), Next::StartEnds(n));
            consider(fleet.next_match_end(), Next::MatchEnds(n));
            consider(fleet.nodes.next_change(), Next::NodesChange(n));
        }
        consider(self.waiters.front().map(|waiter| waiter.since + self.wait), Next::WaitEnds);
        consider(next_request, Next::Request);
        first
    }

    fn request(&mut self, at: f64) {
        let waiter = Waiter { since: at, match_length: self.match_lengths.draw() };
        if let Some(cheapest) = self.fleets.iter().position(|fleet| fleet.ready > 0) {
            self.grant(cheapest, &waiter, at);
        } else if self.wait > 0.0 {
            self.waiters.push_back(waiter);
            self.trial.hear_waiting(self.waiters.len(), at);
        } else {
            self.refuse(&waiter, at);
        }
    }

    fn grant(&mut self, fleet: usize, waiter: &Waiter, at: f64) {
        self.fleets[fleet].allocate(at + waiter.match_length);
        self.trial.see_allocated(at);
        self.score.granted(waiter.since, at - waiter.since);
    }

    fn refuse(&mut self, waiter: &Waiter, at: f64) {
        self.trial.hear_miss(at);
        self.score.refused(waiter.since);
    }

    fn end_start(&mut self, fleet: usize, at: f64) {
        let Some(took) = self.fleets[fleet].end_start(at) else { return };
        self.trial.see_ready(took, at);
        if let Some(waiter) = self.waiters.pop_front() {
            self.grant(fleet, &waiter, at);
            self.trial.hear_waiting(self.waiters.len(), at);
        }
    }

    fn end_match(&mut self, fleet: usize, at: f64) {
        self.fleets[fleet].end_match(at);
        self.trial.see_ended(at);
    }

    fn end_wait(&mut self, at: f64) {
        if let Some(waiter) = self.waiters.pop_front() {
            self.refuse(&waiter, at);
            self.trial.hear_waiting(self.waiters.len(), at);
        }
    }

    fn step(&mut self, at: f64) -> Result<(), String> {
        if let Some((fleet, size)) = self.trial.step(&mut self.fleets, self.waiters.len(), at)? {
            let removed = self.fleets[fleet].resize(size, at);
            self.trial.see_removed(removed, at);
        }
        self.fleets.iter().filter_map(ModelFleet::next_news).for_each(|at| self.trial.wake(at));
        Ok(())
    }
}
